"""The interface between the conversion driver and a source format.

To add a format, subclass `Source` in a module of `formats/`, and name the class in `formats/__init__.py`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from recordfmt.errors import Error
from recordfmt.schema import Schema

Record = Mapping[str, Any]


class BadInput(Error, ValueError):
    """An error in the files being converted. Its message names the file and, if there is one, the line or record."""


class Item(NamedTuple):
    """One row of a source, which has been found but need not have been decoded yet.

    Attributes:
        place: The row's file, and its line or record there, for messages.
        load: A function that returns the row's record. It may run in any thread, so slow work that releases the GIL
            belongs in it. A `BadInput` that it raises marks this one row as bad, and the driver adds `place` to it.
    """

    place: str
    load: Callable[[], Record]

    @classmethod
    def ready(cls, place: str, record: Record) -> Self:
        """Return an item whose record is already decoded."""
        return cls(place, lambda: record)

    @classmethod
    def bad(cls, place: str, reason: str) -> Self:
        """Return an item for a row that is already known to be bad."""

        def load() -> Record:
            raise BadInput(reason)

        return cls(place, load)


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
    """

    types: Mapping[str, str]
    label_map: Path | None = None
    text: TextOptions = TextOptions()

    def override(self, schema: Mapping[str, str]) -> dict[str, str]:
        """Return a source's own schema with the required types in place of its own."""
        return Schema.parse({name: self.types.get(name, own) for name, own in schema.items()}).spelling()


class Source(ABC):
    """The input of a conversion: files of one format, seen as a schema and a sequence of rows.

    A subclass sets `name`, implements the three abstract methods, and sets `schema` in its constructor. The other
    attributes have defaults. A `BadInput` raised anywhere but in an item's `load` stops the conversion.

    Every format's module is imported for every conversion, so it must import heavy libraries only when it uses them.

    Attributes:
        name: What `--from` calls this format. Unfinished conversions record it, so it must never change.
        aliases: Other names that `--from` accepts for it.
        takes_label_map: Whether `--label-map` applies. The driver refuses an option that does not.
        takes_encoding: Whether `--encoding` applies.
        takes_csv_options: Whether all of `TextOptions` applies.
        schema: The type of each field.
        index: The fields to index by default besides the scalars, such as file names and labels.
        indexes_scalars: False if `index` alone is the default index.
        metadata: The new dataset's metadata.
        total: The number of items, bad ones included, if that is cheap to know.
        companions: The files that are read although the user did not name them, such as the rest of a set. A conversion
            does not resume if one has changed.
        notes: Sentences for the user, such as a list of files left out. The driver reads them after the last item.
    """

    name: ClassVar[str]
    aliases: ClassVar[tuple[str, ...]] = ()
    takes_label_map: ClassVar[bool] = False
    takes_encoding: ClassVar[bool] = False
    takes_csv_options: ClassVar[bool] = False

    schema: dict[str, str]
    index: Sequence[str] = ()
    indexes_scalars = True
    metadata: Mapping[str, Any] = {}
    total: int | None = None
    companions: Sequence[Path] = ()
    notes: Sequence[str] = ()

    @abstractmethod
    def __init__(self, paths: Sequence[Path], options: SourceOptions) -> None:
        """Open these files or folders and set the attributes. This may scan them in full, but in bounded memory."""

    @staticmethod
    @abstractmethod
    def recognises(path: Path) -> bool:
        """Return whether a file or folder is in this format, judging by a quick look."""

    @abstractmethod
    def items(self) -> Iterator[Item]:
        """Yield an item for each row. The order must be the same on every run, because resuming counts items."""
