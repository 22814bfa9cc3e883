"""Find the one type that holds the values of a field whose type differs between files of arrays."""

from collections.abc import Collection

import numpy as np

from recordfmt.schema import Field


def unified(fields: Collection[Field]) -> Field | None:
    """Return a field that holds the values of all these, or None if there is none.

    An integer that the unified type cannot hold, such as 2**53 + 1 among floats, is later refused by the writer.
    """
    first = next(iter(fields))
    types = {field.type for field in fields}
    if len({None if field.shape is None else len(field.shape) for field in fields}) > 1:
        return None
    if len(types) == 1:
        item_type = first.type
    elif types == {"string", "bytes"}:
        item_type = "bytes"
    elif all(field.is_numeric for field in fields):
        item_type = np.result_type(*types).name
        if item_type == "float64" and not any(field.is_float for field in fields):  # uint64 with a signed type
            item_type = "int64"
    else:
        return None
    if first.shape is None:
        return Field(first.name, item_type)
    sizes = map(set, zip(*(field.shape or () for field in fields), strict=True))
    return Field(first.name, item_type, tuple(own.pop() if len(own) == 1 else -1 for own in sizes))
