"""The stages and the iterator that move the loader as items leave a MindSpore pipeline."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

from mindspore.dataset import Dataset as Stage
from mindspore.dataset.engine import datasets as stages

from recordfmt.arguments import integer
from recordfmt.errors import ArgumentError
from recordfmt.loader.adapter import BatchCounter, Resumable
from recordfmt.loader.loader import Loader
from recordfmt.loader.schedule import Cursor
from recordfmt.loader.state import LoaderState
from recordfmt.mindspore.feed import Feed

_ONE_FOR_ONE = (stages.MapDataset, stages.ProjectDataset, stages.RenameDataset)
_BATCHING_METHODS = ("batch", "padded_batch", "bucket_batch_by_length")
# The methods that build a stage on one input alone.
_STAGE_METHODS = ("map", "project", "rename", "shuffle", "filter", "take", "skip", "repeat", *_BATCHING_METHODS)


class CountingStage(Resumable):
    """A mixin for a pipeline's source and each stage built on it alone, whose iterators then move the loader."""

    _feed: Feed

    @property
    def loader(self) -> Loader:
        """The `rf.Loader` that reads the batches."""
        return self._feed.handle.loader

    def state_dict(self, batches: int | None = None) -> LoaderState:
        """Return the position after the items that the training loop has taken.

        Args:
            batches: How many of this epoch's items the loop has really consumed. After a stage that reorders, repeats
                or leaves out rows it is needed within an epoch, and counts the loader's batches instead.
        """
        latest = self._feed.handle.latest_counter()
        if batches is not None and latest and (grouping := _grouping(_chain_to(self), latest.steps)):
            is_all = integer("batches", batches, 0) == grouping.items > 0
            batches = latest.steps if is_all else batches * grouping.batches_per_item
        return self._feed.state_dict(batches)

    def get_dataset_size(self) -> int:
        """Return the number of items in a full epoch, without moving the loader."""
        with self._feed.building("measuring"):
            return int(self._inherited("get_dataset_size")())

    def create_dict_iterator(
        self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> "CountingIterator":
        """Return MindSpore's iterator over dicts, which moves the loader as items are taken.

        Args:
            num_epochs: How many loops the iterator serves, or -1 for any number.
            output_numpy: Whether to give NumPy arrays in place of tensors.
            do_copy: Whether tensors are copied from the pipeline's memory.
        """
        create = functools.partial(self._inherited("create_dict_iterator"), output_numpy=output_numpy, do_copy=do_copy)
        return CountingIterator(self, create, num_epochs)

    def create_tuple_iterator(
        self,
        columns: Sequence[str] | None = None,
        num_epochs: int = -1,
        output_numpy: bool = False,
        do_copy: bool = False,
    ) -> "CountingIterator":
        """Return MindSpore's iterator over lists of columns, which moves the loader as items are taken.

        Args:
            columns: The columns to give, in order. By default, all.
            num_epochs: How many loops the iterator serves, or -1 for any number.
            output_numpy: Whether to give NumPy arrays in place of tensors.
            do_copy: Whether tensors are copied from the pipeline's memory.
        """
        inherited = self._inherited("create_tuple_iterator")
        create = functools.partial(inherited, columns, output_numpy=output_numpy, do_copy=do_copy)
        return CountingIterator(self, create, num_epochs)

    def _inherited(self, method: str) -> Any:
        """Return MindSpore's own version of a method."""
        return getattr(super(), method)


def with_counting(stage: Stage, feed: Feed) -> Stage:
    """Mix `CountingStage` into a stage, in place, as MindSpore chooses the class of each stage that it builds."""
    if not isinstance(stage, CountingStage):
        stage.__class__, stage._feed = _counting_class(stage.__class__), feed
    return stage


@functools.cache
def _counting_class(base: type) -> type:
    """Return a subclass of one of MindSpore's stages that counts, and whose further stages count too."""

    def wrap(name: str) -> Callable[..., Stage]:
        @functools.wraps(getattr(base, name))
        def method(self: CountingStage, *arguments: object, **options: object) -> Stage:
            return with_counting(self._inherited(name)(*arguments, **options), self._feed)

        return method

    return type(base.__name__, (CountingStage, base), {name: wrap(name) for name in _STAGE_METHODS})


def _chain_to(stage: Stage) -> list[Stage]:
    """Return the stages after the source, in order, up to and including `stage`."""
    return [*_chain_to(stage.children[0]), stage] if stage.children else []


class _Grouping(NamedTuple):
    """How the items that leave a pipeline correspond to the loader's batches that enter it."""

    batches_per_item: int  # except in the last item, which may have fewer
    items: int  # in the whole iteration


def _grouping(chain: list[Stage], steps: int) -> _Grouping | None:
    """Return what a chain of stages makes of `steps` batches, or None if its items do not show the position."""
    batches_per_item, items = 1, steps
    for stage in chain:
        if isinstance(stage, stages.BatchDataset | stages.PaddedBatchDataset) and isinstance(stage.batch_size, int):
            batches_per_item *= stage.batch_size
            items = items // stage.batch_size if stage.drop_remainder else -(-items // stage.batch_size)
        elif not isinstance(stage, _ONE_FOR_ONE):
            return None
    return _Grouping(batches_per_item, items)


class CountingIterator:
    """A wrapper of MindSpore's iterator that counts the items taken from it. Like that one, it serves many epochs."""

    def __init__(self, last_stage: CountingStage, create: Callable[..., Any], num_epochs: int) -> None:
        if last_stage._inherited("get_init_step")():
            raise ArgumentError("set_init_step skips rows that the loader cannot count; resume with load_state_dict")
        self._feed, self._chain = last_stage._feed, _chain_to(last_stage)
        self._create, self._loops_left = create, num_epochs  # -1 for no limit
        repeats = [stage.count for stage in self._chain if isinstance(stage, stages.RepeatDataset)]
        self._epochs_per_loop = math.prod(max(count, 1) for count in repeats)
        self._counter: BatchCounter | None = None  # of the loop under way
        self._build()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if not self._loops_left:
            return next(self._inner)  # which raises that its epochs are used up
        counter = self._counter or self._begin_loop()
        try:
            item = next(self._inner)
        except StopIteration:
            self._end_loop(counter)
            raise
        self._items_taken += 1
        if self._grouping is not None:
            is_last = self._items_taken == self._grouping.items
            counter.count(counter.steps if is_last else self._grouping.batches_per_item)
        return item

    def _build(self) -> None:
        """Start a pipeline that reads from the loader's position on."""
        self._upcoming = self._feed.handle.start  # where the pipeline's next loop begins
        with self._feed.building("iterating"):
            self._inner = self._create(num_epochs=self._loops_left)

    def _begin_loop(self) -> BatchCounter:
        if self._upcoming != self._feed.handle.start:  # the loader was moved, so what was read ahead is of no use
            self._inner.stop()
            self._build()
        counter = self._counter = self._feed.handle.begin_counting()
        self._items_taken, self._grouping = 0, _grouping(self._chain, counter.steps)
        self._feed.uncountable = counter if self._grouping is None else None
        return counter

    def _end_loop(self, counter: BatchCounter) -> None:
        self._counter, self._upcoming = None, Cursor(counter.start.epoch + self._epochs_per_loop)
        if self._loops_left > 0:
            self._loops_left -= 1
        was_stale = counter.is_stale
        counter.finish()
        if not was_stale:  # after `repeat`, a loop is several epochs
            self._feed.handle.loader.set_epoch(self._upcoming.epoch)
