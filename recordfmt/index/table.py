"""Running a SELECT over all of a dataset's indexes as one table, for `recordfmt query`.

SQLite attaches at most ten files, so what a statement reads is copied into a temporary database: the columns that it
names, for the rows that `pushdown` finds.
"""

import contextlib
import re
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from recordfmt.errors import ArgumentError
from recordfmt.format.index import can_index, quote
from recordfmt.index.builder import DECLARED_TYPES
from recordfmt.index.indexed_path import IndexedPath
from recordfmt.index.indexes import Indexes
from recordfmt.index.planner import Planner
from recordfmt.index.predicate.long_lists import LongLists
from recordfmt.index.predicate.tree import IsNan, SqlMistake, Value
from recordfmt.index.predicate.values import misplaced_value, rounding_caveat
from recordfmt.index.pushdown import needed_rows
from recordfmt.index.statement import Statement, fold_case
from recordfmt.index.statement_errors import explained, missing_field, syntax_error
from recordfmt.index.statement_paths import path_caveats, stand_in
from recordfmt.index.table_filler import TableFiller
from recordfmt.runtime import sqlite
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema import Field
from recordfmt.table.catalog import ROW_ID

_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_REFUSED_FUNCTIONS = ("load_extension", "fts3_tokenizer")


class Result(NamedTuple):
    """The headings of a query's columns, and its rows."""

    names: list[str]
    rows: Iterator[tuple[Value, ...]]


@contextlib.contextmanager
def run_query(indexes: Indexes, sql: str) -> Iterator[Result]:
    """Run one SELECT, and provide its result inside the `with` block. The rows are computed as they are taken."""
    scanned: set[Field] = set()
    while True:
        try:
            statement = Statement(sql, indexes, scanned)
        except SqlMistake as mistake:
            raise syntax_error(mistake, sql, indexes.schema) from None
        with contextlib.closing(sqlite.temporary()) as connection:
            try:
                database = _Database(connection, indexes, statement)
                # Only SQLite can tell whether a word such as `text` means a field, so it says which are to be scanned.
                if more := database.prepare() - scanned:
                    scanned |= more
                    continue
                yield database.run()
            except sqlite3.Error as error:
                raise explained(error, indexes, statement, sql) from None
            return


class _Database:
    """A temporary database with the tables of an index, which holds the rows of all fragments for one statement."""

    def __init__(self, connection: sqlite3.Connection, indexes: Indexes, statement: Statement) -> None:
        self._connection, self._indexes, self._statement = connection, indexes, statement
        self._layout = layout = statement.layout
        self._read: set[tuple[str | None, str | None]] = set()
        named = [column for column in layout.by_column if fold_case(column) in statement.names]
        self._tables = layout.query_tables(layout.by_column if statement.reads_unnamed_columns else named)
        if statement.reads_row_ids:  # only if it is mentioned, since `SELECT *` would show it
            self._tables["records"][ROW_ID.name] = int
        connection.execute("PRAGMA journal_mode = OFF")
        for table, columns in self._tables.items():
            declared = ", ".join(f"{quote(name)} {DECLARED_TYPES[kind]}" for name, kind in columns.items())
            # With a rowid, a field of that name that is not indexed would be answered by it.
            ending = ", PRIMARY KEY (_row)) WITHOUT ROWID" if table == "records" else ")"
            connection.execute(f"CREATE TABLE {quote(table)} ({declared}{ending}")

    def prepare(self) -> set[Field]:
        """Have SQLite read the statement, and return any fields with no index that the tables need for it."""
        connection, statement = self._connection, self._statement
        connection.set_authorizer(self._authorize)
        try:
            connection.execute(f"EXPLAIN {statement.sql}", statement.values).close()
        except sqlite3.Error as error:
            field = missing_field(error, self._indexes)
            if field is None or not can_index(field) or field in self._layout.indexed:
                raise
            return {field}
        connection.set_authorizer(None)
        return {field for field in statement.asked_for_nan if field.is_float} - set(self._layout.indexed)

    def run(self) -> Result:
        """Copy in what the statement reads, warn of values that SQL sees otherwise than they are, and run it."""
        connection, statement = self._connection, self._statement
        read, paths = self._copy_inputs(statement)
        for field, table, column in read:
            for caveat in self._caveats(statement, field, quote(table), quote(column)):
                warn_caller(caveat)
        for path in paths.values():
            path.warn_if_empty()
            for caveat in path_caveats(path, stand_in(path) in statement.asked_for_nan):
                warn_caller(caveat)
        connection.execute("PRAGMA query_only = ON")
        connection.set_authorizer(self._authorize)
        cursor = connection.execute(statement.sql, statement.values)
        if cursor.description is None:
            raise ArgumentError("a query can only read; it must be one SELECT")
        names = [column[0] for column in cursor.description]
        uint64_columns = {column for field, _, column in read if field.type == "uint64"}
        for name, path in paths.items():
            if stand_in(path).type == "uint64":
                uint64_columns.add("value" if name in self._tables else name)
        positions = {at for at, name in enumerate(names) if name in uint64_columns}
        rows = (_with_integers(row, positions) for row in cursor) if positions else cursor
        return Result(list(map(statement.heading, names)), rows)

    def _copy_inputs(self, statement: Statement) -> tuple[list[tuple[Field, str, str]], dict[str, IndexedPath]]:
        """Fill the tables and columns that a statement reads.

        Return its fields, each with its table and column, and its paths, by the name of their column or table.
        """
        connection, layout, names = self._connection, self._layout, statement.names
        for field in layout.indexed:
            self._indexes.indexed(field.name)  # which warns of those that are scanned
        filler = TableFiller(self._indexes, connection, layout, needed_rows(self._indexes, statement))
        # The authorizer knows what * stands for, but is not told of the columns of USING and NATURAL.
        columns = [
            name
            for name in list(self._tables["records"])[1:]
            if ("records", name) in self._read or fold_case(name) in names or b"natural" in names
        ]
        tables = {table for table in self._tables if fold_case(table) in names} | {table for table, _ in self._read}
        read = []
        if "records" in tables:
            filler.fill_records(columns)
            singles = {layout.columns[field.name]: field for field in layout.singles}
            read += [(singles[name], "records", name) for name in columns if name in singles]
        for field in layout.lists:
            if (table := layout.items_table(field)) in tables:
                filler.fill_items(field)
                read.append((field, table, "value"))
        if "nans" in tables or any(field.is_float for field, _, _ in read):
            filler.fill_nans(None if "nans" in tables else [field for field, _, _ in read])
        paths = {}
        for column, path in layout.by_column.items():
            if column in columns and "records" in tables:
                filler.decode_path(path)
                paths[column] = path
            if (table := layout.items_table(path.items)) in tables:
                filler.fill_path_items(path)
                paths[table] = path
        connection.commit()
        return read, paths

    def _authorize(self, action: int, first: str | None, second: str | None, *origin: str | None) -> int:
        """Allow SQLite only to read, and note each table and column that it does."""
        if action == sqlite3.SQLITE_READ:
            self._read.add((first, second))
        refused = action not in _READING or (action == sqlite3.SQLITE_FUNCTION and second in _REFUSED_FUNCTIONS)
        return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK

    def _compares_with_nan(self, field: Field) -> bool:
        """Return whether the statement compares an indexed field that has NaN, whose rows may not have been copied."""
        is_compared = any(comparison.field == field for comparison in self._statement.comparisons)
        if not is_compared or self._indexes.files.is_scanned(field):
            return False
        return Planner(self._indexes, LongLists()).has_rows(IsNan(field), [], None)

    def _caveats(self, statement: Statement, field: Field, table: str, column: str) -> Iterator[str]:
        """Yield a warning for each way in which the field's values may make the result mislead."""

        def has(rows: str, *values: Value) -> bool:
            return bool(self._connection.execute(f"SELECT 1 FROM {rows} LIMIT 1", values).fetchall())

        nans = [f"{table} WHERE value IS NULL"] if field.shape else ["nans WHERE field = ?", field.name]
        if field.is_float and field not in statement.asked_for_nan and (has(*nans) or self._compares_with_nan(field)):
            name = "value" if field.shape else field.name
            yield f"field {field.name!r} has NaN, which SQL takes for NULL; isnan({name}) tells those rows apart"
        if field.type == "uint64" and has(f"{table} WHERE {column} >= ''"):
            yield (
                f"field {field.name!r} has values from 2^63, which SQL holds as text of 20 digits; they sort, group "
                "and compare with a number rightly, but arithmetic on them is not exact"
            )
        if (value := statement.inexact_value(field)) is not None:
            yield (
                f"field {field.name!r} is {field.type}, which holds no exact {value!r}, so a computed comparison may "
                "miss it; compare the field directly, or use round()"
            )
        for comparison in statement.comparisons:
            operator, threshold = comparison.operator, comparison.value
            stored = misplaced_value(field, operator, threshold) if comparison.field == field else None
            if stored is not None and has(f"{table} WHERE {column} = ?", stored):
                yield rounding_caveat(field, operator, threshold, stored)


def _with_integers(row: tuple[Value, ...], positions: set[int]) -> tuple[Value, ...]:
    """Return a result row with each uint64 from 2^63, which an index holds as text, as an int."""
    return tuple(
        int(cell) if at in positions and isinstance(cell, str) and re.fullmatch("[0-9]{20}", cell) else cell
        for at, cell in enumerate(row)
    )
