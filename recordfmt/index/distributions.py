"""Indexed values and lengths, in chunks for histograms."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from recordfmt.format.index import LengthColumn, quote
from recordfmt.index.histograms import MOST_BARS, Chunk, Histogram
from recordfmt.index.indexes import Indexes
from recordfmt.index.integers import integer_windows
from recordfmt.schema import Field

_MOST_CLASSES = 200  # a bin's code is a byte
_CHUNK_ROWS = 8192


def value_histogram(field: Field, is_class: bool) -> Histogram:
    dtype = field.dtype if field.is_numeric else np.dtype(object)
    return Histogram(dtype, is_class or field.shape is not None, _MOST_CLASSES if is_class else MOST_BARS)


def measure_of(column: LengthColumn) -> str:
    """One of len, len2, len3 and so on, height and width."""
    return column.name.split("_")[1]


def _windows(indexes: Indexes) -> Iterator[tuple[int, int, int]]:
    for shard in range(len(indexes)):
        size = indexes.rows(shard)
        yield from ((shard, first, min(first + _CHUNK_ROWS, size)) for first in range(0, size, _CHUNK_ROWS))


def _array(cells: list[Any], dtype: np.dtype[Any]) -> Chunk:
    values = np.array(cells, object)
    nulls = np.equal(values, np.array(None))
    if dtype.kind != "O":
        values[nulls] = 0
    return Chunk(values.astype(dtype), nulls)


def indexed_lengths(indexes: Indexes, column: LengthColumn) -> Iterator[Chunk]:
    return _indexed_column(indexes, column.name, np.dtype(np.int64), None)


def indexed_values(indexes: Indexes, field: Field) -> Iterator[Chunk]:
    """Of a list, each distinct item of each row."""
    dtype = field.dtype if field.is_numeric else np.dtype(object)
    if field.shape is None:
        position = indexes.schema.positions[field.name] if "float" in field.type else None
        yield from _indexed_column(indexes, indexes.layout.columns[field.name], dtype, position)
        return
    table = quote(indexes.layout.items_table(field))
    for shard in range(len(indexes)):
        # Items lie in the order of their rows, so a row's may go on in the next chunk.
        after, counted = 0, set[Any]()
        sql = f"SELECT rowid, _row, value FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT {_CHUNK_ROWS}"
        while found := indexes.ask(shard, sql, [after]):
            pairs = [pair for pair in dict.fromkeys(item[1:] for item in found) if pair not in counted]
            after, counted = found[-1][0], {pair for pair in (*counted, *pairs) if pair[0] == found[-1][1]}
            values = np.array([math.nan if value is None else value for _, value in pairs], object).astype(dtype)
            owners = np.array([row for row, _ in pairs], np.int64) + indexes.starts[shard]
            yield Chunk(values, np.zeros(len(values), bool), owners)


def _indexed_column(indexes: Indexes, name: str, dtype: np.dtype[Any], floats: int | None) -> Iterator[Chunk]:
    """`floats` is the position of a field that may have NaN, which an index holds as NULL."""
    if dtype.kind in "biu":
        for shard in range(len(indexes)):
            yield from (Chunk(*window) for window in integer_windows(indexes, shard, name, dtype))
        return
    sql = f"SELECT {quote(name)} FROM records WHERE _row >= ? AND _row < ? ORDER BY _row"
    for shard, first, end in _windows(indexes):
        chunk = _array([cell for (cell,) in indexes.ask(shard, sql, [first, end])], dtype)
        if len(chunk.values) != end - first:
            raise indexes.malformed(shard)
        if floats is not None and chunk.nulls.any():
            nans = "SELECT _row - ?2 FROM nans WHERE field = ?1 AND _row >= ?2 AND _row < ?3"
            rows = [row for (row,) in indexes.ask(shard, nans, [floats, first, end])]
            chunk.values[rows], chunk.nulls[rows] = math.nan, False
        yield chunk
