"""`Ragged`, the column of a batch whose rows differ in shape."""

import math
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NoReturn, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from recordfmt import kernel
from recordfmt.arguments import choice, integer
from recordfmt.errors import ArgumentError, ArgumentTypeError, RowError
from recordfmt.schema import Field
from recordfmt.schema.numbers import to_numbers, to_shape
from recordfmt.schema.refusal import Refusal

Side = Literal["right", "left"]
Shape = int | Sequence[int | None] | None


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
        self, value: ArrayLike = 0, shape: Shape = None, multiple_of: int | None = None, side: Side = "right"
    ) -> NDArray[Any]:
        """Return all rows as one array, with the smaller ones padded. A null row is all padding.

        Args:
            value: The single number to pad with, which the column's dtype must be able to hold.
            shape: The shape of a padded row, in which -1 or None stands for the largest size in the batch. One number
                is the size of every varying axis. By default, each axis has the largest size in the batch.
            multiple_of: A number to a multiple of which each varying axis is rounded up, so that a compiled model
                sees few distinct shapes.
            side: Whether the padding goes after the data ("right") or before it ("left"), on every axis.

        Raises:
            ValueError: A row is larger than `shape`, since nothing is ever cut off, or the dtype cannot hold `value`.
        """
        try:
            filler = to_shape(to_numbers(value, self.values.dtype), (), value)
        except Refusal as refusal:
            raise ArgumentError(f"cannot pad {self.values.dtype} with {refusal}") from None
        padded = np.full((len(self), *self._padded_shape(shape, multiple_of, side)), filler, self.values.dtype)
        if padded.ndim == 2 and padded.shape[1] < 256:  # for short sequences, one masked copy beats a loop
            padded[self.mask(shape, multiple_of, side)] = self.values
            return padded
        for row, (start, own) in enumerate(zip(self.offsets.tolist(), self.shapes.tolist(), strict=False)):
            if side == "right":
                place = [slice(size) for size in own]
            else:
                place = [slice(full - size, full) for size, full in zip(own, padded.shape[1:], strict=True)]
            padded[row][tuple(place)] = self.values[start : start + math.prod(own)].reshape(own)
        return padded

    def mask(self, shape: Shape = None, multiple_of: int | None = None, side: Side = "right") -> NDArray[np.bool_]:
        """Return an array that is True where `pad`, with the same arguments, has data and False where it has padding.

        Args:
            shape: The shape of a padded row, as for `pad`.
            multiple_of: A number to a multiple of which each varying axis is rounded up.
            side: Whether the padding goes after the data ("right") or before it ("left").
        """
        padded = self._padded_shape(shape, multiple_of, side)
        mask = np.ones((len(self), *padded), bool)
        for axis, full in enumerate(padded):
            places = np.arange(full) if side == "right" else np.arange(full)[::-1]
            inside = places < self.shapes[:, axis, None]
            mask &= inside.reshape(len(self), *(full if other == axis else 1 for other in range(len(padded))))
        return mask

    def _padded_shape(self, shape: Any, multiple_of: int | None, side: Side) -> list[int]:
        """Check the arguments of `pad` or `mask`, and return the shape of a padded row."""
        choice("side", side, ("right", "left"))
        step = 1 if multiple_of is None else integer("multiple_of", multiple_of, 1)
        asked = list(shape) if np.ndim(shape) else [shape if size < 0 else None for size in self.declared]
        if len(asked) != len(self.declared):
            raise ArgumentError(f"shape is that of one row and needs {len(self.declared)} sizes, not {asked}")
        padded = []
        for axis, declared in enumerate(self.declared):
            largest = int(self.shapes[:, axis].max(initial=max(declared, 0)))
            size = largest if asked[axis] in (None, -1) else integer("a size in shape", asked[axis], 0)
            if size < largest:
                row = int(self.shapes[:, axis].argmax()) if len(self) else 0
                raise ArgumentError(f"cannot pad axis {axis} to {size}: row {row} of the batch has {largest}")
            padded.append(-(-size // step) * step if declared < 0 else size)
        return padded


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
