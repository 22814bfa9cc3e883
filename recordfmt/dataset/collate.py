"""Making a batch in Python: of records that a map has given, or of other batches. The kernel makes those of a scan."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from recordfmt import kernel
from recordfmt.errors import SchemaError
from recordfmt.format.record import Batch, image_column, masked
from recordfmt.kernel.contract import Integers
from recordfmt.ragged import Ragged, join_rows
from recordfmt.schema import Field, Schema
from recordfmt.schema.float8 import is_float8
from recordfmt.schema.handles import find_handle
from recordfmt.schema.numbers import as_array, is_array, is_pil_image, kind_of, to_numbers
from recordfmt.schema.refusal import Refusal, describe

_ADVICE = "give map a schema, with -1 for a size that varies and ? to allow None, or give the loader a collate function"


def by_schema(schema: Schema, records: Sequence[Mapping[str, Any]], rgb_fields: Collection[str] = ()) -> Batch:
    """Return a batch of records that are known to fit the schema, in the form that a scan would give it."""
    batch = {}
    for field in schema:
        values = [record[field.name] for record in records]
        batch[field.name] = image_column(field, values) if field.name in rgb_fields else _column(field, values)
    return batch


def _column(field: Field, values: list[Any]) -> Any:
    if not field.is_numeric or (not field.is_scalar and find_handle(values) is not None):
        return values
    shape = field.shape or ()
    if field.varies:
        return join_rows(values, field.dtype, shape, field.nullable)
    blank = np.zeros(shape, field.dtype)
    stacked = np.array([blank if value is None else value for value in values], field.dtype).reshape(
        len(values), *shape
    )
    return masked(stacked, np.array([value is None for value in values], bool)) if field.nullable else stacked


def by_values(records: Sequence[Any], rows: Integers) -> Batch:
    """Return a batch of records that have no schema: numbers are stacked, and any other values make a list."""
    for record, row in zip(records, rows.tolist(), strict=True):
        if not isinstance(record, Mapping):
            raise SchemaError(f"row {row}: a batch is made of dicts, but map gave {describe(record)}", row=row)
        if record.keys() != records[0].keys():
            raise SchemaError(
                f"row {row} has the fields {list(record)} and row {rows[0]} has {list(records[0])}", row=row
            )
    return {name: stack(name, [record[name] for record in records], rows) for name in (records[0] if records else ())}


def _is_numeric(value: Any) -> bool | None:
    """Return whether a value holds numbers, or None if it cannot show that, as None and an empty list cannot."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    if value is None or isinstance(value, list | tuple):
        return None
    if is_array(value) and not is_pil_image(value):
        return kind_of(_numbers(value).dtype) in "biufc"
    return isinstance(value, int | float | complex)


def stack(name: str, values: list[Any], rows: Integers) -> Any:
    """Return the column of a field that has no type. An error names the first row that does not fit the others."""
    if find_handle(values) is not None:
        return values
    arrays: list[Any] = []
    try:
        if not next((verdict for verdict in map(_is_numeric, values) if verdict is not None), None):
            return values
        if len(kinds := set(map(type, values))) == 1 and kinds <= {bool, int, float}:
            return _numbers(values)
        for value in values:
            arrays.append(_numbers(value))
            if kind_of(arrays[-1].dtype) not in "biufc":
                arrays.pop()
                raise Refusal(describe(value))
            if arrays[-1].shape != arrays[0].shape:
                raise Refusal(f"the shape {list(arrays.pop().shape)} where row {rows[0]} has {list(arrays[0].shape)}")
        if len({array.dtype for array in arrays}) > 1:  # ml_dtypes may promote to a float8 that rounds the others
            arrays = [array.astype(np.float32) if is_float8(array.dtype) else array for array in arrays]
        stacked = (np.ma.stack if any(hasattr(array, "mask") for array in arrays) else np.stack)(arrays)
        mixed = stacked.dtype.kind == "f" and any(array.dtype.kind in "iu" for array in arrays)
        return to_numbers(arrays, stacked.dtype) if mixed else stacked  # which refuses to round an integer
    except Refusal as refusal:
        row = int(rows[min(len(arrays), len(rows) - 1)])
        raise SchemaError(
            f"cannot stack field {name!r}: row {row} has {refusal}; {_ADVICE}", row=row, field=name
        ) from None


def _numbers(value: Any) -> Any:
    """Return a value as an array with the dtype that it has by itself."""
    if is_array(value):
        return value if isinstance(value, np.ndarray) else as_array(value)  # which would refuse a mask
    if (array := kernel.array_from_lists(value)) is not None:
        return array
    try:
        array = np.array(value)
    except (ValueError, TypeError, RuntimeError):
        raise Refusal(describe(value)) from None
    if array.dtype.kind == "O":
        raise Refusal(describe(value))
    # NumPy makes floats of integers from 2^63 beside small ones.
    if array.dtype.kind == "f" and isinstance(value, list) and value and all(type(item) is int for item in value):
        return to_numbers(value, np.dtype(np.uint64))
    return array


def with_rgb_fields(schema: Schema, batch: Batch, rgb_fields: Collection[str]) -> Batch:
    """Return the batch with a Ragged for these image fields if their values are RGB, and a list for any other image."""
    for field in schema:
        column = batch[field.name]
        if field.name not in rgb_fields:
            batch[field.name] = list(column) if field.type == "image" else column
        elif not isinstance(column, Ragged) and all(map(_is_rgb_or_none, column)):
            batch[field.name] = image_column(field, column)
    return batch


def _is_rgb_or_none(image: object) -> bool:
    return image is None or (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.shape[2:] == (3,))


def join(batches: list[Batch], order: Integers) -> Batch:
    """Return one batch: the batches' rows end to end, and then picked by `order`."""
    return {name: join_columns([batch[name] for batch in batches], order) for name in batches[0]}


def join_columns(columns: list[Any], order: Integers) -> Any:
    """As `join`, for one field."""
    first = columns[0]
    if isinstance(first, np.ndarray) and not any(isinstance(column, list) for column in columns):
        values = np.concatenate([np.asarray(column) for column in columns])[order]
        if not any(hasattr(column, "mask") for column in columns):
            return values
        return masked(values, np.concatenate([np.ma.getmaskarray(column) for column in columns])[order])
    rows = [row for column in columns for row in column]
    rows = [rows[at] for at in order.tolist()]
    if all(isinstance(column, Ragged) for column in columns):
        return join_rows(rows, first.values.dtype, first.declared, first.nulls is not None)
    return rows
