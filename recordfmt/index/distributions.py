"""An index's values and lengths in chunks, with the histogram that suits each."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from recordfmt.format.index import LengthColumn
from recordfmt.format.path_cells import Kind
from recordfmt.index.column_store import Chunk, IndexColumn
from recordfmt.index.file_column import array_dtype
from recordfmt.index.histograms import MOST_BARS, Histogram
from recordfmt.index.indexed_path import IndexedPath
from recordfmt.index.indexes import Indexes
from recordfmt.kernel.contract import EXACT_INTEGERS
from recordfmt.schema import Field

_MOST_CLASSES = 200  # a bin's code is a byte


def value_histogram(field: Field, is_class: bool) -> Histogram:
    """Return an empty histogram for a field's values. Classes and the items of lists are counted value by value."""
    dtype = field.dtype if field.is_numeric else np.dtype(object)
    return Histogram(dtype, is_class or field.shape is not None, _MOST_CLASSES if is_class else MOST_BARS)


def path_histogram(path: IndexedPath) -> Histogram | None:
    """Return an empty histogram for a path's values, or None if it leads to maps. It may read them all once."""
    return None if Kind.MAPS in path.families else Histogram(_common_dtype(path), path.has_lists)


def _common_dtype(path: IndexedPath) -> np.dtype[Any]:
    """Return the type that holds all of a path's values exactly, which is `object` unless they are alike numbers."""
    kinds = (path.kinds | path.item_kinds) - {Kind.LISTS}
    if kinds == {Kind.BOOLS}:
        return np.dtype(bool)
    if not kinds <= {Kind.NUMBERS, Kind.NANS}:
        return np.dtype(object)
    has_floats = has_long_integers = False
    for chunk in path.chunks(np.dtype(object)):
        for value in chunk.values.tolist():
            has_floats |= isinstance(value, float)
            has_long_integers |= isinstance(value, int) and abs(value) > EXACT_INTEGERS
    if not has_floats:
        return np.dtype(np.int64)
    return np.dtype(object if has_long_integers else np.float64)


def length_histogram(column: LengthColumn) -> Histogram:
    """Return an empty histogram for one measure of a field's values."""
    return Histogram(array_dtype(column))


def indexed_lengths(indexes: Indexes, column: LengthColumn) -> Iterator[Chunk]:
    """Yield one size of a field's values for all stored rows."""
    return IndexColumn.of_length(indexes, column).chunks()


def indexed_values(indexes: Indexes, field: Field) -> Iterator[Chunk]:
    """Yield an indexed field's values for all stored rows. Of a list, it yields each row's distinct items."""
    return IndexColumn.of_field(indexes, field).chunks()
