"""What a condition would get wrong if an index held certain values, and the probes that look for those values.

A direct comparison of a field with a value is always exact. A computed expression sees the index's own form of a
value, which only matters in a dataset that has a NaN or a very large uint64. So the data decides what is refused.
"""

from collections.abc import Iterator
from typing import NamedTuple

from recordfmt.errors import ArgumentError
from recordfmt.index.predicate import functions
from recordfmt.index.predicate.direct import conjuncts, direct_tests
from recordfmt.index.predicate.tree import (
    COMPARISONS,
    EQUALITIES,
    Call,
    Case,
    Comparison,
    FieldValue,
    IsNan,
    Length,
    Literal,
    Node,
    Operation,
    walk,
    without_plus,
)
from recordfmt.index.predicate.values import is_inexact, misplaced_value, rounding_caveat
from recordfmt.schema import Field


class Probe(NamedTuple):
    """A condition of its own that finds the rows for which the user's would mislead, and what to say if it does."""

    condition: Node
    message: str
    is_fatal: bool = True  # otherwise the message is a warning


def check_tree(tree: Node) -> list[Probe]:
    """Return the probes for a resolved tree. Raises `ArgumentError` for what would mislead whatever the data is."""
    probes: list[Probe] = []
    computes_with_floats = False
    for node in walk(tree):
        if isinstance(node, Comparison):
            if (stored := misplaced_value(node.field, node.operator, node.value)) is not None:
                message = rounding_caveat(node.field, node.operator, node.value, stored)
                probes.append(Probe(Comparison(node.field, "=", stored), message, is_fatal=False))
        elif isinstance(node, FieldValue) and node.field.type == "uint64":
            name = node.field.name
            message = f"field {name!r} has values from 2^63, with which SQLite cannot compute; compare it directly"
            probes.append(Probe(Comparison(node.field, ">=", 1 << 63), message))
        elif isinstance(node, FieldValue) and node.field.is_float:
            computes_with_floats = True
        elif isinstance(node, Operation) and (node.operator in EQUALITIES or node.operator == "IN"):
            _refuse_inexact_equality(node)
        elif isinstance(node, Call) and functions.is_date_function(node):
            probes += _clock_probes(node)
    if computes_with_floats:
        probes += _nan_probes(tree)
    return list(dict.fromkeys(probes))


def plain_conjuncts(tree: Node) -> list[Node]:
    """Return the parts of an AND that need no probe. A row that fails one is left out, whatever else it holds."""
    return [part for part in conjuncts(tree) if direct_tests(part) is not None and not check_tree(part)]


def _refuse_inexact_equality(comparison: Operation) -> None:
    """Refuse a test such as `abs(score) = 0.1`, where no float32 is 0.1 and the value is not rounded to one."""
    nodes = list(walk(comparison))
    if any(isinstance(node, Call) and node.function == "ROUND" for node in nodes):
        return
    for field in dict.fromkeys(node.field for node in nodes if isinstance(node, FieldValue)):
        for node in nodes:
            if isinstance(node, Literal) and is_inexact(field, node.value):
                raise ArgumentError(
                    f"field {field.name!r} is {field.type}, which holds no exact {node.value!r}, so a computed value "
                    "may miss it; compare the field directly, or use round() or a range"
                )


def _clock_probes(call: Call) -> Iterator[Probe]:
    """Yield probes for stored text, such as 'now', with which a date function would read the clock."""
    for argument, refused in functions.date_arguments(call):
        is_number = isinstance(argument, Length) or (isinstance(argument, FieldValue) and argument.field.is_numeric)
        if not is_number and not isinstance(argument, Literal):
            condition = Operation("IN", (Call("LOWER", (argument,), call.span), *map(Literal, refused)))
            what = f"{call.function.lower()}() of rows that give it {' or '.join(map(repr, refused))}"
            yield Probe(condition, functions.ranks_would_disagree(what))


def _nan_probes(tree: Node) -> Iterator[Probe]:
    """Yield a probe for each float field whose NaN would be taken for NULL, unless the condition asks `isnan` of it."""
    handled = {node.field for node in walk(tree) if isinstance(node, IsNan)}
    for field in _floats_tested_for_null(tree):
        if field not in handled:
            message = (
                f"field {field.name!r} has NaN, which this query would take for NULL; say what is to become of those "
                f"rows with `isnan({field.name})`, or compare the field directly"
            )
            yield Probe(IsNan(field), message)


def _floats_tested_for_null(tree: Node) -> Iterator[Field]:
    """Yield the float fields that are computed with, somewhere inside a node that treats NULL unlike false."""
    waiting = [(tree, False)]
    while waiting:
        node, is_tested = waiting.pop()
        if isinstance(node, FieldValue) and node.field.is_float and is_tested:
            yield node.field
        operands = node.operands
        if isinstance(node, Operation) and node.operator in COMPARISONS:
            # A field that stands alone in a comparison is not computed with, and the compiler decides its NaN.
            operands = tuple(one for one in operands if not isinstance(without_plus(one), FieldValue))
        waiting += [(operand, is_tested or _tells_null_from_false(node)) for operand in operands]


def _tells_null_from_false(node: Node) -> bool:
    if isinstance(node, Operation):
        return node.operator in ("NOT", "NOT LIKE", "NOT GLOB", "!=", "IS", "IS NOT")
    return isinstance(node, Case) or (isinstance(node, Call) and node.function in functions.TESTS_FOR_NULL)
