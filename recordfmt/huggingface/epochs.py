"""A loader's batches within Trainer's loop, with epochs that end where the loader's do.

Trainer works out its place in the data from the global step and one length for all epochs. That is wrong after a
resume on other ranks or changed data, and for a sampler that forms batches. So it is told that an epoch is longer than
the whole run, and a callback ends each one and corrects `state.epoch`.
"""

import math
from collections.abc import Iterator
from typing import Any

from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from recordfmt.errors import ArgumentError
from recordfmt.loader.adapter import LoaderHandle
from recordfmt.loader.loader import Loader
from recordfmt.loader.schedule import Cursor


class TrainingBatches:
    """What Trainer iterates over. It has no `set_epoch`, as Trainer's count of epochs is not the loader's.

    Attributes:
        loader: The loader that reads the batches.
        dataset: Its dataset, which Trainer asks for its length.
        trained: The batches of the latest loop that have reached the weights. More may have been taken.
    """

    def __init__(self, loader: Loader, accumulation: int) -> None:
        self.loader, self.dataset, self._accumulation = loader, loader.dataset, accumulation
        self._handle = LoaderHandle(loader)
        if not len(loader):
            raise ArgumentError(
                f"an epoch of {len(self.dataset):,} rows has no batch; see dataloader_drop_last and the sampler"
            )
        if not self._handle.steps_from(self._handle.start):  # every row that was left of this epoch has been deleted
            list(loader)
        self._begin_loop()

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> Iterator[Any]:
        self._begin_loop()
        # The torch adapter's own loop would report to Accelerate, which Trainer tells itself when to synchronise.
        for batch in Loader.__iter__(self.loader):
            self._taken += 1
            yield batch

    def _begin_loop(self) -> None:
        self._epoch, self._taken, self.trained = self.loader.epoch, 0, 0
        self._in_loop = self._handle.steps_from(self._handle.start)
        self._in_epoch = max(len(self.loader), self._in_loop)

    @property
    def epochs_trained(self) -> float:
        """The epochs trained on so far, with the share of the current one."""
        return self._epoch + (self._in_epoch - self._in_loop + self.trained) / self._in_epoch

    @property
    def is_epoch_over(self) -> bool:
        """Whether the latest loop's last batch has been trained on."""
        return self.trained == self._in_loop

    def note_update(self) -> None:
        """Count the batches taken so far as trained on."""
        self.trained = self._taken

    def leave_epoch(self) -> None:
        """Go on to the next epoch without the rest of this one."""
        self.loader.set_epoch(self._epoch + 1)
        self._begin_loop()

    def updates_until(self, epochs: float) -> int:
        """Return the optimizer's steps from the loader's position to the end of `epochs` epochs, as Trainer rounds."""
        first, last = self._epoch, math.ceil(epochs) - 1
        if last < first:
            return 0
        if self._handle.forms_batches or last == first:
            later = [self._handle.steps_from(Cursor(epoch)) for epoch in range(first + 1, last + 1)]
        else:
            later = [self._handle.steps_from(Cursor(first + 1))] * (last - first)
        in_last = self._updates([self._in_epoch, *later][-1])
        left_out = (last + 1) * in_last - math.ceil(epochs * in_last)
        return max(sum(map(self._updates, [self._in_loop, *later])) - left_out, 0)

    def _updates(self, batches: int) -> int:
        return math.ceil(batches / self._accumulation)


class EpochKeeper(TrainerCallback):  # type: ignore[misc]
    """The callback that ends Trainer's epochs with the loader's. It must come before any that reads `state.epoch`."""

    def __init__(self, batches: TrainingBatches, epochs: int) -> None:
        self._batches, self._epochs = batches, epochs

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        state.epoch, state.num_train_epochs = self._batches.epochs_trained, self._epochs

    def on_step_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self._batches.note_update()
        state.epoch = self._batches.epochs_trained
        if self._batches.is_epoch_over:
            control.should_epoch_stop = True

    def on_epoch_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if not self._batches.is_epoch_over and not control.should_training_stop:  # another callback has ended it
            self._batches.leave_epoch()
