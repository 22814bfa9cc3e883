"""The interface between the loader and the adapters for frameworks. It is internal to recordfmt.

An adapter makes an `AdaptedLoader`, whose `Hooks` give it the framework's ranks, tensors and workers. If the training
loop iterates over that loader, as with PyTorch, nothing more is needed.

Other frameworks take batches long before the training loop does, so reading a batch must not count as delivering it.
Their adapters use a `LoaderHandle`, which separates the two:

    handle = LoaderHandle(loader)
    counter = handle.begin_counting()
    for batch in prefetch(handle.read(counter.start)):  # moves nothing
        counter.count()                                 # moves the loader
        yield batch
    counter.finish()
"""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np
from numpy.typing import NDArray

from recordfmt.dataset.dataset import Dataset
from recordfmt.loader.hooks import Hooks
from recordfmt.loader.jobs import DistributedJob
from recordfmt.loader.loader import Loader
from recordfmt.loader.progress import Iteration
from recordfmt.loader.reader import EpochReader
from recordfmt.loader.schedule import Cursor, Schedule
from recordfmt.loader.state import LoaderState, with_timeline
from recordfmt.samplers import Sampler
from recordfmt.samplers.orders import Batches

if TYPE_CHECKING:
    from recordfmt.loader.explain import Document


class ReadingOptions(TypedDict, total=False):
    """The arguments of `rf.Loader` after `sampler`, which are documented there."""

    seed: int
    num_samples: int | None
    num_shards: int | None
    shard_id: int | None
    remainder: str | None
    drop_last: bool
    collate: Callable[[list[Any]], object] | None
    workers: int
    on_corrupt: str
    read_ahead: int | str
    with_source: bool


class LoaderOptions(ReadingOptions, total=False):
    """The arguments of `rf.Loader` after `batch_size`, which are documented there."""

    shuffle: bool
    sampler: Sampler | None


class AdaptedLoader(Loader):
    """An `rf.Loader` with an adapter's hooks."""

    def __init__(
        self, hooks: Hooks, ds: Dataset | Sequence[Dataset], batch_size: int | None, **options: Unpack[LoaderOptions]
    ) -> None:
        self._hooks = hooks
        super().__init__(ds, batch_size, **options)


class LoaderHandle:
    """An adapter's access to a loader's settings and position, and to reading apart from counting."""

    def __init__(self, loader: Loader) -> None:
        self.loader = loader
        self._reader, self._progress = loader._reader, loader._progress
        request = self._reader.request
        self.batch_size = request.batch_size
        self.drops_last = request.drop_last
        self.masks_repeats = request.remainder == "mask"  # so that batches have the column `_valid`
        self.with_source = self._reader.batch_reader.with_source  # so that they have the column `_source`
        self.request, self.collate = request, self._reader.batch_reader.collate
        self.has_collate = self.collate is not None
        self.threads = self._reader.threads.workers

    def copy(self, hooks: Hooks, collate: Callable[[list[Any]], object], num_shards: int, shard_id: int) -> Loader:
        """Return a loader with the same order and position that has other hooks, batches and ranks, and moves alone."""
        reader, loader = self._reader, copy.copy(self.loader)
        batch_reader = replace(reader.batch_reader, collate=collate, convert=hooks.convert)
        request = replace(reader.request, num_shards=num_shards, shard_id=shard_id)
        loader._hooks = hooks
        loader._reader = EpochReader(reader.orders, request, replace(reader.threads, batch_reader=batch_reader), hooks)
        return loader

    @property
    def forms_batches(self) -> bool:
        """Whether the sampler forms the batches, so that their sizes and their number may vary."""
        return isinstance(self._reader.order(self.loader.epoch), Batches)

    def largest_batch(self, cursor: Cursor) -> int:
        """Return `batch_size` or, without one, the rows in the largest batch that the sampler forms in an epoch."""
        if self.batch_size is not None:
            return self.batch_size
        order = self._reader.order_at(cursor)
        assert isinstance(order, Batches)  # or the loader would have asked for a batch_size
        return max((len(order.batch(unit)) for unit in range(len(order))), default=0)

    def reads_a_share(self, job: DistributedJob | None) -> bool:
        """Return whether the loader gives only this rank's rows, so that the framework must not shard them again."""
        return self._reader.sharing.num_shards > 1 or (job is not None and self._reader.request.is_sharded_for(job))

    @property
    def start(self) -> Cursor:
        """Where the loader's next iteration starts."""
        return self._progress.start

    @property
    def is_restored(self) -> bool:
        """Whether `start` came from a saved state."""
        return self._progress.is_restored

    def repeats_rows_among(self, job: DistributedJob) -> bool:
        """Return whether the loader's ranks are the job's, and even out their shares with repeated rows."""
        sharing = self._reader.sharing
        has_jobs_ranks = (sharing.num_shards, sharing.shard_id) == (job.size, job.rank)
        return has_jobs_ranks and sharing.remainder in ("repeat", "mask")

    def masks_of_last_step(self, cursor: Cursor) -> list[NDArray[np.bool_]]:
        """Return the `_valid` that remainder="mask" gives each rank's last batch, in an iteration from `cursor`."""
        order, masks = self._reader.order_at(cursor), []
        for rank in range(self._reader.sharing.num_shards):
            schedule = Schedule(order, cursor, replace(self._reader.sharing, shard_id=rank, remainder="mask"))
            step = schedule.step(schedule.steps - 1)
            masks.append(np.ones(len(step.rows), bool) if step.valid is None else step.valid)
        return masks

    def steps_in_new_epoch(self) -> int:
        """Return the number of this rank's batches in the current epoch, if that began on the present data."""
        return self.steps_from(Cursor(self.loader.epoch))

    def steps_from(self, cursor: Cursor) -> int:
        """Return the number of this rank's batches from `cursor` to the end of its epoch."""
        return self._reader.schedule(cursor).steps

    def read(self, cursor: Cursor) -> Iterator[Any]:
        """Return the batches from `cursor` to the end of its epoch. Taking them does not move the loader."""
        return self._reader.deliver(Iteration(self._reader.schedule(cursor), moves_before=None), self._progress)

    def begin_counting(self) -> "BatchCounter":
        """Begin an iteration that reads nothing, and return the counter that moves the loader through it."""
        return BatchCounter(self.loader._begin_iteration(), self.loader)

    def latest_counter(self) -> "BatchCounter | None":
        """Return a counter for the iteration that `loader.state_dict()` describes, if there is one."""
        latest = self._progress.latest
        return None if latest is None else BatchCounter(latest, self.loader)


class BatchCounter:
    """The count of the batches that the training loop has taken in one iteration."""

    def __init__(self, iteration: Iteration, loader: Loader) -> None:
        self._iteration, self._progress, self._loader = iteration, loader._progress, loader
        self.start = iteration.schedule.start
        self.steps = iteration.schedule.steps  # the batches in the whole iteration

    @property
    def taken(self) -> int:
        """The number of batches counted so far."""
        return self._iteration.delivered

    @property
    def is_latest(self) -> bool:
        """Whether `loader.state_dict()` describes this iteration."""
        return self._progress.latest is self._iteration

    @property
    def is_stale(self) -> bool:
        """Whether the loader has been moved since this iteration began, so that counting has no more effect on it."""
        return self._progress.moves != self._iteration.moves_before

    def count(self, batches: int = 1) -> None:
        """Count batches as taken. The last one moves the loader to the next epoch."""
        self._iteration.delivered = min(self._iteration.delivered + batches, self.steps)
        self._progress.advance(self._iteration)

    def finish(self) -> None:
        """End the iteration, and count as taken any batches that were not."""
        if self.taken < self.steps or not self.steps:
            self.count(self.steps)
        self._iteration.is_exhausted = True

    def cursor_after(self, batches: int) -> Cursor:
        """Return the position after `batches` of this iteration, however many were counted."""
        return self._iteration.schedule.cursor_after(batches)

    def state_after(self, batches: int) -> LoaderState:
        """Return the loader's state after `batches` of this iteration, however many were counted."""
        schedule = self._iteration.schedule
        saved = self._loader._state_at(schedule.cursor_after(batches))
        return with_timeline(saved, self._iteration.before.after(schedule, batches).for_state_dict())


class Resumable:
    """A mixin that gives an adapter's dataset the loader's methods for choosing where to start, and for tracing."""

    @property
    @abstractmethod
    def loader(self) -> Loader:
        """The `rf.Loader` that reads the batches."""

    @abstractmethod
    def state_dict(self, batches: int | None = None) -> LoaderState:
        """Return the position after the batches that the training loop has taken."""

    def load_state_dict(self, state: Mapping[str, object], *, changed: str = "error") -> None:
        """Make the next loop go on from a saved position.

        Args:
            state: What `state_dict` returned, here or on any loader with the same data, sampler and seed.
            changed: "error" or "continue": what to do if the data or a mix's weights have changed, as for `rf.Loader`.
        """
        self.loader.load_state_dict(state, changed=changed)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch that the next loop reads.

        Args:
            epoch: The epoch's number, from 0. If it is the current one, a restored position within it is kept.
        """
        self.loader.set_epoch(epoch)

    def explain(self, step: int, epoch: int | None = None) -> "list[Document]":
        """Return the stored rows that all ranks get at a step. See `rf.Loader.explain`."""
        return self.loader.explain(step, epoch)

    def steps_of(self, row_id: int, source: int | None = None, epoch: int | None = None) -> "list[Document]":
        """Return each time that any rank gets a stored row. See `rf.Loader.steps_of`."""
        return self.loader.steps_of(row_id, source, epoch)

    def count_steps(self, accumulate: int = 1, first: int = 0) -> None:
        """Make `explain` and `steps_of` count steps as the trainer's log does. See `rf.Loader.count_steps`."""
        self.loader.count_steps(accumulate, first)

    def describe(self, batches: int | None = None) -> dict[str, Any]:
        """Return the run as a JSON value for `recordfmt explain`, with `state_dict(batches)` under "state"."""
        return self.loader.describe() | {"state": self.state_dict(batches)}
