"""The interface between the conversion driver and a source format.

To add a format, subclass `Source` in a module of `formats/`, and name the class in `formats/__init__.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeAlias

from numpy.typing import NDArray

from recordfmt.errors import Error
from recordfmt.ragged import Ragged
from recordfmt.schema import Schema

if TYPE_CHECKING:
    from recordfmt.convert.layout.decision import Layout
    from recordfmt.convert.layout.tree import Tree

Record = Mapping[str, Any]
# One field's values in a batch. A row that is None is None in a list, masked in an array, and null in a `Ragged`.
BatchColumn: TypeAlias = list[Any] | NDArray[Any] | Ragged
Columns = Mapping[str, BatchColumn]


class BadInput(Error, ValueError):
    """An error in the files being converted. Its message names the file and, if there is one, the line or record."""


class BadValue(BadInput):
    """A `BadInput` that is the fault of one field's value, so that the message can name the file that it came from."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(message)
        self.field = field


class Part(NamedTuple):
    """A run of rows of which the names of files and folders say the same. It is usually one file.

    Attributes:
        path: The file or folder that holds the rows.
        split: The rows' split, if a name tells it.
        partitions: The field and the value that each folder such as year=2024 gives the rows.
        member: The section of the file that holds the rows, if it has several: a key of a JSON object, for instance.
    """

    path: Path
    split: str | None = None
    partitions: tuple[tuple[str, str | None], ...] = ()
    member: str | None = None


class Item(NamedTuple):
    """One row of a source, which has been found but need not have been decoded yet.

    Attributes:
        place: The row's file, and its line or record there, for messages.
        load: A function that returns the row's record. It may run in any thread, so slow work that releases the GIL
            belongs in it. A `BadInput` that it raises marks this one row as bad, and the driver adds `place` to it.
        files: The files whose content each field holds, for messages, where `place` does not name them.
    """

    place: str
    load: Callable[[], Record]
    files: Mapping[str, Sequence[Path]] | None = None

    @classmethod
    def ready(cls, place: str, record: Record) -> Self:
        """Return an item whose record is already decoded."""
        return cls(place, partial(_given, record))

    @classmethod
    def bad(cls, place: str, reason: str) -> Self:
        """Return an item for a row that is already known to be bad."""
        return cls(place, partial(_refuse, reason))


def _given(record: Record) -> Record:
    return record


def _refuse(reason: str) -> Record:
    raise BadInput(reason)


class Batch(NamedTuple):
    """Consecutive rows of a source that can be loaded at once as columns, which is much quicker than one by one.

    Attributes:
        place: The first row's place.
        rows: The number of rows, bad ones included. They should take about a megabyte.
        load: A function that returns a column for each field. It may run in any thread.
        pieces: A function that returns the same rows as items, or as smaller batches. The driver turns to these if
            `load` raises `BadInput` or a value does not fit its field, so only items need to say what is wrong.
    """

    place: str
    rows: int
    load: Callable[[], Columns]
    pieces: Callable[[], "Iterable[Item | Batch]"]


@dataclass(frozen=True)
class TextOptions:
    """What the user has said about how a text file is written. `convert` documents each option."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    quote: str | None = None
    header: bool | None = None
    decimal: str | None = None
    null: Sequence[str] = ()


@dataclass(frozen=True)
class SourceOptions:
    """The options of `convert` that decide how a source is read.

    Attributes:
        types: The types required of some or all fields, by the user or by the dataset being appended to.
        label_map: The file that gives images their labels.
        text: The options for text files.
        key: The key of a JSON object, or the group of an HDF5 file, that holds the rows.
        files: The columns whose values are paths of files to store, each with the folder to look in, if one is given.
        drop: The fields to leave out.
        arrays: What like files of arrays are to each other: "fields", "parts" or "samples".
        workers: The number of threads or processes that a scan for the schema may use, through `parallel.py`.
        chunked: The fields that the user or the dataset has stored in chunks. A large file for one need not be read.
    """

    types: Mapping[str, str]
    label_map: Path | None = None
    text: TextOptions = TextOptions()
    key: str | None = None
    files: Mapping[str, Path | None] = field(default_factory=dict)
    drop: Sequence[str] = ()
    arrays: str | None = None
    workers: int = 1
    chunked: Collection[str] = ()

    def override(self, schema: Mapping[str, str]) -> dict[str, str]:
        """Return a source's own schema with the required types in place of its own."""
        return Schema.parse({name: self.types.get(name, own) for name, own in schema.items()}).spelling()


class Source(ABC):
    """The reader of one format: the parts of a layout, seen as a schema and a sequence of rows.

    A subclass sets `name` and `description`, implements `reads` and the abstract methods, and sets `schema` and `parts`
    in its constructor. The other attributes have defaults. A `BadInput` raised anywhere but in an item's `load` stops
    the conversion. The fields that come from names, such as `split`, are added by `shaping.py`.

    Every format's module is imported for every conversion, so it must import heavy libraries only when it uses them.

    Attributes:
        name: What `--from` calls this format. Unfinished conversions record it, so it must never change.
        aliases: Other names that `--from` accepts for it.
        description: What messages call it, as in "no TFRecord files are there".
        is_table: Whether it is a format of tables, which tools write into folders at any depth. A folder's other
            formats are looked for in its subfolders only if those are splits, or if it has none at its top.
        has_own_splits: Whether the format has rules of its own for the splits in its files' names, and applies them to
            `parts`. The layout then takes splits only from folders and from `--split`.
        takes_label_map: Whether `--label-map` applies. The driver refuses an option that does not.
        takes_encoding: Whether `--encoding` applies.
        takes_csv_options: Whether all of `TextOptions` applies.
        takes_key: Whether `--key` applies.
        takes_arrays: Whether `--arrays` applies.
        is_cpu_bound: Whether loading rows keeps the GIL busy, so that `--workers` is to mean processes. Items and
            batches are then pickled, so their functions must be partials of functions or methods, and no closures.
            Whatever they refer to goes along with every few megabytes, and any change to it is lost.
        schema: The type of each field.
        parts: What `read` is to be called with, in order. These are the layout's, unless the reader has found sections
            in the files or has joined several files into one part.
        index: The fields to index by default besides the scalars, such as file names and labels.
        indexes_scalars: False if `index` alone is the default index.
        metadata: The new dataset's metadata, but for `classes`.
        classes: The name of each label, for each field of labels.
        total: The number of items, bad ones included, if that is cheap to know.
        companions: The files that are read although the user did not name them, such as the rest of a set. A conversion
            does not resume if one has changed.
        revision: Any text, if release 1 read other rows from this input, so that neither resumes the other's job.
        dropped: The names in `options.drop` that the reader has left out by itself. The driver drops the others.
        reads_files_of: The columns in `options.files` whose files the reader stores by itself.
        may_be_empty: The fields for which None in every row is no sign of a mistake.
        notes: Sentences for the user. The driver reads them after the last item.
        warnings: Likewise, but about a result that is almost surely not what the user wants.
    """

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    description: ClassVar[str]
    is_table: ClassVar[bool] = False
    has_own_splits: ClassVar[bool] = False
    takes_label_map: ClassVar[bool] = False
    takes_encoding: ClassVar[bool] = False
    takes_csv_options: ClassVar[bool] = False
    takes_key: ClassVar[bool] = False
    takes_arrays: ClassVar[bool] = False

    is_cpu_bound = False
    schema: dict[str, str]
    parts: Sequence[Part]
    index: Sequence[str] = ()
    indexes_scalars = True
    metadata: Mapping[str, Any] = {}
    classes: Mapping[str, Sequence[str]] = {}
    total: int | None = None
    companions: Sequence[Path] = ()
    revision = ""
    dropped: Collection[str] = ()
    reads_files_of: Collection[str] = ()
    may_be_empty: Collection[str] = ()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()

    @abstractmethod
    def __init__(self, layout: "Layout", options: SourceOptions) -> None:
        """Open the layout's parts and set the attributes. This may scan them in full, but in bounded memory."""

    @staticmethod
    def reads(file: Path) -> bool:
        """Return whether a file is in this format, judging by its name or by a quick look."""
        return False

    @staticmethod
    def may_read(file: Path) -> bool:
        """Return whether a file is of a sort that is data if it is named or alone, but else describes other data."""
        return False

    @abstractmethod
    def read(self, part: Part) -> Iterator[Item]:
        """Yield an item for each row of a part, in the same order on every run, because resuming counts items."""

    def read_batches(self, part: Part) -> Iterator[Item | Batch]:
        """Yield the same rows as `read` does, with any runs of them as batches. Conversions call this one."""
        return self.read(part)

    def items(self) -> Iterator[Item]:
        """Yield the items of all the parts."""
        for part in self.parts:
            yield from self.read(part)


class FolderSource(Source):
    """The reader of a format that is an arrangement of several sorts of file, such as images and their annotations.

    The code that finds such an arrangement is in a module of `layout/`, to which these two methods hand over.
    """

    @classmethod
    @abstractmethod
    def recognises(cls, tree: "Tree") -> bool:
        """Return whether the user's files are in this format, judging by a quick look such as `tree.sample` gives."""

    @classmethod
    @abstractmethod
    def find_layout(cls, tree: "Tree") -> "Layout":
        """Return the layout of the user's files, or raise a `BadInput` that says what is missing."""
