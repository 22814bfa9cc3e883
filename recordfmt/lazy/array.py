"""The handle of an array."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.lazy.indexing import AxisRange, select, whole_ranges
from recordfmt.lazy.value import StoredValue
from recordfmt.schema.handles import Handle


class LazyArray(Handle):
    """A stored array, of which indexing reads and checks only the chunks that it touches.

    It takes NumPy's basic indexes: integers, slices, `...` and None. Each result is an array of its own, and
    `np.asarray` reads all of it. An array that is not chunked is read whole at the first touch, and then kept. Threads
    may share a handle, and it can be pickled for another process.

    Attributes:
        shape: The array's shape.
        dtype: The NumPy type of its items.
    """

    __slots__ = ("_value", "dtype", "shape")
    remedy = "in a map, cut a slice of it or read all of it with np.asarray"

    def __init__(self, value: StoredValue) -> None:
        self._value, self.shape, self.dtype = value, value.shape, value.dtype

    def __reduce__(self) -> tuple[type["LazyArray"], tuple[StoredValue]]:
        return LazyArray, (self._value,)

    def __repr__(self) -> str:
        return f"<recordfmt.lazy.LazyArray {self.dtype}{list(self.shape)}: {self._value}>"

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of items."""
        return math.prod(self.shape)

    @property
    def chunks(self) -> tuple[int, ...] | None:
        """The shape of a chunk, or None if the array is not chunked. The first use reads it from the file."""
        return None if (chunks := self._value.chunks()) is None else chunks.chunk_shape

    @property
    def stored_type(self) -> tuple[str, tuple[int, ...]]:
        return self._value.field.type, self.shape

    def __len__(self) -> int:
        if not self.shape:
            raise ArgumentTypeError("an array with no axes has no length")
        return self.shape[0]

    def __getitem__(self, key: object) -> Any:
        """Return what NumPy would give for this index, or raise CorruptError if a chunk that it touches is damaged."""
        ranges, finish = select(key, self.shape)
        return self._read(ranges)[finish]

    def __iter__(self) -> Iterator[Any]:
        """Return an iterator over the first axis, which reads each chunk once."""
        length = len(self)
        step = (self.chunks or self.shape)[0] or 1
        return (item for start in range(0, length, step) for item in self[start : start + step])

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("a lazy array cannot be given without a copy")
        return np.asarray(self.read_whole(), dtype)

    def __eq__(self, other: object) -> bool:
        """Refuse to compare with anything but None, since `mask == 1` would otherwise be plain False."""
        if other is None:
            return False
        raise ArgumentTypeError("a lazy array cannot be compared; compare a slice of it, or np.asarray of it")

    __hash__ = object.__hash__

    def read_whole(self) -> NDArray[Any]:
        """Return the whole array, as `np.asarray` does."""
        return self._read(whole_ranges(self.shape))

    def _read(self, ranges: list[AxisRange]) -> NDArray[Any]:
        shape = [count for _, _, count in ranges]
        if 0 in shape:
            return np.empty(shape, self.dtype)
        self._value.check_size()
        result = np.empty(shape, self.dtype)
        self._value.read_into(result, ranges)
        return result
