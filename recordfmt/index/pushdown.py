"""Finding the rows that a statement of `recordfmt query` can depend on, so that only those are copied.

The statement then runs unchanged, with its whole WHERE. So its answer is the same as long as no row is left out that
SQLite would let through. That is known only of a SELECT that reads `records` once and no other table, and only of the
direct comparisons in its WHERE that are joined by AND and OR.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recordfmt.format.index import quote
from recordfmt.format.path_cells import Kind as CellKind
from recordfmt.index.copying import BLOCK_ROWS, blocks
from recordfmt.index.indexed_path import IndexedPath
from recordfmt.index.indexes import Indexes
from recordfmt.index.predicate.functions import CLOCK_NAMES
from recordfmt.index.predicate.parser import parse_statement
from recordfmt.index.predicate.tokens import Kind, Token
from recordfmt.index.predicate.tree import COMPARISONS, MIRRORED, Call, Group, Literal, Name, Node, Operation, Value
from recordfmt.index.predicate.values import fits_sqlite, misplaced_value
from recordfmt.index.rowset import RowSet
from recordfmt.index.selection import select_rows
from recordfmt.index.statement import Statement, fold_case
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field
from recordfmt.table.catalog import ROW_ID

_CLAUSE_WORDS = ("FROM", "WHERE", "GROUP", "HAVING", "WINDOW", "ORDER", "LIMIT", ";")
_OTHER_QUERIES = {"WITH", "VALUES", "UNION", "INTERSECT", "EXCEPT"}


class NeededRows(NamedTuple):
    """Some stored rows: the first `most` of those in a range that are in a set, if there is one."""

    span: range
    matching: RowSet | None
    most: int

    def blocks(self) -> Iterator[Integers]:
        """Yield the rows in rising order, as many at a time as a `Copier` should be given."""
        left, (first, end) = self.most, (self.span.start, self.span.stop)
        for rows in blocks(first, end) if self.matching is None else self.matching.chunks():
            rows = rows[(rows >= first) & (rows < end)][:left]
            yield from np.split(rows, range(BLOCK_ROWS, len(rows), BLOCK_ROWS)) if len(rows) else ()
            left -= len(rows)
            if not left:
                return


class _Test(NamedTuple):
    """A condition for `where` that is true of all rows of which a part of the statement's WHERE is."""

    sql: str
    parameters: list[Value | list[Value]]
    is_exact: bool = True  # whether it is true of no others


def needed_rows(indexes: Indexes, statement: Statement) -> NeededRows | None:
    """Return the rows of `records` that decide a statement's answer, or None for all. SQLite must have accepted it."""
    clauses, total = _clauses(statement.tokens), indexes.catalog.rows
    if clauses is None:
        return None
    span, tests, is_exact = range(total), [], True
    for conjunct in _conjuncts(statement, clauses.get("WHERE")):
        if (bounds := _row_bounds(conjunct, total)) is not None:
            span = range(max(span.start, bounds.start), min(span.stop, bounds.stop))
        elif (test := _test(statement, conjunct)) is not None:
            tests.append(test)
        else:
            is_exact = False
    matching = None
    if tests and span:
        test = _joined("AND", tests)
        matching, is_exact = select_rows(indexes, test.sql, test.parameters, {}).rows, is_exact and test.is_exact
    limit = _limit(statement, clauses) if is_exact else None
    most = total if limit is None else min(limit, total)
    is_all = len(span) == most == total and (matching is None or len(matching) == total)
    return None if is_all else NeededRows(span, matching, most)


def _clauses(tokens: list[Token]) -> dict[str, list[Token]] | None:
    """Return the tokens after each clause's first word, or None unless this is one SELECT of just `records`."""
    keys = [token.key for token in tokens]
    if keys[:1] != ["SELECT"] or keys.count("SELECT") > 1 or _OTHER_QUERIES.intersection(keys):
        return None
    clauses: dict[str, list[Token]] = {"SELECT": []}
    current, depth = clauses["SELECT"], 0
    for before, token in itertools.pairwise(tokens):
        depth += (token.key == "(") - (token.key == ")")
        if before.key == "IN" and token.key != "(":  # which reads a table
            return None
        if depth == 0 and token.key in _CLAUSE_WORDS and before.key not in ("DISTINCT", "."):
            if token.key in clauses:
                return None
            current = clauses[token.key] = []
        else:
            current.append(token)
    source = [token for token in clauses.get("FROM", ()) if token.key != "AS"]  # the table, and perhaps an alias
    is_records = len(source) in (1, 2) and all(token.kind in (Kind.WORD, Kind.QUOTED_NAME) for token in source)
    is_records = is_records and fold_case(source[0].text) == b"records"
    # WINDOW can also be a name, and would then hide the rest of the clause that it is in.
    return clauses if is_records and "WINDOW" not in clauses else None


def _conjuncts(statement: Statement, tokens: list[Token] | None) -> tuple[Node, ...]:
    if not tokens:
        return ()
    tree = parse_statement(statement.written, tokens)
    return tree.operands if isinstance(tree, Operation) and tree.operator == "AND" else (tree,)


def _limit(statement: Statement, clauses: dict[str, list[Token]]) -> int | None:
    """Return how many of the rows that meet its WHERE a statement reads, or None if it may read all."""
    columns, limit = clauses["SELECT"], clauses.get("LIMIT", [])
    if clauses.keys() - {"SELECT", "FROM", "WHERE", "LIMIT", ";"} or columns[0].key == "DISTINCT":
        return None
    own_calls = {span[0] for span in statement.measured}  # any other function may be an aggregate
    for before, token in itertools.pairwise(columns):
        if token.key == "(" and before.kind is not Kind.SYMBOL and before.span[0] not in own_calls:
            return None
    counts = [token.value for token in limit[::2] if isinstance(token.value, int) and fits_sqlite(token.value)]
    is_plain = len(limit) == 1 or (len(limit) == 3 and limit[1].key in ("OFFSET", ","))
    return sum(counts) if is_plain and len(counts) == len(limit[::2]) else None


def _comparison(node: Node) -> tuple[Node, str, list[Literal]] | None:
    """Return the subject, the operator and the values of a comparison with values, or None for any other node."""
    if not isinstance(node, Operation) or len(node.operands) != 2:
        return None
    left, right = node.operands
    if node.operator == "IN" and isinstance(right, Group):
        operator, others = "IN", right.operands
    elif node.operator in COMPARISONS and isinstance(left, Literal):
        operator, others, left = MIRRORED[node.operator], (left,), right
    elif node.operator in COMPARISONS:
        operator, others = node.operator, (right,)
    else:
        return None
    # To SQLite, TRUE is a column's name if there is such a column.
    values = [one for one in others if isinstance(one, Literal) and not isinstance(one.value, bool)]
    return (left, operator, values) if values and len(values) == len(others) else None


def _counts(values: list[Literal]) -> list[int] | None:
    """Return some literals' values if all are whole numbers that SQLite reads as we do, and else None."""
    counts = [one.value for one in values if isinstance(one.value, int) and 0 <= one.value < 1 << 63]
    return counts if len(counts) == len(values) else None


def _row_bounds(node: Node, total: int) -> range | None:
    """Return the rows that meet a comparison of `_row` with a number, or None for any other node."""
    subject, operator, values = _comparison(node) or (None, "", [])
    if not (isinstance(subject, Name) and subject.text == "_row" and len(values) == 1 and (counts := _counts(values))):
        return None
    row = min(counts[0], total)
    bounds = {"=": (row, row + 1), "<": (0, row), "<=": (0, row + 1), ">": (row + 1, total), ">=": (row, total)}
    return range(*bounds[operator]) if operator in bounds else None


def _test(statement: Statement, node: Node) -> _Test | None:
    """Return the test for a part of a WHERE, or None if any row may meet it."""
    if isinstance(node, Operation) and node.operator in ("AND", "OR"):
        tests = [test for operand in node.operands if (test := _test(statement, operand)) is not None]
        if len(tests) == len(node.operands):
            return _joined(node.operator, tests)
        return _joined("AND", tests)._replace(is_exact=False) if tests and node.operator == "AND" else None
    subject, operator, values = _comparison(node) or (None, "", [])
    if isinstance(subject, Call) and subject.function != "ISNAN" and subject.span in statement.measured:
        counts, name = _counts(values), quote(statement.measured[subject.span].name)
        return _compared(f"{subject.function}({name})", operator, list(counts)) if counts else None
    if not isinstance(subject, Name) or subject.text.upper() in CLOCK_NAMES:
        return None
    if (path := statement.layout.by_column.get(subject.text)) is not None:
        is_exact = subject in statement.fields and all(one.span in statement.compared for one in values)
        return _path_test(path, operator, [one.value for one in values]) if is_exact else None
    field = statement.fields.get(subject)
    if field is None or not (field is ROW_ID or field in statement.layout.singles):
        return None
    if operator in ("IS", "IS NOT") and values[0].value is None:
        # A NaN is NULL to the statement, and not to `where`.
        return None if field.is_float or field is ROW_ID else _Test(f"{quote(field.name)} {operator} NULL", [])
    if any(one.value is None or one.span not in statement.compared for one in values):
        return None
    return _field_test(field, operator, [one.value for one in values])


def _field_test(field: Field, operator: str, values: list[Value]) -> _Test:
    """Return the test for a direct comparison, whose values the statement has converted as `where` does."""
    if (stored := misplaced_value(field, operator, values[0])) is not None:
        # The rows that hold the rounded threshold come along, for the statement to warn of them.
        return _compared(quote(field.name), f"{operator[0]}=", [stored])._replace(is_exact=False)
    # NaN is unequal to everything in `where`, and is NULL to the statement.
    return _compared(quote(field.name), operator, values)._replace(is_exact=not (field.is_float and operator == "!="))


def _path_test(path: IndexedPath, operator: str, values: list[Value]) -> _Test | None:
    """Return the test that a path equals some text or numbers. SQL orders values of different kinds otherwise."""
    if operator not in ("=", "IN") or CellKind.LARGE_INTEGERS in path.kinds:
        return None
    for value in values:
        is_number = isinstance(value, int | float) and fits_sqlite(value) and CellKind.NUMBERS in path.families
        if not (is_number or (isinstance(value, str) and CellKind.TEXT in path.families)):
            return None
    return _compared(".".join(map(quote, (path.key_path.field, *path.key_path.keys))), operator, values)


def _compared(subject: str, operator: str, values: list[Value]) -> _Test:
    return _Test(f"{subject} {operator} ?", [values if operator == "IN" else values[0]])


def _joined(operator: str, tests: list[_Test]) -> _Test:
    sql = f" {operator} ".join(f"({test.sql})" if len(tests) > 1 else test.sql for test in tests)
    return _Test(sql, [one for test in tests for one in test.parameters], all(test.is_exact for test in tests))
