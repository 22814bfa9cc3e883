"""The folder in TMPDIR that holds a conversion's downloads and unpacked archives."""

import errno
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from recordfmt.errors import DeniedError, Error, StorageError
from recordfmt.storage import AnyFolder, Folder
from recordfmt.storage.failures import attempt
from recordfmt.storage.lock import Lock

_MORE_ROOM = "set TMPDIR to a folder on a larger disk"


class Scratch:
    """One conversion's scratch folder, which is made when it is first needed.

    Its name follows from the destination, so a later run finds the downloads that a failed one has kept, and clears
    what a killed one has left. A dry run, which has no destination, gets a folder of its own.
    """

    def __init__(self, destination: AnyFolder | None) -> None:
        self._destination = destination
        self._lock: Lock | None = None

    @cached_property
    def path(self) -> Path:
        """The folder, which only this user can enter."""
        user = os.getuid() if hasattr(os, "getuid") else 0
        name = short_hash(f"{user} {self._destination or os.urandom(16).hex()}")
        path = Path(tempfile.gettempdir()).resolve() / f"recordfmt-sources-{name}"
        with attempt("create the folder (see TMPDIR)", path):
            path.mkdir(0o700, exist_ok=True)
            if path.lstat().st_uid != user:
                raise DeniedError(f"cannot keep sources in {path}, which is another user's; see TMPDIR")
        self._lock = Folder(path).lock()
        shutil.rmtree(path / "work", ignore_errors=True)
        return path

    @property
    def downloads(self) -> Path:
        """The folder of the complete downloads, which outlasts a failure."""
        return self.path / "downloads"

    def new_folder(self) -> Path:
        """Make an empty folder that lasts for this run, and whose name is the same in each run."""
        work = self.path / "work"
        work.mkdir(exist_ok=True)
        folder = work / str(len(os.listdir(work)))
        folder.mkdir()
        return folder

    def check_room(self, size: int, source: object) -> None:
        """Raise `StorageError` unless the disk has room for `size` more bytes of a source."""
        free = shutil.disk_usage(self.path).free
        if size > free:
            raise StorageError(
                f"{source} needs {size:,} bytes in {self.path.parent}, where {free:,} are free; {_MORE_ROOM}"
            )

    @contextmanager
    def writing(self, source: object) -> Iterator[None]:
        """Turn a failure to write a source's files, inside the `with` block, into a `StorageError`."""
        try:
            yield
        except Error:
            raise
        except OSError as error:
            advice = f"; {_MORE_ROOM}" if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
            cause = error.strerror or type(error).__name__
            raise StorageError(f"cannot put {source} in {tempfile.gettempdir()}: {cause}{advice}") from None

    def close(self, keep_downloads: bool) -> Path | None:
        """Remove the folder, or all but its downloads. Return it if it stays."""
        if self._lock is None:
            return None
        stays = keep_downloads and any(files for _, _, files in os.walk(self.downloads))
        shutil.rmtree(self.path / "work" if stays else self.path, ignore_errors=True)
        self._lock.release()
        if not stays:  # Windows deletes the lock file, and so its folder, only now
            shutil.rmtree(self.path, ignore_errors=True)
        return self.path if stays else None


def short_hash(text: str) -> str:
    """Return a name for a file or folder that stands for a text."""
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
