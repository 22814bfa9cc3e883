"""A transaction on a file system, which has locks, renames and appends."""

import contextlib
import itertools

from recordfmt.errors import LockedError, StorageError
from recordfmt.format.entries import SHARD, ShardEntry
from recordfmt.format.history import MARKER, VERSIONS
from recordfmt.format.journal import JOURNAL, done_line, files_line, shard_line
from recordfmt.format.manifest import MANIFEST
from recordfmt.storage import Folder, OutputFile
from recordfmt.table.files import read_manifest_bytes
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
        self._waiting: dict[str, str] = {}  # the final name of each temporary file that the commit will rename
        self._is_done = False
        super().__init__(folder)

    def close(self) -> None:
        try:
            if self._journal_file is not None:
                file, self._journal_file = self._journal_file, None
                with contextlib.suppress(StorageError):  # the next job cleans up whatever this one cannot
                    file.close()
                    self.folder.remove_temporaries()
                    # With no manifest, the journal is what tells readers that the first job is unfinished.
                    if self.base and self._journal_is_idle and not self._is_done:
                        if self._must_stay_fenced:  # written anew, as its last line may be torn
                            self.folder.write(JOURNAL, self._journal.pack() + done_line())
                        else:
                            self.folder.remove(JOURNAL)
        finally:
            self._lock.release()

    def _create_journal(self) -> None:
        self.folder.remove_temporaries()
        self._journal_file = self.folder.create_temporary()
        self._append_to_journal(self._journal.pack())
        self.folder.rename(self._journal_file.path.name, JOURNAL)
        self.folder.sync()
        self._delete(deletable_files(self._discarded_files, self._live_snapshots(), self.history))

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

    def _add_files(self, renames: dict[str, str]) -> None:
        self._waiting |= renames
        self._added_files += renames

    def _choose_name(self, stem: str, suffix: str, digest: str) -> str:
        name, attempts = f"{stem}{suffix}", itertools.count(1)
        while not self._may_write(name, digest):
            name = f"{stem}-{next(attempts)}{suffix}"
        self._kept_files[name] = digest  # the file may not be there before the commit
        return name

    def _may_write(self, name: str, digest: str) -> bool:
        """Return whether a file with this digest can be renamed to `name` with no other content lost."""
        if name in self._kept_files:
            return self._kept_files[name] == digest
        return not self.folder.has(name)

    def _replace_manifest(self, data: bytes, committed: Snapshot, obsolete: list[ShardEntry]) -> None:
        # The lock does not reach between machines on every file system, so look for signs of another job.
        if read_manifest_bytes(self.folder) != self._base_bytes:
            raise LockedError(f"{self.folder} was changed during this job, in spite of its lock; nothing was published")
        self._check_own_files(lambda names: map(self.folder.has, names))
        temporary = self.folder.write_temporary(data)
        history_files = self._history_files(keeps_base=True)
        self._store_history(history_files)
        names = list(self._waiting.values())
        if MARKER in history_files and any(name.endswith(SHARD) for name in names):
            self.folder.sync()  # without the marker, release 1's repair would take both old and new shards for rows
        self._journal.files += names
        self._journal_commit(committed, obsolete, files_line(names))
        for waiting, name in self._waiting.items():
            self.folder.rename(waiting, name)
        if names or history_files:
            self.folder.sync()
        self.folder.rename(temporary, MANIFEST)

    def _store_history(self, files: dict[str, bytes]) -> None:
        """Write the files. The marker and a new `versions/` are durable only with the next sync of the folder."""
        if files:
            versions = self.folder.child(VERSIONS)
            versions.make(is_durable=False)
            for name, data in files.items():  # temporary files all lie in the dataset's own folder
                self.folder.rename(self.folder.write_temporary(data), name)
            versions.sync()

    def _clean_up(self, latest: Snapshot, candidates: list[str]) -> None:
        self.folder.sync()  # the new manifest must be durable before a file of the old one goes
        self._delete(deletable_files(candidates, [latest], self.history))
        self._is_done = True
        if not self._must_stay_fenced:
            self.folder.remove(JOURNAL)
            self.folder.sync()
        elif self._adds_rows:  # or after a power failure, another job's `resume=True` would skip rows
            self._append_to_journal(done_line())
        else:
            assert self._journal_file is not None
            self._journal_file.write(done_line())

    def _delete(self, names: list[str]) -> None:
        """Delete files durably: earlier manifests first, so that none is ever left without its files."""
        manifests = [name for name in names if name.startswith(f"{VERSIONS}/")]
        others = [name for name in names if not name.startswith(f"{VERSIONS}/")]
        for group, holder in ((manifests, self.folder.child(VERSIONS)), (others, self.folder)):
            for name in group:
                self.folder.remove(name)
            if group and holder.exists():
                holder.sync()
