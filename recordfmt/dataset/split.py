"""`Dataset.split`: sharing rows out among views, as spec/order.md lays down."""

import itertools
import math
import numbers
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.pick import Pick, pick
from recordfmt.dataset.rows import chunks
from recordfmt.dataset.selectors import RowRange, Shuffle, rising_rows
from recordfmt.errors import ArgumentError
from recordfmt.format.order import apportion


def split(node: Node, fractions: Sequence[float], seed: int, shuffle: bool, by: str | None) -> list[Node]:
    """Return the plan of each part. The arguments are those of `Dataset.split`."""
    length = node.properties.length
    shares = _shares(fractions, length)
    may_leak = any(one.stride < one.size and (by is None or by != one.by) for one in node.properties.windows)
    if may_leak and (shuffle or not _is_in_series_order(node)):
        raise ArgumentError(
            "a random split of overlapping windows would put the same rows on both sides; split first, with "
            "shuffle=False or `by`, and then make each part's windows"
        )
    if by is not None:
        return _split_groups(node, shares, seed, shuffle, by)
    ordered = _in_random_order(seed, node) if shuffle else node
    return _split_in_order(ordered, shares)


def has_split(node: Node) -> bool:
    """Return whether a plan's rows come from a part that `split` gave."""
    remakes = [remake for step in node.steps if isinstance(step, Pick) for remake in step.remakes]
    is_part = any(isinstance(one, partial) and one.func in (_part, _part_of_groups) for one in remakes)
    return is_part or any(map(has_split, node.children))


def _in_random_order(seed: int, node: Node) -> Node:
    return pick(node, Shuffle(node.properties.length, seed, 0, "split"), partial(_in_random_order, seed))


def _split_in_order(node: Node, shares: list[float]) -> list[Node]:
    bounds = itertools.pairwise(itertools.accumulate(apportion(node.properties.length, shares), initial=0))
    return [pick(node, RowRange(range(*pair)), partial(_part, shares, number)) for number, pair in enumerate(bounds)]


def _part(shares: list[float], number: int, node: Node) -> Node:
    return _split_in_order(node, shares)[number]


def _is_in_series_order(node: Node) -> bool:
    """Return whether windows come in the order of the series that they were made of."""
    from recordfmt.dataset.plan.window import places_of_windows

    pairs = chunks(node.properties.length - 1)
    return all((places_of_windows(node, rows) <= places_of_windows(node, rows + 1)).all() for rows in pairs)


def _shares(fractions: Any, length: int) -> list[float]:
    """Return the fractions as a list, after checking them."""
    shares = list(fractions) if isinstance(fractions, list | tuple) or np.ndim(fractions) == 1 else []
    if shares and all(isinstance(share, numbers.Real) and float(share) >= 0 for share in shares):
        are_counts = all(isinstance(share, numbers.Integral) for share in shares) and sum(shares) == length > 0
        if are_counts or math.isclose(sum(shares), 1, abs_tol=1e-6):
            return shares
    raise ArgumentError(f"split needs fractions that sum to 1, or counts that sum to {length}, not {fractions!r}")


def _split_groups(node: Node, shares: list[float], seed: int, shuffle: bool, by: str) -> list[Node]:
    """Return parts that are made of whole groups, each of the rows with one value of the field `by`."""
    from recordfmt.dataset.group_split import rows_of_parts

    remake = partial(_part_of_groups, shares, seed, shuffle, by)
    parts = rows_of_parts(node, shares, seed, shuffle, by)
    return [pick(node, rising_rows(rows), partial(remake, number)) for number, rows in enumerate(parts)]


def _part_of_groups(shares: list[float], seed: int, shuffle: bool, by: str, number: int, node: Node) -> Node:
    return _split_groups(node, shares, seed, shuffle, by)[number]
