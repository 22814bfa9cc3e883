"""Read-only memory maps that hold no descriptor, as each of Python's own does."""

import ctypes
import functools
import mmap
import os
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray


def _allowed_mappings() -> int:
    try:
        with open("/proc/sys/vm/max_map_count", "rb") as file:
            return int(file.read())
    except (OSError, ValueError):
        return 65_530  # Linux's default


MOST_MAPPINGS = _allowed_mappings() // 2  # the process's allocators and libraries need some too
# Random reads fill a process's page tables, up to 1/512 of what is mapped. More than memory cannot be warm anyway.
MOST_BYTES = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE if hasattr(os, "sysconf") else 1 << 62
_FAILED = ctypes.c_void_p(-1).value
_alive: set[int] = set()
_alive_bytes = 0


@functools.cache
def _libc() -> Any:
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_void_p
    libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_ssize_t]
    libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
    return libc


class _Mapping:
    def __init__(self, address: int, size: int) -> None:
        global _alive_bytes
        self.__array_interface__ = {"version": 3, "data": (address, True), "shape": (size,), "typestr": "|u1"}
        _alive.add(address)
        _alive_bytes += size
        weakref.finalize(self, _unmap, address, size).atexit = False  # threads and exit handlers may still read


def _unmap(address: int, size: int) -> None:
    global _alive_bytes
    _alive.discard(address)
    _alive_bytes -= size
    _libc().munmap(address, size)


def map_file(descriptor: int, size: int) -> NDArray[np.uint8] | None:
    if len(_alive) >= MOST_MAPPINGS or _alive_bytes >= MOST_BYTES:
        return None
    if not hasattr(mmap, "MAP_SHARED"):  # Windows, where Python's own holds a handle, and those are plenty
        try:
            return np.frombuffer(mmap.mmap(descriptor, size, access=mmap.ACCESS_READ), np.uint8)
        except (OSError, ValueError):
            return None
    address = _libc().mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
    return None if address == _FAILED else np.asarray(_Mapping(address, size))


def announce(address: int, size: int) -> None:
    """Have the system start reading part of a mapping."""
    if size > 0 and hasattr(mmap, "MADV_WILLNEED"):
        lead = address % mmap.PAGESIZE
        _libc().madvise(address - lead, size + lead, mmap.MADV_WILLNEED)
