"""Values that come with a column `_row_id`, which says for which row each is."""

from typing import Any

import numpy as np

from recordfmt.dataset.columns import as_column
from recordfmt.dataset.dataset import Dataset
from recordfmt.edit.given_values import named_columns
from recordfmt.edit.target import Target
from recordfmt.errors import SchemaError
from recordfmt.kernel.contract import Integers
from recordfmt.schema.numbers import to_numbers
from recordfmt.schema.refusal import Refusal
from recordfmt.table.catalog import ROW_ID

_KEY = ROW_ID.name


def matched_by_id(target: Target, values: Any) -> tuple[Target, Any]:
    """Return the view's rows that the values name, in the values' order, and the values without that column.

    Values that have no such column beside others, or whose dataset stores a field of that name, stay as they are.
    """
    names = list(values.schema or ()) if isinstance(values, Dataset) else list(named_columns(values, target.operation))
    if _KEY not in names or len(names) == 1 or _KEY in target.snapshot.manifest.schema.positions:
        return target, values
    others: Any
    if isinstance(values, Dataset):
        given = values.select(_KEY).take(np.arange(len(values)))[_KEY]
        others = values.select([name for name in names if name != _KEY])
    else:
        others = named_columns(values, target.operation)
        given = others.pop(_KEY)
    return Target(target.view.subset(_places_of(_as_ids(given), target)), target.operation), others


def _as_ids(given: object) -> Integers:
    try:
        ids = to_numbers(as_column(ROW_ID, given), ROW_ID.dtype)
        if ids.ndim != 1:
            raise Refusal(f"an array of shape {list(ids.shape)}")
    except Refusal as refusal:
        raise SchemaError(f"the column {_KEY!r} needs an integer for each row, and has {refusal}", field=_KEY) from None
    return ids


def _places_of(ids: Integers, target: Target) -> Integers:
    """Return where the view has the row with each id, or raise SchemaError for the first that is amiss."""
    order = np.argsort(target.row_ids)
    is_there = np.isin(ids, target.row_ids)
    if not is_there.all():
        row, problem = int(is_there.argmin()), "which no row of the view has; it may have been deleted"
    elif len(firsts := np.unique(ids, return_index=True)[1]) < len(ids):
        row, problem = int(np.delete(np.arange(len(ids)), firsts)[0]), "as an earlier row has"
    else:
        return order[np.searchsorted(target.row_ids, ids, sorter=order)]
    raise SchemaError(f"row {row} of the values has {_KEY} {ids[row]}, {problem}", row=row, field=_KEY)
