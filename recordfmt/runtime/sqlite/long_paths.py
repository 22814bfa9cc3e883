"""Short names for files whose paths are too long for SQLite, which takes 512 bytes after it resolves symbolic links."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

_LONGEST_PATH = 500  # in bytes, which leaves room for the ending "-journal"
_LONGEST_FOLDER = 450  # and for the names of temporary files
_SYSTEM_FOLDERS = ("/var/tmp", "/tmp")  # which SQLite itself falls back on


def is_too_long(path: Path | str, longest: int = _LONGEST_PATH) -> bool:
    """Return whether SQLite cannot open a file by this path. On Windows it takes any path that the system does."""
    return sys.platform != "win32" and len(os.fsencode(os.path.realpath(path))) > longest


def is_too_deep(folder: str) -> bool:
    """Return whether SQLite cannot make its temporary files in a folder."""
    return is_too_long(folder, _LONGEST_FOLDER)


def short_folder() -> str:
    """Return the folder for temporary files, or the system's own if the path of that one is too long."""
    folders = (tempfile.gettempdir(), *_SYSTEM_FOLDERS)
    return next((one for one in folders if not is_too_deep(one) and os.access(one, os.W_OK | os.X_OK)), folders[0])


@contextlib.contextmanager
def short_path() -> Iterator[Path]:
    """Provide an unused path that SQLite can open, and remove the file there afterwards."""
    with tempfile.TemporaryDirectory(prefix="recordfmt-", dir=short_folder()) as folder:
        yield Path(folder, "short.db")


@contextlib.contextmanager
def short_name_for(path: Path | str) -> Iterator[Path]:
    """Provide a short path with a file's content. A connection that has opened it can go on reading afterwards."""
    with short_path() as short:
        try:
            os.link(os.path.realpath(path), short)
        except OSError:  # it is on another file system, or another user's
            shutil.copyfile(path, short)
        yield short
