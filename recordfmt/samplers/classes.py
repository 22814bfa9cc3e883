"""Samplers over the classes of an indexed field. A row with a list of labels is in each of their classes."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recordfmt.arguments import flag, integer
from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.errors import ArgumentError
from recordfmt.format.order import permutation
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.base import BuiltIn, LoaderSettings, Sampler, optional_count
from recordfmt.samplers.orders import Batches, Rows, listed, shuffled
from recordfmt.samplers.simple import draw_count

if TYPE_CHECKING:
    from recordfmt.index.columns import Labels


class _Classes(NamedTuple):
    """The rows of every class, in the order in which one epoch takes them."""

    members: Integers  # the rows, class by class
    starts: Integers  # where each class starts in `members`
    sizes: Integers

    @classmethod
    def of(cls, labels: "Labels", order: Integers) -> "_Classes":
        sizes = np.bincount(labels.codes)
        members = labels.owners[order[np.argsort(labels.codes[order], kind="stable")]]
        return cls(members, np.cumsum(sizes) - sizes, sizes)

    def rows(self, classes: Integers, turns: Integers) -> Integers:
        """Return the row that each class gives at a turn. It gives each of its rows before it gives any again."""
        return self.members[self.starts[classes] + turns % self.sizes[classes]]


def _labels(dataset: Dataset, field: str) -> "Labels":
    from recordfmt.dataset.index_queries import labels  # which loads SQLite, for which most loaders have no use

    return labels(plan_of(dataset), field)


class Balanced(BuiltIn):
    """Every class equally often, in a random order.

    Args:
        field: The indexed field that holds each row's class, or a list of them.
        num_samples: The rows in an epoch. By default it has the dataset's length.
    """

    class _Settings(NamedTuple):
        field: str
        num_samples: int | None

    _settings: _Settings
    shuffles = True

    def __init__(self, field: str = "label", num_samples: int | None = None) -> None:
        self._settings = self._Settings(field, optional_count("num_samples", num_samples))

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        field, num_samples = self._settings
        labels = self._cached(dataset, lambda dataset: _labels(dataset, field))
        classes = _Classes.of(labels, shuffled(len(labels.codes), seed, epoch, "members"))
        class_order = shuffled(len(labels.values), seed, epoch, "classes")  # the first get any turns left over
        count = draw_count(num_samples, len(dataset), len(class_order))
        slots_of = permutation(count, seed, epoch, "balanced").many

        def draw(positions: Integers) -> Integers:
            turns, places = np.divmod(slots_of(positions), len(class_order))
            return classes.rows(class_order[places], turns)

        return Rows(count, draw)


class PK(BuiltIn):
    """`k` rows of every class or, with `p`, batches of `p` classes with `k` rows each, as metric learning needs.

    Args:
        field: The indexed field that holds each row's class, or a list of them.
        k: The rows of a class that come together. A smaller class repeats rows.
        p: The classes in a batch. With it, an epoch has about as many rows as the dataset.
        shuffle: If False, classes and their rows come in order.
        num_samples: The most rows in an epoch. With `p`, it has the whole batches within that number.
    """

    class _Settings(NamedTuple):
        field: str
        k: int
        p: int | None
        shuffle: bool
        num_samples: int | None

    _settings: _Settings

    def __init__(
        self,
        field: str = "label",
        *,
        k: int,
        p: int | None = None,
        shuffle: bool = True,
        num_samples: int | None = None,
    ) -> None:
        self._settings = self._Settings(
            field,
            integer("k", k, 1),
            optional_count("p", p, 1),
            flag("shuffle", shuffle),
            optional_count("num_samples", num_samples),
        )
        self.shuffles = self._settings.shuffle

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows | Batches:
        field, k, p, shuffle, num_samples = self._settings

        def arrange(length: int, purpose: str) -> Integers:
            return shuffled(length, seed, epoch, purpose) if shuffle else np.arange(length)

        labels = self._cached(dataset, lambda dataset: _labels(dataset, field))
        classes, count = _Classes.of(labels, arrange(len(labels.codes), "members")), len(labels.values)
        if p is None:
            return listed(classes.rows(*np.divmod(arrange(count * k, "pk"), k))).first(num_samples)
        if 0 < count < p:
            raise ArgumentError(f"PK needs p={p} classes for a batch, and field {field!r} has {count}")
        # Each class comes once in a round. Its last batch is filled up with the round's first classes.
        batches_in_round = -(-count // p)

        def batch(unit: int) -> Integers:
            turn, number = divmod(unit, batches_in_round)
            chosen = np.arange(number * p, (number + 1) * p) % count
            if shuffle:
                chosen = permutation(count, seed, epoch, f"pk/{turn}").many(chosen)
            return classes.rows(np.repeat(chosen, k), np.tile(np.arange(turn * k, (turn + 1) * k), p))

        return Batches(draw_count(num_samples, max(len(dataset), batches_in_round * p * k), count) // (p * k), batch)

    def _for_loader(self, loader: LoaderSettings) -> Sampler:
        p, k = self._settings.p, self._settings.k
        if p is not None and loader.batch_size not in (None, p * k):
            raise ArgumentError(f"PK forms batches of p * k = {p * k} rows, but batch_size is {loader.batch_size}")
        return super()._for_loader(loader)
