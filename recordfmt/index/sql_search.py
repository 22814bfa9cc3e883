"""Running a condition as SQL on a catalog's `sources`, in statements that each give a bounded number of rows."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recordfmt.errors import ArgumentError
from recordfmt.index.connections import Functions
from recordfmt.index.predicate.compiler import Sql, compile_tree
from recordfmt.index.predicate.direct import can_use_b_tree, direct_tests, subjects_read
from recordfmt.index.predicate.long_lists import LongList, LongLists, list_function, list_sql
from recordfmt.index.predicate.scope import Scope
from recordfmt.index.predicate.tree import Node, Operation, Value, walk
from recordfmt.index.row_ids import IdTests, TableIds
from recordfmt.index.rowset import CHUNK_ROWS, Mask, RowSet, RowSetBuilder
from recordfmt.index.sources import SnapshotRows, Source, SourceSet
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.table.catalog import ROW_ID

if TYPE_CHECKING:
    from recordfmt.index.indexes import Indexes

_MOST_ALTERNATIVES = 64  # of an OR that get a SELECT each; SQLite allows 500 in a compound statement
_MOST_STATEMENTS = 64  # that one search keeps
_MOST_WINDOWS = 48  # of one source, since each statement works out its subqueries anew
_SPARSE = 8  # listing records is quicker than testing their whole range if fewer than one in so many is wanted


class _Request(NamedTuple):
    """The arguments of one call of `SqlSearch.rows`."""

    values: list[Value] | None
    within: RowSet | None
    limit: int | None


class SqlSearch:
    """One resolved condition. Unless it reads row ids, its SQL is written once for all sources that are alike.

    It does not keep the `Indexes` alive, which keep the searches of recent lookups.

    Args:
        indexes: The indexes of the dataset.
        tree: The condition.
        lists: The long lists of this condition, or of one that it is a part of.
    """

    def __init__(self, indexes: "Indexes", tree: Node, lists: LongLists) -> None:
        self._sources, self._summaries, self._starts = indexes.sources, indexes.summaries, indexes.catalog.starts
        self._tree, self._lists, self._subjects = tree, lists, subjects_read(tree)
        self._reads_ids = any(subject is ROW_ID for subject in self._subjects)
        self._can_use_b_tree, self._is_direct = can_use_b_tree(tree), direct_tests(tree) is not None
        self._own_lists = [found for found in map(lists.of, walk(tree)) if found]
        self._statements: dict[tuple[Scope, bool], Sql] = {}
        self._files, self._shard_scope = indexes.files, None if indexes.catalog.is_edited else Scope([indexes.names])

    def rows(self, within: RowSet | None, values: list[Value] | None = None) -> RowSet:
        """Return the stored rows that meet the condition.

        Args:
            within: The only rows to look for, or None for all.
            values: The values for the `?` of its SQL, in place of those that the tree has.
        """
        return RowSet.of(_among(within, rows) for rows in self._matches(_Request(values, within, None)))

    def few_rows(self, limit: int, within: RowSet | None, values: list[Value] | None = None) -> RowSet | None:
        """Return what `rows` gives, or None as soon as more than `limit` records are found, be they wanted or not."""
        builder = RowSetBuilder()
        for rows in self._matches(_Request(values, within, limit + 1)):
            if (limit := limit - len(rows)) < 0:
                return None
            builder.add(_among(within, rows))
        return builder.finish()

    def look_up(self, values: list[Value], limit: int) -> RowSet | None:
        """Return what `few_rows` gives for all rows, in half the time if the catalog is not edited.

        The condition must read only indexed fields, and have no list.
        """
        if self._shard_scope is None:
            return self.few_rows(limit, None, values)
        files, shards = self._files, self._summaries.candidates(self._tree, values)
        pieces = []
        for shard in files.ahead(range(len(self._starts) - 1) if shards is None else shards.tolist()):
            has_limit = limit < files.records(shard)
            statement = self._kept_statement(self._shard_scope, has_limit).text
            ((text,),) = files.ask(shard, statement, [*values, limit + 1] if has_limit else values)
            if text:
                pieces.append(files.parse_records(shard, text) + files.record_starts[shard])
                if (limit := limit - len(pieces[-1])) < 0:
                    return None
        return RowSet.of(pieces)

    def has_rows(self, within: RowSet | None) -> bool:
        """Return whether any row meets the condition."""
        return any(len(_among(within, rows)) for rows in self._matches(_Request(None, within, None)))

    def shards(self, within: RowSet | None, values: list[Value] | None = None) -> Integers:
        """Return the shards that have any of some rows, less those whose summaries rule the condition out."""
        shards = self._summaries.candidates(self._tree, values)
        if within is None:
            return np.arange(len(self._starts) - 1) if shards is None else shards
        if shards is None:
            return np.flatnonzero(np.diff(within.ranks(self._starts)))
        return shards[within.ranks(self._starts[shards + 1]) > within.ranks(self._starts[shards])]

    def _matches(self, request: _Request) -> Iterator[Integers]:
        """Yield the stored row of each matching record, or NOWHERE if its values are not the present ones."""
        sources = self._sources.of(self._subjects)
        tests = {one.first_row: IdTests(self._tree, one.numbering.ids) for one in sources.snapshots if self._reads_ids}
        if tests and next(iter(tests.values())).is_decided:
            for snapshot in sources.snapshots:
                yield from _rows_of_ids(tests[snapshot.first_row], snapshot, request.limit)
            return
        list_functions = self._list_functions()
        for source in sources.files.ahead(self._asked(sources, request, tests), lambda source: source.numbers):
            ids = TableIds(tests[source.snapshot.first_row], source.records) if tests else None
            for found in self._records(source, request, ids, list_functions(source)):
                if len(found):
                    yield source.stored_rows(found)

    def _asked(self, sources: SourceSet, request: _Request, tests: dict[int, IdTests]) -> Iterator[Source]:
        """Yield the sources that may have a row that is looked for."""
        within = request.within
        fragments = filter(None, map(sources.fragment, self.shards(within, request.values).tolist()))
        others = (
            sources.others
            if within is None
            else (one.narrowed(within) for one in sources.others if one.has_any(within))
        )
        for source in itertools.chain[Source](fragments, others):
            if not tests or tests[source.snapshot.first_row].has_candidates(source.records):
                yield source

    def _list_functions(self) -> Callable[[Source], Functions]:
        """Return what gives the functions of the long lists for a source, with only the values that it may have."""
        if not self._own_lists:
            return lambda source: {}
        places = {
            one.function: dict(self._summaries.files_with(one.subject, one.values))
            for one in self._own_lists
            if one.subject is not None
        }

        def cells_for(source: Source, listed: LongList) -> list[Value]:
            if listed.subject is None or (number := source.holder(listed.subject)) is None:
                return listed.cells
            if (own := places[listed.function].get(number)) is None or not len(own):
                return listed.cells[:1]  # since NULL is "not in" an empty list, where it should be unknown
            return listed.cells if len(own) == len(listed.cells) else [listed.cells[at] for at in own.tolist()]

        return lambda source: {one.function: list_function(cells_for(source, one)) for one in self._own_lists}

    def _records(self, source: Source, request: _Request, ids: TableIds | None, lists: Functions) -> Iterator[Integers]:
        """Yield a source's matching records: from one statement in SQLite's own plan, or else from scans.

        A function such as `json_extract` can fail on a value that was deleted or replaced. In a join it may also run
        before the test that guards it. So only a failure on the present rows, tested from left to right, counts.
        """
        count = len(source.records)
        window = max(CHUNK_ROWS, count // _MOST_WINDOWS, *(2 * len(one.cells) for one in self._own_lists))
        parts: Iterable[range | Integers] | None = None
        if request.limit is None and request.within is not None:
            parts = _wanted_records(source, request.within)
        if parts is None and (count <= window or request.limit or self._can_use_b_tree):
            limit = request.limit or window + 1
            try:
                found = self._select(source, request, ids, lists, limit if limit <= count else None)
            except ArgumentError:
                if self._is_direct:
                    raise
            else:
                if request.limit or len(found) < limit:
                    yield found
                    return
        test = compile_tree(source.scope, self._tree, ids, self._lists)
        values = test.values if request.values is None else request.values
        functions = {**lists, **ids.functions} if ids else lists
        for part in parts or (range(first, min(first + window, count)) for first in range(0, count, window)):
            try:
                yield _scan(source, Sql(test.text, values), functions, part)
            except ArgumentError:
                records = np.arange(part.start, part.stop) if isinstance(part, range) else part
                present = records[_are_among(request.within, source.stored_rows(records))]
                yield _scan(source, Sql(test.text, values), functions, present)

    def _select(
        self, source: Source, request: _Request, ids: TableIds | None, lists: Functions, limit: int | None
    ) -> Integers:
        """Return a source's matching records, or only `limit` of them."""
        scope, has_limit = source.scope, limit is not None
        statement = self._statement(scope, has_limit, ids) if ids else self._kept_statement(scope, has_limit)
        values = statement.values if request.values is None else request.values
        functions = {**lists, **ids.functions} if ids else lists
        return source.find(statement.text, values if limit is None else [*values, limit], functions)

    def _kept_statement(self, scope: Scope, has_limit: bool) -> Sql:
        if (statement := self._statements.get(key := (scope, has_limit))) is None:
            if len(self._statements) >= _MOST_STATEMENTS:  # the scopes of sources that are no longer kept pile up
                self._statements = {}
            statement = self._statements[key] = self._statement(scope, has_limit, None)
        return statement

    def _statement(self, scope: Scope, has_limit: bool, ids: TableIds | None) -> Sql:
        """Return the statement that lists the records which meet the condition. Any limit is its last `?`."""
        # SQLite uses B-trees for an OR only within one table, so across tables each alternative gets a SELECT.
        alternatives = [self._tree] if scope.is_one_table else self._alternatives()
        parts = [compile_tree(scope, alternative, ids, self._lists) for alternative in alternatives]
        selected = f"{scope.row} AS found" if has_limit else f"group_concat({scope.row})"
        text = " UNION ALL ".join(f"SELECT {selected} FROM {scope.tables} WHERE {part.text}" for part in parts)
        values = [value for part in parts for value in part.values]
        return Sql(f"SELECT group_concat(found) FROM ({text} LIMIT ?)" if has_limit else text, values)

    def _alternatives(self) -> list[Node]:
        """Return the operands of an OR if a B-tree can answer each of them, and else the condition as a whole."""
        tree = self._tree
        is_short_or = isinstance(tree, Operation) and tree.operator == "OR" and len(tree.operands) <= _MOST_ALTERNATIVES
        return list(tree.operands) if is_short_or and self._is_direct and self._can_use_b_tree else [tree]


def _wanted_records(source: Source, within: RowSet) -> Iterator[range | Integers] | None:
    """Return the records of a source that cover some rows, in parts, or None if those are a large share of it."""
    if (stretches := source.wanted_records(within)) is None:
        return None
    return (one if _SPARSE * len(one) < one[-1] - one[0] else range(one.item(0), one.item(-1) + 1) for one in stretches)


def _scan(source: Source, test: Sql, functions: Functions, records: range | Integers) -> Integers:
    """Return those of some records that pass a test. The CASE keeps SQLite to them, and from the B-trees."""
    row, values = source.scope.row, test.values
    if isinstance(records, range):
        restriction, values = f"{row} >= ? AND {row} < ?", [records.start, records.stop, *values]
    else:
        restriction = f"{row} IN {list_sql('wanted')}"
        functions = {**functions, "wanted": list_function(records.tolist())}
    condition = f"{restriction} AND CASE WHEN {test.text} THEN 1 END"
    return source.find(f"SELECT group_concat({row}) FROM {source.scope.tables} WHERE {condition}", values, functions)


def _are_among(within: RowSet | None, rows: Integers) -> Mask:
    """Return which of some stored rows are not NOWHERE, and are looked for."""
    is_present = rows != NOWHERE
    return np.asarray(is_present if within is None else is_present & within.contains(np.maximum(rows, 0)))


def _among(within: RowSet | None, rows: Integers) -> Integers:
    return rows[_are_among(within, rows)]


def _rows_of_ids(tests: IdTests, snapshot: SnapshotRows, limit: int | None) -> Iterator[Integers]:
    """Yield the stored rows of the records that tests of ids alone have found, a bounded number at a time."""
    records, size = tests.candidates, min(CHUNK_ROWS, limit or CHUNK_ROWS)
    for first in range(0, len(records), size):
        block = records if len(records) <= size else records[first : first + size]
        yield snapshot.of_records(np.frombuffer(block.to_array(), np.int64))
