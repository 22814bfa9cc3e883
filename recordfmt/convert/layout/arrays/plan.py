"""Arrays as the layout sees them, and the tables that it makes of them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from recordfmt.convert.source import Part

Names = tuple[str, ...]
UNKNOWN_SHAPE = (-1,)  # of an array that cannot even be looked at

_Handle = TypeVar("_Handle")


class OpenFiles(ExitStack):
    """The files that some arrays are being read from, each of which is opened once and closed with this stack."""

    def __init__(self) -> None:
        super().__init__()
        self._handles: dict[Path, object] = {}

    def get(self, path: Path, opener: Callable[[Path], AbstractContextManager[_Handle]]) -> _Handle:
        if path not in self._handles:
            self._handles[path] = self.enter_context(opener(path))
        return cast(_Handle, self._handles[path])


class Array(ABC):
    """An array in a file, of which only the description is held.

    Attributes:
        path: The file.
        names: The groups that lead to the array within the file, and its own name. An .npy file's array has none.
        shape: Its shape, with the axis that may hold rows first.
        dtype: The dtype of what `chunks` and `whole` return. As in h5py, its metadata may give an object dtype's items
            under "vlen", and an enumeration's names under "enum".
        problem: Why it cannot be converted, if it cannot.
        is_attribute: Whether it describes a group or an array, and so is never a column.
        text_parts: The parts of the dtype, as paths of names, whose bytes are UTF-8 text.
    """

    path: Path
    names: Names
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    problem: str | None = None
    is_attribute = False
    text_parts: Collection[Names] = ()

    @property
    def place(self) -> str:
        """The file and the name, for messages."""
        return f"{self.path}, array {'/'.join(self.names)}" if self.names else str(self.path)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def has_rows(self) -> bool:
        """Whether it could be a column."""
        return bool(self.shape) and not self.is_attribute

    @abstractmethod
    def chunks(self, files: OpenFiles, start: int, stop: int, chunk_rows: int) -> Iterator[NDArray[Any]]:
        """Yield the rows from `start` up to `stop`, `chunk_rows` at a time."""

    @abstractmethod
    def whole(self, files: OpenFiles) -> NDArray[Any]:
        """Return all of the array."""


class Entry(NamedTuple):
    """An array on its way to a field.

    Attributes:
        names: The folders or groups that lead to it and its own name, without the words that have become its split.
        array: The array.
        part: Its file, split and partitions.
        origin: The same names as the source spells them, with the suffixes of files.
    """

    names: Names
    array: Array
    part: Part
    origin: Names

    @property
    def name(self) -> str:
        return ".".join(self.names)

    @property
    def run(self) -> Hashable:
        """What the arrays have in common that may hold the same rows."""
        return self.part.split, self.part.partitions, self.part.member


@dataclass(eq=False)
class Table:
    """A run of rows. A sample is a table of one row that has no columns.

    Attributes:
        part: The file, split and partitions of the rows.
        place: What messages call the table.
        rows: The number of rows.
        columns: By field, the arrays that give each row one entry of their first axis.
        first_rows: For a column that is longer than the table, the entry that the table starts with.
        repeated: By field, the arrays that give each row their whole value.
        origins: By field, the name of the file or group that the rows come from, if they are to have it.
        class_name: The folder or group that is the rows' class, if there is one.
    """

    part: Part
    place: str
    rows: int
    columns: dict[str, Array] = field(default_factory=dict)
    first_rows: dict[str, int] = field(default_factory=dict)
    repeated: dict[str, Array] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    class_name: str | None = None

    @property
    def arrays(self) -> dict[str, Array]:
        return self.columns | self.repeated


class SideValue(NamedTuple):
    """An array that lies beside the rows of some tables, such as a sampling rate, a mean or the names of classes."""

    name: str
    array: Array
    tables: list[Table]


@dataclass
class Plan:
    """What was decided about some arrays.

    Attributes:
        drop: The names of the arrays, groups and fields that the user wants left out.
        dropped: Those of them that were found.
        tables: The runs of rows, in order.
        side_values: The arrays that are in no table.
        notes: Sentences about what was decided.
        warnings: Sentences about what is almost surely not as the user wants it.
    """

    drop: Collection[str] = ()
    dropped: set[str] = field(default_factory=set)
    tables: list[Table] = field(default_factory=list)
    side_values: list[SideValue] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def drops(self, name: str) -> bool:
        """Return whether the user has left out this name, or a group that it is in."""
        found = [given for given in self.drop if f"{name}.".startswith(f"{given.strip('/').replace('/', '.')}.")]
        self.dropped.update(found)
        return bool(found)
