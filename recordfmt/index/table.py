"""Running a SELECT over all of a dataset's indexes as one table, for `recordfmt query`.

SQLite attaches at most ten files, so the columns that a statement reads are copied into a temporary database.
"""

import contextlib
import re
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

from recordfmt.arguments import suggestion
from recordfmt.errors import ArgumentError, Error, SchemaError, StorageError
from recordfmt.format.index import quote
from recordfmt.format.key_paths import path_named
from recordfmt.index.builder import DECLARED_TYPES
from recordfmt.index.indexed_path import IndexedPath
from recordfmt.index.indexes import Indexes
from recordfmt.index.predicate.tree import Value
from recordfmt.index.predicate.values import misplaced_value, rounding_caveat
from recordfmt.index.statement import Statement, fold_case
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
    statement = Statement(sql, indexes)
    with contextlib.closing(sqlite.temporary()) as connection:
        try:
            yield _Database(connection, indexes, statement).run()
        except sqlite3.Error as error:
            raise _explained(error, indexes) from None


class _Database:
    """A temporary database with the tables of an index, which holds the rows of all fragments for one statement."""

    def __init__(self, connection: sqlite3.Connection, indexes: Indexes, statement: Statement) -> None:
        self._connection, self._layout, self._statement = connection, indexes.layout, statement
        self._filler, self._paths = TableFiller(indexes, connection), indexes.paths()
        self._read: set[tuple[str | None, str | None]] = set()
        self._tables = _tables(indexes, statement.reads_row_ids)
        connection.execute("PRAGMA journal_mode = OFF")
        for table, columns in self._tables.items():
            declared = ", ".join(f"{quote(name)} {DECLARED_TYPES[kind]}" for name, kind in columns.items())
            # With a rowid, a field of that name that is not indexed would be answered by it.
            ending = ", PRIMARY KEY (_row)) WITHOUT ROWID" if table == "records" else ")"
            connection.execute(f"CREATE TABLE {quote(table)} ({declared}{ending}")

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
        connection.set_authorizer(self._authorize)
        connection.execute(f"EXPLAIN {statement.sql}", statement.values).close()
        connection.set_authorizer(None)
        # The authorizer knows what * stands for, but is not told of the columns of USING and NATURAL.
        columns = [
            name
            for name in list(self._tables["records"])[1:]
            if ("records", name) in self._read or fold_case(name) in names or b"natural" in names
        ]
        tables = {table for table in self._tables if fold_case(table) in names} | {table for table, _ in self._read}
        read = []
        if "records" in tables:
            self._filler.fill_records(columns)
            singles = {layout.columns[field.name]: field for field in layout.singles}
            read += [(singles[name], "records", name) for name in columns if name in singles]
        for field in layout.lists:
            if (table := layout.items_table(field)) in tables:
                self._filler.fill_items(field)
                read.append((field, table, "value"))
        if "nans" in tables or any(field.is_float for field, _, _ in read):
            self._filler.fill_nans(None if "nans" in tables else [field for field, _, _ in read])
        paths = {}
        for path in self._paths:
            if (column := layout.path_column(path.column)) in columns and "records" in tables:
                self._filler.decode_path(path)
                paths[column] = path
            if (table := layout.items_table(path.items)) in tables:
                self._filler.fill_path_items(path)
                paths[table] = path
        connection.commit()
        return read, paths

    def _authorize(self, action: int, first: str | None, second: str | None, *origin: str | None) -> int:
        """Allow SQLite only to read, and note each table and column that it does."""
        if action == sqlite3.SQLITE_READ:
            self._read.add((first, second))
        refused = action not in _READING or (action == sqlite3.SQLITE_FUNCTION and second in _REFUSED_FUNCTIONS)
        return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK

    def _caveats(self, statement: Statement, field: Field, table: str, column: str) -> Iterator[str]:
        """Yield a warning for each way in which the field's values may make the result mislead."""

        def has(rows: str, *values: Value) -> bool:
            return bool(self._connection.execute(f"SELECT 1 FROM {rows} LIMIT 1", values).fetchall())

        nans = [f"{table} WHERE value IS NULL"] if field.shape else ["nans WHERE field = ?", field.name]
        if field.is_float and field not in statement.asked_for_nan and has(*nans):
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


def _tables(indexes: Indexes, with_row_ids: bool = False) -> dict[str, dict[str, type]]:
    """Return the tables that a statement can read, with the Python type of each column."""
    layout, tables = indexes.layout, indexes.layout.tables()
    del tables["shard"], tables["records"]["_offset"]
    for field in layout.indexed:  # datasets that were opened together may differ
        if indexes.files.is_scanned(field):
            tables.pop(layout.items_table(field), None)
            tables["records"].pop(layout.columns[field.name], None)
    paths = {path.column: path for path in indexes.paths()}
    for column in layout.paths:
        if column not in paths:
            del tables[layout.items_table(column)]
        if column not in paths or paths[column].has_lists:
            del tables["records"][layout.path_column(column)]
    if with_row_ids:  # only if it is mentioned, since `SELECT *` would show it
        tables["records"][ROW_ID.name] = int
    return tables | {"nans": {"_row": int, "field": str}}


def _explained(error: sqlite3.Error, indexes: Indexes) -> Error:
    """Return an error that says what to do about one of SQLite's."""
    code = getattr(error, "sqlite_errorname", "")
    if code.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN")):
        return StorageError(f"cannot write the query's temporary database ({error}); TMPDIR says where it goes")
    if code == "SQLITE_AUTH" or "not authorized" in str(error):
        return ArgumentError(f"a query can only read; it must be one SELECT ({error})")
    match = re.fullmatch("no such (column|table): (.*)", str(error), re.DOTALL)
    if match is None:
        if re.search("syntax error|incomplete input", str(error)):
            return ArgumentError(f"SQLite cannot run this query: {error}; a query is one SELECT ... FROM records")
        return ArgumentError(f"SQLite cannot run this query: {error}")
    layout, tables, (kind, name) = indexes.layout, _tables(indexes), match.groups()
    spellings = (
        {fold_case(name), fold_case(name.partition(".")[2])}
        if kind == "column"
        else {fold_case(name).removeprefix(b"items_")}
    )
    for field in indexes.schema:
        if fold_case(layout.columns[field.name]) in spellings:
            try:
                indexes.indexed(field.name)
            except SchemaError as refusal:
                return refusal
            if field.shape:
                where = f"the table {quote(layout.items_table(field))}, with the columns _row and value"
                return SchemaError(f"field {field.name!r} is a list; its items are in {where}", field=field.name)
    for spelled in (name, name.partition(".")[2]) if kind == "column" else (name.removeprefix("items_"),):
        if key_path := path_named(indexes.schema, spelled):
            try:
                indexes.path(key_path)
            except SchemaError as refusal:
                return refusal
    known = {layout.path_column(path.column): path.name for path in indexes.paths()}
    known |= {f"items_{column}": f"items_{path}" for column, path in known.items()}
    if kind == "table":
        listed = ", ".join(known.get(table, table) for table in tables)
        return ArgumentError(f"there is no table {name!r}; the tables are {listed}")
    columns = [known.get(column, column) for column in tables["records"]]
    advice = suggestion(name, [*dict.fromkeys([*indexes.schema.positions, *columns])])
    return SchemaError(f"there is no column {name!r}; {advice} (in SQL, text goes in 'single quotes')", field=name)
