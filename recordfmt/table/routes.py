"""Which records a row of an edited dataset is made of: see "Rows" in spec/edits.md."""

import collections
import itertools
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE, RowMap
from recordfmt.table.catalog import Catalog
from recordfmt.table.snapshot import Snapshot


class Routes(NamedTuple):
    """The way from a catalog's stored rows to the records that hold some of their fields.

    Attributes:
        shard_records: The map from a stored row to its record in a shard.
        layers: Maps from that record to the ones to read. Where two of these have a field, the later layer's counts.
    """

    shard_records: RowMap
    layers: list[RowMap]

    def last_records(self, rows: Integers) -> Integers:
        """Return the last record of each row, or NOWHERE. On the routes to one field, that holds the row's value."""
        shard_records, found = self.shard_records.apply(rows), np.full(len(rows), NOWHERE)
        for layer in self.layers:
            records = layer.apply(shard_records)
            found = np.where(records == NOWHERE, found, records)
        return found


def find_routes(catalog: Catalog, positions: Collection[int]) -> Routes:
    """Return the routes to the fields at some positions of the schema. Files that hold none of them are left out."""
    starts = catalog.record_starts.tolist()
    other_starts = iter(starts[len(catalog) :])  # of the side files and patches, which are met here in their order
    needed: list[list[int]] = []  # for each fragment, the first record of each file to read
    patched: dict[int, list[tuple[Integers, Integers]]] = collections.defaultdict(list)
    for snapshot, first_shard in zip(catalog.snapshots, catalog.first_shards, strict=False):
        for shard, fragment in enumerate(snapshot.fragments(), first_shard):
            own_starts = [starts[shard], *itertools.islice(other_starts, len(fragment.entry.sides))]
            holders = {holder for position, holder in fragment.holders().items() if position in positions}
            needed.append([own_starts[holder] for holder in sorted(holders)])
        for position, shard_records, records in _patched_records(snapshot, positions, other_starts):
            patched[position].append((shard_records + starts[first_shard], records))

    shard_starts = catalog.record_starts[: len(catalog) + 1]
    layers = [RowMap(shard_starts, np.array(layer)) for layer in itertools.zip_longest(*needed, fillvalue=NOWHERE)]
    layers += [_patch_layer(patches, starts[len(catalog)]) for patches in patched.values()]
    return Routes(_shard_records(catalog), layers)


def _shard_records(catalog: Catalog) -> RowMap:
    maps = [snapshot.numbering.records for snapshot in catalog.snapshots]
    if len(maps) == 1:
        return maps[0]
    pairs = zip(maps, catalog.record_starts[catalog.first_shards].tolist(), strict=False)
    return RowMap.joined([RowMap(own.starts, own.targets + start) for own, start in pairs])


def _patched_records(
    snapshot: Snapshot, positions: Collection[int], patch_starts: Iterator[int]
) -> Iterator[tuple[int, Integers, Integers]]:
    """Yield the field of each patch that is wanted, the shard records that it updates, and its own record for each."""
    patches = zip(snapshot.patches(), patch_starts, strict=False)
    wanted = [
        (patch.entry, start, position) for patch, start in patches if (position := patch.positions()[0]) in positions
    ]
    numbering = snapshot.numbering
    numbering.load(entry.ids for entry, _, _ in wanted)
    for entry, start, position in wanted:
        shard_records = numbering.ids.invert(numbering.ids_in(entry))
        present = (shard_records != NOWHERE).nonzero()[0]
        yield position, shard_records[present], present + start


def _patch_layer(patches: list[tuple[Integers, Integers]], count: int) -> RowMap:
    """Return one layer for all patches of a field, the oldest of which comes first."""
    if len(patches) == 1:
        return RowMap.sparse(*patches[0], count)
    shard_records, records = (np.concatenate(arrays) for arrays in zip(*patches, strict=True))
    order = np.argsort(shard_records, kind="stable")
    latest = order[np.diff(shard_records[order], append=count) > 0]
    return RowMap.sparse(shard_records[latest], records[latest], count)
