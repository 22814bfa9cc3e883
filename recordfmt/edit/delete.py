"""`rf.delete`, which takes rows out of a dataset by listing them."""

import dataclasses

import numpy as np

from recordfmt.dataset.dataset import Dataset
from recordfmt.edit.conflicts import Rebase
from recordfmt.edit.job import edit_job
from recordfmt.edit.target import Target
from recordfmt.kernel.row_map import NOWHERE


def delete(view: Dataset) -> Dataset:
    """Delete a view's rows from its dataset, and return the whole dataset at the new version.

    The later rows move up, and keep their ids. No shard is rewritten, so the values stay in the files and in the
    earlier versions until `rf.purge` erases them. If the view has no rows, no version is published.

    Args:
        view: The rows to delete, as in `ds.where(source="x")`. Those that another job has deleted are passed over.

    Raises:
        ConflictError: Since the view was opened, another job has overwritten the dataset, or has updated a value by
            which `where` chose one of the rows.
        LockedError: Another job is at work on the dataset.
    """
    target = Target(view, "delete")
    with edit_job(target.snapshot.folder, "delete") as job:
        rebase = Rebase(target, job)
        rebase.check_unchanged(filter(rebase.has_field, target.condition_fields()))
        rows, numbering = rebase.rows(), job.base.numbering
        records = numbering.records.apply(np.unique(rows[rows != NOWHERE]))
        if not len(records):
            return target.reopened(job.base.manifest)
        draft = job.draft()
        shards, bounds = list(draft.shards), np.searchsorted(records, numbering.record_starts)
        for number in np.flatnonzero(np.diff(bounds)).tolist():
            own = records[bounds[number] : bounds[number + 1]] - numbering.record_starts[number]
            deleted = np.concatenate([numbering.deleted_in(shards[number]), own])
            shards[number] = shards[number]._replace(deleted=job.row_set(deleted))
        return target.reopened(job.publish(dataclasses.replace(draft, shards=tuple(shards)), removes=True))
