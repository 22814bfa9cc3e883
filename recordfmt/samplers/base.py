"""The protocol of samplers, and chaining."""

import copy
import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from recordfmt.arguments import integer
from recordfmt.dataset.dataset import Dataset, Picked
from recordfmt.dataset.rows import digest
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.samplers.orders import Batches, Rows, as_order, listed
from recordfmt.schema.refusal import describe

T = TypeVar("T")


class Sampler(ABC):
    """Derive from this and write `order`. Set `shuffles` if repeating a few of its rows biases nothing."""

    shuffles = False

    @abstractmethod
    def order(self, dataset: Dataset, seed: int, epoch: int) -> Any:
        """The whole epoch for all ranks, the same whenever the arguments are.

        It is a sequence of row numbers, or of batches of them. One that is too long to store needs only `len` and
        `take(positions)`, from an array to an array.
        """

    def then(self, sampler: "Sampler") -> "Sampler":
        """A sampler in which `sampler` takes this one's rows for its dataset."""
        return _Chain(self, check_sampler(sampler))

    def _for_loader(self, batch_size: int | None, drop_last: bool, num_samples: int | None) -> "Sampler":
        return self

    def __repr__(self) -> str:
        return type(self).__qualname__


def check_sampler(sampler: Any) -> Sampler:
    if not isinstance(sampler, Sampler):
        raise ArgumentTypeError(
            f"expected one of recordfmt.samplers, or your own derived from Sampler, not {describe(sampler)}"
        )
    return sampler


def optional_count(name: str, value: Any, least: int = 0) -> int | None:
    return None if value is None else integer(name, value, least)


class BuiltIn(Sampler):
    """Its attributes are its arguments. It remembers what it read from the last dataset's indexes."""

    _memory: tuple[Dataset, Any] | None = None

    def _for_loader(self, batch_size: int | None, drop_last: bool, num_samples: int | None) -> Sampler:
        """A sampler that draws does better to draw as many as are wanted than to be cut short."""
        if num_samples is None or getattr(self, "_num_samples", 0) is not None:
            return self
        fitted = copy.copy(self)
        vars(fitted)["_num_samples"] = num_samples
        return fitted

    def _remember(self, dataset: Dataset, read: Callable[[Dataset], T]) -> T:
        memory = self._memory
        if memory is None or memory[0] is not dataset:
            memory = self._memory = dataset, read(dataset)
        return memory[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_memory"}

    def __repr__(self) -> str:
        arguments = (
            f"{name.lstrip('_')}={f'<{digest(value)}>' if isinstance(value, np.ndarray) else repr(value)}"
            for name, value in self.__getstate__().items()
            if name != "shuffles"
        )
        return f"{type(self).__name__}({', '.join(arguments)})"


class _Chain(Sampler):
    def __init__(self, first: Sampler, second: Sampler) -> None:
        self._first, self._second = first, second
        self.shuffles = first.shuffles or second.shuffles

    def __repr__(self) -> str:
        return f"{self._first!r}.then({self._second!r})"

    def _for_loader(self, batch_size: int | None, drop_last: bool, num_samples: int | None) -> Sampler:
        return _Chain(self._first, self._second._for_loader(batch_size, drop_last, num_samples))

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows | Batches:
        rows = as_order(self._first.order(dataset, seed, epoch), len(dataset))
        if not len(rows):
            rows = listed(np.arange(0))
        if isinstance(rows, Batches):
            raise ArgumentError(f"{self._first!r} forms batches, so it must come last in a chain")
        # With one seed, two samplers of a kind would make the same choices.
        own_seed = int.from_bytes(hashlib.sha256(f"{seed}/{self._first!r}".encode()).digest()[:8], "little")
        second = as_order(self._second.order(Picked(dataset, rows), own_seed, epoch), len(rows))
        if isinstance(second, Batches):
            return Batches(len(second), lambda unit: rows.many(second.batch(unit)))
        return Rows(len(second), lambda positions: rows.many(second.many(positions)))
