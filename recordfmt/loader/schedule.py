"""One rank's share of what is left of an epoch: see "Loaders" in spec/order.md."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recordfmt.errors import ArgumentError
from recordfmt.format.order import permutation
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.orders import Batches, Rows

if TYPE_CHECKING:
    from recordfmt.io.prefetched import PrefetchedRecords

REMAINDERS = ("repeat", "mask", "drop", "uneven")
_ROWS_AT_ONCE = 1 << 14
_STEPS_AT_ONCE = 256
_SAMPLE = 1000


class Cursor(NamedTuple):
    epoch: int
    cursor: int = 0  # the units delivered, over all ranks
    num_shards: int = 0  # the ranks that delivered the last of them
    origin: int = 0  # where repeats are taken from: the cursor when the number of ranks last changed


class Step(NamedTuple):
    rows: Integers
    positions: Integers  # in the epoch, for random maps
    valid: Any  # which rows are no repeats, if a mask is wanted
    prefetched: "PrefetchedRecords | None" = None  # the rows' remote records


@dataclass(frozen=True)
class Sharing:
    batch_size: int | None
    num_shards: int
    shard_id: int
    remainder: str
    drop_last: bool


def _cut(array: Any, size: int) -> list[Any]:
    whole = len(array) // size * size
    return [*array[:whole].reshape(-1, size), *[array[whole:]] * (whole < len(array))]


class Schedule:
    def __init__(self, order: Rows | Batches, start: Cursor, sharing: Sharing) -> None:
        self.start, self.order, self._sharing = start, order, sharing
        if isinstance(order, Rows) and sharing.batch_size is None:
            raise ArgumentError("a loader needs a batch_size, unless its sampler forms batches")
        self._units_per_step = (sharing.batch_size or 1) if isinstance(order, Rows) else 1
        self._origin = start.origin if start.num_shards == sharing.num_shards else start.cursor
        self.steps, self.most_steps = self._steps_of(sharing.shard_id), self._steps_of(0)

    def _units_of(self, rank: int) -> int:
        left, ranks, remainder = len(self.order) - self.start.cursor, self._sharing.num_shards, self._sharing.remainder
        return left // ranks if remainder == "drop" else -(-(left - rank * (remainder == "uneven")) // ranks)

    def _steps_of(self, rank: int) -> int:
        steps, rest = divmod(self._units_of(rank), self._units_per_step)
        return steps + (rest > 0 and not self._sharing.drop_last)

    def place_after(self, steps: int) -> Cursor:
        """The same on every rank."""
        if not steps:
            return self.start
        if steps >= self.most_steps:
            return Cursor(self.start.epoch + 1)
        ranks = self._sharing.num_shards
        return Cursor(self.start.epoch, self.start.cursor + steps * self._units_per_step * ranks, ranks, self._origin)

    def __iter__(self) -> Iterator[Step]:
        sharing, order, size = self._sharing, self.order, self._units_per_step
        total, origin, masks = len(order), self._origin, sharing.remainder == "mask"
        count, done, at_once = min(self._units_of(sharing.shard_id), self.steps * size), 0, size
        while done < count:
            turns = np.arange(done, min(done + at_once, count))
            positions = self.start.cursor + sharing.shard_id + turns * sharing.num_shards
            units = positions
            if positions[-1] >= total:
                units = np.where(positions < total, positions, origin + (positions - total) % (total - origin))
            if isinstance(order, Batches):
                for position, unit in zip(positions.tolist(), units.tolist(), strict=True):
                    yield self._whole_batch(order.batch(unit), position, position < total if masks else None)
            else:
                rows = order.many(units)
                valid = _cut(positions < total, size) if masks else itertools.repeat(None)
                yield from list(map(Step, _cut(rows, size), _cut(positions, size), valid))
            done += len(turns)
            at_once = size * min(max(_ROWS_AT_ONCE // size, 1), _STEPS_AT_ONCE)  # the first batch came alone, and soon

    def step(self, number: int) -> Step:
        cursor = self.start.cursor + number * self._units_per_step * self._sharing.num_shards
        return next(
            iter(
                Schedule(
                    self.order, Cursor(self.start.epoch, cursor, self._sharing.num_shards, self._origin), self._sharing
                )
            )
        )

    def some_rows(self, salt: int) -> Iterator[int]:
        """A bounded sample of the whole epoch's rows."""
        units = permutation(len(self.order), salt, self.start.epoch, "stand-in")
        for unit in map(units.one, range(min(len(self.order), _SAMPLE))):
            yield self.order.one(unit) if isinstance(self.order, Rows) else int(self.order.batch(unit)[0])

    def _whole_batch(self, rows: Integers, position: int, valid: bool | None) -> Step:
        if not 0 < len(rows) <= (self._sharing.batch_size or len(rows)):
            raise ArgumentError(
                f"the sampler formed a batch of {len(rows)} rows, with batch_size={self._sharing.batch_size}"
            )
        positions = (position % (1 << 39) << 24) + np.arange(len(rows))
        return Step(rows, positions, None if valid is None else np.full(len(rows), valid))
