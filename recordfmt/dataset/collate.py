"""Batches from records that a user's function made, and from other batches."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from recordfmt.errors import SchemaError
from recordfmt.format.record import Batch, masked, picture_column
from recordfmt.kernel.contract import Integers
from recordfmt.ragged import Ragged, join_rows
from recordfmt.schema import Field, Schema
from recordfmt.schema.numbers import as_array, is_array, is_pil_image, kind_of, to_numbers
from recordfmt.schema.refusal import Refusal, describe

_ADVICE = "give map a schema, with -1 for a size that varies and ? to allow None, or give the loader a collate function"


def by_schema(schema: Schema, records: Sequence[Mapping[str, Any]], pictures: Collection[str] = ()) -> Batch:
    """Of records that are known to fit."""
    return {
        field.name: (picture_column if field.name in pictures else _column)(
            field, [record[field.name] for record in records]
        )
        for field in schema
    }


def _column(field: Field, values: list[Any]) -> Any:
    if not field.is_numeric:
        return values
    shape = field.shape or ()
    if -1 in shape:
        return join_rows(values, field.dtype, shape, field.nullable)
    blank = np.zeros(shape, field.dtype)
    stacked = np.array([blank if value is None else value for value in values], field.dtype).reshape(
        len(values), *shape
    )
    return masked(stacked, np.array([value is None for value in values], bool)) if field.nullable else stacked


def by_values(records: Sequence[Any], rows: Integers) -> Batch:
    for record, row in zip(records, rows.tolist(), strict=True):
        if not isinstance(record, Mapping):
            raise SchemaError(f"row {row}: a batch is made of dicts, but map gave {describe(record)}", row=row)
        if record.keys() != records[0].keys():
            raise SchemaError(
                f"row {row} has the fields {list(record)} and row {rows[0]} has {list(records[0])}", row=row
            )
    return {name: _stack(name, [record[name] for record in records], rows) for name in (records[0] if records else ())}


def _is_numeric(value: Any) -> bool | None:
    """None where the value does not show it."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    if value is None or isinstance(value, list | tuple):
        return None
    if is_array(value) and not is_pil_image(value):
        return kind_of(_numbers(value).dtype) in "biufc"
    return isinstance(value, int | float | complex)


def _stack(name: str, values: list[Any], rows: Integers) -> Any:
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
        stacked = (np.ma.stack if any(hasattr(array, "mask") for array in arrays) else np.stack)(arrays)
        mixed = stacked.dtype.kind == "f" and any(array.dtype.kind in "iu" for array in arrays)
        return to_numbers(arrays, stacked.dtype) if mixed else stacked  # which refuses to round an integer
    except Refusal as refusal:
        row = int(rows[min(len(arrays), len(rows) - 1)])
        raise SchemaError(
            f"cannot stack field {name!r}: row {row} has {refusal}; {_ADVICE}", row=row, field=name
        ) from None


def _numbers(value: Any) -> Any:
    if is_array(value):
        return value if isinstance(value, np.ndarray) else as_array(value)  # which would refuse a mask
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


def join(batches: list[Batch], order: Integers) -> Batch:
    """The batches' rows end to end, and then picked by `order`."""
    return {name: _join_columns([batch[name] for batch in batches], order) for name in batches[0]}


def _join_columns(columns: list[Any], order: Integers) -> Any:
    first = columns[0]
    if isinstance(first, np.ndarray):
        values = np.concatenate([np.asarray(column) for column in columns])[order]
        if not hasattr(first, "mask"):
            return values
        return masked(values, np.concatenate([np.ma.getmaskarray(column) for column in columns])[order])
    rows = [row for column in columns for row in column]
    rows = [rows[at] for at in order.tolist()]
    if isinstance(first, Ragged):
        return join_rows(rows, first.values.dtype, first.declared, first.nulls is not None)
    return rows
