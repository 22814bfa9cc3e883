"""Reading a slice of a chunked value: its directory, then the pages of its table, then the chunks."""

import math
from typing import Any

import numpy as np

from recordfmt import kernel
from recordfmt.format.chunks import PAGE_CHUNKS, ChunkDamage, Directory, decompress_chunk, directory_size
from recordfmt.format.chunks.table import Entries
from recordfmt.io.reader import Buffer
from recordfmt.io.value_bytes import ByteRange, MemoryMappedValue, ValueBytes
from recordfmt.kernel.contract import Bytes, Damage, Fault, ValuePlace
from recordfmt.lazy.indexing import AxisRange

_FIRST_BYTES = 32 << 10  # are read with the directory, and hold the whole table of up to about 1,900 chunks
_KEPT_PAGES = 64  # of about 4 kB each
_PROBLEMS = {
    Fault.CHECKSUM: "fails its checksum",
    Fault.FRAME: "cannot be decompressed",
    Fault.CONTENT: "holds bytes that its type does not allow",
}


class ChunkReader:
    """A chunked value's directory, with the pages of its table that were needed lately. Threads may share it.

    Making one reads the directory. Whatever fails a check raises `ChunkDamage`.

    Attributes:
        chunk_shape: The shape of a chunk that is not at an edge.
        file_header: The first few checked bytes of the content, once a `LazyFile` has read them, for later handles.
        is_memory_mapped: Whether reading a chunk again would cost no more than its checksum.
    """

    def __init__(self, stored: ValueBytes, place: ValuePlace, dtype: np.dtype[np.generic]) -> None:
        self._stored, self._shape, self._dtype = stored, place.shape, dtype
        (first,) = stored.read([(0, min(place.stored, _FIRST_BYTES))])
        if (size := directory_size(first, place.stored, len(place.shape))) > len(first):
            (first,) = stored.read([(0, size)])
        self._first_bytes = first
        self._directory = Directory(first, place.crc, place.stored, place.shape, dtype.itemsize)
        self._pages: dict[int, Entries] = {}
        self.chunk_shape = self._directory.grid.chunk_shape
        self.file_header, self.is_memory_mapped = b"", isinstance(stored, MemoryMappedValue)
        self._round_chunks = max(stored.round_bytes // (dtype.itemsize * math.prod(self.chunk_shape)), 1)

    def read_into(self, result: Bytes, ranges: list[AxisRange]) -> None:
        """Fill a buffer with the items that these ranges select. Only a round of chunks is held at a time."""
        wanted = kernel.ChunkSlice(self._dtype, self._shape, self.chunk_shape, ranges)
        for first in range(0, len(wanted.numbers), self._round_chunks):
            entries = self._entries(wanted.numbers[first : first + self._round_chunks].tolist())
            pieces = self._stored.read([(offset, offset + length) for _, offset, length, _ in entries])
            try:
                wanted.gather(result, first, pieces, entries, decompress_chunk)
            except Damage as damage:
                problem = _PROBLEMS.get(damage.fault, "is cut short")
                raise ChunkDamage(f"{problem} in chunk {wanted.numbers[damage.at]}") from None

    def _entries(self, numbers: list[int]) -> list[Any]:
        """Return a tuple for each of some chunks: its codec, its offset, its length and its checksum."""
        pages = self._pages
        try:
            return [pages[number // PAGE_CHUNKS].item(number % PAGE_CHUNKS) for number in numbers]
        except KeyError:
            missing = sorted({number // PAGE_CHUNKS for number in numbers}.difference(pages))
        stored = self._table_bytes(list(map(self._directory.page_range, missing)))
        parsed = dict(zip(missing, map(self._directory.parse_page, missing, stored), strict=True))
        pages = pages | parsed  # a new dict, as another thread may be reading the old one
        self._pages = pages if len(pages) <= _KEPT_PAGES else parsed
        return [pages[number // PAGE_CHUNKS].item(number % PAGE_CHUNKS) for number in numbers]

    def _table_bytes(self, ranges: list[ByteRange]) -> list[Buffer]:
        """Return some rising ranges of the table. Those that came with the directory are not read again."""
        at_hand = [self._first_bytes[start:end] for start, end in ranges if end <= len(self._first_bytes)]
        return at_hand if len(at_hand) == len(ranges) else at_hand + self._stored.read(ranges[len(at_hand) :])
