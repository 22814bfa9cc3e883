"""The record of how a run was cut into steps, which gives a step's number its meaning across epochs and resumes.

A run is a sequence of *phases*. A new one begins where a resume has changed the data, the ranks, the batch size or the
batches in a step. The record is a small immutable value, whose text a state keeps at the end of its `lineage`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple, Self

from recordfmt.loader.schedule import REMAINDERS, Cursor, Schedule, Sharing

if TYPE_CHECKING:
    from recordfmt.loader.continuation import ContinuedEpoch

MOST_PHASES = 32  # earlier ones are forgotten, so that a state stays small
_DATA_DIGITS = 8
_BEGAN_ON = "/"
_LOST_DATA = "?"


class Moment(NamedTuple):
    """A point in a run: a cursor's epoch and position, and the steps before it in that epoch and in the whole run."""

    epoch: int = 0
    position: int = 0
    step: int = 0
    global_step: int = 0


class Setup(NamedTuple):
    """What stays the same within a phase. The fields that it shares with `Sharing` mean the same."""

    data: str  # see `data_label`
    num_shards: int
    batch_size: int | None
    remainder: str
    drop_last: bool
    accumulate: int  # the batches in a step, or 0 if nobody said so, which counts as 1

    @property
    def batches_per_step(self) -> int:
        return self.accumulate or 1

    def sharing(self, rank: int) -> Sharing:
        """Return one rank's sharing, with which every step says which of its rows are repeats."""
        keeps_size = self.drop_last or self.remainder == "mask"
        return Sharing(self.batch_size, self.num_shards, rank, self.remainder, self.drop_last, keeps_size, True)


class Phase(NamedTuple):
    """A part of a run with one setup. It lasts until the next begins."""

    setup: Setup
    start: Moment
    origin: int = 0  # as in `Cursor`

    def with_lost_data(self) -> Self:
        """Return the phase with a label of data that no loader has."""
        return self._replace(setup=self.setup._replace(data=_LOST_DATA))

    def __str__(self) -> str:
        data, num_shards, batch_size, remainder, drop_last, accumulate = self.setup
        settings = [num_shards, batch_size or 0, REMAINDERS.index(remainder), int(drop_last), accumulate]
        return f"{data}:{_spelled([*settings, *self.start, self.origin])}"

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the phase that `str` gave this text for, or raise ValueError."""
        data, _, numbers = text.partition(":")
        num_shards, batch_size, remainder, drop_last, accumulate, *start, origin = _numbers(numbers, 10)
        if not num_shards or remainder >= len(REMAINDERS):
            raise ValueError(text)
        setup = Setup(data, num_shards, batch_size or None, REMAINDERS[remainder], bool(drop_last), accumulate)
        return cls(setup, Moment(*start), origin)


def data_label(data: str, continued: "ContinuedEpoch | None" = None) -> str:
    """Return the start of a state's `data` hash and, in a continued epoch, of the hash of the data that it began on."""
    return data[:_DATA_DIGITS] + ("" if continued is None else _BEGAN_ON + continued.beginning.data[:_DATA_DIGITS])


@dataclass(frozen=True)
class Timeline:
    """A run up to some moment, which is the same on all ranks.

    Attributes:
        data: The `data` hash of the loader that goes on with the run.
        accumulate: That loader's batches in a step, or 0 if it was not told.
        first: The number that users give the run's first step.
        phases: Those in which batches were delivered, the earliest first.
        end: The moment that the run has reached.
        spare_batches: Those that were delivered of a step that is not complete.
        counted: The number of global steps that are known, if `set_epoch` has left the run's course; else None.
        guessed_epochs: The epochs that began before the run resumed from a state with no timeline.
        continued: The epoch that the loader was to finish on changed data, which knows the earlier data.
    """

    data: str = ""
    accumulate: int = 0
    first: int = 0
    phases: tuple[Phase, ...] = ()
    end: Moment = Moment()  # noqa: RUF009, as a tuple cannot be changed
    spare_batches: int = 0
    counted: int | None = None
    guessed_epochs: int = 0
    continued: "ContinuedEpoch | None" = None

    def __str__(self) -> str:
        """Return the text for a state, which is empty if the cursor says all. Its form must stay readable."""
        if not self.phases and self.counted is None:
            return ""
        counted = 0 if self.counted is None else self.counted + 1
        guessed_epochs = self.guessed_epochs if self.phases else 0  # with no phase, all before `end` are
        head = _spelled([*self.end, self.first, self.spare_batches, counted, guessed_epochs])
        return " ".join([head, *map(str, self.phases)])

    @classmethod
    def parse(cls, text: str, cursor: Cursor) -> Self:
        """Return the timeline of a state that has this text and cursor, or raise ValueError."""
        head, *phases = text.split(" ")
        *end, first, spare_batches, counted, guessed_epochs = _numbers(head, 8)
        if end[:2] != [cursor.epoch, cursor.position]:  # the state has no timeline, or its cursor was set by hand
            return cls(end=Moment(cursor.epoch, cursor.position), guessed_epochs=cursor.epoch + (cursor.position > 0))
        return cls(
            first=first,
            phases=tuple(map(Phase.parse, phases)),
            end=Moment(*end),
            spare_batches=spare_batches,
            counted=counted - 1 if counted else None,
            guessed_epochs=guessed_epochs if phases else cursor.epoch,
        )

    def for_state_dict(self) -> "Timeline":
        """Return what `state_dict` keeps. Once a continued epoch has ended, that tells nothing of the earlier data.

        It is then the state of a new loader on the present data, at that epoch.
        """
        if self.end.position or not self.phases or _BEGAN_ON not in self.phases[-1].setup.data:
            return self
        return Timeline(self.data, self.accumulate, self.first).moved_to(self.end.epoch)

    def resumed(self, saved: "Timeline", cursor: Cursor, has_other_data: bool) -> "Timeline":
        """Return a state's timeline as this one's loader goes on with it, from `cursor`."""
        phases = saved.phases
        if has_other_data:
            # Of the earlier orders, only that of a continued epoch has been found again. Even on data that the run has
            # had before, the sampler may now be another.
            found = None if cursor.continued is None else data_label(cursor.continued.beginning.data)
            known = {found} - {data_label(self.data)}
            phases = tuple(phase if phase.setup.data in known else phase.with_lost_data() for phase in phases)
        first = self.first if self.accumulate else saved.first
        return replace(
            saved, data=self.data, accumulate=self.accumulate, first=first, phases=phases, continued=cursor.continued
        )

    def moved_to(self, epoch: int) -> "Timeline":
        """Return the timeline after `set_epoch`. Nobody says how many steps of an epoch that it leaves were trained."""
        if not epoch and not self.phases:
            return Timeline(self.data, self.accumulate, self.first)
        counted = self.end.global_step if self.counted is None else self.counted
        return replace(self, end=Moment(epoch, 0, 0, self.end.global_step), spare_batches=0, counted=counted)

    def after(self, schedule: Schedule, batches: int) -> "Timeline":
        """Return the timeline once every rank has taken this many batches of a schedule that starts at `end`."""
        if not batches:
            return self
        if batches >= schedule.most_steps:
            return self.finished(schedule)
        entered = self.entered(schedule)
        steps, spare = divmod(entered.spare_batches + batches, entered.phases[-1].setup.batches_per_step)
        epoch, _, step, global_step = entered.end
        end = Moment(epoch, schedule.cursor_after(batches).position, step + steps, global_step + steps)
        return replace(entered, end=end, spare_batches=spare)

    def finished(self, schedule: Schedule) -> "Timeline":
        """Return the timeline after all of a schedule that starts at `end`. An epoch's last step may be short."""
        entered = self.entered(schedule)
        steps = -(-(entered.spare_batches + schedule.most_steps) // entered.phases[-1].setup.batches_per_step)
        return replace(entered, end=Moment(self.end.epoch + 1, 0, 0, entered.end.global_step + steps), spare_batches=0)

    def entered(self, schedule: Schedule) -> "Timeline":
        """Return the timeline whose last phase is that of a schedule that starts at `end`."""
        setup = self._setup_of(schedule)
        if not self.phases:
            return self._with_first_phase(setup, schedule)
        last = self.phases[-1]
        if last.setup == setup and last.start[:2] <= self.end[:2]:
            return self
        short_step = int(self.spare_batches > 0)
        start = self.end._replace(step=self.end.step + short_step, global_step=self.end.global_step + short_step)
        phases = (*self.phases, Phase(setup, start, schedule.origin))[-MOST_PHASES:]
        return replace(self, phases=phases, end=start, spare_batches=0)

    def recounted(self, schedule: Schedule) -> "Timeline":
        """Return `entered`, unless only `accumulate` is new: said after the fact, that holds for the whole run."""
        setup = self._setup_of(schedule)
        if self.accumulate and self.phases == (Phase(setup._replace(accumulate=0), Moment()),):
            counted = None if self.counted is None else 0
            return replace(self, phases=(Phase(setup, Moment()),), end=Moment(), spare_batches=0, counted=counted)
        return self.entered(schedule)

    def _setup_of(self, schedule: Schedule) -> Setup:
        sharing, data = schedule.sharing, data_label(self.data, schedule.start.continued)
        setup = Setup(data, sharing.num_shards, sharing.batch_size, sharing.remainder, sharing.drop_last, 0)
        last = self.phases[-1].setup if self.phases else setup
        is_same_size = (last.num_shards, last.batch_size) == (setup.num_shards, setup.batch_size)
        return setup._replace(accumulate=self.accumulate or (last.accumulate if is_same_size else 0))

    def _with_first_phase(self, setup: Setup, schedule: Schedule) -> "Timeline":
        """Return the timeline of a run that has had this setup from its start, if its cursor allows that."""
        whole_run = (Phase(setup, Moment()),)
        if not self.guessed_epochs or self.counted is not None:
            return replace(self, phases=whole_run)
        cursor = schedule.start
        if cursor.continued is None:
            whole = Schedule(schedule.order, Cursor(cursor.epoch), schedule.sharing)
            batches = whole.number_at(cursor.position)
            if whole.cursor_after(batches) == cursor:
                step, spare = divmod(batches, setup.batches_per_step)
                global_step = cursor.epoch * -(-whole.most_steps // setup.batches_per_step) + step
                end = self.end._replace(step=step, global_step=global_step)
                return replace(self, phases=whole_run, end=end, spare_batches=spare)
        return replace(self, phases=(Phase(setup, self.end, schedule.origin),), counted=0)


def _spelled(numbers: Sequence[int]) -> str:
    """Return numbers with colons between them. A zero is left out, and so is a colon at the end."""
    return ":".join(str(number or "") for number in numbers).rstrip(":") or "0"


def _numbers(text: str, count: int) -> list[int]:
    """Return the `count` numbers that `_spelled` gave this text for, or raise ValueError."""
    parts = [part or "0" for part in text.split(":")]
    if len(parts) > count or not all(part.isdecimal() and int(part) < 1 << 63 for part in parts):
        raise ValueError(text)
    return [*map(int, parts), *[0] * (count - len(parts))]
