"""A transaction on a file system, which has locks, renames and appends."""

import contextlib
import itertools

from recordfmt.errors import LockedError, StorageError
from recordfmt.format.journal import JOURNAL, shard_line
from recordfmt.format.manifest import MANIFEST, ShardEntry
from recordfmt.storage import Folder, OutputFile
from recordfmt.table.files import read_manifest
from recordfmt.table.retention import deletable_files
from recordfmt.table.snapshot import Snapshot
from recordfmt.table.transaction.base import Transaction


class LocalTransaction(Transaction):
    """A transaction that holds the folder's lock, so it may delete a discarded job's files as soon as it begins.

    The order of the syncs and renames here is what makes a dataset survive a power failure.
    """

    folder: Folder

    def __init__(self, folder: Folder) -> None:
        folder.make()
        self._lock = folder.lock()
        self._journal_file: OutputFile | None = None
        super().__init__(folder)

    def close(self) -> None:
        try:
            if self._journal_file is not None:
                file, self._journal_file = self._journal_file, None
                with contextlib.suppress(StorageError):  # the next job cleans up whatever this one cannot
                    file.close()
                    self.folder.remove_temporaries()
                    # With no manifest, the journal is what tells readers that the first job is unfinished.
                    if self.base and self._journal.is_empty:
                        self.folder.remove(JOURNAL)
        finally:
            self._lock.release()

    def _create_journal(self) -> None:
        self.folder.remove_temporaries()
        self._journal_file = self.folder.create_temporary()
        self._append_to_journal(self._journal.pack())
        self.folder.rename(self._journal_file.path.name, JOURNAL)
        self.folder.sync()
        self._delete(deletable_files(self._journal.obsolete, self._live_snapshots()))

    def _append_to_journal(self, lines: bytes) -> None:
        assert self._journal_file is not None
        self._journal_file.write(lines)
        self._journal_file.sync()

    def _checkpoint(self, entry: ShardEntry, renames: dict[str, str]) -> None:
        self._append_to_journal(shard_line(entry))
        self._journal.shards.append(entry)
        for temporary, name in renames.items():
            self.folder.rename(temporary, name)
        self.folder.sync()

    def _choose_name(self, stem: str, suffix: str, digest: str) -> str:
        name, attempts = f"{stem}{suffix}", itertools.count(1)
        while not self._may_write(name, digest):
            name = f"{stem}-{next(attempts)}{suffix}"
        return name

    def _may_write(self, name: str, digest: str) -> bool:
        """Return whether a file with this digest can be renamed to `name` with no other content lost."""
        if name in self._kept_files:
            return self._kept_files[name] == digest
        return not self.folder.has(name)

    def _replace_manifest(self, data: bytes, committed: Snapshot, obsolete: list[ShardEntry]) -> None:
        # The lock does not reach between machines on every file system, so look for signs of another job.
        current = read_manifest(self.folder)
        if (current.digest if current else None) != self._base_digest:
            raise LockedError(f"{self.folder} was changed during this job, in spite of its lock; nothing was published")
        self._check_own_files(lambda names: map(self.folder.has, names))
        temporary = self.folder.write_temporary(data)
        self._journal_commit(committed, obsolete)
        self.folder.rename(temporary, MANIFEST)

    def _clean_up(self, committed: Snapshot, obsolete: list[ShardEntry]) -> None:
        self.folder.sync()  # the new manifest must be durable before a file of the old one goes
        self._delete(deletable_files(obsolete, [committed]))
        self.folder.remove(JOURNAL)
        self.folder.sync()

    def _delete(self, names: list[str]) -> None:
        """Delete files durably."""
        for name in names:
            self.folder.remove(name)
        if names:
            self.folder.sync()
