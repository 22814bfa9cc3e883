"""Finding the `EpochPart` that has a step of a run, and saying why if the timeline cannot tell."""

import contextlib
import itertools
from collections.abc import Iterator

from recordfmt.dataset.dataset import plan_of
from recordfmt.dataset.plan import replay
from recordfmt.display import counted
from recordfmt.errors import ArgumentError
from recordfmt.loader.epoch_part import EpochPart
from recordfmt.loader.progress import Progress
from recordfmt.loader.reader import EpochReader
from recordfmt.loader.schedule import Cursor, Schedule
from recordfmt.loader.timeline import MOST_PHASES, Moment, Phase, data_label
from recordfmt.runtime.caller import warn_caller

_MOST_EPOCHS = 10_000  # that are measured to find a global step
_EARLIER_STATE = "load a state that was saved before then, on the data as it was"


class _LostOrderError(ArgumentError):
    """A phase had an order that the loader cannot work out."""


def present_schedule(reader: EpochReader, progress: Progress) -> Schedule:
    """Return the schedule from a loader's start. A loop that has begun knows its ranks, even after their job's end."""
    latest = progress.latest
    if latest is not None and latest.moves_before == progress.moves:
        return latest.schedule
    return reader.schedule(progress.start)


class StepFinder:
    """A search of a loader's steps: those that were delivered, and those that follow if it goes on as it is."""

    def __init__(self, reader: EpochReader, progress: Progress) -> None:
        self._reader, self._epoch, self.plan = reader, progress.start.epoch, plan_of(reader.orders.dataset)
        schedule = present_schedule(reader, progress)
        self.timeline = progress.timeline.recounted(schedule)
        if schedule.start.continued is not None:
            upcoming = Cursor(self._epoch + 1)
            following = Schedule(reader.order_at(upcoming), upcoming, schedule.sharing)
            self.timeline = self.timeline.finished(schedule).entered(following)

    def part_with_global_step(self, step: int) -> EpochPart:
        """Return the part with a step that is counted from the run's start, with the run's first number."""
        timeline, wanted = self.timeline, step - self.timeline.first
        if timeline.counted is not None and wanted >= timeline.counted:
            raise self._uncounted_error()
        earlier = [number for number, phase in enumerate(timeline.phases) if phase.start.global_step <= wanted]
        if not earlier:
            raise self._forgotten_error(f"step {step}")
        self._warn_of_doubts(None)
        start, end = timeline.phases[earlier[-1]].start, timeline.end
        if timeline.counted is None and earlier[-1] == len(timeline.phases) - 1 and end.epoch > start.epoch:
            latest_epoch = Moment(end.epoch, 0, 0, end.global_step - end.step)  # which spares measuring those before
            start = latest_epoch if latest_epoch.global_step <= wanted else start
        for part in itertools.islice(self._parts_from(earlier[-1], start), _MOST_EPOCHS):
            if wanted < part.start.global_step + part.steps:
                return part
            if not part.plan.properties.length:
                raise ArgumentError(f"there is no step {step}: the data is empty, so the run has no batch")
        raise ArgumentError(f"step {step} is not within {_MOST_EPOCHS:,} epochs from epoch {start.epoch}")

    def part_with_step(self, step: int, epoch: int) -> EpochPart:
        """Return the part with a step that is counted from the start of an epoch."""
        earlier = [(number, start) for number, start in self._starts_in(epoch) if start.step <= step]
        if not earlier:
            raise self._forgotten_error(f"step {step} of epoch {epoch}")
        self._warn_of_doubts(epoch)
        part = self._part(*earlier[-1])
        if step >= (steps := part.start.step + part.steps):
            raise ArgumentError(
                f"epoch {epoch} has {counted(steps, 'step')}, counted from 0, and so no step {step}; for a step that "
                "is counted from the start of the run, leave out the epoch"
            )
        return part

    def parts_so_far(self) -> Iterator[EpochPart]:
        """Yield the parts from the run's start to the end of the current epoch. Warn of any that are left out."""
        phases = self.timeline.phases
        if self.timeline.counted is not None:
            raise self._uncounted_error()
        self._warn_of_doubts(None)
        if phases[0].start != Moment():
            self._warn_of_gap(self._forgotten_error("the run's start"))
        for number, phase in enumerate(phases):
            last_epoch = self._epoch
            if number + 1 < len(phases):
                following = phases[number + 1].start
                last_epoch = following.epoch if following.position else following.epoch - 1
            with self._skipping_lost_orders():
                yield from itertools.islice(self._parts_from(number, phase.start), last_epoch + 1 - phase.start.epoch)

    def parts_of_epoch(self, epoch: int) -> Iterator[EpochPart]:
        """Yield an epoch's parts. Warn of any that are left out."""
        starts = self._starts_in(epoch)
        if not starts:
            raise self._forgotten_error(f"epoch {epoch}")
        self._warn_of_doubts(epoch)
        if starts[0][1].position:
            self._warn_of_gap(self._forgotten_error(f"the start of epoch {epoch}"))
        for number, start in starts[:-1]:
            with self._skipping_lost_orders():
                yield self._part(number, start)
        yield self._part(*starts[-1])

    def _starts_in(self, epoch: int) -> list[tuple[int, Moment]]:
        """Return the phase's number and the start of each of an epoch's parts. Of a repeated epoch, the last counts."""
        found: list[tuple[int, Moment]] = []
        for number, phase in enumerate(self.timeline.phases):
            if phase.start.epoch < epoch:
                found = [(number, Moment(epoch))]
            elif phase.start.epoch == epoch:
                found = [*(found if phase.start.position else ()), (number, phase.start)]
        return found

    def _parts_from(self, number: int, start: Moment) -> Iterator[EpochPart]:
        """Yield a phase's parts from one on, as if the phase had no end."""
        while True:
            yield (part := self._part(number, start))
            start = Moment(start.epoch + 1, 0, 0, start.global_step + part.steps)

    def _part(self, number: int, start: Moment) -> EpochPart:
        """Return the part of a phase that begins at `start`."""
        phase, *later = self.timeline.phases[number:]
        setup, reader, continued = phase.setup, self._reader, self.timeline.continued
        following = later[0].start if later else Moment()
        end = following.position if following.epoch == start.epoch and following.position else None
        cursor = Cursor(start.epoch, start.position, setup.num_shards, phase.origin if start.position else 0)
        if setup.data == data_label(self.timeline.data):
            return EpochPart(setup, start, cursor, reader.order_at(cursor), self.plan, end)
        if continued is not None:
            if setup.data == data_label(self.timeline.data, continued) and start.epoch == continued.epoch:
                cursor = cursor._replace(continued=continued)
                return EpochPart(setup, start, cursor, reader.order_at(cursor), continued.plan, end)
            plan = plan_of(continued.orders.dataset)
            is_kept = not any(isinstance(leaf, replay.Expired) for leaf in replay.leaves(plan))
            if setup.data == data_label(continued.beginning.data) and is_kept:
                order = continued.order if start.epoch == continued.epoch else continued.orders.compute(start.epoch)
                return EpochPart(setup, start, cursor, order, plan, end)
        raise _LostOrderError(
            f"the steps before {self._describe(later[0])} were on an earlier version of the data; {_EARLIER_STATE}"
        )

    def _describe(self, phase: Phase) -> str:
        """Return the name of a phase's first step, for messages."""
        start, within = phase.start, f"step {phase.start.step} of epoch {phase.start.epoch}"
        if self.timeline.counted is not None:
            return within
        return f"step {start.global_step + self.timeline.first} ({within})"

    def _uncounted_error(self) -> ArgumentError:
        known = self.timeline.counted
        cause = "set_epoch has skipped, repeated or cut short an epoch"
        if self.timeline.guessed_epochs:
            cause = "it was resumed from a state that does not say how many came before"
        after = f" after the first {known:,}" if known else ""
        return ArgumentError(
            f"the run's steps{after} have no known numbers, as {cause}; name the epoch, and count from its start"
        )

    def _forgotten_error(self, what: str) -> ArgumentError:
        phases = self.timeline.phases
        cause = "the state that it was resumed from says nothing of its steps"
        if len(phases) == MOST_PHASES:
            cause = f"a state keeps only the last {MOST_PHASES} changes of ranks, batch size or data"
        return ArgumentError(
            f"{what} lies before {self._describe(phases[0])}, where the record of the run begins, as {cause}; "
            f"{_EARLIER_STATE}"
        )

    def _warn_of_doubts(self, epoch: int | None) -> None:
        """Warn if the numbers of an epoch's steps, or for None the global ones, may not be the user's."""
        timeline, first = self.timeline, self.timeline.phases[0]
        if (epoch or 0) < timeline.guessed_epochs:
            ranks, size = first.setup.num_shards, first.setup.batch_size
            numbering = f"as if it always had {ranks} rank(s), batch_size={size} and this data"
            if first.start.position and not first.start.step:
                numbering = f"in epoch {first.start.epoch} from the resume on, with 0 for the first step after it"
            warn_caller(
                "the run was resumed from a state with no record of its earlier steps (one from release 1 or "
                f"torch.distributed.checkpoint, for example), so they are numbered {numbering}"
            )
        sizes = {phase.setup.accumulate for phase in timeline.phases}
        if 0 in sizes and max(sizes) > 1:
            told = next(phase for phase in timeline.phases if phase.setup.accumulate > 1)
            warn_caller(
                f"count_steps was called for the part of the run that begins with {self._describe(told)}, but not "
                "for all of it; in the rest, each batch counts as a step"
            )

    @contextlib.contextmanager
    def _skipping_lost_orders(self) -> Iterator[None]:
        try:
            yield
        except _LostOrderError as error:
            self._warn_of_gap(error)

    @staticmethod
    def _warn_of_gap(cause: ArgumentError) -> None:
        warn_caller(f"some steps were not searched: {cause}")
