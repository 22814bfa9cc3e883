"""Counting the items of a list or the values at a path along the B-trees, which is quicker than reading them."""

import collections
import itertools
import math
from typing import Any

from recordfmt.index.column_store import IndexColumn
from recordfmt.index.distinct_values import label_order
from recordfmt.index.indexed_path import IndexedPath
from recordfmt.index.indexes import Indexes
from recordfmt.index.stored_columns import cached_classes
from recordfmt.schema import Field

FEW_VALUES = 1 << 14


def few_counts(indexes: Indexes, name: str) -> dict[Any, int] | None:
    """Return how many stored rows contain each item of a list field, or have each value at a path.

    It returns None where `stored_classes` is the better way: for any other field, or for many distinct values.
    """
    if path := indexes.path_named(name):
        return None if indexes.catalog.is_edited or path.has_lists else _path_counts(indexes, path)
    field = indexes.indexed(name)
    is_read_quickly = field.shape is None or cached_classes(indexes, field) is not None
    return None if is_read_quickly else _item_counts(indexes, field)


def _item_counts(indexes: Indexes, field: Field) -> dict[Any, int] | None:
    """Count each file's lists, and take off those that were deleted or replaced."""
    column = IndexColumn.of_field(indexes, field)
    counts: collections.Counter[Any] = collections.Counter()
    for number, replaced in column.ahead(indexes.holders.replaced_records(field), lambda step: step[0]):
        own = column.in_file(number)
        counts.update({_item_in(field, cell): count for cell, count in own.cell_counts(FEW_VALUES + 1)})
        if len(counts) > FEW_VALUES:
            return None
        for _, chunk in itertools.chain.from_iterable(map(own.pick, replaced.chunks())):
            counts.subtract(math.nan if value != value else value for value in chunk.values.tolist())
    return {value: counts[value] for value in sorted(+counts, key=label_order)}


def _path_counts(indexes: Indexes, path: IndexedPath) -> dict[Any, int] | None:
    column = IndexColumn(indexes.holders, path.column)
    counts: collections.Counter[Any] = collections.Counter()
    for shard in column.ahead(range(len(indexes)), lambda shard: shard):
        found = column.in_file(shard).cell_counts(FEW_VALUES + 1)
        for value, (_, count) in zip(path.values_of(cell for cell, _ in found), found, strict=True):
            counts[value] += count
        if max(len(found), len(counts)) > FEW_VALUES:
            return None
    path.warn_if_empty()
    return {value: counts[value] for value in sorted(counts, key=label_order)}


def _item_in(field: Field, cell: Any) -> object:
    """Return the item that a cell stands for. An index holds NaN as NULL, a bool as 0 or 1, a large uint64 as text."""
    if cell is None:
        return math.nan
    return bool(cell) if field.type == "bool" else int(cell) if field.type == "uint64" else cell
