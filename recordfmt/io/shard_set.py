"""The shards of a catalog, opened as they are needed: from stored rows to the bytes of their records."""

import functools
import itertools
import time
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from recordfmt import kernel
from recordfmt.errors import CorruptError, Error
from recordfmt.format.record import Decompressor, Unreadable, layout_of
from recordfmt.io.local_reader import LocalShardReader
from recordfmt.io.reader import Buffer, ShardReader, error_at_row
from recordfmt.kernel.contract import EVERYTHING, Integers
from recordfmt.storage.open_files import OPEN_FILES
from recordfmt.table.catalog import Catalog

if TYPE_CHECKING:
    from recordfmt.io.fetcher import RangeFetcher
    from recordfmt.io.prefetched import PrefetchedRecords

T = TypeVar("T")
_owners = itertools.count()
_REOPENED_ROWS = 1024  # for each file that is then kept open, which takes far longer than the kernel's reopening
_SLOW_OPEN = 200e-6  # seconds: more than an open from the page cache takes, and less than two waits for a disk
_READAHEAD_SHARDS = 256


class _Readers(dict[int, ShardReader]):
    """Each shard's reader, made on first use. This is the one place that chooses how a shard is read."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self.owner = catalog, next(_owners)

    def __missing__(self, shard: int) -> ShardReader:
        fragment = self._catalog[shard]
        if not fragment.snapshot.is_remote:
            return self.setdefault(shard, LocalShardReader(fragment, self.owner, shard))
        from recordfmt.io.remote_reader import RemoteShardReader

        return self.setdefault(shard, RemoteShardReader(fragment))


class ShardSet:
    """Finds the records of stored rows, as `kernel.Spans` for a decoder. Threads may share it.

    The kernel finds the rows of local shards by itself, once those are attached to `kernel_shards`. The rows of remote
    shards come from `fetcher`.
    """

    def __init__(self, catalog: Catalog, mmap: bool) -> None:
        self.catalog, self.mmap = catalog, mmap
        self.kernel_shards = kernel.Shards(catalog.starts)
        # The lambda must not refer to `self`, as a cycle would keep files memory-mapped until the next collection.
        self._readers = readers = _Readers(catalog)
        self.decompressor = Decompressor(lambda shard, position: readers[shard].header.dictionary(position))
        weakref.finalize(self, OPEN_FILES.drop, readers.owner).atexit = False
        self.fetcher: RangeFetcher | None = None
        if catalog.is_remote:
            from recordfmt.io import fetcher

            self.fetcher = fetcher.RangeFetcher(catalog, readers, self.decompressor)

    def read(
        self,
        rows: Integers,
        decode: Callable[[kernel.Spans], T],
        names: tuple[str, ...],
        heads_only: bool,
        prefetched: "PrefetchedRecords | None" = None,
    ) -> T:
        """Return what `decode` makes of the rows' records. An error names the shard, the row and the field.

        Args:
            rows: Stored rows, known to be in range.
            decode: A method of a `RecordReader`, or any function that raises `Unreadable` as those do.
            names: The fields that `decode` reads. A remote record is fetched without the others, if that pays.
            heads_only: Whether `decode` reads nothing but the records' heads, which hold the scalars.
            prefetched: Remote records that need not be fetched again.
        """
        if self.fetcher is not None and len(remote_rows := self.fetcher.remote_rows(rows)):
            at_hand = {} if prefetched is None else prefetched.get((self.catalog.identity, names))
            return self._read_with_remote(rows, remote_rows.tolist(), decode, names, heads_only, at_hand)
        try:
            return decode(self._local_spans(rows, self._max_head_size if heads_only else EVERYTHING))
        except Unreadable as unreadable:
            raise self.row_error(int(rows[unreadable.at]), unreadable) from unreadable.__cause__

    def row_error(self, row: int, unreadable: Unreadable) -> Error:
        """Return the error that users get for a stored row that cannot be read."""
        fragment = self.catalog.fragment_of(row)
        return fragment.row_error(row - fragment.first_row, unreadable)

    def _local_spans(self, rows: Integers, max_bytes: int) -> kernel.Spans:
        """Return the spans of rows that all lie in local shards. At most `max_bytes` of each record are needed."""
        shards = self.kernel_shards
        spans = shards.locate(rows, max_bytes)
        if spans is None:  # a shard is not attached yet, or a read has failed
            self._attach_shards_of(rows)
            return shards.locate(rows, max_bytes) or self._spans_of(rows, self._read_local(rows, max_bytes))
        if shards.reopened_rows > _REOPENED_ROWS and len(rows):  # so that the open files follow the reading
            shards.reopened_rows = 0
            self._keep_open(int(rows[-1]))
        return spans

    def _read_with_remote(
        self,
        rows: Integers,
        remote_rows: list[int],
        decode: Callable[[kernel.Spans], T],
        names: tuple[str, ...],
        heads_only: bool,
        at_hand: Mapping[int, Buffer],
    ) -> T:
        """As `read`. A remote row that fails a check is fetched once more, as it may have been damaged on its way."""
        fetcher, may_refetch = self.fetcher, set(remote_rows)
        assert fetcher is not None
        records = {row: at_hand[row] for row in remote_rows if row in at_hand}
        if missing := [row for row in remote_rows if row not in records]:
            records |= fetcher.fetch(fetcher.locate(np.array(missing, np.int64)), names)
        if len(remote_rows) < len(rows):
            max_bytes = self._max_head_size if heads_only else EVERYTHING
            records |= self._read_local(np.setdiff1d(rows, remote_rows), max_bytes)
        while True:
            try:
                return decode(self._spans_of(rows, records))
            except Unreadable as unreadable:
                row = int(rows[unreadable.at])
                if row not in may_refetch or not unreadable.is_damage:
                    raise self.row_error(row, unreadable) from unreadable.__cause__
            may_refetch.remove(row)
            records |= fetcher.fetch(fetcher.locate(np.array([row], np.int64), fresh=True), names, fresh=True)

    def _spans_of(self, rows: Integers, records: Mapping[int, Buffer]) -> kernel.Spans:
        shards = self.catalog.shards_of(rows)
        pieces = list(map(records.__getitem__, rows.tolist()))
        return kernel.Spans.of_pieces(pieces, rows - self.catalog.starts[shards], shards)

    def _local(self, shard: int) -> LocalShardReader:
        reader = self._readers[shard]
        assert isinstance(reader, LocalShardReader)
        return reader

    def _read_local(self, rows: Integers, max_bytes: int) -> dict[int, Buffer]:
        """Return local rows' records, read in Python and in file order, so that each shard is opened once."""
        rows = np.sort(rows)
        records: dict[int, Buffer] = {}
        for row, shard in zip(rows.tolist(), self.catalog.shards_of(rows).tolist(), strict=True):
            reader = self._local(shard)
            try:
                records[row] = reader.record(row - reader.fragment.first_row, max_bytes)
            except CorruptError as error:
                raise error_at_row(row, error) from None
        return records

    def _attach_shards_of(self, rows: Integers) -> None:
        """Attach the rows' shards. If one was slow to open, it was not cached, so request readahead for the next."""
        first_rows: dict[int, int] = {}  # for an error to name
        for shard, row in zip(self.catalog.shards_of(rows).tolist(), rows.tolist(), strict=True):
            first_rows.setdefault(shard, row)
        missing = [(reader, row) for shard, row in first_rows.items() if not (reader := self._local(shard)).is_attached]
        readahead_end = 0
        for done, (reader, row) in enumerate(missing, 1):
            start = time.perf_counter()
            try:
                reader.attach(self.kernel_shards, self.mmap)
            except CorruptError as error:
                raise error_at_row(row, error) from None
            if done > readahead_end and time.perf_counter() - start > _SLOW_OPEN:
                readahead_end = done + _READAHEAD_SHARDS
                for later, _ in missing[done:readahead_end]:
                    later.readahead_ends(reader.trailer.header_size)

    def _keep_open(self, row: int) -> None:
        reader = self._local(int(self.catalog.shards_of(np.array([row]))[0]))
        if reader.is_attached and not reader.is_memory_mapped:
            try:
                reader.keep_open(self.kernel_shards)
            except CorruptError as error:
                raise error_at_row(row, error) from None

    @functools.cached_property
    def _max_head_size(self) -> int:
        return layout_of(self.catalog.schema).head_size(8)
