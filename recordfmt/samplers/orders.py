"""An epoch's order: its rows or its batches, worked out only for the positions that are asked for."""

from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset.rows import out_of_range
from recordfmt.errors import ArgumentTypeError
from recordfmt.format.order import permutation
from recordfmt.kernel.contract import Integers
from recordfmt.schema.refusal import describe

# What `Sampler.order` may return: a sequence of rows or of batches, or any object with `len` and `take(positions)`.
Order = Sized


@dataclass(frozen=True)
class Rows:
    """An order of single rows, which the loader cuts into batches. It is also a `Selector`, for a chain's view."""

    length: int
    many: Callable[[Integers], Integers]  # gives the row at each position

    def __len__(self) -> int:
        return self.length

    def one(self, position: int) -> int:
        """Return the row at one position."""
        return self.many(np.array([position])).item()

    def identity(self) -> str:
        return ".sample()"

    def first(self, count: int | None) -> "Rows":
        """Return the order of at most the first `count` rows, or of all for None."""
        return self if count is None else Rows(min(count, self.length), self.many)


@dataclass(frozen=True)
class Batches:
    """An order of batches that the sampler has formed itself."""

    length: int
    batch: Callable[[int], Integers]  # gives the rows of the batch at a position

    def __len__(self) -> int:
        return self.length

    def first(self, rows: int | None) -> "Batches":
        """Return the order of the whole batches among the first `rows` rows, or of all for None."""
        if rows is None:
            return self
        count = 0
        while count < self.length and (rows := rows - len(self.batch(count))) >= 0:
            count += 1
        return Batches(count, self.batch)


def listed(rows: Integers) -> Rows:
    """Return the order that an array spells out."""
    return Rows(len(rows), rows.__getitem__)


def shuffled(length: int, seed: int, epoch: int, purpose: str) -> Integers:
    """Return a whole permutation as an array. Each `purpose` gives an unrelated one."""
    return permutation(length, seed, epoch, purpose).many(np.arange(length))


def places_by_key(keys: Integers) -> Iterator[tuple[int, Integers]]:
    """Yield each distinct key, in rising order, with the places at which it occurs."""
    order = np.argsort(keys, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else ():
        yield int(keys[places[0]]), places


def row_numbers(rows: object) -> NDArray[Any]:
    """Return a user's row numbers as a flat array, in the integer dtype that they have."""
    try:
        array = np.array(rows)
    except ValueError:
        array = np.empty(())
    if array.ndim != 1 or (array.dtype.kind not in "iu" and len(array)):
        raise ArgumentTypeError(f"a sampler needs row numbers, not {describe(rows)}")
    return array


def checked_rows(rows: object, length: int) -> Integers:
    """Return a user's row numbers if all are in range. A negative one is likelier a bug than a count from the end."""
    array = row_numbers(rows)
    outside = array[(array < 0) | (array >= length)]
    if len(outside):
        raise out_of_range(int(outside[0]), length)
    return np.asarray(array, np.int64)


def as_order(order: Any, length: int) -> Rows | Batches:
    """Return whatever a sampler's `order` gave as Rows or Batches, checked against a dataset of `length` rows."""
    if isinstance(order, Rows | Batches):
        return order
    is_sequence = hasattr(order, "__len__") and (hasattr(order, "__getitem__") or hasattr(order, "take"))
    if not is_sequence or hasattr(order, "keys"):
        raise ArgumentTypeError(f"a sampler's order must be a sequence of rows or of batches, not {describe(order)}")
    if not len(order) or (hasattr(order, "__getitem__") and np.ndim(order[0])):
        return Batches(len(order), lambda unit: checked_rows(order[unit], length))
    if isinstance(order, list | tuple) or hasattr(order, "__array__"):
        return listed(checked_rows(order, length))
    if hasattr(order, "take"):
        return Rows(len(order), lambda positions: checked_rows(order.take(positions), length))
    return Rows(len(order), lambda positions: checked_rows([order[at] for at in positions.tolist()], length))
