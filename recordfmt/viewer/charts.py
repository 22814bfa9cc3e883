"""The page's histograms. Each keeps a byte for each row, so that a filter's counts need no query."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from recordfmt.format.index import quote
from recordfmt.index.distributions import indexed_lengths, indexed_values, measure_of, value_histogram
from recordfmt.index.histograms import Chunk, Histogram, Range
from recordfmt.index.indexes import Indexes
from recordfmt.index.predicate.tree import RESERVED_WORDS

_MOST_CHARTS = 12
_LONGEST_LITERAL = 500


class Bar(NamedTuple):
    label: str
    class_name: str
    condition: str | None  # None if a click cannot filter by it
    is_range: bool


@dataclasses.dataclass
class Chart:
    title: str
    bars: list[Bar]
    ends: tuple[str, str]
    totals: list[int]
    codes: Any
    owners: Any  # each code's row, if they are not one to a row

    def counts(self, mask: Any) -> list[int]:
        if mask is None:
            return self.totals
        codes = self.codes[mask if self.owners is None else mask[self.owners]]
        return list(np.bincount(codes, minlength=len(self.bars)).tolist())


def sql_name(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name) and name.upper() not in RESERVED_WORDS else quote(name)


def make_charts(indexes: Indexes, classes: Mapping[str, Mapping[int, str]]) -> list[Chart]:
    """Of classes, other indexed fields, and lengths: the first that have something to show."""
    makers: list[Callable[[], Chart | None]] = []
    for field in sorted(indexes.layout.indexed, key=lambda field: field.name not in classes):
        histogram, chunks = value_histogram(field, field.name in classes), indexed_values(indexes, field)
        names = classes.get(field.name, {})
        makers.append(functools.partial(_chart, field.name, sql_name(field.name), histogram, chunks, names))
    for column in indexes.layout.lengths:
        measure, name = measure_of(column), column.field.name
        term = f"{measure}({sql_name(name)})" if measure.isalpha() else quote(column.name)
        histogram, chunks = Histogram(np.dtype(np.int64)), indexed_lengths(indexes, column)
        makers.append(functools.partial(_chart, f"{measure}({name})", term, histogram, chunks, {}))
    return list(itertools.islice(filter(None, (make() for make in makers[: 2 * _MOST_CHARTS])), _MOST_CHARTS))


def _chart(
    title: str, term: str, histogram: Histogram, chunks: Iterator[Chunk], classes: Mapping[int, str]
) -> Chart | None:
    kept = []
    for chunk in chunks:
        histogram.survey(chunk)
        if histogram.is_hopeless:
            return None
        kept.append(chunk)
    histogram.settle()
    if len(histogram.bins) < 2 or (... in histogram.bins and histogram.counts[0] == 1):  # all alike, or all unlike
        return None
    codes = np.concatenate([histogram.codes(chunk) for chunk in kept])
    owners = None if kept[0].owners is None else np.concatenate([np.asarray(chunk.owners) for chunk in kept])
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
    return Chart(title, bars, ends, np.bincount(codes, minlength=len(bars)).tolist(), codes, owners)


def _condition(term: str, key: Any, histogram: Histogram, is_list: bool) -> str | None:
    if key is ...:
        return None
    if key is None or key != key:
        return f"{term} IS NULL" if key is None else f"isnan({term})"
    if isinstance(key, Range) and isinstance(key.low, int):
        return f"{term} BETWEEN {key.low} AND {key.high - 1}"
    if isinstance(key, Range):
        return f"{term} >= {key.low!r} AND {term} < {repr(key.high).replace('inf', '9e999')}"
    if isinstance(key, str):
        literal = "'" + key.replace("'", "''") + "'"
    else:
        literal = f"x'{key.hex()}'" if isinstance(key, bytes) else histogram.text(key).replace("inf", "9e999")
    if len(literal) > _LONGEST_LITERAL:
        return None
    return f"{literal} IN {term}" if is_list else f"{term} = {literal}"
