"""Storing new values of some rows: in a side file where they fill most of a fragment, and otherwise in patches.

Either way the cost is in proportion to the new values. A field's patches are joined as they pile up, so that each is
several times the size of the next, and a reader has only a few to open.
"""

import contextlib
import dataclasses

import numpy as np
from numpy.typing import NDArray

from recordfmt.edit.job import EditJob
from recordfmt.edit.values import Blanks, Share, Values, write_shares
from recordfmt.format.entries import PATCH, SIDE, FileLayout, ShardEntry
from recordfmt.format.index import carried_index
from recordfmt.format.manifest import Manifest
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.schema import Field, Schema
from recordfmt.table.files import SealedFile
from recordfmt.writer.rolling_writer import RollingWriter

_SMALL_PATCH_BYTES = 16 << 10  # a patch up to this size costs less than its index, so the next one takes it in
_PATCH_GROWTH = 4  # and so does one that is at most this many times as large
_RECORD_BYTES = 24  # about what a record takes beyond its values


def place_values(
    job: EditJob, draft: Manifest, fields: Schema, rows: Integers, new: Values, old: Values | None
) -> Manifest:
    """Write the files that give some rows new values, and return the draft with them.

    Args:
        job: The edit.
        draft: The next manifest so far, which has the fields.
        fields: The fields that get values.
        rows: The row of the latest version that each position of `new` is for, or NOWHERE. No row is there twice.
        new: The new values.
        old: The fields' present values, by row, or None for fields that are new.
    """
    placer = _Placer(job, draft, fields, new, old or Blanks(fields))
    positions = np.argsort(rows, kind="stable")[np.count_nonzero(rows == NOWHERE) :]
    rows, starts = rows[positions], job.opened.catalog.starts
    bounds = np.searchsorted(rows, starts)
    counts = np.diff(bounds)
    is_dense = (2 * counts >= np.diff(starts)) & (counts > 0)
    shards = list(draft.shards)
    for number in np.flatnonzero(is_dense).tolist():
        own, shard = slice(bounds[number], bounds[number + 1]), shards[number]
        side = placer.write_side(shard, starts.item(number), rows[own], positions[own])
        shards[number] = shard._replace(sides=(*shard.sides, side))
    patches, is_sparse = list(draft.patches), np.repeat(~is_dense, counts)
    for field in fields:
        patches = placer.with_new_patch(patches, field, rows[is_sparse], positions[is_sparse], np.flatnonzero(is_dense))
    return dataclasses.replace(draft, shards=tuple(shards), patches=tuple(patches))


class _Placer:
    """Writes the side files and patches of one call of `place_values`."""

    def __init__(self, job: EditJob, draft: Manifest, fields: Schema, new: Values, old: Values) -> None:
        self._job, self._draft, self._fields, self._new, self._old = job, draft, fields, new, old
        self._numbering = job.base.numbering

    def write_side(self, shard: ShardEntry, first_row: int, rows: Integers, positions: Integers) -> ShardEntry:
        """Write a side file for a shard, with new values for some of its rows, and return its entry."""
        deleted = self._numbering.deleted_in(shard)
        if len(rows) == shard.rows:
            return self._write_file(self._fields, [Share(self._new, rows - first_row, positions)], SIDE)
        records = np.delete(np.arange(shard.rows), deleted)  # of each of the fragment's rows
        others = np.delete(np.arange(len(records)), rows - first_row)
        shares = [
            Share(self._new, records[rows - first_row], positions),
            Share(self._old, records[others], others + first_row),
            Share(Blanks(self._fields), deleted, deleted),
        ]
        return self._write_file(self._fields, shares, SIDE)

    def with_new_patch(
        self, patches: list[ShardEntry], field: Field, rows: Integers, positions: Integers, new_sides: Integers
    ) -> list[ShardEntry]:
        """Return the patches, with a new one for some rows of a field in place of those that it takes in.

        It takes in every patch that has rows in the fragments `new_sides`, and drops those rows, as they would
        override the side files.
        """
        field_id, starts = self._draft.field_id(field.name), self._job.opened.catalog.starts
        own = [patch for patch in patches if patch.layout and patch.layout.field_ids == (field_id,)]

        def is_in_new_side(some_rows: Integers) -> NDArray[np.bool_]:
            return np.isin(np.searchsorted(starts, some_rows, side="right") - 1, new_sides)

        first, size = len(own), len(rows) * (self._new.row_bytes(positions) + _RECORD_BYTES)
        while len(rows) and first and own[first - 1].bytes <= max(_SMALL_PATCH_BYTES, _PATCH_GROWTH * size):
            first, size = first - 1, size + own[first - 1].bytes
        if len(new_sides):
            first = next((at for at in range(first) if is_in_new_side(self._rows_of(own[at])).any()), first)
        kept = np.unique(np.concatenate([rows[:0], *map(self._rows_of, own[first:])]))
        kept = kept[~(is_in_new_side(kept) | np.isin(kept, rows))]
        patches = [patch for patch in patches if patch not in own[first:]]
        if len(all_rows := np.union1d(rows, kept)):
            # The patches that are taken in are the latest, so their values are the field's present ones.
            shares = [
                Share(self._new, np.searchsorted(all_rows, rows), positions),
                Share(self._old, np.searchsorted(all_rows, kept), kept),
            ]
            entry = self._write_file(Schema([field]), shares, PATCH)
            patches.append(self._job.with_ids(entry, self._numbering.row_ids(all_rows)))
        return patches

    def _rows_of(self, patch: ShardEntry) -> Integers:
        """Return the rows that a patch has values for, less those that were deleted since."""
        rows = self._numbering.rows_of_ids(self._numbering.ids_in(patch))
        return np.compress(rows != NOWHERE, rows)

    def _write_file(self, schema: Schema, shares: list[Share], suffix: str) -> ShardEntry:
        transaction, sealed = self._job.begin(), list[SealedFile]()
        indexed = carried_index(schema, self._draft.index)
        settings = Manifest(schema, indexed, self._draft.compression, chunks=self._draft.chunks)
        count = sum(len(share.records) for share in shares)
        with contextlib.closing(RollingWriter(transaction, settings, sealed.append, edit_rows=count)) as output:
            write_shares(output, shares)
            output.checkpoint()
        (file,) = sealed
        layout = FileLayout(schema, tuple(map(self._draft.field_id, schema.positions)), indexed)
        return transaction.add_record_file(file, suffix)._replace(layout=layout)
