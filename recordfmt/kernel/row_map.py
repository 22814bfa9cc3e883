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
        firsts = np.flatnonzero(np.diff(targets, prepend=targets[:1]) != 1)
        return cls(np.append(firsts, len(targets)), targets[firsts])

    @classmethod
    def skipping(cls, left_out: Integers, count: int) -> Self:
        """Return the map that counts through the numbers below `count` but the sorted ones that are left out."""
        starts = np.concatenate([[0], left_out - np.arange(len(left_out)), [count - len(left_out)]])
        is_used = np.diff(starts) > 0
        return cls(np.append(starts[:-1][is_used], starts[-1]), np.append(0, left_out + 1)[is_used])

    @classmethod
    def sparse(cls, numbers: Integers, targets: Integers, count: int) -> Self:
        """Return the map that takes some sorted numbers to their targets, and all others below `count` to NOWHERE."""
        is_first = (np.diff(numbers, prepend=numbers[:1]) != 1) | (np.diff(targets, prepend=targets[:1]) != 1)
        firsts = np.flatnonzero(is_first)
        bounds = np.stack([numbers[firsts], numbers[firsts] + np.diff(firsts, append=len(numbers))], axis=1)
        run_targets = np.stack([targets[firsts], np.full(len(firsts), NOWHERE)], axis=1)
        return cls(np.concatenate([[0], bounds.ravel(), [count]]), np.append(NOWHERE, run_targets.ravel()))

    @classmethod
    def joined(cls, maps: "list[RowMap]") -> Self:
        """Return the map that has the runs of several, end to end. Their targets stay as they are."""
        lengths = [np.diff(one.starts) for one in maps]
        none = np.zeros(0, np.int64)
        starts = np.cumsum(np.concatenate([[0], *lengths]), dtype=np.int64)
        return cls(starts, np.concatenate([none, *(one.targets for one in maps)]))

    def apply(self, numbers: Integers) -> Integers:
        """Return the target of each number."""
        runs = np.searchsorted(self.starts, numbers, side="right") - 1
        targets = self.targets[runs]
        return np.where(targets == NOWHERE, NOWHERE, targets + (numbers - self.starts[runs]))

    def invert(self, targets: Integers) -> Integers:
        """Return the number that maps to each target, or NOWHERE. The map's own targets must rise."""
        if not len(self.targets):
            return np.full(len(targets), NOWHERE)
        runs = np.maximum(np.searchsorted(self.targets, targets, side="right") - 1, 0)
        steps = targets - self.targets[runs]
        is_found = (steps >= 0) & (steps < self.starts[runs + 1] - self.starts[runs])
        return np.where(is_found, self.starts[runs] + steps, NOWHERE)
