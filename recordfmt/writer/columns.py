"""Users' batches as columns that the kernel takes."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping, Set, Sized
from typing import Any, NamedTuple

import numpy as np

from recordfmt.errors import SchemaError
from recordfmt.kernel.contract import Column
from recordfmt.ragged import Ragged
from recordfmt.schema import Field, Schema
from recordfmt.schema.conform import in_schema_order
from recordfmt.schema.numbers import as_array, kind_of, series_items, to_numbers
from recordfmt.schema.refusal import Refusal, describe

_PIECE_BYTES = 2 << 20
_PIECE_ROWS = 16_384
_SLICED = (list, tuple, range, np.ndarray, Ragged)


class Piece(NamedTuple):
    """Some rows of a batch, few enough to be cast or copied at once."""

    first: int
    rows: int
    columns: tuple[Any, ...]


class Columns:
    """A batch, checked to have the schema's fields at equal lengths. It can be iterated more than once."""

    def __init__(self, schema: Schema, columns: Any, rounding: bool) -> None:
        self._fields, self._rounding = schema.fields, rounding
        if hasattr(columns, "columns") and not hasattr(columns, "keys"):  # a table of Arrow or Polars
            columns = {name: columns[name] for name in getattr(columns, "column_names", columns.columns)}
        self._columns = list(map(_as_column, schema, in_schema_order(schema, columns, "batch")))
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
        """Whether no value needs work that is better done only once, such as encoding a picture."""
        return all(map(_is_quick_to_check, self._fields, self._columns))

    def pieces(self, first: int = 0) -> Iterator[Piece]:
        if not all(isinstance(column, _SLICED) for column in self._columns):
            # An iterator may load large values, or fill one buffer again and again.
            rows = zip(*map(_counted, self._fields, self._columns), strict=True)
            for at, values in enumerate(itertools.islice(rows, first, None), first):
                yield Piece(at, 1, tuple((value,) for value in values))
            return
        copied = sum(map(_bytes_to_copy, self._fields, self._columns))
        step = max(1, min(_PIECE_ROWS, _PIECE_BYTES * self.rows // max(copied, 1)))
        for start in range(first, self.rows, step):
            stop = min(start + step, self.rows)
            pairs = zip(self._fields, self._columns, strict=True)
            yield Piece(start, stop - start, tuple(self._cut(field, column, start, stop) for field, column in pairs))

    def _cut(self, field: Field, column: Any, start: int, stop: int) -> tuple[Any, ...]:
        if field.is_numeric and _holds_numbers(column):
            # Where the rows cannot go at once they go one by one, which finds the row at fault and says why.
            with contextlib.suppress(Refusal):
                cut = _cut_ragged(column, start, stop) if isinstance(column, Ragged) else _cut_array(column[start:stop])
                if cut is not None:
                    cast = to_numbers(cut.values, field.dtype, self._rounding)
                    return cut._replace(values=np.ascontiguousarray(cast))
        if isinstance(column, Ragged):
            return tuple(map(column.__getitem__, range(start, stop)))
        return tuple(_values(column[start:stop]))


def _array_of(column: Any) -> Any:
    return column.values if type(column) is Ragged else column


def _holds_numbers(column: Any) -> bool:
    array = _array_of(column)
    return isinstance(array, np.ndarray) and kind_of(array.dtype) in "biufc"


def _is_quick_to_check(field: Field, column: Any) -> bool:
    if field.is_numeric and not field.is_scalar:
        return _holds_numbers(column)
    return field.is_scalar or (field.type in ("bytes", "string") and not field.shape)


def _bytes_to_copy(field: Field, column: Any) -> int:
    if not (field.is_numeric and _holds_numbers(column)):
        return 0
    array = _array_of(column)
    is_ready = array.dtype == field.dtype != bool and array.flags.c_contiguous and not hasattr(array, "mask")
    return 0 if is_ready else int(array.size * max(array.itemsize, field.dtype.itemsize))


def _cut_array(array: Any) -> Column | None:
    nulls = None
    if hasattr(array, "mask") and array.mask.any():
        mask = array.mask.reshape(len(array), -1)
        nulls = mask.any(axis=1)
        if not mask[nulls].all():
            return None
    return Column(np.asarray(array), None, None, nulls)


def _cut_ragged(column: Ragged, start: int, stop: int) -> Column | None:
    """Anybody can make a Ragged, so its parts may be of any form."""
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


def _values(column: Any) -> Iterable[Any]:
    return _unmasked(column) if isinstance(column, np.ndarray) and type(column) is not np.ndarray else column


def _counted(field: Field, column: Any) -> Iterator[Any]:
    count, length = 0, len(column)
    for count, value in enumerate(_values(column), 1):
        if count > length:
            break
        yield value
    if count != length:
        raise SchemaError(
            f"field {field.name!r}: the column has the length {length} but gave {'more' if count > length else count} "
            "values; a large batch is iterated twice, so pass a list",
            field=field.name,
        )


def _as_column(field: Field, column: Any) -> Any:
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


def _unmasked(column: Any) -> Iterator[Any]:
    """A row that is masked whole is None. One masked in part stays so, to be refused."""
    for at, (row, mask) in enumerate(zip(np.asarray(column), np.ma.getmaskarray(column), strict=True)):
        yield row if not mask.any() else None if mask.all() else column[at]
