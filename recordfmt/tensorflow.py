"""A tf.data.Dataset, for Keras and for loops of one's own."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from recordfmt.arguments import integer, suggestion
from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.extras import needs_extra
from recordfmt.loader import state
from recordfmt.loader.adapter import AdaptedLoader
from recordfmt.loader.dense import MASK, NULL
from recordfmt.loader.fetch import VALID
from recordfmt.loader.jobs import tensorflow_job
from recordfmt.loader.loader import Loader, one_dataset
from recordfmt.loader.passes import Tally, forms_batches, read
from recordfmt.loader.signature import Column, Signature
from recordfmt.ragged import Ragged
from recordfmt.schema.refusal import describe

with needs_extra("tensorflow"):
    import tensorflow as tf

__all__ = ["dataset"]

Names = str | Sequence[str] | None
_NO_PASS = -1


def dataset(
    ds: Dataset | Sequence[Dataset],
    batch_size: int | None = None,
    *,
    x: Names = None,
    y: Names = None,
    pad: Mapping[str, Any] | None = None,
    **loader_options: Any,
) -> "_Dataset":
    """`rf.Loader`'s batches as dicts of tensors. Each pass is an epoch.

    With `x` and `y`, each a column or a list of them, they are the tuples that Keras takes, and `_valid` is the sample
    weight. A field whose shape varies is a tf.RaggedTensor, unless `pad` names it.
    """
    if x is None and y is not None:
        raise ArgumentError("y needs x, the model's inputs")
    wanted, whole, fields = _listed("x", x) + _listed("y", y), one_dataset(ds), None
    if wanted:
        fields = {VALID, *(name.removesuffix(suffix) for name in wanted for suffix in ("", MASK, NULL))}
        if whole.schema is not None and loader_options.get("collate") is None:
            whole, pad = _only(fields, wanted, whole, pad)
    job = tensorflow_job()  # asked once, as the pipeline's options and length depend on it
    loader = (
        AdaptedLoader(job.itself, whole, batch_size, **loader_options)
        if job
        else Loader(whole, batch_size, **loader_options)
    )
    is_split = loader._sharing.num_shards > 1 or (job is not None and loader._request.is_sharded_for(job))
    signature = Signature(loader, pad, keep_ragged=True, fields=fields)
    for name in wanted:
        if name not in signature.columns:
            raise SchemaError(f"there is no column {name!r}; {suggestion(name, signature.columns)}", field=name)
    return _Dataset(
        _pipeline(loader, signature, x, y, is_split), _Progress(loader, hides_length=is_split and job is not None)
    )


def _listed(argument: str, names: Any) -> list[str]:
    listed = [] if names is None else list(names) if isinstance(names, list | tuple) and names else [names]
    if not all(isinstance(name, str) for name in listed):
        raise ArgumentTypeError(f"{argument} must be a column's name or a list of them, not {describe(names)}")
    return listed


def _only(fields: set[str], wanted: list[str], whole: Dataset, pad: Any) -> tuple[Dataset, Any]:
    """So that the others are not read."""
    known = whole.schema or {}
    for name in wanted:
        if name != VALID and not any(name.removesuffix(suffix) in known for suffix in ("", MASK, NULL)):
            raise SchemaError(f"there is no field {name!r}; {suggestion(name, known)}", field=name)
    if isinstance(pad, Mapping):
        pad = {name: shape for name, shape in pad.items() if name in fields or name not in known}
    return whole.select([name for name in known if name in fields]), pad


def _pipeline(loader: Loader, signature: Signature, x: Names, y: Names, is_split: bool) -> Any:
    columns = signature.columns
    size = loader._sharing.batch_size if loader._sharing.drop_last and not forms_batches(loader) else None

    def generate() -> Iterator[tuple[Any, ...]]:
        if not loader._schedule(loader._start).steps:
            Tally(loader).end()  # no batch will come to end this epoch
            return
        for batch in read(loader, loader._start):
            arrays = signature(batch)
            yield tuple(_taken_apart(arrays[name], column) for name, column in columns.items())

    def assemble(*parts: Any) -> Any:
        batch = {name: _put_together(own, columns[name]) for name, own in zip(columns, parts, strict=True)}
        if x is None:
            return batch
        if loader._sharing.remainder == "mask":
            return _pick(batch, x), _pick(batch, y), tf.cast(batch[VALID], tf.float32)
        return _pick(batch, x) if y is None else (_pick(batch, x), _pick(batch, y))

    options = tf.data.Options()  # either would take batches that the training loop has not asked for
    options.experimental_optimization.inject_prefetch = False
    options.experimental_warm_start = False
    if is_split:  # or a strategy would shard again, and leave most rows unread
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    specs = tuple(_specs(column, size) for column in columns.values())
    batches = tf.data.Dataset.from_generator(generate, output_signature=specs)
    return batches.map(tf.autograph.experimental.do_not_convert(assemble)).with_options(options)


def _pick(batch: dict[str, Any], names: Names) -> Any:
    if names is None:
        return None
    return batch[names] if isinstance(names, str) else {name: batch[name] for name in names}


def _ragged_rank(column: Column) -> int:
    return max(axis for axis, size in enumerate(column.shape) if size is None) + 1


def _specs(column: Column, size: int | None) -> Any:
    dtype = tf.string if column.is_text else tf.as_dtype(column.dtype)
    if not column.is_ragged:
        return tf.TensorSpec([size, *column.shape], dtype)
    rank = _ragged_rank(column)
    lengths = [tf.TensorSpec([None if axis else size], tf.int64) for axis in range(rank)]
    return tf.TensorSpec([None, *column.shape[rank:]], dtype), *lengths


def _taken_apart(array: Any, column: Column) -> Any:
    """A Ragged as flat values and each level's lengths, of which a graph makes a RaggedTensor faster than Python."""
    if not isinstance(array, Ragged):
        return array
    rank, shapes = _ragged_rank(column), array.shapes
    lengths = [np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1)) for axis in range(rank)]
    return array.values.reshape(lengths[-1].sum(), *array.declared[rank:]), *lengths


def _put_together(parts: Any, column: Column) -> Any:
    if not column.is_ragged:
        return parts
    tensor, *levels = parts
    for lengths, size in reversed(list(zip(levels, column.shape, strict=False))):
        if size is None:
            tensor = tf.RaggedTensor.from_row_lengths(tensor, lengths, validate=False)
        else:
            rows = tf.size(lengths, tf.int64) if lengths.shape[0] is None else lengths.shape[0]
            tensor = tf.RaggedTensor.from_uniform_row_length(tensor, size, rows, validate=False)
    return tensor


class _Progress:
    """Moves the loader as batches leave a pipeline, which may be long after they were read."""

    def __init__(self, loader: Loader, hides_length: bool) -> None:
        self.loader, self.hides_length = loader, hides_length
        self.announced_length: int | None = None
        self._numbers = itertools.count()
        self._open: dict[int, Tally] = {}
        self._latest: Tally | None = None
        self._before: Tally | None = None
        self._is_last_stage = True  # or else a later one may hold batches that were counted

    def counted(self, pipeline: Any, is_last_stage: bool) -> Any:
        def count(number: Any) -> Any:
            return np.int64(self._count(int(number), is_last_stage))

        def step(number: Any, batch: Any) -> Any:
            return tf.reshape(tf.numpy_function(count, [number], tf.int64), []), batch

        return pipeline.scan(np.int64(_NO_PASS), tf.autograph.experimental.do_not_convert(step))

    def _count(self, number: int, is_last_stage: bool) -> int:
        if number == _NO_PASS:
            self._open = {key: tally for key, tally in self._open.copy().items() if not tally.is_overtaken}
            self._before = self._latest if self._latest and self._latest.is_latest else None
            number = next(self._numbers)
            self._open[number] = Tally(self.loader)
        if (tally := self._open.get(number)) and not tally.is_overtaken:
            self._latest, self._is_last_stage = tally, is_last_stage
            tally.count()
        return number

    def check_not_cut_short(self) -> None:
        """Keras asks for the length once, and would begin a longer epoch again and again."""
        last = self._latest
        if last and last.is_latest and last.taken == self.announced_length and last.taken < last.schedule.steps:
            raise ArgumentError(
                f"epoch {self.loader.epoch} has {last.schedule.steps} batches, and was left after the {last.taken} of "
                "an earlier one; as this sampler's epochs differ in length, call fit for one epoch at a time"
            )

    def state_dict(self, batches: int | None) -> dict[str, Any]:
        last, before = self._latest, self._before
        if self._is_last_stage or last is None or not last.is_latest:
            return self.loader.state_dict(batches)
        if batches is None:
            raise ArgumentError(
                "a later stage of the pipeline may hold batches that the training loop has not seen; pass batches=, "
                "the number of this epoch's that it has"
            )
        # After `repeat`, the next epoch may have begun already.
        if before and last.taken < integer("batches", batches, 0) <= before.taken == before.schedule.steps:
            return state.save(before.schedule.place_after(int(batches)), self.loader._identity)
        return self.loader.state_dict(batches)


class _Dataset(tf.data.Dataset):  # type: ignore[misc]
    """Stages that give one batch for each go in before the count, so that it stays the last and is exact."""

    def __init__(self, pipeline: Any, progress: _Progress) -> None:
        self.loader, self._pipeline, self._progress = progress.loader, pipeline, progress
        self._iterated = progress.counted(pipeline, is_last_stage=True)
        self._of_any_length = self._whole = progress.counted(pipeline, is_last_stage=False)
        if not forms_batches(self.loader) and not progress.hides_length:
            self._whole = self._whole.apply(tf.data.experimental.assert_cardinality(len(self.loader)))
        super().__init__(self._whole._variant_tensor)

    def state_dict(self, batches: int | None = None) -> dict[str, Any]:
        """The place after the batches that the training loop has taken, or after `batches` of this epoch's."""
        return self._progress.state_dict(batches)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.loader.load_state_dict(state)

    def set_epoch(self, epoch: int) -> None:
        self.loader.set_epoch(epoch)

    def __iter__(self) -> Any:
        self._progress.check_not_cut_short()
        return iter(self._iterated)

    @property
    def element_spec(self) -> Any:
        return self._pipeline.element_spec

    def cardinality(self) -> Any:
        """A full epoch, also before a resumed one: Keras takes a pass that ends early, but never a longer one."""
        if self._progress.hides_length:  # a strategy spreads each batch over several steps, and Keras would stop early
            return tf.constant(tf.data.UNKNOWN_CARDINALITY, tf.int64)
        length = self._progress.announced_length = len(self.loader)
        return tf.constant(length, tf.int64)

    def __len__(self) -> int:
        return len(self.loader) if self._progress.hides_length else int(self.cardinality())

    def map(self, *arguments: Any, **options: Any) -> "_Dataset":
        return _Dataset(self._pipeline.map(*arguments, **options), self._progress)

    def prefetch(self, *arguments: Any, **options: Any) -> "_Dataset":
        return _Dataset(self._pipeline.prefetch(*arguments, **options), self._progress)

    def repeat(self, *arguments: Any, **options: Any) -> Any:
        return self._of_any_length.repeat(*arguments, **options)

    def _inputs(self) -> list[Any]:
        return [self._whole]

    @property
    def _variant_tensor(self) -> Any:
        """What other stages build on. TensorFlow enforces a length that it is told, and a resumed pass is shorter."""
        return (self._of_any_length if self.loader._start.cursor else self._whole)._variant_tensor
