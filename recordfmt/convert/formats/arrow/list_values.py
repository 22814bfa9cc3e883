"""See a batch of nested lists as arrays, without making a Python object of each item."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recordfmt.arrow.nesting import is_list, list_lengths
from recordfmt.ragged import Ragged

_UNKNOWN = -1


class ListValues:
    """One batch of a column, followed down through its lists.

    Attributes:
        items: What the innermost lists hold, all in one array. For a column that has no lists, it is the column.
        has_null_items: Whether a list at any level holds a null.
        is_ragged: Whether some row holds lists of different lengths at one level, and so is not an array.
    """

    def __init__(self, column: pa.Array) -> None:
        self._column = self.items = column
        self.has_null_items = self.is_ragged = False
        self._sizes: list[NDArray[np.int64]] = []  # for each level, each row's length there, if it has lists so deep
        lists_per_row = np.ones(len(column), np.int64)
        while is_list(self.items.type):
            rows, lengths = np.repeat(np.arange(len(column)), lists_per_row), list_lengths(self.items)
            sizes = np.full(len(column), _UNKNOWN)
            sizes[rows] = lengths
            if (sizes[rows] != lengths).any():
                self.is_ragged = True
            self._sizes.append(sizes)
            lists_per_row = np.bincount(rows, lengths, len(column)).astype(np.int64)
            self.items = self.items.flatten()
            if self.items.null_count:
                self.has_null_items = True
        self._items_per_row = lists_per_row

    def inner_sizes(self) -> list[set[int]]:
        """Return the lengths that the lists have at each level below the outermost."""
        return [set(np.unique(sizes).tolist()) - {_UNKNOWN} for sizes in self._sizes[1:]]

    def column(self, shape: tuple[int, ...]) -> Ragged | None:
        """Return what `arrays` does as one column for a field of this shape, or None if the depths differ."""
        if len(shape) != len(self._sizes):
            return None
        sizes = np.stack(self._sizes, axis=1)
        shapes = np.where(sizes == _UNKNOWN, np.maximum(shape, 0), sizes)
        offsets = np.concatenate([[0], np.cumsum(self._items_per_row)])
        nulls = np.asarray(self._column.is_null()) if self._column.null_count else None
        return Ragged(self.items.to_numpy(zero_copy_only=False), offsets, shapes, nulls)

    def arrays(self) -> list[Any]:
        """Return each row as a NumPy array. The items must be numbers, with no null among them, and not ragged."""
        items = self.items.to_numpy(zero_copy_only=False)
        shapes, ends = np.stack(self._sizes, axis=1).tolist(), np.cumsum(self._items_per_row).tolist()
        rows: list[Any] = []
        start = 0
        for row, (shape, end) in enumerate(zip(shapes, ends, strict=True)):
            # None and empty lists do not tell their shape, which the writer takes from the field.
            rows.append(items[start:end].reshape(shape) if end > start else self._column[row].as_py())
            start = end
        return rows
