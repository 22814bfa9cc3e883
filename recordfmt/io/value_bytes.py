"""Reading ranges of one value's stored bytes, wherever its file is."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

import numpy as np

from recordfmt.io.local_reader import LocalShardReader
from recordfmt.io.reader import Buffer, DamagedFile
from recordfmt.io.shard_set import ShardSet
from recordfmt.kernel.contract import ValuePlace

if TYPE_CHECKING:
    from recordfmt.io.fetcher import RangeFetcher

ByteRange = tuple[int, int]  # a start and an end


class ValueBytes(ABC):
    """The stored bytes of one value, of which nothing is checked.

    Attributes:
        round_bytes: How many are best read with one call.
        start: Where the value starts in its file.
    """

    round_bytes: int
    start: int

    @abstractmethod
    def read(self, ranges: list[ByteRange]) -> list[Buffer]:
        """Return the bytes of some rising ranges, which count from the value's start. One beyond the file is short."""


class MemoryMappedValue(ValueBytes):
    """A value in a file that is memory-mapped, so that reading copies nothing."""

    round_bytes = 16 << 20  # if the first chunks are slow, the kernel requests readahead for the rest of a round

    def __init__(self, stored: memoryview, start: int) -> None:
        self._stored, self.start = stored, start

    def read(self, ranges: list[ByteRange]) -> list[Buffer]:
        stored = self._stored
        return [stored[start:end] for start, end in ranges]


class FileValue(ValueBytes):
    """A value in a local file that is read with `pread`, once for each run of adjacent ranges."""

    round_bytes = 512 << 10  # which is still in the processor's cache when it is checked

    def __init__(self, reader: LocalShardReader, start: int) -> None:
        self._reader, self.start = reader, start

    def read(self, ranges: list[ByteRange]) -> list[Buffer]:
        pieces: list[Buffer] = []
        for at, (_, end) in enumerate(ranges, 1):
            if at == len(ranges) or ranges[at][0] != end:
                run = ranges[len(pieces) : at]
                base = run[0][0]
                data = memoryview(self._reader.read(self.start + base, self.start + end))
                pieces += [data[low - base : high - base] for low, high in run]
        return pieces


class RemoteValue(ValueBytes):
    """A value in a store. Ranges that lie close together take one request, and all requests run at once."""

    round_bytes = 64 << 20

    def __init__(self, fetcher: "RangeFetcher", place: ValuePlace, fresh: bool) -> None:
        self._fetcher, self._file, self._fresh = fetcher, place.file, fresh
        record = fetcher.catalog.record_starts[place.file : place.file + 1] + place.record
        try:
            self.start = fetcher.locate(record, fresh).starts.item() + place.offset
        except DamagedFile as damaged:
            raise damaged.error from None

    def read(self, ranges: list[ByteRange]) -> list[Buffer]:
        file_size = self._fetcher.catalog.file(self._file).entry.bytes
        starts, ends = np.minimum(np.array(ranges, np.int64).T + self.start, file_size)
        return self._fetcher.fetch_ranges(np.full(len(ranges), self._file), starts, ends, self._fresh)


def value_bytes(shards: ShardSet, place: ValuePlace, fresh: bool = False) -> ValueBytes:
    """Return the stored bytes of the value at a place. With `fresh`, nothing cached of a remote file is trusted."""
    reader = shards.reader(place.file)
    if not isinstance(reader, LocalShardReader):
        assert shards.fetcher is not None
        return RemoteValue(shards.fetcher, place, fresh)
    start = reader.record_start(place.record) + place.offset
    if reader.memory_map is None:
        return FileValue(reader, start)
    return MemoryMappedValue(reader.memory_map[start : start + place.stored], start)
