"""The public `rf.Loader`."""

import copy
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from recordfmt.arguments import choice, flag, integer, parse_size
from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.dataset.plan.concat import concatenate
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.loader import mix_resume, state
from recordfmt.loader.fetch import BatchReader
from recordfmt.loader.hooks import Hooks, ThreadRunner
from recordfmt.loader.lineage import Mark, marks_of
from recordfmt.loader.progress import Iteration, Progress
from recordfmt.loader.ranks import SharingRequest
from recordfmt.loader.reader import EpochOrders, EpochReader
from recordfmt.loader.resume import resume_point
from recordfmt.loader.schedule import Cursor, Schedule
from recordfmt.loader.state import LoaderState
from recordfmt.loader.stats import Stats
from recordfmt.loader.timeline import Timeline
from recordfmt.runtime.caller import warn_caller
from recordfmt.samplers import Random, Sampler, Sequential
from recordfmt.samplers.base import (
    LoaderSettings,
    check_sampler,
    fit_to_loader,
    is_built_in,
    optional_count,
)
from recordfmt.schema.refusal import describe

if TYPE_CHECKING:
    from recordfmt.loader.explain import Document

ON_CHANGE = ("error", "continue")  # the values of `changed`
_RESTARTS_BEFORE_WARNING = 3


class Loader:
    """An iterable over one rank's batches of a dataset. Each loop over it is an epoch.

    An epoch's order depends only on the data, the sampler, the seed and the epoch's number, so ranks agree on it
    without talking to each other. A batch is a dict of columns, as from `Dataset.take`, or what `collate` returns.

    Args:
        ds: A dataset, or a list of datasets with one schema, which are laid end to end.
        batch_size: The rows in each of this rank's batches. It may be left out if the sampler forms batches.
        shuffle: Whether to shuffle the rows anew in each epoch. It is short for `sampler=Random()`.
        sampler: What decides each epoch's order, from `recordfmt.samplers`. By default, rows come in order.
        seed: The seed of the order and of every `random_map`. It must be the same on all ranks.
        num_samples: The rows in an epoch, counted over all ranks. A sampler that draws rows gives this many, and any
            other at most this many.
        num_shards: The number of ranks that share each epoch. In a distributed job, always pass it; 1 says
            that this process should read every row.
        shard_id: This process's rank, from 0 to `num_shards - 1`.
        remainder: What to do when the rows do not divide among the ranks. "repeat" evens out the shares with repeated
            rows, "mask" does so and marks them False in a column `_valid`, "drop" leaves out the last rows, and
            "uneven" gives some ranks one more. The default is "repeat" for a shuffled order; any other must choose.
        drop_last: Whether to leave out a rank's last batch if it is short.
        collate: A function that makes a batch from a list of records, in place of the usual dict of columns.
        workers: The number of threads that read batches ahead. They change no batch.
        on_corrupt: What a damaged row does: "raise" raises CorruptError, and "skip" leaves it out with a warning.
        read_ahead: The most that is read ahead of the loop, in bytes or as text such as "256MB".
        with_source: Whether to add the int64 column `_source`, with the number of each row's dataset in the list that
            was given here or to `rf.open`.

    Attributes:
        dataset: The dataset that is read, which for a list is their concatenation.
    """

    _hooks = Hooks()  # `adapter.AdaptedLoader` has its own

    def __init__(
        self,
        ds: Dataset | Sequence[Dataset],
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Sampler | None = None,
        seed: int = 0,
        num_samples: int | None = None,
        num_shards: int | None = None,
        shard_id: int | None = None,
        remainder: str | None = None,
        drop_last: bool = False,
        collate: Callable[[list[Any]], object] | None = None,
        workers: int = 0,
        *,
        on_corrupt: str = "raise",
        read_ahead: int | str = "256MB",
        with_source: bool = False,
    ) -> None:
        choice("on_corrupt", on_corrupt, ("raise", "skip"))
        if collate is not None and not callable(collate):
            raise ArgumentTypeError(f"collate must be a function, not {describe(collate)}")
        chosen = _chosen_sampler(shuffle, sampler)
        batch_size = optional_count("batch_size", batch_size, 1)
        num_samples = optional_count("num_samples", num_samples)
        seed, drop_last = integer("seed", seed), flag("drop_last", drop_last)
        workers, read_ahead = integer("workers", workers, 0), parse_size("read_ahead", read_ahead)
        self.dataset = one_dataset(ds)

        members = [ds] if isinstance(ds, Dataset) else list(ds)
        request = SharingRequest(members, chosen.shuffles, batch_size, num_shards, shard_id, remainder, drop_last)
        self._sampler = fit_to_loader(chosen, LoaderSettings(batch_size, drop_last, num_samples))
        orders = EpochOrders(self.dataset, self._sampler, seed, num_samples)
        batch_reader = BatchReader(
            plan_of(self.dataset),
            collate,
            on_corrupt == "skip",
            request.keeps_size,
            seed,
            self._hooks.convert,
            flag("with_source", with_source),
        )
        self._reader = EpochReader(orders, request, ThreadRunner(batch_reader, workers, read_ahead), self._hooks)
        self._progress = Progress()
        self._mix_state = mix_resume.mix_state_of(orders)

        first = Schedule(self._reader.order(0), Cursor(0), self._reader.sharing)  # so that a mistake shows at once
        self._known_identity = None
        # The identity has a sample of the first epoch. If that epoch needs a pass over the rows, the sample is free
        # once the epoch has been read, and a run that reads only later ones may never need it.
        if first.order.deferred is None or not is_built_in(chosen):
            self._known_identity = state.identify(self.dataset, orders.sampler, seed, first.order)
        self._progress.timeline = Timeline(state.data_hash(plan_of(self.dataset), {}))
        if not is_built_in(chosen):
            again = state.identify(self.dataset, orders.sampler, seed, orders.compute(0))
            if again != self._identity:
                raise ArgumentError(
                    f"the sampler {chosen!r} gave two orders for one seed and epoch, so ranks would disagree; "
                    "draw from numpy.random.default_rng([seed, epoch])"
                )

    @property
    def epoch(self) -> int:
        """The number of the epoch under way, or else of the next. Delivering an epoch's last batch advances it."""
        return self._progress.start.epoch

    @property
    def stats(self) -> Stats:
        """The batches and rows delivered so far, the rows skipped, and where the time went."""
        return self._reader.stats

    @stats.setter
    def stats(self, stats: Stats) -> None:
        self._reader.stats = stats

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that the next loop reads.

        Args:
            epoch: The epoch's number, from 0. If it is the current one, a restored position within it is kept.
        """
        epoch = integer("epoch", epoch, 0)
        if self._progress.is_restored and self._progress.start == Cursor(epoch + 1):
            warnings.warn(
                f"the restored state had finished epoch {epoch}, which set_epoch now repeats; loop from loader.epoch",
                RuntimeWarning,
                stacklevel=2,
            )
        if epoch != self.epoch:
            self._warn_if_cut_short()
            self._progress.timeline = self._progress.timeline_at(None).moved_to(epoch)
            self._progress.move_to(Cursor(epoch))

    def __len__(self) -> int:
        """Return the number of this rank's batches in a full epoch, even if the next loop resumes within one.

        While an epoch is continued on changed data, it is the larger of that epoch's number and a new one's, since
        trainers ask once and end every epoch there.
        """
        start = self._progress.start
        steps = self._reader.schedule(Cursor(start.epoch)).steps
        return steps if start.continued is None else max(steps, self._reader.schedule(start).steps_in_whole_epoch)

    def __iter__(self) -> Iterator[Any]:
        """Return an iterator over the batches of the current epoch.

        If you `break` out of the loop, the next loop repeats the same batches. After three such restarts the loader
        warns you.
        """
        return self._reader.deliver(self._begin_iteration(), self._progress)

    def peek(self) -> Any:
        """Return the batch that the next loop will begin with, without counting it as delivered."""
        for cursor in (self._progress.start, Cursor(self.epoch + 1)):
            for step in self._reader.schedule(cursor):
                return self._reader.batch_reader_at(cursor)(cursor.epoch, step).batch
        raise ArgumentError("this rank has no batch to peek at")

    def state_dict(self, batches: int | None = None) -> LoaderState:
        """Return the position after the batches delivered, as a small JSON value that is the same on all ranks.

        Args:
            batches: For a caller that prefetches: how many batches of the latest loop it has really consumed.
        """
        cursor = self._progress.cursor(batches)
        saved = state.with_timeline(self._state_at(cursor), self._progress.timeline_at(batches).for_state_dict())
        if cursor == Cursor(0) and self._may_load_release_1_state():
            del saved["versions"], saved["lineage"]
        return saved

    def load_state_dict(self, state_dict: Mapping[str, object], *, changed: str = "error") -> None:
        """Make the next loop go on from a saved position.

        Args:
            state_dict: What `state_dict` returned, from a loader with the same data, sampler and seed. Its numbers of
                ranks and workers may differ, and so may its batch size unless the sampler forms batches.
            changed: What to do if the data has been edited or appended to since, or if a `Mix` has other weights or
                further datasets. "error" refuses the state, and names the remedy. "continue" finishes the epoch in its
                saved order with the present values: deleted rows are left out, as is a step in which no rank has a row
                left, and appended ones join at the next epoch. New weights hold at once, and each dataset of the mix
                goes on from its own place.
        """
        choice("changed", changed, ON_CHANGE)
        orders = replace(self._reader.orders, sampler=self._sampler)
        cursor, sampler, timeline, has_other_data = resume_point(
            state_dict, orders, self._identity, changed == "continue"
        )
        # A mix's state changes no epoch's length, so the loader is still as it was if the state is refused here.
        if cursor.position and cursor.position >= len(self._reader.order_at(cursor)):
            raise ArgumentError(f"the state's cursor, {cursor.position}, lies beyond the end of the epoch")
        self._reader.use_sampler(sampler)
        self._mix_state = mix_resume.mix_state_of(self._reader.orders)
        self._progress.move_to(cursor, is_restored=True)
        self._progress.timeline = self._progress.timeline.resumed(timeline, cursor, has_other_data)

    def explain(self, step: int, epoch: int | None = None) -> "list[Document]":
        """Return the stored rows that all ranks get at a step, by rank and in batch order, without reading any.

        A step that lies before a resume has the ranks and the batch size that the run had then. One that is still to
        come has this loader's. If a step's number or order is not known, that is an error.

        Args:
            step: The step's number, counted from the start of the run through all its epochs and resumes. Unless
                `count_steps` says otherwise, a step is one batch on each rank, and the first is 0.
            epoch: An epoch's number, to count `step` from 0 at the start of that epoch instead.

        Returns:
            A dict for each row, each row of a window, and each document of a pack. It has `step`, `epoch`, `rank`,
            `batch` (which of the step's batches) and `place` (in that batch); `source` (the dataset's position in the
            list given to the loader or else to `rf.open`), `path` and `row_id`; and `repeat`, which is True if the row
            only evens out the ranks or replaces a deleted one. In a pack, the document's tokens from `start` up to
            `stop` lie at `offset` in the row. In a window, the row is number `window_offset`.
        """
        from recordfmt.loader.explain import explain
        from recordfmt.loader.step_finder import StepFinder

        return explain(StepFinder(self._reader, self._progress), step, epoch)

    def steps_of(self, row_id: int, source: int | None = None, epoch: int | None = None) -> "list[Document]":
        """Return each time that any rank gets a stored row, as the dicts that `explain` gives for it, by step.

        Args:
            row_id: The row's id in its own dataset.
            source: That dataset's position in the list given to the loader or else to `rf.open`. By default, any.
            epoch: The only epoch to search, from whose start steps are then counted. By default the search goes from
                the start of the run to the end of the current epoch.
        """
        from recordfmt.loader.explain import steps_of
        from recordfmt.loader.step_finder import StepFinder

        return steps_of(StepFinder(self._reader, self._progress), row_id, source, epoch)

    def count_steps(self, accumulate: int = 1, first: int = 0) -> None:
        """Make `explain` and `steps_of` count steps as the trainer's log does. It changes no batch.

        Call it before training, and again after each resume. States keep it.

        Args:
            accumulate: The batches that each rank takes in a step, as with gradient accumulation. Every epoch begins a
                new step, so its last may have fewer.
            first: The number of the run's first step, such as 1.
        """
        self._progress.count_steps(integer("accumulate", accumulate, 1), integer("first", first, 0))

    def describe(self, batches: int | None = None) -> dict[str, Any]:
        """Return the run as a JSON value, from which `recordfmt explain` makes this loader again.

        It has the datasets' paths, the views that pick rows, the sampler, the options that decide the batches, and
        under "state" a state to resume from. Save it as `recordfmt_run.json` in a checkpoint's folder.

        Args:
            batches: As for `state_dict`.
        """
        from recordfmt.loader.description import describe_run

        saved = state.with_timeline(self._state_at(self._progress.cursor(batches)), self._progress.timeline_at(batches))
        return describe_run(self._reader, self._sampler, self._progress, saved)

    def __getstate__(self) -> dict[str, object]:
        """Make a copy, shallow or pickled, start where the next loop would, and then move on its own."""
        return vars(self) | {"_reader": copy.copy(self._reader), "_progress": copy.copy(self._progress)}

    def _may_load_release_1_state(self) -> bool:
        """Return whether a checkpoint of release 1 may be for this loader, whose first state must then have its keys.

        torch.distributed.checkpoint asks a new loader for its state, and then demands each key of the checkpoint.
        """
        return not any(snapshot.manifest.stamp for snapshot in plan_of(self.dataset).properties.snapshots)

    def _state_at(self, cursor: Cursor) -> LoaderState:
        """Return the state at a cursor, marked if the order there is not the one that release 1 would give."""
        is_corrected = cursor.epoch > 0 and self._mix_state is not None and self._mix_state.corrects_release_1
        identity = state.with_corrected_order(self._identity) if is_corrected else self._identity
        return state.save(cursor, identity, self._marks, self._mix_state)

    @property
    def _identity(self) -> state.Identity:
        if self._known_identity is None:
            orders = replace(self._reader.orders, sampler=self._sampler)
            self._known_identity = state.identify(self.dataset, self._sampler, orders.seed, orders.compute(0))
        return self._known_identity

    @functools.cached_property
    def _marks(self) -> list[Mark]:
        return [mark for one in plan_of(self.dataset).properties.catalogs for mark in marks_of(one.catalog)]

    def _warn_if_cut_short(self) -> None:
        """Warn if a continued epoch is being left because a trainer took it to be as short as a new one."""
        latest = self._progress.latest
        if self._progress.start.continued is None or latest is None or not latest.delivered:
            return
        if len(self) > self._reader.schedule(Cursor(self.epoch)).steps:
            warn_caller(
                f"epoch {self.epoch}, which began before rows were deleted, was left with "
                f"{latest.schedule.steps - latest.delivered} batch(es) to go; if a trainer ended it at len(loader), "
                "load the state before the trainer asks for that"
            )

    def _begin_iteration(self) -> Iteration:
        """Start counting a loop's batches, and warn the code that began it of likely mistakes."""
        progress = self._progress
        iteration = progress.begin(self._reader.timed_schedule(progress.start))
        mistakes = []
        if progress.restarts == _RESTARTS_BEFORE_WARNING:
            mistakes.append(
                f"epoch {self.epoch} was broken off and started again {progress.restarts} times, each time with the "
                "same batches; for short epochs pass num_samples, or call set_epoch before each"
            )
        if len(self.dataset) and not progress.start.position and not iteration.schedule.most_steps:
            mistakes.append(
                f"an epoch of these {len(self.dataset):,} rows has no batch; see drop_last, remainder, num_samples "
                "and the sampler"
            )
        if doubt := self._reader.doubt_about_ranks():
            mistakes.append(doubt)
        for mistake in mistakes:
            warn_caller(mistake)
        return iteration


def _chosen_sampler(shuffle: bool, sampler: Sampler | None) -> Sampler:
    if not flag("shuffle", shuffle):
        return Sequential() if sampler is None else check_sampler(sampler)
    if sampler is not None:
        raise ArgumentError("pass shuffle=True or a sampler, not both; sampler.then(Random()) shuffles its rows")
    return Random()


def one_dataset(given: Dataset | Sequence[Dataset]) -> Dataset:
    """Return the dataset that a loader was given, or the concatenation of a list of them."""
    members: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    for member in members:
        if not isinstance(member, Dataset):
            raise ArgumentTypeError(f"a loader needs a dataset from rf.open, or a list of them, not {describe(member)}")
    return given if isinstance(given, Dataset) else Dataset(concatenate(list(map(plan_of, members))))
