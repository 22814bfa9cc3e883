"""Copying a slice of a chunked value out of its chunks, while checking and decompressing them."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from recordfmt import limits
from recordfmt.kernel.contract import RAW, ZSTD, ZSTD_MAGIC, ZSTD_PLANES, Bytes, Damage, Fault, Integers
from recordfmt.kernel.twin.checksum import crc32c

# Returns the content of a whole zstd frame, or None if it is damaged or has another size than the one given.
_DecompressFrame = Callable[[Bytes, int], bytes | None]


class _AxisPart(NamedTuple):
    """The selected indexes of one axis that fall within one chunk."""

    chunk: int  # its number along the axis
    extent: int  # its size along the axis
    source: slice  # the indexes, counted within the chunk
    target: slice  # their places in the result


class ChunkSlice:
    """A slice of a chunked value, which knows the chunks that it touches and where their items go in the result.

    Args:
        dtype: The type of the value's items.
        shape: The value's shape.
        chunk_shape: The shape of a chunk. Those at the far edges are cut to the value.
        ranges: For each axis, the first index, the step and the number of indexes. The last two are at least 1.

    Attributes:
        numbers: The chunks that are touched, in rising order. Chunks are numbered in C order.
    """

    def __init__(
        self,
        dtype: np.dtype[np.generic],
        shape: Sequence[int],
        chunk_shape: Sequence[int],
        ranges: Sequence[tuple[int, int, int]],
    ) -> None:
        if not 0 < len(shape) == len(chunk_shape) == len(ranges):
            raise ValueError("the shapes and the ranges must have one item for each axis")
        self._dtype, self._counts = dtype, [count for _, _, count in ranges]
        axes = [_split_axis(size, chunk, *one) for size, chunk, one in zip(shape, chunk_shape, ranges, strict=True)]
        self._boxes = list(itertools.product(*axes))
        self.numbers: Integers = np.zeros(1, np.int64)
        for size, chunk, parts in zip(shape, chunk_shape, axes, strict=True):
            self.numbers = np.add.outer(self.numbers * -(-size // chunk), [part.chunk for part in parts]).ravel()

    def gather(
        self,
        result: Bytes,
        first: int,
        pieces: list[bytes | memoryview],
        entries: list[tuple[int, int, int, int]],
        decompress: _DecompressFrame,
    ) -> None:
        """Copy the selected items of some touched chunks to the result, or raise `Damage` with a place in `numbers`.

        Each chunk is copied before it is checked, so bytes that change meanwhile cannot reach the result unchecked.

        Args:
            result: The bytes of the whole slice, in C order.
            first: The place in `numbers` of the first of these chunks. The others follow it.
            pieces: The stored bytes of each.
            entries: The entry of each in the table: its codec, offset, length and checksum.
            decompress: What decompresses a frame.
        """
        itemsize = self._dtype.itemsize
        if len(result) != math.prod(self._counts) * itemsize or not result.flags.writeable:
            raise ValueError("the result must be writable and have the size of the slice")
        if not 0 <= first <= len(self._boxes) - len(pieces) or len(pieces) != len(entries):
            raise ValueError("each touched chunk must have one piece and one entry")
        items = result.reshape(*self._counts, itemsize)
        for at, (piece, (codec, _, _, crc)) in enumerate(zip(pieces, entries, strict=True), first):
            _, extents, source, target = zip(*self._boxes[at], strict=True)
            content = self._content(at, bytes(piece), codec, crc, math.prod(extents) * itemsize, decompress)
            items[target] = content.reshape(*extents, itemsize)[source]

    def _content(self, at: int, stored: bytes, codec: int, crc: int, size: int, decompress: _DecompressFrame) -> Bytes:
        """Return the checked content of the touched chunk `at`, which has `size` bytes."""
        if codec not in (RAW, ZSTD, ZSTD_PLANES):
            raise Damage(at, 0, Fault.CODEC)
        if size != len(stored) if codec == RAW else size > len(stored) * limits.ZSTD_RATIO:
            raise Damage(at, 0, Fault.SIZE)
        if crc32c(stored) != crc:
            raise Damage(at, 0, Fault.CHECKSUM)
        content = stored if codec == RAW else decompress(np.frombuffer(ZSTD_MAGIC + stored, np.uint8), size)
        if content is None or len(content) != size:
            raise Damage(at, 0, Fault.FRAME)
        if self._dtype.kind == "b" and content.strip(b"\0\1"):
            raise Damage(at, 0, Fault.CONTENT)
        planes = self._dtype.itemsize if codec == ZSTD_PLANES else 1
        return np.frombuffer(content, np.uint8).reshape(planes, -1).T


def _split_axis(size: int, chunk: int, start: int, step: int, count: int) -> list[_AxisPart]:
    """Return the parts that the bounds between chunks cut a range into."""
    if min(size, chunk, step, count) < 1 or not 0 <= start <= start + (count - 1) * step < size:
        raise ValueError("a range is empty or lies outside the value")
    parts, done = [], 0
    while done < count:
        number, first = divmod(start + done * step, chunk)
        extent = min(chunk, size - number * chunk)
        taken = min(count - done, (extent - 1 - first) // step + 1)
        source = slice(first, first + (taken - 1) * step + 1, step)
        parts.append(_AxisPart(number, extent, source, slice(done, done + taken)))
        done += taken
    return parts
