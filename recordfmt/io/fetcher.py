"""Fetching remote records in three rounds of parallel requests: the shards' ends, then offsets, then records."""

import contextlib
import functools
from collections import OrderedDict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from recordfmt.errors import CorruptError
from recordfmt.format.record import Decompressor
from recordfmt.format.shard import parse_offsets
from recordfmt.io.projection import Projection
from recordfmt.io.ranges import MAX_GAP, fetch_ranges
from recordfmt.io.reader import Buffer, ShardReader, error_at_row
from recordfmt.io.remote_reader import RemoteShardReader
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.executor import Executor, gather
from recordfmt.table.catalog import Catalog, mean_row_bytes

_PAGE_ROWS = 512  # an offset table is fetched and cached in pages of this many rows
_MAX_PAGES = 16_384  # 64 MiB


class RecordRanges(NamedTuple):
    """Where the records of some distinct, sorted stored rows lie in their shards."""

    rows: Integers
    shards: Integers
    starts: Integers
    ends: Integers


class RangeFetcher:
    """Fetches the records of a catalog's remote shards, and caches pages of their offset tables.

    Where a method takes `fresh`, True means that nothing cached is trusted. `background` is the pool of a reader that
    works ahead of need; without one, the requests go through the process's shared pool.
    """

    def __init__(self, catalog: Catalog, readers: Mapping[int, ShardReader], decompressor: Decompressor) -> None:
        self.catalog, self._readers, self._decompressor = catalog, readers, decompressor
        self.row_bytes = mean_row_bytes([catalog])
        self._is_remote = np.array([fragment.snapshot.is_remote for fragment in catalog], bool)
        self._pages: OrderedDict[tuple[int, int], Integers] = OrderedDict()  # by shard and page number
        self._projections: dict[tuple[str, ...], Projection] = {}

    def remote_rows(self, rows: Integers) -> Integers:
        """Return those of some stored rows that lie in remote shards. A list of paths may have local ones too."""
        return np.compress(self._is_remote[self.catalog.shards_of(rows)], rows)

    def locate(self, rows: Integers, fresh: bool = False, background: Executor | None = None) -> RecordRanges:
        """Return where the rows' records lie. In the background, the rows of a damaged shard are left out."""
        rows = np.unique(rows)
        shards = self.catalog.shards_of(rows)
        is_intact = np.isin(shards, self._open_shards(rows, shards, fresh, background), invert=True)
        rows, shards = rows[is_intact], shards[is_intact]
        page_numbers, page_rows = np.divmod(rows - self.catalog.starts[shards], _PAGE_ROWS)
        firsts = np.flatnonzero(np.diff(rows - page_rows, prepend=-1))  # the first row that is wanted of each page
        keys = list(zip(shards[firsts].tolist(), page_numbers[firsts].tolist(), strict=True))
        pages = self._offset_pages(keys, fresh, background)
        starts, ends = np.empty_like(rows), np.empty_like(rows)
        for page, first, end in zip(pages, firsts.tolist(), [*firsts[1:].tolist(), len(rows)], strict=False):
            starts[first:end], ends[first:end] = page[page_rows[first:end]], page[page_rows[first:end] + 1]
        return RecordRanges(rows, shards, starts, np.maximum(starts, ends))

    def fetch(
        self, ranges: RecordRanges, names: tuple[str, ...], fresh: bool = False, background: Executor | None = None
    ) -> dict[int, Buffer]:
        """Return each row's record, or as much of it as the fields `names` need."""
        rows, shards, starts, ends = ranges
        get = functools.partial(fetch_ranges, self._reader, fresh=fresh, pool=background)
        if (projection := self._projections.get(names)) is None:
            projection = self._projections[names] = Projection(self.catalog.schema, names, self._decompressor)
        # Fetching a head and then its values takes two requests, which only a large record repays.
        min_size = MAX_GAP if projection.kept else 0
        is_cut = (ends - starts > min_size) & bool(projection.left_out)
        records = get(shards, starts, np.where(is_cut, np.minimum(starts + projection.max_head_size, ends), ends))
        if projection.kept and is_cut.any():
            shard_rows = rows - self.catalog.starts[shards]
            places, lows, highs = projection.find_values(records, np.flatnonzero(is_cut), shard_rows)
            count = len(projection.kept)
            owners = np.repeat(places, count)
            values = get(shards[owners], *(np.minimum(starts[owners] + edge, ends[owners]) for edge in (lows, highs)))
            for number, at in enumerate(places.tolist()):
                records[at] = projection.shortened_record(records[at], values[number * count : (number + 1) * count])
        return dict(zip(rows.tolist(), records, strict=True))

    def _reader(self, shard: int) -> RemoteShardReader:
        reader = self._readers[shard]
        assert isinstance(reader, RemoteShardReader)
        return reader

    def _open_shards(self, rows: Integers, shards: Integers, fresh: bool, background: Executor | None) -> list[int]:
        """Open the shards that are not open yet. In the background, return the damaged ones and raise nothing."""

        def open_shard(shard_and_row: tuple[int, int]) -> int | None:
            shard, row = shard_and_row
            try:
                table = self._reader(shard).open(fresh)
            except CorruptError as error:
                if background is not None:
                    return shard
                raise error_at_row(row, error) from None
            for start in range(0, len(table) - 8, 8 * _PAGE_ROWS):
                self._cache_page((shard, start // (8 * _PAGE_ROWS)), table[start : start + 8 * (_PAGE_ROWS + 1)])
            return None

        distinct, firsts = np.unique(shards, return_index=True)
        pairs = zip(distinct.tolist(), rows[firsts].tolist(), strict=True)
        unopened = [(shard, row) for shard, row in pairs if fresh or not self._readers[shard].is_open]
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
