"""Row numbers: checking their range, and shuffling them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recordfmt.kernel.contract import Integers

_WORD = (1 << 64) - 1
FEW_ROWS = 24  # up to this many rows, Python's integers go through the rounds faster than a NumPy array


def wrap(rows: Integers, length: int) -> Integers:
    """Return a copy of `rows` in which negative numbers are counted from the end.

    Raises:
        IndexError: A row is out of range. The first such row is the error's argument.
    """
    outside = (rows < -length) | (rows >= length)
    if outside.any():
        raise IndexError(int(rows[outside][0]))
    return np.where(rows < 0, rows + length, rows)


class Permutation:
    """A shuffle of `range(length)` that is computed for each position on demand: the Feistel network of spec/order.md.

    Args:
        length: The number of rows.
        a: The height of the grid whose cells the rounds permute.
        b: Its width. `a * b` is at least `length`.
        keys: The key of each of the eight rounds.
    """

    def __init__(self, length: int, a: int, b: int, keys: Sequence[int]) -> None:
        self._length, self._a, self._b, self._keys = length, a, b, keys

    def one(self, position: int) -> int:
        """Return the row at one position of the shuffled order."""
        if not 0 <= position < self._length:
            raise IndexError(position)
        return self._walk(position)

    def many(self, positions: Integers) -> Integers:
        """Return the rows at many positions of the shuffled order."""
        outside = (positions < 0) | (positions >= self._length)
        if outside.any():
            raise IndexError(int(positions[outside][0]))
        rows = self._rounds(positions.astype(np.uint64))
        while len(beyond := np.flatnonzero(rows >= np.uint64(self._length))) > FEW_ROWS:
            rows[beyond] = self._rounds(rows[beyond])
        rows[beyond] = [self._walk(row) for row in rows[beyond].tolist()]
        return np.asarray(rows, np.int64)

    def _walk(self, row: int) -> int:
        """Repeat the rounds until the result is below the length, which is known as cycle walking."""
        row = self._rounds(row)
        while row >= self._length:
            row = self._rounds(row)
        return int(row)

    def _rounds(self, x: Any) -> Any:
        """Take an int, or an array of uint64, through the eight rounds."""
        high, low = divmod(x, self._b)
        for r in range(0, 8, 2):
            high = (high + round_function(low, self._keys[r], self._a)) % self._a
            low = (low + round_function(high, self._keys[r + 1], self._b)) % self._b
        return high * self._b + low


def round_function(value: Any, key: int, size: int) -> Any:
    """Hash an int, or an array of uint64, with a key to a number below `size`."""
    x = ((value ^ key) * 0x9E3779B97F4A7C15) & _WORD
    x = ((x ^ (x >> 32)) * 0xD6E8FEB86659FD93) & _WORD
    return ((x >> 32) * size) >> 32
