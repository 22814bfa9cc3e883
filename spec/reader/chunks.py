"""chunks.md: a value with codec 3. The numbers in comments are those of "What a reader checks"."""

import itertools
import math
import struct
from collections.abc import Callable
from typing import NamedTuple

from .conventions import crc32c, require, uint
from .frames import MAX_EXPANSION, check_codec, decode
from .schema import Field

ENTRY = struct.Struct("<BQII")
PAGE_ENTRIES = 256


class Entry(NamedTuple):
    codec: int
    offset: int
    length: int
    checksum: int


class ChunkedValue:
    """A value whose directory has been checked. `read(offset, length)` gives a part of its `length` stored bytes."""

    def __init__(
        self, field: Field, extents: list[int], length: int, checksum: int, read: Callable[[int, int], bytes]
    ) -> None:
        self.field, self.length, self.read = field, length, read
        self.shape, self.size = field.dimensions(extents), field.size(extents)
        require(0 < self.size <= MAX_EXPANSION * length, "the size is 0, or more than the stored bytes can give")  # 1

        before_pages = 4 + 8 * len(self.shape)
        self.table = uint(read(0, min(4, length)))
        require(before_pages + 4 <= self.table <= min(length, before_pages + 2**26), "wrong directory size")  # 2
        self.directory = read(0, self.table)
        require(crc32c(self.directory) == checksum, "wrong directory checksum")  # 3

        self.chunk_shape = [uint(self.directory[at : at + 8]) for at in range(4, before_pages, 8)]
        axes = list(zip(self.shape, self.chunk_shape, strict=True))
        require(all(1 <= step <= size for size, step in axes), "the chunk shape does not fit the value")  # 4
        self.grid = [-(-size // step) for size, step in axes]
        self.count = math.prod(self.grid)
        require(field.item_size * math.prod(self.chunk_shape) <= 2**30, "a chunk is over the limit")  # 5
        require(self.count < 2**32, "too many chunks")

        self.pages = -(-self.count // PAGE_ENTRIES)
        self.table_end = self.table + ENTRY.size * self.count
        require(self.table == before_pages + 4 * self.pages, "the directory has the wrong number of pages")  # 6
        require(self.table_end <= length, "the table ends after the value")

    def ranges(self, number: int) -> list[range]:
        """Give the items that a chunk holds along each axis."""
        ranges = []
        for size, step, count in reversed(list(zip(self.shape, self.chunk_shape, self.grid, strict=True))):
            number, place = divmod(number, count)
            ranges.append(range(place * step, min((place + 1) * step, size)))
        return ranges[::-1]

    def chunk_size(self, number: int) -> int:
        return self.field.item_size * math.prod(map(len, self.ranges(number)))

    def page(self, page: int) -> list[Entry]:
        numbers = range(self.count)[page * PAGE_ENTRIES : (page + 1) * PAGE_ENTRIES]
        data = self.read(self.table + ENTRY.size * numbers[0], ENTRY.size * len(numbers))
        at = 4 + 8 * len(self.shape) + 4 * page
        require(crc32c(data) == uint(self.directory[at : at + 4]), "wrong page checksum")  # 7
        entries = list(map(Entry._make, ENTRY.iter_unpack(data)))
        end = entries[0].offset if page else self.table_end
        for number, entry in zip(numbers, entries, strict=True):
            require(entry.offset == end, "a chunk does not start where the part before it ends")  # 8
            end += entry.length
            require(self.table_end <= entry.offset and end <= self.length, "a chunk lies outside the value's chunks")
            check_codec(entry.codec, self.chunk_size(number), entry.length)  # 9
        require(page < self.pages - 1 or end == self.length, "the last chunk ends before the value")
        return entries

    def chunk(self, number: int, entry: Entry) -> bytes:
        stored = self.read(entry.offset, entry.length)
        require(crc32c(stored) == entry.checksum, "wrong chunk checksum")  # 10
        content = decode(stored, entry.codec, self.chunk_size(number), self.field.item_size)
        require(self.field.type != "bool" or max(content) <= 1, "a bool is neither 0 nor 1")  # 11
        return content

    def content(self) -> bytes:
        entries = [entry for page in range(self.pages) for entry in self.page(page)]
        for before, after in itertools.pairwise(entries):
            require(before.offset + before.length == after.offset, "a page does not start where the one before ends")
        chunks = [self.chunk(number, entry) for number, entry in enumerate(entries)]
        content, item_size = bytearray(self.size), self.field.item_size
        for number, chunk in enumerate(chunks):
            for at, place in enumerate(itertools.product(*self.ranges(number))):
                item = sum(index * math.prod(self.shape[axis + 1 :]) for axis, index in enumerate(place))
                content[item * item_size : (item + 1) * item_size] = chunk[at * item_size : (at + 1) * item_size]
        return bytes(content)
