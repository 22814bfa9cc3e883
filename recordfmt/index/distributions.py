"""An index's values and lengths in chunks, with the histogram that suits each."""

from collections.abc import Iterator

import numpy as np

from recordfmt.format.index import LengthColumn
from recordfmt.index.column_store import Chunk, IndexColumn
from recordfmt.index.histograms import MOST_BARS, Histogram
from recordfmt.index.indexes import Indexes
from recordfmt.schema import Field

_MOST_CLASSES = 200  # a bin's code is a byte


def value_histogram(field: Field, is_class: bool) -> Histogram:
    """Return an empty histogram for a field's values. Classes and the items of lists are counted value by value."""
    dtype = field.dtype if field.is_numeric else np.dtype(object)
    return Histogram(dtype, is_class or field.shape is not None, _MOST_CLASSES if is_class else MOST_BARS)


def measure_of(column: LengthColumn) -> str:
    """Return what a length column measures: "len", "len2", "len3" and so on, "height" or "width"."""
    return column.name.split("_")[1]


def indexed_lengths(indexes: Indexes, column: LengthColumn) -> Iterator[Chunk]:
    """Yield one size of a field's values for all stored rows."""
    return IndexColumn.of_length(indexes, column).chunks()


def indexed_values(indexes: Indexes, field: Field) -> Iterator[Chunk]:
    """Yield an indexed field's values for all stored rows. Of a list, it yields each row's distinct items."""
    return IndexColumn.of_field(indexes, field).chunks()
