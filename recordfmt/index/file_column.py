"""Reading one column of one index as arrays, a bounded number of records at a time."""

import bisect
import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.format.index import PathColumn
from recordfmt.index.files import IndexFiles
from recordfmt.index.names import Subject, is_list
from recordfmt.index.page_reader import RecordPages, Unusual
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field

_LISTED = 256  # records that one statement names. The number is fixed, so that SQLite's cache keeps the statement.
_SPARSE = 8  # naming records is quicker than reading their range if fewer than one in so many is wanted
_LEAST_PAGED = 1024  # records from which reading the pages directly pays
_LONG_GAP = 2048  # records between two wanted lists, from which a search is quicker than reading on


class Chunk(NamedTuple):
    """Some values of one field or length."""

    values: NDArray[Any]  # numbers, or objects for strings and bytes; meaningless where the value is None
    nulls: NDArray[np.bool_]  # which values are None
    owners: Integers | None = None  # each value's row, if they are the items of lists


def array_dtype(subject: Subject) -> np.dtype[Any]:
    """Return the type of the arrays for a field's values, for lengths, or for a path's cells."""
    if isinstance(subject, PathColumn):
        return np.dtype(object)
    if not isinstance(subject, Field):
        return np.dtype(np.float64 if subject.value_type is float else np.int64)
    if subject.is_float:
        return np.dtype(np.float64)
    return subject.dtype if subject.is_numeric else np.dtype(object)


class FileColumn:
    """One field or length in the index of one record file. Records are counted within that file.

    A *cell* is a value as the index holds it, so NaN is None and a large uint64 is text.

    Args:
        files: The catalog's index files.
        number: The number of a file that has the field.
        subject: The field or length, under the dataset's name for it.
        chunk_size: The most records, or items of lists, to read at once.
    """

    def __init__(self, files: IndexFiles, number: int, subject: Subject, chunk_size: int) -> None:
        files = files.covering([subject])
        self._files, self._number, self._subject, self._chunk_size = files, number, subject, chunk_size
        self._names, self._dtype, self._count = files.names(number), array_dtype(subject), files.records(number)
        self._is_list = is_list(subject)
        self._name = self._names.items_table(subject) if self._is_list else self._names.column(subject)

    def chunks(self) -> Iterator[Chunk]:
        """Yield the values of all records, in order. Of a list, it yields each record's distinct items."""
        if self._is_list:
            for values, owners in self._distinct_items(0, self._count):
                yield Chunk(values, np.zeros(len(values), bool), owners)
        else:
            for first in range(0, self._count, self._chunk_size):
                yield self._read_range(first, min(first + self._chunk_size, self._count))

    def pick(self, records: Integers) -> Iterator[tuple[slice | Integers, Chunk]]:
        """Yield the values of some sorted records in chunks, each with the place in `records` of every value's."""
        return self._pick_items(records) if self._is_list else self._pick_singles(records)

    def cell_counts(self, most: int) -> list[tuple[Any, int]]:
        """Return up to `most` distinct cells of an indexed field, with how many records have or contain each."""
        if self._is_list:
            return self._ask(f"SELECT value, count(DISTINCT _row) FROM {self._name} GROUP BY 1 LIMIT ?", most)
        return self._ask(f"SELECT {self._name}, count(*) FROM records GROUP BY 1 LIMIT ?", most)

    def cells(self, records: Integers) -> list[Any]:
        """Return the cell of each of some distinct, sorted records. The field must not be a list."""
        first, end = records.item(0), records.item(-1) + 1
        if not _is_sparse(records):
            cells = self._range_cells(first, end)
            return cells if len(cells) == len(records) else [cells[at] for at in (records - first).tolist()]
        sql = f"SELECT {self._name} FROM records WHERE _row IN ({','.join('?' * _LISTED)}) ORDER BY _row"
        listed, cells = records.tolist(), []
        for start in range(0, len(listed), _LISTED):
            wanted = listed[start : start + _LISTED]
            cells += [cell for (cell,) in self._ask(sql, *wanted, *wanted[:1] * (_LISTED - len(wanted)))]
        if len(cells) != len(records):
            raise self._files.malformed(self._number)
        return cells

    def item_cells(self, records: Integers) -> Iterator[list[tuple[int, Any]]]:
        """Yield the record and cell of every item in the lists of some sorted records, a page at a time."""
        for first, end in _stretches(records):
            wanted = set(records[np.searchsorted(records, first) : np.searchsorted(records, end)].tolist())
            for page in self._pages(first, end):
                yield [pair for pair in page if pair[0] in wanted]

    @functools.cached_property
    def nans(self) -> Integers:
        """The record of each value or item that is NaN, in rising order."""
        if not (isinstance(self._subject, Field) and self._subject.is_float):
            return np.empty(0, np.int64)
        key = self._names.nan_key(self._subject)
        ((text,),) = self._ask("SELECT group_concat(_row) FROM nans WHERE field = ?", key)
        return self._files.parse_records(self._number, text)

    def nans_between(self, first: int, end: int) -> Integers:
        """Return the `nans` from one record up to another."""
        return self.nans[np.searchsorted(self.nans, first) : np.searchsorted(self.nans, end)]

    def _ask(self, sql: str, *parameters: object) -> list[Any]:
        return self._files.ask(self._number, sql, parameters)

    def _pick_singles(self, records: Integers) -> Iterator[tuple[slice, Chunk]]:
        bounds = [*np.searchsorted(records, range(0, self._count, self._chunk_size)).tolist(), len(records)]
        for start, stop in itertools.pairwise(bounds):
            if start == stop:
                continue
            wanted = records[start:stop]
            if _is_sparse(wanted):
                distinct, places = np.unique(wanted, return_inverse=True)
                chunk = self._chunk_of(distinct, self.cells(distinct))
            else:
                chunk, places = self._read_range(wanted.item(0), wanted.item(-1) + 1), wanted - wanted[0]
            yield slice(start, stop), Chunk(chunk.values[places], chunk.nulls[places])

    def _pick_items(self, records: Integers) -> Iterator[tuple[Integers, Chunk]]:
        for first, end in _stretches(records):
            for values, owners in self._distinct_items(first, end):
                near = np.arange(np.searchsorted(records, owners[0]), np.searchsorted(records, owners[-1], "right"))
                firsts = np.searchsorted(owners, records[near])
                counts = np.searchsorted(owners, records[near], side="right") - firsts
                # The indices of each record's run of items, laid end to end.
                wanted = np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
                yield np.repeat(near, counts), Chunk(values[wanted], np.zeros(len(wanted), bool))

    def _read_range(self, first: int, end: int) -> Chunk:
        if end - first >= _LEAST_PAGED and self._pages_of_records is not None:
            with contextlib.suppress(Unusual):
                return self._read_pages(self._pages_of_records, first, end)
        if self._dtype.kind in "biu":
            return self._select_integers(first, end)
        return self._chunk_of(np.arange(first, end), self._range_cells(first, end))

    def _read_pages(self, pages: RecordPages, first: int, end: int) -> Chunk:
        values, nulls = pages.read(self._name, first, end, "i" if self._dtype.kind in "biu" else self._dtype.kind)
        if nulls.any():
            nulls[self.nans_between(first, end) - first] = False  # the index holds both None and NaN as NULL
        return Chunk(values.astype(self._dtype, copy=False), nulls)

    def _range_cells(self, first: int, end: int) -> list[Any]:
        sql = f"SELECT {self._name} FROM records WHERE _row >= ? AND _row < ? ORDER BY _row"
        cells = [cell for (cell,) in self._ask(sql, first, end)]
        if len(cells) != end - first:
            raise self._files.malformed(self._number)
        return cells

    def _chunk_of(self, records: Integers, cells: list[Any]) -> Chunk:
        """Return the values that the cells of some distinct, sorted records stand for."""
        if self._dtype.kind in "biu":
            nulls = np.array([cell is None for cell in cells], bool)
            return Chunk(self._array([cell or 0 for cell in cells]), nulls)
        values = self._array(cells)
        if self._dtype.kind == "O":
            return Chunk(values, np.equal(values, np.array(None)))
        nulls = np.isnan(values)  # the index holds both None and NaN as NULL
        if len(nans := self.nans_between(records.item(0), records.item(-1) + 1)):
            nulls &= ~np.isin(records, nans)
        return Chunk(values, nulls)

    @functools.cached_property
    def _pages_of_records(self) -> RecordPages | None:
        try:
            return RecordPages(self._files.usable(self._number), self._count)
        except Unusual:
            return None

    def _select_integers(self, first: int, end: int) -> Chunk:
        """Return integers, which come as one string, since that is far quicker to fetch than a tuple for each row."""
        column, size = self._name, end - first
        # SQLite promises no order within group_concat, so the rows come along.
        selected = f"count(*), group_concat(CASE WHEN {column} IS NOT NULL THEN _row END), group_concat({column})"
        ((count, rows, cells),) = self._ask(f"SELECT {selected} FROM records WHERE _row >= ? AND _row < ?", first, end)
        try:
            places = np.fromstring(rows or "", np.int64, sep=",") - first
            found = np.fromstring(cells or "", np.uint64 if self._dtype == np.uint64 else np.int64, sep=",")
        except ValueError:
            raise self._files.malformed(self._number) from None
        if count != size or len(found) != len(places):
            raise self._files.malformed(self._number)
        values, nulls = np.zeros(size, self._dtype), np.ones(size, bool)
        values[places], nulls[places] = found, False
        return Chunk(values, nulls)

    def _distinct_items(self, first: int, end: int) -> Iterator[tuple[NDArray[Any], Integers]]:
        """Yield the distinct items of whole lists in the order in which they first occur, and their records."""
        unfinished: dict[tuple[int, object], None] = {}  # the last record's items may go on in the next page
        for page in itertools.chain(self._pages(first, end), [None]):
            unfinished.update(dict.fromkeys(page or ()))
            if not unfinished or (page and next(iter(unfinished))[0] == page[-1][0]):
                continue  # no list is whole yet
            pairs = list(unfinished)
            records = np.array([record for record, _ in pairs], np.int64)
            if records[0] < first or records[-1] >= end or (np.diff(records) < 0).any():
                raise self._files.malformed(self._number)
            whole = int(np.searchsorted(records, records[-1])) if page else len(records)
            unfinished = dict.fromkeys(pairs[whole:])
            yield self._array([value for _, value in pairs[:whole]]), records[:whole]

    def _pages(self, first: int, end: int) -> Iterator[list[tuple[int, Any]]]:
        """Yield the record and cell of each item, from one record up to another, in pages that are not empty."""
        start = self._first_rowid(first) if first else 0
        stop = self._first_rowid(end) if end < self._count else self._rowid_end
        page = f"FROM {self._name} WHERE rowid >= ? AND rowid < ? ORDER BY rowid LIMIT"
        while found := self._ask(f"SELECT _row, value {page} {self._chunk_size}", start, stop):
            yield found
            following = self._ask(f"SELECT rowid {page} 1 OFFSET {self._chunk_size}", start, stop)
            if not following:
                return
            ((start,),) = following

    def _first_rowid(self, record: int) -> int:
        """Return where the items of a record, or of a later one, start. They lie in order, but have no B-tree."""
        sql = f"SELECT _row >= ? FROM {self._name} WHERE rowid >= ? ORDER BY rowid LIMIT 1"
        return bisect.bisect_left(range(self._rowid_end), True, key=lambda at: bool(self._ask(sql, record, at)[0][0]))

    @functools.cached_property
    def _rowid_end(self) -> int:
        ((last,),) = self._ask(f"SELECT max(rowid) FROM {self._name}")
        return 0 if last is None else min(int(last) + 1, (1 << 63) - 1)

    def _array(self, cells: list[object]) -> NDArray[Any]:
        """Return SQLite's values as an array. A NULL float becomes NaN, and the text of a large uint64 a number."""
        try:
            return np.array(cells, self._dtype)
        except (TypeError, ValueError, OverflowError):
            raise self._files.malformed(self._number) from None


def _is_sparse(records: Integers) -> bool:
    return _SPARSE * len(records) < records.item(-1) - records.item(0)


def _stretches(records: Integers) -> Iterator[tuple[int, int]]:
    """Yield the first record and the end of each stretch in which some sorted records have no long gap."""
    if len(records):
        for stretch in np.split(records, np.flatnonzero(np.diff(records) > _LONG_GAP) + 1):
            yield stretch.item(0), stretch.item(-1) + 1
