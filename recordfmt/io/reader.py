"""What every kind of shard reader can do."""

from abc import ABC, abstractmethod

from recordfmt.errors import CorruptError
from recordfmt.format.shard import Header, Trailer
from recordfmt.table.snapshot import Fragment

Buffer = bytes | memoryview


class ShardReader(ABC):
    """The bytes of one shard, which are known to be those of the shard that the manifest lists.

    A reader opens its shard when it is first used. It needs no lock: two threads that race only open it twice.
    """

    def __init__(self, fragment: Fragment) -> None:
        self.fragment = fragment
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

    @abstractmethod
    def _read_ends(self) -> tuple[Header, Trailer]:
        """Open the shard, check it against the manifest, and keep and return its header and trailer."""

    @abstractmethod
    def read(self, start: int, end: int) -> Buffer:
        """Return the shard's bytes from offset `start` up to `end`."""


def error_at_row(row: int, error: CorruptError) -> CorruptError:
    """Return the error for damage to a whole shard, with the stored row that was asked of it."""
    return CorruptError(f"cannot read row {row}: {error}", shard=error.shard, row=row)
