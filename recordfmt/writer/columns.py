"""Turning the columns that users give to `Writer.write_batch` into columns that the kernel's encoder takes.

A user's column may be of nearly any type, which is why `Any` stands for one here.
"""

import contextlib
import itertools
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset.columns import as_column, column_values, columns_by_name
from recordfmt.errors import SchemaError
from recordfmt.kernel.contract import Column
from recordfmt.ragged import Ragged
from recordfmt.schema import Field, Schema
from recordfmt.schema.conform import in_schema_order
from recordfmt.schema.numbers import kind_of, to_numbers
from recordfmt.schema.refusal import Refusal

_CHUNK_BYTES = 2 << 20
_CHUNK_ROWS = 16_384
_SLICEABLE = (list, tuple, range, np.ndarray, Ragged)


class Table(Protocol):
    """A table that gives a column by its name, as those of pandas, Polars and Arrow do."""

    @property
    def columns(self) -> object: ...

    def __getitem__(self, name: str, /) -> object: ...


class Chunk(NamedTuple):
    """Consecutive rows of a batch, few enough to be cast or copied at once."""

    first_row: int
    rows: int
    columns: tuple[tuple[object, ...], ...]  # in schema order: each a `Column` of numbers, or a tuple of values


class InputBatch:
    """A user's batch, checked to have the schema's fields in columns of equal length.

    Args:
        schema: The fields that it must have.
        columns: A mapping from names to columns, or a `Table`.
        rounding: Whether a float may be rounded to fit a narrower type.
        chunked: The positions of fields whose values the encoder's converters must get one by one.
    """

    def __init__(self, schema: Schema, columns: Any, rounding: bool, chunked: Collection[int] = ()) -> None:
        self._fields, self._rounding = schema.fields, rounding
        self._chunked = {schema.fields[position].name for position in chunked}
        self._columns = list(map(as_column, schema, in_schema_order(schema, columns_by_name(columns), "batch")))
        self.rows = len(self._columns[0])
        for field, column in zip(schema, self._columns, strict=True):
            if len(column) != self.rows:
                raise SchemaError(
                    f"field {field.name!r} has {len(column)} values and field {schema.fields[0].name!r} has "
                    f"{self.rows}; a batch's columns must be equally long",
                    field=field.name,
                )

    @property
    def is_quick_to_check(self) -> bool:
        """Whether no value needs work that is better done only once, such as encoding an image."""
        return all(map(_is_quick_to_check, self._fields, self._columns))

    def chunks(self, first_row: int = 0) -> Iterator[Chunk]:
        """Yield the rows from `first_row` on. This may be called more than once."""
        if not all(isinstance(column, _SLICEABLE) for column in self._columns):
            # Row by row, since an iterator may load large values, or fill one buffer again and again.
            rows = zip(*map(_counted_values, self._fields, self._columns), strict=True)
            for row, values in enumerate(itertools.islice(rows, first_row, None), first_row):
                yield Chunk(row, 1, tuple((value,) for value in values))
            return
        copied = sum(map(_bytes_to_copy, self._fields, self._columns))
        step = max(1, min(_CHUNK_ROWS, _CHUNK_BYTES * self.rows // max(copied, 1)))
        for start in range(first_row, self.rows, step):
            stop = min(start + step, self.rows)
            pairs = zip(self._fields, self._columns, strict=True)
            yield Chunk(start, stop - start, tuple(self._slice(field, column, start, stop) for field, column in pairs))

    def _slice(self, field: Field, column: Any, start: int, stop: int) -> tuple[object, ...]:
        """Return some rows of a column: cast all at once where they are an array of numbers, and else one by one."""
        if field.is_numeric and _holds_numbers(column) and field.name not in self._chunked:
            # Rows that cannot be cast at once go one by one too, which finds the row at fault and says why.
            with contextlib.suppress(Refusal):
                if isinstance(column, Ragged):
                    numbers = _from_ragged(column, start, stop)
                else:
                    numbers = _from_array(column[start:stop])
                if numbers is not None:
                    cast = to_numbers(numbers.values, field.dtype, self._rounding)
                    return numbers._replace(values=np.ascontiguousarray(cast))
        if isinstance(column, Ragged):
            return tuple(map(column.__getitem__, range(start, stop)))
        return tuple(column_values(column[start:stop]))


def _items_of(column: Any) -> Any:
    """Return the flat array of a `Ragged`, and any other column as it is."""
    return column.values if type(column) is Ragged else column


def _holds_numbers(column: object) -> bool:
    items = _items_of(column)
    return isinstance(items, np.ndarray) and kind_of(items.dtype) in "biufc"


def _is_quick_to_check(field: Field, column: object) -> bool:
    if field.is_numeric and not field.is_scalar:
        return _holds_numbers(column)
    return field.is_scalar or (field.type in ("bytes", "string") and not field.shape)


def _bytes_to_copy(field: Field, column: object) -> int:
    """Return the memory that casting a whole column would take, which is none if the kernel can read it in place."""
    if not (field.is_numeric and _holds_numbers(column)):
        return 0
    items = _items_of(column)
    has_stored_type = items.dtype == field.dtype and field.type != "bool"  # a bool's byte may be other than 0 or 1
    if has_stored_type and items.flags.c_contiguous and not hasattr(items, "mask"):
        return 0
    return int(items.size * max(items.itemsize, field.dtype.itemsize))


def _from_array(array: NDArray[Any]) -> Column | None:
    """Return an array as a `Column` in which masked rows are null, or None if a row is masked only in part."""
    nulls = None
    if hasattr(array, "mask") and array.mask.any():
        mask = array.mask.reshape(len(array), -1)
        nulls = mask.any(axis=1)
        if not mask[nulls].all():
            return None
    return Column(np.asarray(array), None, None, nulls)


def _from_ragged(column: Ragged, start: int, stop: int) -> Column | None:
    """Return some rows of a `Ragged` as a `Column`, or None if it is malformed, as one that a user made may be."""
    values, offsets, shapes = column.values, np.asarray(column.offsets[start : stop + 1]), column.shapes[start:stop]
    nulls = None if column.nulls is None else np.ascontiguousarray(column.nulls[start:stop], bool)
    if (
        hasattr(values, "mask")
        or (values.ndim, offsets.shape, offsets.dtype.kind, shapes.dtype.kind) != (1, (stop - start + 1,), "i", "i")
        or (nulls is not None and nulls.shape != (stop - start,))
        or offsets[0] < 0
        or (offsets[1:] < offsets[:-1]).any()
    ):
        return None
    values, offsets = np.asarray(values[offsets[0] : offsets[-1]]), (offsets - offsets[0]).astype(np.int64)
    return Column(values, offsets, np.ascontiguousarray(shapes, np.int64), nulls)


def _counted_values(field: Field, column: Any) -> Iterator[object]:
    """Yield a column's values, and raise if there are not as many as its length says."""
    count, length = 0, len(column)
    for count, value in enumerate(column_values(column), 1):
        if count > length:
            break
        yield value
    if count != length:
        raise SchemaError(
            f"field {field.name!r}: the column has the length {length} but gave {'more' if count > length else count} "
            "values; a large batch is iterated twice, so pass a list",
            field=field.name,
        )
