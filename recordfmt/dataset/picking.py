"""The plans of slices, `subset`, `shuffle`, `shard` and `where`. `split` has a module of its own.

Each function gives `pick` a call of itself, so that the view can be made again of another version (plan/replay.py).
"""

import operator
import pickle
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np

from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.pick import pick
from recordfmt.dataset.rows import RowNumbers, many_rows, sliced_rows
from recordfmt.dataset.selectors import RowList, RowRange, Shuffle


def sliced(key: slice, node: Node) -> Node:
    """Return the plan of `ds[key]`."""
    rows = sliced_rows(key, node.properties.length)
    plain = slice(*(None if bound is None else operator.index(bound) for bound in (key.start, key.stop, key.step)))
    return pick(node, RowRange(rows), partial(sliced, plain))


def listed(rows: RowNumbers, node: Node) -> Node:
    """Return the plan of `Dataset.subset`."""
    checked = many_rows(rows, node.properties.length)
    return pick(node, RowList(checked), partial(listed, checked))


def shuffled(seed: int, epoch: int, node: Node) -> Node:
    """Return the plan of `Dataset.shuffle`."""
    order = Shuffle(node.properties.length, seed, epoch, partitions=node.properties.partitions)
    return pick(node, order, partial(shuffled, seed, epoch))


def partitioned(count: int, number: int, node: Node) -> Node:
    """Return the plan of `Dataset.shard`."""
    rows, name = range(node.properties.length)[number::count], f"/{number} of {count}" if count > 1 else ""
    return pick(node, RowRange(rows), partial(partitioned, count, number), name)


def matching(sql: str | None, parameters: object, equals: Mapping[str, object], node: Node) -> Node:
    """Return the plan of `Dataset.where`."""
    from recordfmt.dataset.filtering import matching_rows

    if isinstance(parameters, Iterator):
        parameters = list(parameters)
    rows = matching_rows(node, sql, parameters, equals)
    try:  # a copy, since the caller may change its lists, and one that cannot keep the view from being pickled
        condition = pickle.dumps((sql, parameters, equals))
    except (pickle.PicklingError, TypeError, AttributeError, RuntimeError):
        return pick(node, rows, partial(listed, rows.many(np.arange(len(rows)))))
    return pick(node, rows, partial(_matching_again, condition))


def searched(name: str, text: str, node: Node) -> Node:
    """Return the plan of `Dataset.search`."""
    from recordfmt.dataset.searching import rows_with_words

    return pick(node, rows_with_words(node, name, text), partial(searched, name, text))


def _matching_again(condition: bytes, node: Node) -> Node:
    sql, parameters, equals = pickle.loads(condition)
    return matching(sql, parameters, equals, node)
