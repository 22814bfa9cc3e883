"""Copying the present values of some rows out of the indexes that hold them, into the tables of another database."""

import sqlite3
from collections.abc import Iterator, Mapping

import numpy as np

from recordfmt.index.column_store import IndexColumn
from recordfmt.index.holders import Holders
from recordfmt.index.names import Subject
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field
from recordfmt.table.catalog import ROW_ID

BLOCK_ROWS = 4096


def blocks(first: int, end: int) -> Iterator[Integers]:
    """Yield the numbers from one up to another, as many at a time as a `Copier` should be given."""
    return (np.arange(start, min(start + BLOCK_ROWS, end)) for start in range(first, end, BLOCK_ROWS))


class Copier:
    """Inserts rows into tables like those of an index, with every value in the form that an index has.

    Each method takes a block of distinct stored `rows` in rising order, and the `keys` that their `_row` is to have.
    Names of tables and columns are given as SQL.
    """

    def __init__(self, holders: Holders, connection: sqlite3.Connection) -> None:
        self._holders, self._connection = holders, connection
        self._columns: dict[Subject, IndexColumn] = {}

    def copy_records(self, columns: Mapping[str, Subject], rows: Integers, keys: Integers) -> None:
        """Insert rows into the table `records`, with values in some of its columns. `ROW_ID` may be among those."""
        cells = [self.cells(subject, rows) for subject in columns.values()]
        insert = f"INSERT INTO records ({', '.join(['_row', *columns])}) VALUES (?{', ?' * len(columns)})"
        self._connection.executemany(insert, zip(keys.tolist(), *cells, strict=True))

    def copy_items(self, subject: Subject, table: str, rows: Integers, keys: Integers) -> None:
        """Insert the items of a list into a table. Each row's keep their order, but the rows may not."""
        for column, (_, records, positions) in self._column(subject).locate(rows):
            if column is not None:
                key_of = dict(zip(records.tolist(), keys[positions].tolist(), strict=True))
                for page in column.item_cells(records):
                    pairs = [(key_of[record], cell) for record, cell in page]
                    self._connection.executemany(f"INSERT INTO {table} (_row, value) VALUES (?, ?)", pairs)

    def copy_nans(self, field: Field, label: int | str, rows: Integers, keys: Integers) -> None:
        """Insert a row into the table `nans` for each NaN of a field, with `label` in the column `field`."""
        for column, (_, records, positions) in self._column(field).locate(rows):
            if column is not None:
                nans = column.nans_between(records.item(0), records.item(-1) + 1)
                places = np.searchsorted(records, nans[np.isin(nans, records)])
                pairs = [(key, label) for key in keys[positions[places]].tolist()]
                self._connection.executemany("INSERT INTO nans (_row, field) VALUES (?, ?)", pairs)

    def cells(self, subject: Subject, rows: Integers) -> list[object]:
        """Return each row's cell of a subject that is no list."""
        if subject is ROW_ID:
            return list(self._holders.catalog.row_ids(rows).tolist())
        cells = np.full(len(rows), None, object)
        for column, (_, records, positions) in self._column(subject).locate(rows):
            if column is not None:
                cells[positions] = np.array(column.cells(records), object)
        return list(cells.tolist())

    def _column(self, subject: Subject) -> IndexColumn:
        if subject not in self._columns:
            self._columns[subject] = IndexColumn(self._holders, subject)
        return self._columns[subject]
