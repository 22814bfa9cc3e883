"""The sorted distinct values of a column, as the cache keeps them. A value's place among them is its *code*."""

import itertools
import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import msgpack
import numpy as np
from numpy.typing import NDArray

from recordfmt import cache
from recordfmt.kernel.contract import Integers

_SKIPPED_BYTES = 256  # for each wanted value, up to which reading a whole stretch of a heap is quicker than picking


def label_order(value: object) -> tuple[int, Any]:
    """Return a key that sorts values as usual, and then NaN, and then None.

    At a path, where they may be mixed, numbers come before text and text before bytes.
    """
    if value is None:
        return 4, 0
    if isinstance(value, str | bytes):
        return (1 if isinstance(value, str) else 2), value
    return (3, 0) if value != value else (0, value)


class HeapFormat(NamedTuple):
    """How values that are Python objects are laid end to end in a *heap* of bytes."""

    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]

    def pack(self, values: NDArray[Any]) -> tuple[NDArray[np.uint8], Integers]:
        """Return the heap of some values, and where each ends in it."""
        encoded = list(map(self.encode, values.tolist()))
        return np.frombuffer(b"".join(encoded), np.uint8), np.fromiter(map(len, encoded), np.int64).cumsum()

    def unpack(self, heap: NDArray[np.uint8], starts: Integers, ends: Integers) -> list[Any]:
        """Return the values that lie between some places in a heap."""
        data = heap.tobytes()
        return list(
            map(self.decode, [data[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)])
        )


HEAP_FORMATS = {
    "string": HeapFormat(str.encode, bytes.decode),
    "bytes": HeapFormat(bytes, bytes),
    "mixed": HeapFormat(msgpack.packb, msgpack.unpackb),  # at a path
}


class DistinctValues(ABC):
    """The distinct values of a column: the ordinary ones in sorted order, then NaN, and then None.

    Attributes:
        ordinary: How many are neither NaN nor None.
        has_nan, has_null: Whether those are among them.
    """

    def __init__(self, ordinary: int, has_nan: bool, has_null: bool) -> None:
        self.ordinary, self.has_nan, self.has_null = ordinary, has_nan, has_null

    def __len__(self) -> int:
        return self.ordinary + self.has_nan + self.has_null

    def take(self, codes: Integers) -> list[Any]:
        """Return the value of each code. NaN is always `math.nan`, since a dict finds it only as the same object."""
        codes = np.asarray(codes, np.int64)
        is_ordinary = codes < self.ordinary
        values = self._take_ordinary(codes[is_ordinary]) if is_ordinary.any() else []
        if len(values) == len(codes):
            return values
        ordinary, last = iter(values), [math.nan, None] if self.has_nan else [None]
        return [next(ordinary) if code < self.ordinary else last[code - self.ordinary] for code in codes.tolist()]

    def searchsorted(self, values: Sequence[Any], side: Literal["left", "right"] = "left") -> Integers:
        """Return how many distinct values come before each of some Python values, or with "right" not after it."""
        keys, is_before = list(map(label_order, values)), operator.lt if side == "left" else operator.le
        lows, highs = np.zeros(len(keys), np.int64), np.full(len(keys), len(self), np.int64)
        while len(unsettled := np.flatnonzero(lows < highs)):  # one step of every bisection at once
            middles = (lows[unsettled] + highs[unsettled]) // 2
            codes, places = np.unique(middles, return_inverse=True)
            probes = list(map(label_order, self.take(codes)))
            pairs = zip(places.tolist(), unsettled.tolist(), strict=True)
            go_up = np.array([is_before(probes[place], keys[at]) for place, at in pairs], bool)
            lows[unsettled[go_up]], highs[unsettled[~go_up]] = middles[go_up] + 1, middles[~go_up]
        return lows

    def codes_of(self, values: Sequence[Any]) -> Integers:
        """Return the code of each of some Python values, or -1 for one that is not there."""
        codes = self.searchsorted(values)
        is_found = codes < len(self)
        pairs = zip(self.take(codes[is_found]), itertools.compress(values, is_found), strict=True)
        is_found[is_found.copy()] = [label_order(found) == label_order(wanted) for found, wanted in pairs]
        return np.where(is_found, codes, -1)

    @abstractmethod
    def release(self) -> None:
        """Take their pages out of the process's memory. They come back when they are read."""

    @abstractmethod
    def _take_ordinary(self, codes: Integers) -> list[Any]:
        """Return the value of each of one or more codes below `ordinary`."""


class EntryValues(DistinctValues):
    """Distinct values that are in an entry of the cache, as an array of numbers or as a heap."""

    def __init__(self, entry: cache.Entry) -> None:
        super().__init__(entry.notes["ordinary"], entry.notes["has_nan"], entry.notes["has_null"])
        self._entry = entry

    def release(self) -> None:
        self._entry.release()

    def _take_ordinary(self, codes: Integers) -> list[Any]:
        if "values" in self._entry:
            return list(self._entry["values"].take(codes).tolist())
        heap, bounds, form = self._entry["heap"], self._entry["bounds"], HEAP_FORMATS[self._entry.notes["heap"]]
        starts, ends = bounds.take(codes).astype(np.int64), bounds.take(codes + 1).astype(np.int64)
        first, end = int(starts.min()), int(ends.max())
        if end - first <= int((ends - starts).sum()) + _SKIPPED_BYTES * len(codes):
            return form.unpack(heap.read(first, end), starts - first, ends - first)
        return [form.decode(heap.read(*pair).tobytes()) for pair in zip(starts.tolist(), ends.tolist(), strict=True)]


class SomeValues(DistinctValues):
    """Those of a stored column's distinct values that a view has.

    Args:
        stored: The stored column's values.
        codes: The codes that the view's values have among those, in rising order.
    """

    def __init__(self, stored: DistinctValues, codes: cache.CheckedArray) -> None:
        last = codes.read(max(len(codes) - 2, 0), len(codes)).tolist()
        has_nan, has_null = stored.has_nan and stored.ordinary in last, stored.has_null and len(stored) - 1 in last
        super().__init__(len(codes) - has_nan - has_null, has_nan, has_null)
        self._stored, self._codes = stored, codes

    def release(self) -> None:
        self._stored.release()
        self._codes.release()

    def _take_ordinary(self, codes: Integers) -> list[Any]:
        return self._stored.take(self._codes.take(codes))
