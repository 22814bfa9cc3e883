"""A loader's position, and the count of batches that moves it."""

from dataclasses import dataclass, field, replace

from recordfmt.arguments import integer
from recordfmt.errors import ArgumentError
from recordfmt.loader.schedule import Cursor, Schedule
from recordfmt.loader.timeline import Timeline


@dataclass
class Iteration:
    """One loop over a loader, from its schedule's start to the end of that epoch."""

    schedule: Schedule
    moves_before: int | None  # `Progress.moves` when it began; None for a loop that must never move the loader
    delivered: int = 0  # batches
    is_exhausted: bool = False
    before: Timeline = field(default_factory=Timeline)  # the run up to its start


class Progress:
    """Where a loader's next iteration starts, and how far the latest has come.

    `start` does not follow each batch, so a loop that is broken off repeats. It moves when an epoch's last batch is
    delivered, and by `set_epoch` and `load_state_dict`. An iteration that began before such a move is *stale*: it can
    be read to its end, but does not affect the loader.
    """

    def __init__(self) -> None:
        self.start = Cursor(0)
        self.timeline = Timeline()  # the run up to `start`
        self.moves = 0  # how often `start` has been set
        self.restarts = 0  # iterations in a row that began where a broken-off one had
        self.is_restored = False  # whether `start` came from a saved state
        self.latest: Iteration | None = None  # the last to begin or to deliver a batch

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"latest": None}

    def move_to(self, cursor: Cursor, is_restored: bool = False) -> None:
        """Make the next iteration start at `cursor`, and those under way stale."""
        self.start, self.latest, self.is_restored = cursor, None, is_restored
        self.moves += 1

    def begin(self, schedule: Schedule) -> Iteration:
        """Return a new iteration over `schedule`, which must begin at `start`."""
        last = self.latest
        is_restart = last is not None and last.delivered > 0 and last.schedule.start == self.start
        self.restarts = self.restarts + 1 if is_restart else 0
        self.latest = iteration = Iteration(schedule, self.moves, before=self.timeline)
        return iteration

    def advance(self, iteration: Iteration) -> None:
        """Take note of an iteration's count of batches, and go on to the next epoch if it has delivered them all."""
        if iteration.moves_before == self.moves:
            if iteration.delivered == iteration.schedule.steps:
                self.move_to(Cursor(iteration.schedule.start.epoch + 1))
                self.timeline = iteration.before.finished(iteration.schedule)
            self.latest = iteration

    def count_steps(self, accumulate: int, first: int) -> None:
        """Set how steps are counted from `start` on."""
        self.timeline = replace(self.timeline, accumulate=accumulate, first=first)
        if self.latest is not None and self.latest.moves_before == self.moves:
            self.latest.before = self.timeline

    def timeline_at(self, batches: int | None) -> Timeline:
        """Return the run up to `cursor(batches)`."""
        last = self.latest
        if last is None or self.cursor(batches) == self.start:
            return self.timeline
        return last.before.after(last.schedule, last.delivered if batches is None else int(batches))

    def cursor(self, batches: int | None) -> Cursor:
        """Return the position after `batches` of the latest iteration, or by default after all that it delivered."""
        last = self.latest
        delivered = last.delivered if last else 0
        if batches is not None and integer("batches", batches, 0) > delivered:
            raise ArgumentError(
                f"batches counts within the latest pass, which has delivered {delivered}, not {batches}"
            )
        if last is None or (last.is_exhausted and batches is None):
            return self.start
        return last.schedule.cursor_after(delivered if batches is None else int(batches))
