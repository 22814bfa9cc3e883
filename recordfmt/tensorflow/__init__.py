"""The TensorFlow adapter: a loader's batches as a `tf.data.Dataset`, for Keras and for custom training loops."""

from collections.abc import Mapping, Sequence
from typing import Unpack

from recordfmt.arguments import suggestion
from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.extras import needs_extra
from recordfmt.loader.adapter import AdaptedLoader, LoaderHandle, LoaderOptions
from recordfmt.loader.dense import LENGTHS, MASK, NULL, Padding
from recordfmt.loader.fetch import SOURCE, VALID
from recordfmt.loader.hooks import Hooks
from recordfmt.loader.jobs import tensorflow_job
from recordfmt.loader.loader import one_dataset
from recordfmt.loader.signature import Signature
from recordfmt.schema.refusal import describe

with needs_extra("tensorflow"):
    from recordfmt.tensorflow.counting import CountedDataset, PipelineCounter
    from recordfmt.tensorflow.pipeline import ColumnNames, build_pipeline

__all__ = ["dataset"]


def dataset(
    ds: Dataset | Sequence[Dataset],
    batch_size: int | None = None,
    *,
    x: ColumnNames = None,
    y: ColumnNames = None,
    pad: Padding | None = None,
    **loader_options: Unpack[LoaderOptions],
) -> CountedDataset:
    """Return a `tf.data.Dataset` of `rf.Loader`'s batches, as dicts of tensors. Each loop over it is an epoch.

    Args:
        ds: A dataset, or a list of datasets with one schema.
        batch_size: The rows in each of this worker's batches. It may be left out if the sampler forms batches.
        x: The column, or list of columns, that a Keras model takes as input. A batch is then `x` or `(x, y)`, with
            `_valid` as the sample weight if `remainder="mask"`, and other fields are not read.
        y: The column, or list of columns, of the model's targets.
        pad: For each field to pad, the shape of a padded row or a dict of options: the arguments of `Ragged.pad`,
            `mask` (False, or the axes of a row that it has) and `lengths` (True for a column `<name>_lengths`). Any
            other field whose shape varies is a `tf.RaggedTensor`.
        **loader_options: The other arguments of `rf.Loader`. Without `num_shards`, the ranks are the workers of the
            running multi-worker strategy, or of the cluster in TF_CONFIG.
    """
    if x is None and y is not None:
        raise ArgumentError("y needs x, the model's inputs")
    wanted = _listed("x", x) + _listed("y", y)
    fields = {VALID}.union(*map(_possible_fields, wanted)) if wanted else None
    if fields is not None and loader_options.get("collate") is None:
        ds, pad = _select(one_dataset(ds), wanted, fields, pad)
    job = tensorflow_job()  # asked only once, as the pipeline's options and length depend on it
    handle = LoaderHandle(AdaptedLoader(Hooks(job=job), ds, batch_size, **loader_options))
    signature = Signature(handle, pad, keep_ragged=True, fields=fields)
    for name in wanted:
        if name not in signature.columns:
            raise SchemaError(f"there is no column {name!r}; {suggestion(name, signature.columns)}", field=name)
    is_sharded = handle.reads_a_share(job)
    pipeline = build_pipeline(handle, signature, x, y, is_sharded)
    return CountedDataset(pipeline, PipelineCounter(handle), hides_length=is_sharded and job is not None)


def _listed(argument: str, names: ColumnNames) -> list[str]:
    """Return the columns that `x` or `y` names."""
    if names is None:
        return []
    if isinstance(names, str):
        return [names]
    if not isinstance(names, list | tuple) or not names or not all(isinstance(name, str) for name in names):
        raise ArgumentTypeError(f"{argument} must be a column's name or a list of them, not {describe(names)}")
    return list(names)


def _possible_fields(column: str) -> set[str]:
    """Return the fields that a column may come from: the one with its name, or the one whose companion it is."""
    return {column, *map(column.removesuffix, (MASK, NULL, LENGTHS))}


def _select(ds: Dataset, wanted: list[str], fields: set[str], pad: Padding | None) -> tuple[Dataset, Padding | None]:
    """Return the dataset and `pad` without the fields that no wanted column needs, so that those are not read."""
    schema = ds.schema
    if schema is None:
        return ds, pad
    for name in wanted:
        if name not in (VALID, SOURCE) and _possible_fields(name).isdisjoint(schema):
            raise SchemaError(f"there is no field {name!r}; {suggestion(name, schema)}", field=name)
    if isinstance(pad, Mapping):  # unknown names stay, to be reported
        pad = {name: shape for name, shape in pad.items() if name in fields or name not in schema}
    return ds.select([name for name in schema if name in fields]), pad
