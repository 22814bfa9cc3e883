"""Filling the temporary tables of `recordfmt query` with a dataset's rows, numbered as its stored rows."""

import sqlite3
from collections.abc import Iterable, Iterator

from recordfmt.format.index import IndexLayout, quote
from recordfmt.format.path_cells import LIST, NAN, value_sql
from recordfmt.index.copying import BLOCK_ROWS, Copier, blocks
from recordfmt.index.indexed_path import IndexedPath
from recordfmt.index.indexes import Indexes
from recordfmt.index.names import Subject
from recordfmt.index.predicate.tree import Value
from recordfmt.index.pushdown import NeededRows
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field
from recordfmt.table.catalog import ROW_ID


class TableFiller:
    """Copies columns into the tables of one query. A whole unedited index is copied as it is, which is quicker.

    Args:
        indexes: Where the values are.
        connection: The query's database.
        layout: Its tables.
        rows: The rows to copy, or None for all.
    """

    def __init__(
        self, indexes: Indexes, connection: sqlite3.Connection, layout: IndexLayout, rows: NeededRows | None
    ) -> None:
        self._indexes, self._connection, self._layout, self._rows = indexes, connection, layout, rows
        self._copier = Copier(indexes.holders, connection)

    def fill_records(self, columns: list[str]) -> None:
        """Fill some columns of the table `records`."""
        layout = self._layout
        subjects: dict[str, Subject] = {ROW_ID.name: ROW_ID}
        subjects |= {layout.columns[field.name]: field for field in layout.singles}
        subjects |= {layout.path_column(path): path for path in layout.paths}
        subjects |= {column.name: column for column in layout.lengths}
        wanted = {quote(name): subjects[name] for name in columns}
        if not self._are_stored_as_wanted(wanted.values()):
            for rows in self._blocks():
                self._copier.copy_records(wanted, rows, rows)
        else:
            self._copy_shards("".join(f", {name}" for name in wanted), len(wanted))

    def fill_items(self, field: Field) -> None:
        """Fill the table with the items of a list, in the order of their rows."""
        name, connection = self._layout.items_table(field), self._connection
        table = quote(name)
        if not self._are_stored_as_wanted([field]):
            connection.execute("CREATE TEMP TABLE unsorted (_row, value)")
            for rows in self._blocks():
                self._copier.copy_items(field, "unsorted", rows, rows)
                connection.execute(f"INSERT INTO {table} SELECT _row, value FROM unsorted ORDER BY _row, rowid")
                connection.execute("DELETE FROM unsorted")
            connection.execute("DROP TABLE unsorted")
        else:
            for page in self._pages(table, "value"):
                connection.executemany(f"INSERT INTO {table} VALUES (?, ?)", page)
        connection.execute(f"CREATE INDEX {quote('rows_of_' + name)} ON {table} (_row)")

    def decode_path(self, path: IndexedPath) -> None:
        """Replace the cells that `fill_records` has put in a path's column with their values, and note each NaN."""
        column, connection = quote(self._layout.path_column(path.column)), self._connection
        connection.execute(f"INSERT INTO nans SELECT _row, ? FROM records WHERE {column} = ?", [path.name, NAN])
        connection.execute(f"UPDATE records SET {column} = {value_sql(column)} WHERE typeof({column}) = 'blob'")

    def fill_path_items(self, path: IndexedPath) -> None:
        """Fill the table with the items of a path's lists. A value that is in no list counts as the only item."""
        name, connection = self._layout.items_table(path.items), self._connection
        values = f"SELECT _row, {value_sql('value')} FROM unsorted WHERE value != ? ORDER BY _row, rowid"
        connection.execute("CREATE TEMP TABLE unsorted (_row, value)")
        for rows in self._blocks():
            cells = zip(rows.tolist(), self._copier.cells(path.column, rows), strict=True)
            connection.executemany("INSERT INTO unsorted VALUES (?, ?)", cells)
            self._copier.copy_items(path.items, "unsorted", rows, rows)
            connection.execute(f"INSERT INTO {quote(name)} {values}", [LIST])
            connection.execute("DELETE FROM unsorted")
        connection.execute("DROP TABLE unsorted")
        connection.execute(f"CREATE INDEX {quote('rows_of_' + name)} ON {quote(name)} (_row)")

    def fill_nans(self, fields: list[Field] | None) -> None:
        """Fill the table `nans`, with each field's name in place of its position, for at least some fields or all."""
        fields = [one for one in (self._layout.indexed if fields is None else fields) if one.is_float]
        if self._are_stored_as_wanted(fields):
            names: dict[Value, str] = dict(enumerate(self._indexes.schema.positions))
            for page in self._pages("nans", "field"):
                named = ((row, names.get(position)) for row, position in page)
                self._connection.executemany("INSERT INTO nans VALUES (?, ?)", named)
            return
        for field in fields:
            for rows in self._blocks():
                self._copier.copy_nans(field, field.name, rows, rows)

    def _blocks(self) -> Iterator[Integers]:
        return blocks(0, self._indexes.catalog.rows) if self._rows is None else self._rows.blocks()

    def _are_stored_as_wanted(self, subjects: Iterable[Subject]) -> bool:
        """Return whether the shards' own indexes have some subjects, for just the rows that are to be copied."""
        if self._rows is not None or self._indexes.catalog.is_edited:
            return False
        return not any(subject is ROW_ID or self._indexes.files.is_scanned(subject) for subject in subjects)

    def _copy_shards(self, listed: str, width: int) -> None:
        """Copy columns of `records` from the index of every shard. Each name in `listed` follows a comma."""
        files = self._indexes.files
        select = f"SELECT _row + ?{listed} FROM records WHERE _row >= ? AND _row < ?"
        insert = f"INSERT INTO records (_row{listed}) VALUES (?{', ?' * width})"
        for shard in files.ahead(range(len(self._indexes))):
            start, count = self._indexes.starts[shard], files.records(shard)
            for first in range(0, count, BLOCK_ROWS):
                end = min(first + BLOCK_ROWS, count)
                rows = files.ask(shard, select, [start, first, end])
                if len(rows) != end - first:
                    raise files.malformed(shard)
                self._connection.executemany(insert, rows)

    def _pages(self, table: str, column: str) -> Iterator[list[tuple[int, Value]]]:
        """Yield the stored row and one column of a table in every shard's index, a few thousand pairs at a time."""
        select = f"SELECT _row + ?, {column}, rowid FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
        for shard in self._indexes.files.ahead(range(len(self._indexes))):
            start, done = self._indexes.starts[shard], -1
            while rows := self._indexes.files.ask(shard, select, [start, done, BLOCK_ROWS]):
                done = rows[-1][2]
                yield [row[:2] for row in rows]
