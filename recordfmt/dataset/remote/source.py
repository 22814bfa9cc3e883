"""Fetching the bytes of rows in few requests: shards' ends, then offsets, then records, each kind all at once."""

import contextlib
import functools
from collections import OrderedDict
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from recordfmt import kernel
from recordfmt.dataset.remote.projection import Projection
from recordfmt.dataset.remote.ranges import NEAR, Shards, fetch_ranges
from recordfmt.dataset.source import Source, met_at
from recordfmt.errors import CorruptError
from recordfmt.format.codecs import Decompressor
from recordfmt.format.shard import parse_offsets
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.executor import gather
from recordfmt.table.snapshot import Snapshot

if TYPE_CHECKING:
    from concurrent.futures import Executor

_PAGE_ROWS = 512  # of an offset table
_MOST_PAGES = 16_384  # 64 MiB

Fetched = dict[int, Any]  # the bytes of each row's record


class Located(NamedTuple):
    rows: Integers
    shards: Integers
    starts: Integers
    ends: Integers


class RemoteSource(Source):
    """If `fresh`, nothing that was kept is trusted. `ahead` makes the requests of a reader that looks ahead."""

    def __init__(self, parts: list[Snapshot]) -> None:
        super().__init__(parts, mmap=False)
        self._readers = readers = Shards(self.catalog)
        self._pages: OrderedDict[tuple[int, int], Integers] = OrderedDict()
        self._projections: dict[tuple[str, ...], Projection] = {}
        self.decompressor = Decompressor(lambda shard, position: readers[shard].header().dictionary(position))

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteSource, (self.parts,)

    def spans(self, rows: Integers, heads_only: bool) -> kernel.Spans:
        return self.spans_of(rows, self.fetch(self.locate(rows), () if heads_only else tuple(self.schema.positions)))

    def spans_of(self, rows: Integers, fetched: Mapping[int, Any]) -> kernel.Spans:
        shards = self.shard_of(rows)
        return kernel.Spans.of_pieces(list(map(fetched.__getitem__, rows.tolist())), rows - self.starts[shards], shards)

    def locate(self, rows: Integers, fresh: bool = False, ahead: "Executor | None" = None) -> Located:
        """Of the distinct rows. Looking ahead, those of a damaged shard are left out."""
        rows = np.unique(rows)
        shards = self.shard_of(rows)
        intact = np.isin(shards, self._open_shards(rows, shards, fresh, ahead), invert=True)
        rows, shards = rows[intact], shards[intact]
        numbers, places = np.divmod(rows - self.starts[shards], _PAGE_ROWS)
        firsts = np.flatnonzero(np.diff(rows - places, prepend=-1))
        pages = self._offset_pages(
            list(zip(shards[firsts].tolist(), numbers[firsts].tolist(), strict=True)), fresh, ahead
        )
        starts, ends = np.empty_like(rows), np.empty_like(rows)
        for page, first, end in zip(pages, firsts.tolist(), [*firsts[1:].tolist(), len(rows)], strict=False):
            starts[first:end], ends[first:end] = page[places[first:end]], page[places[first:end] + 1]
        return Located(rows, shards, starts, np.maximum(starts, ends))

    def fetch(
        self, located: Located, names: tuple[str, ...], fresh: bool = False, ahead: "Executor | None" = None
    ) -> Fetched:
        """What it takes to read these fields."""
        rows, shards, starts, ends = located
        get = functools.partial(fetch_ranges, self._readers, fresh=fresh, pool=ahead)
        if (projection := self._projections.get(names)) is None:
            projection = self._projections[names] = Projection(self.schema, names, self.decompressor)
        is_cut = (ends - starts > NEAR * bool(projection.kept)) & bool(projection.left_out)
        records = get(shards, starts, np.where(is_cut, np.minimum(starts + projection.longest_head, ends), ends))
        if projection.kept and is_cut.any():
            places, lows, highs = projection.find(records, np.flatnonzero(is_cut), rows - self.starts[shards])
            count = len(projection.kept)
            owners = np.repeat(places, count)
            values = get(shards[owners], *(np.minimum(starts[owners] + edge, ends[owners]) for edge in (lows, highs)))
            for number, at in enumerate(places.tolist()):
                records[at] = projection.shortened(records[at], values[number * count : (number + 1) * count])
        return dict(zip(rows.tolist(), records, strict=True))

    def _open_shards(self, rows: Integers, shards: Integers, fresh: bool, ahead: "Executor | None") -> list[int]:
        """Gives those that are damaged."""

        def open_shard(pair: tuple[int, int]) -> int | None:
            shard, row = pair
            try:
                table = self._readers[shard].open(fresh)
            except CorruptError as error:
                if ahead is not None:
                    return shard
                raise met_at(row, error) from None
            for start in range(0, len(table) - 8, 8 * _PAGE_ROWS):
                self._keep((shard, start // (8 * _PAGE_ROWS)), table[start : start + 8 * (_PAGE_ROWS + 1)])
            return None

        distinct, firsts = np.unique(shards, return_index=True)
        pairs = zip(distinct.tolist(), rows[firsts].tolist(), strict=True)
        unopened = [pair for pair in pairs if fresh or self._readers[pair[0]].ends is None]
        return [shard for shard in gather(open_shard, unopened, ahead) if shard is not None]

    def _offset_pages(self, keys: list[tuple[int, int]], fresh: bool, ahead: "Executor | None") -> list[Integers]:
        found = {key: page for key in keys if not fresh and (page := self._pages.get(key)) is not None}
        lacking, ranges = [key for key in keys if key not in found], []
        for shard, number in lacking:
            trailer = self._readers[shard].trailer()
            start = trailer.table + 8 * _PAGE_ROWS * number
            ranges.append((shard, start, min(start + 8 * (_PAGE_ROWS + 1), trailer.header_copy)))
        if lacking:
            shards, starts, ends = np.array(ranges, np.int64).T
            pieces = fetch_ranges(self._readers, shards, starts, ends, fresh, ahead)
            found.update(zip(lacking, map(self._keep, lacking, pieces), strict=True))
        return [found[key] for key in keys]

    def _keep(self, key: tuple[int, int], data: Any) -> Integers:
        page = self._pages[key] = parse_offsets(data, self._readers[key[0]].trailer())
        if len(self._pages) > _MOST_PAGES:
            with contextlib.suppress(KeyError):
                self._pages.popitem(last=False)
        return page
