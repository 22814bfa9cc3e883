"""A lock that dies with its process."""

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
    def __init__(self, path: Path) -> None:
        self._path = path
        with attempt("lock", path.parent):
            while not self._acquire():
                pass

    def _acquire(self) -> bool:
        """False if the last holder deleted the file between our opening and our locking it."""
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
    try:
        import fcntl
    except ImportError:
        windows.try_lock(descriptor)
    else:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


@contextlib.contextmanager
def exclusive(path: Path) -> Iterator[BinaryIO]:
    """Wait for a file that many processes update. Its lock is the kind that a forked child does not share."""
    with _one_thread, open(path, "r+b", buffering=0, opener=creating) as file:
        try:
            import fcntl
        except ImportError:
            windows.wait_for_lock(file.fileno())
        else:
            fcntl.lockf(file, fcntl.LOCK_EX)
        yield file


def creating(path: str, flags: int) -> int:
    """An opener, for a folder in which others may have left a link."""
    return os.open(path, flags | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0), 0o666)


_one_thread = threading.Lock()
_held: weakref.WeakSet[Lock] = weakref.WeakSet()


def _leave_to_parent() -> None:
    """A forked child shares the lock, and would hold it on after the writer's death."""
    global _one_thread
    _one_thread = threading.Lock()
    for lock in list(_held):
        lock._close()


on_fork(in_child=_leave_to_parent)
