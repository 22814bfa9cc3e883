"""Spelling out SQL's shorthands, so that conditions that mean the same are made of the same comparisons.

A normalized tree has no BETWEEN, no NOT IN, no comparison of rows and no parentheses around one expression. The
list of an IN holds only values.
"""

import dataclasses
import itertools

from recordfmt.errors import ArgumentError
from recordfmt.index.predicate.tree import (
    ARITHMETIC,
    COMPARISONS,
    ORDERINGS,
    Call,
    Case,
    Cast,
    Clauses,
    Group,
    Literal,
    Node,
    Operation,
    Parameter,
    SqlMistake,
    join,
    start_of,
    walk,
)

_SYMBOLS = ("=", "!=", *ORDERINGS)
_LARGEST_REPEATED = 10_000  # operators and calls


def normalize(node: Node) -> Node:
    """Return a parsed tree in its normal form. Raises `ArgumentError` where it was surely meant as Python."""
    if isinstance(node, Operation):
        _refuse_python_habits(node)
        return _operation(node)
    if isinstance(node, Group) and len(node.operands) == 1:
        return normalize(node.operands[0])
    if isinstance(node, Group | Call | Cast | Case | Clauses):
        operands = tuple([normalize(operand) for operand in node.operands])
        if isinstance(node, Case):  # the conditions of `CASE x WHEN` each have x in them
            for condition in operands[:-1:2]:
                _check_repeatable(condition)
        return dataclasses.replace(node, operands=operands)
    return node


def _operation(node: Operation) -> Node:
    operator = node.operator
    if operator in ("NOT IN", "NOT BETWEEN"):
        return Operation("NOT", (_operation(Operation(operator.removeprefix("NOT "), node.operands)),))
    if operator == "IN" and isinstance(node.operands[1], Group):
        return _membership(normalize(node.operands[0]), _list_items(node.operands[1]))
    operands = [normalize(operand) for operand in _run_operands(node)]
    if operator in ("AND", "OR"):
        return join(operator, operands)
    if operator == "BETWEEN":
        subject, low, high = operands
        _check_repeatable(subject)
        return join("AND", [_comparison(">=", subject, low), _comparison("<=", subject, high)])
    if operator in COMPARISONS:
        return _comparison(operator, *operands)
    return Operation(operator, tuple(operands))


def _run_operands(node: Operation) -> list[Node]:
    """Return an operation's operands. All of a run such as `a + b + c` come together, to keep the tree flat."""
    operands = list(reversed(node.operands))
    if node.operator in (*ARITHMETIC, "||") and len(operands) == 2:
        while (
            isinstance(left := operands[-1], Operation) and left.operator == node.operator and len(left.operands) == 2
        ):
            operands[-1:] = reversed(left.operands)
    return operands[::-1]


def _list_items(group: Group) -> list[Node]:
    """Return the normalized items of the list after IN, which may be written as `(VALUES (1), (2))`."""
    items = list(group.operands)
    if items and isinstance(items[0], Call) and items[0].function == "VALUES":
        items[0] = Group(items[0].operands)
    return [normalize(item) for item in items]


def _membership(subject: Node, items: list[Node]) -> Node:
    """Return `subject IN (items)`, with an equality of its own for each item that is more than a value."""
    # An item's collation would count in an equality, and does not in a list.
    if any(isinstance(item, Operation) and item.operator == "COLLATE" for item in items):
        return Operation("IN", (subject, Group(tuple(items))))
    values = tuple(item for item in items if isinstance(item, Literal | Parameter))
    tests = [_comparison("=", subject, _listed(item)) for item in items if not isinstance(item, Literal | Parameter)]
    if tests:
        _check_repeatable(subject)
    if values or not tests:
        tests.append(Operation("IN", (subject, Group(values))))
    return join("OR", tests)


def _listed(item: Node) -> Node:
    """Return an item of a list as an operand of =. SQLite defines `a IN (b)` as `a = +b`, which converts no text."""
    return item if isinstance(item, Group) else Operation("+", (item,))


def _comparison(operator: str, left: Node, right: Node) -> Node:
    """Return a comparison. One of two rows, such as `(a, b) < (1, 2)`, becomes comparisons of their items."""
    if not (isinstance(left, Group) and isinstance(right, Group) and len(left.operands) == len(right.operands) > 1):
        return Operation(operator, (left, right))
    pairs = list(zip(left.operands, right.operands, strict=True))
    if operator not in ORDERINGS:
        return join("AND" if operator in ("=", "IS") else "OR", [Operation(operator, pair) for pair in pairs])
    _check_repeatable(Group((left, right)))
    result: Node = Operation(operator, pairs.pop())
    for pair in reversed(pairs):
        tied = join("AND", [Operation("=", pair), result])
        result = join("OR", [Operation(operator.removesuffix("="), pair), tied])
    return result


def _check_repeatable(node: Node) -> None:
    """Refuse to repeat a huge operand. Shorthands inside shorthands would double the tree again and again."""
    if sum(1 for inner in walk(node) if inner.operands) > _LARGEST_REPEATED:
        raise ArgumentError("the query is nested too deeply")


def _refuse_python_habits(node: Operation) -> None:
    """Refuse `1 < x < 2`, `x > 1 & y > 2` and `x = 1 OR 2`, which are valid SQL with another meaning."""
    if _is_symbol_comparison(node) and any(map(_is_symbol_comparison, node.operands)):
        raise SqlMistake(
            "in SQL comparisons do not chain, and & and | work on bits; write AND, OR or BETWEEN", start_of(node)
        )
    if node.operator not in ("AND", "OR"):
        return
    for before, after in itertools.pairwise(node.operands):
        while isinstance(before, Operation) and before.operator in ("AND", "NOT"):
            before = before.operands[-1]
        while isinstance(after, Operation) and after.operator == "AND":
            after = after.operands[0]
        compares_with_value = _is_symbol_comparison(before) and isinstance(before.operands[1], Literal | Parameter)
        # A parameter or a truth value may stand alone, to switch a condition off.
        if compares_with_value and isinstance(after, Literal) and not isinstance(after.value, bool):
            message = "a value alone after OR or AND is compared with nothing; write `x IN (1, 2)`, or NOT IN"
            raise SqlMistake(message, start_of(after))


def _is_symbol_comparison(node: Node) -> bool:
    return isinstance(node, Operation) and node.operator in _SYMBOLS
