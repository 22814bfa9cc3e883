"""What a sampler is, what the built-in ones share, and chaining."""

import copy
import functools
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from recordfmt.arguments import integer
from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.dataset.plan.pick import pick
from recordfmt.dataset.selectors import array_digest
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.samplers.orders import Batches, Order, Rows, as_order, listed
from recordfmt.schema.refusal import describe

T = TypeVar("T")


class LoaderSettings(NamedTuple):
    """The arguments of a loader that a built-in sampler takes over."""

    batch_size: int | None
    drop_last: bool
    num_samples: int | None


class Sampler(ABC):
    """The order of each epoch. To write your own, derive from this class and define `order`.

    A saved loader state holds a hash of the sampler's `repr` and of a sample of its first epoch.

    Attributes:
        shuffles: Whether repeating a few of its rows, to give all ranks equal shares, biases nothing.
    """

    shuffles = False

    @abstractmethod
    def order(self, dataset: Dataset, seed: int, epoch: int) -> Order:
        """Return the whole epoch for all ranks. It must be the same whenever the arguments are.

        It is a sequence of row numbers, or of batches of them. One that is too long to store needs only `len` and
        `take(positions)`, from an array to an array.

        Args:
            dataset: The loader's dataset. A list of datasets comes as one, end to end.
            seed: The loader's seed.
            epoch: The epoch's number, from 0.
        """

    def then(self, sampler: "Sampler") -> "Sampler":
        """Return a chain of two samplers.

        Args:
            sampler: The second, which takes this one's rows, in their order, for its dataset.
        """
        return _Chain(self, check_sampler(sampler))

    def _for_loader(self, loader: LoaderSettings) -> "Sampler":
        """See `fit_to_loader`."""
        return self

    def _as_in_release_1(self, dataset: Dataset, seed: int) -> "Sampler | None":
        """See `as_in_release_1`."""
        return None

    def _is_built_in(self) -> bool:
        """See `is_built_in`."""
        return False

    def _exact_name(self) -> str | None:
        """See `exact_name`."""
        return None

    def __repr__(self) -> str:
        return type(self).__qualname__


def check_sampler(sampler: object) -> Sampler:
    """Return a user's argument if it is a sampler."""
    if not isinstance(sampler, Sampler):
        raise ArgumentTypeError(
            f"expected one of recordfmt.samplers, or your own derived from Sampler, not {describe(sampler)}"
        )
    return sampler


def fit_to_loader(sampler: Sampler, loader: LoaderSettings) -> Sampler:
    """Return the sampler, or a copy of it that has taken over those of the loader's settings that concern it."""
    return sampler._for_loader(loader)


def as_in_release_1(sampler: Sampler, dataset: Dataset, seed: int) -> Sampler | None:
    """Return a copy that gives the orders of release 1, if those were faulty for this dataset and have been corrected.

    A state that release 1 saved goes on with that copy, so that resuming changes no run's order.
    """
    return sampler._as_in_release_1(dataset, seed)


def is_built_in(sampler: Sampler) -> bool:
    """Return whether a sampler is one of this package's and holds no user's, so that its order is known to repeat."""
    return sampler._is_built_in()


def exact_name(sampler: Sampler) -> str | None:
    """Return a text that only samplers with the same orders have, or None if a user's code has a say in them."""
    return sampler._exact_name()


def with_name(rows: Rows, sampler_name: str | None, seed: int, epoch: int) -> Rows:
    """Return an epoch's rows under a name by which the cache can know them, if their sampler has an `exact_name`."""
    return replace(rows, name="" if sampler_name is None else f"{sampler_name}, seed={seed}, epoch={epoch}")


def first_in_chain(sampler: Sampler) -> Sampler:
    """Return the sampler that a chain starts with, or the sampler itself if it is no chain."""
    return first_in_chain(sampler._first) if isinstance(sampler, _Chain) else sampler


def with_first_in_chain(sampler: Sampler, first: Sampler) -> Sampler:
    """Return the chain with another sampler in the place of `first_in_chain`."""
    if not isinstance(sampler, _Chain):
        return first
    return _Chain(with_first_in_chain(sampler._first, first), sampler._second)


def derived_seed(seed: int, purpose: str) -> int:
    """Return the seed for a sampler within another. With one seed, two of a kind would make the same choices."""
    return int.from_bytes(hashlib.sha256(f"{seed}/{purpose}".encode()).digest()[:8], "little")


def optional_count(name: str, value: object, least: int = 0) -> int | None:
    """Return an argument that is None, or an integer of at least `least`."""
    return None if value is None else integer(name, value, least)


class BuiltIn(Sampler):
    """A sampler of this package. Its identity is its class's name and its `_settings`, and is also its `repr`.

    `_settings` is a NamedTuple. Saved loader states and the seeds within a chain depend on the names and the order of
    its fields, so those never change. tests/release1 checks that. A setting that came later has a default, and is left
    out while it has that value.
    """

    _NOT_IN_IDENTITY: tuple[str, ...] = ("shuffles",)
    _settings: Any
    _cache: tuple[Dataset, Any] | None = None

    def __repr__(self) -> str:
        named: list[tuple[str, object]] = []
        for name, value in self.__getstate__().items():
            if name == "_settings":
                named += self._named_settings().items()
            elif name not in self._NOT_IN_IDENTITY:  # an attribute that a user's subclass has added
                named.append((name.lstrip("_"), value))
        spelled = (
            f"{name}=<{array_digest(value)}>" if isinstance(value, np.ndarray) else f"{name}={value!r}"
            for name, value in named
        )
        return f"{type(self).__name__}({', '.join(spelled)})"

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cache"}

    def _for_loader(self, loader: LoaderSettings) -> Sampler:
        # A sampler that draws does better to draw as many rows as are wanted than to be cut short.
        if loader.num_samples is None or getattr(self._settings, "num_samples", 0) is not None:
            return self
        return self._with_settings(num_samples=loader.num_samples)

    def _is_built_in(self) -> bool:
        return True

    def _exact_name(self) -> str | None:
        is_subclassed = not type(self).__module__.startswith(f"{__package__}.")
        return None if is_subclassed else BuiltIn.__repr__(self)

    def _named_settings(self) -> dict[str, object]:
        """Return the settings that are in the identity and in a description."""
        defaults = self._settings._field_defaults
        settings = self._settings._asdict().items()
        return {name: value for name, value in settings if name not in defaults or value != defaults[name]}

    def _with_settings(self, **changes: object) -> Self:
        changed = copy.copy(self)
        changed._settings = self._settings._replace(**changes)
        return changed

    def _cached(self, dataset: Dataset, read: Callable[[Dataset], T]) -> T:
        """Return `read(dataset)`, which is kept for the last dataset, so that its indexes are not read each epoch."""
        cache = self._cache
        if cache is None or cache[0] is not dataset:
            cache = self._cache = dataset, read(dataset)
        return cache[1]


class _Chain(Sampler):
    """What `first.then(second)` gives."""

    def __init__(self, first: Sampler, second: Sampler) -> None:
        self._first, self._second = first, second
        self.shuffles = first.shuffles or second.shuffles

    def __repr__(self) -> str:
        return f"{self._first!r}.then({self._second!r})"

    def _for_loader(self, loader: LoaderSettings) -> Sampler:
        return _Chain(self._first, self._second._for_loader(loader))

    def _as_in_release_1(self, dataset: Dataset, seed: int) -> Sampler | None:
        first = self._first._as_in_release_1(dataset, seed)  # only `Mix` was corrected, and that must come first
        return None if first is None else _Chain(first, self._second)

    def _exact_name(self) -> str | None:
        second = self._second._exact_name()
        return self._first_names and second and f"{self._first_names[1]}.then({second})"

    @functools.cached_property
    def _first_names(self) -> tuple[str, str] | None:
        """The identity and the exact name of a built-in first sampler. They may hash a long array, so they are kept."""
        name = self._first._exact_name()
        return None if name is None else (repr(self._first), name)

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows | Batches:
        rows = as_order(self._first.order(dataset, seed, epoch), len(dataset))
        if not len(rows):
            rows = listed(np.arange(0))
        if isinstance(rows, Batches):
            raise ArgumentError(f"{self._first!r} forms batches, so it must come last in a chain")
        identity, name = self._first_names or (repr(self._first), None)
        view = Dataset(pick(plan_of(dataset), with_name(rows, name, seed, epoch)))
        second = as_order(self._second.order(view, derived_seed(seed, identity), epoch), len(rows))
        return second.of_rows(rows) if isinstance(second, Batches) else rows.picked_by(second)
