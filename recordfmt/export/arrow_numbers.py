"""Columns of numbers and of arrays as Arrow's nested lists, and back, with every bit."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from recordfmt.extras import needs_extra
from recordfmt.ragged import Ragged
from recordfmt.schema import Field

with needs_extra("tables"):
    import pyarrow as pa

_HALF_FLOATS = ("float16", "bfloat16")  # few readers know these, and float32 holds both exactly


def number_type(field: Field) -> Any:
    if field.dtype.kind == "c":
        part = pa.float32() if field.type == "complex64" else pa.float64()
        return pa.struct([("real", part), ("imag", part)])
    return pa.float32() if field.type in _HALF_FLOATS else pa.from_numpy_dtype(field.dtype)


def numbers_to_arrow(field: Field, column: Any, nulls: Any) -> Any:
    """`nulls` marks the rows that are None."""
    if isinstance(column, Ragged):
        values, shapes = column.values, column.shapes
    else:
        shapes = np.tile(np.array(column.shape[1:], np.int64), (len(column), 1))
        values = (column[~nulls] if field.shape and nulls is not None else column).ravel()
    array = _items(field, np.asarray(values), np.ma.getmaskarray(values) if np.ma.is_masked(values) else None)
    present = np.ones(len(shapes), np.int64) if nulls is None else (~nulls).astype(np.int64)
    for axis in reversed(range(shapes.shape[1])):
        if axis:
            lengths, mask = np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1) * present), None
        else:
            lengths, mask = shapes[:, 0] * present, None if nulls is None else pa.array(nulls)
        array = pa.LargeListArray.from_arrays(_offsets(lengths), array, mask=mask)
    return array


def numbers_from_arrow(field: Field, column: Any, shapes: list[Any] | None) -> Iterator[Any]:
    """What another tool has changed is given as Python's lists, for the writer to convert or refuse."""
    levels: list[tuple[Any, Any]] = []  # each axis' offsets, and a running count of changes in its lengths
    items = column
    for _ in field.shape or ():
        if not hasattr(items, "value_lengths") or (levels and items.null_count):
            break
        lengths = items.value_lengths().fill_null(0).to_numpy()
        levels.append((_offsets(lengths), _offsets(lengths[1:] != lengths[:-1])))
        items = items.flatten()
    is_ours = len(levels) == len(field.shape or ()) and items.type == number_type(field)
    values = _values(field, items) if is_ours and not (levels and items.null_count) else None
    if values is None:
        yield from column.to_pylist()
        return
    for row, is_null in enumerate(column.is_null().to_pylist()):
        if is_null or not levels:
            yield None if is_null else values[row, ...]
            continue
        start, end, shape = row, row + 1, []
        for axis, (offsets, changes) in enumerate(levels):
            if start == end:  # no list is left to show this size
                given = shapes[row] if shapes and shapes[row] and len(shapes[row]) == len(levels) else field.shape
                shape.append(max((given or ())[axis] or 0, 0))
            elif changes[start] == changes[end - 1]:
                shape.append(offsets[start + 1] - offsets[start])
            start, end = offsets[start], offsets[end]
        yield values[start:end].reshape(shape) if len(shape) == len(levels) else column[row].as_py()


def _offsets(lengths: Any) -> Any:
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(lengths, dtype=np.int64)])


def _items(field: Field, values: Any, nulls: Any) -> Any:
    if field.dtype.kind == "c":
        parts = [pa.array(np.ascontiguousarray(part)) for part in (values.real, values.imag)]
        return pa.StructArray.from_arrays(parts, ["real", "imag"], mask=None if nulls is None else pa.array(nulls))
    return pa.array(_widen(values) if field.type in _HALF_FLOATS else values, mask=nulls)


def _values(field: Field, items: Any) -> Any:
    if field.dtype.kind == "c":
        if any(part.null_count > items.null_count for part in items.flatten()):
            return None
        return np.stack([_flat(part) for part in items.flatten()], axis=1).view(field.dtype)[:, 0]
    values = _flat(items)
    if field.type not in _HALF_FLOATS:
        return values
    narrow = _narrow(values, field.dtype)
    return narrow if _widen(narrow).tobytes() == values.tobytes() else values


def _flat(items: Any) -> Any:
    filled = items.fill_null(pa.scalar(0).cast(items.type)) if items.null_count else items
    return filled.to_numpy(zero_copy_only=False)


def _widen(values: Any) -> Any:
    """By bits where a cast might change a NaN's."""
    bits = values.view(np.uint16).astype(np.uint32)
    if values.dtype != np.float16:
        return (bits << 16).view(np.float32)
    with np.errstate(all="ignore"):
        cast = values.astype(np.float32).view(np.uint32)
    nan = (bits & 0x8000) << 16 | 0x7F800000 | (bits & 0x3FF) << 13
    return np.where((bits & 0x7FFF) > 0x7C00, nan, cast).astype(np.uint32).view(np.float32)


def _narrow(values: Any, dtype: np.dtype[Any]) -> Any:
    bits = values.view(np.uint32)
    if dtype != np.float16:
        return (bits >> 16).astype(np.uint16).view(dtype)
    with np.errstate(all="ignore"):
        cast = values.astype(np.float16).view(np.uint16)
    nan = bits >> 16 & 0x8000 | 0x7C00 | bits >> 13 & 0x3FF
    return np.where((bits & 0x7FFFFFFF) > 0x7F800000, nan, cast).astype(np.uint16).view(dtype)
