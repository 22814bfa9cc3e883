"""The MindSpore adapter: a loader's batches or records as a `GeneratorDataset`.

MindSpore reads far ahead, into later epochs too. So each of its pipelines reads without moving the loader (`feed`),
and the iterator at the pipeline's end counts what the training loop takes (`counting`).
"""

from collections.abc import Sequence
from typing import Unpack

from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentError
from recordfmt.extras import needs_extra
from recordfmt.loader.adapter import AdaptedLoader, LoaderHandle, LoaderOptions
from recordfmt.loader.dense import Padding
from recordfmt.loader.hooks import Hooks
from recordfmt.loader.jobs import DistributedJob, mindspore_job

with needs_extra("mindspore"):
    from mindspore import get_auto_parallel_context
    from mindspore.dataset import GeneratorDataset

    from recordfmt.mindspore.counting import with_counting
    from recordfmt.mindspore.feed import Feed, FeedDataset

__all__ = ["dataset"]


def dataset(
    ds: Dataset | Sequence[Dataset],
    batch_size: int | None = None,
    *,
    pad: Padding | None = None,
    **loader_options: Unpack[LoaderOptions],
) -> GeneratorDataset:
    """Return a `GeneratorDataset` of `rf.Loader`'s batches. Each loop over it is an epoch.

    The result also has `loader`, `state_dict`, `load_state_dict` and `set_epoch`. The loader shards and shuffles, and
    MindSpore does neither again.

    Args:
        ds: A dataset, or a list of datasets with one schema.
        batch_size: The rows in each of this rank's batches. Without it, and without a sampler that forms batches, the
            items are single records.
        pad: For each field to pad, the shape of a padded row or a dict of options: the arguments of `Ragged.pad`,
            `mask` (False, or the axes of a row that it has) and `lengths` (True for a column `<name>_lengths`). Any
            other field whose shape varies is padded to the batch's longest row, and in a single record stays as it is.
        **loader_options: The other arguments of `rf.Loader`. Without `num_shards`, the ranks are those of the
            communication group, if the parallel context says that the job is data-parallel.
    """
    handle = _make_loader(ds, batch_size, loader_options)
    feed = Feed(handle, pad, gives_records=batch_size is None and not handle.forms_batches)
    return with_counting(FeedDataset(feed), feed)


def _make_loader(ds: Dataset | Sequence[Dataset], batch_size: int | None, options: LoaderOptions) -> LoaderHandle:
    """Return the loader that was asked for or, if only a batch size is missing, one with batches of one record."""
    hooks = Hooks(job=_data_parallel_job)
    try:
        return LoaderHandle(AdaptedLoader(hooks, ds, batch_size, **options))
    except ArgumentError as error:
        if batch_size is not None:
            raise
        first_error = error
    handle = LoaderHandle(AdaptedLoader(hooks, ds, 1, **options))
    if handle.forms_batches:  # so it was the sampler that needed the size
        raise first_error
    return handle


def _data_parallel_job() -> DistributedJob | None:
    """Return the communication group, as far as the parallel context says which rows each rank reads."""
    job = mindspore_job()
    if job is None or job.size == 1:
        return job
    mode, strategy = get_auto_parallel_context("parallel_mode"), get_auto_parallel_context("dataset_strategy")
    if mode == "stand_alone":  # also under `AutoParallel`, which shows its strategy only while it compiles
        return DistributedJob(
            job.size, job.rank, f"{job.evidence} and parallel_mode is not set", is_data_parallel=False
        )
    if strategy == "full_batch" and mode in ("semi_auto_parallel", "auto_parallel"):
        return DistributedJob(
            1, 0, "dataset_strategy is 'full_batch'"
        )  # each rank takes its own slice of the same batch
    if strategy != "data_parallel" or get_auto_parallel_context("pipeline_stages") > 1:
        return DistributedJob(
            job.size, job.rank, f"{job.evidence} and is not only data-parallel", is_data_parallel=False
        )
    return job
