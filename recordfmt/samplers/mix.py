"""The sampler that mixes several datasets by weight.

Each dataset is one shuffled *ring* of its rows. An epoch takes a stretch of each ring, from where the last one ended.
A dataset's *quota*, its exact share of an epoch, is seldom whole. So the quotas are laid end to end, shifted by a
*nudge* of less than one row that differs from epoch to epoch, and cut at whole rows.
"""

import copy
import itertools
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.errors import ArgumentError
from recordfmt.format.order import permutation, quotas
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.caller import warn_caller
from recordfmt.samplers.base import BuiltIn, Sampler, optional_count
from recordfmt.samplers.orders import Rows
from recordfmt.samplers.simple import draw_count
from recordfmt.samplers.weighted import Floats, checked_weights

# Multiples of the golden ratio's fraction spread over 0 to 1 more evenly than those of any other number.
_GOLDEN = Fraction(6_180_339_887, 10**10)


class _Shares(NamedTuple):
    """How an epoch is shared among the datasets."""

    lengths: tuple[int, ...]  # each dataset's rows
    bounds: list[Fraction]  # where each quota starts when they are laid end to end, and last their total
    period: int  # the fewest epochs in which every dataset's quotas add up to whole rows


class _Stretches(NamedTuple):
    """What one epoch takes from the rings."""

    bounds: list[int]  # as in `_Shares`, cut at whole rows
    ring_starts: list[int]  # how many rows each ring has given before


class Mix(BuiltIn):
    """Rows from each of several datasets, in set proportions to within a row each epoch.

    The datasets are those of the list given to the loader or to `rf.open`. Each gives all its rows before it gives
    any again: one with fewer than its share repeats evenly, and one with more goes on in the next epoch.

    Args:
        weights: One number for each dataset. They need not sum to 1.
        num_samples: The rows in an epoch. By default it has as many as all the datasets do.
    """

    class _Settings(NamedTuple):
        weights: Floats
        num_samples: int | None

    _settings: _Settings
    _NOT_IN_IDENTITY = ("shuffles", "_is_release_1")
    _is_release_1 = False
    shuffles = True

    def __init__(self, weights: ArrayLike, num_samples: int | None = None) -> None:
        self._settings = self._Settings(checked_weights(weights, "dataset"), optional_count("num_samples", num_samples))

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        shares = self._cached(dataset, self._shares)
        stretches = (_stretches_of_release_1 if self._is_release_1 else _stretches)(shares, int(epoch))
        bounds, first_rows = np.array(stretches.bounds), np.cumsum([0, *shares.lengths])
        slots_of = permutation(stretches.bounds[-1], seed, epoch, "mix").many

        def draw(positions: Integers) -> Integers:
            slots = slots_of(positions)
            members, rows = np.searchsorted(bounds, slots, side="right") - 1, np.empty_like(slots)
            for member in np.unique(members).tolist():
                is_own, length = members == member, shares.lengths[member]
                turns = (slots[is_own] - bounds[member] + stretches.ring_starts[member] % length) % length
                rows[is_own] = first_rows[member] + permutation(length, seed, member, "ring").many(turns)
            return rows

        return Rows(stretches.bounds[-1], draw)

    def _as_in_release_1(self, dataset: Dataset) -> Sampler | None:
        if self._cached(dataset, self._shares).period == 1:  # with whole quotas, both give the same orders
            return None
        earlier = copy.copy(self)
        earlier._is_release_1, earlier._cache = True, self._cache
        return earlier

    def _shares(self, dataset: Dataset) -> _Shares:
        lengths, given = plan_of(dataset).properties.member_lengths, self._settings.weights
        if lengths is None or len(lengths) != len(given):
            raise ArgumentError(
                f"Mix has {len(given)} weights, so the loader needs a list of as many datasets, as in "
                "rf.Loader([a, b], 32, sampler=Mix([0.7, 0.3])); filter each by itself, and put Mix first in a chain"
            )
        weights = np.where(np.array(lengths) > 0, given, 0.0)
        if len(dataset) and not weights.any():
            raise ArgumentError("every dataset that has rows has the weight 0")
        if len(dataset) and (empty := np.flatnonzero(weights != given).tolist()):
            warn_caller(f"datasets {empty} of the mix are empty; the others share their weight", UserWarning)
        count = draw_count(self._settings.num_samples, len(dataset), len(dataset))
        own_quotas = quotas(count, weights.tolist() if count else [1] * len(lengths))
        bounds = list(itertools.accumulate(own_quotas, initial=Fraction()))
        return _Shares(lengths, bounds, math.lcm(*(bound.denominator for bound in bounds)))


def _stretches(shares: _Shares, epoch: int) -> _Stretches:
    """Return stretches that start exactly where those of the epoch before ended.

    The nudge of epoch k is the fraction of k * stride / period. It takes each multiple of 1 / period once in a period,
    so that after each period every dataset has had exactly its share.
    """
    period = shares.period
    stride = next(one for one in itertools.count(round(period * _GOLDEN)) if math.gcd(one, period) == 1)
    nudge = Fraction(epoch * stride % period, period)
    # Each is the sum over all earlier epochs of where a bound was cut, plus a term that is the same for all bounds.
    sums = [_floor_sum(epoch, stride, int(bound * period), period) for bound in shares.bounds]
    return _Stretches(
        [math.floor(bound + nudge) for bound in shares.bounds], [end - start for start, end in itertools.pairwise(sums)]
    )


def _stretches_of_release_1(shares: _Shares, epoch: int) -> _Stretches:
    """Return stretches that start where exact quotas would have, and so may skip or repeat a row or two."""
    nudge = epoch * _GOLDEN % 1
    return _Stretches(
        [math.floor(bound + nudge) for bound in shares.bounds],
        [math.floor(epoch * (end - start)) for start, end in itertools.pairwise(shares.bounds)],
    )


def _floor_sum(count: int, slope: int, offset: int, divisor: int) -> int:
    """Return the sum of `(slope * k + offset) // divisor` for k in `range(count)`, in logarithmic time.

    The sum counts the grid points under a line. Taking the whole parts out leaves a line that is flatter than 1, whose
    points are counted by rows instead of by columns: the same problem with smaller numbers, as in Euclid's algorithm.
    """
    total = 0
    while count:
        total += slope // divisor * (count * (count - 1) // 2) + offset // divisor * count
        slope, offset = slope % divisor, offset % divisor
        count, offset = divmod(slope * count + offset, divisor)
        slope, divisor = divisor, slope
    return total
