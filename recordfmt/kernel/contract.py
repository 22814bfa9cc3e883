"""What both kernels take and raise."""

import enum
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

SYNC = b"\xf5\x52\x9c"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
RAW, ZSTD, ZSTD_PLANES = range(3)
EVERYTHING = 2**63 - 1  # as the bytes wanted of each record


class Kind(enum.IntEnum):
    SCALAR = 0
    ARRAY = 1
    BYTES = 2
    TEXT = 3


class Slot(NamedTuple):
    """A field as the kernel sees it. Bytes and text have the dtype uint8 and the shape (-1,)."""

    name: str
    kind: Kind
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    extents: int  # one for each -1 of the shape, then any that only describe the value
    nullable: bool


# A value as it goes into a record. A scalar is its bytes; any other is (codec, stored bytes, extents).
Stored = tuple[int, Any, tuple[int, ...]]
Converter = Callable[[Any], bytes | Stored | None]

# expand(position, frames, bounds, sizes, shards) gives the content of each whole zstd frame
# frames[bounds[i]:bounds[i + 1]], or None for one that cannot be decompressed.
Expand = Callable[[int, Bytes, Integers, Integers, Integers], Sequence[Any]]


class File(Protocol):
    """An open file."""

    path: Path
    size: int

    def fileno(self) -> int: ...


class Fault(enum.IntEnum):
    """Why a record was refused."""

    OUTSIDE = 1
    NO_SYNC = 2
    HEAD_CHECKSUM = 3
    WRONG_ROW = 4
    LENGTHS = 5
    CODEC = 6
    SIZE = 7
    CHECKSUM = 8
    FRAME = 9
    CONTENT = 10


class Damage(Exception):
    """Record number `at` of a call was refused. `position` is the field's, or -1 for the head."""

    def __init__(self, at: int, position: int, fault: int) -> None:
        super().__init__(at, position, fault)
        self.at = at
        self.position = position
        self.fault = Fault(fault)


class Column(NamedTuple):
    """A numeric column that takes more than one array. `shapes` and `offsets` are None if its shape is fixed."""

    values: NDArray[Any]
    offsets: Integers | None
    shapes: Integers | None
    nulls: NDArray[np.bool_] | None


def value_at(column: tuple[Any, ...], row: int) -> Any:
    """One value of a `Column`, or of a plain tuple of values."""
    if not isinstance(column, Column):
        return column[row]
    if column.nulls is not None and column.nulls[row]:
        return None
    if column.offsets is None or column.shapes is None:
        return column.values[row]
    return column.values[column.offsets[row] : column.offsets[row + 1]].reshape(column.shapes[row])


class Layout:
    """Where the parts of a head lie, counted from the end of its length. The sizes depend on its width."""

    def __init__(self, slots: Sequence[Slot]) -> None:
        nullable = [position for position, slot in enumerate(slots) if slot.nullable]
        self.null_bits = {position: bit for bit, position in enumerate(nullable)}
        self.places: dict[int, tuple[int, int]] = {}  # position: (bytes before it, lengths before it)
        self.fixed, self.lengths = (len(nullable) + 7) // 8, 0
        for position, slot in sorted(enumerate(slots), key=lambda pair: pair[1].kind != Kind.SCALAR):
            self.places[position] = (self.fixed, self.lengths)
            if slot.kind == Kind.SCALAR:
                self.fixed += slot.dtype.itemsize
            else:
                self.fixed += 5
                self.lengths += 1 + slot.extents

    def place(self, position: int, width: int) -> int:
        """The offset in the head of a field's scalar or descriptor."""
        fixed, lengths = self.places[position]
        return 8 + width + fixed + lengths * width

    def head_size(self, width: int) -> int:
        return 8 + width + self.fixed + self.lengths * width + 4
