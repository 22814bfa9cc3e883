"""What samplers give: an epoch's rows or batches, computed for the positions that are asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from recordfmt.dataset.rows import out_of_range
from recordfmt.errors import ArgumentTypeError
from recordfmt.format.order import permutation
from recordfmt.kernel.contract import Integers
from recordfmt.schema.refusal import describe


@dataclass(frozen=True)
class Rows:
    length: int
    many: Callable[[Integers], Integers]

    def __len__(self) -> int:
        return self.length

    def __repr__(self) -> str:
        return ".sample()"

    def one(self, position: int) -> int:
        return self.many(np.array([position])).item()

    def first(self, count: int | None) -> "Rows":
        return self if count is None else Rows(min(count, self.length), self.many)


@dataclass(frozen=True)
class Batches:
    length: int
    batch: Callable[[int], Integers]

    def __len__(self) -> int:
        return self.length

    def first(self, rows: int | None) -> "Batches":
        """The whole batches among the first `rows` rows."""
        if rows is None:
            return self
        count = 0
        while count < self.length and (rows := rows - len(self.batch(count))) >= 0:
            count += 1
        return Batches(count, self.batch)


def listed(rows: Integers) -> Rows:
    return Rows(len(rows), rows.__getitem__)


def shuffled(length: int, seed: int, epoch: int, purpose: str) -> Integers:
    return permutation(length, seed, epoch, purpose).many(np.arange(length))


def row_numbers(rows: Any) -> Any:
    try:
        array = np.array(rows)
    except ValueError:
        array = np.empty(())
    if array.ndim != 1 or (array.dtype.kind not in "iu" and len(array)):
        raise ArgumentTypeError(f"a sampler needs row numbers, not {describe(rows)}")
    return array


def checked(rows: Any, length: int) -> Integers:
    """Row numbers from a user. A negative one is more likely a fault than a count from the end."""
    array = row_numbers(rows)
    outside = array[(array < 0) | (array >= length)]
    if len(outside):
        raise out_of_range(int(outside[0]), length)
    return np.asarray(array, np.int64)


def as_order(order: Any, length: int) -> Rows | Batches:
    """From whatever a sampler's `order` gave, for a dataset of `length` rows."""
    if isinstance(order, Rows | Batches):
        return order
    is_sequence = hasattr(order, "__len__") and (hasattr(order, "__getitem__") or hasattr(order, "take"))
    if not is_sequence or hasattr(order, "keys"):
        raise ArgumentTypeError(f"a sampler's order must be a sequence of rows or of batches, not {describe(order)}")
    if not len(order) or (hasattr(order, "__getitem__") and np.ndim(order[0])):
        return Batches(len(order), lambda unit: checked(order[unit], length))
    if isinstance(order, list | tuple) or hasattr(order, "__array__"):
        return listed(checked(order, length))
    if hasattr(order, "take"):
        return Rows(len(order), lambda positions: checked(order.take(positions), length))
    return Rows(len(order), lambda positions: checked([order[at] for at in positions.tolist()], length))
