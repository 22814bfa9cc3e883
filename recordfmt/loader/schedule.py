"""One rank's share of what is left of an epoch, as "Loaders" in spec/order.md defines it.

An epoch's order is a sequence of *units*: rows, or whole batches if the sampler forms them. Ranks take units in turn.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.errors import ArgumentError
from recordfmt.format.order import permutation
from recordfmt.kernel.contract import Integers
from recordfmt.loader.empty_steps import Stretch
from recordfmt.samplers.orders import Batches, Rows, check_batch_rows

if TYPE_CHECKING:
    from recordfmt.io.prefetched import PrefetchedRecords
    from recordfmt.loader.continuation import ContinuedEpoch

REMAINDERS = ("repeat", "mask", "drop", "uneven")
# Row numbers are worked out for many steps in one NumPy call, within both of these limits.
_ROWS_AT_ONCE = 1 << 14
_STEPS_AT_ONCE = 256
_SAMPLED_ROWS = 1000
_MOST_LISTED_RANKS = 1 << 24
# In a batch that the sampler formed, a row's position is the batch's, followed by this many bits for the row.
_ROW_BITS = 24


class Cursor(NamedTuple):
    """A position in an epoch, which is the same on all ranks."""

    epoch: int
    position: int = 0  # the units that all ranks together have delivered
    num_shards: int = 0  # the number of ranks that delivered the last of them
    origin: int = 0  # the position at which that number last changed; repeats are taken from there on
    continued: "ContinuedEpoch | None" = None  # the order to finish, if the data has changed since the epoch began


class Step(NamedTuple):
    """The rows of one batch."""

    rows: Integers
    positions: Integers  # of each row in the epoch, which seed `random_map`
    valid: NDArray[np.bool_] | None  # with remainder="mask": False for each row that is a repeat
    prefetched: "PrefetchedRecords | None" = None  # the rows' records, if they are remote

    def only(self, is_kept: NDArray[np.bool_], keeps_size: bool) -> "Step":
        """Return the step with only some of its rows, at least one. With `keeps_size`, they replace the others."""
        if not keeps_size:
            valid = None if self.valid is None else self.valid[is_kept]
            return Step(self.rows[is_kept], self.positions[is_kept], valid, self.prefetched)
        rows = self.rows.copy()
        rows[~is_kept] = np.resize(rows[is_kept], np.count_nonzero(~is_kept))
        return self._replace(rows=rows, valid=None if self.valid is None else self.valid & is_kept)

    def stood_in_for(self, row: int, keeps_size: bool) -> "Step":
        """Return a step of another row, for one that has lost all its own. To leave it out would put a rank behind."""
        positions = self.positions if keeps_size else self.positions[:1]
        valid = None if self.valid is None else np.zeros(len(positions), bool)
        return Step(np.full(len(positions), row), positions, valid)


@dataclass(frozen=True)
class Sharing:
    """How an epoch is divided among ranks and into batches, and which rank this is. The fields are `Loader`'s."""

    batch_size: int | None
    num_shards: int
    shard_id: int
    remainder: str
    drop_last: bool
    keeps_size: bool  # as in `SharingRequest`
    marks_repeats: bool = False  # whether steps have `valid` whatever the remainder, for `explain`


def all_ranks(num_shards: int) -> range:
    """Return the ranks, for work that goes through each of them."""
    if num_shards > _MOST_LISTED_RANKS:
        raise ArgumentError(
            f"num_shards={num_shards} is too many to explain a step or to continue on changed data, which look at "
            "every rank; the most is 2^24"
        )
    return range(num_shards)


def _split(array: NDArray[Any], size: int) -> list[NDArray[Any]]:
    """Return consecutive pieces of `size` items, the last of which may be shorter."""
    whole = len(array) // size * size
    pieces = list(array[:whole].reshape(-1, size)) if whole else []
    if whole < len(array):
        pieces.append(array[whole:])
    return pieces


class Schedule:
    """An iterable over one rank's steps, from the cursor `start` to the end of that epoch.

    In an epoch that is continued on changed data, a planned step is *empty* if deletions have left no rank a row of it.
    Every rank finds the same empty steps and leaves them out, and they are not counted.

    Attributes:
        origin: The position from which repeats are taken.
        steps: The number of this rank's steps.
        most_steps: That of rank 0, which has the most if shares are uneven.
    """

    def __init__(self, order: Rows | Batches, start: Cursor, sharing: Sharing) -> None:
        self.start, self.order, self.sharing = start, order, sharing
        if isinstance(order, Batches):
            self._units_per_step = 1
        elif sharing.batch_size is None:
            raise ArgumentError("a loader needs a batch_size, unless its sampler forms batches")
        else:
            self._units_per_step = sharing.batch_size
        check_batch_rows(min(self._units_per_step, self._units_of(0)), f"batch_size={sharing.batch_size}")
        if len(order) + -(len(order) - start.position) % sharing.num_shards > 1 << 63:
            raise ArgumentError(
                f"an epoch of {len(order):,} on num_shards={sharing.num_shards} has positions beyond 2^63; lower "
                "num_samples"
            )
        self.origin = start.origin if start.num_shards == sharing.num_shards else start.position
        self._empty_steps = self._find_empty_steps()
        self.steps, self.most_steps = self._steps_of(sharing.shard_id), self._steps_of(0)

    def __iter__(self) -> Iterator[Step]:
        return self._steps_from(0)

    @property
    def steps_in_whole_epoch(self) -> int:
        """The number of this rank's steps with those before `start`, all of which may have been delivered."""
        left_out = self._planned_steps_of(self.sharing.shard_id) - self.steps
        return Schedule(self.order, Cursor(self.start.epoch), self.sharing).steps - left_out

    def _steps_from(self, first: int) -> Iterator[Step]:
        """Return the steps that are delivered, from the planned step with the number `first` on."""
        steps = self._planned_steps(first)
        if self.start.continued is None:
            return steps
        return (self._without_deleted(step) for number, step in enumerate(steps, first) if not self._is_empty(number))

    def _planned_steps(self, first: int) -> Iterator[Step]:
        sharing, order, size = self.sharing, self.order, self._units_per_step
        total, origin, masks = len(order), self.origin, sharing.remainder == "mask" or sharing.marks_repeats
        count = self._planned_units_of(sharing.shard_id)
        done, at_once = first * size, size  # the first step is worked out alone, so that its batch comes soon
        while done < count:
            turns = np.arange(done, min(done + at_once, count))
            positions = self.start.position + sharing.shard_id + turns * sharing.num_shards
            units = positions
            if positions[-1] >= total:  # positions past the end are the repeats that even out the shares
                units = np.where(positions < total, positions, origin + (positions - total) % (total - origin))
            if isinstance(order, Batches):
                for position, rows in zip(positions.tolist(), order.many(units), strict=True):
                    yield self._step_of_batch(rows, position, position < total if masks else None)
            else:
                rows = order.many(units)
                valid = _split(positions < total, size) if masks else itertools.repeat(None)
                yield from list(map(Step, _split(rows, size), _split(positions, size), valid))
            done += len(turns)
            at_once = size * min(max(_ROWS_AT_ONCE // size, 1), _STEPS_AT_ONCE)

    def cursor_after(self, steps: int) -> Cursor:
        """Return the cursor after every rank has taken this many steps."""
        if not steps:
            return self.start
        if steps >= self.most_steps:
            return Cursor(self.start.epoch + 1)
        return self._cursor_at(self._planned_number(steps - 1) + 1)

    def step(self, number: int) -> Step:
        """Return one step, counted from 0, without working out those before it."""
        return next(self._steps_from(self._planned_number(number)))

    def number_at(self, position: int) -> int:
        """Return the number of the step in which some rank takes a position or, if that step is empty, of the next."""
        planned = (position - self.start.position) // (self._units_per_step * self.sharing.num_shards)
        return planned - int(self._empty_steps.searchsorted(planned))

    def sample_rows(self, seed: int) -> Iterator[int]:
        """Yield a bounded random sample of the whole epoch's rows, without any that have been deleted."""
        units, continued = permutation(len(self.order), seed, self.start.epoch, "stand-in"), self.start.continued
        for unit in map(units.one, range(min(len(self.order), _SAMPLED_ROWS))):
            row = self.order.one(unit) if isinstance(self.order, Rows) else int(self.order.batch(unit)[0])
            if continued is None or continued.are_present(np.array([row]))[0]:
                yield row

    def _without_deleted(self, step: Step) -> Step:
        continued = self.start.continued
        assert continued is not None
        are_present = continued.are_present(step.rows)
        if are_present.any():
            return step if are_present.all() else step.only(are_present, self.sharing.keeps_size)
        row = next(self.sample_rows(int(step.positions[0])), None)
        return step.stood_in_for(continued.first_present_row if row is None else row, self.sharing.keeps_size)

    def _find_empty_steps(self) -> Integers:
        """Return the numbers of the planned steps that are empty, in rising order."""
        continued = self.start.continued
        if continued is None:
            return np.empty(0, np.int64)
        shares = tuple(map(self._planned_units_of, all_ranks(self.sharing.num_shards)))
        units_per_step = min(self._units_per_step, max(shares[0], 1))  # a larger batch is no larger for that
        return continued.empty_steps(Stretch(self.start.position, units_per_step, shares))

    def _is_empty(self, planned_number: int) -> bool:
        place = self._empty_steps.searchsorted(planned_number)
        return bool(place < len(self._empty_steps) and self._empty_steps[place] == planned_number)

    def _planned_number(self, number: int) -> int:
        """Return the number that a delivered step has if the empty ones are counted too."""
        delivered_before_each = self._empty_steps - np.arange(len(self._empty_steps))
        return number + int(delivered_before_each.searchsorted(number, side="right"))

    def _cursor_at(self, step: int) -> Cursor:
        ranks = self.sharing.num_shards
        position = self.start.position + step * self._units_per_step * ranks
        return self.start._replace(position=position, num_shards=ranks, origin=self.origin)

    def _units_of(self, rank: int) -> int:
        """Return the number of units in a rank's share, repeats included."""
        whole_turns, left_over = divmod(len(self.order) - self.start.position, self.sharing.num_shards)
        if self.sharing.remainder == "drop" or not left_over:
            return whole_turns
        if self.sharing.remainder == "uneven" and rank >= left_over:
            return whole_turns
        return whole_turns + 1

    def _planned_units_of(self, rank: int) -> int:
        """Return the number of a rank's units without those that `drop_last` leaves out."""
        return min(self._units_of(rank), self._planned_steps_of(rank) * self._units_per_step)

    def _steps_of(self, rank: int) -> int:
        planned = self._planned_steps_of(rank)
        return planned - int(self._empty_steps.searchsorted(planned))

    def _planned_steps_of(self, rank: int) -> int:
        full_steps, left_over = divmod(self._units_of(rank), self._units_per_step)
        return full_steps + 1 if left_over and not self.sharing.drop_last else full_steps

    def _step_of_batch(self, rows: Integers, position: int, valid: bool | None) -> Step:
        """Return the step for a batch that the sampler formed."""
        if not 0 < len(rows) <= (self.sharing.batch_size or len(rows)):
            raise ArgumentError(
                f"the sampler formed a batch of {len(rows)} rows, with batch_size={self.sharing.batch_size}"
            )
        first_position = (position % (1 << (63 - _ROW_BITS))) << _ROW_BITS  # wrapped, to stay within int64
        return Step(rows, first_position + np.arange(len(rows)), None if valid is None else np.full(len(rows), valid))
