"""Samplers over the classes of an indexed field. A row with a list of labels is in each of their classes."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from recordfmt.arguments import flag, integer
from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.errors import ArgumentError
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.base import BuiltIn, LoaderSettings, Sampler, optional_count
from recordfmt.samplers.orders import Batches, Rows, check_batch_rows, cut_into_batches, places_by_key, shuffle_of
from recordfmt.samplers.simple import draw_count

if TYPE_CHECKING:
    from recordfmt.samplers.members import Grouping


def _classes(dataset: Dataset, field: str) -> "Grouping":
    from recordfmt.dataset.view_columns import classes  # which loads SQLite, for which most loaders have no use
    from recordfmt.samplers.members import Grouping

    found = classes(plan_of(dataset), field)
    return Grouping(plan_of(dataset), f"classes of {field!r}", found.codes, found.sizes, found.owners)


class Balanced(BuiltIn):
    """Every class equally often, in a random order.

    Args:
        field: The indexed field that holds each row's class, or a list of them.
        num_samples: The rows in an epoch. By default it has the dataset's length.
        lazy: Whether to use another order, with the same guarantees, for which a new epoch needs no pass over the rows.
    """

    class _Settings(NamedTuple):
        field: str
        num_samples: int | None
        lazy: bool = False

    _settings: _Settings
    shuffles = True

    def __init__(self, field: str = "label", num_samples: int | None = None, *, lazy: bool = False) -> None:
        self._settings = self._Settings(field, optional_count("num_samples", num_samples), flag("lazy", lazy))

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        field, num_samples, lazy = self._settings
        grouping = self._cached(dataset, lambda dataset: _classes(dataset, field))
        classes = len(grouping.sizes)
        count = draw_count(num_samples, len(dataset), classes)
        class_at = shuffle_of(classes, seed, epoch, "classes")  # the first get any turns left over
        slot_at = shuffle_of(count, seed, epoch, "balanced")

        def draws(positions: Integers) -> tuple[Integers, Integers]:
            turns, places = np.divmod(slot_at(positions), classes)
            return class_at(places), turns

        return grouping.members(seed, epoch, "members", True, lazy).order(count, draws)


class PK(BuiltIn):
    """`k` rows of every class or, with `p`, batches of `p` classes with `k` rows each, as metric learning needs.

    Args:
        field: The indexed field that holds each row's class, or a list of them.
        k: The rows of a class that come together. A smaller class repeats rows.
        p: The classes in a batch. With it, an epoch has about as many rows as the dataset.
        shuffle: If False, classes and their rows come in order.
        num_samples: The most rows in an epoch. With `p`, it has the whole batches within that number.
        lazy: Whether to use another order, with the same guarantees, for which a new epoch needs no pass over the rows.
    """

    class _Settings(NamedTuple):
        field: str
        k: int
        p: int | None
        shuffle: bool
        num_samples: int | None
        lazy: bool = False

    _settings: _Settings

    def __init__(
        self,
        field: str = "label",
        *,
        k: int,
        p: int | None = None,
        shuffle: bool = True,
        num_samples: int | None = None,
        lazy: bool = False,
    ) -> None:
        self._settings = self._Settings(
            field,
            integer("k", k, 1),
            optional_count("p", p, 1),
            flag("shuffle", shuffle),
            optional_count("num_samples", num_samples),
            flag("lazy", lazy),
        )
        self.shuffles = self._settings.shuffle

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows | Batches:
        field, k, p, shuffle, num_samples, lazy = self._settings
        grouping = self._cached(dataset, lambda dataset: _classes(dataset, field))
        members, classes = grouping.members(seed, epoch, "members", shuffle, lazy), len(grouping.sizes)
        if p is None:
            if (slots := classes * k) >= 1 << 63:
                raise ArgumentError(f"k={k} rows of each of {classes:,} classes are too many; an epoch has below 2^63")
            slot_at = shuffle_of(slots, seed, epoch, "pk", shuffle)
            count = slots if num_samples is None else min(slots, num_samples)
            return members.order(count, lambda positions: np.divmod(slot_at(positions), k))
        if 0 < classes < p:
            raise ArgumentError(f"PK needs p={p} classes for a batch, and field {field!r} has {classes}")
        size = p * k
        check_batch_rows(size, f"PK(p={p}, k={k})")
        # Each class comes once in a round. Its last batch is filled up with the round's first classes.
        round_places = -(-classes // p) * p
        count = draw_count(num_samples, max(len(dataset), round_places * k), classes) // size

        def draws(positions: Integers) -> tuple[Integers, Integers]:
            rounds, places = np.divmod(positions // k, round_places)
            chosen = places % classes
            for number, own in places_by_key(rounds) if shuffle else ():
                chosen[own] = shuffle_of(classes, seed, epoch, f"pk/{number}")(chosen[own])
            return chosen, rounds * k + positions % k

        line = members.order(count * size, draws)
        batches = cut_into_batches(line, count, lambda units: (units * size, (units + 1) * size))
        return replace(batches, count_within=lambda rows: rows // size)

    def _for_loader(self, loader: LoaderSettings) -> Sampler:
        p, k = self._settings.p, self._settings.k
        if p is not None and loader.batch_size not in (None, p * k):
            raise ArgumentError(f"PK forms batches of p * k = {p * k} rows, but batch_size is {loader.batch_size}")
        return super()._for_loader(loader)
