"""Batches as plain arrays, for frameworks that have no ragged or masked ones."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.record import Batch
from recordfmt.ragged import Ragged

MASK = "_mask"  # after a field's name: True where the array beside it holds data
NULL = "_null"  # after the name of a nullable field whose shape varies: True for a row that is None


def companion(name: str, suffix: str, batch: Mapping[str, Any]) -> str:
    if name + suffix in batch:
        raise SchemaError(
            f"field {name!r} comes with a column {name + suffix!r}, which is another field's name; rename one with map",
            field=name,
        )
    return name + suffix


def padding_of(name: str, pad: Mapping[str, Any] | None) -> dict[str, Any]:
    """The arguments of `Ragged.pad` for a field, which `pad` gives whole or as just the shape."""
    given = (pad or {}).get(name)
    return dict(given) if isinstance(given, Mapping) else {"shape": given}


def densify(batch: Batch, pad: Mapping[str, Any] | None = None, keep_ragged: bool = False) -> Batch:
    """Each masked or ragged column as an array and its mask. Other columns stay as they are."""
    for name in (pad or {}).keys() - {name for name, column in batch.items() if isinstance(column, Ragged)}:
        raise SchemaError(f"pad names {name!r}, which is no field whose shape varies", field=name)
    dense = {}
    for name, column in batch.items():
        dense[name] = column
        if isinstance(column, Ragged):
            if not keep_ragged:
                dense[name], dense[companion(name, MASK, batch)] = _padded(name, column, padding_of(name, pad))
            if column.nulls is not None:
                dense[companion(name, NULL, batch)] = column.nulls
        elif isinstance(column, np.ndarray) and type(column) is not np.ndarray:
            dense[name], dense[companion(name, MASK, batch)] = np.asarray(column), ~np.ma.getmaskarray(column)
    return dense


def _padded(name: str, column: Ragged, options: dict[str, Any]) -> tuple[Any, Any]:
    try:
        return column.pad(**options), column.mask(**{key: value for key, value in options.items() if key != "value"})
    except (ArgumentError, TypeError) as error:
        raise SchemaError(f"field {name!r}: {error}; change pad, or cut the rows with map", field=name) from None
