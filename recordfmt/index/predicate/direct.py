"""The parts of a resolved tree that compute nothing, and which of them a B-tree can answer.

A *direct* condition only compares fields, measures and paths with values, and joins such tests by AND, OR and NOT. It
cannot fail on any row, so its parts may be evaluated in any order and by any means.
"""

from collections.abc import Hashable
from typing import NamedTuple

from recordfmt.index.names import Subject, is_list
from recordfmt.index.predicate.tree import (
    COMPARISONS,
    MIRRORED,
    Comparison,
    HasItem,
    HasValue,
    IsNan,
    Keyword,
    Length,
    Literal,
    Node,
    Operation,
    PathCell,
    Value,
    join,
    subject_read_by,
    walk,
    without_plus,
)


class DirectTest(NamedTuple):
    """A test of one field, measure or path, however the tree spells it."""

    subject: Subject
    operator: str  # one of COMPARISONS, with the subject on its left; or else "IN" or "ISNAN"
    values: tuple[Value, ...]


def direct_test(node: Node) -> DirectTest | None:
    """Return the test that a node is, or None if it is anything else."""
    match node:
        case Comparison(field, operator, value):
            return DirectTest(field, operator, (value,))
        case HasValue(field, values):
            return DirectTest(field, "IN", values)
        case IsNan(field):
            return DirectTest(field, "ISNAN", ())
        case HasItem(column, cells):
            return DirectTest(column, "IN", cells)
        case Operation(operator, (Literal(value), Length(column))) if operator in COMPARISONS:
            return DirectTest(column, MIRRORED[operator], (value,))
        case Operation(operator, (first, *others)) if operator in (*COMPARISONS, "IN"):
            values = tuple([other.value for other in others if isinstance(other, Literal)])
            if isinstance(bare := without_plus(first), Length | PathCell) and len(values) == len(others):
                return DirectTest(bare.column, operator, values)
    return None


def inner_conditions(node: Node) -> tuple[Node, ...]:
    """Return the conditions under an AND, OR, NOT, IS TRUE or the like. Any other node has none."""
    match node:
        case Operation("AND" | "OR" | "NOT", operands):
            return operands
        case Operation("IS" | "IS NOT", (condition, Keyword())):
            return (condition,)
    return ()


def direct_tests(tree: Node) -> list[DirectTest] | None:
    """Return all tests of a direct condition, or None if it is not direct."""
    tests, waiting = [], [tree]
    while waiting:
        node = waiting.pop()
        if inner := inner_conditions(node):
            waiting += inner
        elif test := direct_test(node):
            tests.append(test)
        else:
            return None
    return tests


def conjuncts(node: Node) -> list[Node]:
    """Return the conditions that must all hold for this one to."""
    if isinstance(node, Operation) and node.operator == "AND":
        return [inner for operand in node.operands for inner in conjuncts(operand)]
    return [node]


def subjects_read(tree: Node) -> frozenset[Subject]:
    """Return the fields, measures and paths that a tree reads, with `ROW_ID` if it reads that."""
    return frozenset([subject for subject in map(subject_read_by, walk(tree)) if subject is not None])


def can_use_b_tree(node: Node) -> bool:
    """Return whether SQLite can find the rows that meet a condition without looking at every row."""
    match node:
        case Operation("AND", operands):
            return any(map(can_use_b_tree, operands))
        case Operation("OR", operands):
            return all(map(can_use_b_tree, operands))
        case Comparison(_, operator) | Operation(operator, (PathCell(), *_)):
            return operator not in ("!=", "IS NOT")
    return isinstance(node, HasValue | IsNan | HasItem)


class Search(NamedTuple):
    """A condition in two parts, of which the first can be answered from B-trees at a cost like that of its matches."""

    driver: Node
    rest: Node | None  # what its matches must meet too


def b_tree_searches(tree: Node) -> list[Search]:
    """Return the ways to start on a condition with B-trees. Those that begin with an equality come first."""
    parts = conjuncts(tree)
    groups: dict[Hashable, list[int]] = {}  # the two ends of a range are one search
    for number, part in enumerate(parts):
        if (tests := direct_tests(part)) is not None:
            is_one_column = len(tests) == 1 and not is_list(tests[0].subject)
            groups.setdefault(tests[0].subject if is_one_column else number, []).append(number)
    searches = []
    for numbers in map(set, groups.values()):
        driver = join("AND", [part for number, part in enumerate(parts) if number in numbers])
        if can_use_b_tree(driver):
            others = [part for number, part in enumerate(parts) if number not in numbers]
            searches.append(Search(driver, join("AND", others) if others else None))
    return sorted(searches, key=lambda search: not _is_equality(search.driver))


def _is_equality(condition: Node) -> bool:
    return all(test.operator in ("=", "IS", "IN") for test in direct_tests(condition) or ())
