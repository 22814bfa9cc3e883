"""A folder's files, on the disk and in the page cache."""

import ctypes
import mmap
import os
import shutil
import stat
import time
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks import Failure

_LARGE = 1 << 18


def size(folder: Path) -> int:
    return sum(file.stat().st_blocks * 512 for file in _files(folder))


def sync(folder: Path) -> None:
    sync_each([*folder.rglob("*"), folder])


def sync_each(paths: Iterable[Path]) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def clone(source: Path, folder: Path) -> None:
    """Make a synced copy. Large files are hard links, so they must never be changed in place."""

    def link_or_copy(old: str, new: str) -> None:
        (os.link if os.path.getsize(old) > _LARGE else shutil.copy)(old, new)

    shutil.copytree(source, folder, copy_function=link_or_copy)
    sync(folder)
    sync_each([folder.parent])


def listing(folder: Path) -> dict[Path, os.stat_result]:
    return {path: path.stat() for path in folder.rglob("*")}


def bytes_written(before: dict[Path, os.stat_result], after: dict[Path, os.stat_result]) -> int:
    """Return the size of the files that are new or changed between two listings. A further name for one is free."""
    old, new = (
        {(file.st_ino, file.st_mtime_ns, file.st_size) for file in files.values() if stat.S_ISREG(file.st_mode)}
        for files in (before, after)
    )
    return sum(length for _, _, length in new - old)


def warm(folder: Path) -> None:
    buffer = bytearray(1 << 22)
    for path in _files(folder):
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def evict(folder: Path) -> None:
    """Drop every page from the cache, and make sure of it."""
    _release_mapped_pages(folder)
    for path in _files(folder):
        with path.open("rb") as file:
            for _ in range(20):  # pages that are still being read ahead cannot be dropped yet
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                if not (pages := _cached_pages(file.fileno())):
                    break
                time.sleep(0.05)
            else:
                raise Failure(f"{pages} pages of {path} stay cached: it is still mapped, or --scratch is not on a disk")


def _release_mapped_pages(folder: Path) -> None:
    """Of this process's read-only mappings, which stay valid. A page that is mapped cannot be dropped."""
    madvise = ctypes.CDLL(None).madvise
    for line in Path("/proc/self/maps").read_text().splitlines():
        addresses, access, *_, path = line.split(maxsplit=5)
        if "w" not in access and Path(path).is_relative_to(folder.resolve()):
            start, end = (int(address, 16) for address in addresses.split("-"))
            madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)


def _files(folder: Path) -> list[Path]:
    return [path for path in folder.rglob("*") if path.is_file() and path.stat().st_size]


def _cached_pages(descriptor: int) -> int:
    mapped = np.frombuffer(mmap.mmap(descriptor, 0, prot=mmap.PROT_READ), np.uint8)
    flags = np.zeros(-(-mapped.size // mmap.PAGESIZE), np.uint8)
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.mincore(mapped.ctypes, ctypes.c_size_t(mapped.size), flags.ctypes):
        raise OSError(ctypes.get_errno(), "mincore failed")
    return np.count_nonzero(flags & 1)
