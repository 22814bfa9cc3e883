"""A dataset's folder at a URL, for writing: temporary files are local, and renaming one uploads it."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

from recordfmt.errors import DeniedError, LockedError, NotFoundError, StorageError, UnsupportedError
from recordfmt.storage.failures import attempt
from recordfmt.storage.files import OutputFile
from recordfmt.storage.folder import Folder
from recordfmt.storage.remote.folder import RemoteFolder
from recordfmt.storage.remote.store import Conflict, Version

_LARGEST_COPY = 5 << 30  # that S3 makes in one request


class StagedFolder(RemoteFolder):
    """Holds a lock on its local stage until `release`, so that the next job here can clear what a dead one left."""

    def __init__(self, folder: RemoteFolder) -> None:
        super().__init__(folder.store, folder.prefix)
        if self.store.is_read_only:
            raise DeniedError(f"cannot write to {self}, as a web server is only read; use s3://, gs:// or az://")
        self._versions: dict[str, Version | None] = {}  # of each file, when this job first read or last wrote it
        self._adopted: dict[str, tuple[Folder | RemoteFolder, str]] = {}
        self._stage = _stage_for(folder)
        try:
            self._lock = self._stage.lock()
        except LockedError:
            raise LockedError(f"another writer on this machine is at work on {self}; wait for it to end") from None
        self._stage.remove_temporaries()

    def read(self, name: str, most: int) -> bytes | None:
        try:
            reply = self.store.get(self.key(name), most=most)
        except NotFoundError:
            self._versions.setdefault(name, None)
            raise
        self._versions.setdefault(name, reply.version)
        return bytes(reply.data) if reply.size <= most else None

    def swap(self, name: str, data: bytes) -> None:
        """Replace a file that this job has read. Raises `Conflict` if another has written or deleted it since."""
        key = self.key(name)
        try:
            self._versions[name] = self.store.swap(key, data, self._versions[name])
        except Conflict:
            # If only the answer was lost, the retry met the write of the first try.
            with contextlib.suppress(NotFoundError):
                reply = self.store.get(key)
                if reply.data == data:
                    self._versions[name] = reply.version
                    return
            raise

    def check_conditions(self, name: str, data: bytes) -> None:
        """Write a file's own content over it on false conditions. Some stores ignore them, and answer all is well."""
        for false in (None, {"e_tag": f'"{"0" * 32}"', "version": "1"}):
            try:
                self._versions[name] = self.store.swap(self.key(name), data, false)
            except Conflict:
                continue
            raise UnsupportedError("it ignores the conditions If-None-Match or If-Match")

    def is_unchanged(self, name: str) -> bool:
        """Whether the file is as this job last saw it."""
        try:
            return self.store.head(self.key(name)).version == self._versions[name]
        except NotFoundError:
            return self._versions[name] is None

    def create_temporary(self) -> OutputFile:
        return self._stage.create_temporary()

    def adopt_temporary(self, source: Folder | RemoteFolder, name: str) -> str:
        """Stands for another folder's file, which passes through the stage only if it comes from another store."""
        if isinstance(source, RemoteFolder) and (
            source.store.identity != self.store.identity or source.open(name).size > _LARGEST_COPY
        ):
            return self._stage.adopt_temporary(source, name)
        temporary = os.urandom(8).hex()
        self._adopted[temporary] = source, name
        return temporary

    def rename(self, old: str, new: str) -> None:
        source, name = self._adopted.pop(old, (self._stage, old))
        if isinstance(source, RemoteFolder):
            self.store.copy(source.key(name), self.key(new))
        else:
            self.store.upload(self.key(new), source.path / name)
            self._stage.remove(old)

    def release(self) -> None:
        try:
            with contextlib.suppress(StorageError):
                self._stage.remove_temporaries()
        finally:
            self._lock.release()
        with contextlib.suppress(OSError):  # the next job is there already
            os.rmdir(self._stage.path)


def _stage_for(folder: RemoteFolder) -> Folder:
    user = os.getuid() if hasattr(os, "getuid") else 0
    # Not by credentials, which may be other ones by the time that a killed job is resumed.
    name = hashlib.sha256(f"{user} {folder.store.service} {folder}".encode()).hexdigest()[:16]
    path = Path(tempfile.gettempdir(), f"recordfmt-upload-{name}")
    with attempt("create the folder (see TMPDIR)", path):
        path.mkdir(0o700, exist_ok=True)
        if path.lstat().st_uid != user:
            raise DeniedError(f"cannot stage uploads in {path}, which is another user's; see TMPDIR")
    return Folder(path)
