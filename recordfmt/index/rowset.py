"""Sets of row numbers, as Roaring bitmaps."""

import array
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pyroaring import BitMap64

from recordfmt.kernel.contract import Integers

# Asking the bitmap about one row takes about as long as unpacking this many of its rows to an array.
_UNPACKED_PER_LOOKUP = 32


class RowSet:
    """An immutable set of row numbers. It takes about two bytes for a row, and far less where rows are dense."""

    def __init__(self, bitmap: BitMap64) -> None:
        self._bitmap = bitmap

    @classmethod
    def of(cls, pieces: Iterable[Integers]) -> Self:
        """Return the set of all rows in some arrays, which may come one at a time and in any order."""
        bitmap = BitMap64()
        for rows in pieces:
            # An `array` is the one kind of buffer that pyroaring reads without making a Python int of each row.
            bitmap.update(array.array("Q", rows.astype(np.int64, copy=False).tobytes()))
        return cls(bitmap)

    def __len__(self) -> int:
        return len(self._bitmap)

    def to_array(self) -> Integers:
        """Return the rows in rising order."""
        return np.frombuffer(self._bitmap.to_array(), np.int64)

    def contains(self, rows: Integers) -> NDArray[np.bool_]:
        """Return, for each of `rows`, whether it is in the set."""
        if (window := _dense_window(rows, 1)) is None:
            return np.fromiter(map(self._bitmap.__contains__, rows.tolist()), bool, len(rows))
        return self._mask(window)[rows - window.start]

    def contains_runs(self, starts: Integers, length: int) -> NDArray[np.bool_]:
        """Return, for each of `starts`, whether all `length` rows from there on are in the set."""
        if (window := _dense_window(starts, length)) is None:
            ends = starts + length
            return np.fromiter(map(self._bitmap.contains_range, starts.tolist(), ends.tolist()), bool, len(starts))
        members_before = np.concatenate([[0], np.cumsum(self._mask(window))])
        firsts = starts - window.start
        return np.asarray(members_before[firsts + length] - members_before[firsts] == length)

    def _mask(self, window: range) -> NDArray[np.bool_]:
        """Return, for each row of a range, whether it is in the set."""
        mask = np.zeros(len(window), bool)
        mask[RowSet(self._bitmap & BitMap64(window)).to_array() - window.start] = True
        return mask


def _dense_window(starts: Integers, length: int) -> range | None:
    """Return the range that covers these runs of rows, or None if they are so sparse that lookups are quicker."""
    if not len(starts):
        return None
    window = range(int(starts.min()), int(starts.max()) + length)
    return window if len(window) <= _UNPACKED_PER_LOOKUP * len(starts) else None
