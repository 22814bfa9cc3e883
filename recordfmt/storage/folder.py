"""A dataset's folder on a local or mounted file system."""

import contextlib
import errno
import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from recordfmt.errors import NotFoundError, StorageError
from recordfmt.storage.failures import attempt
from recordfmt.storage.files import FailingFile, InputFile, OutputFile, sync_descriptor
from recordfmt.storage.lock import Lock

if TYPE_CHECKING:
    from recordfmt.storage.remote.folder import RemoteFolder

_TEMPORARY = re.compile(r"\.recordfmt-[0-9a-f]{16}\.tmp")
_NO_LINKS = (errno.EXDEV, errno.EPERM, errno.EMLINK, errno.ENOTSUP, errno.ENOSYS, errno.EACCES, errno.EINVAL)


@dataclass(frozen=True)
class Folder:
    path: Path

    def __str__(self) -> str:
        return str(self.path)

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def parent(self) -> "Folder":
        return Folder(self.path.parent)

    def child(self, name: str) -> "Folder":
        return Folder(self.path / name)

    def describe(self, name: str) -> str:
        return str(self.path / name)

    def exists(self) -> bool:
        with attempt("look for", self.path):
            try:
                return stat.S_ISDIR(os.stat(self.path).st_mode)
            except (FileNotFoundError, NotADirectoryError):
                return False

    def has(self, name: str) -> bool:
        with attempt("look for", self.path / name):
            try:
                os.lstat(self.path / name)
            except (FileNotFoundError, NotADirectoryError):
                return False
        return True

    def names(self) -> list[str]:
        with attempt("list", self.path):
            return sorted(os.listdir(self.path))

    def read(self, name: str, most: int) -> bytes | None:
        """The whole file, or None if it has more than `most` bytes."""
        try:
            file = self.open(name)
        except StorageError as error:
            raise NotFoundError(str(error)) if error.errno == errno.ENOTDIR else error from None
        with file:
            return file.read(0, file.size) if file.size <= most else None

    def open(self, name: str) -> InputFile:
        return InputFile(self.path / name)

    def open_failing(self, name: str) -> FailingFile:
        return FailingFile(self.path / name)

    open_whole = open_failing

    def readahead(self, name: str, *ranges: tuple[int, int]) -> None:
        """Have the system start reading at these offsets and sizes. Only a hint: the read reports any failure."""
        if hasattr(os, "posix_fadvise"):
            with contextlib.suppress(OSError, OverflowError):
                descriptor = os.open(os.path.join(self.path, name), os.O_RDONLY | os.O_NONBLOCK)
                try:
                    for offset, size in ranges:
                        os.posix_fadvise(descriptor, offset, size, os.POSIX_FADV_WILLNEED)
                finally:
                    os.close(descriptor)

    def make(self) -> None:
        """Create the folder and any above it, durably."""
        if not self.exists():
            self.parent.make()
            with attempt("create the folder", self.path):
                os.makedirs(self.path, exist_ok=True)
            self.parent.sync()

    def lock(self) -> Lock:
        return Lock(self.path / ".lock")

    def create_temporary(self) -> OutputFile:
        return OutputFile(self.path / _temporary_name())

    def write_temporary(self, data: bytes) -> str:
        """The name of a new, synced file."""
        with self.create_temporary() as file:
            file.write(data)
            file.sync()
        return file.path.name

    def write(self, name: str, data: bytes) -> None:
        self.rename(self.write_temporary(data), name)
        self.sync()

    def adopt_temporary(self, source: "Folder | RemoteFolder", name: str) -> str:
        """The name of a new, synced file with another folder's content: a hard link if possible, else a copy."""
        if isinstance(source, Folder) and (linked := self._link(source.path / name)):
            return linked
        with source.open(name) as original, self.create_temporary() as copy:
            for chunk in original.chunks():
                copy.write(chunk)
            copy.sync()
        return copy.path.name

    def _link(self, original: Path) -> str | None:
        temporary = _temporary_name()
        with attempt("link", original):
            try:
                os.link(os.path.realpath(original), self.path / temporary)
            except OSError as error:
                if error.errno not in _NO_LINKS:
                    raise
                return None
        _sync(self.path / temporary)
        return temporary

    def remove_temporaries(self) -> None:
        for name in filter(_TEMPORARY.fullmatch, self.names()):
            self.remove(name)

    def rename(self, old: str, new: str) -> None:
        with attempt("rename a file to", self.path / new):
            os.replace(self.path / old, self.path / new)

    def remove(self, name: str) -> None:
        with attempt("delete", self.path / name):
            if self.has(name):
                os.unlink(self.path / name)

    def sync(self) -> None:
        """Make the folder's renames and deletions durable."""
        _sync(self.path)


def _temporary_name() -> str:
    return f".recordfmt-{os.urandom(8).hex()}.tmp"


def _sync(path: Path) -> None:
    if not hasattr(os, "O_DIRECTORY"):  # Windows syncs no folder, and no file that is open only to read
        return
    with attempt("sync", path):
        descriptor = os.open(path, os.O_RDONLY)
        try:
            sync_descriptor(descriptor)
        finally:
            os.close(descriptor)
