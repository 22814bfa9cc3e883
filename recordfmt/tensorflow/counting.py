"""The last stage of a pipeline, which moves the loader as batches leave it, maybe long after they were read."""

import itertools

import numpy as np
import tensorflow as tf

from recordfmt.arguments import integer
from recordfmt.errors import ArgumentError
from recordfmt.loader.adapter import BatchCounter, LoaderHandle, Resumable
from recordfmt.loader.loader import Loader
from recordfmt.loader.state import LoaderState

_NOT_BEGUN = -1  # an iterator's number until its first batch


class PipelineCounter:
    """The counts of all iterators over a loader's pipeline, and over the datasets that are built on it."""

    def __init__(self, handle: LoaderHandle) -> None:
        self.handle = handle
        self.reported_length: int | None = None  # what `cardinality` last told Keras
        self._numbers = itertools.count()
        self._counters: dict[int, BatchCounter] = {}  # by the number of their iterator
        self._latest: BatchCounter | None = None
        self._previous: BatchCounter | None = None
        self._is_last_stage = True  # or else a later stage may hold batches that were counted

    def attach(self, pipeline: tf.data.Dataset, is_last_stage: bool) -> tf.data.Dataset:
        """Return the pipeline with a stage that counts its batches. `scan` keeps a number for each iterator."""

        def count(number: np.int64) -> np.int64:
            return np.int64(self._count(int(number), is_last_stage))

        def step(number: tf.Tensor, batch: object) -> tuple[tf.Tensor, object]:
            return tf.reshape(tf.numpy_function(count, [number], tf.int64), []), batch

        return pipeline.scan(np.int64(_NOT_BEGUN), tf.autograph.experimental.do_not_convert(step))

    def _count(self, number: int, is_last_stage: bool) -> int:
        """Count a batch of an iterator, and return that iterator's number, which is new at its first batch."""
        if number == _NOT_BEGUN:
            self._counters = {key: counter for key, counter in self._counters.copy().items() if not counter.is_stale}
            self._previous = self._latest if self._latest and self._latest.is_latest else None
            number = next(self._numbers)
            self._counters[number] = self.handle.begin_counting()
        if (counter := self._counters.get(number)) and not counter.is_stale:
            self._latest, self._is_last_stage = counter, is_last_stage
            counter.count()
        return number

    def check_not_cut_short(self) -> None:
        """Raise if Keras left an epoch early. It asks for the length once, and would restart a longer one forever."""
        last = self._latest
        if last and last.is_latest and last.taken == self.reported_length and last.taken < last.steps:
            raise ArgumentError(
                f"epoch {self.handle.loader.epoch} has {last.steps} batches, and was left after the {last.taken} of "
                "an earlier one; as this sampler's epochs differ in length, call fit for one epoch at a time"
            )

    def state_dict(self, batches: int | None) -> LoaderState:
        """Return the loader's state. If later stages may hold counted batches, the caller must give the count."""
        last, previous = self._latest, self._previous
        if self._is_last_stage or last is None or not last.is_latest:
            return self.handle.loader.state_dict(batches)
        if batches is None:
            raise ArgumentError(
                "a later stage of the pipeline may hold batches that the training loop has not seen; pass batches=, "
                "the number of this epoch's that it has"
            )
        # After `repeat`, the next epoch may have begun while the training loop is still in the previous one.
        if previous and last.taken < integer("batches", batches, 0) <= previous.taken == previous.steps:
            return previous.state_after(int(batches))
        return self.handle.loader.state_dict(batches)


class CountedDataset(Resumable, tf.data.Dataset):  # type: ignore[misc]
    """A `tf.data.Dataset` of a loader's batches, with the loader's `state_dict`, `load_state_dict` and `set_epoch`.

    `map` and `prefetch` insert their stage before the one that counts, so a batch counts only when the training loop
    takes it. Other methods add their stage after it, and return a plain `tf.data.Dataset`.
    """

    def __init__(self, pipeline: tf.data.Dataset, counter: PipelineCounter, hides_length: bool) -> None:
        self._pipeline, self._counter = pipeline, counter
        # A multi-worker strategy spreads each batch over several steps. Told the length, Keras would stop early.
        self._hides_length = hides_length
        self._iterated = counter.attach(pipeline, is_last_stage=True)
        self._of_any_length = self._of_full_length = counter.attach(pipeline, is_last_stage=False)
        if not counter.handle.forms_batches and not hides_length:
            steps = counter.handle.steps_in_new_epoch()
            self._of_full_length = self._of_any_length.apply(tf.data.experimental.assert_cardinality(steps))
        super().__init__(self._of_full_length._variant_tensor)

    @property
    def loader(self) -> Loader:
        """The `rf.Loader` that reads the batches."""
        return self._counter.handle.loader

    def state_dict(self, batches: int | None = None) -> LoaderState:
        """Return the position after the batches that the training loop has taken.

        Args:
            batches: How many of this epoch's batches the loop has taken. It is needed if the loop reads through a
                strategy, or through stages other than `map` and `prefetch`.
        """
        return self._counter.state_dict(batches)

    def __iter__(self) -> tf.data.Iterator:
        self._counter.check_not_cut_short()
        return iter(self._iterated)

    def __len__(self) -> int:
        return len(self.loader) if self._hides_length else int(self.cardinality())

    @property
    def element_spec(self) -> object:
        """The structure, dtypes and shapes of a batch."""
        return self._pipeline.element_spec

    def cardinality(self) -> tf.Tensor:
        """Return the batches in a full epoch, even before a resumed one: Keras accepts an epoch that ends early."""
        if self._hides_length:
            return tf.constant(tf.data.UNKNOWN_CARDINALITY, tf.int64)
        length = self._counter.reported_length = len(self.loader)
        return tf.constant(length, tf.int64)

    def map(self, *arguments: object, **options: object) -> "CountedDataset":
        """Apply `tf.data.Dataset.map`, with its arguments, and keep the state exact."""
        return CountedDataset(self._pipeline.map(*arguments, **options), self._counter, self._hides_length)

    def prefetch(self, *arguments: object, **options: object) -> "CountedDataset":
        """Apply `tf.data.Dataset.prefetch`, with its arguments, and keep the state exact."""
        return CountedDataset(self._pipeline.prefetch(*arguments, **options), self._counter, self._hides_length)

    def repeat(self, *arguments: object, **options: object) -> tf.data.Dataset:
        """Apply `tf.data.Dataset.repeat`, with its arguments. Each repetition is the next epoch."""
        return self._of_any_length.repeat(*arguments, **options)

    # TensorFlow builds further stages on a subclass through these two.

    def _inputs(self) -> list[tf.data.Dataset]:
        return [self._of_full_length]

    @property
    def _variant_tensor(self) -> tf.Tensor:
        # TensorFlow enforces a length that it is told, and a resumed epoch is shorter.
        is_resumed = self._counter.handle.start.position > 0
        return (self._of_any_length if is_resumed else self._of_full_length)._variant_tensor
