"""What views and samplers ask of a whole column: each row's label or length, and the number of rows for each value."""

import collections
import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.index.column_store import IndexColumn
from recordfmt.index.distinct_values import label_order as label_order
from recordfmt.index.indexed_path import IndexedPath
from recordfmt.index.indexes import Indexes
from recordfmt.index.measures import natural_columns, split_measure
from recordfmt.index.stored_columns import cached_classes
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field

_FEW = 1 << 14  # distinct values


class Labels(NamedTuple):
    """A field's values for some rows, as codes. Row `owners[i]` has the value `values[codes[i]]`.

    Rows count from 0 in the order in which they were asked for. Each owns one code, unless its value is a list.
    """

    values: list[Any]  # distinct and sorted, with NaN and then None last
    codes: Integers
    owners: Integers  # in rising order


def labels(indexes: Indexes, name: str, rows: Integers) -> Labels:
    """Return the values of an indexed field, path or measure for some stored rows, and a list's distinct items."""
    if split_measure(indexes.schema, name)[0]:
        column = IndexColumn.of_length(indexes, natural_columns(indexes, name)[0])
    elif path := indexes.path_named(name):
        return _path_labels(path, rows)
    else:
        column = IndexColumn.of_field(indexes, indexes.indexed(name))
    if column.dtype.kind != "O" and not column.is_list:
        numbers, nulls, _ = column.take(rows)
        return Labels(*_encode_numbers(numbers, nulls), np.arange(len(rows)))
    # Strings get a provisional code as they come, so that only one copy of each is held.
    provisional: dict[object, int] = collections.defaultdict(itertools.count().__next__)
    keys, positions = [], []
    for chunk_positions, chunk in column.pick(rows):
        positions.append(chunk_positions)
        if column.dtype.kind == "O":
            keys.append(np.fromiter(map(provisional.__getitem__, chunk.values), np.int64, len(chunk.values)))
        else:
            keys.append(chunk.values)
    if not keys:
        return Labels([], np.empty(0, np.int64), np.empty(0, np.int64))
    all_keys, owners = np.concatenate(keys), np.concatenate(positions)
    if column.dtype.kind == "O":
        values = sorted(provisional, key=label_order)
        codes = np.argsort([provisional[value] for value in values])[all_keys]
    else:
        values, codes = _encode_numbers(all_keys, np.zeros(len(all_keys), bool))
    order = np.argsort(owners, kind="stable")
    return Labels(values, codes[order], owners[order])


def _path_labels(path: IndexedPath, rows: Integers) -> Labels:
    path.warn_if_empty()
    provisional: dict[object, int] = collections.defaultdict(itertools.count().__next__)
    found, _, owners = path.take(rows)
    assert owners is not None
    keys = np.fromiter(map(provisional.__getitem__, found), np.int64, len(found))
    values = sorted(provisional, key=label_order)
    return Labels(values, np.argsort([provisional[value] for value in values])[keys], owners)


def _encode_numbers(numbers: NDArray[Any], nulls: NDArray[np.bool_]) -> tuple[list[Any], Integers]:
    """Return the sorted distinct values, and each number's place among them."""
    present = ~nulls
    distinct, places = np.unique(numbers[present], return_inverse=True)  # which puts one NaN last
    codes = np.full(len(numbers), len(distinct), np.int64)
    codes[present] = places
    values = distinct.tolist()
    if values and values[-1] != values[-1]:
        values[-1] = math.nan  # a dict finds NaN only as the very same object
    if nulls.any():
        values.append(None)
    return values, codes


def few_counts(indexes: Indexes, name: str) -> dict[Any, int] | None:
    """Return how many stored rows have each value of a field or path or, for a list, contain it.

    SQLite counts each file's along the B-tree, and the records that were deleted or replaced are then taken off. That
    is quicker than reading text or lists with few distinct values. For any other column it returns None, and then
    `stored_classes` is the quicker way, or the one that takes less memory.
    """
    if path := indexes.path_named(name):
        return None if path.has_lists or indexes.catalog.is_edited else _path_counts(indexes, path)
    field = indexes.indexed(name)
    if (field.is_numeric and field.shape is None) or cached_classes(indexes, field) is not None:
        return None
    column = IndexColumn.of_field(indexes, field)
    counts: collections.Counter[Any] = collections.Counter()
    held_rows = 0
    for number, replaced in indexes.holders.replaced_records(field):
        own = column.in_file(number)
        counts.update({_python_value(field, cell): count for cell, count in own.cell_counts(_FEW + 1)})
        if len(counts) > _FEW:
            return None
        nans = len(np.unique(own.nans))
        counts.update({math.nan: nans, None: -nans})  # the index holds NaN as NULL
        for _, chunk in own.pick(replaced) if len(replaced) else ():
            counts.subtract(math.nan if value != value else value for value in chunk.values[~chunk.nulls].tolist())
            counts[None] -= int(chunk.nulls.sum())
        held_rows += indexes.files.records(number) - len(replaced)
    if not column.is_list:
        counts[None] += indexes.catalog.rows - held_rows
    return {value: counts[value] for value in sorted(+counts, key=label_order)}


def _path_counts(indexes: Indexes, path: IndexedPath) -> dict[Any, int] | None:
    column = IndexColumn(indexes.holders, path.column)
    counts: collections.Counter[Any] = collections.Counter()
    for shard in range(len(indexes)):
        found = column.in_file(shard).cell_counts(_FEW + 1)
        for value, (_, count) in zip(path.values_of(cell for cell, _ in found), found, strict=True):
            counts[value] += count
        if max(len(found), len(counts)) > _FEW:
            return None
    path.warn_if_empty()
    return {value: counts[value] for value in sorted(counts, key=label_order)}


def _python_value(field: Field, cell: Any) -> object:
    """Return the value that a cell of the index stands for: it holds a bool as 0 or 1, and a large uint64 as text."""
    if cell is not None and field.type == "bool":
        return bool(cell)
    return int(cell) if cell is not None and field.type == "uint64" else cell
