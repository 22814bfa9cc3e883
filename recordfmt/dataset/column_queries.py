"""`Dataset.counts` and `Dataset.lengths`, which hold nothing as long as the view but their results."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset import index_queries, view_columns
from recordfmt.dataset.plan.node import Node
from recordfmt.format.record import masked
from recordfmt.index.few_counts import few_counts
from recordfmt.index.measures import natural_columns


def counts(node: Node, name: str) -> dict[Any, int]:
    """Return the result of `Dataset.counts`."""
    properties = node.properties
    if properties.is_whole and len(properties.catalogs) == 1 and not index_queries.measure_in(node, name)[0]:
        found = few_counts(properties.catalogs[0].indexes, name)
        if found is None:
            found = view_columns.classes(node, name, check_maps=False).counts()
        if properties.is_mapped:
            index_queries.warn_if_replaced(node, name, "value", np.arange(0))
        return found
    return view_columns.classes(node, name).counts()


def lengths(node: Node, name: str) -> NDArray[Any]:
    """Return the result of `Dataset.lengths`."""
    columns, length = view_columns.sizes(node, name), node.properties.length
    is_nullable = any(natural_columns(one.indexes, name)[0].field.nullable for one in node.properties.catalogs)
    found = np.empty((length, len(columns)), np.float64 if columns[0].dtype.kind == "f" else np.int64)
    nulls = np.zeros(length if is_nullable else 0, bool)
    for axis, column in enumerate(columns):
        done = 0
        for chunk in column.chunks():
            found[done : done + len(chunk.values), axis] = chunk.values
            if is_nullable:
                nulls[done : done + len(chunk.values)] = chunk.nulls
            done += len(chunk.values)
    sizes = found if len(columns) > 1 else found.reshape(length)
    return masked(sizes, nulls) if is_nullable else sizes
