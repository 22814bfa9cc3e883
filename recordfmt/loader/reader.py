"""The reading of one rank's batches from any cursor on."""

import contextlib
import time
import warnings
from collections.abc import Generator, Iterator
from dataclasses import dataclass, replace
from typing import Any

from recordfmt.dataset.dataset import Dataset
from recordfmt.loader.fetch import BatchReader, Fetched
from recordfmt.loader.hooks import Hooks, Runner, ThreadRunner
from recordfmt.loader.jobs import DistributedJob
from recordfmt.loader.progress import Iteration, Progress
from recordfmt.loader.ranks import SharingRequest
from recordfmt.loader.schedule import Cursor, Schedule, Step
from recordfmt.loader.stats import Stats
from recordfmt.samplers import Sampler
from recordfmt.samplers.orders import Batches, Rows, as_order


@dataclass(frozen=True)
class EpochOrders:
    """Everything that decides the order of each epoch, which is the same on all ranks."""

    dataset: Dataset
    sampler: Sampler
    seed: int
    num_samples: int | None

    def compute(self, epoch: int) -> Rows | Batches:
        """Ask the sampler for an epoch's order, and cut it to `num_samples` rows."""
        order = as_order(self.sampler.order(self.dataset, self.seed, epoch), len(self.dataset))
        return order.first(self.num_samples)


class EpochReader:
    """The part of a loader that schedules and reads batches, and times that. It holds no position of its own."""

    def __init__(self, orders: EpochOrders, request: SharingRequest, threads: ThreadRunner, hooks: Hooks) -> None:
        self.request, self.batch_reader, self.stats = request, threads.batch_reader, Stats()
        self.orders, self._threads, self._hooks = orders, threads, hooks
        self._cached_order: tuple[int, Rows | Batches] | None = None  # with its epoch
        job = self._framework_job()
        if not callable(hooks.job):  # or else the framework may yet form its group
            request.check_no_duplicates(job)
        self.sharing = request.resolve(job)
        self._runner = self._make_runner(self.batch_reader)

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_cached_order": None}

    @property
    def threads(self) -> ThreadRunner:
        """The usual runner, with the loader's settings for reading ahead."""
        return self._threads

    def order(self, epoch: int) -> Rows | Batches:
        """Return an epoch's order. The last one is kept, as some samplers work through the whole dataset for it."""
        cached = self._cached_order
        if cached is None or cached[0] != epoch:
            start = time.perf_counter()
            cached = self._cached_order = epoch, self.orders.compute(epoch)
            self.stats.sampling += time.perf_counter() - start
        return cached[1]

    def order_at(self, cursor: Cursor) -> Rows | Batches:
        """Return the order of the epoch that a cursor lies in."""
        return self.order(cursor.epoch) if cursor.continued is None else cursor.continued.order

    def use_sampler(self, sampler: Sampler) -> None:
        """Take the order of every later schedule from another sampler."""
        if sampler is not self.orders.sampler:
            self.orders, self._cached_order = replace(self.orders, sampler=sampler), None

    def schedule(self, cursor: Cursor) -> Schedule:
        """Return this rank's steps from `cursor` to the end of its epoch."""
        if self.request.num_shards is None:  # a job may have been formed since the last time
            job = self._framework_job()
            self.request.check_no_duplicates(job)
            self.sharing = self.request.resolve(job)
        return Schedule(self.order_at(cursor), cursor, self.sharing)

    def batch_reader_at(self, cursor: Cursor) -> BatchReader:
        """Return what reads the steps of the epoch that a cursor lies in."""
        return self.batch_reader if cursor.continued is None else replace(self.batch_reader, plan=cursor.continued.plan)

    def timed_schedule(self, cursor: Cursor) -> Schedule:
        """Return `schedule(cursor)` for a loop that is waiting for it."""
        start = time.perf_counter()
        schedule = self.schedule(cursor)
        if (deferred := schedule.order.deferred) is not None:
            ordered = time.perf_counter()
            deferred.prepare()
            self.stats.sampling += time.perf_counter() - ordered
        self.stats.waiting += time.perf_counter() - start
        return schedule

    def doubt_about_ranks(self) -> str | None:
        """Return a warning if other processes may be training on the same rows."""
        return self.request.doubt(self._framework_job())

    def deliver(self, iteration: Iteration, progress: Progress) -> Iterator[Any]:
        """Yield an iteration's batches, and tell `progress` of each just before it is handed over."""
        schedule, stats, asked = iteration.schedule, self.stats, time.perf_counter()
        steps = self._steps(schedule)
        # Worker processes that are kept between epochs have the usual plan, so a continued epoch starts its own.
        is_usual = schedule.start.continued is None
        runner = self._runner if is_usual else self._make_runner(self.batch_reader_at(schedule.start))
        results = runner.run(schedule.start.epoch, steps)
        # Prefetching is closed first, as the runner's threads may be waiting for it.
        with contextlib.closing(results), contextlib.closing(steps):
            for fetched in results:
                if not fetched.rows:
                    fetched = self._substitute(schedule, iteration.delivered, fetched)
                self._record(fetched)
                iteration.delivered += 1
                progress.advance(iteration)
                given = time.perf_counter()
                stats.waiting += given - asked
                yield fetched.batch
                asked = time.perf_counter()
                stats.training += asked - given
        iteration.is_exhausted = True
        if not schedule.steps:
            progress.advance(iteration)

    def _make_runner(self, batch_reader: BatchReader) -> Runner:
        threads = replace(self._threads, batch_reader=batch_reader)
        return threads if self._hooks.make_runner is None else self._hooks.make_runner(threads)

    def _framework_job(self) -> DistributedJob | None:
        if self.request.num_shards is not None:
            return None
        return self._hooks.job() if callable(self._hooks.job) else self._hooks.job

    def _steps(self, schedule: Schedule) -> Generator[Step, None, None]:
        """Yield a schedule's steps, for a remote dataset each with its records, which are requested well ahead."""
        plan, read_ahead = self.batch_reader_at(schedule.start).plan, self._threads.read_ahead
        if not plan.properties.is_remote:
            yield from schedule
            return
        from recordfmt.dataset.iteration import prefetch_reads

        with contextlib.closing(prefetch_reads(plan, schedule, lambda step: step.rows, read_ahead)) as ahead:
            yield from (step._replace(prefetched=prefetched) for step, prefetched in ahead)

    def _substitute(self, schedule: Schedule, step_number: int, damaged: Fetched) -> Fetched:
        """Return a batch of another of the epoch's rows, for a step whose own rows are all damaged."""
        step = schedule.step(step_number)
        candidates = schedule.sample_rows(int(step.positions[0]))
        return self.batch_reader_at(schedule.start).substitute(schedule.start.epoch, step, candidates, damaged.skipped)

    def _record(self, fetched: Fetched) -> None:
        """Add a batch to the statistics, and warn of rows that it skipped."""
        stats = self.stats
        stats.batches += 1
        stats.rows += fetched.rows
        stats.reading += fetched.seconds - fetched.decoding - fetched.function
        stats.decoding += fetched.decoding
        stats.function += fetched.function
        if fetched.skipped:
            stats.skipped += fetched.skipped
            message = (
                f"skipped {len(fetched.skipped)} damaged row(s) of a batch, which may now repeat an intact one; "
                f"the first: {fetched.skipped[0]}"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=3)
