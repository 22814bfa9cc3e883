"""Which source gives the row at each run position, so that the weights hold over any stretch of positions.

The sources are halved again and again, and each half gets its share of the positions that reach the two. That share is
counted in closed form, so a position is found without those before it.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from recordfmt.format.order import words
from recordfmt.kernel.contract import Integers

MOST_WEIGHT = 1 << 30  # about the largest sum of whole weights, so that the product of two fits in int64
# Ranks take positions in turn, so a fixed pattern would give some of them only one source. The pattern is shifted at
# random after this many positions: a prime, with which few numbers of ranks keep in step.
_WINDOW = 13


def whole_weights(weights: Sequence[Fraction]) -> tuple[int, ...]:
    """Return integers in the same proportions: exactly if small ones can be, and otherwise to a billionth of all."""
    total = sum(weights)
    shares = [weight / total for weight in weights] if total else weights
    scale = min(math.lcm(*(share.denominator for share in shares)), MOST_WEIGHT)
    return tuple(math.ceil(share * scale) for share in shares)


class Interleaving:
    """An endless sequence of sources in set proportions.

    Args:
        weights: Each source's, from `whole_weights`.
        seed: The loader's.
        round_rows: How many consecutive positions, a *round*, go to one source.
    """

    def __init__(self, weights: Sequence[int], seed: int, round_rows: int) -> None:
        self._weights, self._seed, self._round_rows = weights, seed, round_rows
        self._drawn = [source for source, weight in enumerate(weights) if weight]

    def draw(self, positions: Integers) -> tuple[Integers, Integers]:
        """Return the source at each position, and how many earlier positions it has."""
        rounds, within = np.divmod(positions, self._round_rows)
        sources, before = np.empty_like(positions), np.empty_like(positions)
        pending = [(self._drawn, np.arange(len(positions)), rounds)]
        while pending:
            group, indices, counts = pending.pop()
            if len(group) == 1:
                sources[indices], before[indices] = group[0], counts
            elif len(indices):
                lower_counts, is_lower = self._halve(group, counts)
                lower, upper = _halves(group)
                pending.append((lower, indices[is_lower], lower_counts[is_lower]))
                pending.append((upper, indices[~is_lower], (counts - lower_counts)[~is_lower]))
        return sources, before * self._round_rows + within

    def counts_before(self, position: int) -> Integers:
        """Return how many of the positions before this one each source has."""
        rounds, within = divmod(position, self._round_rows)
        counts, pending = np.zeros(len(self._weights), np.int64), [(self._drawn, np.array([rounds]))]
        while pending:
            group, count = pending.pop()
            if len(group) == 1:
                counts[group] = count * self._round_rows
            else:
                lower_count = self._halve(group, count)[0]
                pending += zip(_halves(group), (lower_count, count - lower_count), strict=True)
        if within:
            counts[self.draw(np.array([position]))[0]] += within
        return counts

    def _halve(self, group: list[int], counts: Integers) -> tuple[Integers, NDArray[np.bool_]]:
        """Return how many of a group's first `counts` rounds go to its lower half, and whether the next one does."""
        share, total = (sum(self._weights[source] for source in part) for part in (_halves(group)[0], group))
        windows, steps = np.divmod(counts, _WINDOW)
        periods, rest = np.divmod(windows * _WINDOW, total)
        before, left_over = np.divmod(rest * share + total // 2, total)
        in_window = (left_over + _WINDOW * share) // total
        shifts = words(self._seed, 0, f"interleave/{group[0]}/{group[-1]}", windows) % np.uint64(_WINDOW)
        since, progress = np.divmod(steps * in_window + shifts.astype(np.int64), _WINDOW)
        return periods * share + before + since, progress + in_window >= _WINDOW


def _halves(group: list[int]) -> tuple[list[int], list[int]]:
    return group[: len(group) // 2], group[len(group) // 2 :]
