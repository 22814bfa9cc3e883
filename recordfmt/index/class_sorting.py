"""Ranking a column's values in little memory, however many are distinct: an external merge sort.

The column is cut into *runs*. Each gets a sorted dictionary of its own, which is spilled together with the run's codes
in that dictionary. The dictionaries are then merged through small buffers, which gives each of their values its rank in
the whole column. Last, each run's codes are translated. With few distinct values, the merge is a single small step.

Runs grow with the square root of the rows. The memory does too, and the merge's reads stay in proportion to the rows.
"""

import bisect
import collections
import itertools
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt import cache
from recordfmt.index.column_store import Chunk, join_chunks, memory_of
from recordfmt.index.distinct_values import HEAP_FORMATS, HeapFormat, label_order
from recordfmt.index.spill import Spill, Spilled, narrowed, narrowest
from recordfmt.kernel.contract import Integers

LEAST_RUN_BYTES = 1 << 21
RUN_BYTES_PER_ROOT = 1 << 10  # times the square root of the rows
_DENSE = 4  # integers are counted in a table, and not sorted, if it has at most so many places for each
_OFFSETS_AT_ONCE = 1 << 16


def write_classes(draft: cache.Draft, chunks: Iterable[Chunk], rows: int, heap: str | None) -> None:
    """Write the entry behind `Classes`.

    Args:
        draft: The new entry.
        chunks: The values of all rows, in order. The items of lists have their rows for owners.
        rows: The number of rows.
        heap: The key in `HEAP_FORMATS` if the values are Python objects, and None for an array of numbers.
    """
    form = None if heap is None else HEAP_FORMATS[heap]
    budget = max(LEAST_RUN_BYTES, RUN_BYTES_PER_ROOT * math.isqrt(rows))
    with draft.temporary_file() as file:
        spill = Spill(file)
        runs = [_Run(spill, chunk, form) for chunk in _joined(chunks, budget)]
        ordinary = _write_distinct(draft, spill, runs, form, budget)
        nans, nulls = sum(run.nans for run in runs), sum(run.nulls for run in runs)
        draft.append("sizes", np.array([count for count in (nans, nulls) if count], _size_type(runs)))
        draft.notes.update(ordinary=ordinary, has_nan=nans > 0, has_null=nulls > 0, heap=heap)
        dtype = narrowest(0, max(ordinary + (nans > 0) + (nulls > 0) - 1, 0))
        draft.append("codes", np.empty(0, dtype))
        for run in runs:
            ranks = np.append(run.ranks.read().astype(np.int64), [ordinary, ordinary + (nans > 0)])
            draft.append("codes", ranks.astype(dtype).take(run.codes.read()))
        _write_owners(draft, runs, rows)


class _Run:
    """Consecutive values of a column with their own sorted dictionary, all spilled.

    Attributes:
        length, memory, heap_bytes: The number of values in the dictionary, their `memory_of`, and their heap's size.
        codes: Each value's place in the dictionary. The two codes past its end are for NaN and None.
        counts: How often each value of the dictionary occurs.
        ranks: The rank that each has in the whole column, once the merge has written it.
        owners: The row of each value, if they are the items of lists.
    """

    ranks: Spilled

    def __init__(self, spill: Spill, chunk: Chunk, form: HeapFormat | None) -> None:
        values, nulls, owners = chunk
        are_nan = (values != values) & ~nulls  # which, unlike `isnan`, also works for objects
        self.nans, self.nulls = int(np.count_nonzero(are_nan)), int(np.count_nonzero(nulls))
        if self.nans or self.nulls:
            are_ordinary = ~(are_nan | nulls)
            distinct, places = _dictionary(values[are_ordinary])
            codes = len(distinct) + nulls.astype(np.int64)
            codes[are_ordinary] = places
        else:
            distinct, codes = _dictionary(values)
        self.length, self.memory, self._form = len(distinct), memory_of(distinct), form
        self.codes = spill.put(narrowed(codes))
        self.counts = spill.put(narrowed(np.bincount(codes, minlength=self.length)[: self.length]))
        self.owners = None if owners is None else spill.put(narrowed(owners))
        if form is None:
            self._values = spill.put(distinct)
        else:
            heap, ends = form.pack(distinct)
            self._values, self._bounds = spill.put(heap), spill.put(np.append(0, ends))
        self.heap_bytes = 0 if form is None else self._values.length

    def values(self, first: int, end: int) -> NDArray[Any]:
        """Return a part of the dictionary."""
        if self._form is None:
            return self._values.read(first, end)
        bounds = self._bounds.read(first, end + 1)
        heap, bounds = self._values.read(bounds.item(0), bounds.item(-1)), bounds - bounds[0]
        return np.array(self._form.unpack(heap, bounds[:-1], bounds[1:]), object)

    def extremes(self) -> NDArray[Any]:
        """Return the least and the greatest value of the dictionary, if it has any."""
        return np.concatenate([self.values(0, min(1, self.length)), self.values(max(self.length - 1, 0), self.length)])


class _Cursor:
    """The next few values of a run's dictionary, during the merge.

    Attributes:
        done: How many values have been taken.
        first: The `label_order` of the next one.
        last: That of the last value in the buffer, or None if the run has no more beyond it.
    """

    def __init__(self, run: _Run, budget: int) -> None:
        self.run, self.done = run, 0
        self._size = max(budget * run.length // run.memory, 1)
        self._values, self._counts = run.values(0, 0), run.counts.read(0, 0)
        self._top_up()

    def pop(self, limit: tuple[int, Any] | None) -> tuple[NDArray[Any], NDArray[Any]]:
        """Take the values up to a `label_order`, or all for None, out of the buffer, with their counts."""
        count = len(self._values)
        if limit is not None and self._values.dtype.kind == "O":
            count = bisect.bisect_right(self._values, limit, key=label_order)
        elif limit is not None:
            count = int(self._values.searchsorted(self._values.dtype.type(limit[1]), "right"))
        taken = self._values[:count], self._counts[:count]
        self._values, self._counts, self.done = self._values[count:], self._counts[count:], self.done + count
        if self.done < self.run.length:
            self._top_up()
        return taken

    def _top_up(self) -> None:
        first, end = self.done + len(self._values), min(self.done + self._size, self.run.length)
        if first < end and 2 * len(self._values) <= self._size:
            self._values = np.concatenate([self._values, self.run.values(first, end)])
            self._counts = np.concatenate([self._counts, self.run.counts.read(first, end)])
            self.last = label_order(self._values.item(-1)) if end < self.run.length else None
        self.first = label_order(self._values.item(0))


def _joined(chunks: Iterable[Chunk], budget: int) -> Iterator[Chunk]:
    """Yield the same values in chunks that take about `budget` bytes to sort, or more if they came so."""
    parts: list[Chunk] = []
    held = 0
    for chunk in chunks:
        parts.append(chunk)
        held += memory_of(chunk.values)
        if held >= budget:
            yield join_chunks(parts)
            parts, held = [], 0
    if held:
        yield join_chunks(parts)


def _dictionary(values: NDArray[Any]) -> tuple[NDArray[Any], Integers]:
    """Return the sorted distinct values among some that are not NaN or None, and each value's place among them.

    Of objects that are equal, such as 1 and True, the first stands for all.
    """
    if values.dtype.kind == "O":
        seen: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
        arrivals = np.fromiter(map(seen.__getitem__, values.tolist()), np.int64, len(values))
        found = list(seen)
        keys = found if len(set(map(type, found))) <= 1 else list(map(label_order, found))
        order, places = np.array(sorted(seen.values(), key=keys.__getitem__), np.int64), np.empty(len(found), np.int64)
        places[order] = np.arange(len(found))
        return np.array(found, object)[order], places[arrivals]
    if values.dtype.kind == "f":
        values = values + 0.0  # which turns -0.0 into 0.0, so that the order of the rows does not choose between them
    elif len(values) and (greatest := int(values.max())) < 1 << 63:
        least = int(values.min())
        if greatest - least < _DENSE * len(values):
            offsets = np.subtract(values, least, dtype=np.int64, casting="unsafe")
            are_present = np.bincount(offsets) > 0
            return (np.flatnonzero(are_present) + least).astype(values.dtype), (are_present.cumsum() - 1).take(offsets)
    return np.unique(values, return_inverse=True)


def _size_type(runs: list[_Run]) -> np.dtype[Any]:
    """Return a type that holds the number of all values, and so the size of any class."""
    return narrowest(0, sum(run.codes.length for run in runs))


def _write_distinct(draft: cache.Draft, spill: Spill, runs: list[_Run], form: HeapFormat | None, budget: int) -> int:
    """Write the ordinary values of all runs in order, and their sizes. Set the runs' ranks, and return the count."""
    rank_type, size_type = narrowest(0, sum(run.length for run in runs)), _size_type(runs)
    for run in runs:
        run.ranks = spill.reserve(run.length, rank_type)
    if form is None:
        dtype = narrowed(np.concatenate([run.extremes() for run in runs] or [np.empty(0, np.uint8)])).dtype
        draft.append("values", np.empty(0, dtype))
    else:
        dtype = narrowest(0, sum(run.heap_bytes for run in runs))
        draft.append("heap", np.empty(0, np.uint8))
        draft.append("bounds", np.zeros(1, dtype))
    count = heap_bytes = 0
    for distinct, sizes in _merged(runs, budget):
        count += len(distinct)
        draft.append("sizes", sizes.astype(size_type))
        if form is None:
            draft.append("values", distinct.astype(dtype, copy=False))
        else:
            heap, ends = form.pack(distinct)
            draft.append("heap", heap)
            draft.append("bounds", (ends + heap_bytes).astype(dtype))
            heap_bytes += len(heap)
    return count


def _merged(runs: list[_Run], budget: int) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Yield the values of all dictionaries in order, each once, with their total counts. Write their ranks back."""
    cursors, count = [_Cursor(run, budget // len(runs)) for run in runs if run.length], 0
    while cursors:
        # No value up to the limit is still on disk, and at least one buffer is used up.
        limit = min((cursor.last for cursor in cursors if cursor.last is not None), default=None)
        active = [cursor for cursor in cursors if limit is None or cursor.first <= limit]
        all_values, all_counts = zip(*(cursor.pop(limit) for cursor in active), strict=True)
        distinct, places = _dictionary(np.concatenate(all_values))
        ranks, start = places + count, 0
        for cursor, values in zip(active, all_values, strict=True):
            cursor.run.ranks.write(cursor.done - len(values), ranks[start : start + len(values)])
            start += len(values)
        yield distinct, np.bincount(places, np.concatenate(all_counts))  # as float64, which is exact up to 2^53
        count += len(distinct)
        cursors = [cursor for cursor in cursors if cursor.done < cursor.run.length]


def _write_owners(draft: cache.Draft, runs: list[_Run], rows: int) -> None:
    """Write each value's row and each row's first value, unless every row has exactly one."""
    starts = list(itertools.accumulate((run.codes.length for run in runs), initial=0))
    parts = [(run.owners, start) for run, start in zip(runs, starts, strict=False) if run.owners is not None]
    are_own = (np.array_equal(owners.read(), np.arange(start, start + owners.length)) for owners, start in parts)
    if starts[-1] == rows and all(are_own):
        return
    owner_type, offset_type, done = narrowest(0, rows), narrowest(0, starts[-1]), 0

    def write_offsets(owners: NDArray[Any], start: int, end: int) -> None:
        """Write the offsets of the rows up to `end`, from the owners of the values that begin at `start`."""
        for first in range(done, end, _OFFSETS_AT_ONCE):
            places = np.searchsorted(owners, np.arange(first, min(first + _OFFSETS_AT_ONCE, end), dtype=owner_type))
            draft.append("offsets", (places + start).astype(offset_type))

    draft.append("owners", np.empty(0, owner_type))
    for spilled, start in parts:
        owners = spilled.read().astype(owner_type, copy=False)
        draft.append("owners", owners)
        write_offsets(owners, start, owners.item(-1) + 1)
        done = owners.item(-1) + 1
    write_offsets(np.empty(0, owner_type), starts[-1], rows + 1)
