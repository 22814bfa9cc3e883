"""What stands in for POSIX calls on Windows."""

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
        """To read, or to write a new file. Unlike after os.open, it can be renamed or deleted while it is open."""
        access, creation = (_WRITE, _CREATE_NEW) if flags & os.O_CREAT else (_READ, _OPEN_EXISTING)
        handle = _create_file(str(path), access, _SHARE_ALL, None, creation, 0, None)
        if handle == wintypes.HANDLE(-1).value:
            raise ctypes.WinError(ctypes.get_last_error())
        return msvcrt.open_osfhandle(handle, os.O_NOINHERIT)  # in binary mode, as O_TEXT is not given


def pread(descriptor: int, size: int, offset: int) -> bytes:
    with _seeking:
        os.lseek(descriptor, offset, os.SEEK_SET)
        return os.read(descriptor, size)


def try_lock(descriptor: int) -> None:
    """Lock the first byte of a file just opened, until it is closed. Raises BlockingIOError as flock does."""
    import msvcrt

    try:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)  # type: ignore[attr-defined, unused-ignore]
    except OSError:  # with such a descriptor, it has no other cause
        raise BlockingIOError(errno.EAGAIN, "the file is locked") from None


def wait_for_lock(descriptor: int) -> None:
    while True:
        try:
            return try_lock(descriptor)
        except BlockingIOError:
            time.sleep(0.001)
