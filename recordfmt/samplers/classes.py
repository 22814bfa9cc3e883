"""Samplers over the classes of an indexed field. A row with a list of labels is in each of their classes."""

from typing import NamedTuple

import numpy as np

from recordfmt.arguments import flag, integer
from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentError
from recordfmt.format.order import permutation
from recordfmt.index.columns import Labels
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.base import BuiltIn, Sampler, optional_count
from recordfmt.samplers.orders import Batches, Rows, listed, shuffled
from recordfmt.samplers.simple import draw_count


class _Classes(NamedTuple):
    members: Integers  # class by class
    starts: Integers
    sizes: Integers

    @classmethod
    def of(cls, labels: Labels, order: Integers) -> "_Classes":
        sizes = np.bincount(labels.codes)
        members = labels.owners[order[np.argsort(labels.codes[order], kind="stable")]]
        return cls(members, np.cumsum(sizes) - sizes, sizes)

    def rows(self, classes: Integers, turns: Integers) -> Integers:
        """A class gives each of its rows before it gives any again."""
        return self.members[self.starts[classes] + turns % self.sizes[classes]]


class Balanced(BuiltIn):
    """Every class equally often, in a random order. An epoch has the dataset's length, or `num_samples`."""

    shuffles = True

    def __init__(self, field: str = "label", num_samples: int | None = None) -> None:
        self._field, self._num_samples = field, optional_count("num_samples", num_samples)

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        labels = self._remember(dataset, lambda dataset: dataset._labels(self._field))
        classes = _Classes.of(labels, shuffled(len(labels.codes), seed, epoch, "members"))
        lucky = shuffled(len(labels.values), seed, epoch, "classes")  # the first get any turns left over
        count = draw_count(self._num_samples, len(dataset), len(lucky))
        slots_of = permutation(count, seed, epoch, "balanced").many

        def draw(positions: Integers) -> Integers:
            turns, which = np.divmod(slots_of(positions), len(lucky))
            return classes.rows(lucky[which], turns)

        return Rows(count, draw)


class PK(BuiltIn):
    """`k` rows of every class or, with `p`, batches of `p` classes with `k` rows each. A smaller class repeats rows.

    With `p`, an epoch has about as many rows as the dataset, or the whole batches within `num_samples`. Without
    `shuffle`, classes and their rows come in order.
    """

    def __init__(
        self,
        field: str = "label",
        *,
        k: int,
        p: int | None = None,
        shuffle: bool = True,
        num_samples: int | None = None,
    ) -> None:
        self._field, self._k, self._p = field, integer("k", k, 1), optional_count("p", p, 1)
        self._shuffle = self.shuffles = flag("shuffle", shuffle)
        self._num_samples = optional_count("num_samples", num_samples)

    def _for_loader(self, batch_size: int | None, drop_last: bool, num_samples: int | None) -> Sampler:
        if self._p is not None and batch_size not in (None, self._p * self._k):
            raise ArgumentError(f"PK forms batches of p * k = {self._p * self._k} rows, but batch_size is {batch_size}")
        return super()._for_loader(batch_size, drop_last, num_samples)

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows | Batches:
        def arrange(length: int, purpose: str) -> Integers:
            return shuffled(length, seed, epoch, purpose) if self._shuffle else np.arange(length)

        labels = self._remember(dataset, lambda dataset: dataset._labels(self._field))
        classes, count = _Classes.of(labels, arrange(len(labels.codes), "members")), len(labels.values)
        k, p = self._k, self._p
        if p is None:
            return listed(classes.rows(*np.divmod(arrange(count * k, "pk"), k))).first(self._num_samples)
        if 0 < count < p:
            raise ArgumentError(f"PK needs p={p} classes for a batch, and field {self._field!r} has {count}")
        per_round = -(-count // p)  # in which each class comes once; the last batch is filled up with the first

        def batch(unit: int) -> Integers:
            turn, number = divmod(unit, per_round)
            chosen = np.arange(number * p, (number + 1) * p) % count
            if self._shuffle:
                chosen = permutation(count, seed, epoch, f"pk/{turn}").many(chosen)
            return classes.rows(np.repeat(chosen, k), np.tile(np.arange(turn * k, (turn + 1) * k), p))

        return Batches(draw_count(self._num_samples, max(len(dataset), per_round * p * k), count) // (p * k), batch)
