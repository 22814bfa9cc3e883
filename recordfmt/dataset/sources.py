"""The *sources* of a plan: the datasets of the list that was given to a loader or to `rf.open`."""

import itertools

import numpy as np

from recordfmt.dataset.plan.concat import Concat
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.pick import pick
from recordfmt.dataset.selectors import RowRange
from recordfmt.kernel.contract import Integers


def source_numbers(plan: Node, rows: Integers) -> Integers:
    """Return the number of each row's source. A row that is made of several, such as a pack, has that of its first."""
    lengths = plan.properties.member_lengths
    if lengths is None:
        rows, lengths = plan.stored_rows(rows), _stored_lengths(_list_below(plan))
    return np.asarray(np.searchsorted(np.cumsum(lengths), rows, side="right"), np.int64)


def dataset_sources(node: Node) -> list[int]:
    """Return the number of each stored dataset's source, in the order of `properties.snapshots`."""
    if isinstance(node, Concat):
        return [number for number, member in enumerate(node.children) for _ in member.properties.snapshots]
    return dataset_sources(node.children[0]) if node.children else list(range(len(node.properties.snapshots)))


def source_plans(plan: Node) -> list[Node]:
    """Return each source by itself, with the maps over the list. They must all be whole: see `member_lengths`."""
    lengths = plan.properties.member_lengths
    assert lengths is not None
    if isinstance(plan, Concat):
        return list(plan.children)
    if isinstance(_list_below(plan), Concat):
        return [plan.with_children([source]) for source in source_plans(plan.children[0])]
    bounds = itertools.accumulate(lengths, initial=0)
    return [pick(plan, RowRange(range(first, end))) for first, end in itertools.pairwise(bounds)]


def _list_below(node: Node) -> Node:
    """Return the topmost node that lays datasets end to end: a loader's list, or else the scan."""
    while node.children and not isinstance(node, Concat):
        node = node.children[0]
    return node


def _stored_lengths(node: Node) -> tuple[int, ...]:
    if isinstance(node, Concat):
        return tuple(member.properties.stored_length for member in node.children)
    return tuple(snapshot.manifest.rows for snapshot in node.properties.snapshots)
