"""Readahead: asking the system to start reading bytes from disk before they are needed, so that reads overlap."""

import ctypes
import functools
import mmap
import os

_MAX_BYTES = 1 << 20  # of one record: for the rest, the system's own sequential readahead is right


def readahead_memory(address: int, size: int) -> None:
    """Request readahead for part of a memory map, where the system has `MADV_WILLNEED`."""
    if size > 0 and hasattr(mmap, "MADV_WILLNEED"):
        lead = address % mmap.PAGESIZE
        _libc().madvise(address - lead, min(size, _MAX_BYTES) + lead, mmap.MADV_WILLNEED)


def readahead_file(descriptor: int, start: int, size: int) -> None:
    """Request readahead for part of an open file, where the system has `posix_fadvise`."""
    if size > 0 and hasattr(os, "posix_fadvise"):
        os.posix_fadvise(descriptor, start, min(size, _MAX_BYTES), os.POSIX_FADV_WILLNEED)


@functools.cache
def _libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None)
    libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    return libc
