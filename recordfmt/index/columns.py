"""Whole columns from the indexes: values, counts and lengths."""

import collections
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from recordfmt.format.index import quote
from recordfmt.format.record import masked
from recordfmt.index.indexes import Indexes
from recordfmt.index.integers import integer_column
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field


class Labels(NamedTuple):
    """Row `owners[i]` has the value `values[codes[i]]`. Unless the field is a list, `owners` counts up from 0."""

    values: list[Any]  # distinct and sorted, with NaN and then None last
    codes: Integers
    owners: Integers


def _by_shard(indexes: Indexes, rows: Integers) -> Iterator[tuple[int, Integers, Integers]]:
    """Each shard that has some of the rows, where they are among `rows`, and where in the shard."""
    order = np.argsort(rows, kind="stable")
    bounds = np.searchsorted(rows[order], indexes.starts)
    for shard in np.flatnonzero(np.diff(bounds)).tolist():
        places = order[bounds[shard] : bounds[shard + 1]]
        yield shard, places, rows[places] - indexes.starts[shard]


def _value(field: Field, cell: Any) -> Any:
    return cell if cell is None else {"bool": bool, "uint64": int}.get(field.type, lambda same: same)(cell)


def label_order(value: Any) -> tuple[int, Any]:
    """Return the key that sorts a field's values with NaN and then None last."""
    return (2, 0) if value is None else (1, 0) if value != value else (0, value)


def _nan_rows(indexes: Indexes, shard: int, field: Field) -> list[int]:
    if "float" not in field.type:
        return []
    position = indexes.schema.positions[field.name]
    return [row for (row,) in indexes.ask(shard, "SELECT DISTINCT _row FROM nans WHERE field = ?", [position])]


def _whole_column(indexes: Indexes, shard: int, column: str) -> list[Any]:
    cells = [cell for (cell,) in indexes.ask(shard, f"SELECT {quote(column)} FROM records ORDER BY _row")]
    if len(cells) != indexes.rows(shard):
        raise indexes.malformed(shard)
    return cells


def _integers(indexes: Indexes, column: str, dtype: np.dtype[Any], rows: Integers) -> tuple[Any, Any]:
    """These rows' values, and which are NULL."""
    values, nulls = np.empty(len(rows), dtype), np.empty(len(rows), bool)
    for shard, places, local in _by_shard(indexes, rows):
        values[places], nulls[places] = (whole[local] for whole in integer_column(indexes, shard, column, dtype))
    return values, nulls


def _integer_labels(indexes: Indexes, field: Field, rows: Integers) -> Labels:
    values, nulls = _integers(indexes, indexes.layout.columns[field.name], field.dtype, rows)
    distinct, places = np.unique(values[~nulls], return_inverse=True)
    codes = np.full(len(rows), len(distinct), np.int64)
    codes[~nulls] = places
    return Labels([*distinct.tolist(), *[None] * bool(nulls.any())], codes, np.arange(len(rows)))


def labels(indexes: Indexes, name: str, rows: Integers) -> Labels:
    """Of a list, each distinct item of each row."""
    field = indexes.indexed(name)
    if field.is_scalar and field.dtype.kind in "biu":
        return _integer_labels(indexes, field, rows)
    known: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
    codes, owners = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for shard, places, local in _by_shard(indexes, rows):
        if field.shape is None:
            cells = _whole_column(indexes, shard, indexes.layout.columns[name])
            for row in _nan_rows(indexes, shard, field):
                cells[row] = math.nan  # one object, so that it is one key
            picked = local
        else:
            table = quote(indexes.layout.items_table(field))
            items = indexes.ask(shard, f"SELECT DISTINCT _row, value FROM {table} ORDER BY _row")
            cells = [math.nan if cell is None else cell for _, cell in items]
            holders = np.array([row for row, _ in items], np.int64)
            firsts = np.searchsorted(holders, local)
            sizes = np.searchsorted(holders, local, side="right") - firsts
            picked = np.repeat(firsts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum())
            places = np.repeat(places, sizes)
        codes.append(np.fromiter(map(known.__getitem__, map(cells.__getitem__, picked.tolist())), np.int64))
        owners.append(places)
    values = [_value(field, cell) for cell in known]
    ranked = sorted(range(len(values)), key=lambda code: label_order(values[code]))
    all_owners = np.concatenate(owners)
    order = np.argsort(all_owners, kind="stable")
    return Labels(
        [values[code] for code in ranked], np.argsort(ranked)[np.concatenate(codes)[order]], all_owners[order]
    )


def counts_of_all_rows(indexes: Indexes, name: str) -> dict[Any, int]:
    field, layout = indexes.indexed(name), indexes.layout
    if field.shape is None:
        sql = f"SELECT {quote(layout.columns[name])}, count(*) FROM records GROUP BY 1"
    else:
        sql = f"SELECT value, count(DISTINCT _row) FROM {quote(layout.items_table(field))} GROUP BY 1"
    counts: collections.Counter[Any] = collections.Counter()
    for shard in range(len(indexes)):
        counts.update({_value(field, cell): count for cell, count in indexes.ask(shard, sql)})
        nans = len(_nan_rows(indexes, shard, field))
        counts.update({math.nan: nans, None: -nans})
    return {value: counts[value] for value in sorted(+counts, key=label_order)}


def lengths(indexes: Indexes, name: str, rows: Integers) -> Any:
    columns = indexes.length_columns(name)
    field = columns[0].field
    if len(columns) > 1 and field.type == "image":
        columns = columns[1:]  # not the file's size
    values, nulls = zip(*(_integers(indexes, column.name, np.dtype(np.int64), rows) for column in columns), strict=True)
    sizes = np.stack(values, axis=1) if len(columns) > 1 else values[0]
    return masked(sizes, nulls[0]) if field.nullable else sizes
