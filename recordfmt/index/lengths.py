"""Reading one field's lengths for very many rows in any order, as packing does."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.index.column_store import IndexColumn
from recordfmt.index.indexes import Indexes
from recordfmt.kernel.contract import Integers

NO_LENGTH = -1  # of a value that is None
_SPARSE = 32  # asking for single rows is quicker than reading all if fewer than one in so many is wanted


class LengthReader:
    """The size of a field's first varying axis in any stored row.

    Args:
        indexes: The catalog's.
        name: The field's.
        wanted: How many rows will be asked for in all. For many, it reads the whole column once and holds it.
    """

    def __init__(self, indexes: Indexes, name: str, wanted: int) -> None:
        self._column = IndexColumn.of_length(indexes, indexes.length_columns(name)[0])
        rows = indexes.catalog.rows
        self._all_plus_one = self._read_all(rows) if _SPARSE * wanted >= rows else None

    def take(self, rows: Integers) -> Integers:
        """Return the length in each of some stored rows, or NO_LENGTH."""
        if self._all_plus_one is not None:
            return np.asarray(np.subtract(self._all_plus_one.take(rows), 1, dtype=np.int64))
        values, nulls, _ = self._column.take(rows)
        return np.where(nulls, NO_LENGTH, values)

    def _read_all(self, rows: int) -> NDArray[Any]:
        """Return each length plus one, and 0 for None, in two bytes each if all fit: a shuffle reads that fastest."""
        found: NDArray[Any] = np.empty(rows, np.uint16)
        done = 0
        for values, nulls, _ in self._column.chunks():
            if (most := int(values.max()) + 1) > np.iinfo(found.dtype).max:
                found = found.astype(np.uint32 if most < 1 << 32 else np.int64)
            found[done : done + len(values)] = np.where(nulls, 0, values + 1)
            done += len(values)
        return found
