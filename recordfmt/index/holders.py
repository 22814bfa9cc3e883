"""Which record file holds a field's value for each row: the rules of "Rows" in spec/edits.md, for the indexes."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from recordfmt.index.files import IndexFiles
from recordfmt.index.rowset import CHUNK_ROWS, RowSet
from recordfmt.kernel.bit_maps import Overlay, RankMap, RisingMap
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.schema import Field
from recordfmt.table.catalog import Catalog
from recordfmt.table.numbering import Numbering, counting_pieces
from recordfmt.table.routes import Routes, find_routes, find_shard_records

NO_ROWS: Integers = np.zeros(0, np.int64)


class Patch(NamedTuple):
    """A patch, and the rows whose present values it holds."""

    number: int  # of the file
    records: range  # its own, by their numbers in the catalog
    routes: Routes  # to its field
    # Gives the stored row of each of its records, or NOWHERE if that was deleted or a later patch has it.
    stored_rows: Callable[[Integers], Integers]

    def records_of(self, rows: Integers) -> Integers:
        """Return its records that hold the present values of any of some stored rows, counted within the file."""
        records = self.routes.last_records(rows) - self.records.start
        return np.compress((records >= 0) & (records < len(self.records)), records)

    def all_rows(self) -> Iterator[Integers]:
        """Yield the `stored_rows` of all its records in order, a bounded number at a time."""
        return map(self.stored_rows, counting_pieces(range(len(self.records))))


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
                    patches.append(self._patch(number, snapshot.numbering, catalog.starts.item(first_shard)))
        return patches

    @functools.cached_property
    def patched_rows(self) -> RowSet:
        """The stored rows whose value is in a patch."""
        small = (rows for patch in self.patches if patch.number not in self._bitmaps for rows in patch.all_rows())
        bitmaps = set(self._bitmaps.values()) if self.patches else ()
        large = (self._routes.shard_records.invert(records) for one in bitmaps for records in one.mapped_numbers())
        return RowSet.of(rows[rows != NOWHERE] for rows in itertools.chain(small, large))

    def _patch(self, number: int, numbering: Numbering, first_row: int) -> Patch:
        """Return a patch of a snapshot whose stored rows start at `first_row`. Only a small one lists its rows."""
        routes = self._routes  # first, as they read all sets at once
        own = range(*self._catalog.record_starts[number : number + 2].tolist())
        if (bitmap := self._bitmaps.get(number)) is not None:
            return Patch(number, own, routes, functools.partial(_rows_through, bitmap, routes, own.start))
        rows = numbering.rows_of_ids(numbering.ids_in(self._catalog.file(number).entry))
        rows[rows != NOWHERE] += first_row
        return Patch(number, own, routes, _if_latest(routes, rows, np.arange(own.start, own.stop)).take)

    @functools.cached_property
    def _bitmaps(self) -> dict[int, RankMap]:
        """The map that leads to each large patch, by the number of its file."""
        maps = (one for layer in self._routes.layers if isinstance(layer, Overlay) for one in layer.maps)
        bitmaps = (one for one in maps if isinstance(one, RankMap))
        return {number: one for one in bitmaps for number in self._catalog.files_of(one.by_rank.targets).tolist()}

    @functools.cached_property
    def _routes(self) -> Routes:
        return find_routes(self._catalog, [self._position])

    def _first_sides(self) -> list[int]:
        """Return the number of each snapshot's first file that is no shard, and last the number of all files."""
        manifests = [snapshot.manifest for snapshot in self._catalog.snapshots]
        counts = (sum(len(shard.sides) for shard in one.shards) + len(one.patches) for one in manifests)
        return list(itertools.accumulate(counts, initial=len(self._catalog)))


def _rows_through(bitmap: RankMap, routes: Routes, first_record: int, records: Integers) -> Integers:
    """Return the `stored_rows` of some records of a large patch."""
    records = records + first_record
    return _if_latest(routes, routes.shard_records.invert(bitmap.invert(records)), records)


def _if_latest(routes: Routes, rows: Integers, records: Integers) -> Integers:
    """Put NOWHERE for each stored row whose present value is not in the record that is given for it."""
    live = np.flatnonzero(rows != NOWHERE)
    rows[live[routes.last_records(rows[live]) != records[live]]] = NOWHERE
    return rows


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

    def replaced_records(self, field: Field) -> Iterator[tuple[int, RowSet]]:
        """Yield each file that holds a field, with its records that are deleted or have a later value, in order."""
        holders = self.of(field)
        for shard, number in enumerate(holders.by_fragment):
            if number != NOWHERE:
                yield number, RowSet.of(self._replaced_in(shard, holders.patched_rows))
        for patch in holders.patches:
            yield patch.number, RowSet.of_masks(rows == NOWHERE for rows in patch.all_rows())

    def _replaced_in(self, shard: int, patched_rows: RowSet) -> Iterator[Integers]:
        """Yield the records of a fragment that are deleted or patched, in pieces."""
        catalog, fragment = self.catalog, self.catalog[shard]
        patched = patched_rows.stretches(CHUNK_ROWS, range(*catalog.starts[shard : shard + 2].tolist()))
        if not fragment.entry.deleted:
            yield from (rows - fragment.first_row for rows in patched)
            return
        yield from fragment.snapshot.numbering.deleted_pieces(fragment.entry)
        yield from (self._shard_records.apply(rows) - catalog.record_starts[shard] for rows in patched)

    def rows_of_records(self, shard: int, records: Integers) -> Integers:
        """Return the stored row of each of some records of a fragment, or NOWHERE if it is deleted."""
        if not self.catalog[shard].entry.deleted:
            return records + self.catalog.starts.item(shard)
        return self._shard_records.invert(records + self.catalog.record_starts[shard])

    @functools.cached_property
    def _shard_records(self) -> RisingMap:
        return find_shard_records(self.catalog)
