"""The `cast` argument, which gives fields that are stored compactly the dtypes that a model wants."""

from collections.abc import Mapping
from typing import Any

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray

from recordfmt.arguments import suggestion
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.format.record import Batch, masked
from recordfmt.ragged import Ragged
from recordfmt.schema.fields import ITEM_SIZES
from recordfmt.schema.numbers import to_numbers
from recordfmt.schema.refusal import Refusal, describe

Casts = Mapping[str, torch.dtype]
_TOKEN_FIELDS = ("tokens", "input_ids", "labels")


def numpy_dtypes(cast: Casts | None) -> dict[str, np.dtype[Any]]:
    """Check the argument `cast`, and return it with NumPy's dtypes."""
    if cast is not None and not isinstance(cast, Mapping):
        raise ArgumentTypeError(f"cast must be a dict such as {{'tokens': torch.int64}}, not {describe(cast)}")
    return {name: _numpy_dtype(name, dtype) for name, dtype in (cast or {}).items()}


def _numpy_dtype(name: str, dtype: object) -> np.dtype[Any]:
    if not isinstance(dtype, torch.dtype):
        raise ArgumentTypeError(f"cast[{name!r}] must be a dtype of torch, such as torch.int64, not {dtype!r}")
    spelling = str(dtype).removeprefix("torch.")
    if spelling not in ITEM_SIZES:
        raise ArgumentError(f"cast[{name!r}] cannot be {dtype}, which no field can have")
    return np.dtype(getattr(ml_dtypes, spelling, spelling))


def token_dtypes(packs: Batch) -> dict[str, np.dtype[Any]]:
    """Return the default casts of a batch of packs: int64 for tokens and labels, as embeddings and losses take that."""
    arrays = {name: column for name in _TOKEN_FIELDS if isinstance(column := packs.get(name), np.ndarray)}
    return {name: np.dtype(np.int64) for name, array in arrays.items() if array.dtype.kind in "iu"}


def cast_columns(batch: Batch, dtypes: Mapping[str, np.dtype[Any]]) -> Batch:
    """Return the batch with some columns in other dtypes. A float may be rounded; any other change is an error."""
    for name in dtypes:
        if name not in batch:
            raise SchemaError(f"cast names {name!r}, which is no field; {suggestion(name, batch)}", field=name)
    return batch | {name: _cast_column(name, batch[name], dtype) for name, dtype in dtypes.items()}


def _cast_column(name: str, column: object, dtype: np.dtype[Any]) -> NDArray[Any] | Ragged:
    try:
        if isinstance(column, Ragged):
            values = to_numbers(column.values, dtype)
            return Ragged(values, column.offsets, column.shapes, column.nulls, column.declared)
        if not isinstance(column, np.ndarray):
            raise Refusal("values that are not numbers")
        values = to_numbers(np.asarray(column), dtype)
        return values if type(column) is np.ndarray else masked(values, np.ma.getmaskarray(column))
    except Refusal as refusal:
        raise SchemaError(f"cannot cast field {name!r} to {dtype.name}: the batch has {refusal}", field=name) from None
