"""The batches of all ranks in a *part* of an epoch: as much of it as lies in one phase of the timeline."""

import itertools
from collections.abc import Iterator

import numpy as np

from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.rows import chunks
from recordfmt.kernel.contract import Integers
from recordfmt.loader.schedule import Cursor, Schedule, all_ranks
from recordfmt.loader.timeline import Moment, Setup
from recordfmt.samplers.orders import Batches, Rows

_BATCHES_AT_ONCE = 1024


class EpochPart:
    """All ranks' batches from `start` to the end of its epoch, or of its phase. They are counted from `start`.

    Args:
        setup: The phase's data, ranks and batch size.
        start: Where the part begins.
        cursor: The same place, as a schedule wants it.
        order: The order of the whole epoch.
        plan: What the order's rows are rows of.
        end: The position at which the next phase takes over, or None if none does in this epoch.
    """

    def __init__(
        self, setup: Setup, start: Moment, cursor: Cursor, order: Rows | Batches, plan: Node, end: int | None
    ) -> None:
        self.setup, self.start, self.plan = setup, start, plan
        self._cursor, self._order, self._end = cursor, order, len(order) if end is None else min(end, len(order))
        self._schedules: dict[int, Schedule] = {}
        longest = self.schedule(0)
        self._batches = longest.steps if end is None else min(longest.steps, longest.number_at(end))
        self.steps = -(-self._batches // setup.batches_per_step)

    def schedule(self, rank: int) -> Schedule:
        """Return one rank's schedule from the part's start."""
        if rank not in self._schedules:
            self._schedules[rank] = Schedule(self._order, self._cursor, self.setup.sharing(rank))
        return self._schedules[rank]

    def batches_of(self, step: int) -> list[tuple[int, int]]:
        """Return the rank and the number of each batch of a step, which is counted from the part's start."""
        size = self.setup.batches_per_step
        numbers = range(step * size, min((step + 1) * size, self._batches))
        return [
            pair for pair in itertools.product(all_ranks(self.setup.num_shards), numbers) if self._is_delivered(*pair)
        ]

    def batches_that_may_have(self, rows: Integers) -> list[tuple[int, int]]:
        """Return the number and the rank of a few batches, in order, among which are all that have any of the rows."""
        if not len(rows):
            return []
        ranks, longest = self.setup.num_shards, self.schedule(0)
        positions = np.concatenate([rows[:0], *self._positions_of(rows), *self._positions_of_lost_batches()]).tolist()
        found = {(longest.number_at(position), (position - self.start.position) % ranks) for position in positions}
        found |= {(self._batches - 1, rank) for rank in all_ranks(ranks)}  # which may have repeats of any row
        return sorted((batch, rank) for batch, rank in found if self._is_delivered(rank, batch))

    def _is_delivered(self, rank: int, batch: int) -> bool:
        return 0 <= batch < min(self._batches, self.schedule(rank).steps)

    def _positions_of(self, rows: Integers) -> Iterator[Integers]:
        """Yield the positions whose units have any of the rows. It goes through the order in pieces."""
        order, first = self._order, self.start.position
        if isinstance(order, Rows):
            for offsets in chunks(self._end - first):
                yield offsets[np.isin(order.many(offsets + first), rows)] + first
            return
        for start in range(first, self._end, _BATCHES_AT_ONCE):
            batches = list(order.many(np.arange(start, min(start + _BATCHES_AT_ONCE, self._end))))
            places = np.flatnonzero(np.isin(np.concatenate(batches), rows))
            yield start + np.searchsorted(np.cumsum(list(map(len, batches))), places, side="right")

    def _positions_of_lost_batches(self) -> Iterator[Integers]:
        """Yield the first position of each batch whose rows have all been deleted, so that any row may stand in."""
        continued, ranks = self._cursor.continued, self.setup.num_shards
        if continued is None:
            return
        size = 1 if isinstance(self._order, Batches) else min(self.setup.batch_size or 1, len(self._order) or 1)
        for numbers in chunks(-(-(self._end - self.start.position) // (size * ranks)) * ranks):
            firsts = self.start.position + numbers // ranks * (size * ranks) + numbers % ranks
            for turn in range(size):  # a batch's first unit mostly settles the matter
                units = np.minimum(firsts + turn * ranks, len(self._order) - 1)  # only a last batch goes past the end
                if not len(firsts := firsts[~continued.have_present_rows(units)]):
                    break
            yield firsts
