"""Which records a row of an edited dataset is made of: see "Rows" in spec/edits.md."""

import collections
import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from recordfmt.format.entries import ShardEntry
from recordfmt.kernel.bit_maps import Layer, Overlay, RankMap, RisingMap, SelectMap, is_for_bitmap, words_of
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE, RowMap
from recordfmt.table.catalog import Catalog
from recordfmt.table.numbering import Numbering, counting_pieces


class Routes(NamedTuple):
    """The way from a catalog's stored rows to the records that hold some of their fields.

    Attributes:
        shard_records: The map from a stored row to its record in a shard.
        layers: Maps from that record to the ones to read. Where two of these have a field, the later layer's counts.
    """

    shard_records: RisingMap
    layers: list[Layer]

    def last_records(self, rows: Integers) -> Integers:
        """Return the last record of each row, or NOWHERE. On the routes to one field, that holds the row's value."""
        shard_records, found = self.shard_records.apply(rows), np.full(len(rows), NOWHERE)
        for layer in self.layers:
            records = layer.apply(shard_records)
            found = np.where(records == NOWHERE, found, records)
        return found


class _Patch(NamedTuple):
    """A patch, and where it and its snapshot lie among a catalog's records."""

    entry: ShardEntry
    numbering: Numbering
    first_record: int  # of the patch
    first_shard_record: int  # of the snapshot

    def pieces(self) -> Iterator[tuple[Integers, Integers]]:
        """Yield the shard records that it updates and its own record for each, a bounded number at a time."""
        first = self.first_record
        for ids in self.numbering.id_pieces(self.entry):
            shard_records = self.numbering.ids.invert(ids)
            present = (shard_records != NOWHERE).nonzero()[0]
            yield shard_records[present] + self.first_shard_record, present + first
            first += len(ids)


def find_routes(catalog: Catalog, positions: Collection[int]) -> Routes:
    """Return the routes to the fields at some positions of the schema. Files that hold none of them are left out."""
    starts = catalog.record_starts.tolist()
    other_starts = iter(starts[len(catalog) :])  # of the side files and patches, which are met here in their order
    needed: list[list[int]] = []  # for each fragment, the first record of each file to read
    # For each field, the oldest patch of each snapshot, then the second of each, and so on.
    patched: dict[int, dict[int, list[_Patch]]] = collections.defaultdict(dict)
    for snapshot, first_shard in zip(catalog.snapshots, catalog.first_shards, strict=False):
        for shard, fragment in enumerate(snapshot.fragments(), first_shard):
            own_starts = [starts[shard], *itertools.islice(other_starts, len(fragment.entry.sides))]
            holders = {holder for position, holder in fragment.holders().items() if position in positions}
            needed.append([own_starts[holder] for holder in sorted(holders)])
        wanted = [
            (position, _Patch(patch.entry, snapshot.numbering, start, starts[first_shard]))
            for patch, start in zip(snapshot.patches(), other_starts, strict=False)
            if (position := patch.positions()[0]) in positions
        ]
        snapshot.numbering.load(patch.entry.ids for _, patch in wanted)
        earlier: collections.Counter[int] = collections.Counter()
        for position, patch in wanted:
            patched[position].setdefault(earlier[position], []).append(patch)
            earlier[position] += 1

    shard_starts, count = catalog.record_starts[: len(catalog) + 1], starts[len(catalog)]
    layers: list[Layer] = [
        RowMap(shard_starts, np.array(layer)) for layer in itertools.zip_longest(*needed, fillvalue=NOWHERE)
    ]
    layers += [_patch_layer(list(levels.values()), count) for levels in patched.values()]
    return Routes(find_shard_records(catalog), layers)


def find_shard_records(catalog: Catalog) -> RisingMap:
    """Return the map from a catalog's stored rows to their records in the shards."""
    maps = [snapshot.numbering.records for snapshot in catalog.snapshots]
    if len(maps) == 1:
        return maps[0]
    *starts, count = catalog.record_starts[catalog.first_shards].tolist()
    pairs = list(zip(maps, starts, strict=True))
    runs = [RowMap(own.starts, own.targets + start) for own, start in pairs if isinstance(own, RowMap)]
    if len(runs) == len(maps):
        return RowMap.joined(runs)
    pieces = (own.apply(rows) + start for own, start in pairs for rows in counting_pieces(range(own.size)))
    return SelectMap(words_of(pieces, count))


def _patch_layer(levels: list[list[_Patch]], count: int) -> Layer:
    """Return one layer for all patches of a field. Each is several times as large as the next, so few are large.

    Args:
        levels: The patches, the oldest first. Those of one level belong to different snapshots, in their order.
        count: The number of shard records.
    """

    def is_large(level: list[_Patch]) -> bool:
        return is_for_bitmap(sum(patch.entry.rows for patch in level), count)

    maps: list[RowMap | RankMap] = []
    for are_large, alike in itertools.groupby(levels, is_large):
        if are_large:
            maps += (_as_bitmap(level, count) for level in alike)
        else:
            maps.append(_as_runs([patch for level in alike for patch in level], count))
    return maps[0] if len(maps) == 1 and isinstance(maps[0], RowMap) else Overlay(maps[::-1])


def _as_bitmap(level: list[_Patch], count: int) -> RowMap | RankMap:
    """Return the map from shard records to those of one level's patches. No run of its targets spans two files."""
    runs: list[RowMap] = []

    def updated() -> Iterator[Integers]:
        for patch in level:
            for shard_records, records in patch.pieces():
                runs.append(RowMap.to(records))
                yield shard_records

    words = words_of(updated(), count)
    by_rank = RowMap.joined(runs)
    return RankMap(words, by_rank) if by_rank.size else RowMap(np.array([0, count]), np.array([NOWHERE]))


def _as_runs(patches: list[_Patch], count: int) -> RowMap:
    """Return the map from shard records to those of some patches, the oldest of which comes first."""
    pieces = [piece for patch in patches for piece in patch.pieces()]
    if len(pieces) == 1:
        return RowMap.sparse(*pieces[0], count)
    shard_records, records = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
    order = np.argsort(shard_records, kind="stable")
    latest = order[np.diff(shard_records[order], append=count) > 0]
    return RowMap.sparse(shard_records[latest], records[latest], count)
