"""Release 1's order of a mix, which takes a stretch of each source's turns for an epoch and shuffles them all.

A source's *quota*, its exact share of an epoch, is seldom whole. So the quotas are laid end to end, shifted by a
*nudge* of less than one row that differs from epoch to epoch, and cut at whole rows. Each turn then has a *slot*.
"""

import itertools
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from recordfmt.format.order import permutation, quotas
from recordfmt.kernel.contract import Integers

# Multiples of the golden ratio's fraction spread over 0 to 1 more evenly than those of any other number.
_GOLDEN = Fraction(6_180_339_887, 10**10)


class Shuffling(NamedTuple):
    """All that decides the shuffled epochs, besides the seed."""

    weights: tuple[float, ...]  # 0 for an empty source
    rows: int  # in an epoch
    sizes: tuple[int, ...]  # each source's rows
    is_release_1: bool = False  # whether epochs after the first have that release's fault

    @property
    def has_whole_quotas(self) -> bool:
        """Whether every source's share of an epoch is a whole number of rows, so that release 1 had no fault."""
        return _shares(self).period == 1


class _Shares(NamedTuple):
    """How an epoch is shared among the sources."""

    bounds: list[Fraction]  # where each quota starts when they are laid end to end, and last their total
    period: int  # the fewest epochs in which every source's quotas add up to whole rows


class _Stretches(NamedTuple):
    """What one epoch takes from the sources."""

    bounds: list[int]  # as in `_Shares`, cut at whole rows
    first_turns: list[int]


class ShuffledEpoch:
    """One epoch's sources and turns.

    Attributes:
        first_turns: Each source's place when the epoch begins.
        counts: How many turns each has in it.
    """

    def __init__(self, shuffling: Shuffling, seed: int, epoch: int) -> None:
        stretches = (_stretches_of_release_1 if shuffling.is_release_1 else _stretches)(_shares(shuffling), epoch)
        self._bounds, self._slots = np.array(stretches.bounds), permutation(stretches.bounds[-1], seed, epoch, "mix")
        self.counts = np.diff(self._bounds)
        # All passes are alike, so whole ones can be left out. That keeps the turns of any epoch within int64.
        places = zip(stretches.first_turns, shuffling.sizes, strict=True)
        self.first_turns = np.array([turn % max(size, 1) for turn, size in places], np.int64)

    def draw(self, positions: Integers) -> tuple[Integers, Integers]:
        """Return the source at each position, and which of its turns in this epoch is taken there, from 0."""
        slots = self._slots.many(positions)
        sources = np.searchsorted(self._bounds, slots, side="right") - 1
        return sources, slots - self._bounds[sources]


def _shares(shuffling: Shuffling) -> _Shares:
    own_quotas = quotas(shuffling.rows, shuffling.weights if shuffling.rows else [1] * len(shuffling.weights))
    bounds = list(itertools.accumulate(own_quotas, initial=Fraction()))
    return _Shares(bounds, math.lcm(*(bound.denominator for bound in bounds)))


def _stretches(shares: _Shares, epoch: int) -> _Stretches:
    """Return stretches that start exactly where those of the epoch before ended.

    The nudge of epoch k is the fraction of k * stride / period. It takes each multiple of 1 / period once in a period,
    so that after each period every source has had exactly its share.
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
