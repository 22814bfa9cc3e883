"""A disk cache of parts of remote files, which any number of processes share.

An entry is a sparse file for one segment of a remote file: a table of checksums, and then pages. A page counts only if
it has its checksum, so a hole, a torn write and damage are all just a miss, and reading takes no lock.
"""

import contextlib
import os
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from recordfmt import kernel
from recordfmt.storage.lock import creating, exclusive

PAGE = 8 << 10
_SEGMENT = PAGE // 8 * PAGE  # so that its table is one page
_SUFFIX = ".recordfmt-cache"
_ENTRY = re.compile(rf"[0-9a-f]{{64}}-[0-9]+\{_SUFFIX}")
_BOOKKEEPING = 2 * PAGE  # the most that a write takes beside its pages: the table, and the file system's own


@dataclass(frozen=True)
class Cache:
    folder: Path
    limit: int

    def read(
        self, digest: str, size: int, start: int, end: int, fetch: Callable[[int, int], Any], fresh: bool = False
    ) -> memoryview:
        """Bytes of the file with this digest and size. What is not here, or all if `fresh`, is fetched and kept."""
        first, last = start - start % PAGE, min(end + -end % PAGE, size)
        data, lacking = np.empty(last - first, np.uint8).data, list[int]()
        for low, high in _segments(first, last):
            lacking += (low, high - 1) if fresh else self._load(digest, low, data[low - first : high - first])
        if lacking:
            begin, stop = lacking[0], min((lacking[-1] // PAGE + 1) * PAGE, last)
            fetched = memoryview(fetch(begin, stop))
            for low, high in _segments(begin, stop):
                self._keep(digest, low, fetched[low - begin : high - begin])
            if (begin, stop) == (first, last):
                data = fetched
            else:
                data[begin - first : stop - first] = fetched
        return data[start - first : end - first]

    def _entry(self, digest: str, offset: int) -> Path:
        return self.folder / f"{digest}-{offset // _SEGMENT}{_SUFFIX}"

    def _load(self, digest: str, offset: int, into: memoryview) -> list[int]:
        """Gives the offsets of the pages that are not intact."""
        offsets, path = range(offset, offset + len(into), PAGE), self._entry(digest, offset)
        try:
            with open(path, "rb") as file:
                file.seek(offset % _SEGMENT // PAGE * 8)
                table = file.read(8 * len(offsets))
                file.seek(PAGE + offset % _SEGMENT)
                filled = file.readinto(into) if any(table) else 0
        except OSError:
            return list(offsets)
        with contextlib.suppress(OSError):
            os.utime(path)  # the least recently used go first
        actual = _table(digest, offset, into[:filled])
        if filled == len(into) and actual == table:
            return []
        checks = [(actual[at : at + 8], table[at : at + 8]) for at in range(0, 8 * len(offsets), 8)]
        return [page for page, (found, stored) in zip(offsets, checks, strict=True) if not found or found != stored]

    def _keep(self, digest: str, offset: int, data: memoryview) -> None:
        table = _table(digest, offset, data)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            with exclusive(self.folder / f"ledger{_SUFFIX}") as ledger:
                if self._reserve(ledger, len(data) + _BOOKKEEPING):
                    with open(self._entry(digest, offset), "r+b", opener=creating) as file:
                        file.seek(PAGE + offset % _SEGMENT)
                        file.write(data)
                        file.seek(offset % _SEGMENT // PAGE * 8)
                        file.write(table)
        except OSError as error:
            message = f"cannot write to the cache in {self.folder} ({error.strerror}), so reading goes on without"
            warnings.warn(message, RuntimeWarning, stacklevel=1)

    def _reserve(self, ledger: Any, size: int) -> bool:
        """The ledger is written first, so it may overstate what is used and never understates it."""
        if size > self.limit // 2:
            return False
        noted = ledger.read(64)
        used = int(noted[:20]) if noted[:20].isdigit() and noted == _ledger_line(int(noted[:20])) else self.limit
        if used + size > self.limit:
            used = self._evict(size)
        ledger.seek(0)
        ledger.write(_ledger_line(used + size))
        ledger.truncate()
        return True

    def _evict(self, size: int) -> int:
        """Makes room for more than is needed, as counting takes long. Gives what is used then."""
        entries = []
        for name in filter(_ENTRY.fullmatch, os.listdir(self.folder)):
            with contextlib.suppress(FileNotFoundError):
                status = os.lstat(self.folder / name)
                entries.append((status.st_mtime_ns, name, 512 * getattr(status, "st_blocks", status.st_size // 512)))
        used = PAGE + sum(taken for _, _, taken in entries)
        if used + size > 0.95 * self.limit:
            for _, name, taken in sorted(entries):
                if used + size > 0.9 * self.limit:
                    (self.folder / name).unlink(missing_ok=True)
                    used -= taken
        return used


def _segments(start: int, end: int) -> Iterator[tuple[int, int]]:
    for low in range(start - start % _SEGMENT, end, _SEGMENT):
        yield max(low, start), min(low + _SEGMENT, end)


def _table(digest: str, offset: int, data: memoryview) -> bytes:
    """For each page its checksum, and its number counted from 1, which no hole has."""
    seed, starts = int(digest[:8], 16), range(0, len(data), PAGE)
    pairs = [(kernel.crc32c(data[at : at + PAGE], seed), (offset + at) // PAGE % 0xFFFFFFFF + 1) for at in starts]
    return np.array(pairs, "<u4").tobytes()


def _ledger_line(used: int) -> bytes:
    return b"%020d %08x\n" % (used, kernel.crc32c(b"%d" % used))
