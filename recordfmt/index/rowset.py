"""Sets of row numbers: a sorted array where they are few, and else a bitmap."""

import sys
from collections.abc import Iterable, Iterator
from typing import Self

import numpy as np
from numpy.typing import NDArray

from recordfmt.kernel import columns as loops
from recordfmt.kernel.contract import Integers

Mask = NDArray[np.bool_]
Bits = NDArray[np.uint8]  # one for each row, with the lowest of each byte first

CHUNK_ROWS = 1 << 16
_MOST_ALWAYS_LISTED = 4096  # rows that are kept in an array however close together they are
_ROW_BITS = 64  # that a row takes in an array, where a bitmap takes one for each row, be it in the set or not
_BLOCK_BYTES = 64  # `BitmapReader` takes whole blocks
_NO_ROWS: Integers = np.zeros(0, np.int64)


class RowSet:
    """An immutable set of row numbers. `of`, `of_masks` and `RowSetBuilder` make one.

    It takes 8 bytes for each row that it has, or 9/8 of a bit for each row up to its last, whichever is less.

    Attributes:
        reader: If it is a bitmap, the kernel's object that finds its rows by their rank.
    """

    def __init__(self, rows: Integers | None, bits: Bits | None = None) -> None:
        self._rows, self._bits = _NO_ROWS if rows is None else rows, bits
        self.reader = None if bits is None else loops.BitmapReader(bits.view(np.uint64))

    def __reduce__(self) -> tuple[type[Self], tuple[Integers, Bits | None]]:
        return type(self), (self._rows, self._bits)

    @staticmethod
    def of(pieces: Iterable[Integers]) -> "RowSet":
        """Return the set of all rows in some arrays, which may come one at a time and in any order."""
        builder = RowSetBuilder()
        for rows in pieces:
            builder.add(rows)
        return builder.finish()

    @staticmethod
    def of_masks(masks: Iterable[Mask], first: int = 0) -> "RowSet":
        """Return the rows that are true in some masks, which lie end to end from the row `first` on."""
        builder = RowSetBuilder()
        for mask in masks:
            builder.add_mask(first, mask)
            first += len(mask)
        return builder.finish()

    @staticmethod
    def of_range(first: int, end: int) -> "RowSet":
        """Return the rows from one up to another."""
        sizes = (min(CHUNK_ROWS, end - start) for start in range(first, end, CHUNK_ROWS))
        return RowSet.of_masks((np.ones(size, bool) for size in sizes), first)

    def __len__(self) -> int:
        return len(self._rows if self.reader is None else self.reader)

    def to_array(self) -> Integers:
        """Return the rows in rising order. The array must not be changed."""
        return self._rows if self._bits is None else np.concatenate([_NO_ROWS, *self.chunks()])

    def chunks(self) -> Iterator[Integers]:
        """Yield the rows in rising order, in arrays of a bounded size. None is empty."""
        if self._bits is None:
            return (self._rows[at : at + CHUNK_ROWS] for at in range(0, len(self._rows), CHUNK_ROWS))
        return self.stretches(CHUNK_ROWS)

    def stretches(self, size: int, rows: range | None = None) -> Iterator[Integers]:
        """Yield the rows in rising order, in arrays that each span at most `size` rows. Only those in `rows` count."""
        first, end = (0, sys.maxsize) if rows is None else (rows.start, rows.stop)
        rank = self.ranks(np.array([first])).item()
        while rank < len(self):
            first = self._rows.item(rank) if self.reader is None else self.reader.one(rank)
            if first >= end:
                return
            yield (found := self.between(first, min(first + size, end)))
            rank += len(found)

    def between(self, first: int, end: int) -> Integers:
        """Return the rows from one up to another, in rising order."""
        if self._bits is None:
            return self._rows[self._rows.searchsorted(first) : self._rows.searchsorted(end)]
        return np.flatnonzero(self.mask(first, end)) + first

    def ranks(self, rows: Integers) -> Integers:
        """Return, for each of `rows`, how many smaller ones are in the set."""
        return self._rows.searchsorted(rows) if self.reader is None else self.reader.count_below(rows)

    def positions_in_range(self, first: int, end: int) -> "RowSet":
        """Return the rows from one up to another, counted from that one."""
        if self._bits is None:
            return RowSet(self.between(first, end) - first)
        return RowSet.of_masks(self.mask(at, min(at + CHUNK_ROWS, end)) for at in range(first, end, CHUNK_ROWS))

    def positions_in(self, other: "RowSet") -> "RowSet":
        """Return the rank in another set of each row that is in both."""
        if self._bits is None or other._bits is None:
            return RowSet.of(other.ranks(rows[other.contains(rows)]) for rows in self.chunks())
        bounds = ((first, first + CHUNK_ROWS) for first in range(0, 8 * len(other._bits), CHUNK_ROWS))
        return RowSet.of_masks(self.mask(*own)[np.flatnonzero(other.mask(*own))] for own in bounds)

    def mask(self, first: int, end: int) -> Mask:
        """Return, for each row from one up to another, whether it is in the set."""
        if self._bits is None or first >= 8 * len(self._bits):
            mask = np.zeros(end - first, bool)
            mask[self._rows[self._rows.searchsorted(first) : self._rows.searchsorted(end)] - first] = True
            return mask
        skipped, packed = first % 8, self._bits[first // 8 : -(-end // 8)]
        return np.unpackbits(packed, count=skipped + end - first, bitorder="little")[skipped:].view(bool)

    def contains(self, rows: Integers) -> Mask:
        """Return, for each of `rows`, whether it is in the set."""
        if not len(rows) or not len(self):
            return np.zeros(len(rows), bool)
        if self._bits is not None:
            is_set = self._bits.take(rows >> 3, mode="clip") >> (rows.astype(np.uint8) & 7) & 1
            return np.asarray(is_set.view(bool) & (rows < 8 * len(self._bits)))
        first, end = int(rows.min()), int(rows.max()) + 1
        if end - first <= _ROW_BITS * len(rows):  # a mask is then quicker than a search for each
            return self.mask(first, end)[rows - first]
        return np.asarray(self._rows.take(self._rows.searchsorted(rows), mode="clip") == rows)

    def contains_runs(self, starts: Integers, length: int) -> Mask:
        """Return, for each of `starts`, whether all `length` rows from there on are in the set."""
        if self._bits is None or not len(starts):
            return np.asarray(self._rows.searchsorted(starts + length) - self._rows.searchsorted(starts) == length)
        found, stretches = np.empty(len(starts), bool), starts // CHUNK_ROWS
        for stretch in range(int(stretches.min()), int(stretches.max()) + 1):
            if len(places := np.flatnonzero(stretches == stretch)):
                own = starts[places]
                first = int(own.min())
                members_before = np.concatenate([[0], np.cumsum(self.mask(first, int(own.max()) + length))])
                found[places] = members_before[own - first + length] - members_before[own - first] == length
        return found


class RowSetBuilder:
    """A builder that gathers a `RowSet` from rows and masks in any order, in little more memory than the set takes."""

    def __init__(self) -> None:
        self._pieces: list[Integers] = []
        self._bits: Bits | None = None  # in place of the pieces, once those would take more room
        self._count = self._end = 0  # of the rows that were added

    def add(self, rows: Integers) -> None:
        """Add some rows, which may repeat. The array must not be changed afterwards."""
        if not len(rows):
            return
        rows = rows.astype(np.int64, copy=False)
        bits = self._make_room(len(rows), (rows.item() if len(rows) == 1 else int(rows.max())) + 1)
        if bits is None:
            self._pieces.append(rows)
        else:
            _set_rows(bits, rows)

    def add_mask(self, first: int, mask: Mask) -> None:
        """Add the rows that are true in a mask, which starts at the row `first`."""
        if not (count := int(np.count_nonzero(mask))):
            return
        bits = self._make_room(count, first + len(mask))
        if bits is None:
            self._pieces.append(np.flatnonzero(mask) + first)
        else:
            _set_mask(bits, first, mask)

    def add_set(self, rows: RowSet, offset: int = 0) -> None:
        """Add the rows of a set, with `offset` added to each."""
        if rows._bits is None:
            self.add(rows._rows + offset)
            return
        for first in range(0, 8 * len(rows._bits), CHUNK_ROWS):
            self.add_mask(first + offset, rows.mask(first, min(first + CHUNK_ROWS, 8 * len(rows._bits))))

    def finish(self) -> RowSet:
        """Return the set."""
        if self._bits is not None:
            found = RowSet(None, self._bits[: _bytes_for(self._end)].copy())
            return found if _is_dense(len(found), self._end) else RowSet(found.to_array())
        if not self._pieces:
            return RowSet(_NO_ROWS)
        rows = np.concatenate(self._pieces)
        if len(rows) > 1 and not (rows[1:] > rows[:-1]).all():
            rows.sort()
            rows = rows[np.append(True, rows[1:] != rows[:-1])]
        return RowSet(rows)

    def _make_room(self, count: int, end: int) -> Bits | None:
        """Note that some rows below `end` are coming, and return the bitmap for them, if there is one by now."""
        self._count, self._end = self._count + count, max(self._end, end)
        if self._bits is None and _is_dense(self._count, self._end):
            self._bits = np.zeros(_bytes_for(self._end), np.uint8)
            while self._pieces:
                _set_rows(self._bits, self._pieces.pop())
        elif self._bits is not None and 8 * len(self._bits) < self._end:
            grown = np.zeros(2 * _bytes_for(self._end), np.uint8)
            grown[: len(self._bits)] = self._bits
            self._bits = grown
        return self._bits


def _is_dense(count: int, end: int) -> bool:
    return count > _MOST_ALWAYS_LISTED and _ROW_BITS * count > end


def _bytes_for(end: int) -> int:
    return -(-end // (8 * _BLOCK_BYTES)) * _BLOCK_BYTES


def _set_mask(bits: Bits, first: int, mask: Mask) -> None:
    if first % 8:
        mask = np.concatenate([np.zeros(first % 8, bool), mask])
    packed = np.packbits(mask, bitorder="little")
    bits[first // 8 : first // 8 + len(packed)] |= packed


def _set_rows(bits: Bits, rows: Integers) -> None:
    first, end = int(rows.min()), int(rows.max()) + 1
    if end - first > min(_ROW_BITS * len(rows), 8 * max(len(rows), CHUNK_ROWS)):
        np.bitwise_or.at(bits, rows >> 3, np.uint8(1) << (rows.astype(np.uint8) & 7))
        return
    mask = np.zeros(end - first, bool)
    mask[rows - first] = True
    _set_mask(bits, first, mask)
