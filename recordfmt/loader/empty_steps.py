"""The search for the steps of a continued epoch in which deletions have left no rank a row."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.kernel.contract import Integers

_UNITS_AT_ONCE = 1 << 12


class Stretch(NamedTuple):
    """The rest of an epoch, as all ranks together go through it."""

    position: int  # of its first unit
    units_per_step: int  # on each rank
    shares: tuple[int, ...]  # the number of units that each rank takes, repeats included


def find_empty_steps(stretch: Stretch, total: int, survive: Callable[[Integers], NDArray[np.bool_]]) -> Integers:
    """Return the numbers of the steps in which no unit survives, in rising order.

    A step's first unit mostly settles the matter, so the work grows with the number of steps and not that of rows.

    Args:
        stretch: What is cut into steps.
        total: The number of the epoch's units. Positions past it are repeats, for which no step is kept.
        survive: Says whether each of some units has a row left.
    """
    shares, ranks = np.array(stretch.shares), len(stretch.shares)
    width, count = stretch.units_per_step * ranks, -(-max(stretch.shares) // stretch.units_per_step)
    found = [np.empty(0, np.int64)]
    for first in range(0, count, _UNITS_AT_ONCE):
        steps, checked = np.arange(first, min(first + _UNITS_AT_ONCE, count)), 0
        while len(steps) and checked < width:
            more = min(checked + 1, _UNITS_AT_ONCE // len(steps), width - checked)
            offsets = steps[:, None] * width + np.arange(checked, checked + more)
            units = stretch.position + offsets
            is_taken = (offsets // ranks < shares[offsets % ranks]) & (units < total)
            has_row = np.zeros_like(is_taken)
            if is_taken.any():
                has_row[is_taken] = survive(units[is_taken])
            steps, checked = steps[~has_row.any(axis=1)], checked + more
        found.append(steps)
    return np.concatenate(found)
