"""The parts of a loader that an adapter can replace."""

import functools
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Protocol

from recordfmt.format.record import Batch
from recordfmt.loader.fetch import BatchReader, Fetched
from recordfmt.loader.jobs import DistributedJob
from recordfmt.loader.schedule import Step
from recordfmt.runtime.ahead import map_ahead


class Runner(Protocol):
    """A way to fetch the batches of many steps, such as on threads or in worker processes."""

    def run(self, epoch: int, steps: Iterator[Step]) -> Generator[Fetched, None, None]:
        """Yield each step's batch, in order. Closing the generator stops the work."""


@dataclass(frozen=True)
class ThreadRunner:
    """The usual runner, which fetches on `workers` threads or, with none, in the loop's own thread."""

    batch_reader: BatchReader
    workers: int
    read_ahead: int  # bytes

    def run(self, epoch: int, steps: Iterator[Step]) -> Generator[Fetched, None, None]:
        fetch = functools.partial(self.batch_reader, epoch)
        if self.workers:
            return map_ahead(fetch, steps, self.workers, self.read_ahead)
        return (fetch(step) for step in steps)


@dataclass(frozen=True)
class Hooks:
    """What an adapter changes in a loader. Hooks are pickled with the loader, and must not refer back to it.

    Attributes:
        job: The framework's ranks, which count unless the user gives `num_shards`. A function is called whenever the
            ranks are needed, as a trainer may form its group after the loader is made.
        convert: Turns a batch of columns into the framework's own, wherever the batch is fetched. It is not applied
            to a batch that the user's `collate` made.
        make_runner: Is given the usual runner, and returns the one to use.
    """

    job: DistributedJob | Callable[[], DistributedJob | None] | None = None
    convert: Callable[[Batch], Batch] | None = None
    make_runner: Callable[[ThreadRunner], Runner] | None = None
