"""Conditions on a path into a `msgpack` field, written as tests of its cells that its B-trees can answer.

A value is compared only with those of its own family, and exactly. It is unequal to any other, and neither less nor
greater, as NaN is. A row with a list "equals" each of its items.
"""

import math
import operator as operators
import sys
from collections.abc import Iterable, Sequence

from recordfmt.errors import SchemaError
from recordfmt.format.path_cells import END_OF_LARGE, FIRST_LARGE, Cell, Kind, cell_of
from recordfmt.index.indexed_path import IndexedPath, kinds_text
from recordfmt.index.predicate.tree import (
    EQUALITIES,
    FieldValue,
    HasItem,
    Length,
    Literal,
    Node,
    Operation,
    PathCell,
    PathValue,
    Value,
    join,
)
from recordfmt.index.predicate.values import fits_sqlite, float_bound, is_nan
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema.refusal import describe

_ORDERINGS = {"<": operators.lt, "<=": operators.le, ">": operators.gt, ">=": operators.ge}


def null_test(path: IndexedPath, operator: str) -> Node:
    """Return `path IS NULL` or IS NOT NULL."""
    return _cell_is(path, operator, None)


def has_value(path: IndexedPath, values: Sequence[Value]) -> Node:
    """Return the test that a row has one of some values, or a list with one. NaN may be among them, but not None."""
    _warn_if_unlike(path, [value for value in values if not is_nan(value)])
    cells = tuple([cell for value in values for cell in _equal_cells(value)])
    test = _cell_in(path, cells)
    return join("OR", [test, HasItem(path.items, cells)]) if path.may_have_lists else test


def comparison(path: IndexedPath, operator: str, value: Value) -> Node:
    """Return the comparison of a path with a value that is not None. Only IS takes NaN."""
    if operator not in EQUALITIES:
        return _ordering(path, operator, value)
    test = has_value(path, [value])
    if operator in ("IS", "IS NOT"):
        test = join("AND", [test, null_test(path, "IS NOT")])
    return test if operator in ("=", "IS") else Operation("NOT", (test,))


def truth(path: IndexedPath) -> Node:
    """Return the test for a path that stands alone as a condition: a number is true unless it is 0."""
    if others := {kind.family for kind in path.kinds} - {Kind.NUMBERS}:
        why = f"the path {path.name!r} has {kinds_text(others)}, so it is not simply true or false"
        raise SchemaError(f"{why}; write `{path.name} IS NOT NULL`, or compare it with a value", field=path.name)
    return comparison(path, "!=", 0)


def check_computable(path: IndexedPath, may_be_mixed: bool = False) -> None:
    """Refuse to compute with a path whose values SQLite would take for others, or would convert without being told."""
    if path.has_lists:
        raise _list_error(path)
    if unfit := path.kinds & {Kind.MAPS, Kind.LARGE_INTEGERS}:
        why = f"the path {path.name!r} has {kinds_text(unfit)}, with which SQLite cannot compute"
        raise SchemaError(f"{why}; compare it with a value directly", field=path.name)
    if len(path.families) > 1 and not may_be_mixed:
        why = f"the path {path.name!r} has {kinds_text(path.families)}, which SQLite would convert into each other"
        advice = f"compare it with a value directly, or say how, as in `CAST({path.name} AS TEXT)`"
        raise SchemaError(f"{why}; {advice}", field=path.name)


def check_same_family(path: IndexedPath, other: Node) -> None:
    """Refuse to compare a computable path with a field, length or path that has another family of values."""
    families = _families_of(other)
    if families and path.families and families != path.families:
        why = f"the path {path.name!r} has {kinds_text(path.families)}, which cannot be compared with"
        raise SchemaError(f"{why} {kinds_text(families)}", field=path.name)


def _families_of(node: Node) -> set[Kind]:
    """Return the families that a node's values have, as far as is plain."""
    if isinstance(node, PathValue):
        return node.path.families
    if isinstance(node, FieldValue) and not node.field.is_numeric:
        return {Kind.TEXT if node.field.type == "string" else Kind.BYTES}
    return {Kind.NUMBERS} if isinstance(node, FieldValue | Length) else set()


def _family_of(value: Value) -> Kind:
    """Return the family of a value that is not None."""
    if isinstance(value, str):
        return Kind.TEXT
    return Kind.BYTES if isinstance(value, bytes) else Kind.NUMBERS


def _equal_cells(value: Value) -> list[Cell]:
    """Return the cells of all values that equal this one, as 1, 1.0 and True do. SQLite knows that of the first two."""
    if not isinstance(value, int | float) or is_nan(value):
        return [cell_of(value)]
    cells: list[Cell] = [cell_of(truth) for truth in (False, True) if truth == value]
    if isinstance(value, float) or fits_sqlite(value):
        cells.append(value)
    elif abs(value) <= sys.float_info.max and float(value) == value:
        cells.append(float(value))
    if FIRST_LARGE <= value < END_OF_LARGE:  # where every float is a whole number
        cells.append(cell_of(int(value)))
    return cells


def _ordering(path: IndexedPath, operator: str, value: Value) -> Node:
    family = _family_of(value)
    if family in {kind.family for kind in path.item_kinds}:
        if family not in {kind.family for kind in path.kinds}:
            raise _list_error(path)
        warn_caller(f"the path {path.name!r} has lists in some rows, and `{operator}` is false for those")
    _warn_if_unlike(path, [value])
    if not isinstance(value, int | float):
        return _within(path, family, operator, cell_of(value))
    bound = value if isinstance(value, float) or fits_sqlite(value) else float_bound(operator, value)
    tests = [_within(path, Kind.NUMBERS, operator, bound)]
    if Kind.BOOLS in path.kinds:
        tests.append(_cell_in(path, [cell_of(truth) for truth in (False, True) if _ORDERINGS[operator](truth, value)]))
    if Kind.LARGE_INTEGERS in path.kinds:
        near = min(max(value, FIRST_LARGE - 1), END_OF_LARGE)
        first_above = math.ceil(near) if operator in ("<", ">=") else math.floor(near) + 1
        cut = cell_of(max(first_above, FIRST_LARGE))
        tests.append(_within(path, Kind.LARGE_INTEGERS, "<" if operator in ("<", "<=") else ">=", cut))
    return join("OR", tests)


def _within(path: IndexedPath, kind: Kind, operator: str, bound: Cell) -> Node:
    """Return the test for the cells of one kind that lie on one side of a bound."""
    # The sign keeps SQLite from searching the B-tree by the kind's end, where a BETWEEN has a nearer one.
    cell = Operation("+", (PathCell(path.column),))
    symbol, end = (">=", kind.first) if operator in ("<", "<=") else ("<", kind.end)
    return join("AND", [_cell_is(path, operator, bound), Operation(symbol, (cell, Literal(end)))])


def _cell_is(path: IndexedPath, operator: str, cell: Cell) -> Node:
    return Operation(operator, (PathCell(path.column), Literal(cell)))


def _cell_in(path: IndexedPath, cells: Iterable[Cell]) -> Node:
    """Return the test for some cells. With none, it is still NULL for a row that has no value."""
    if listed := [Literal(cell) for cell in cells]:
        return Operation("IN", (PathCell(path.column), *listed))
    return _cell_is(path, "<", Kind.NUMBERS.first)


def _warn_if_unlike(path: IndexedPath, values: Sequence[Value]) -> None:
    """Warn if no row has a value of the same family as any of these, as when a number is written in quotes."""
    if values and not path.has_any_of(set(map(_family_of, values))) and path.families:
        warn_caller(
            f"the path {path.name!r} has only {kinds_text(path.families)}, which cannot be compared with "
            f"{describe(values[0])}"
        )


def _list_error(path: IndexedPath) -> SchemaError:
    usage = f"write `value IN {path.name}` for the rows that contain a value"
    return SchemaError(f"the path {path.name!r} has lists; {usage}", field=path.name)
