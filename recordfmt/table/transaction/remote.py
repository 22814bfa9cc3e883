"""A transaction in an object store, where conditional writes stand in for the lock."""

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
from recordfmt.table.retention import deletable_files
from recordfmt.table.snapshot import Snapshot
from recordfmt.table.transaction.base import MODES, Transaction

_UPLOAD_BYTES = 1 << 20  # the size that the serial executor is told an upload has, so that it uses its thread
_STEM_LENGTH = len("00000-3f9a1c27")


class RemoteTransaction(Transaction):
    """A transaction that cannot lock out other machines.

    An earlier job may still be alive, so this one shares no new file name with it, and deletes nothing before its own
    commit. Fragments are uploaded in the background while the caller fills the next.
    """

    folder: StagedFolder

    def __init__(self, folder: RemoteFolder) -> None:
        self._uploads = SerialExecutor()
        self._stored_journal = b""  # an object cannot be appended to, so all of it is written each time
        super().__init__(StagedFolder(folder))
        self._reusable_names = {(_shard_number(name), digest): name for name, digest in self._kept_files.items()}

    def refuse_to_discard(self) -> None:
        """Raise UnfinishedError if an earlier writer has a journal, even with no checkpoint, as it may be alive."""
        unfinished = self.unfinished
        if unfinished is not None and unfinished.kind in MODES and not self._unfinished_was_published:
            raise UnfinishedError(
                f"{self.folder} holds an unfinished job (mode={unfinished.kind!r}) with {unfinished.rows:,} rows "
                "checkpointed, whose writer may still be at work; if it has stopped, open a writer there with "
                "resume=True to go on from them, or resume=False to discard them"
            )

    def wait_for_checkpoints(self) -> None:
        self._uploads.wait()

    def close(self) -> None:
        try:
            self._uploads.stop()
            stored, self._stored_journal = self._stored_journal, b""
            if stored and self._journal.is_empty:
                with contextlib.suppress(StorageError):
                    self._remove_journal()
        finally:
            self.folder.release()

    def _create_journal(self) -> None:
        try:
            # The random line makes the journal differ from any earlier one, whose writer then fails at its next write.
            self._append_to_journal(self._journal.pack() + writer_line(os.urandom(16).hex()))
            self.folder.check_conditions(JOURNAL, self._stored_journal)
        except UnsupportedError as error:
            if self.unfinished is None:
                self.folder.remove(JOURNAL)
            raise UnsupportedError(
                f"cannot write to {self.folder} safely, as the store has no conditional writes: {error}; write to a "
                f"local folder and copy that, {MANIFEST} last"
            ) from None
        if not self.folder.is_unchanged(MANIFEST):  # another job ended between our reading the two files
            raise self._overtaken_error()

    def _append_to_journal(self, lines: bytes) -> None:
        try:
            self.folder.swap(JOURNAL, self._stored_journal + lines)
        except (Conflict, NotFoundError) as error:
            if isinstance(error, NotFoundError) and not self._stored_journal and self.unfinished is None:
                raise  # the bucket is missing
            raise self._overtaken_error() from None
        self._stored_journal += lines

    def _remove_journal(self) -> None:
        """Delete the journal, unless another job has replaced it with its own."""
        if self.folder.is_unchanged(JOURNAL):
            self.folder.remove(JOURNAL)

    def _checkpoint(self, entry: ShardEntry, renames: dict[str, str]) -> None:
        self.wait_for_checkpoints()  # so that the local disk holds two shards at most
        self._journal.shards.append(entry)
        self._uploads.run(functools.partial(self._upload, entry, renames), _UPLOAD_BYTES)

    def _upload(self, entry: ShardEntry, renames: dict[str, str]) -> None:
        """Record an entry in the journal and upload its files: the shard last, as that makes the checkpoint."""
        self._append_to_journal(shard_line(entry))
        for temporary, name in reversed(renames.items()):
            self.folder.rename(temporary, name)

    def _choose_name(self, stem: str, suffix: str, digest: str) -> str:
        name = self._reusable_names.get((_shard_number(stem), digest))
        if name is not None and "/" not in name:
            return name
        return f"{stem[:_STEM_LENGTH]}-{secrets.randbelow(10**12):012d}{suffix}"

    def _replace_manifest(self, data: bytes, committed: Snapshot, obsolete: list[ShardEntry]) -> None:
        self.wait_for_checkpoints()
        self._check_own_files(lambda names: gather(self.folder.has, names))
        self._journal_commit(committed, obsolete)
        try:
            self.folder.swap(MANIFEST, data)
        except (Conflict, NotFoundError):
            current = read_manifest(self.folder)  # which may build on this one, if only the store's answer was lost
            if current and self._journal.shards and set(self._journal.shards) <= set(current.shards):
                raise LockedError(
                    f"another writer has changed {self.folder}, which now has this job's rows; do not write them again"
                ) from None
            raise self._overtaken_error() from None
        except StorageError as error:
            raise type(error)(
                f"{error}; the write may have arrived all the same, and a writer with resume=True finds that out"
            ) from None

    def _clean_up(self, committed: Snapshot, obsolete: list[ShardEntry]) -> None:
        gather(self.folder.remove, deletable_files(obsolete + self._journal.obsolete, [committed]))
        self._remove_journal()

    def _overtaken_error(self) -> LockedError:
        return LockedError(
            f"another writer has taken over {self.folder}, so this one published nothing; to write in parallel, give "
            "each writer a folder of its own and join them with rf.merge"
        )


def _shard_number(name: str) -> str:
    """Return the digits that a file's name starts with, as in "00003" of "00003-3f9a1c27.rec"."""
    return name.partition("-")[0]
