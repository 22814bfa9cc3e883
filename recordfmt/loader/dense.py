"""Conversion of a batch's ragged and masked columns to plain arrays, for frameworks that have neither."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from recordfmt.arguments import flag, suggestion
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.format.record import Batch
from recordfmt.padding import Axes, PadLayout, Shape, Side
from recordfmt.ragged import Ragged, padded
from recordfmt.schema.handles import refuse_handles

# The suffixes of a field's companion columns, which keep what a plain array cannot hold.
MASK = "_mask"  # True where the field's array holds data, and not padding or None
NULL = "_null"  # for a nullable field whose shape varies: True for a row that is None
LENGTHS = "_lengths"  # for a padded field, if asked for: each row's size without the padding


class PadOptions(TypedDict, total=False):
    """The arguments of `Ragged.pad`, which are documented there, and the choice of a field's companion columns.

    Attributes:
        mask: Whether there is a column `<name>_mask`, as by default, or a list of the axes of a row that it has.
        lengths: Whether there is a column `<name>_lengths`, with each row's size along the axes that vary.
    """

    value: ArrayLike
    shape: Shape
    multiple_of: Shape
    side: Side
    cut: bool | Shape
    mask: bool | Sequence[int]
    lengths: bool


Padding = Mapping[str, Shape | PadOptions]
"""An adapter's `pad` argument: for each field named, the shape of a padded row or a dict of `PadOptions`."""


class FieldPadding:
    """What an adapter's `pad` argument asks for one field. Its errors name the field."""

    def __init__(self, name: str, pad: Padding | None) -> None:
        given = (pad or {}).get(name)
        options: dict[str, Any] = dict(given) if isinstance(given, Mapping) else {"shape": given}
        self.name = name
        with self._naming_field():
            for key in options:
                if key not in PadOptions.__annotations__:
                    raise ArgumentError(f"pad has no option {key!r}; {suggestion(key, PadOptions.__annotations__)}")
            self.value: ArrayLike = options.pop("value", 0)
            self._has_lengths = flag("lengths", options.pop("lengths", False))
            self._mask: bool | Sequence[int] = options.pop("mask", True)
            if not isinstance(self._mask, bool | list | tuple):
                raise ArgumentTypeError(f"mask must be True, False or a list of axes, not {self._mask!r}")
        self._geometry = options

    def columns(self, batch: Batch) -> Batch:
        """Return the field as a padded array, followed by its mask and its lengths."""
        column = batch[self.name]
        layout = self.layout(column)
        with self._naming_field():
            array = padded(column, layout, self.value)
        return {self.name: array} | self.companions(layout, batch)

    def layout(self, column: Ragged) -> PadLayout:
        """Return where the field's rows go in the padded array."""
        with self._naming_field():
            return PadLayout(column.shapes, column.declared, **self._geometry)

    def companions(self, layout: PadLayout, batch: Batch, default_axes: Axes = None) -> Batch:
        """Return the field's mask and its lengths, as far as they are asked for."""
        columns: Batch = {}
        if self._mask is not False:
            with self._naming_field():
                mask = layout.mask(default_axes if self._mask is True else self._mask)
            columns[companion(self.name, MASK, batch)] = mask
        if self._has_lengths:
            columns[companion(self.name, LENGTHS, batch)] = layout.lengths()
        return columns

    def static_shapes(self, column: Ragged) -> dict[str, tuple[int | None, ...]]:
        """Return the shape of a row of the padded array and of its mask, with None for a size that still varies."""
        shape = self.layout(column).static_shape
        mask_shape = shape if isinstance(self._mask, bool) else tuple(shape[axis] for axis in self._mask)
        return {self.name: shape, self.name + MASK: mask_shape}

    @contextlib.contextmanager
    def _naming_field(self) -> Iterator[None]:
        try:
            yield
        except (ArgumentError, TypeError) as error:
            raise SchemaError(f"field {self.name!r}: {error}", field=self.name) from None


def companion(name: str, suffix: str, batch: Mapping[str, object]) -> str:
    """Return the name of a field's companion column, or raise if another field has that name."""
    if name + suffix in batch:
        raise SchemaError(
            f"field {name!r} comes with a column {name + suffix!r}, which is another field's name; rename one with map",
            field=name,
        )
    return name + suffix


def check_padded_fields(batch: Batch, pad: Padding | None) -> None:
    """Raise if `pad` names anything but a ragged column."""
    for name in pad or ():
        if not isinstance(batch.get(name), Ragged):
            raise SchemaError(f"pad names {name!r}, which is no field whose shape varies", field=name)


def densify(batch: Batch, pad: Padding | None = None, keep_ragged: bool = False) -> Batch:
    """Return the batch with each masked or ragged column as a plain array, followed by its companion columns.

    With `keep_ragged`, ragged columns are not padded and get no mask.
    """
    refuse_handles(batch)
    check_padded_fields(batch, pad)
    dense: Batch = {}
    for name in batch:
        dense |= dense_columns(name, batch, pad, keep_ragged)
    return dense


def dense_columns(name: str, batch: Batch, pad: Padding | None, keep_ragged: bool) -> Batch:
    """Return what `densify` makes of one field."""
    column = batch[name]
    if isinstance(column, Ragged):
        return ({name: column} if keep_ragged else FieldPadding(name, pad).columns(batch)) | null_column(name, batch)
    if isinstance(column, np.ndarray) and type(column) is not np.ndarray:  # masked; `np.ma` is slow to import
        return {name: np.asarray(column), companion(name, MASK, batch): ~np.ma.getmaskarray(column)}
    return {name: column}


def null_column(name: str, batch: Batch) -> Batch:
    """Return the column `<name>_null` of a nullable ragged field, and nothing for any other."""
    column = batch[name]
    return (
        {companion(name, NULL, batch): column.nulls} if isinstance(column, Ragged) and column.nulls is not None else {}
    )
