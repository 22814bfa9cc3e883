"""TFRecord files as TensorFlow writes them, and tf.data parsing them."""

import hashlib
import time
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import recordfmt as rf

_FILES = 4


class Setup(NamedTuple):
    """A pipeline. With `by_file`, each file is batched and parsed by itself, so files are also read in parallel."""

    batch: int
    by_file: bool


class TfData:
    """Made in a `Worker`, so that importing TensorFlow is not timed and its threads stand still between turns."""

    def __init__(self) -> None:
        import tensorflow

        self._tf = tensorflow

    def write(self, columns: Mapping[str, Any], folder: Path, compression: str) -> None:
        """Write columns, each an array, a `Ragged` or a list of bytes, to files that later calls parse."""
        tf, rows = self._tf, len(next(iter(columns.values())))
        self._features = {name: self._feature(column) for name, column in columns.items()}
        self._folder, self._compression = folder, compression
        folder.mkdir()
        for number, share in enumerate(np.array_split(np.arange(rows), _FILES)):
            with tf.io.TFRecordWriter(str(folder / f"part-{number}.tfrecord"), compression) as writer:
                for row in share.tolist():
                    example = tf.train.Example()
                    for name, column in columns.items():
                        _add(example.features.feature[name], column[row])
                    writer.write(example.SerializeToString())

    def seconds(self, setup: Setup) -> float:
        """Time one pass over a pipeline that is built already. Its batches never reach Python."""
        batches, zero = self._pipeline(setup), self._tf.constant(0)
        start = time.perf_counter()
        batches.reduce(zero, lambda count, batch: count + 1).numpy()
        return time.perf_counter() - start

    def digests(self) -> dict[str, str]:
        tf = self._tf

        def as_column(tensor: Any) -> Any:
            if isinstance(tensor, tf.RaggedTensor):
                return rf.Ragged(
                    tensor.values.numpy(), tensor.row_splits.numpy(), tensor.row_lengths().numpy()[:, None]
                )
            return tensor.numpy().tolist() if tensor.dtype == tf.string else tensor.numpy()

        batches = self._pipeline(Setup(256, by_file=False))
        return digests({name: as_column(tensor) for name, tensor in batch.items()} for batch in batches)

    def _feature(self, column: Any) -> Any:
        tf = self._tf
        if isinstance(column, list):
            return tf.io.FixedLenFeature([], tf.string)
        is_ragged = isinstance(column, rf.Ragged)
        dtype = tf.float32 if (column.values if is_ragged else column).dtype.kind == "f" else tf.int64
        return tf.io.RaggedFeature(dtype) if is_ragged else tf.io.FixedLenFeature(column.shape[1:], dtype)

    def _pipeline(self, setup: Setup) -> Any:
        tf, auto = self._tf, self._tf.data.AUTOTUNE
        files = sorted(map(str, self._folder.iterdir()))

        def parsed(names: Any, calls: int | None) -> Any:
            records = tf.data.TFRecordDataset(names, self._compression).batch(setup.batch)
            return records.map(lambda batch: tf.io.parse_example(batch, self._features), num_parallel_calls=calls)

        if not setup.by_file:
            return parsed(files, auto).prefetch(auto)
        names = tf.data.Dataset.from_tensor_slices(files)
        batches = names.interleave(lambda name: parsed(name, None), num_parallel_calls=auto, deterministic=False)
        return batches.prefetch(auto)


def _add(feature: Any, value: Any) -> None:
    if isinstance(value, bytes):
        feature.bytes_list.value.append(value)
    else:
        (feature.float_list if value.dtype.kind == "f" else feature.int64_list).value.extend(value.ravel().tolist())


def digests(batches: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    """Return a hash of all the values of each field and one of their lengths, however the rows are cut into batches."""
    hashes: dict[str, Any] = {}
    for batch in batches:
        for name, column in batch.items():
            if isinstance(column, list):
                values, lengths = b"".join(column), list(map(len, column))
            elif isinstance(column, rf.Ragged):
                values, lengths = column.values.tobytes(), np.diff(column.offsets)
            else:
                values, lengths = column.tobytes(), np.full(len(column), column[0].size)
            hashes.setdefault(name, hashlib.sha256()).update(values)
            hashes.setdefault(f"{name}'s lengths", hashlib.sha256()).update(np.array(lengths, np.int64))
    return {name: digest.hexdigest() for name, digest in hashes.items()}
