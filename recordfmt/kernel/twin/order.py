from collections.abc import Sequence
from typing import Any

import numpy as np

from recordfmt.kernel.contract import Integers

_WORD = (1 << 64) - 1
_FEW = 24  # rows that plain integers take through the rounds as fast as NumPy takes any


def wrap(rows: Integers, length: int) -> Integers:
    """A copy of `rows` with negative ones counted from the end. An IndexError holds the first that is out of range."""
    outside = (rows < -length) | (rows >= length)
    if outside.any():
        raise IndexError(int(rows[outside][0]))
    return np.where(rows < 0, rows + length, rows)


class Permutation:
    """The rounds of spec/order.md, over a grid of `a` by `b`."""

    def __init__(self, length: int, a: int, b: int, keys: Sequence[int]) -> None:
        self._length, self._a, self._b, self._keys = length, a, b, keys

    def one(self, position: int) -> int:
        if not 0 <= position < self._length:
            raise IndexError(position)
        return self._walk(position)

    def many(self, positions: Integers) -> Integers:
        outside = (positions < 0) | (positions >= self._length)
        if outside.any():
            raise IndexError(int(positions[outside][0]))
        rows = self._rounds(positions.astype(np.uint64))
        while len(beyond := np.flatnonzero(rows >= np.uint64(self._length))) > _FEW:
            rows[beyond] = self._rounds(rows[beyond])
        rows[beyond] = [self._walk(row) for row in rows[beyond].tolist()]
        return np.asarray(rows, np.int64)

    def _walk(self, row: int) -> int:
        row = self._rounds(row)
        while row >= self._length:
            row = self._rounds(row)
        return int(row)

    def _rounds(self, x: Any) -> Any:
        high, low = divmod(x, self._b)
        for r in range(0, 8, 2):
            high = (high + _draw(low, self._keys[r], self._a)) % self._a
            low = (low + _draw(high, self._keys[r + 1], self._b)) % self._b
        return high * self._b + low


def _draw(value: Any, key: int, size: int) -> Any:
    x = ((value ^ key) * 0x9E3779B97F4A7C15) & _WORD
    x = ((x ^ (x >> 32)) * 0xD6E8FEB86659FD93) & _WORD
    return ((x >> 32) * size) >> 32
