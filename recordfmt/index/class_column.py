"""A column of classes in the cache: each row's value as its rank among the sorted distinct values."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from recordfmt import cache
from recordfmt.index.distinct_values import DistinctValues, EntryValues, SomeValues
from recordfmt.index.file_column import Chunk
from recordfmt.kernel.contract import Integers

LEAST_SLAB_BYTES = 1 << 22
_SLAB_ROW_BYTES = 2
_VALUES_AT_ONCE = 1 << 14


class Classes:
    """The classes of the rows of a catalog or a view. A row with a list is in the class of each distinct item.

    All its arrays have the narrowest integer type that holds them.

    Args:
        entry: What `write_classes` wrote.
        stored: If that was given the codes of a stored column for values, the values that those codes stand for.

    Attributes:
        distinct: The value of each class.
        count: The number of classes.
        sizes: How many rows each class has.
        codes: The class of each pair of a row and a class. The pairs are in the order of the rows, and within a list
            in that of the items' first occurrences.
        owners: The row of each pair, or None if every row has exactly one.
        offsets: Where each row's pairs start, and last their number. It is None if `owners` is.
    """

    def __init__(self, entry: cache.Entry, stored: DistinctValues | None = None) -> None:
        self._entry = entry
        self.distinct: DistinctValues = EntryValues(entry) if stored is None else SomeValues(stored, entry["values"])
        self.count, self.sizes, self.codes = len(self.distinct), entry["sizes"], entry["codes"]
        has_lists = "owners" in entry
        self.owners = entry["owners"] if has_lists else None
        self.offsets = entry["offsets"] if has_lists else None

    def values(self) -> list[Any]:
        """Return the value of every class: sorted, with NaN and then None last."""
        return [value for values, _ in self._counted_values() for value in values]

    def counts(self) -> dict[Any, int]:
        """Return the size of every class by its value, in the same order."""
        return {value: size for part in self._counted_values() for value, size in zip(*part, strict=True)}

    def take(self, rows: Integers) -> Chunk:
        """Return the codes of some rows as values. The owners of a list's are positions in `rows`."""
        if self.offsets is None:
            return Chunk(self.codes.take(rows), np.zeros(len(rows), bool))
        starts = self.offsets.take(rows).astype(np.int64)
        counts = self.offsets.take(rows + 1).astype(np.int64) - starts
        owners = np.repeat(np.arange(len(rows)), counts)
        pairs = (starts - (counts.cumsum() - counts))[owners] + np.arange(len(owners))
        # Long lists have many bytes of codes for each row, so only one slab of them is in memory at a time.
        slab = max(_SLAB_ROW_BYTES * len(self.offsets), LEAST_SLAB_BYTES) // self.codes.dtype.itemsize
        if len(self.codes) <= slab:
            return Chunk(self.codes.take(pairs), np.zeros(len(pairs), bool), owners)
        codes, order = np.empty(len(pairs), self.codes.dtype), np.argsort(pairs // slab, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(pairs[order] // slab)) + 1):
            codes[places] = self.codes.take(pairs[places])
            self.codes.release()
        return Chunk(codes, np.zeros(len(pairs), bool), owners)

    def release(self) -> None:
        """Take its pages out of the process's memory. They come back when they are read."""
        self._entry.release()

    def _counted_values(self) -> Iterator[tuple[list[Any], list[int]]]:
        """Yield the values of the classes and their sizes, a bounded number at a time."""
        for number, sizes in enumerate(self.sizes.chunks(_VALUES_AT_ONCE)):
            yield self.distinct.take(np.arange(len(sizes)) + number * _VALUES_AT_ONCE), sizes.tolist()
            self.distinct.release()
