"""The columns that users give to a writer or return from a function of a batch.

A user's column may be of nearly any type, which is why `Any` stands for one here.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Set, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset import collate
from recordfmt.errors import SchemaError
from recordfmt.ragged import Ragged, from_lists
from recordfmt.schema import Field, Schema
from recordfmt.schema.conform import conform
from recordfmt.schema.fields import ITEM_SIZES
from recordfmt.schema.handles import find_handle
from recordfmt.schema.numbers import as_array, series_items, to_numbers
from recordfmt.schema.refusal import Refusal, describe


def columns_by_name(columns: Any) -> Any:
    """Return a table of Arrow or Polars as a dict of its columns, and anything else as it is."""
    if hasattr(columns, "columns") and not hasattr(columns, "keys"):
        return {name: columns[name] for name in getattr(columns, "column_names", columns.columns)}
    return columns


def as_column(field: Field, column: Any) -> Any:
    """Return a column as a list, an array, a `Ragged` or another sized iterable, or raise if it is no column."""
    if isinstance(column, list | tuple | Ragged):
        return column
    if (items := series_items(column)) is not None:
        return items
    try:
        is_column = isinstance(column, Sized) and isinstance(column, Iterable) and getattr(column, "ndim", 1) > 0
        if not is_column or isinstance(column, str | bytes | bytearray | Mapping | Set):
            raise Refusal(describe(column))
        return as_array(column) if hasattr(column, "__array__") and not isinstance(column, np.ndarray) else column
    except Refusal as refusal:
        message = f"field {field.name!r}: expected a column of {field} values, got {refusal}"
        raise SchemaError(message, field=field.name) from None


def column_values(column: Iterable[object]) -> Iterable[object]:
    """Return a column's values one by one, with None for the masked ones."""
    return _unmasked_values(column) if isinstance(column, np.ndarray) and type(column) is not np.ndarray else column


def record_values(column: Iterable[object]) -> Iterable[object]:
    """Return the values of a batch's column as records have them: as `column_values`, with scalars as Python's."""
    return column.tolist() if isinstance(column, np.ndarray) and column.ndim == 1 else column_values(column)


def _unmasked_values(column: NDArray[Any]) -> Iterator[object]:
    """Yield the rows of an array that may have a mask. A row that is masked whole is None."""
    for at, (row, mask) in enumerate(zip(np.asarray(column), np.ma.getmaskarray(column), strict=True)):
        if not mask.any():
            yield row
        elif mask.all():
            yield None
        else:
            yield column[at]  # still masked, so that it is refused


def result_columns(returned: object, rows: int) -> dict[str, Any]:
    """Return what a function returned as lists, arrays and `Ragged`s by name, each with a value for every row."""
    named = columns_by_name(returned)
    if not hasattr(named, "keys") or not len(names := list(named.keys())):
        raise SchemaError(f"expected a table or a dict of columns, such as {{'y': y}}, got {describe(returned)}")
    columns = {}
    for name in names:
        try:
            column = as_column(Field(name, "msgpack"), named[name])
        except SchemaError as error:
            raise SchemaError(str(error).replace("of msgpack values", "of values", 1), field=error.field) from None
        columns[name] = column = column if isinstance(column, list | tuple | np.ndarray | Ragged) else list(column)
        if len(column) != rows:
            raise SchemaError(f"field {name!r} has {len(column):,} values for {rows:,} rows", field=name)
    return columns


def field_of_array(name: str, column: object) -> Field | None:
    """Return the field that has the type of a numeric array or a `Ragged`, or None for any other column."""
    if isinstance(column, Ragged):
        return Field(name, column.values.dtype.name, tuple(column.declared), column.nulls is not None)
    if isinstance(column, np.ndarray) and column.dtype.name in ITEM_SIZES:
        return Field(name, column.dtype.name, column.shape[1:] or None, hasattr(column, "mask"))
    return None


def conform_column(field: Field, column: Any) -> Any:
    """Return one of `result_columns` in the form that a scan gives the field.

    Raises:
        SchemaError: A value does not fit. Its `row` counts from the start of the column.
    """
    is_stacked = field.is_numeric and not (field.varies or field.nullable or isinstance(column, Ragged))
    if is_stacked and find_handle(column) is None:  # NumPy would read a handle whole, where `conform` refuses it
        with contextlib.suppress(Refusal):  # one by one, the row at fault is found
            if (numbers := to_numbers(column, field.dtype)).shape == (len(column), *(field.shape or ())):
                return numbers
    if (ragged := from_lists(column, field)) is not None:
        return ragged
    schema, records = Schema([field]), []
    for at, value in enumerate(column_values(column)):
        try:
            records.append(conform(schema, {field.name: value}))
        except SchemaError as error:
            raise SchemaError(str(error), row=at, field=field.name) from None
    return collate.by_schema(schema, records)[field.name]
