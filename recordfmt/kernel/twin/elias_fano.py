"""Elias-Fano coding, which keeps a rising sequence of integers in a few bits each and can still read any of them.

The sequence is cut into blocks of `BLOCK` values, which are coded as distances from the block's first. A block takes
whole 64-bit words: `2 * BLOCK` bits in which value number `i` sets bit `i + (distance >> width)`, and then the low
`width` bits of each distance. `width` is the least with which those bits fit. The codes are never stored in a file.
"""

import numpy as np
from numpy.typing import NDArray

from recordfmt.kernel.contract import ELIAS_FANO_BLOCK as BLOCK
from recordfmt.kernel.contract import Integers

_PLACES = np.arange(BLOCK)


def elias_fano_blocks(values: Integers) -> tuple[Integers, Integers]:
    """Return the words of some whole blocks of values, and the number of words that each block takes."""
    if len(values) % BLOCK or (values[:1] < 0).any() or (np.diff(values) < 0).any():
        raise ValueError("expected whole blocks of rising values")
    blocks = []
    for block in values.reshape(-1, BLOCK):
        distances = block - block[0]
        width = (int(distances[-1]) // BLOCK).bit_length()
        high = np.zeros(2 * BLOCK, np.uint8)
        high[_PLACES + (distances >> width)] = 1
        low = (distances[:, None] >> np.arange(width) & 1).astype(np.uint8)
        blocks.append(np.packbits(np.concatenate([high, low.ravel()]), bitorder="little").view("<i8"))
    return np.concatenate([np.empty(0, np.int64), *blocks]), np.array(list(map(len, blocks)), np.int64)


class EliasFano:
    """A reader of the blocks that `elias_fano_blocks` gave.

    Args:
        words: The words of all blocks.
        offsets: Where each block starts among them, and last their number.
        firsts: The first value of each block.
        length: The number of values. Any further ones in the last block only fill it, and repeat the last value.
    """

    def __init__(self, words: Integers, offsets: Integers, firsts: Integers, length: int) -> None:
        self._words, self._offsets, self._firsts, self._length = words, offsets, firsts, length

    def __len__(self) -> int:
        return self._length

    def take(self, indices: Integers) -> Integers:
        """Return the value at each index."""
        outside = (indices < 0) | (indices >= self._length)
        if outside.any():
            raise IndexError(int(indices[outside][0]))
        blocks, places = np.unique(indices // BLOCK, return_inverse=True)
        return np.asarray(self._decode(blocks)[places * BLOCK + indices % BLOCK])

    def count_below(self, limits: Integers) -> Integers:
        """Return how many values are less than each limit."""
        if not self._length:
            return np.zeros(len(limits), np.int64)
        own_blocks = np.maximum(np.searchsorted(self._firsts, limits) - 1, 0)
        blocks, places = np.unique(own_blocks, return_inverse=True)
        in_block = np.searchsorted(self._decode(blocks), limits) - places * BLOCK
        return np.asarray(np.minimum(own_blocks * BLOCK + in_block, self._length))

    def _decode(self, blocks: Integers) -> Integers:
        values = np.empty((len(blocks), BLOCK), np.int64)
        for at, block in enumerate(blocks.tolist()):
            words: NDArray[np.int64] = self._words[self._offsets[block] : self._offsets[block + 1]]
            bits = np.unpackbits(words.view(np.uint8), bitorder="little")
            width = len(bits) // BLOCK - 2
            low = bits[2 * BLOCK :].reshape(BLOCK, width) @ (1 << np.arange(width))
            values[at] = self._firsts[block] + ((np.flatnonzero(bits[: 2 * BLOCK]) - _PLACES) << width | low)
        return values.ravel()
