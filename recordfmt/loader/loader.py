"""rf.Loader."""

import contextlib
import functools
import time
import warnings
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recordfmt.arguments import choice, flag, integer, parse_size
from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.dataset.plan.concat import concatenate
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.loader import state
from recordfmt.loader.fetch import Fetched, Fetcher
from recordfmt.loader.jobs import Job
from recordfmt.loader.ranks import SharingRequest
from recordfmt.loader.schedule import Cursor, Schedule, Step
from recordfmt.loader.stats import Stats
from recordfmt.runtime.ahead import map_ahead
from recordfmt.samplers import Random, Sampler, Sequential
from recordfmt.samplers.base import (
    BuiltIn,
    LoaderSettings,
    as_in_release_1,
    check_sampler,
    fit_to_loader,
    optional_count,
)
from recordfmt.samplers.orders import Batches, Rows, as_order
from recordfmt.schema.refusal import describe

_RESTARTS_BEFORE_WARNING = 3


@dataclass
class _Pass:
    schedule: Schedule
    era: int  # a pass of an earlier era may run on, but no longer moves the loader
    delivered: int = 0
    exhausted: bool = False


class Loader:
    """Batches of a dataset, or of a list of them, for one of `num_shards` ranks. Each pass over it is an epoch.

    The order comes from `sampler`, or `shuffle`, with `seed`; `num_samples` cuts an epoch short, counting over all
    ranks. `remainder` is what happens when it does not divide among them: "repeat", "mask", "drop" or "uneven".
    `collate` makes a batch of a list of records. `workers` threads read up to `read_ahead` bytes ahead, and change
    no batch. `on_corrupt` is "raise" or "skip".
    """

    _find_job: Callable[[], Job | None] | None = None  # set by an adapter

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
        collate: Callable[[list[Any]], Any] | None = None,
        workers: int = 0,
        *,
        on_corrupt: str = "raise",
        read_ahead: int | str = "256MB",
    ) -> None:
        choice("on_corrupt", on_corrupt, ("raise", "skip"))
        if flag("shuffle", shuffle) and sampler is not None:
            raise ArgumentError("pass shuffle=True or a sampler, not both; sampler.then(Random()) shuffles its rows")
        if collate is not None and not callable(collate):
            raise ArgumentTypeError(f"collate must be a function, not {describe(collate)}")
        size = optional_count("batch_size", batch_size, 1)
        chosen = (Random() if shuffle else Sequential()) if sampler is None else check_sampler(sampler)
        self._seed, self._num_samples = integer("seed", seed), optional_count("num_samples", num_samples)
        drop_last = flag("drop_last", drop_last)
        self.dataset, self._sampler = (
            one_dataset(ds),
            fit_to_loader(chosen, LoaderSettings(size, drop_last, self._num_samples)),
        )
        members = [ds] if isinstance(ds, Dataset) else list(ds)
        self._request = SharingRequest(members, chosen.shuffles, size, num_shards, shard_id, remainder, drop_last)
        if self._find_job is None:  # an adapter's framework may yet form its group
            self._request.check_no_duplicates(None)
        self._sharing = self._request.resolve(self._framework_job())
        self._workers, self._read_ahead = integer("workers", workers, 0), parse_size("read_ahead", read_ahead)
        keeps_size = drop_last or remainder == "mask"
        self._fetch = Fetcher(self.dataset, collate, on_corrupt == "skip", keeps_size, self._seed)
        self.stats = Stats()
        self._start, self._era, self._restarts, self._is_restored = Cursor(0), 0, 0, False
        self._pass: _Pass | None = None  # the last to begin or deliver
        self._cached_order: tuple[int, Rows | Batches] | None = None
        first = Schedule(self._order(0), self._start, self._sharing)  # so that a mistake shows now
        self._identity = state.identify(self.dataset, self._sampler, self._seed, first.order)
        # The sampler is swapped for the second of these while the loader goes on from a state that release 1 saved.
        self._own_sampler, self._release_1_sampler = self._sampler, as_in_release_1(self._sampler, self.dataset)
        if not isinstance(chosen, BuiltIn):
            self._cached_order = None
            if state.identify(self.dataset, self._sampler, self._seed, self._order(0)) != self._identity:
                raise ArgumentError(
                    f"the sampler {chosen!r} gave two orders for one seed and epoch, so ranks would disagree; "
                    "draw from numpy.random.default_rng([seed, epoch])"
                )

    @property
    def epoch(self) -> int:
        """That of the pass under way, or else of the next."""
        return self._start.epoch

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. Setting the current one keeps a restored place within it."""
        if self._is_restored and self._start == Cursor(integer("epoch", epoch, 0) + 1):
            warnings.warn(
                f"the restored state had finished epoch {epoch}, which set_epoch now repeats; loop from loader.epoch",
                RuntimeWarning,
                stacklevel=2,
            )
        if integer("epoch", epoch, 0) != self.epoch:
            self._move_to(Cursor(int(epoch)))

    def __len__(self) -> int:
        """This rank's batches in a full epoch."""
        return self._schedule(Cursor(self.epoch)).steps

    def __iter__(self) -> Iterator[Any]:
        """A pass that is broken off starts again where it began. One that delivers its last batch ends the epoch."""
        last = self._pass
        restarts = last is not None and last.delivered > 0 and last.schedule.start == self._start
        self._restarts = self._restarts + 1 if restarts else 0
        if self._restarts == _RESTARTS_BEFORE_WARNING:
            warnings.warn(
                f"epoch {self.epoch} was broken off and started again {self._restarts} times, each time with the same "
                "batches; for short epochs pass num_samples, or call set_epoch before each",
                RuntimeWarning,
                stacklevel=2,
            )
        start = time.perf_counter()
        self._pass = _Pass(self._schedule(self._start), self._era)
        self.stats.waiting += time.perf_counter() - start
        self._request.warn_of_duplicates(self._framework_job())
        if len(self.dataset) and not self._start.cursor and not self._pass.schedule.most_steps:
            why = "see drop_last, remainder, num_samples and the sampler"
            warnings.warn(
                f"an epoch of these {len(self.dataset):,} rows has no batch; {why}", RuntimeWarning, stacklevel=2
            )
        return self._deliver(self._pass)

    def peek(self) -> Any:
        """The first batch of the next pass. Nothing moves."""
        for place in (self._start, Cursor(self.epoch + 1)):
            for step in self._schedule(place):
                return self._fetch(place.epoch, step).batch
        raise ArgumentError("this rank has no batch to peek at")

    def state_dict(self, batches: int | None = None) -> dict[str, Any]:
        """The place after the batches delivered, as a small JSON value that is the same on all ranks.

        A caller that prefetches passes `batches`: how many of the latest pass it has really consumed.
        """
        last = self._pass
        delivered = last.delivered if last else 0
        if batches is not None and integer("batches", batches, 0) > delivered:
            raise ArgumentError(
                f"batches counts within the latest pass, which has delivered {delivered}, not {batches}"
            )
        if last is None or (last.exhausted and batches is None):
            place = self._start
        else:
            place = last.schedule.place_after(delivered if batches is None else int(batches))
        is_corrected = place.epoch > 0 and self._release_1_sampler not in (None, self._sampler)
        return state.save(place, state.with_corrected_order(self._identity) if is_corrected else self._identity)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Make the next pass go on from a state, which may be from other numbers of ranks, workers and rows a batch."""
        corrected = state.with_corrected_order(self._identity)
        is_corrected = isinstance(state_dict, Mapping) and state_dict.get("sampler") == corrected.sampler
        place = state.restore(state_dict, corrected if is_corrected else self._identity)
        if place.cursor and place.cursor >= len(self._order(place.epoch)):
            raise ArgumentError(f"the state's cursor, {place.cursor}, lies beyond the end of the epoch")
        if self._release_1_sampler is not None:
            self._sampler = self._own_sampler if is_corrected or place.epoch == 0 else self._release_1_sampler
            self._cached_order = None
        self._move_to(place)
        self._is_restored = True

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts where the next pass would."""
        return vars(self) | {"_pass": None, "_cached_order": None}

    def _move_to(self, place: Cursor) -> None:
        self._start, self._pass, self._is_restored = place, None, False
        self._era += 1

    def _order(self, epoch: int) -> Rows | Batches:
        cached = self._cached_order
        if cached is None or cached[0] != epoch:
            start = time.perf_counter()
            order = as_order(self._sampler.order(self.dataset, self._seed, epoch), len(self.dataset))
            cached = self._cached_order = epoch, order.first(self._num_samples)
            self.stats.sampling += time.perf_counter() - start
        return cached[1]

    def _framework_job(self) -> Job | None:
        return None if self._find_job is None or self._request.num_shards is not None else self._find_job()

    def _schedule(self, place: Cursor) -> Schedule:
        if (
            self._request.num_shards is None
        ):  # asked each time, as a trainer may form its group after the loader is made
            job = self._framework_job()
            self._request.check_no_duplicates(job)
            self._sharing = self._request.resolve(job)
        return Schedule(self._order(place.epoch), place, self._sharing)

    def _steps(self, schedule: Schedule) -> Generator[Step, None, None]:
        if not plan_of(self.dataset).properties.is_remote:
            yield from schedule
            return
        from recordfmt.dataset.iteration import prefetch_reads

        ahead = prefetch_reads(plan_of(self.dataset), schedule, lambda step: step.rows, self._read_ahead)
        with contextlib.closing(ahead):
            yield from (step._replace(prefetched=prefetched) for step, prefetched in ahead)

    def _results(self, epoch: int, steps: Iterator[Step]) -> Generator[Fetched, None, None]:
        fetch = functools.partial(self._fetch, epoch)
        if self._workers:
            return map_ahead(fetch, steps, self._workers, self._read_ahead)
        return (fetch(step) for step in steps)

    def _deliver(self, own: _Pass) -> Iterator[Any]:
        schedule, stats, asked = own.schedule, self.stats, time.perf_counter()
        steps = self._steps(schedule)
        results = self._results(schedule.start.epoch, steps)
        with contextlib.closing(results), contextlib.closing(steps):  # fetching stops first, as threads wait for it
            for fetched in results:
                if not fetched.rows:
                    fetched = self._stand_in(schedule, own.delivered, fetched)
                self._count(fetched)
                own.delivered += 1
                self._advance(own)
                given = time.perf_counter()
                stats.waiting += given - asked
                yield fetched.batch
                asked = time.perf_counter()
                stats.training += asked - given
        own.exhausted = True
        if not schedule.steps:
            self._advance(own)

    def _stand_in(self, schedule: Schedule, number: int, lost: Fetched) -> Fetched:
        step = schedule.step(number)
        candidates = schedule.some_rows(int(step.positions[0]))
        return self._fetch.stand_in(schedule.start.epoch, step, candidates, lost.skipped)

    def _advance(self, own: _Pass) -> None:
        if own.era == self._era:
            if own.delivered == own.schedule.steps:
                self._move_to(Cursor(own.schedule.start.epoch + 1))
            self._pass = own

    def _count(self, fetched: Fetched) -> None:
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


def one_dataset(given: Any) -> Dataset:
    members = given if isinstance(given, list | tuple) else [given]
    for member in members:
        if not isinstance(member, Dataset):
            raise ArgumentTypeError(f"a loader needs a dataset from rf.open, or a list of them, not {describe(member)}")
    return given if isinstance(given, Dataset) else Dataset(concatenate(list(map(plan_of, members))))
