"""Each source's own order of rows, pass after pass."""

import copy
import hashlib
from abc import ABC, abstractmethod

import numpy as np

from recordfmt.dataset.dataset import Dataset
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.pick import pick
from recordfmt.errors import ArgumentError
from recordfmt.format.order import permutation
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.base import Sampler, derived_seed, exact_name, with_name
from recordfmt.samplers.blocks import Blocks
from recordfmt.samplers.orders import Batches, Rows, as_order, places_by_key
from recordfmt.samplers.simple import Random, Sequential

_PROBES = 64  # turns of each source that go into its hash


class SourceOrder(ABC):
    """The order in which one dataset of a mix gives its rows.

    Attributes:
        size: The rows in each of its passes.
    """

    size: int

    @abstractmethod
    def rows(self, turns: Integers) -> Integers:
        """Return the dataset's own row at each turn."""

    def pass_of(self, plan: Node) -> Node:
        """Return the rows that a pass has, in any order, given the dataset's plan."""
        return plan

    def order_hash(self) -> str:
        """Return a short hash of the source's own order, by a sample of its first pass."""
        turns = np.array([self.size * step // _PROBES for step in range(_PROBES)])
        sample = self._sample(turns).tolist() if self.size else []
        return hashlib.sha256(f"{self.size}/{sample}".encode()).hexdigest()[:6]

    def _sample(self, turns: Integers) -> Integers:
        """Return the rows at a few turns of the first pass, which a resumed run may never read."""
        return self.rows(turns)


class RepeatedShuffle(SourceOrder):
    """An order that repeats one shuffle, so that any `size` turns in a row give every row once."""

    def __init__(self, size: int, seed: int, number: int) -> None:
        self.size, self._shuffle = size, permutation(size, seed, number, "ring")

    def rows(self, turns: Integers) -> Integers:
        return self._shuffle.many(turns % self.size)


class SampledOrder(SourceOrder):
    """An order whose passes are the epochs of a sampler, Mix's `within`."""

    def __init__(self, plan: Node, sampler: Sampler, seed: int, number: int) -> None:
        self._dataset, self._number, self._seed = Dataset(plan), number, derived_seed(seed, f"within/{number}")
        self._sampler = copy.copy(sampler)  # which keeps what it has read of only one dataset
        if isinstance(self._sampler, Blocks):
            self._sampler = self._sampler._for_mix(self._dataset)
        self._latest = 0, self._order(0)
        self.size = len(self._latest[1])

    def rows(self, turns: Integers) -> Integers:
        (passes, positions), rows = np.divmod(turns, self.size), np.empty_like(turns)
        for number, indices in places_by_key(passes):
            rows[indices] = self._pass(number).many(positions[indices])
        return rows

    def pass_of(self, plan: Node) -> Node:
        sampler = self._sampler
        never_repeats = type(sampler) is Sequential or (type(sampler) is Random and not sampler._settings.replacement)
        if isinstance(sampler, Blocks) or (never_repeats and self.size == len(self._dataset)):
            return plan
        return pick(plan, with_name(self._pass(0), exact_name(sampler), self._seed, 0))

    def _sample(self, turns: Integers) -> Integers:
        return self._pass(0).sample(turns)

    def _pass(self, number: int) -> Rows:
        latest = self._latest
        if latest[0] != number:
            latest = number, self._order(number)
            if len(latest[1]) != self.size:
                raise ArgumentError(
                    f"within={self._sampler!r} gave {self.size} rows of dataset {self._number} in its first epoch and "
                    f"{len(latest[1])} in epoch {number}; a mix needs as many in each"
                )
            self._latest = latest
        return latest[1]

    def _order(self, epoch: int) -> Rows:
        length = len(self._dataset)
        order = as_order(self._sampler.order(self._dataset, self._seed, epoch) if length else [], length)
        if not len(order):
            return Rows(0, np.asarray)
        if isinstance(order, Batches):
            raise ArgumentError(
                f"within={self._sampler!r} forms batches, but a mix takes rows; write Mix(weights).then(sampler)"
            )
        return order
