"""The columns of a summary, and the flags and bounds that each has for every record file."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from recordfmt.format.index import IndexLayout, LengthColumn, PathColumn
from recordfmt.format.path_cells import Kind
from recordfmt.schema import Field

KNOWN, VALUES, NULLS, NANS, FILTERED = (1 << bit for bit in range(5))
KIND_FLAGS = {kind: 1 << bit for bit, kind in enumerate(Kind, 8)}  # of the cells at a path
ANYTHING = VALUES | NULLS | NANS | sum(KIND_FLAGS.values())  # what a file may have of which nothing is known
TEXT_BYTES = 32  # the bounds of text and bytes are cut to this length

Bound = int | float | bytes
DTYPES = {"int": np.dtype("<i8"), "uint": np.dtype("<u8"), "float": np.dtype("<f8"), "text": np.dtype(f"S{TEXT_BYTES}")}
EXTREMES: dict[str, tuple[Bound, Bound]] = {
    "int": (-(1 << 63), (1 << 63) - 1),
    "uint": (0, (1 << 64) - 1),
    "float": (-np.inf, np.inf),
    "text": (b"", b"\xff" * TEXT_BYTES),
}
_FLAGS, _COUNT = np.dtype("<u2"), np.dtype("<u4")


class ColumnKey(NamedTuple):
    """What a column of a summary is known by."""

    name: str
    type: str  # of its bounds: a key of `DTYPES`


def column_key(layout: IndexLayout, subject: Field | LengthColumn | PathColumn) -> ColumnKey:
    """Return the key for a field, a length or a path, given under the name that it has in a file's own layout."""
    if isinstance(subject, PathColumn):
        return ColumnKey(layout.path_column(subject) + ("_items" if subject.of_items else ""), "float")
    if isinstance(subject, LengthColumn):
        return ColumnKey(
            f"_{layout.schema.positions[subject.field.name]}_{subject.measure}", subject.value_type.__name__
        )
    name = f"_{layout.schema.positions[subject.name]}_value"
    if not subject.is_numeric:
        return ColumnKey(name, "text")
    return ColumnKey(name, "float" if subject.is_float else "uint" if subject.type == "uint64" else "int")


def summarised_columns(layout: IndexLayout) -> dict[ColumnKey, Field | LengthColumn | PathColumn]:
    """Return all that a summary says of an index with this layout, by the key of each column."""
    items = [path._replace(of_items=True) for path in layout.paths]
    subjects: list[Field | LengthColumn | PathColumn] = [*layout.indexed, *layout.paths, *items, *layout.lengths]
    return {column_key(layout, subject): subject for subject in subjects}


class Bounds(NamedTuple):
    """What one column says of each of some record files. Where a file has no value, `low` is above `high`."""

    low: NDArray[Any]
    high: NDArray[Any]
    hashes: NDArray[np.uint32]  # how many the filter has for the file, or more
    flags: NDArray[np.uint16]

    @classmethod
    def empty(cls, key: ColumnKey, files: int) -> Self:
        """Return the bounds of files that have no flag and no value."""
        dtype, (least, greatest) = DTYPES[key.type], EXTREMES[key.type]
        low, high = np.full(files, greatest, dtype), np.full(files, least, dtype)
        return cls(low, high, np.zeros(files, _COUNT), np.zeros(files, _FLAGS))

    @classmethod
    def parse(cls, key: ColumnKey, files: int, data: bytes) -> Self:
        """Return the bounds in a block of `bounds_size` bytes."""
        arrays, offset = [], 0
        for dtype in (DTYPES[key.type], DTYPES[key.type], _COUNT, _FLAGS):
            arrays.append(np.frombuffer(data, dtype, files, offset))
            offset += files * dtype.itemsize
        return cls(*arrays)

    def pack(self) -> bytes:
        """Return the block's bytes."""
        return b"".join(array.tobytes() for array in self)

    def put(self, places: NDArray[np.int64], other: "Bounds", own_places: NDArray[np.int64]) -> None:
        """Give the files at some places what other bounds say of those at `own_places`."""
        for name in self._fields:
            getattr(self, name)[places] = getattr(other, name)[own_places]


def bounds_size(key: ColumnKey, files: int) -> int:
    """Return the size of a column's bounds."""
    return files * (2 * DTYPES[key.type].itemsize + _COUNT.itemsize + _FLAGS.itemsize)
