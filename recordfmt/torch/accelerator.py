"""What Accelerate needs from a loader that it has not wrapped: a way to skip batches, and news of the last one.

Nothing here imports Accelerate. It is asked only if the program has imported it.
"""

import contextlib
import functools
import operator
import sys
import warnings
from collections.abc import Callable, Generator, Iterator
from types import FrameType
from typing import Any

import numpy as np
import torch

from recordfmt.errors import ArgumentError
from recordfmt.loader.adapter import BatchCounter, LoaderHandle
from recordfmt.loader.jobs import torch_job
from recordfmt.loader.loader import Loader

_Ticket = Callable[[], Any]  # gives one batch, and costs nothing if it is thrown away

SKIPPING_ARGUMENTS: dict[str, Callable[[Loader], object]] = {
    "dataset": lambda loader: _TicketDataset(len(loader.dataset)),
    "batch_sampler": lambda loader: _TicketSampler(loader),
    "collate_fn": lambda _: operator.itemgetter(0),
    "generator": lambda _: torch.Generator(),  # or torch would draw a seed from the generator that dropout uses
    "num_workers": lambda _: 0,
    "prefetch_factor": lambda _: None,
    "pin_memory": lambda _: False,
}
"""The attributes that `accelerate.skip_first_batches` is shown in place of the loader's own.

That function has no hook: it builds a torch DataLoader from these attributes, and drops the first items of the batch
sampler. Made of the real ones, that loader would know nothing of our order, ranks or state. Made of these, it only
passes on our batches, which our own workers read.
"""


def is_skipping(frame: FrameType) -> bool:
    """Return whether a frame is that of `accelerate.skip_first_batches`, or of a comprehension in it."""
    is_accelerate = frame.f_globals.get("__name__", "").startswith("accelerate.")
    return is_accelerate and frame.f_code.co_qualname.startswith("skip_first_batches")


class _TicketDataset(torch.utils.data.Dataset[Any]):
    """A torch dataset whose keys are tickets, and whose items are their batches."""

    def __init__(self, rows: int) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return self._rows

    def __getitem__(self, ticket: _Ticket) -> Any:
        return ticket()


class _TicketSampler:
    """A batch sampler with a ticket for each of an epoch's batches. The first that is used says how many to skip."""

    def __init__(self, loader: Loader) -> None:
        self._loader = loader

    def __len__(self) -> int:
        return len(self._loader)

    def set_epoch(self, epoch: int) -> None:
        """Choose the loader's epoch. Transformers' Trainer looks for this method here when it resumes."""
        self._loader.set_epoch(epoch)

    def __iter__(self) -> Iterator[list[_Ticket]]:
        with contextlib.closing(_SkippingLoop(self._loader)) as loop:
            for number in range(len(self)):
                if loop.is_over:
                    break
                yield [functools.partial(loop.batch, number)]
            loop.finish()


class _SkippingLoop:
    """One loop over a loader, which begins at the first batch that is asked for and reads none before it."""

    def __init__(self, loader: Loader) -> None:
        self._handle = LoaderHandle(loader)
        self._counter: BatchCounter | None = None
        self._batches: Generator[Any, None, None] | None = None
        self._next_number = 0

    @property
    def is_over(self) -> bool:
        """Whether the epoch's last batch has been delivered."""
        return self._counter is not None and self._counter.taken == self._counter.steps

    def batch(self, number: int) -> Any:
        """Return the batch with a number in the epoch."""
        if self._batches is None:
            self._batches = self._begin(number)
        elif number != self._next_number:
            raise ArgumentError(
                "the result of skip_first_batches is being sharded a second time, which would leave rows unread; "
                "do not pass it to prepare"
            )
        self._next_number = number + 1
        return next(self._batches)

    def finish(self) -> None:
        """End the epoch, also if all its batches were skipped."""
        if self._batches is None:
            if self._handle.is_restored and not self._handle.start.position:
                return  # the state was saved after the last of the skipped batches, and is in the next epoch already
            self._batches = self._begin(len(self._handle.loader))
        next(self._batches, None)

    def close(self) -> None:
        """Stop the workers of a loop that was broken off."""
        if self._batches is not None:
            self._batches.close()

    def _begin(self, skipped: int) -> Generator[Any, None, None]:
        handle = self._handle
        if handle.start.position:
            done = len(handle.loader) - handle.steps_from(handle.start)
            if skipped not in (0, done):
                raise ArgumentError(
                    f"skip_first_batches is to skip {skipped} batch(es), but the loader's restored state lies after "
                    f"{done}; the state is exact, so loop over the loader itself"
                )
            skipped = 0
        self._counter = handle.begin_counting()
        return self._deliver(self._counter, skipped)

    def _deliver(self, counter: BatchCounter, skipped: int) -> Generator[Any, None, None]:
        if skipped < counter.steps:
            batches = self._handle.read(counter.cursor_after(skipped))
            counter.count(skipped)
            with known_to_accelerate(self._handle.loader):
                for batch in batches:
                    counter.count()
                    yield batch
        counter.finish()


@contextlib.contextmanager
def known_to_accelerate(loader: Loader) -> Iterator[None]:
    """Make the loop that the loader has just begun Accelerate's current one, as its own loaders do with theirs."""
    gradient_state = getattr(sys.modules.get("accelerate.state"), "GradientState", None)
    if gradient_state is None:
        yield
        return
    status = _LoopStatus(LoaderHandle(loader))
    gradient_state()._add_dataloader(status)
    try:
        yield
    finally:
        gradient_state()._remove_dataloader(status)


class _LoopStatus:
    """The two attributes of the current loader that `accumulate` and `gather_for_metrics` read."""

    def __init__(self, handle: LoaderHandle) -> None:
        counter = handle.latest_counter()
        assert counter is not None
        self._handle, self._counter = handle, counter

    @property
    def end_of_dataloader(self) -> bool:
        """Whether the batch in hand is the last, at which gradients are synchronised and repeats are dropped."""
        return self._counter.taken == self._counter.steps

    @functools.cached_property
    def remainder(self) -> int:
        """How many rows to keep of the last batches of all ranks, laid end to end, or 0 to keep them all."""
        job = torch_job()
        if job is None or not self._handle.repeats_rows_among(job):
            return 0
        is_new = np.concatenate(self._handle.masks_of_last_step(self._counter.start))
        kept = int(is_new.sum())
        if is_new[:kept].all():
            return kept
        warnings.warn(
            f"gather_for_metrics can only cut rows off the end, so its result keeps {len(is_new) - kept} repeated "
            "row(s); make the loader with remainder='mask', and filter the results of accelerator.gather by `_valid`",
            RuntimeWarning,
            stacklevel=5,  # above cached_property, GradientState and gather_for_metrics
        )
        return 0
