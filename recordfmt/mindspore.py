"""A MindSpore dataset.

MindSpore reads far ahead, into later epochs too. So each of its pipelines reads on its own, and the loader is moved by
the iterator at the pipeline's end.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from recordfmt.arguments import integer
from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.extras import needs_extra
from recordfmt.loader import state
from recordfmt.loader.adapter import AdaptedLoader
from recordfmt.loader.jobs import Job, mindspore_job
from recordfmt.loader.loader import Loader
from recordfmt.loader.passes import Tally, forms_batches, read
from recordfmt.loader.schedule import Cursor
from recordfmt.loader.signature import Column, Signature
from recordfmt.ragged import Ragged

with needs_extra("mindspore"):
    from mindspore import get_auto_parallel_context
    from mindspore.dataset import GeneratorDataset
    from mindspore.dataset.engine import datasets as stages

__all__ = ["dataset"]

_ONE_FOR_ONE = (stages.MapDataset, stages.ProjectDataset, stages.RenameDataset)
_BATCHING = ("batch", "padded_batch", "bucket_batch_by_length")
_STAGES = ("map", "project", "rename", "shuffle", "filter", "take", "skip", "repeat", *_BATCHING)


def dataset(
    ds: Dataset | Sequence[Dataset],
    batch_size: int | None = None,
    *,
    pad: Mapping[str, Any] | None = None,
    **loader_options: Any,
) -> Any:
    """`rf.Loader`'s batches as a GeneratorDataset or, with no `batch_size` and no sampler that forms them, its records.

    The loader takes `num_shards` and `shard_id`, and MindSpore does not shard again. A field whose shape varies is
    padded as `pad` says, or else to the batch's longest row; a single record's stays as it is.
    """
    loader = _loader(ds, batch_size, loader_options)
    feed = _Feed(loader, pad, gives_records=batch_size is None and not forms_batches(loader))
    return _followed(_Source(feed), feed)


def _data_parallel_job() -> Job | None:
    """Return the communication group, as far as the parallel context says which rows each rank reads."""
    job = mindspore_job()
    if job is None or job.size == 1:
        return job
    mode, strategy = get_auto_parallel_context("parallel_mode"), get_auto_parallel_context("dataset_strategy")
    if mode == "stand_alone":  # also under `AutoParallel`, which shows its strategy only while it compiles
        return Job(job.size, job.rank, f"{job.evidence} and parallel_mode is not set", is_data_parallel=False)
    if strategy == "full_batch" and mode in ("semi_auto_parallel", "auto_parallel"):
        return Job(1, 0, "dataset_strategy is 'full_batch'")  # each rank takes its own slice of the same batch
    if strategy != "data_parallel" or get_auto_parallel_context("pipeline_stages") > 1:
        return Job(job.size, job.rank, f"{job.evidence} and is not only data-parallel", is_data_parallel=False)
    return job


def _loader(ds: Dataset | Sequence[Dataset], batch_size: int | None, options: dict[str, Any]) -> Loader:
    try:
        return AdaptedLoader(_data_parallel_job, ds, batch_size, **options)
    except ArgumentError as error:
        if batch_size is not None:
            raise
        needs_size = error
    loader = AdaptedLoader(_data_parallel_job, ds, 1, **options)
    if forms_batches(loader):
        raise needs_size
    return loader


class _Feed:
    """What all copies of a dataset share, as MindSpore makes one for each pipeline."""

    def __init__(self, loader: Loader, pad: Mapping[str, Any] | None, gives_records: bool) -> None:
        self.loader, self._gives_records = loader, gives_records
        self.signature = Signature(loader, pad, keep_ragged=gives_records)
        for name, column in self.signature.columns.items():
            _check_column(name, column, gives_records)
        self.purpose: str | None = None  # of the pipeline being built, if it is built through `_Followed`
        self.uncounted: Tally | None = None  # a pass whose items say nothing of the place within it
        self.unfollowed: Any = None  # the loader's pass, if a pipeline with an unknown end drives it

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    @contextlib.contextmanager
    def building(self, purpose: str) -> Iterator[None]:
        before, self.purpose = self.purpose, purpose
        try:
            yield
        finally:
            self.purpose = before

    def epochs(self) -> Callable[[], Iterator[tuple[Any, ...]]]:
        """Each call of the result is the next pass, from the loader's present place on. Nothing moves."""
        upcoming = self.loader._start

        def one() -> Iterator[tuple[Any, ...]]:
            nonlocal upcoming
            start, upcoming = upcoming, Cursor(upcoming.epoch + 1)
            yield from map(self._item, read(self.loader, start))

        return one

    def drive_loader(self) -> Iterator[tuple[Any, ...]]:
        batches = iter(self.loader)
        self.unfollowed = self.loader._pass
        yield from map(self._item, batches)

    def _item(self, batch: Any) -> tuple[Any, ...]:
        arrays, item = self.signature(batch), []
        for name, column in self.signature.columns.items():
            array = arrays[name]
            if self._gives_records:
                array = array.values.reshape(array.shapes[0]) if isinstance(array, Ragged) else array[0, ...]
            item.append(_text(name, array, column) if column.is_text else array)
        return tuple(item)

    def state_dict(self, batches: int | None) -> dict[str, Any]:
        if self.unfollowed is not None and self.unfollowed is self.loader._pass:
            raise ArgumentError(
                "the place is unknown after zip, concat or data sinking, where MindSpore reads epochs ahead unseen; "
                "save the epoch's number, and resume with set_epoch"
            )
        if self.uncounted is None or not self.uncounted.is_latest or self.uncounted.is_overtaken:
            return self.loader.state_dict(batches)
        if batches is None:
            raise ArgumentError(
                "a stage of the pipeline reorders, repeats or leaves out rows, so that its items do not show the "
                "place; save between epochs, or pass batches=, the number of the loader's that were used up"
            )
        return state.save(self.uncounted.schedule.place_after(integer("batches", batches, 0)), self.loader._identity)


def _check_column(name: str, column: Column, gives_records: bool) -> None:
    if column.is_ragged and not gives_records:
        raise SchemaError(
            f"field {name!r} holds lists of text, which make no array in a batch; leave it out with select, join each "
            "with map, or pass no batch_size",
            field=name,
        )
    if column.dtype.kind == "c" or column.dtype.name == "bfloat16":
        instead = "a pair of floats" if column.dtype.kind == "c" else "float32, which holds it exactly"
        raise SchemaError(
            f"field {name!r} is {column.dtype}, which MindSpore's datasets lack; map it to {instead}", field=name
        )


def _text(name: str, objects: Any, column: Column) -> Any:
    array = objects.astype(column.dtype)
    if array.tolist() != objects.tolist():
        raise SchemaError(
            f"field {name!r} has a value that ends in NUL, which MindSpore would cut off; map it to uint8[-1]",
            field=name,
        )
    return array


class _Source(GeneratorDataset):  # type: ignore[misc]
    def __init__(self, feed: _Feed) -> None:
        super().__init__(feed.drive_loader, list(feed.signature.columns), shuffle=False)
        self._feed = feed

    def pre_parse(self, getter_mode: bool) -> None:
        """MindSpore calls this on the copy that it has made for a pipeline."""
        super().pre_parse(getter_mode)
        feed = self._feed
        self.source = feed.epochs() if getter_mode or feed.purpose else feed.drive_loader
        # A length is enforced, and a resumed pass is shorter.
        self.source_len = -1 if feed.purpose == "iterating" else len(feed.loader)


class _Followed:
    """Mixed into the source, and into each stage that is built on it alone."""

    _feed: _Feed

    @property
    def loader(self) -> Loader:
        return self._feed.loader

    def state_dict(self, batches: int | None = None) -> dict[str, Any]:
        """The place after what the training loop has taken, or after `batches` of this dataset's items."""
        latest = self.loader._pass
        if batches is not None and latest and (grouping := _grouping(_chain(self), latest.schedule.steps)):
            each, items = grouping
            batches = latest.schedule.steps if integer("batches", batches, 0) == items > 0 else batches * each
        return self._feed.state_dict(batches)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.loader.load_state_dict(state)

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def get_dataset_size(self) -> Any:
        with self._feed.building("measuring"):
            return self._plain("get_dataset_size")()

    def create_dict_iterator(self, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False) -> Any:
        create = functools.partial(self._plain("create_dict_iterator"), output_numpy=output_numpy, do_copy=do_copy)
        return _Iterator(self, create, num_epochs)

    def create_tuple_iterator(
        self, columns: Any = None, num_epochs: int = -1, output_numpy: bool = False, do_copy: bool = False
    ) -> Any:
        create = self._plain("create_tuple_iterator")
        return _Iterator(
            self, functools.partial(create, columns, output_numpy=output_numpy, do_copy=do_copy), num_epochs
        )

    def _plain(self, method: str) -> Any:
        return getattr(super(), method)


def _followed(stage: Any, feed: _Feed) -> Any:
    if not isinstance(stage, _Followed):
        stage.__class__, stage._feed = _followed_class(stage.__class__), feed
    return stage


@functools.cache
def _followed_class(base: type) -> type:
    def keeps_following(name: str) -> Callable[..., Any]:
        @functools.wraps(getattr(base, name))
        def method(self: _Followed, *arguments: Any, **options: Any) -> Any:
            return _followed(self._plain(name)(*arguments, **options), self._feed)

        return method

    return type(base.__name__, (_Followed, base), {name: keeps_following(name) for name in _STAGES})


def _chain(stage: Any) -> list[Any]:
    """The stages after the source, in order."""
    return [*_chain(stage.children[0]), stage] if stage.children else []


def _grouping(chain: list[Any], steps: int) -> tuple[int, int] | None:
    """How many of the loader's batches make an item, and how many items a pass; None if only the data can tell."""
    each, items = 1, steps
    for stage in chain:
        if isinstance(stage, stages.BatchDataset | stages.PaddedBatchDataset) and isinstance(stage.batch_size, int):
            each *= stage.batch_size
            items = items // stage.batch_size if stage.drop_remainder else -(-items // stage.batch_size)
        elif not isinstance(stage, _ONE_FOR_ONE):
            return None
    return each, items


class _Iterator:
    """Stands for MindSpore's own, and counts what leaves it."""

    def __init__(self, last_stage: _Followed, create: Callable[..., Any], num_epochs: int) -> None:
        if last_stage._plain("get_init_step")():
            raise ArgumentError("set_init_step skips rows that the loader cannot count; resume with load_state_dict")
        self._feed, self._chain = last_stage._feed, _chain(last_stage)
        self._create, self._passes_left = create, num_epochs
        repeats = [stage.count for stage in self._chain if isinstance(stage, stages.RepeatDataset)]
        self._epochs_a_pass = math.prod(max(count, 1) for count in repeats)
        self._tally: Tally | None = None
        self._build()

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if not self._passes_left:
            return next(self._inner)  # which says that its epochs are used up
        tally = self._tally or self._begin()
        try:
            item = next(self._inner)
        except StopIteration:
            self._end(tally)
            raise
        self._items += 1
        if self._grouping is not None:
            each, items = self._grouping
            tally.count(tally.schedule.steps if self._items == items else each)
        return item

    def _build(self) -> None:
        self._upcoming = self._feed.loader._start
        with self._feed.building("iterating"):
            self._inner = self._create(num_epochs=self._passes_left)

    def _begin(self) -> Tally:
        if self._upcoming != self._feed.loader._start:  # what was read ahead is of no use
            self._inner.stop()
            self._build()
        tally = self._tally = Tally(self._feed.loader)
        self._items, self._grouping = 0, _grouping(self._chain, tally.schedule.steps)
        self._feed.uncounted = tally if self._grouping is None else None
        return tally

    def _end(self, tally: Tally) -> None:
        self._tally, self._upcoming = None, Cursor(tally.schedule.start.epoch + self._epochs_a_pass)
        self._passes_left -= self._passes_left > 0
        moves = not tally.is_overtaken
        tally.end()
        if moves:
            self._feed.loader.set_epoch(self._upcoming.epoch)
