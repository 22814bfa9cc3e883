"""Sets of row numbers, as Roaring bitmaps."""

import array
from collections.abc import Iterable
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pyroaring import BitMap64

from recordfmt.kernel.contract import Integers


class RowSet:
    """An immutable set of row numbers. It takes at most about two bytes for a row, and far less for dense ones."""

    def __init__(self, bitmap: BitMap64) -> None:
        self._bitmap = bitmap

    @classmethod
    def of(cls, pieces: Iterable[Integers]) -> Self:
        """Return the set of all rows in some arrays, which may come one at a time."""
        bitmap = BitMap64()
        for rows in pieces:
            bitmap |= BitMap64(array.array("Q", np.ascontiguousarray(rows, np.int64).tobytes()))
        return cls(bitmap)

    def __len__(self) -> int:
        return len(self._bitmap)

    def to_array(self) -> Integers:
        """Return the rows in rising order."""
        return np.frombuffer(self._bitmap.to_array(), np.int64)

    def contains(self, rows: Integers) -> NDArray[np.bool_]:
        """Return, for each of `rows`, whether it is in the set."""
        return np.isin(rows, RowSet(self._bitmap & RowSet.of([rows])._bitmap).to_array())

    def contains_runs(self, starts: Integers, length: int) -> NDArray[np.bool_]:
        """Return, for each of `starts`, whether all `length` rows from there on are in the set."""
        members = self.to_array()
        return np.asarray(np.searchsorted(members, starts + length) - np.searchsorted(members, starts) == length)
