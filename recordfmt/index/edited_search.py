"""Running a condition on the `sources` of a catalog that is edited, or one that asks for row ids."""

from collections.abc import Iterator

import numpy as np
from pyroaring import BitMap64

from recordfmt.errors import ArgumentError
from recordfmt.index.predicate.compiler import Sql, compile_tree
from recordfmt.index.predicate.scope import Scope
from recordfmt.index.predicate.tree import (
    Comparison,
    HasItem,
    HasValue,
    IsNan,
    Node,
    Operation,
    PathCell,
    Value,
    subject_read_by,
    walk,
    without_plus,
)
from recordfmt.index.row_ids import IdTests, TableIds
from recordfmt.index.sources import SnapshotRows, Source, Sources
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.table.catalog import ROW_ID

_MOST_ALTERNATIVES = 64  # of an OR that get a SELECT each; SQLite allows 500 in a compound statement
_BLOCK_RECORDS = 1 << 20


class EditedSearch:
    """One resolved condition. Unless it reads row ids, its SQL is written once for all sources that are alike."""

    def __init__(self, sources: Sources, tree: Node) -> None:
        self._sources, self._tree = sources, tree
        read = [subject for subject in map(subject_read_by, walk(tree)) if subject is not None]
        self._subjects, self._reads_ids = frozenset(read), any(subject is ROW_ID for subject in read)
        self._selects: dict[Scope, str] = {}

    def matching_rows(self, values: list[Value]) -> Iterator[Integers]:
        """Yield the stored rows that meet the condition, with these values for the `?` of its SQL."""
        selects, self._selects = self._selects, {}  # the scopes of sources that are no longer kept are dropped
        for rows, sources in self._sources.of(self._subjects):
            tests = IdTests(self._tree, rows.numbering.ids) if self._reads_ids else None
            if tests is not None and tests.is_decided:
                yield from _rows_of_records(tests.candidates, rows)
                continue
            for source in sources:
                if tests is None:
                    scope = source.scope
                    select = selects.get(scope) or self._select(scope, None).text
                    selects[scope] = self._selects[scope] = select
                    found = self._run(source, Sql(select, values), None)
                elif tests.candidates.range_cardinality(source.records.start, source.records.stop):
                    ids = TableIds(tests, source.records)
                    found = self._run(source, self._select(source.scope, ids), ids)
                else:
                    continue
                if len(found):
                    stored = source.stored_rows(found)
                    yield stored[stored != NOWHERE]

    def _select(self, scope: Scope, ids: TableIds | None) -> Sql:
        """Return the statement that lists the records which meet the condition."""
        # SQLite uses B-trees for an OR only within one table, so across tables each alternative gets a SELECT.
        alternatives = [self._tree] if scope.is_one_table else _alternatives(self._tree)
        parts = [compile_tree(scope, alternative, ids) for alternative in alternatives]
        text = " UNION ALL ".join(_listing(scope, part.text) for part in parts)
        return Sql(text, [value for part in parts for value in part.values])

    def _run(self, source: Source, select: Sql, ids: TableIds | None) -> Integers:
        """Return a source's matching records.

        A function such as `json_extract` can fail on a value that was deleted or replaced. In a join it may also run
        before the test that guards it. So only a failure on the present rows, tested from left to right, counts.
        """
        functions = ids.functions if ids else {}
        try:
            return source.find(select.text, select.values, functions)
        except ArgumentError:
            scope = source.scope
            is_present = np.concatenate(
                [
                    source.stored_rows(np.arange(first, min(first + _BLOCK_RECORDS, len(source.records)))) != NOWHERE
                    for first in range(0, len(source.records), _BLOCK_RECORDS)
                ]
            )
            test = compile_tree(scope, self._tree, ids).text
            guarded = _listing(scope, f"CASE WHEN NOT is_present({scope.row}) THEN 0 WHEN {test} THEN 1 END")
            return source.find(guarded, select.values, {**functions, "is_present": is_present.item})


def _listing(scope: Scope, condition: str) -> str:
    return f"SELECT group_concat({scope.row}) FROM {scope.tables} WHERE {condition}"


def _alternatives(tree: Node) -> list[Node]:
    """Return the operands of an OR if a B-tree can answer each of them, and else the condition as a whole."""
    is_short_or = isinstance(tree, Operation) and tree.operator == "OR" and len(tree.operands) <= _MOST_ALTERNATIVES
    return list(tree.operands) if is_short_or and _is_direct(tree) else [tree]


def _is_direct(node: Node) -> bool:
    if isinstance(node, Operation) and node.operator in ("AND", "OR"):
        return all(map(_is_direct, node.operands))
    if isinstance(node, Operation):
        return isinstance(without_plus(node.operands[0]), PathCell)
    return isinstance(node, Comparison | HasValue | IsNan | HasItem)


def _rows_of_records(records: BitMap64, snapshot: SnapshotRows) -> Iterator[Integers]:
    """Yield the stored rows of some shard records, a bounded number at a time."""
    for first in range(0, len(records), _BLOCK_RECORDS):
        block = records if len(records) <= _BLOCK_RECORDS else records[first : first + _BLOCK_RECORDS]
        rows = snapshot.of_records(np.frombuffer(block.to_array(), np.int64))
        yield rows[rows != NOWHERE]
