"""The transaction of an edit: the latest version to start from, the files that it adds, and the next manifest."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterator

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.errors import NotFoundError
from recordfmt.format.entries import ROW_SETS, FileLayout, ShardEntry, StoredRowSet
from recordfmt.format.history import History
from recordfmt.format.manifest import MANIFEST, Manifest
from recordfmt.format.row_sets import checksum_of, pack_row_set
from recordfmt.kernel.contract import Integers
from recordfmt.storage import AnyFolder
from recordfmt.table.catalog import Catalog
from recordfmt.table.history import new_history
from recordfmt.table.snapshot import Snapshot
from recordfmt.table.stamping import with_stamp
from recordfmt.table.transaction import Transaction, open_transaction
from recordfmt.writer.fragment_writer import summarise_index

_OWN_FILE = ""  # stands for the name of the job's file of row sets, which depends on all of them


@contextlib.contextmanager
def edit_job(folder: AnyFolder, operation: str) -> Iterator["EditJob"]:
    """Lock a dataset for the length of a `with` block. Unless the block publishes, the dataset stays as it is."""
    gone = NotFoundError(f"{folder} was moved or deleted after it was opened")
    if not folder.has(MANIFEST):  # a transaction would create the folder
        raise gone
    with open_transaction(folder) as transaction:
        if transaction.base is None:
            raise gone
        transaction.refuse_to_discard()
        yield EditJob(transaction, folder, operation)


class EditJob:
    """One job on a dataset that has a history, or gets one if the job changes anything.

    Attributes:
        base: The latest version. Its manifest has a stamp and ids.
        history: The versions and tags up to that.
        had_history: Whether the dataset had a history before this job.
    """

    def __init__(self, transaction: Transaction, folder: AnyFolder, operation: str) -> None:
        self.had_history = transaction.history is not None
        assert transaction.base is not None
        latest = transaction.base.manifest
        self._transaction, self.operation, self._has_begun = transaction, operation, False
        self.history = transaction.history or new_history(folder, latest)
        self.base = Snapshot(folder, with_stamp(latest, self.history))
        self._row_sets: dict[bytes, StoredRowSet] = {}
        self._row_set_bytes = 0

    @functools.cached_property
    def opened(self) -> OpenCatalog:
        """The latest version, to be read. No memory map is used, as a failing disk would kill the job through one."""
        return OpenCatalog(Catalog([self.base]), mmap=False)

    def begin(self) -> Transaction:
        """Return the transaction, ready for files. Until the first call, the job has written nothing."""
        if not self._has_begun:
            self._has_begun = True
            if not self.had_history:
                self._transaction.start_history(self.history)
            self._transaction.begin(self.operation, self.base.manifest, keeps_base=True)
        return self._transaction

    def draft(self) -> Manifest:
        """Return the latest manifest with each file's layout spelled out, so that its own fields can be changed."""
        manifest = self.base.manifest
        return _with_layouts(manifest, None, manifest.layout)

    def row_set(self, rows: Integers) -> StoredRowSet:
        """Return a set of rows for an entry of the next manifest. It is stored when that is published."""
        data = pack_row_set(rows)
        if data not in self._row_sets:
            self._row_sets[data] = StoredRowSet(_OWN_FILE, self._row_set_bytes, len(data), checksum_of(data), len(rows))
            self._row_set_bytes += len(data)
        return self._row_sets[data]

    def with_ids(self, entry: ShardEntry, ids: Integers) -> ShardEntry:
        """Return the entry of a new shard or patch, with the rising ids of its records."""
        first, last = int(ids[0]), int(ids[-1])
        listed = None if last - first + 1 == len(ids) else self.row_set(ids)
        return entry._replace(first_id=first, last_id=last, ids=listed)

    def publish(self, draft: Manifest, removes: bool) -> Manifest:
        """Publish the next version, and return its manifest.

        Args:
            draft: Its content. Files that no longer hold anything are left out.
            removes: Whether it lacks any row or value of the latest version. `purge` goes by this.
        """
        transaction = self.begin()
        manifest = _with_layouts(_without_unused_files(draft), draft.layout, None)
        if self._row_sets and _OWN_FILE in manifest.files():  # not if all were of shards that have no row left
            manifest = _with_row_set_file(manifest, transaction.add_file(b"".join(self._row_sets), ROW_SETS))
        return transaction.commit(manifest, removes, summarise_index)

    def publish_history(self, history: History, given_up: list[str]) -> None:
        """Store other tags or kept versions, and delete those of the files `given_up` that no kept version lists."""
        self.begin().commit_history(history, given_up)

    def delete_leftovers(self) -> None:
        """End a job that changes nothing by deleting what an unfinished one has left. This starts no history."""
        if self._transaction.unfinished is not None:
            self._transaction.begin(self.operation, self.base.manifest, keeps_base=True)
            self._transaction.commit_history(self._transaction.history, [])


def _with_layouts(manifest: Manifest, old: FileLayout | None, new: FileLayout | None) -> Manifest:
    """Return the manifest with one layout in place of another, in every entry."""

    def changed(entry: ShardEntry) -> ShardEntry:
        entry = entry._replace(layout=new) if entry.layout is old or entry.layout == old else entry
        return entry._replace(sides=tuple(map(changed, entry.sides))) if entry.sides else entry

    shards, patches = (tuple(map(changed, entries)) for entries in (manifest.shards, manifest.patches))
    return dataclasses.replace(manifest, shards=shards, patches=patches)


def _without_unused_files(draft: Manifest) -> Manifest:
    """Leave out shards with no row left, and side files and patches whose fields were all dropped or replaced."""

    def fields_of(entry: ShardEntry) -> tuple[int, ...]:
        return (entry.layout or draft.layout).field_ids

    def with_used_sides(shard: ShardEntry) -> ShardEntry:
        holders = {field_id: number for number, side in enumerate(shard.sides) for field_id in fields_of(side)}
        used = sorted({holders[field_id] for field_id in draft.field_ids if field_id in holders})
        return shard._replace(sides=tuple(shard.sides[number] for number in used))

    shards = tuple(with_used_sides(shard) if shard.sides else shard for shard in draft.shards if shard.live_rows)
    patches = tuple(patch for patch in draft.patches if fields_of(patch)[0] in draft.field_ids)
    return dataclasses.replace(draft, shards=shards, patches=patches)


def _with_row_set_file(manifest: Manifest, name: str) -> Manifest:
    """Return the manifest with the name of the file that holds the job's own sets of rows."""

    def named(row_set: StoredRowSet | None) -> StoredRowSet | None:
        return row_set._replace(path=name) if row_set and row_set.path == _OWN_FILE else row_set

    def changed(entry: ShardEntry) -> ShardEntry:
        return (
            entry._replace(ids=named(entry.ids), deleted=named(entry.deleted)) if entry.ids or entry.deleted else entry
        )

    shards, patches = (tuple(map(changed, entries)) for entries in (manifest.shards, manifest.patches))
    return dataclasses.replace(manifest, shards=shards, patches=patches)
