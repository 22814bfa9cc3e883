"""Finding the records of a shard whose offset table is lost."""

import struct
from array import array
from collections.abc import Callable, Iterator

import numpy as np

from recordfmt import kernel
from recordfmt.format.record import layout_of
from recordfmt.format.shard import TRAILER_SIZE
from recordfmt.kernel.contract import SYNC, Integers
from recordfmt.schema import Schema
from recordfmt.storage import Readable

_WINDOW = 1 << 16


def find(file: Readable, pattern: bytes, start: int) -> Iterator[int]:
    for offset in range(start, file.size, _WINDOW):
        window, at = file.read(offset, _WINDOW + len(pattern) - 1), -1
        while (at := window.find(pattern, at + 1)) >= 0:
            yield offset + at


class Scanner:
    def __init__(self, file: Readable, schema: Schema) -> None:
        self._file = file
        self._head_sizes = {width: layout_of(schema).head_size(width) for width in (2, 4, 8)}

    def chains(
        self, start: int | None, rows: int, is_whole: Callable[[int, Integers], bool]
    ) -> Iterator[tuple[int, Integers]]:
        """Chains of records with intact heads, in rising order: the first one's row, and their offsets and last end.

        `start` is where row 0 should be, if that is known, and `rows` the most there can be. `is_whole` tests a
        record's values. A value may itself hold a shard, whose records must not be taken for this one's.
        """
        next_row, search_from = 0, start or 0
        while found := self._next_head(search_from):
            offset, first_row = found
            offsets = self._follow(offset, first_row)
            last_row = first_row + len(offsets) - 2
            in_place = next_row <= first_row and last_row < rows and (first_row > 0 or start in (None, offset))
            if not in_place or (offset != start and self._ends_in_inner_footer(offsets, last_row)):
                search_from = int(offsets[-2]) + 1
                continue
            yield first_row, offsets
            # If bytes were cut out of the last record, the next starts before the end that its head gives.
            next_row = last_row + 1
            search_from = int(offsets[-1] if is_whole(last_row, offsets[-2:]) else offsets[-2] + 1)

    def _head(self, offset: int) -> tuple[int, int] | None:
        """The row and length that an intact head here gives."""
        data = self._file.read(offset, self._head_sizes[8])
        size = self._head_sizes.get(data[3]) if len(data) > 3 and data.startswith(SYNC) else None
        if size is None or kernel.crc32c(data[: size - 4]).to_bytes(4, "little") != data[size - 4 : size]:
            return None
        length = int.from_bytes(data[8 : 8 + data[3]], "little")
        return (int.from_bytes(data[4:8], "little"), length) if length >= size else None

    def _next_head(self, start: int) -> tuple[int, int] | None:
        return next(((at, head[0]) for at in find(self._file, SYNC, start) if (head := self._head(at))), None)

    def _follow(self, offset: int, row: int) -> Integers:
        offsets = array("q", [offset])
        while (head := self._head(offsets[-1])) and head[0] == row + len(offsets) - 1:
            offsets.append(min(offsets[-1] + head[1], self._file.size))
        return np.array(offsets, np.int64)

    def _ends_in_inner_footer(self, offsets: Integers, last_row: int) -> bool:
        """Whether the chain's own offset table follows it, in a footer that ends before the file does."""
        end = int(offsets[-1])
        first, last = self._file.read(end, 8), self._file.read(end + 8 * last_row, 16)
        if len(last) < 16:
            return False
        header_size, (last_start, table) = int.from_bytes(first, "little"), struct.unpack("<QQ", last)
        is_footer = table - last_start == end - offsets[-2].item() and table != end
        return bool(is_footer and end + 8 * (last_row + 2) + header_size + TRAILER_SIZE < self._file.size)
