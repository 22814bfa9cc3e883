"""Conversion of a batch's ragged and masked columns to plain arrays, for frameworks that have neither."""

from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.record import Batch
from recordfmt.ragged import Ragged, Shape, Side

# The suffixes of a field's companion columns, which keep what a plain array cannot hold.
MASK = "_mask"  # True where the field's array holds data, and not padding or None
NULL = "_null"  # for a nullable field whose shape varies: True for a row that is None


class PadOptions(TypedDict, total=False):
    """The arguments of `Ragged.pad`, which are documented there."""

    value: ArrayLike
    shape: Shape
    multiple_of: int | None
    side: Side


Padding = Mapping[str, Shape | PadOptions]
"""An adapter's `pad` argument: for each field named, the shape of a padded row or the arguments of `Ragged.pad`."""


def companion(name: str, suffix: str, batch: Mapping[str, object]) -> str:
    """Return the name of a field's companion column, or raise if another field has that name."""
    if name + suffix in batch:
        raise SchemaError(
            f"field {name!r} comes with a column {name + suffix!r}, which is another field's name; rename one with map",
            field=name,
        )
    return name + suffix


def padding_of(name: str, pad: Padding | None) -> dict[str, Any]:
    """Return the arguments of `Ragged.pad` for a field, which `pad` gives in full or as just the shape."""
    given = (pad or {}).get(name)
    return dict(given) if isinstance(given, Mapping) else {"shape": given}


def densify(batch: Batch, pad: Padding | None = None, keep_ragged: bool = False) -> Batch:
    """Return the batch with each masked or ragged column as a plain array, followed by its companion columns.

    With `keep_ragged`, ragged columns are not padded and get no mask.
    """
    for name in pad or ():
        if not isinstance(batch.get(name), Ragged):
            raise SchemaError(f"pad names {name!r}, which is no field whose shape varies", field=name)
    dense: Batch = {}
    for name, column in batch.items():
        dense[name] = column
        if isinstance(column, Ragged):
            if not keep_ragged:
                dense[name], dense[companion(name, MASK, batch)] = _padded(name, column, padding_of(name, pad))
            if column.nulls is not None:
                dense[companion(name, NULL, batch)] = column.nulls
        elif isinstance(column, np.ndarray) and type(column) is not np.ndarray:  # masked; `np.ma` is slow to import
            dense[name], dense[companion(name, MASK, batch)] = np.asarray(column), ~np.ma.getmaskarray(column)
    return dense


def _padded(name: str, column: Ragged, options: dict[str, Any]) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return a ragged column as a padded array and its mask."""
    try:
        return column.pad(**options), column.mask(**{key: value for key, value in options.items() if key != "value"})
    except (ArgumentError, TypeError) as error:
        raise SchemaError(f"field {name!r}: {error}; change pad, or cut the rows with map", field=name) from None
