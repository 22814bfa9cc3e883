"""Fetching remote records in three rounds of parallel requests: the shards' ends, then offsets, then records."""

import contextlib
import functools
from collections import OrderedDict
from collections.abc import Mapping

import numpy as np

from recordfmt.errors import CorruptError
from recordfmt.format.shard import parse_offsets
from recordfmt.io.projection import Projector, RecordRanges
from recordfmt.io.ranges import fetch_ranges
from recordfmt.io.reader import Buffer, DamagedFile, ShardReader
from recordfmt.io.remote_reader import RemoteShardReader
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.executor import Executor, gather
from recordfmt.table.catalog import Catalog

_PAGE_ROWS = 512  # an offset table is fetched and cached in pages of this many rows
_MAX_PAGES = 16_384  # 64 MiB


class RangeFetcher:
    """Fetches the records of a catalog's remote shards, and caches pages of their offset tables.

    Where a method takes `fresh`, True means that nothing cached is trusted. `background` is the pool of a reader that
    works ahead of need; without one, the requests go through the process's shared pool.
    """

    def __init__(self, catalog: Catalog, readers: Mapping[int, ShardReader], projector: Projector) -> None:
        self.catalog, self._readers, self._projector = catalog, readers, projector
        self.record_bytes = catalog.bytes // max(catalog.record_starts.item(-1), 1) + 1  # on average
        self._is_remote = np.array([file.snapshot.is_remote for file in catalog.files()], bool)
        self._pages: OrderedDict[tuple[int, int], Integers] = OrderedDict()  # by shard and page number

    def remote_records(self, records: Integers) -> Integers:
        """Return those of some records that lie in remote files. A list of paths may have local ones too."""
        return np.compress(self._is_remote[self.catalog.files_of(records)], records)

    def locate(self, records: Integers, fresh: bool = False, background: Executor | None = None) -> RecordRanges:
        """Return where some records lie. In the background, those of a damaged file are left out."""
        records = np.unique(records)
        shards = self.catalog.files_of(records)
        is_intact = np.isin(shards, self._open_shards(records, shards, fresh, background), invert=True)
        records, shards = records[is_intact], shards[is_intact]
        page_numbers, page_rows = np.divmod(records - self.catalog.record_starts[shards], _PAGE_ROWS)
        firsts = np.flatnonzero(np.diff(records - page_rows, prepend=-1))  # the first that is wanted of each page
        keys = list(zip(shards[firsts].tolist(), page_numbers[firsts].tolist(), strict=True))
        pages = self._offset_pages(keys, fresh, background)
        starts, ends = np.empty_like(records), np.empty_like(records)
        for page, first, end in zip(pages, firsts.tolist(), [*firsts[1:].tolist(), len(records)], strict=False):
            starts[first:end], ends[first:end] = page[page_rows[first:end]], page[page_rows[first:end] + 1]
        return RecordRanges(records, shards, starts, np.maximum(starts, ends))

    def fetch(
        self, ranges: RecordRanges, names: tuple[str, ...], fresh: bool = False, background: Executor | None = None
    ) -> dict[int, Buffer]:
        """Return each record by its number, or as much of it as the fields `names` need."""
        get = functools.partial(fetch_ranges, self._reader, fresh=fresh, pool=background)
        return self._projector.read(ranges, names, get)

    def fetch_ranges(self, shards: Integers, starts: Integers, ends: Integers, fresh: bool = False) -> list[Buffer]:
        """Return any ranges of bytes of shards that `locate` has opened."""
        return fetch_ranges(self._reader, shards, starts, ends, fresh, None)

    def _reader(self, shard: int) -> RemoteShardReader:
        reader = self._readers[shard]
        assert isinstance(reader, RemoteShardReader)
        return reader

    def _open_shards(self, records: Integers, shards: Integers, fresh: bool, background: Executor | None) -> list[int]:
        """Open the shards that are not open yet. In the background, return the damaged ones and raise nothing."""

        def open_shard(shard_and_record: tuple[int, int]) -> int | None:
            shard, record = shard_and_record
            try:
                table = self._reader(shard).open(fresh)
            except CorruptError as error:
                if background is not None:
                    return shard
                raise DamagedFile(record, error) from None
            for start in range(0, len(table) - 8, 8 * _PAGE_ROWS):
                self._cache_page((shard, start // (8 * _PAGE_ROWS)), table[start : start + 8 * (_PAGE_ROWS + 1)])
            return None

        distinct, firsts = np.unique(shards, return_index=True)
        pairs = zip(distinct.tolist(), records[firsts].tolist(), strict=True)
        unopened = [(shard, record) for shard, record in pairs if fresh or not self._readers[shard].is_open]
        return [shard for shard in gather(open_shard, unopened, background) if shard is not None]

    def _offset_pages(self, keys: list[tuple[int, int]], fresh: bool, background: Executor | None) -> list[Integers]:
        found = {key: page for key in keys if not fresh and (page := self._pages.get(key)) is not None}
        missing, ranges = [key for key in keys if key not in found], []
        for shard, number in missing:
            trailer = self._readers[shard].trailer
            start = trailer.table_offset + 8 * _PAGE_ROWS * number
            ranges.append((shard, start, min(start + 8 * (_PAGE_ROWS + 1), trailer.header_copy_offset)))
        if missing:
            shards, starts, ends = np.array(ranges, np.int64).T
            pieces = fetch_ranges(self._reader, shards, starts, ends, fresh, background)
            found.update(zip(missing, map(self._cache_page, missing, pieces), strict=True))
        return [found[key] for key in keys]

    def _cache_page(self, key: tuple[int, int], data: Buffer) -> Integers:
        page = self._pages[key] = parse_offsets(data, self._readers[key[0]].trailer)
        if len(self._pages) > _MAX_PAGES:
            with contextlib.suppress(KeyError):  # another thread has emptied it
                self._pages.popitem(last=False)
        return page
