"""`Ragged`, the column of a batch whose rows differ in shape."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from recordfmt import kernel
from recordfmt.errors import ArgumentError, ArgumentTypeError, RowError
from recordfmt.padding import Axes, PadLayout, Shape, Side
from recordfmt.schema import Field
from recordfmt.schema.numbers import to_numbers, to_shape
from recordfmt.schema.refusal import Refusal

_SHORT_ROW = 256  # items, below which one masked copy pads sequences faster than a loop
_LARGE_ROW = 1 << 14  # items, from which a row is filled just before its data is copied, while it is in the cache


class Ragged:
    """A column of arrays that differ in shape, such as token sequences or decoded images, held as one flat array.

    A batch has one for each field with a -1 in its shape. Index it or loop over it for the rows, or call `pad` and
    `mask` for rectangular arrays. Row `i` is `values[offsets[i]:offsets[i + 1]].reshape(shapes[i])`.

    Each argument is kept, without a copy, as an attribute of the same name.

    Args:
        values: The numbers of all rows, flattened and end to end.
        offsets: Where each row starts in `values`, and then where the last one ends.
        shapes: A table with the shape of each row.
        nulls: True for each row that is None, and so has no values. None unless the field is nullable.
        declared: The field's shape, with -1 for each axis whose size varies. By default, every axis varies.
    """

    def __init__(
        self,
        values: NDArray[Any],
        offsets: NDArray[np.int64],
        shapes: NDArray[np.int64],
        nulls: NDArray[np.bool_] | None = None,
        declared: tuple[int, ...] | None = None,
    ) -> None:
        self.values = values
        self.offsets = offsets
        self.shapes = shapes
        self.nulls = nulls
        self.declared = (-1,) * shapes.shape[1] if declared is None else declared

    def __len__(self) -> int:
        return len(self.shapes)

    def __iter__(self) -> Iterator[NDArray[Any] | None]:
        """Yield each row as a view of `values`, or None for a null."""
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<Ragged of {len(self)} rows of {self.values.dtype}[{','.join(map(str, self.declared))}]>"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NoReturn:
        """Refuse `np.asarray`, which would otherwise fail or succeed depending on the batch."""
        raise ArgumentError("the rows of a Ragged may differ in shape; pad() makes one array of them")

    @overload
    def __getitem__(self, key: int | np.integer[Any]) -> NDArray[Any] | None: ...
    @overload
    def __getitem__(self, key: slice | Sequence[int] | NDArray[np.integer[Any] | np.bool_]) -> "Ragged": ...
    def __getitem__(self, key: Any) -> "NDArray[Any] | Ragged | None":
        """Return one row, or a new Ragged with several.

        Args:
            key: A row number, which gives a view of `values`, or None for a null. A slice, a sequence of row numbers
                or a boolean mask gives a Ragged with a copy of those rows. Negative numbers count from the end.

        Raises:
            IndexError: A row is out of range.
        """
        if isinstance(key, tuple | str | float):
            raise ArgumentTypeError(f"a Ragged is indexed by its rows alone, not by {key!r}; pad() gives an array")
        if isinstance(key, slice) or np.ndim(key):
            try:
                picked = np.arange(len(self))[key].tolist()
            except IndexError as error:
                raise RowError(f"cannot pick these rows from a batch of {len(self)}: {error}") from None
            return join_rows([self[row] for row in picked], self.values.dtype, self.declared, self.nulls is not None)
        row = operator.index(key)
        if not -len(self) <= row < len(self):
            raise RowError(f"row {row} is out of range for a batch of {len(self)}")
        row %= len(self)
        if self.nulls is not None and self.nulls[row]:
            return None
        return self.values[self.offsets[row] : self.offsets[row + 1]].reshape(self.shapes[row])

    def pad(
        self,
        value: ArrayLike = 0,
        shape: Shape = None,
        multiple_of: Shape = None,
        side: Side = "right",
        *,
        cut: bool | Shape = False,
    ) -> NDArray[Any]:
        """Return all rows as one array, with the smaller ones padded. A null row is all padding.

        `shape`, `multiple_of` and `cut` each take one number for all axes that vary, or an item for each axis of a
        row, with None for an axis that they leave alone.

        Args:
            value: The single number to pad with, which the column's dtype must be able to hold.
            shape: The shape of a padded row. By default, and for -1 or None, an axis has the largest size in the batch.
            multiple_of: A number to a multiple of which the size is then rounded up, so that a compiled model sees few
                distinct shapes.
            side: Whether padding is added, and data cut off, at the end ("right") or the start ("left") of every axis.
            cut: True to cut rows that are larger than `shape`, or else the largest size that a row may keep.

        Raises:
            ValueError: A row is larger than `shape` and is not to be cut, or the dtype cannot hold `value`.
        """
        return padded(self, PadLayout(self.shapes, self.declared, shape, multiple_of, side, cut), value)

    def mask(
        self,
        shape: Shape = None,
        multiple_of: Shape = None,
        side: Side = "right",
        *,
        cut: bool | Shape = False,
        axes: Axes = None,
    ) -> NDArray[np.bool_]:
        """Return an array that is True where `pad`, with the same arguments, has data and False where it has padding.

        Args:
            shape: The shape of a padded row, as for `pad`.
            multiple_of: A number to a multiple of which each varying axis is rounded up, or one for each axis.
            side: Whether the padding goes after the data ("right") or before it ("left").
            cut: True to cut rows that are larger than `shape`, or else the largest size that a row may keep.
            axes: The axes of a row that the mask has, by default all. For images, (0, 1) gives `[rows, height, width]`.
        """
        return PadLayout(self.shapes, self.declared, shape, multiple_of, side, cut).mask(axes)


def padded(column: Ragged, layout: PadLayout, value: ArrayLike) -> NDArray[Any]:
    """Return a column's rows in the places that a layout gives them, with `value` everywhere else."""
    values, filler = column.values, pad_value(value, column.values.dtype)
    result = np.empty((len(column), *layout.shape), values.dtype)
    is_large = math.prod(layout.shape) >= _LARGE_ROW
    if not is_large:
        result[...] = filler
    if len(layout.shape) == 1 and layout.shape[0] < _SHORT_ROW and not layout.cuts:
        result[layout.mask()] = values
        return result
    rows = zip(column.offsets.tolist(), column.shapes.tolist(), layout.regions(), strict=False)
    for row, (start, own, (source, target)) in enumerate(rows):
        data = values[start : start + math.prod(own)].reshape(own)
        if layout.cuts:
            data = data[source]
        if is_large and data.shape != layout.shape:
            result[row] = filler
        result[row][target] = data
    return result


def pad_value(value: ArrayLike, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return the number to pad with as an array with no axes, or raise if the dtype cannot hold it."""
    try:
        return to_shape(to_numbers(value, dtype), (), value)
    except Refusal as refusal:
        raise ArgumentError(f"cannot pad {dtype} with {refusal}") from None


def join_rows(
    rows: Sequence[NDArray[Any] | None], dtype: np.dtype[Any], declared: tuple[int, ...], nullable: bool
) -> Ragged:
    """Return a Ragged with a copy of these rows, of a field with this dtype and declared shape."""
    blank = np.empty([max(size, 0) for size in declared], dtype)
    arrays = [blank if row is None else row for row in rows]
    return Ragged(
        np.concatenate([array.ravel() for array in arrays or [blank]]),
        np.cumsum([0, *(array.size for array in arrays)], dtype=np.int64),
        np.array([array.shape for array in arrays], np.int64).reshape(len(arrays), len(declared)),
        np.array([row is None for row in rows], bool) if nullable else None,
        declared,
    )


def from_lists(rows: object, field: Field, rounding: bool = True) -> Ragged | None:
    """Return the column of a numeric field whose shape varies, made quickly from a list of plain lists of numbers.

    Return None if a row is anything else, or does not fit. The caller then converts the rows one by one, which finds
    the one at fault. `rounding` is as for `to_numbers`.
    """
    if not (field.is_numeric and field.varies and field.shape):
        return None
    column = kernel.column_from_lists(rows, field.dtype, field.shape, rounding)
    if column is None:
        return None
    values, offsets, shapes, nulls = column
    assert offsets is not None and shapes is not None and nulls is not None
    if nulls.any() and not field.nullable:
        return None
    return Ragged(values, offsets, shapes, nulls if field.nullable else None, field.shape)
