"""Testing a condition on summaries: in which files may it be true for some row?

SQL has three values, so NOT cannot simply turn the answer round. Each node is asked where it may be true, or where it
may be false. None stands for "anywhere", which is the answer for whatever a summary says nothing about.
"""

import dataclasses
import functools
import operator as operators
from collections.abc import Callable, Iterator

from recordfmt.format.index import PathColumn
from recordfmt.format.path_cells import Kind
from recordfmt.format.summary.bounds import KIND_FLAGS, NANS, NULLS, VALUES
from recordfmt.index.names import Subject
from recordfmt.index.predicate.tree import (
    COMPARISONS,
    MIRRORED,
    ORDERINGS,
    Comparison,
    HasItem,
    HasValue,
    IsNan,
    Length,
    Literal,
    Node,
    Operation,
    PathCell,
    Value,
)
from recordfmt.index.summaries.column import Mask, SummaryColumn
from recordfmt.table.catalog import ROW_ID

# Puts a question to a subject's column, and gives the answer for each fragment.
Ask = Callable[[Subject, Callable[[SummaryColumn], Mask]], Mask]

_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "!=": "=", "IS": "IS NOT", "IS NOT": "IS"}
_AFTER_NUMBERS = sum(KIND_FLAGS.values()) - KIND_FLAGS[Kind.NUMBERS]  # the cells that SQLite sorts after all numbers


def may_be(outcome: bool, node: Node, ask: Ask) -> Mask | None:
    """Return the fragments in which a resolved tree may be true for some row, or in which it may be false."""
    match node:
        case HasValue(field, values) if outcome and field is not ROW_ID:
            return ask(field, lambda column: column.holding(values))
        case Comparison(field, operator, value) if field is not ROW_ID:
            return _comparison(outcome, field, operator, value, ask)
        case IsNan(field) if outcome and field is not ROW_ID:
            return ask(field, lambda column: column.having(NANS))
        case HasItem(items, cells) if outcome:
            return ask(items, lambda column: column.holding(cells))
        case Operation("NOT", (operand,)):
            return may_be(not outcome, operand, ask)
        case Operation("AND" | "OR" as operator, operands):
            masks = (may_be(outcome, operand, ask) for operand in operands)
            return _all_of(masks) if (operator == "AND") == outcome else _any_of(masks)
        case Operation("IN", (Length(subject) | PathCell(subject), *items)) if outcome:
            listed = [item.value for item in items if isinstance(item, Literal) and _fits(subject, item.value)]
            return ask(subject, lambda column: column.holding(listed)) if len(listed) == len(items) else None
        case Operation(operator, (Length(subject) | PathCell(subject), Literal(value))) if operator in COMPARISONS:
            return _comparison(outcome, subject, operator, value, ask) if _fits(subject, value, operator) else None
        case Operation(operator, (Literal() as literal, Length() as length)) if operator in COMPARISONS:
            return may_be(outcome, Operation(MIRRORED[operator], (length, literal)), ask)
    return None


def with_values(node: Node, values: Iterator[Value]) -> Node:
    """Return the tree of a lookup with other values in it, which come in the order of its `?`."""
    if isinstance(node, HasValue):
        return HasValue(node.field, tuple([next(values) for _ in node.values]))
    if isinstance(node, Comparison | Literal):
        return dataclasses.replace(node, value=next(values))
    if isinstance(node, Operation):
        return Operation(node.operator, tuple([with_values(operand, values) for operand in node.operands]))
    return node


def _fits(subject: Subject, value: Value, operator: str = "=") -> bool:
    """Return whether a summary knows how a length or a cell compares with a literal, which SQLite might convert."""
    if value is None:
        return operator in ("IS", "IS NOT")
    return isinstance(value, int | float) or (isinstance(subject, PathColumn) and operator not in ORDERINGS)


def _comparison(outcome: bool, subject: Subject, operator: str, value: Value, ask: Ask) -> Mask | None:
    holding = operator if outcome else _OPPOSITES[operator]  # what must hold of a value that is not None or NaN
    if value is None:
        return ask(subject, lambda column: column.having(NULLS if holding == "IS" else VALUES | NANS))
    if holding in ("=", "IS"):
        return ask(subject, lambda column: column.holding([value]))
    if holding not in ORDERINGS:
        return None
    others = 0 if outcome else NANS  # for which every ordering is false
    if isinstance(subject, PathColumn) and holding[0] == ">":
        others |= _AFTER_NUMBERS
    return ask(subject, lambda column: column.beyond(holding, value) | column.having(others))


def _all_of(masks: Iterator[Mask | None]) -> Mask | None:
    known = [mask for mask in masks if mask is not None]
    return functools.reduce(operators.and_, known) if known else None


def _any_of(masks: Iterator[Mask | None]) -> Mask | None:
    found = None
    for mask in masks:
        if mask is None:
            return None
        found = mask if found is None else found | mask
    return found
