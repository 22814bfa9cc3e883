"""An index's column of integers as an array. It comes as one string, far quicker to fetch than a tuple for each row."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from recordfmt.format.index import quote
from recordfmt.index.indexes import Indexes

WINDOW_ROWS = 1 << 16  # bounds that string


def _window(indexes: Indexes, shard: int, name: str, dtype: np.dtype[Any], first: int) -> tuple[Any, Any]:
    """The values of up to WINDOW_ROWS of a shard's rows, and which are NULL. Those read as 0."""
    size, column = min(WINDOW_ROWS, indexes.rows(shard) - first), quote(name)
    # SQLite promises no order within group_concat, so the rows come along.
    selected = f"count(*), group_concat(CASE WHEN {column} IS NOT NULL THEN _row END), group_concat({column})"
    sql = f"SELECT {selected} FROM records WHERE _row >= ? AND _row < ?"
    ((count, rows, cells),) = indexes.ask(shard, sql, [first, first + size])
    try:
        places = np.fromstring(rows or "", np.int64, sep=",") - first
        found = np.fromstring(cells or "", dtype if dtype == np.uint64 else np.int64, sep=",")
    except ValueError:
        raise indexes.malformed(shard) from None
    if count != size or len(found) != len(places):
        raise indexes.malformed(shard)
    values, nulls = np.zeros(size, dtype), np.ones(size, bool)
    values[places], nulls[places] = found, False
    return values, nulls


def integer_windows(indexes: Indexes, shard: int, name: str, dtype: np.dtype[Any]) -> Iterator[tuple[Any, Any]]:
    return (_window(indexes, shard, name, dtype, first) for first in range(0, indexes.rows(shard), WINDOW_ROWS))


def integer_column(indexes: Indexes, shard: int, name: str, dtype: np.dtype[Any]) -> tuple[Any, Any]:
    values, nulls = zip(*integer_windows(indexes, shard, name, dtype), strict=True)
    return np.concatenate(values), np.concatenate(nulls)
