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
from recordfmt.kernel.contract import Integers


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
