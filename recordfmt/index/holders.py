"""Which record file holds a field's value for each row: the rules of "Rows" in spec/edits.md, for the indexes."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recordfmt.index.files import IndexFiles
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE, RowMap
from recordfmt.schema import Field
from recordfmt.table.catalog import Catalog
from recordfmt.table.routes import Routes, find_routes

NO_ROWS: Integers = np.zeros(0, np.int64)


class Patch(NamedTuple):
    """A patch, and the rows whose present values it holds."""

    number: int  # of the file
    rows: Integers  # the stored row of each record, or NOWHERE if that was deleted or a later patch has it


class Located(NamedTuple):
    """The records of one file that hold a field for some of the rows that were asked about."""

    number: int  # of the file, or NOWHERE for the rows that have no value in any, and so are None
    records: Integers  # counted within the file, in rising order
    positions: Integers  # of each one's row among those that were asked about


class FieldHolders:
    """The files that hold one field of a catalog."""

    def __init__(self, catalog: Catalog, position: int) -> None:
        self._catalog, self._position = catalog, position

    def locate(self, rows: Integers) -> Iterator[Located]:
        """Yield the records that hold the field for some stored rows, which may repeat and be in any order."""
        records = self._routes.last_records(rows) if self._catalog.is_edited else rows
        order = np.argsort(records, kind="stable")
        rising, starts = records[order], self._catalog.record_starts
        bounds = np.searchsorted(rising, starts)
        if bounds[0]:
            yield Located(NOWHERE, rising[: bounds[0]], order[: bounds[0]])
        for number in np.flatnonzero(np.diff(bounds)).tolist():
            own = slice(bounds[number], bounds[number + 1])
            yield Located(number, rising[own] - starts[number], order[own])

    @functools.cached_property
    def by_fragment(self) -> list[int]:
        """The number of the shard or side file that has the field in each fragment, or NOWHERE."""
        catalog = self._catalog
        if not catalog.is_edited:
            return list(range(len(catalog)))
        numbers, sides = [], self._first_sides()
        for snapshot, first_shard, first_side in zip(catalog.snapshots, catalog.first_shards, sides, strict=False):
            for shard, fragment in enumerate(snapshot.fragments(), first_shard):
                holder = fragment.holders().get(self._position)
                numbers.append(NOWHERE if holder is None else first_side + holder - 1 if holder else shard)
                first_side += len(fragment.entry.sides)
        return numbers

    @functools.cached_property
    def patches(self) -> list[Patch]:
        """The patches of the field."""
        catalog, patches = self._catalog, []
        ends = self._first_sides()[1:]  # a snapshot's patches come just before the next one's side files
        for snapshot, first_shard, end in zip(catalog.snapshots, catalog.first_shards, ends, strict=False):
            for number, patch in enumerate(snapshot.patches(), end - len(snapshot.manifest.patches)):
                if patch.positions() == (self._position,):
                    routes, numbering = self._routes, snapshot.numbering  # routes first, as they read all sets at once
                    rows = numbering.rows_of_ids(numbering.ids_in(patch.entry))
                    live = np.flatnonzero(rows != NOWHERE)
                    rows[live] += catalog.starts[first_shard]
                    rows[live[routes.last_records(rows[live]) != live + catalog.record_starts[number]]] = NOWHERE
                    patches.append(Patch(number, rows))
        return patches

    @functools.cached_property
    def patched_rows(self) -> Integers:
        """The stored rows whose value is in a patch, in rising order."""
        return np.sort(np.concatenate([NO_ROWS, *(patch.rows[patch.rows != NOWHERE] for patch in self.patches)]))

    @functools.cached_property
    def _routes(self) -> Routes:
        return find_routes(self._catalog, [self._position])

    def _first_sides(self) -> list[int]:
        """Return the number of each snapshot's first file that is no shard, and last the number of all files."""
        manifests = [snapshot.manifest for snapshot in self._catalog.snapshots]
        counts = (sum(len(shard.sides) for shard in one.shards) + len(one.patches) for one in manifests)
        return list(itertools.accumulate(counts, initial=len(self._catalog)))


class Holders:
    """A catalog and its index files, with the `FieldHolders` of each field once they are needed."""

    def __init__(self, catalog: Catalog, files: IndexFiles) -> None:
        self.catalog, self.files = catalog, files
        self._fields: dict[str, FieldHolders] = {}

    def of(self, field: Field) -> FieldHolders:
        """Return the files that hold a field."""
        if (holders := self._fields.get(field.name)) is None:
            holders = self._fields[field.name] = FieldHolders(self.catalog, self.catalog.schema.positions[field.name])
        return holders

    def replaced_records(self, field: Field) -> Iterator[tuple[int, Integers]]:
        """Yield each file that holds a field, with its records that are deleted or have a later value, in order."""
        holders, catalog = self.of(field), self.catalog
        bounds = np.searchsorted(holders.patched_rows, catalog.starts).tolist()
        for shard, number in enumerate(holders.by_fragment):
            if number == NOWHERE:
                continue
            fragment, patched = catalog[shard], holders.patched_rows[bounds[shard] : bounds[shard + 1]]
            if not fragment.entry.deleted:
                yield number, patched - fragment.first_row
                continue
            deleted = fragment.snapshot.numbering.deleted_in(fragment.entry)
            records = RowMap.skipping(deleted, fragment.entry.rows)
            yield number, np.union1d(deleted, records.apply(patched - fragment.first_row))
        for patch in holders.patches:
            yield patch.number, np.flatnonzero(patch.rows == NOWHERE)
