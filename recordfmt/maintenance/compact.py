"""`rf.compact`, which writes edits into the shards and joins small shards."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Collection, Iterable

import numpy as np

from recordfmt.arguments import parse_size
from recordfmt.dataset.dataset import Dataset
from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.opening import dataset_of
from recordfmt.edit.job import EditJob, edit_job
from recordfmt.edit.stored_values import StoredValues
from recordfmt.edit.values import Share, write_shares
from recordfmt.edit.versions import latest_version
from recordfmt.format.entries import SHARD, ShardEntry
from recordfmt.format.manifest import Manifest
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.maintenance.progress import Progress, ProgressCounter
from recordfmt.storage import Location, StorageOptions
from recordfmt.table.files import SealedFile
from recordfmt.table.snapshot import Fragment, Snapshot
from recordfmt.table.transaction import Transaction
from recordfmt.writer.rolling_writer import RollingWriter

_SMALL_SHARE = 4  # a shard is small if this many would fit in one


def compact(
    path: Location,
    *,
    shard_size: int | str = "256MB",
    progress: Progress | None = None,
    storage_options: StorageOptions = None,
) -> Dataset:
    """Rewrite the shards that edits have changed, join small ones, and return the dataset at the new version.

    The rows, their order and their ids stay as they are, and read as fast as if they had never been edited. The old
    files stay for the earlier versions, until `rf.expire`. If there is nothing to do, no version is published.

    Args:
        path: The dataset's folder or URL.
        shard_size: A new shard's greatest size, as for `rf.Writer`. Neighbours below a quarter of it are joined.
        progress: A function to call from time to time with the bytes done and the bytes in all.
        storage_options: Credentials and settings of the store, if `path` is a URL.
    """
    size, folder = parse_size("shard_size", shard_size), latest_version(path, storage_options).folder
    with edit_job(folder, "compact") as job:
        groups = plan_compaction(job.base, size, edited_fragments(job.base))
        return dataset_of([Snapshot(folder, rewrite(job, groups, size, progress))])


def edited_fragments(snapshot: Snapshot) -> set[int]:
    """Return the numbers of the fragments whose rows are not simply their shard's records."""
    edited = {number for number, entry in enumerate(snapshot.manifest.shards) if entry.is_edited}
    return edited | patched_fragments(snapshot, snapshot.manifest.patches)


def patched_fragments(snapshot: Snapshot, patches: Iterable[ShardEntry]) -> set[int]:
    """Return the numbers of the fragments for whose records some of a version's patches have a value."""
    numbering, patched = snapshot.numbering, set[int]()
    for patch in patches:
        records = numbering.ids.invert(numbering.ids_in(patch))
        owners = np.searchsorted(numbering.record_starts, records[records != NOWHERE], side="right") - 1
        patched.update(np.unique(owners).tolist())
    return patched


def plan_compaction(snapshot: Snapshot, shard_size: int, required: Collection[int]) -> list[range]:
    """Return the runs of fragments to rewrite, by their numbers: the `required` ones, and small neighbours."""
    shards = snapshot.manifest.shards

    def may_join(number: int) -> bool:
        return number in required or shards[number].bytes * _SMALL_SHARE <= shard_size

    runs = (list(run) for is_chosen, run in itertools.groupby(range(len(shards)), may_join) if is_chosen)
    return [range(run[0], run[-1] + 1) for run in runs if len(run) > 1 or run[0] in required]


def fragment_bytes(entry: ShardEntry) -> int:
    """Return the size of a shard with its side files."""
    return sum(one.bytes for one in entry.with_sides())


def rewrite(job: EditJob, groups: list[range], shard_size: int, progress: Progress | None) -> Manifest:
    """Publish a version with new shards for some runs of fragments, which must cover all edits. Return its manifest."""
    draft, fragments = job.draft(), job.base.fragments()
    if not groups and not draft.patches:
        return job.base.manifest
    counter = ProgressCounter(progress, sum(fragment_bytes(draft.shards[n]) for group in groups for n in group))
    shards, done = list[ShardEntry](), 0
    for group in groups:
        shards += draft.shards[done : group.start]
        shards += _rewrite_group(job, fragments[group.start : group.stop], shard_size, counter)
        done = group.stop
    if sum(map(len, groups)) == len(fragments):  # so only the present settings say whether a value is chunked
        draft = dataclasses.replace(draft, chunks=draft.chunks or None)
    return job.publish(dataclasses.replace(draft, shards=(*shards, *draft.shards[done:]), patches=()), removes=False)


def _rewrite_group(job: EditJob, group: list[Fragment], shard_size: int, counter: ProgressCounter) -> list[ShardEntry]:
    transaction, entries, next_row = job.begin(), [], group[0].first_row

    def add_shard(sealed: SealedFile) -> None:
        nonlocal next_row
        rows = np.arange(next_row, next_row + sealed.trailer.rows)
        entries.append(job.with_ids(transaction.add_record_file(sealed, SHARD), job.base.numbering.row_ids(rows)))
        next_row += len(rows)

    copy_fragments(job.opened, group, transaction, add_shard, shard_size, counter)
    return entries


def copy_fragments(
    opened: OpenCatalog,
    fragments: list[Fragment],
    transaction: Transaction,
    on_sealed: Callable[[SealedFile], None],
    shard_size: int,
    counter: ProgressCounter,
) -> None:
    """Write the rows of some fragments into new shards, with the transaction's index and compression.

    Values are checked and copied, and compressed ones are compressed again, as the old dictionaries may hold pieces of
    rows that are gone. No image or list is decoded, and a chunked value, which needs no dictionary, keeps its chunks.
    """
    values = StoredValues(opened, opened.catalog.schema)
    with contextlib.closing(RollingWriter(transaction, transaction.settings, on_sealed, shard_size)) as output:
        for fragment in fragments:
            records = np.arange(fragment.entry.live_rows)
            write_shares(output, [Share(values, records, records + fragment.first_row)])
            counter.finish_file(fragment_bytes(fragment.entry))
        output.checkpoint()
