"""The tf.data pipeline that reads a loader's batches and makes tensors of them, without moving the loader."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from recordfmt.errors import SchemaError
from recordfmt.loader.adapter import LoaderHandle
from recordfmt.loader.fetch import VALID
from recordfmt.loader.signature import ColumnSpec, Signature
from recordfmt.ragged import Ragged
from recordfmt.schema.float8 import is_float8

ColumnNames = str | Sequence[str] | None


def build_pipeline(
    handle: LoaderHandle, signature: Signature, x: ColumnNames, y: ColumnNames, is_sharded: bool
) -> tf.data.Dataset:
    """Return a dataset of which each iterator reads from the loader's position to the end of that epoch.

    A ragged column leaves Python as flat values and lengths, as a graph makes a RaggedTensor of those much faster.
    """
    columns = signature.columns
    for name, column in columns.items():
        _check_dtype(name, column)
    static_size = handle.batch_size if handle.drops_last and not handle.forms_batches else None

    def generate() -> Iterator[tuple[object, ...]]:
        if not handle.steps_from(handle.start):
            handle.begin_counting().finish()  # no batch will come to end this epoch
            return
        for batch in handle.read(handle.start):
            arrays = signature(batch)
            yield tuple(_flatten(arrays[name], column) for name, column in columns.items())

    def assemble(*parts: Any) -> object:
        batch = {name: _unflatten(own, columns[name]) for name, own in zip(columns, parts, strict=True)}
        if x is None:
            return batch
        if handle.masks_repeats:
            return _pick(batch, x), _pick(batch, y), tf.cast(batch[VALID], tf.float32)
        return _pick(batch, x) if y is None else (_pick(batch, x), _pick(batch, y))

    options = tf.data.Options()
    # Either of these would take batches that the training loop has not asked for.
    options.experimental_optimization.inject_prefetch = False
    options.experimental_warm_start = False
    if is_sharded:  # or a strategy would shard again, and leave most rows unread
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    specs = tuple(_flat_specs(column, static_size) for column in columns.values())
    batches = tf.data.Dataset.from_generator(generate, output_signature=specs)
    return batches.map(tf.autograph.experimental.do_not_convert(assemble)).with_options(options)


def _check_dtype(name: str, column: ColumnSpec) -> None:
    """Raise if tf.data cannot carry a column. TensorFlow names more 8-bit floats than its graphs can handle."""
    if is_float8(column.dtype) and (column.dtype.name != "float8_e4m3fn" or column.is_ragged):
        raise SchemaError(
            f"field {name!r} is {column.dtype}, and of the 8-bit floats tf.data handles only float8_e4m3fn of a fixed "
            "shape; map it to float32, which holds it exactly",
            field=name,
        )


def _pick(batch: dict[str, tf.Tensor], names: ColumnNames) -> object:
    """Return a tensor for one name, and a dict of them for a list."""
    if names is None:
        return None
    return batch[names] if isinstance(names, str) else {name: batch[name] for name in names}


def _ragged_rank(column: ColumnSpec) -> int:
    """Return the number of a row's axes up to the last one whose size varies."""
    return max(axis for axis, size in enumerate(column.shape) if size is None) + 1


def _flat_specs(column: ColumnSpec, batch_size: int | None) -> object:
    """Return the TensorSpecs of what `_flatten` gives for a column."""
    dtype = tf.string if column.is_text else tf.as_dtype(column.dtype)
    if not column.is_ragged:
        return tf.TensorSpec([batch_size, *column.shape], dtype)
    rank = _ragged_rank(column)
    lengths = [tf.TensorSpec([None if axis else batch_size], tf.int64) for axis in range(rank)]
    return tf.TensorSpec([None, *column.shape[rank:]], dtype), *lengths


def _flatten(array: NDArray[Any] | Ragged, column: ColumnSpec) -> object:
    """Return a Ragged as its flat values followed by the lengths along each ragged axis, and an array as it is."""
    if not isinstance(array, Ragged):
        return array
    rank, shapes = _ragged_rank(column), array.shapes
    lengths = [np.repeat(shapes[:, axis], shapes[:, :axis].prod(axis=1)) for axis in range(rank)]
    return array.values.reshape(lengths[-1].sum(), *array.declared[rank:]), *lengths


def _unflatten(parts: Any, column: ColumnSpec) -> tf.Tensor | tf.RaggedTensor:
    """Return a column's tensor from the tensors of what `_flatten` gave."""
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
