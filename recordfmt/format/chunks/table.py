"""The directory and the table of a chunked value: see spec/chunks.md."""

import math
import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from recordfmt import kernel, limits
from recordfmt.format.chunks.grid import ChunkGrid
from recordfmt.kernel.contract import Buffer, ChunkDamage

PAGE_CHUNKS = 256  # the entries in a page of the table
ENTRY = np.dtype([("codec", "u1"), ("offset", "<u8"), ("length", "<u4"), ("checksum", "<u4")])

Entries = NDArray[np.void]  # of the dtype `ENTRY`

_MALFORMED = "has a malformed directory of chunks"


def directory_size(first_bytes: Buffer, stored_length: int, dimensions: int) -> int:
    """Return the size that a value's directory claims in its first four bytes, or raise `ChunkDamage` if impossible."""
    size = int.from_bytes(bytes(first_bytes[:4]), "little")
    if not _directory_size(dimensions, 1) <= size <= min(stored_length, _directory_size(dimensions, limits.CHUNKS)):
        raise ChunkDamage(_MALFORMED)
    return size


def _directory_size(dimensions: int, chunks: int) -> int:
    return 4 + 8 * dimensions + 4 * -(-chunks // PAGE_CHUNKS)


class Directory:
    """A chunked value's checked directory, with which any page of its table can be found and checked.

    Offsets count from the start of the value's stored bytes. Whatever fails a check raises `ChunkDamage`.

    Args:
        first_bytes: The start of the stored bytes: at least as many as `directory_size` says.
        checksum: The checksum in the value's descriptor.
        stored_length: The stored length in that descriptor.
        shape: The value's shape. For bytes it is their number.
        item_size: The bytes of one item.

    Attributes:
        grid: The value's chunks.
        size: The directory's size, which is where the table starts.
        table_end: Where the table ends, and the first chunk starts.
        page_checksums: The checksum of each page.
    """

    def __init__(
        self, first_bytes: Buffer, checksum: int, stored_length: int, shape: Sequence[int], item_size: int
    ) -> None:
        self.stored_length, self.size = stored_length, directory_size(first_bytes, stored_length, len(shape))
        data = bytes(first_bytes[: self.size])  # a copy, as a memory map could change after the check
        if len(data) < self.size or kernel.crc32c(data) != checksum:
            raise ChunkDamage("has a directory of chunks that fails its checksum")
        chunk_shape = struct.unpack_from(f"<{len(shape)}Q", data, 4)
        if not all(1 <= step <= size for step, size in zip(chunk_shape, shape, strict=True)):
            raise ChunkDamage(_MALFORMED)
        self.grid = ChunkGrid(shape, chunk_shape, item_size)
        self.table_end = self.size + ENTRY.itemsize * self.grid.count
        if (
            item_size * math.prod(chunk_shape) > limits.CHUNK_BYTES
            or self.grid.count > limits.CHUNKS
            or self.size != _directory_size(len(shape), self.grid.count)
            or self.table_end > stored_length
        ):
            raise ChunkDamage(_MALFORMED)
        self.page_checksums = np.frombuffer(data, "<u4", offset=4 + 8 * len(shape))

    def page_range(self, page: int) -> tuple[int, int]:
        """Return where a page of the table starts and ends."""
        start = self.size + page * PAGE_CHUNKS * ENTRY.itemsize
        return start, min(start + PAGE_CHUNKS * ENTRY.itemsize, self.table_end)

    def parse_page(self, page: int, stored: Buffer) -> Entries:
        """Return the checked entries of a page, given the bytes of its `page_range`."""
        data, first = bytes(stored), page * PAGE_CHUNKS
        grid = self.grid
        end = min(first + PAGE_CHUNKS, grid.count)
        if len(data) != (end - first) * ENTRY.itemsize or kernel.crc32c(data) != self.page_checksums.item(page):
            raise ChunkDamage(f"has a table whose entries for chunks {first} to {end - 1} fail their checksum")
        at = kernel.find_unsound_entry(
            data, first, grid.shape, grid.chunk_shape, grid.item_size, self.table_end, self.stored_length
        )
        if at is not None:
            raise malformed_entry(first + at)
        return np.frombuffer(data, ENTRY)


def malformed_entry(number: int) -> ChunkDamage:
    """Return the error for an entry that passes its page's checksum and breaks a rule."""
    return ChunkDamage(f"has a malformed entry for chunk {number} in its table")


def pack_table(chunk_shape: Sequence[int], entries: Entries) -> tuple[bytes, bytes]:
    """Return the directory and the table for some chunks. It works out their offsets, and ignores those given."""
    size, entries = _directory_size(len(chunk_shape), len(entries)), entries.copy()
    lengths = entries["length"].astype(np.int64)
    entries["offset"] = size + entries.nbytes + np.cumsum(lengths) - lengths
    table, page_size = entries.tobytes(), PAGE_CHUNKS * ENTRY.itemsize
    checksums = [kernel.crc32c(table[start : start + page_size]) for start in range(0, len(table), page_size)]
    return struct.pack(f"<I{len(chunk_shape)}Q{len(checksums)}I", size, *chunk_shape, *checksums), table
