"""An epoch's order: its rows or its batches, worked out only for the positions that are asked for."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset.rows import chunks, out_of_range
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.format.order import permutation
from recordfmt.kernel.contract import Integers
from recordfmt.schema.refusal import describe

# What `Sampler.order` may return: a sequence of rows or of batches, or any object with `len` and `take(positions)`.
Order = Sized
Spans = Callable[[Integers], tuple[Integers, Integers]]  # from batches' positions to where each starts and ends

_ROWS_AT_ONCE = 1 << 14  # the rows of so many batches are worked out in one call
_TABLED_ITEMS = 256  # a shuffle of fewer goes through its rounds many times for each position, so it is listed once
_MOST_BATCH_ROWS = 1 << 30  # whose numbers alone take 8 GB


class Deferred(NamedTuple):
    """A pass over the whole dataset that an order needs, and puts off until its rows are asked for."""

    prepare: Callable[[], object]  # makes that pass now, unless it has been made
    sample: Callable[[Integers], Integers]  # gives the rows at a few positions, more cheaply than by preparing


@dataclass(frozen=True)
class Rows:
    """An order of single rows, which the loader cuts into batches. It is also a `Selector`, for a chain's view."""

    length: int
    many: Callable[[Integers], Integers]  # gives the row at each position
    deferred: Deferred | None = None
    name: str = ""  # if it has one, no other order of the same dataset does

    def __len__(self) -> int:
        return self.length

    @property
    def pins_rows(self) -> bool:
        """Whether the identity says which rows these are, so that ranks can share what they work out from them."""
        return bool(self.name)

    def one(self, position: int) -> int:
        """Return the row at one position."""
        return self.many(np.array([position])).item()

    def identity(self) -> str:
        return f".sample({self.name})"

    def sample(self, positions: Integers) -> Integers:
        """Return the rows at a few positions, of an order that may never be read."""
        return self.many(positions) if self.deferred is None else self.deferred.sample(positions)

    def first(self, count: int | None) -> "Rows":
        """Return the order of at most the first `count` rows, or of all for None."""
        return self if count is None else Rows(min(count, self.length), self.many, self.deferred)

    def picked_by(self, positions: "Rows") -> "Rows":
        """Return the order of the rows at another order's positions."""
        order = Rows(len(positions), lambda at: self.many(positions.many(at)))
        pending = [one.deferred.prepare for one in (self, positions) if one.deferred is not None]
        if not pending:
            return order
        deferred = Deferred(lambda: [prepare() for prepare in pending], lambda at: self.sample(positions.sample(at)))
        return replace(order, deferred=deferred)


@dataclass(frozen=True)
class Batches:
    """An order of batches that the sampler has formed itself.

    Attributes:
        length: The number of batches.
        places: What gives the places in `line` of the rows in each of some batches, from their positions.
        line: What the places stand for.
        count_within: What gives the number of whole batches among the first so many rows, if that is quicker than
            forming them.
    """

    length: int
    places: Callable[[Integers], Iterable[Integers]]
    line: Rows | None = None
    count_within: Callable[[int], int] | None = None

    def __len__(self) -> int:
        return self.length

    @property
    def deferred(self) -> Deferred | None:
        """The work that the order puts off."""
        return None if self.line is None else self.line.deferred

    def batch(self, position: int) -> Integers:
        """Return the rows of the batch at one position."""
        return next(self.many(np.array([position])))

    def many(self, positions: Integers) -> Iterator[Integers]:
        """Yield the rows of the batch at each position."""
        if self.line is None:
            yield from self.places(positions)
            return
        held: list[Integers] = []
        rows = 0
        for places in self.places(positions):
            held.append(places)
            if (rows := rows + len(places)) >= _ROWS_AT_ONCE:
                yield from _in_one_call(self.line.many, held)
                held, rows = [], 0
        yield from _in_one_call(self.line.many, held)

    def sample(self, positions: Integers) -> list[Integers]:
        """Return the batches at a few positions, of an order that may never be read."""
        if self.deferred is None:
            return list(self.many(positions))
        return _in_one_call(self.deferred.sample, list(self.places(positions)))

    def first(self, rows: int | None) -> "Batches":
        """Return the order of the whole batches among the first `rows` rows, or of all for None."""
        if rows is None:
            return self
        if self.count_within is not None:
            return replace(self, length=min(self.count_within(rows), self.length))
        count = 0
        while count < self.length and (rows := rows - len(self.batch(count))) >= 0:
            count += 1
        return replace(self, length=count)

    def of_rows(self, rows: Rows) -> "Batches":
        """Return the same batches, with each row taken for a position in another order."""
        return replace(self, line=rows if self.line is None else rows.picked_by(self.line))


def cut_into_batches(line: Rows, count: int, spans: Spans) -> Batches:
    """Return an order of so many batches, each of which is a stretch of another order."""

    def places(positions: Integers) -> Iterator[Integers]:
        return map(np.arange, *(ends.tolist() for ends in spans(positions)))

    def count_within(rows: int) -> int:
        if rows >= len(line):
            return count
        for positions in chunks(count, _ROWS_AT_ONCE):
            starts, ends = spans(positions)
            totals = np.cumsum(ends - starts)
            if totals[-1] > rows:
                return int(positions[totals.searchsorted(rows, side="right")])
            rows -= int(totals[-1])
        return count

    return Batches(count, places, line, count_within)


def _in_one_call(rows_at: Callable[[Integers], Integers], batches: list[Integers]) -> list[Integers]:
    """Return the rows at the places of each of several batches."""
    if not batches:
        return []
    rows, ends = rows_at(np.concatenate(batches)), list(itertools.accumulate(map(len, batches)))
    return [rows[start:end] for start, end in itertools.pairwise([0, *ends])]


def check_batch_rows(rows: int, cause: str) -> None:
    """Raise if a batch would have more rows than memory can hold. `cause` names the arguments that ask for it."""
    if rows > _MOST_BATCH_ROWS:
        raise ArgumentError(f"{cause} gives batches of {rows:,} rows, and a batch can have at most 2^30")


def listed(rows: Integers) -> Rows:
    """Return the order that an array spells out."""
    return Rows(len(rows), rows.__getitem__)


def shuffle_of(
    length: int, seed: int, epoch: int, purpose: str, shuffle: bool = True
) -> Callable[[Integers], Integers]:
    """Return what gives the item at each position of a shuffle or, without `shuffle`, of the items as they are."""
    if not shuffle:
        return np.asarray
    item_at = permutation(length, seed, epoch, purpose).many
    return item_at(np.arange(length)).__getitem__ if length < _TABLED_ITEMS else item_at


def ranges(starts: Integers, sizes: Integers) -> Integers:
    """Return the numbers in several ranges, end to end."""
    return np.asarray(np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum()))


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
    check_range(array, length)
    return np.asarray(array, np.int64)


def check_range(rows: NDArray[Any], length: int) -> None:
    """Raise for the first of some rows that a dataset of this length does not have."""
    if len(rows) and (rows.min() < 0 or int(rows.max()) >= length):
        raise out_of_range(int(rows[((rows < 0) | (rows >= length)).argmax()]), length)


def as_order(order: Any, length: int) -> Rows | Batches:
    """Return whatever a sampler's `order` gave as Rows or Batches, checked against a dataset of `length` rows."""
    if isinstance(order, Rows | Batches):
        return order
    is_sequence = hasattr(order, "__len__") and (hasattr(order, "__getitem__") or hasattr(order, "take"))
    if not is_sequence or hasattr(order, "keys"):
        raise ArgumentTypeError(f"a sampler's order must be a sequence of rows or of batches, not {describe(order)}")
    if not len(order) or (hasattr(order, "__getitem__") and np.ndim(order[0])):
        return Batches(len(order), lambda units: (checked_rows(order[unit], length) for unit in units.tolist()))
    if isinstance(order, list | tuple) or hasattr(order, "__array__"):
        return listed(checked_rows(order, length))
    if hasattr(order, "take"):
        return Rows(len(order), lambda positions: checked_rows(order.take(positions), length))
    return Rows(len(order), lambda positions: checked_rows([order[at] for at in positions.tolist()], length))
