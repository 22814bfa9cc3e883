"""Reading large chunked values whole, from files that are not memory-mapped.

A scan reads a record's stored bytes at once and then decodes them, so it holds a value twice. Here the chunks are
read a round at a time, as for a lazy handle, and go straight into the result.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.plan.scan import Scan
from recordfmt.format.record import Batch, Record
from recordfmt.format.record.columns import public_column
from recordfmt.io.row_reader import open_rows
from recordfmt.kernel.contract import Column, Integers
from recordfmt.lazy import LazyFile
from recordfmt.lazy.value import LazyField, StoredValue
from recordfmt.schema import Field, Schema
from recordfmt.schema.images import ImageModes


class LargeRowReader:
    """Gives what a scan of these fields gives, and reads the `chunked` ones among them in parts."""

    def __init__(self, opened: OpenCatalog, schema: Schema, images: ImageModes, chunked: list[Field]) -> None:
        self._schema, self._blank = schema, dict.fromkeys(schema.positions)  # which gives a record its order
        self._sources = {field.name: LazyField(opened.shards, field) for field in chunked}
        self._heads = open_rows(opened.shards, chunked, "bytes")
        others = [field for field in schema if field not in chunked]
        self._others = Scan(opened, Schema(others), images, skips_other_values=True) if others else None

    def record(self, row: int) -> Record:
        """Return a stored row."""
        record = self._blank | (self._others.record(row) if self._others else {})
        for name, (value,) in self._values(np.array([row], np.int64)).items():
            if value is not None:
                record[name] = _whole_value(value)
        return record

    def batch(self, rows: Integers) -> Batch:
        """Return some stored rows as a batch."""
        batch = self._blank | (self._others.batch(ReadRequest(rows)) if self._others else {})
        for name, values in self._values(rows).items():
            if (field := self._schema[name]).is_numeric:
                batch[name] = _numeric_column(field, values)
            else:
                batch[name] = [None if value is None else _whole_value(value) for value in values]
        return batch

    def _values(self, rows: Integers) -> dict[str, list[StoredValue | None]]:
        """Return where each chunked field's values lie, or None for a null."""
        found = self._heads.read(rows, self._heads.reader.find_values, heads_only=True)
        return {
            name: [
                None if place is None else StoredValue(self._sources[name], row, place)
                for row, place in zip(rows.tolist(), places, strict=True)
            ]
            for name, places in found.items()
        }


def _whole_value(value: StoredValue) -> NDArray[Any] | bytes:
    if not value.field.is_numeric:
        return LazyFile(value).read()
    array = np.empty(value.shape, value.dtype)
    _fill(array, value)
    return array


def _fill(array: NDArray[Any], value: StoredValue) -> None:
    if array.size:
        value.read_into(array.reshape(value.shape), [(0, 1, size) for size in value.shape])


def _numeric_column(field: Field, values: list[StoredValue | None]) -> object:
    """Return arrays as a column. A null is zeros, and has the size 0 along each varying axis."""
    blank = tuple(max(size, 0) for size in field.shape or ())
    shapes = [blank if value is None else value.shape for value in values]
    offsets = np.cumsum([0, *map(math.prod, shapes)], dtype=np.int64)
    items = np.zeros(offsets[-1], field.dtype)
    for at, value in enumerate(values):
        if value is not None:
            _fill(items[offsets[at] : offsets[at + 1]], value)
    nulls = np.array([value is None for value in values], bool) if field.nullable else None
    if field.varies:
        return public_column(field, Column(items, offsets, np.array(shapes, np.int64).reshape(-1, len(blank)), nulls))
    stacked = items.reshape(len(values), *blank)
    return stacked if nulls is None else public_column(field, Column(stacked, None, None, nulls))
