"""The steps of a transaction, which are the same wherever the dataset lies."""

import dataclasses
import hashlib
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from pathlib import PurePosixPath
from typing import Self

from recordfmt.errors import CorruptError, ExistsError, NotFoundError, StorageError, UnfinishedError
from recordfmt.format.journal import Journal, publish_line
from recordfmt.format.manifest import MANIFEST, Manifest, ShardEntry
from recordfmt.format.shard import Trailer
from recordfmt.storage import Folder
from recordfmt.storage.remote.staged import StagedFolder
from recordfmt.table.files import IndexFile, read_journal
from recordfmt.table.retention import obsolete_entries
from recordfmt.table.snapshot import Fragment, Snapshot, checkpointed_snapshot, published_snapshot

MODES = ("create", "append", "overwrite")  # of a writer, whose jobs are the only ones that can be resumed
_SHARD_NAME = re.compile(r"[0-9]{5,}-[0-9a-f]{8}(-[0-9]+)?\.rec")


class Transaction(ABC):
    """One job's change of a dataset, from one snapshot to the next.

    A job takes these steps:

    1. `open_transaction` locks the dataset and reads what it holds.
    2. `begin` or `resume` stores the journal. Nothing may be written to the folder before that.
    3. `add_fragment` and `replace_index` record finished files in the journal and give them their names.
    4. `commit` replaces the manifest, which publishes the change, and deletes the files that became obsolete.
    5. `close` unlocks the dataset. Without a commit, the fragments stay as checkpoints for a later job to resume.

    Attributes:
        folder: The dataset's folder, in which the job makes its temporary files.
        base: The snapshot that was published when the transaction was opened, or None for a new dataset.
        unfinished: The journal that an earlier job left behind, if there is one.
    """

    _journal: Journal

    def __init__(self, folder: Folder | StagedFolder) -> None:
        self.folder = folder
        try:
            self.base = published_snapshot(folder)
            self._base_digest = self.base.manifest.digest if self.base else None
            self._kept_files = self.base.files_to_keep() if self.base else {}
            self.unfinished = read_journal(folder)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def resumable(self) -> Journal | None:
        """An earlier writer's journal, if it has rows to go on from. Other jobs are simply run again."""
        unfinished = self.unfinished
        if unfinished is not None and unfinished.kind in MODES and unfinished.rows:
            return unfinished
        return None

    @property
    def settings(self) -> Manifest:
        """The manifest that `commit` will publish, less its shards."""
        return self._journal.settings

    @property
    def rows(self) -> int:
        """The number of rows that the job has added, those from before a resume included."""
        return self._journal.rows

    def check_mode(self, mode: str) -> None:
        """Raise, or warn, if a writer's mode would hide rows that the folder holds."""
        if mode == "create" and self.base is not None:
            raise ExistsError(
                f"{self.folder} already holds a dataset of {self.base.manifest.rows:,} rows; "
                "mode='append' (--mode append) adds to it, and mode='overwrite' replaces it"
            )
        first_job_is_unfinished = self.unfinished is not None and self.unfinished.base is None
        if mode == "overwrite" or self.base is not None or first_job_is_unfinished:
            return
        if any(map(_SHARD_NAME.fullmatch, self.folder.names())):
            problem = f"{self.folder} has shards but no {MANIFEST}"
            advice = "`recordfmt repair` can make a dataset of them"
            if mode == "append":
                raise NotFoundError(f"{problem}, so an append would leave their rows out; {advice}")
            fate = "they stay, but are no part of the new dataset"
            warnings.warn(f"{problem}; {fate}. In a folder of their own, {advice}", RuntimeWarning, stacklevel=2)

    def refuse_to_discard(self) -> None:
        """Raise UnfinishedError if `begin` would discard an earlier writer's checkpoints."""
        unfinished = self.resumable
        if unfinished is not None and unfinished.shards and not self._unfinished_was_published:
            raise UnfinishedError(
                f"{self.folder} holds an unfinished job (mode={unfinished.kind!r}) with {unfinished.rows:,} rows "
                "checkpointed; open a writer there with resume=True to go on from them, or resume=False to discard them"
            )

    def begin(self, kind: str, settings: Manifest, keeps_base: bool) -> None:
        """Start a new job, and discard any unfinished one.

        Args:
            kind: A writer's mode, or "merge", "reindex" or "repair".
            settings: The manifest to publish. Its shards are ignored.
            keeps_base: Whether the base's fragments come before the job's own.
        """
        self._start(Journal(kind, self._base_digest, dataclasses.replace(settings, shards=()), keeps_base))

    def resume(self, settings: Manifest, rebuild_index: Callable[[Fragment], IndexFile]) -> None:
        """Go on with the `resumable` job from its last checkpoint.

        Args:
            settings: The manifest to publish, with no shards.
            rebuild_index: Builds a new index for a checkpoint whose own is missing or damaged.
        """
        unfinished = self.resumable
        assert unfinished is not None
        journal = Journal(unfinished.kind, self._base_digest, settings, unfinished.keeps_base, unfinished.earlier_rows)
        if self._unfinished_was_published:  # it ended between publishing and cleaning up, so the base has its rows
            journal.keeps_base, journal.earlier_rows = True, unfinished.rows
        elif unfinished.base != self._base_digest:
            raise UnfinishedError(
                f"cannot resume the job in {self.folder}, as the manifest it started from was replaced or deleted; "
                "`recordfmt repair` can save its shards, and resume=False starts afresh"
            )
        else:
            journal.shards = list(self._recover(checkpointed_snapshot(self.folder, unfinished), rebuild_index))
        self._start(journal)

    def add_fragment(self, shard_file: str, trailer: Trailer, index: IndexFile) -> None:
        """Make a checkpoint of a shard and its index, which are both synced under temporary names."""
        number = len(self._inherited_entries) + len(self._journal.shards)
        stem = f"{number:05d}-{trailer.id[:8]}"
        path, index_path = self._choose_name(stem, ".rec", trailer.id), self._choose_name(stem, ".db", index.sha256)
        entry = ShardEntry(path, trailer.id, trailer.rows, trailer.file_size, index_path, index.sha256, index.size)
        self._checkpoint(entry, {shard_file: path, index.name: index_path})

    def replace_index(self, entry: ShardEntry, index: IndexFile, old_is_intact: bool) -> ShardEntry:
        """Give one of the base's shards another index, and return the entry to pass to `commit`.

        An intact index may have readers, so it stays until the commit. A damaged one is overwritten at once.
        """
        name = entry.index_path
        if old_is_intact or "/" in name:
            name = self._choose_name(PurePosixPath(entry.path).stem, ".db", index.sha256)
        entry = entry._replace(index_path=name, index_sha256=index.sha256, index_bytes=index.size)
        self._checkpoint(entry, {index.name: name})
        return entry

    def wait_for_checkpoints(self) -> None:  # noqa: B027
        """Wait until every fragment that was added would survive a crash. On a file system it does at once."""

    def commit(self, entries: Iterable[ShardEntry] | None = None) -> None:
        """Publish the next snapshot, and delete the files that it makes obsolete.

        Args:
            entries: The new snapshot's fragments. By default they are any that the job keeps, and then its own.
        """
        if entries is None:
            entries = [*self._inherited_entries, *self._journal.shards]
        generation = self.base.manifest.generation + 1 if self.base else 1
        manifest = dataclasses.replace(self.settings, shards=tuple(entries), generation=generation)
        data = manifest.pack()
        committed = Snapshot(self.folder, dataclasses.replace(manifest, digest=hashlib.sha256(data).hexdigest()))
        obsolete = obsolete_entries(self.base.manifest.shards if self.base else (), [committed])
        self._replace_manifest(data, committed, obsolete)
        try:
            self._clean_up(committed, obsolete)
        except StorageError as error:
            failure = StorageError(f"{error}; the new rows are published already, so do not write them again")
            failure.errno = error.errno
            raise failure from error

    @abstractmethod
    def close(self) -> None:
        """End the transaction, committed or not, and unlock the dataset. Checkpoints stay."""

    @property
    def _unfinished_was_published(self) -> bool:
        """Whether the earlier job replaced the manifest, and only failed to clean up after that."""
        return self.unfinished is not None and self.base is not None and self.unfinished.published == self._base_digest

    @property
    def _inherited_entries(self) -> tuple[ShardEntry, ...]:
        """The entries of the base that come before the job's own."""
        return self.base.manifest.shards if self.base and self._journal.keeps_base else ()

    def _own_snapshot(self) -> Snapshot:
        """Return the fragments that this job has added so far."""
        manifest = dataclasses.replace(self.settings, shards=tuple(self._journal.shards), digest=None)
        return Snapshot(self.folder, manifest, is_published=False)

    def _live_snapshots(self) -> list[Snapshot]:
        """Return the snapshots whose files are needed until the commit."""
        own = self._own_snapshot()
        return [self.base, own] if self.base else [own]

    def _recover(self, checkpoints: Snapshot, rebuild_index: Callable[[Fragment], IndexFile]) -> Iterator[ShardEntry]:
        """Check an earlier job's checkpoints, mend their indexes, and yield their entries."""
        for fragment in checkpoints.fragments():
            entry = fragment.entry
            try:
                file, _, _ = fragment.open_shard()
                file.close()
                if fragment.index_problem():
                    index = rebuild_index(fragment)
                    self.folder.rename(index.name, entry.index_path)
                    entry = entry._replace(index_sha256=index.sha256, index_bytes=index.size)
            except CorruptError as error:
                raise CorruptError(
                    f"cannot resume: {error}; `recordfmt repair` can save the rest, and resume=False starts afresh",
                    shard=error.shard,
                ) from None
            yield entry

    def _start(self, journal: Journal) -> None:
        """Store the job's journal, which names as obsolete whatever it does not take over from an earlier job."""
        self._journal, unfinished = journal, self.unfinished
        # Under a manifest that the earlier job never saw, its files may be all that is left of a dataset.
        if unfinished is not None and (unfinished.base == self._base_digest or self._unfinished_was_published):
            journal.obsolete = obsolete_entries(unfinished.shards + unfinished.obsolete, self._live_snapshots())
        self._create_journal()

    def _check_own_files(self, have: Callable[[list[str]], Iterable[bool]]) -> None:
        """Raise NotFoundError if a file of this job is gone. `have` says of each name whether the folder has it."""
        names = list(self._own_snapshot().files())
        for name, is_there in zip(names, have(names), strict=True):
            if not is_there:
                raise NotFoundError(f"{self.folder.describe(name)} vanished during this job; nothing was published")

    def _journal_commit(self, committed: Snapshot, obsolete: list[ShardEntry]) -> None:
        """Record the manifest that is about to be published, so that after a crash the next job can tell if it was."""
        digest = committed.manifest.digest
        assert digest is not None
        self._journal.published = digest
        self._append_to_journal(publish_line(digest, obsolete))

    @abstractmethod
    def _create_journal(self) -> None:
        """Store the journal in place of any earlier one."""

    @abstractmethod
    def _append_to_journal(self, lines: bytes) -> None:
        """Add lines to the stored journal, durably."""

    @abstractmethod
    def _checkpoint(self, entry: ShardEntry, renames: dict[str, str]) -> None:
        """Record an entry in the journal, and then rename its files. `renames` maps temporary names to final ones."""

    @abstractmethod
    def _choose_name(self, stem: str, suffix: str, digest: str) -> str:
        """Return a name for a file with this digest: one that is free, or that the base has for the same content."""

    @abstractmethod
    def _replace_manifest(self, data: bytes, committed: Snapshot, obsolete: list[ShardEntry]) -> None:
        """Record the commit in the journal and put the manifest `data` in place, unless another job came between."""

    @abstractmethod
    def _clean_up(self, committed: Snapshot, obsolete: list[ShardEntry]) -> None:
        """Delete the obsolete files and then the journal, once the manifest is in place."""
