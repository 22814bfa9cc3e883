"""A job on a file system, which has locks, renames and appends."""

import contextlib
import itertools

from recordfmt.errors import LockedError, StorageError
from recordfmt.format.journal import JOURNAL, shard_line
from recordfmt.format.manifest import MANIFEST, ShardEntry
from recordfmt.storage import Folder, OutputFile
from recordfmt.table.files import read_manifest
from recordfmt.writer.job.base import Job


class LocalJob(Job):
    folder: Folder

    def __init__(self, folder: Folder) -> None:
        folder.make()
        self._lock = folder.lock()
        self._journal_file: OutputFile | None = None
        super().__init__(folder)

    def _open_journal(self) -> None:
        self.folder.remove_temporaries()
        self._journal_file = self.folder.create_temporary()
        self._note(self.journal.pack())
        self.folder.rename(self._journal_file.path.name, JOURNAL)
        self.folder.sync()
        own = (name for entry in self.journal.shards for name in entry.files())
        self._delete(self.journal.obsolete, {*self._listed, *own})

    def _note(self, line: bytes) -> None:
        assert self._journal_file is not None
        self._journal_file.write(line)
        self._journal_file.sync()

    def _add(self, entry: ShardEntry, renames: dict[str, str]) -> None:
        self._note(shard_line(entry))
        self.journal.shards.append(entry)
        for temporary, name in renames.items():
            self.folder.rename(temporary, name)
        self.folder.sync()

    def _free_name(self, stem: str, suffix: str, digest: str) -> str:
        names = (f"{stem}{f'-{attempt}' if attempt else ''}{suffix}" for attempt in itertools.count())
        listed = self._listed
        return next(name for name in names if (listed[name] == digest if name in listed else not self.folder.has(name)))

    def _replace_manifest(self, data: bytes, obsolete: list[ShardEntry]) -> None:
        now = read_manifest(self.folder)
        if (now and now.digest) != self._base_digest:  # the lock does not reach between machines on every file system
            raise LockedError(f"{self.folder} was changed during this job, in spite of its lock; nothing was published")
        self._check_present(map(self.folder.has, self._own_files()))
        temporary = self.folder.write_temporary(data)
        self._announce(data, obsolete)
        self.folder.rename(temporary, MANIFEST)

    def _tidy(self, obsolete: list[ShardEntry], spared: set[str]) -> None:
        self.folder.sync()
        self._delete(obsolete, spared)
        self.folder.remove(JOURNAL)
        self.folder.sync()

    def _delete(self, entries: list[ShardEntry], spared: set[str]) -> None:
        names = [name for entry in entries for name in entry.files() if name not in spared]
        for name in names:
            self.folder.remove(name)
        if names:
            self.folder.sync()

    def release(self) -> None:
        try:
            if self._journal_file is not None:
                file, self._journal_file = self._journal_file, None
                with contextlib.suppress(StorageError):  # the next job tidies up whatever this one cannot
                    file.close()
                    self.folder.remove_temporaries()
                    # With no manifest, the journal is what tells readers that the first job is unfinished.
                    if self.base and self.journal.is_empty:
                        self.folder.remove(JOURNAL)
        finally:
            self._lock.release()
