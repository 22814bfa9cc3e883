"""File locks between processes. The system releases them when their process dies, so none is ever stale."""

import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from recordfmt.errors import LockedError
from recordfmt.runtime.forks import on_fork
from recordfmt.storage import windows
from recordfmt.storage.failures import attempt


class Lock:
    """A writer's exclusive lock on a folder, taken on a lock file within it and held until `release`.

    Creating one never waits: it raises LockedError if another writer has the lock.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with attempt("lock", path.parent):
            while not self._acquire():
                pass

    def _acquire(self) -> bool:
        """Open and lock the file. Return False if its last holder deleted it between those two steps."""
        descriptor, held = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666), False
        self._close = weakref.finalize(self, os.close, descriptor)
        try:
            _held.add(self)
            _try_lock(descriptor)
            with contextlib.suppress(FileNotFoundError):
                held = os.path.samestat(os.fstat(descriptor), os.stat(self._path))
        except BlockingIOError:
            raise LockedError(
                f"another writer holds the lock on {self._path.parent}; wait for it to end, or give each writer a "
                "folder of its own and join them with rf.merge"
            ) from None
        finally:
            if not held:
                self._close()
        return held

    def release(self) -> None:
        """Delete the lock file and give the lock up. A second call does nothing."""
        if self._close.alive:
            try:
                with contextlib.suppress(OSError):  # a file left behind blocks nobody
                    os.unlink(self._path)
            finally:
                self._close()
            if sys.platform == "win32":  # which deletes a file only once nobody has it open
                with contextlib.suppress(OSError):
                    os.unlink(self._path)


def _try_lock(descriptor: int) -> None:
    """Lock an open file, or raise BlockingIOError if it is locked already."""
    try:
        import fcntl
    except ImportError:
        windows.try_lock(descriptor)
    else:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextlib.contextmanager
def open_locked(path: Path) -> Iterator[BinaryIO]:
    """Open a file that many processes update, and wait for exclusive use of it until the block ends.

    It uses `lockf`, which a forked child does not inherit. That does not keep threads apart, so a mutex does.
    """
    with _mutex, open(path, "r+b", buffering=0, opener=no_follow_opener) as file:
        try:
            import fcntl
        except ImportError:
            windows.wait_for_lock(file.fileno())
        else:
            fcntl.lockf(file, fcntl.LOCK_EX)
        yield file


def no_follow_opener(path: str, flags: int) -> int:
    """Open or create a file for `open(opener=...)`, refusing a link, which another user may have put there."""
    return os.open(path, flags | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)


_mutex = threading.Lock()
_held: weakref.WeakSet[Lock] = weakref.WeakSet()


def _leave_to_parent() -> None:
    """Close a forked child's copies of the lock files, or it would keep them locked after the writer's death."""
    global _mutex
    _mutex = threading.Lock()
    for lock in list(_held):
        lock._close()


on_fork(in_child=_leave_to_parent)
