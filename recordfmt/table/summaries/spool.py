"""What is known of new record files until a summary of them is written. Their hashes wait in a temporary file."""

import tempfile
import weakref
from typing import NamedTuple, TypeAlias

import numpy as np

from recordfmt.format.summary.bounds import Bound, ColumnKey
from recordfmt.format.summary.filters import Words

_IN_MEMORY_BYTES = 1 << 20


class Spool:
    """A temporary file of hashes, which lasts as long as anything refers to it.

    Attributes:
        size: Its size in bytes.
    """

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, buffering=0)  # noqa: SIM115
        weakref.finalize(self, self._file.close).atexit = False
        self.size = 0

    def add(self, hashes: Words) -> "Run":
        """Keep some rising hashes, or raise OSError."""
        self._file.seek(self.size)
        if self._file.write(hashes.view(np.uint8).data) != hashes.nbytes:
            raise OSError("the temporary folder is full")
        self.size += hashes.nbytes
        return Run(self, self.size - hashes.nbytes, len(hashes))

    def read(self, offset: int, count: int) -> Words:
        """Return so many hashes from an offset."""
        self._file.seek(offset)
        return np.frombuffer(self._file.read(8 * count), np.uint64, count)


class Run(NamedTuple):
    """Some rising hashes in a spool."""

    spool: Spool
    offset: int
    length: int

    def read(self, first: int, end: int) -> Words:
        """Return the hashes from one place up to another."""
        return self.spool.read(self.offset + 8 * first, end - first)


class ColumnSummary(NamedTuple):
    """What one column says of one record file. The attributes are as in `Bounds`."""

    low: Bound
    high: Bound
    flags: int
    runs: tuple[Run, ...]  # the hashes of all its values, if it is filtered


FileSummary: TypeAlias = dict[ColumnKey, ColumnSummary]
