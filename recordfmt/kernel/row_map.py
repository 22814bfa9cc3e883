"""Functions from one numbering of rows to another, which take memory only for each run of consecutive numbers."""

from typing import NamedTuple, Self

import numpy as np

from recordfmt.kernel.contract import Integers

NOWHERE = -1  # what a number maps to that has no counterpart


class RowMap(NamedTuple):
    """A function on the numbers from 0 up to `starts[-1]`, in runs.

    Run `i` takes the numbers from `starts[i]` up to `starts[i + 1]` to as many from `targets[i]` on, or all of them to
    NOWHERE. A run may be empty.
    """

    starts: Integers
    targets: Integers

    @classmethod
    def to(cls, targets: Integers) -> Self:
        """Return the map that takes each `i` to `targets[i]`."""
        bounds = _run_bounds(targets)
        return cls(bounds, targets[bounds[:-1]])

    @classmethod
    def skipping(cls, left_out: Integers, count: int) -> Self:
        """Return the map that counts through the numbers below `count` but the sorted ones that are left out."""
        edges = np.empty(len(left_out) + 2, np.int64)
        edges[0], edges[1:-1], edges[-1] = -1, left_out, count
        lengths = edges[1:] - edges[:-1] - 1
        is_used = lengths > 0
        return cls(_starts(lengths[is_used]), edges[:-1][is_used] + 1)

    @classmethod
    def skipping_targets(cls, left_out: "RowMap", count: int) -> Self:
        """Return the map that counts through the numbers below `count` but the rising targets of another."""
        firsts = np.append(0, left_out.targets + np.diff(left_out.starts))
        lengths = np.append(left_out.targets, count) - firsts
        return cls(_starts(lengths[lengths > 0]), firsts[lengths > 0])

    @classmethod
    def sparse(cls, numbers: Integers, targets: Integers, count: int) -> Self:
        """Return the map that takes some sorted numbers to their targets, and all others below `count` to NOWHERE."""
        bounds = _run_bounds(numbers, targets)
        firsts = bounds[:-1]
        starts, run_targets = np.empty(2 * len(bounds), np.int64), np.full(2 * len(bounds) - 1, NOWHERE)
        starts[0], starts[1:-1:2], starts[2:-1:2], starts[-1] = 0, numbers[firsts], numbers[bounds[1:] - 1] + 1, count
        run_targets[1::2] = targets[firsts]
        return cls(starts, run_targets)

    @classmethod
    def joined(cls, maps: "list[RowMap]") -> Self:
        """Return the map that has the runs of several, end to end. Their targets stay as they are."""
        if len(maps) == 1:
            return cls(*maps[0])
        none = np.zeros(0, np.int64)
        lengths = np.concatenate([none, *(one.starts[1:] - one.starts[:-1] for one in maps)])
        return cls(_starts(lengths), np.concatenate([none, *(one.targets for one in maps)]))

    @property
    def size(self) -> int:
        """How many numbers it maps."""
        return self.starts.item(-1)

    def apply(self, numbers: Integers) -> Integers:
        """Return the target of each number."""
        runs = self.starts.searchsorted(numbers, side="right") - 1
        targets = self.targets[runs]
        return np.where(targets == NOWHERE, NOWHERE, targets + (numbers - self.starts[runs]))

    def invert(self, targets: Integers) -> Integers:
        """Return the number that maps to each target, or NOWHERE. The map's own targets must rise."""
        if not len(self.targets):
            return np.full(len(targets), NOWHERE)
        runs = np.maximum(self.targets.searchsorted(targets, side="right") - 1, 0)
        steps = targets - self.targets[runs]
        is_found = (steps >= 0) & (steps < self.starts[runs + 1] - self.starts[runs])
        return np.where(is_found, self.starts[runs] + steps, NOWHERE)

    def count_below(self, target: int) -> int:
        """Return how many numbers have a smaller target. The map's own targets must rise."""
        run = int(self.targets.searchsorted(target, side="right")) - 1
        return 0 if run < 0 else min(self.starts.item(run) + target - self.targets.item(run), self.starts.item(run + 1))


def _starts(lengths: Integers) -> Integers:
    """Return where runs of these lengths start if they lie end to end, and last the total."""
    starts = np.zeros(len(lengths) + 1, np.int64)
    lengths.cumsum(out=starts[1:])
    return starts


def _run_bounds(*columns: Integers) -> Integers:
    """Return where each run starts in which all columns count up by one, and last their length."""
    is_bound = np.zeros(len(columns[0]) + 1, bool)
    is_bound[0] = is_bound[-1] = True
    for column in columns:
        is_bound[1:-1] |= column[1:] != column[:-1] + 1
    return is_bound.nonzero()[0]
