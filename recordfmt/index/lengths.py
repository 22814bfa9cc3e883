"""Reading one field's lengths for very many rows in any order, as packing does."""

import numpy as np

from recordfmt.index.column_store import IndexColumn
from recordfmt.index.indexes import Indexes
from recordfmt.index.stored_columns import cached_numbers, stored_numbers
from recordfmt.kernel.contract import Integers

NO_LENGTH = -1  # of a value that is None
_SPARSE = 32  # asking for single rows is quicker than reading all if fewer than one in so many is wanted


class LengthReader:
    """The size of a field's first varying axis in any stored row.

    Args:
        indexes: The catalog's.
        name: The field's.
        wanted: How many rows will be asked for in all. For many, it has the whole column put in the machine's cache.
    """

    def __init__(self, indexes: Indexes, name: str, wanted: int) -> None:
        column = indexes.length_columns(name)[0]
        whole = stored_numbers if _SPARSE * wanted >= indexes.catalog.rows else cached_numbers
        self._source = whole(indexes, column) or IndexColumn.of_length(indexes, column)

    def take(self, rows: Integers) -> Integers:
        """Return the length in each of some stored rows, or NO_LENGTH."""
        values, nulls, _ = self._source.take(rows)
        lengths = values.astype(np.int64)
        lengths[nulls] = NO_LENGTH
        return lengths
