"""Samplers that draw rows, or datasets, by weight."""

import itertools
import math
import warnings
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.arguments import flag
from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.order import permutation, quotas, words
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.base import BuiltIn, optional_count
from recordfmt.samplers.orders import Rows, listed
from recordfmt.samplers.simple import draw_count
from recordfmt.schema.numbers import to_numbers
from recordfmt.schema.refusal import Refusal

Floats = NDArray[np.float64]


def _weights(given: Any, what: str) -> Floats:
    try:
        weights = np.array(to_numbers(given, np.dtype(np.float64)))
    except Refusal as refusal:
        raise ArgumentError(f"weights must be numbers, not {refusal}") from None
    if weights.ndim != 1:
        raise ArgumentError(f"weights must be a flat list with one for each {what}, not of shape {list(weights.shape)}")
    for at in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise ArgumentError(f"{what} {at} has the weight {weights[at]}; a weight must be a finite number, at least 0")
    return weights


def _uniform(seed: int, epoch: int, positions: Integers) -> Floats:
    """From 0 up to, but not including, 1."""
    return (words(seed, epoch, "weighted", positions) >> np.uint64(11)) * 2.0**-53


class Weighted(BuiltIn):
    """Rows drawn in proportion to `weights`: one for each row, or the name of an indexed field that holds them."""

    shuffles = True

    def __init__(self, weights: Any, num_samples: int | None = None, replacement: bool = True) -> None:
        self._weights = weights if isinstance(weights, str) else _weights(weights, "row")
        self._num_samples, self._replacement = (
            optional_count("num_samples", num_samples),
            flag("replacement", replacement),
        )

    def _read(self, dataset: Dataset) -> tuple[Integers, Floats]:
        """The rows that can be drawn, and their weights, scaled so that no sum overflows."""
        weights = self._weights
        if isinstance(weights, str):
            if not dataset._source.schema[weights].is_numeric:
                raise SchemaError(f"field {weights!r} holds no numbers to weigh rows by", field=weights)
            values, codes, _ = dataset._groups(weights)
            weights = _weights(np.array(values, np.float64)[codes], "row")
        if len(weights) != len(dataset):
            raise ArgumentError(f"there are {len(weights)} weights for {len(dataset)} rows")
        rows = np.flatnonzero(weights)
        if len(dataset) and not len(rows):
            raise ArgumentError("every weight is 0")
        return rows, weights[rows] / weights.max(initial=0)

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        rows, weights = self._remember(dataset, self._read)
        if not self._replacement:
            # Each row waits an exponential time at the rate of its weight, and they are drawn as they arrive.
            with np.errstate(divide="ignore"):
                waits = np.log(-np.log1p(-_uniform(seed, epoch, rows))) - np.log(weights)
            return listed(rows[np.argsort(waits, kind="stable")]).first(self._num_samples)
        ends = np.cumsum(weights)

        def draw(positions: Integers) -> Integers:
            spots = _uniform(seed, epoch, positions) * ends[-1]
            return np.asarray(rows[np.searchsorted(ends[:-1], spots, side="right")])

        return Rows(draw_count(self._num_samples, len(dataset), len(rows)), draw)


class Mix(BuiltIn):
    """Rows from each of several datasets in proportion to `weights`, to within a row each epoch.

    The datasets are those of the list given to the loader or to `rf.open`. An epoch has as many rows as they do, or
    `num_samples`. A dataset with fewer rows than its share repeats evenly, and one with more goes on in the next epoch.
    """

    shuffles = True

    def __init__(self, weights: Any, num_samples: int | None = None) -> None:
        self._weights, self._num_samples = _weights(weights, "dataset"), optional_count("num_samples", num_samples)

    def _read(self, dataset: Dataset) -> tuple[list[int], list[Fraction]]:
        """Each dataset's rows, and its quota of an epoch."""
        sizes = dataset._part_sizes()
        if sizes is None or len(sizes) != len(self._weights):
            raise ArgumentError(
                f"Mix has {len(self._weights)} weights, so the loader needs a list of as many datasets, as in "
                "rf.Loader([a, b], 32, sampler=Mix([0.7, 0.3])); filter each by itself, and put Mix first in a chain"
            )
        weights = self._weights * (np.array(sizes) > 0)
        if len(dataset) and not weights.any():
            raise ArgumentError("every dataset that has rows has the weight 0")
        if len(dataset) and (empty := np.flatnonzero(weights != self._weights).tolist()):
            warnings.warn(f"datasets {empty} of the mix are empty; the others share their weight", stacklevel=2)
        count = draw_count(self._num_samples, len(dataset), len(dataset))
        return sizes, quotas(count, weights.tolist() if count else [1] * len(sizes))

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        sizes, own_quotas = self._remember(dataset, self._read)
        # Rounding at another place each epoch gives even a quota of under one row its due.
        nudge = epoch * Fraction(6_180_339_887, 10**10) % 1
        first_slots = np.array(
            [math.floor(end + nudge) for end in itertools.accumulate(own_quotas, initial=Fraction())]
        )
        starts, slots_of = np.cumsum([0, *sizes]), permutation(int(first_slots[-1]), seed, epoch, "mix").many

        def draw(positions: Integers) -> Integers:
            slots = slots_of(positions)
            owners = np.searchsorted(first_slots, slots, side="right") - 1
            for owner in np.unique(owners).tolist():
                own, size = owners == owner, sizes[owner]
                # Each dataset is one shuffled ring, around which epoch after epoch goes on.
                turns = (slots[own] - first_slots[owner] + math.floor(epoch * own_quotas[owner]) % size) % size
                slots[own] = starts[owner] + permutation(size, seed, owner, "ring").many(turns)
            return slots

        return Rows(int(first_slots[-1]), draw)
