"""Fit features to their fields, an example at a time or as whole columns. Both ways give the same values."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.convert.source import BatchColumn
from recordfmt.kernel.contract import FeatureColumn, Integers
from recordfmt.ragged import Ragged
from recordfmt.schema import Field


def field_value(values: list[bytes] | NDArray[Any], field: Field) -> object:
    """Return a feature's list as the single value, list or array that its field holds, or raise `ValueError`."""
    items: Any = _decoded(values, field)
    if field.type == "msgpack":
        return items
    if field.shape is None:
        if len(items) == 1:
            return items[0]
        if len(items) == 0 and field.nullable:
            return None
        raise ValueError(f"got {len(items):,} values")
    if len(items) == 0:
        return []
    return items if isinstance(items, list) else items.reshape(field.shape)


def field_column(feature: FeatureColumn | None, field: Field, rows: int) -> BatchColumn:
    """Return a feature of some examples as its field's column, with None where it is absent, or raise `ValueError`."""
    column: list[object] = [None] * rows
    if feature is None:
        return column
    values = [] if feature.values is None else feature.values
    if isinstance(values, np.ndarray):
        if field.is_numeric and (numbers := _numeric_column(feature, values, field, rows)) is not None:
            return numbers
    elif field.shape is None and field.type != "msgpack" and len(feature.rows) == rows and (feature.lengths == 1).all():
        return _decoded(values, field)
    start = 0
    for row, length in zip(feature.rows.tolist(), feature.lengths.tolist(), strict=True):
        column[row] = field_value(values[start : start + length], field)
        start += length
    return column


def _decoded(values: list[bytes] | NDArray[Any], field: Field) -> list[Any] | NDArray[Any]:
    return list(map(bytes.decode, values)) if isinstance(values, list) and field.type == "string" else values


def _numeric_column(feature: FeatureColumn, values: NDArray[Any], field: Field, rows: int) -> BatchColumn | None:
    """Return a column that the writer takes with no work for each row, or None if a list does not fit the shape."""
    shape, present, lengths = field.shape or (), feature.rows, feature.lengths
    unit = math.prod(size for size in shape if size != -1)
    takes_empty_lists = shape[:1] == (-1,)
    if shape.count(-1) == 1 and unit and not (lengths % unit).any() and (takes_empty_lists or lengths.all()):
        return _ragged(values, present, lengths, shape, unit, rows)
    if field.is_scalar and field.nullable:  # an empty list is None
        present, lengths = present[lengths > 0], lengths[lengths > 0]
    if field.varies or (lengths != unit).any():
        return None
    stacked = values.reshape(len(present), *shape)
    if len(present) == rows:
        return stacked
    masked = np.ma.MaskedArray(np.zeros((rows, *shape), values.dtype), mask=True)
    masked[present] = stacked
    return masked


def _ragged(
    values: NDArray[Any], present: Integers, lengths: Integers, shape: tuple[int, ...], unit: int, rows: int
) -> Ragged:
    """Return lists as a column of a shape with one -1. `unit` is the product of the shape's other sizes."""
    sizes, nulls = np.zeros(rows + 1, np.int64), np.ones(rows, bool)
    sizes[1:][present], nulls[present] = lengths, False
    shapes = np.full((rows, len(shape)), shape, np.int64)
    shapes[:, shape.index(-1)] = sizes[1:] // unit
    return Ragged(values, np.cumsum(sizes), shapes, nulls, shape)
