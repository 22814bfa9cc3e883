"""A job in an object store, where conditional writes stand in for the lock."""

import contextlib
import functools
import os
import secrets

from recordfmt.errors import LockedError, NotFoundError, StorageError, UnfinishedError, UnsupportedError
from recordfmt.format.journal import JOURNAL, shard_line, writer_line
from recordfmt.format.manifest import MANIFEST, ShardEntry
from recordfmt.runtime.executor import gather
from recordfmt.runtime.serial import SerialExecutor
from recordfmt.storage import RemoteFolder
from recordfmt.storage.remote.staged import StagedFolder
from recordfmt.storage.remote.store import Conflict
from recordfmt.table.files import read_manifest
from recordfmt.writer.job.base import MODES, Job

_UPLOAD_BYTES = 1 << 20  # what an upload counts as for its lane, so that it gets a thread


class RemoteJob(Job):
    """Another job may be alive, so this one shares no file name with it, and deletes only after it has published."""

    folder: StagedFolder

    def __init__(self, folder: RemoteFolder) -> None:
        self._uploads, self._noted = SerialExecutor(), b""
        super().__init__(StagedFolder(folder))
        self._reusable = {(name.partition("-")[0], digest): name for name, digest in self._listed.items()}

    def refuse_to_discard(self) -> None:
        earlier = self.earlier
        if earlier is not None and earlier.kind in MODES and not self._earlier_was_published:
            raise UnfinishedError(
                f"{self.folder} holds an unfinished job (mode={earlier.kind!r}) with {earlier.rows:,} rows "
                "checkpointed, whose writer may still be at work; if it has stopped, open a writer there with "
                "resume=True to go on from them, or resume=False to discard them"
            )

    def _open_journal(self) -> None:
        try:
            self._note(self.journal.pack() + writer_line(os.urandom(16).hex()))
            self.folder.check_conditions(JOURNAL, self._noted)
        except UnsupportedError as error:
            if self.earlier is None:
                self.folder.remove(JOURNAL)
            raise UnsupportedError(
                f"cannot write to {self.folder} safely, as the store has no conditional writes: {error}; write to a "
                f"local folder and copy that, {MANIFEST} last"
            ) from None
        if not self.folder.is_unchanged(MANIFEST):  # another job ended between our reading the two files
            raise self._overtaken()

    def _note(self, line: bytes) -> None:
        try:
            self.folder.swap(JOURNAL, self._noted + line)
        except (Conflict, NotFoundError) as error:
            if isinstance(error, NotFoundError) and not self._noted and self.earlier is None:
                raise  # the bucket is missing
            raise self._overtaken() from None
        self._noted += line

    def _overtaken(self) -> LockedError:
        return LockedError(
            f"another writer has taken over {self.folder}, so this one published nothing; to write in parallel, give "
            "each writer a folder of its own and join them with rf.merge"
        )

    def _add(self, entry: ShardEntry, renames: dict[str, str]) -> None:
        self.settle()  # so that the local disk holds two shards at most
        self.journal.shards.append(entry)
        self._uploads.run(functools.partial(self._upload, entry, renames), _UPLOAD_BYTES)

    def _upload(self, entry: ShardEntry, renames: dict[str, str]) -> None:
        self._note(shard_line(entry))
        for temporary, name in reversed(renames.items()):  # the shard last, which makes the checkpoint
            self.folder.rename(temporary, name)

    def settle(self) -> None:
        self._uploads.wait()

    def _free_name(self, stem: str, suffix: str, digest: str) -> str:
        same = self._reusable.get((stem.partition("-")[0], digest), "")
        return same if same and "/" not in same else f"{stem[:14]}-{secrets.randbelow(10**12):012d}{suffix}"

    def _replace_manifest(self, data: bytes, obsolete: list[ShardEntry]) -> None:
        self.settle()
        self._check_present(gather(self.folder.has, self._own_files()))
        self._announce(data, obsolete)
        try:
            self.folder.swap(MANIFEST, data)
        except (Conflict, NotFoundError):
            now = read_manifest(self.folder)  # which may build on this one, if only the store's answer was lost
            if now and self.journal.shards and set(self.journal.shards) <= set(now.shards):
                raise LockedError(
                    f"another writer has changed {self.folder}, which now has this job's rows; do not write them again"
                ) from None
            raise self._overtaken() from None
        except StorageError as error:
            raise type(error)(
                f"{error}; the write may have arrived all the same, and a writer with resume=True finds that out"
            ) from None

    def _tidy(self, obsolete: list[ShardEntry], spared: set[str]) -> None:
        names = {name for entry in obsolete + self.journal.obsolete for name in entry.files()}
        gather(self.folder.remove, names - spared)
        self._remove_journal()

    def _remove_journal(self) -> None:
        if self.folder.is_unchanged(JOURNAL):
            self.folder.remove(JOURNAL)

    def release(self) -> None:
        try:
            self._uploads.stop()
            noted, self._noted = self._noted, b""
            if noted and self.journal.is_empty:
                with contextlib.suppress(StorageError):
                    self._remove_journal()
        finally:
            self.folder.release()
