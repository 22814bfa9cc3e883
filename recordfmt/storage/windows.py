"""Windows replacements for the POSIX calls that storage needs."""

import errno
import os
import sys
import threading
import time
from pathlib import Path

_READ, _WRITE = 0x80000000, 0x40000000
_SHARE_ALL = 7
_CREATE_NEW, _OPEN_EXISTING = 1, 3
_seeking = threading.Lock()

if sys.platform == "win32":
    import ctypes
    import msvcrt
    from ctypes import wintypes

    _create_file = ctypes.WinDLL("kernel32", use_last_error=True).CreateFileW
    _create_file.restype = wintypes.HANDLE
    _create_file.argtypes = [
        wintypes.LPCWSTR,
        *[wintypes.DWORD] * 2,
        wintypes.LPVOID,
        *[wintypes.DWORD] * 2,
        wintypes.HANDLE,
    ]

    def open_shared(path: Path, flags: int) -> int:
        """Open a file to read, or create one to write, and return its descriptor.

        Unlike a file from `os.open`, it can be renamed or deleted while it is open.
        """
        access, creation = (_WRITE, _CREATE_NEW) if flags & os.O_CREAT else (_READ, _OPEN_EXISTING)
        handle = _create_file(str(path), access, _SHARE_ALL, None, creation, 0, None)
        if handle == wintypes.HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)  # in binary mode, as O_TEXT is not given


def pread(descriptor: int, size: int, offset: int) -> bytes:
    """Read at an offset, as `os.pread` does. It has to seek first, so only one thread reads at a time."""
    with _seeking:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)


def try_lock(descriptor: int) -> None:
    """Lock the first byte of a newly opened file until it is closed, or raise BlockingIOError as `flock` does."""
    import msvcrt

    try:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)  # type: ignore[attr-defined, unused-ignore]
    except OSError:  # for a valid descriptor, the only cause is another holder
        raise BlockingIOError(errno.EAGAIN, "the file is locked") from None


def wait_for_lock(descriptor: int) -> None:
    """Lock a newly opened file, waiting for as long as another process has it."""
    while True:
        try:
            return try_lock(descriptor)
        except BlockingIOError:
            time.sleep(0.001)
