"""The grid of a value's chunks: see "The grid" in spec/chunks.md."""

import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from recordfmt.kernel.contract import Integers

Region = tuple[slice, ...]  # a box of items, with a start and a stop along every axis


class ChunkGrid:
    """The division of a value into chunks, which are numbered in row-major order.

    Args:
        shape: The value's shape. For bytes it is their number.
        chunk_shape: The shape of a chunk that is not at an edge.
        item_size: The bytes of one item.

    Attributes:
        counts: The number of chunks along each axis.
        count: The number of chunks in all.
    """

    def __init__(self, shape: Sequence[int], chunk_shape: Sequence[int], item_size: int) -> None:
        self.shape, self.chunk_shape, self.item_size = tuple(shape), tuple(chunk_shape), item_size
        self.counts = tuple(-(-size // step) for size, step in zip(shape, chunk_shape, strict=True))
        self.count = math.prod(self.counts)

    def regions(self) -> Iterator[Region]:
        """Return an iterator over the regions of all chunks, in order."""
        axes = [
            [slice(start, min(start + step, size)) for start in range(0, size, step)]
            for size, step in zip(self.shape, self.chunk_shape, strict=True)
        ]
        return itertools.product(*axes)

    def sizes(self, numbers: Integers) -> Integers:
        """Return the size in bytes of the content of each of some chunks."""
        sizes = np.full(len(numbers), self.item_size, np.int64)
        for axis in reversed(range(len(self.shape))):
            numbers, places = np.divmod(numbers, self.counts[axis])
            step = self.chunk_shape[axis]
            sizes *= np.minimum(self.shape[axis] - places * step, step)
        return sizes
