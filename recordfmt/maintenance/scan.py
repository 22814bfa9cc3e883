"""Finding the records of a shard whose offset table is lost."""

import struct
from array import array
from collections.abc import Callable, Iterator

import numpy as np

from recordfmt.format.record.layout import Head, HeadParser
from recordfmt.format.shard import OFFSET_SIZE, TRAILER_SIZE
from recordfmt.kernel.contract import SYNC, Integers
from recordfmt.schema import Schema
from recordfmt.storage import Readable

_WINDOW = 1 << 16


def find_all(file: Readable, pattern: bytes, start: int) -> Iterator[int]:
    """Yield each offset, from `start` on, at which a file holds `pattern`."""
    for offset in range(start, file.size, _WINDOW):
        window, at = file.read(offset, _WINDOW + len(pattern) - 1), -1
        while (at := window.find(pattern, at + 1)) >= 0:
            yield offset + at


class RecordScanner:
    """Searches a file for chains of records.

    A *chain* is a run of records with intact heads, each of which starts where the one before ends and has the next
    row number. A value may itself hold a shard, whose chains must not be taken for those of this one.
    """

    def __init__(self, file: Readable, schema: Schema) -> None:
        self._file = file
        self._heads = HeadParser(schema)

    def chains(
        self, start: int | None, max_rows: int, is_intact: Callable[[int, Integers], bool]
    ) -> Iterator[tuple[int, Integers]]:
        """Yield the shard's own chains in order: the first row of each, and its records' offsets with the last end.

        Args:
            start: The offset at which row 0 should be, if that is known.
            max_rows: The most rows that the shard can have had.
            is_intact: Tests a record's values, given its row and the offsets of its start and end.
        """
        next_row, search_from = 0, start or 0
        while found := self._next_head(search_from):
            offset, first_row = found
            offsets = self._follow_chain(offset, first_row)
            last_row = first_row + len(offsets) - 2
            last_start, end = int(offsets[-2]), int(offsets[-1])
            is_in_order = next_row <= first_row and last_row < max_rows
            is_misplaced_start = first_row == 0 and start not in (None, offset)
            if not is_in_order or is_misplaced_start or (offset != start and self._is_inner_shard(offsets, last_row)):
                search_from = last_start + 1
                continue
            yield first_row, offsets
            next_row = last_row + 1
            # If bytes were cut out of the last record, the next starts before the end that its head gives.
            search_from = end if is_intact(last_row, offsets[-2:]) else last_start + 1

    def _head_at(self, offset: int) -> Head | None:
        return self._heads.parse(self._file.read(offset, self._heads.max_size))

    def _next_head(self, start: int) -> tuple[int, int] | None:
        """Return the offset and row of the first intact head from `start` on."""
        for offset in find_all(self._file, SYNC, start):
            if head := self._head_at(offset):
                return offset, head.row
        return None

    def _follow_chain(self, offset: int, first_row: int) -> Integers:
        """Return the offsets of the chain that starts at `offset`, and last its end."""
        offsets = array("q", [offset])
        while (head := self._head_at(offsets[-1])) and head.row == first_row + len(offsets) - 1:
            offsets.append(min(offsets[-1] + head.length, self._file.size))
        return np.array(offsets, np.int64)

    def _is_inner_shard(self, offsets: Integers, last_row: int) -> bool:
        """Return whether a chain is followed by an offset table of its own, in a footer that ends before the file."""
        last_length, end = int(offsets[-1] - offsets[-2]), int(offsets[-1])
        first_entry = self._file.read(end, OFFSET_SIZE)
        last_entries = self._file.read(end + OFFSET_SIZE * last_row, 2 * OFFSET_SIZE)
        if len(last_entries) < 2 * OFFSET_SIZE:
            return False
        header_size = int.from_bytes(first_entry, "little")  # as the first record follows the header
        last_start, table_offset = struct.unpack("<QQ", last_entries)
        has_own_table = bool(table_offset - last_start == last_length and table_offset != end)
        return has_own_table and end + OFFSET_SIZE * (last_row + 2) + header_size + TRAILER_SIZE < self._file.size
