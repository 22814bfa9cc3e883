"""Build the viewer's histograms. Each keeps a byte for each row, so counting under a filter needs no query."""

import dataclasses
import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.format.index import quote
from recordfmt.index.distributions import (
    indexed_lengths,
    indexed_values,
    length_histogram,
    path_histogram,
    value_histogram,
)
from recordfmt.index.histograms import Chunk, Histogram, Range
from recordfmt.index.indexed_path import IndexedPath
from recordfmt.index.indexes import Indexes
from recordfmt.index.predicate.tree import RESERVED_WORDS
from recordfmt.index.spill import narrowest

_MOST_CHARTS = 12
_LONGEST_LITERAL = 500
_COUNTED_AT_ONCE = 1 << 16


class Bar(NamedTuple):
    """One bar of a chart: a value, a range of values, or all others."""

    label: str
    class_name: str
    condition: str | None  # None if a click cannot filter by it
    is_range: bool


@dataclasses.dataclass
class Chart:
    """A histogram of one indexed field or length, which can be counted again for any set of rows."""

    title: str
    bars: list[Bar]
    ends: tuple[str, str]  # the labels at the two ends of the axis, if the bars are ranges
    totals: list[int]  # each bar's count with no filter
    codes: NDArray[np.uint8]  # the number of each value's bar
    owners: NDArray[np.integer[Any]] | None  # each value's row, if the values are items of lists

    def counts(self, mask: NDArray[np.bool_] | None) -> list[int]:
        """Return each bar's count among the rows that `mask` marks, or among all rows if it is None."""
        if mask is None:
            return self.totals
        codes = self.codes[mask if self.owners is None else mask[self.owners]]
        return _tally(codes, len(self.bars))


def sql_name(name: str) -> str:
    """Return a field's name as SQL, in quotes only if it needs them."""
    return name if re.fullmatch(r"[A-Za-z_]\w*", name) and name.upper() not in RESERVED_WORDS else quote(name)


def make_charts(indexes: Indexes, classes: Mapping[str, Mapping[int, str]]) -> list[Chart]:
    """Return the first few charts that have something to show: of classes, then other fields, paths and lengths."""
    makers: list[Callable[[], Chart | None]] = []
    for field in sorted(indexes.layout.indexed, key=lambda field: field.name not in classes):
        histogram = value_histogram(field, field.name in classes)
        chunks = functools.partial(indexed_values, indexes, field)
        names = classes.get(field.name, {})
        makers.append(functools.partial(_chart, field.name, sql_name(field.name), histogram, chunks, names))
    makers += [functools.partial(_path_chart, path) for path in indexes.paths()]
    for column in indexes.layout.lengths:
        measure, name = column.measure, column.field.name
        term = f"{measure}({sql_name(name)})" if measure.isalpha() else quote(column.name)
        histogram, chunks = length_histogram(column), functools.partial(indexed_lengths, indexes, column)
        makers.append(functools.partial(_chart, f"{measure}({name})", term, histogram, chunks, {}))
    # Each attempt reads a whole column of the index, so they are made one by one, and only so many.
    attempts = (make() for make in makers[: 2 * _MOST_CHARTS])
    return list(itertools.islice(filter(None, attempts), _MOST_CHARTS))


def _path_chart(path: IndexedPath) -> Chart | None:
    histogram = path_histogram(path)
    if histogram is None:
        return None
    return _chart(path.name, path.name, histogram, functools.partial(path.chunks, histogram.dtype), {})


def _chart(
    title: str, term: str, histogram: Histogram, chunks: Callable[[], Iterator[Chunk]], classes: Mapping[int, str]
) -> Chart | None:
    """Return the chart of some values, or None if it would say nothing. `term` is how SQL refers to them.

    It reads the `chunks` twice, since the bins are known only at the end, and the values may take much memory.
    """
    count, last_owner = 0, None
    for chunk in chunks():
        histogram.survey(chunk)
        count += len(chunk.values)
        if chunk.owners is not None and len(chunk.owners):
            last_owner = int(chunk.owners[-1])
        if histogram.is_hopeless:
            return None
    histogram.settle()
    if len(histogram.bins) < 2 or (... in histogram.bins and histogram.counts[0] == 1):  # all alike, or all unlike
        return None
    codes, done = np.empty(count, np.uint8), 0
    owners = None if last_owner is None else np.empty(count, narrowest(0, last_owner))
    for chunk in chunks():
        codes[done : done + len(chunk.values)] = histogram.codes(chunk)
        if owners is not None:
            owners[done : done + len(chunk.values)] = chunk.owners
        done += len(chunk.values)
    bars = [
        Bar(
            key[:80] if isinstance(key, str) and key.strip() else histogram.text(key)[:80],
            classes.get(key, ""),
            _condition(term, key, histogram, owners is not None),
            isinstance(key, Range),
        )
        for key in histogram.bins
    ]
    ranges = [key for key in histogram.bins if isinstance(key, Range)]
    ends = (repr(ranges[0].low), repr(ranges[-1].high)) if ranges else ("", "")
    return Chart(title, bars, ends, _tally(codes, len(bars)), codes, owners)


def _tally(codes: NDArray[np.uint8], bars: int) -> list[int]:
    """Return how often each bar's number occurs. NumPy would first widen all of them to 8 bytes."""
    totals = np.zeros(bars, np.int64)
    for first in range(0, len(codes), _COUNTED_AT_ONCE):
        totals += np.bincount(codes[first : first + _COUNTED_AT_ONCE], minlength=bars)
    return list(totals.tolist())


def _condition(term: str, key: Any, histogram: Histogram, is_list: bool) -> str | None:
    """Return the SQL that selects the rows of the bin `key`, or None if there is none that fits in a URL."""
    if key is ...:
        return None
    if key is None:
        return f"{term} IS NULL"
    if isinstance(key, float) and math.isnan(key):
        return f"isnan({term})"
    if isinstance(key, Range) and isinstance(key.low, int):
        return f"{term} BETWEEN {key.low} AND {key.high - 1}"
    if isinstance(key, Range):  # SQL has no word for infinity, but reads 9e999 as it
        return f"{term} >= {key.low!r} AND {term} < {repr(key.high).replace('inf', '9e999')}"
    if isinstance(key, str):
        literal = "'" + key.replace("'", "''") + "'"
    else:
        literal = f"x'{key.hex()}'" if isinstance(key, bytes) else histogram.text(key).replace("inf", "9e999")
    if len(literal) > _LONGEST_LITERAL:
        return None
    return f"{literal} IN {term}" if is_list else f"{term} = {literal}"
