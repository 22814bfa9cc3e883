"""Setting arrays aside in a temporary file, so that a column of any length is built in little memory."""

from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.cache.drafts import writing

_INTEGER_TYPES = [np.iinfo(name) for name in ("u1", "i1", "u2", "i2", "u4", "i4", "i8", "u8")]


def narrowest(least: int, greatest: int) -> np.dtype[Any]:
    """Return the smallest integer type that holds two numbers and all between them."""
    return next(np.dtype(one.dtype) for one in _INTEGER_TYPES if one.min <= least and greatest <= one.max)


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """Return integers in the smallest type that holds them, and any other values as they are."""
    if values.dtype.kind not in "iu":
        return values
    return values.astype(narrowest(int(values.min(initial=0)), int(values.max(initial=0))), copy=False)


class Spilled(NamedTuple):
    """An array that lies in a temporary file. It is copied in and out, as mapped pages would count as memory."""

    file: BinaryIO
    offset: int  # in bytes
    length: int
    dtype: np.dtype[Any]

    def read(self, first: int = 0, end: int | None = None) -> NDArray[Any]:
        """Return a copy of the values from one position up to another, or of all."""
        count = (self.length if end is None else end) - first
        with writing():
            self.file.seek(self.offset + first * self.dtype.itemsize)
            return np.frombuffer(self.file.read(count * self.dtype.itemsize), self.dtype, count)

    def write(self, first: int, values: NDArray[Any]) -> None:
        """Set the values from one position on."""
        with writing():
            self.file.seek(self.offset + first * self.dtype.itemsize)
            self.file.write(np.ascontiguousarray(values, self.dtype).data)


class Spill:
    """Arrays end to end in the `temporary_file` of a draft."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._end = file, 0

    def reserve(self, length: int, dtype: np.dtype[Any]) -> Spilled:
        """Return room for an array, each part of which must be written before it is read."""
        spilled = Spilled(self._file, self._end, length, dtype)
        self._end += length * dtype.itemsize
        return spilled

    def put(self, values: NDArray[Any]) -> Spilled:
        """Set an array aside."""
        spilled = self.reserve(len(values), values.dtype)
        spilled.write(0, values)
        return spilled
