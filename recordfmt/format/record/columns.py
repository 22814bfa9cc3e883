"""The forms that a batch's columns have where one plain array cannot hold them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.kernel.contract import Column
from recordfmt.ragged import Ragged, join_rows
from recordfmt.schema import Field

RGB_SHAPE = (-1, -1, 3)


def public_column(field: Field, column: Column) -> "Ragged | np.ma.MaskedArray[Any, Any]":
    """Return a column from the kernel as users get it: a `Ragged` if its shape varies, and else a masked array."""
    values, offsets, shapes, nulls = column
    if offsets is not None and shapes is not None:
        return Ragged(values, offsets, shapes, nulls, field.shape)
    assert nulls is not None
    return masked(values, nulls)


def image_column(field: Field, images: Sequence[NDArray[np.uint8] | None]) -> Ragged:
    """Return images that were decoded to RGB as one column."""
    return join_rows(images, field.dtype, RGB_SHAPE, field.nullable)


def masked(values: NDArray[Any], nulls: NDArray[np.bool_]) -> "np.ma.MaskedArray[Any, Any]":
    """Return a nullable column of fixed shape. Its mask has the values' shape, and is True where a row is None."""
    mask = np.empty(values.shape, bool)
    mask[...] = nulls.reshape(nulls.shape + (1,) * (values.ndim - nulls.ndim))
    return np.ma.MaskedArray(values, mask, fill_value=values.dtype.type(0), shrink=False)
