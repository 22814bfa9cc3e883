"""Checking the entries in a page of a chunked value's table."""

import math
import struct

import numpy as np

from recordfmt import limits
from recordfmt.kernel.contract import RAW, ZSTD_PLANES

_ENTRY = struct.Struct("<BQII")  # the codec, the offset, the length and the checksum


def find_unsound_entry(
    page: bytes,
    first: int,
    shape: tuple[int, ...],
    chunk_shape: tuple[int, ...],
    itemsize: int,
    table_end: int,
    stored_length: int,
) -> int | None:
    """Return the place in a page of the first entry that breaks rule 8 or 9 of spec/chunks.md, or None.

    Args:
        page: Whole entries.
        first: The number of the first entry's chunk.
        shape: The value's shape.
        chunk_shape: The shape of a chunk that is not at an edge.
        itemsize: The bytes of one item.
        table_end: The offset at which the first chunk must start.
        stored_length: The offset at which the last must end.
    """
    counts = [-(-size // step) for size, step in zip(shape, chunk_shape, strict=True)]
    numbers = np.arange(first, first + len(page) // _ENTRY.size)
    sizes, last, end = np.full(len(numbers), itemsize), math.prod(counts) - 1, table_end
    for size, step, count in zip(shape[::-1], chunk_shape[::-1], counts[::-1], strict=True):
        numbers, places = np.divmod(numbers, count)
        sizes *= np.minimum(size - places * step, step)
    for at, ((codec, offset, length, _), size) in enumerate(zip(_ENTRY.iter_unpack(page), sizes.tolist(), strict=True)):
        fits = length == size if codec == RAW else size <= length * limits.ZSTD_RATIO
        follows = offset == end or (at == 0 and first > 0)
        end = offset + length
        is_within = offset >= table_end and (end == stored_length if first + at == last else end <= stored_length)
        if codec > ZSTD_PLANES or not (fits and follows and is_within):
            return at
    return None
