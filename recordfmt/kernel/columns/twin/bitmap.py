"""Finding the set bits of a long bitmap by their rank."""

import numpy as np
from numpy.typing import NDArray

from recordfmt.kernel.contract import Integers

_BLOCK_WORDS = 8
_COUNTED_BLOCKS = 1 << 12  # at a time


class BitmapReader:
    """A reader of the places of a bitmap's set bits, in rising order. It keeps a count for every 512 bits.

    Args:
        words: The bits, with the lowest of each word first. They must be whole blocks of eight words.
    """

    def __init__(self, words: NDArray[np.uint64]) -> None:
        if len(words) % _BLOCK_WORDS:
            raise ValueError("expected whole blocks of words")
        self._blocks = words.view(np.uint8).reshape(-1, 8 * _BLOCK_WORDS)
        parts = (self._blocks[at : at + _COUNTED_BLOCKS] for at in range(0, len(self._blocks), _COUNTED_BLOCKS))
        counts = [np.count_nonzero(np.unpackbits(part, axis=1), axis=1) for part in parts]
        self._counts_before = np.cumsum(np.concatenate([np.zeros(1, np.int64), *counts]))

    def __len__(self) -> int:
        return int(self._counts_before[-1])

    def one(self, rank: int) -> int:
        """Return the place of the set bit that has `rank` others before it."""
        return int(self.take(np.array([rank]))[0])

    def take(self, ranks: Integers) -> Integers:
        """Return what `one` gives for each rank."""
        if (outside := (ranks < 0) | (ranks >= len(self))).any():
            raise IndexError(int(ranks[outside][0]))
        own_blocks = np.searchsorted(self._counts_before, ranks, side="right") - 1
        places = np.empty(len(ranks), np.int64)
        for at in range(0, len(ranks), _COUNTED_BLOCKS):
            part = slice(at, at + _COUNTED_BLOCKS)
            blocks, numbers = np.unique(own_blocks[part], return_inverse=True)
            counts = self._counts_before[blocks + 1] - self._counts_before[blocks]
            set_bits = np.flatnonzero(np.unpackbits(self._blocks[blocks], bitorder="little"))
            found = set_bits[(np.cumsum(counts) - counts - self._counts_before[blocks])[numbers] + ranks[part]]
            places[part] = found + (own_blocks[part] - numbers) * 64 * _BLOCK_WORDS
        return places

    def count_below(self, places: Integers) -> Integers:
        """Return how many set bits lie before each place."""
        counts, step = np.zeros(len(places), np.int64), 1 << len(self).bit_length()
        while step := step // 2:
            tried = counts + step
            is_below = self.take(np.minimum(tried, len(self)) - 1) < places
            counts = np.where(is_below & (tried <= len(self)), tried, counts)
        return counts
