"""Reading an index's columns as arrays, a bounded number of rows at a time."""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from recordfmt.format.index import LengthColumn, quote
from recordfmt.index.indexes import Indexes
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field

INTEGER_CHUNK_ROWS = 1 << 16  # integers come as one string for each chunk
OTHER_CHUNK_ROWS = 1 << 13  # any other value comes as a Python object


class Chunk(NamedTuple):
    """Some values of one field or length."""

    values: NDArray[Any]  # numbers, or objects for strings and bytes; meaningless where the value is None
    nulls: NDArray[np.bool_]  # which values are None
    owners: Integers | None = None  # each value's row, if they are the items of lists


class IndexColumn:
    """One field or length across all of a dataset's indexes. Of a list, it gives each row's distinct items.

    Its arrays have the field's type, except that every float is a float64, and strings and bytes are objects.
    """

    def __init__(self, indexes: Indexes, name: str, field: Field | None) -> None:
        self._indexes, self._name, self._field = indexes, quote(name), field
        self.is_list = field is not None and field.shape is not None
        self.dtype = _array_dtype(field)
        self._chunk_rows = INTEGER_CHUNK_ROWS if self.dtype.kind in "biu" else OTHER_CHUNK_ROWS

    @classmethod
    def of_field(cls, indexes: Indexes, field: Field) -> Self:
        """Return the values of an indexed field."""
        layout = indexes.layout
        return cls(indexes, layout.columns[field.name] if field.shape is None else layout.items_table(field), field)

    @classmethod
    def of_length(cls, indexes: Indexes, column: LengthColumn) -> Self:
        """Return one size of a field's values, such as their lengths or their heights."""
        return cls(indexes, column.name, None)

    def chunks(self) -> Iterator[Chunk]:
        """Yield the values of all stored rows, in order. The owners of a list's items are stored rows."""
        for shard in range(len(self._indexes)):
            if self.is_list:
                for values, owners in self._items(shard):
                    yield Chunk(values, np.zeros(len(values), bool), owners)
            else:
                yield from self._shard_chunks(shard)

    def pick(self, rows: Integers) -> Iterator[tuple[Integers, Chunk]]:
        """Yield the values of some stored rows, in chunks, each with the position in `rows` of every value's row.

        The rows may repeat and be in any order. Only the fragments that hold some are read.
        """
        order = np.argsort(rows, kind="stable")
        rising = rows[order]
        bounds = np.searchsorted(rising, self._indexes.starts)
        for shard in np.flatnonzero(np.diff(bounds)).tolist():
            own = slice(bounds[shard], bounds[shard + 1])
            pick_in_shard = self._pick_items if self.is_list else self._pick_singles
            yield from pick_in_shard(shard, rising[own], order[own])

    def take(self, rows: Integers) -> Chunk:
        """Return the value of each of some stored rows. The field must not be a list."""
        values, nulls = np.empty(len(rows), self.dtype), np.empty(len(rows), bool)
        for positions, chunk in self.pick(rows):
            values[positions], nulls[positions] = chunk.values, chunk.nulls
        return Chunk(values, nulls)

    def nan_rows(self, shard: int) -> Integers:
        """Return the rows within a shard that are or contain NaN, in rising order."""
        if self._field is None or not self._field.is_float:
            return np.empty(0, np.int64)
        position = self._indexes.schema.positions[self._field.name]
        ((text,),) = self._indexes.ask(shard, "SELECT group_concat(_row) FROM nans WHERE field = ?", [position])
        return np.unique(self._indexes.parse_rows(shard, text))

    def _shard_chunks(self, shard: int) -> Iterator[Chunk]:
        nan_rows = self.nan_rows(shard)
        for first in range(0, self._indexes.rows(shard), self._chunk_rows):
            yield self._read(shard, first, nan_rows)

    def _pick_singles(self, shard: int, rising: Integers, positions: Integers) -> Iterator[tuple[Integers, Chunk]]:
        local, nan_rows = rising - self._indexes.starts[shard], self.nan_rows(shard)
        firsts = range(0, self._indexes.rows(shard), self._chunk_rows)
        bounds = [*np.searchsorted(local, firsts).tolist(), len(local)]
        for first, (start, stop) in zip(firsts, itertools.pairwise(bounds), strict=True):
            if start < stop:
                chunk, wanted = self._read(shard, first, nan_rows), local[start:stop] - first
                yield positions[start:stop], Chunk(chunk.values[wanted], chunk.nulls[wanted])

    def _pick_items(self, shard: int, rising: Integers, positions: Integers) -> Iterator[tuple[Integers, Chunk]]:
        for values, owners in self._items(shard):
            near = slice(np.searchsorted(rising, owners[0]), np.searchsorted(rising, owners[-1], side="right"))
            firsts = np.searchsorted(owners, rising[near])
            counts = np.searchsorted(owners, rising[near], side="right") - firsts
            # The indices of each row's run of items, laid end to end.
            wanted = np.repeat(firsts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
            yield np.repeat(positions[near], counts), Chunk(values[wanted], np.zeros(len(wanted), bool))

    def _read(self, shard: int, first: int, nan_rows: Integers) -> Chunk:
        """Return the chunk that starts at a row of a shard."""
        end = min(first + self._chunk_rows, self._indexes.rows(shard))
        if self.dtype.kind in "biu":
            return self._read_integers(shard, first, end)
        sql = f"SELECT {self._name} FROM records WHERE _row >= ? AND _row < ? ORDER BY _row"
        values = self._array(shard, [cell for (cell,) in self._indexes.ask(shard, sql, [first, end])])
        if len(values) != end - first:
            raise self._indexes.malformed(shard)
        if self.dtype.kind == "O":
            return Chunk(values, np.equal(values, np.array(None)))
        nulls = np.isnan(values)  # the index holds both None and NaN as NULL
        nulls[nan_rows[np.searchsorted(nan_rows, first) : np.searchsorted(nan_rows, end)] - first] = False
        return Chunk(values, nulls)

    def _read_integers(self, shard: int, first: int, end: int) -> Chunk:
        """Return integers, which come as one string, since that is far quicker to fetch than a tuple for each row."""
        column, size = self._name, end - first
        # SQLite promises no order within group_concat, so the rows come along.
        selected = f"count(*), group_concat(CASE WHEN {column} IS NOT NULL THEN _row END), group_concat({column})"
        sql = f"SELECT {selected} FROM records WHERE _row >= ? AND _row < ?"
        ((count, rows, cells),) = self._indexes.ask(shard, sql, [first, end])
        try:
            places = np.fromstring(rows or "", np.int64, sep=",") - first
            found = np.fromstring(cells or "", np.uint64 if self.dtype == np.uint64 else np.int64, sep=",")
        except ValueError:
            raise self._indexes.malformed(shard) from None
        if count != size or len(found) != len(places):
            raise self._indexes.malformed(shard)
        values, nulls = np.zeros(size, self.dtype), np.ones(size, bool)
        values[places], nulls[places] = found, False
        return Chunk(values, nulls)

    def _items(self, shard: int) -> Iterator[tuple[NDArray[Any], Integers]]:
        """Yield the distinct items of whole lists in the order in which they first occur, and their stored rows."""
        page = f"FROM {self._name} WHERE rowid > ? ORDER BY rowid LIMIT"
        # Items lie in the order of their rows, so the last row's may go on in the next page.
        unfinished: dict[tuple[int, object], None] = {}
        after, is_last = 0, False
        while not is_last:
            found = self._indexes.ask(shard, f"SELECT _row, value {page} {OTHER_CHUNK_ROWS}", [after])
            last_id = self._indexes.ask(shard, f"SELECT rowid {page} 1 OFFSET {OTHER_CHUNK_ROWS - 1}", [after])
            is_last = not last_id
            if last_id:
                ((after,),) = last_id
            unfinished.update(dict.fromkeys(found))
            if not unfinished or (not is_last and next(iter(unfinished))[0] == found[-1][0]):
                continue  # no row is whole yet
            pairs = list(unfinished)
            rows = np.array([row for row, _ in pairs], np.int64)
            if rows[0] < 0 or rows[-1] >= self._indexes.rows(shard) or (np.diff(rows) < 0).any():
                raise self._indexes.malformed(shard)
            whole = len(rows) if is_last else int(np.searchsorted(rows, rows[-1]))
            unfinished = dict.fromkeys(pairs[whole:])
            yield self._array(shard, [value for _, value in pairs[:whole]]), rows[:whole] + self._indexes.starts[shard]

    def _array(self, shard: int, cells: list[object]) -> NDArray[Any]:
        """Return SQLite's values as an array. A NULL float becomes NaN, and the text of a large uint64 a number."""
        try:
            return np.array(cells, self.dtype)
        except (TypeError, ValueError, OverflowError):
            raise self._indexes.malformed(shard) from None


def _array_dtype(field: Field | None) -> np.dtype[Any]:
    """Return the type of the arrays for a field's values, or for lengths if it is None."""
    if field is None:
        return np.dtype(np.int64)
    if field.is_float:
        return np.dtype(np.float64)
    return field.dtype if field.is_numeric else np.dtype(object)
