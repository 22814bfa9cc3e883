"""Using the memory of a large batch again, once nothing refers to that batch."""

import collections
import weakref

import numpy as np
from numpy.typing import NDArray

# Below the first, malloc reuses memory by itself. Above the second, too much would lie idle.
_LEAST_BYTES, _MOST_BYTES = 32 << 20, 512 << 20


class _Loan:
    """The base of an array that lies in a lent block. Every view of that array keeps this alive."""

    def __init__(self, pixels: NDArray[np.uint8]) -> None:
        self.__array_interface__ = pixels.__array_interface__


class Recycler:
    """An allocator that keeps the last large block that was freed. Threads may share it.

    The system clears each page of a new block, which can take a fifth as long as decoding images into it, or more.
    """

    def __init__(self) -> None:
        self._spare: collections.deque[NDArray[np.uint8]] = collections.deque(maxlen=1)

    def empty(self, size: int) -> NDArray[np.uint8]:
        """Return an array of `size` bytes with any content."""
        if not _LEAST_BYTES <= size <= _MOST_BYTES:
            return np.empty(size, np.uint8)
        try:
            block = self._spare.pop()
        except IndexError:
            block = None
        if block is None or not size <= len(block) <= 2 * size:
            block = np.empty(size + size // 8, np.uint8)  # as the next batch may be a little larger
        loan = _Loan(block[:size])
        weakref.finalize(loan, self._spare.append, block).atexit = False
        return np.asarray(loan)
