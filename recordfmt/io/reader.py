"""What every kind of shard reader can do."""

import functools
from abc import ABC, abstractmethod

from recordfmt.errors import CorruptError
from recordfmt.format.shard import Header, Trailer
from recordfmt.table.record_file import RecordFile

Buffer = bytes | memoryview
MAX_GAP = 32 << 10  # bytes that are cheaper to fetch and throw away than a second request is to make


class ShardReader(ABC):
    """The bytes of one shard, side file or patch, which are known to be those of the file that is `listed`.

    A reader opens its shard when it is first used. It needs no lock: two threads that race only open it twice.
    """

    def __init__(self, listed: RecordFile) -> None:
        self.listed = listed
        self._ends: tuple[Header, Trailer] | None = None

    @property
    def is_open(self) -> bool:
        """Whether the shard's header and trailer have been read and checked."""
        return self._ends is not None

    @property
    def header(self) -> Header:
        """The shard's header, which holds its compression dictionaries."""
        return (self._ends or self._read_ends())[0]

    @property
    def trailer(self) -> Trailer:
        """The shard's trailer, which says where its offset table is."""
        return (self._ends or self._read_ends())[1]

    @functools.cached_property
    def own_positions(self) -> dict[int, int]:
        """The position in this file of each field that it has, by the position in the dataset's schema."""
        return {position: own for own, position in enumerate(self.listed.positions())}

    @abstractmethod
    def _read_ends(self) -> tuple[Header, Trailer]:
        """Open the shard, check it against the manifest, and keep and return its header and trailer."""

    @abstractmethod
    def read(self, start: int, end: int) -> Buffer:
        """Return the shard's bytes from offset `start` up to `end`."""


class DamagedFile(Exception):
    """A whole file cannot be read. The caller knows which row needed the record, and makes the user's error of this."""

    def __init__(self, record: int, error: CorruptError) -> None:
        super().__init__(record, error)
        self.record, self.error = record, error
