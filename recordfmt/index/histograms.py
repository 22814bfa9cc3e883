"""Histograms of values that come in chunks, in bounded memory."""

import collections
import itertools
import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.index.column_store import Chunk as Chunk
from recordfmt.index.distinct_values import label_order
from recordfmt.kernel.contract import Integers
from recordfmt.schema.float8 import is_float8, nearest_float8

MOST_DISTINCT = 10_000  # values that are counted one by one
MOST_BARS = 24


class Range(NamedTuple):
    """A bin for the values from `low` up to, but not including, `high`."""

    low: int | float
    high: int | float


class Histogram:
    """A histogram and summary of one field's values, made in at most two passes over them.

    Give every chunk to `survey`, and then call `settle` to choose the bins. Unless the histogram `is_exact`, its
    counts need a second pass, in which every chunk goes to `tally`.

    Args:
        dtype: The type of the values, which is `object` for strings and bytes, and for the mixed values of a path.
        by_value: Whether to give single values their bins, and never use ranges.
        most: The most values that can have a bin each.

    Attributes:
        dtype: The type of the values.
        bins: Each is a value, a `Range`, None, or `...` for all other values.
        counts: The number of values in each bin.
        distinct: The count of each finite value, or None once there are too many.
        nulls, nans, finite: How many values are None, NaN, and neither of those nor infinite.
        least, greatest, mean: These summarize the finite numbers.
    """

    def __init__(self, dtype: np.dtype[Any], by_value: bool = False, most: int = MOST_BARS) -> None:
        self._most = most
        self.dtype = dtype
        self._is_float = dtype.kind not in "biucO"  # to NumPy, a bfloat16 is not of the kind "f"
        self._by_value = by_value or dtype.kind == "O"
        self.distinct: collections.Counter[Any] | None = collections.Counter()
        self.nulls = self.nans = self.finite = 0
        self.least: Any = None
        self.greatest: Any = None
        self.mean = 0.0
        self._infinities: collections.Counter[float] = collections.Counter()
        self._edges: NDArray[Any] | None = None  # between the ranges
        self.bins: list[Any] = []
        self.counts: Integers = np.zeros(0, np.int64)

    @property
    def is_exact(self) -> bool:
        """Whether the survey has counted every value, so that no second pass is needed."""
        return self.distinct is not None

    @property
    def is_hopeless(self) -> bool:
        """Whether there are too many values to count, and no ranges to put them in."""
        return self._by_value and not self.is_exact

    def survey(self, chunk: Chunk) -> None:
        """Take in a chunk during the first pass."""
        values = self._widened(chunk.values[~chunk.nulls])
        self.nulls += len(chunk.values) - len(values)
        if self._is_float:
            self.nans += int(np.isnan(values).sum())
            self._infinities.update(values[np.isinf(values)].tolist())
            values = values[np.isfinite(values)]
        if not len(values):
            return
        self.finite += len(values)
        if self.dtype.kind != "O":
            ends = [values.min().item(), values.max().item()]
            if self.least is not None:
                ends += [self.least, self.greatest]
            self.least, self.greatest = min(ends), max(ends)
            self.mean = self.mean * (1 - len(values) / self.finite) + float((values / float(self.finite)).sum())
        if self.distinct is not None:
            self.distinct.update(values.tolist())
            if len(self.distinct) > (MOST_BARS if self._is_float and not self._by_value else MOST_DISTINCT):
                self.distinct = None

    def settle(self) -> None:
        """Choose the bins after the first pass, and fill in their counts if the histogram `is_exact`."""
        if self.is_hopeless:
            return
        if self.distinct is None or (len(self.distinct) > self._most and not self._by_value):
            edges = self._round_edges()
            self.bins = [Range(*pair) for pair in itertools.pairwise(edges)]
            self._edges = self._as_stored(edges[1:-1])
        elif len(self.distinct) > self._most:
            self.bins = [*(value for value, _ in self.distinct.most_common(self._most - 1)), ...]
        else:
            self.bins = sorted(self.distinct, key=label_order)
        self.bins += sorted(self._infinities)
        if self.nans:
            self.bins.append(math.nan)
        if self.nulls:
            self.bins.append(None)
        self.counts = np.zeros(len(self.bins), np.int64)
        if self.distinct is not None:
            seen = {**self.distinct, **self._infinities, **({math.nan: self.nans} if self.nans else {})}
            chunk = Chunk(np.array(list(seen), self.dtype), np.zeros(len(seen), bool))
            np.add.at(self.counts, self.codes(chunk), np.array(list(seen.values()), np.int64))
            if self.nulls:
                self.counts[-1] += self.nulls

    def tally(self, chunk: Chunk) -> None:
        """Count a chunk during the second pass."""
        self.counts += np.bincount(self.codes(chunk), minlength=len(self.bins))

    def codes(self, chunk: Chunk) -> NDArray[np.uint8]:
        """Return the number of each value's bin."""
        values = self._widened(chunk.values)
        places = {key: at for at, key in enumerate(self.bins)}
        if self._edges is not None:
            codes = np.searchsorted(self._edges, values, side="right").astype(np.uint8)
        else:
            codes = np.fromiter(map(places.get, values.tolist(), itertools.repeat(places.get(..., 0))), np.uint8)
        for infinity in self._infinities:
            codes[values == infinity] = places[infinity]
        if self.nans:
            codes[np.isnan(values)] = places[math.nan]
        codes[chunk.nulls] = places.get(None, 0)
        return codes

    def text(self, key: object) -> str:
        """Return a bin or a value as text, with no more digits than its type has."""
        if isinstance(key, Range):
            return f"{key.low!r} to {key.high if self._is_float else key.high - 1!r}"
        if isinstance(key, float):
            return "NaN" if key != key else str(self.dtype.type(key))
        return "others" if key is ... else repr(key)

    def _widened(self, values: NDArray[Any]) -> NDArray[Any]:
        """Return floats as float64, and other values as they are."""
        with np.errstate(invalid="ignore"):
            return values.astype(np.float64) if self._is_float else values

    def _as_stored(self, edges: list[Any]) -> NDArray[Any]:
        """Return edges rounded as a query rounds them, so that a bin's condition finds just its rows."""
        if is_float8(self.dtype):
            return nearest_float8(np.array(edges, np.float64), self.dtype)[0]
        with np.errstate(over="ignore"):
            return self._widened(np.array(edges, np.float64 if self._is_float else self.dtype).astype(self.dtype))

    def _round_edges(self) -> list[Any]:
        """Return the edges of ranges that cover all values, at multiples of 1, 2 or 5 times a power of ten."""
        least, greatest = Fraction(self.least), Fraction(self.greatest)
        wanted = max((greatest - least) / MOST_BARS, Fraction(math.ulp(0) if self._is_float else 1))
        unit = Fraction(10) ** math.floor(math.log10(wanted))
        step = next(unit * times for times in (1, 2, 5, 10, 20) if unit * times >= wanted)
        edges = [step * at for at in range(least // step, greatest // step + 3)]
        if not self._is_float:
            return list(map(int, edges[:-1]))
        if is_float8(self.dtype):
            return self._float8_edges(edges[0], step)
        most = Fraction(float(np.finfo(np.float64).max))
        floats = [math.inf if edge > most else float(max(edge, -most)) for edge in edges]
        return floats[:-1] if self._as_stored(floats[-2:-1])[0] > self.greatest else floats

    def _float8_edges(self, first: Fraction, step: Fraction) -> list[float]:
        """Return edges about `step` apart that are values of the type, as many steps may round to the same one."""
        edges, edge = [-math.inf], first
        while edges[-1] <= self.greatest:
            if (stored := self._as_stored([float(edge)]).item()) > edges[-1]:
                edges.append(stored)
            edge += step
        return edges[1:]
