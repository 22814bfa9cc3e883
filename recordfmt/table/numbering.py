"""The three numbers that a row has in one version of a dataset.

- Its *row* is what users index with. It falls when a row before it is deleted.
- Its *shard record* counts through the records of all shards, the deleted ones too. It falls at a compaction.
- Its *row id* never changes.

In a dataset that was never edited, the three are equal.
"""

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from recordfmt import limits
from recordfmt.errors import CorruptError, Error, NotFoundError
from recordfmt.format.entries import ShardEntry, StoredRowSet
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import RowMap

if TYPE_CHECKING:
    from recordfmt.table.snapshot import Snapshot

_NO_ROWS: Integers = np.zeros(0, np.int64)


class Numbering:
    """Translates between a snapshot's rows, shard records and row ids. It reads each set of rows when first needed.

    Attributes:
        record_starts: The first shard record of each fragment, and last the total.
    """

    def __init__(self, snapshot: "Snapshot") -> None:
        self._snapshot, self._manifest = snapshot, snapshot.manifest
        self.record_starts: Integers = np.cumsum([0, *(one.rows for one in self._manifest.shards)], dtype=np.int64)
        self._files: dict[str, bytes] = {}

    def row_ids(self, rows: Integers) -> Integers:
        """Return the id of each row."""
        return self.ids.apply(self.records.apply(rows))

    def rows_of_ids(self, ids: Integers) -> Integers:
        """Return the row that has each id, or NOWHERE."""
        return self.records.invert(self.ids.invert(ids))

    @functools.cached_property
    def records(self) -> RowMap:
        """The map from rows to shard records."""
        return RowMap.skipping(self.deleted_records(), int(self.record_starts[-1]))

    @functools.cached_property
    def ids(self) -> RowMap:
        """The map from shard records to row ids."""
        if self._manifest.stamp is None:
            return RowMap.skipping(_NO_ROWS, int(self.record_starts[-1]))
        shards = [entry for entry in self._manifest.shards if entry.rows]
        self.load(entry.ids for entry in shards)
        if not any(entry.ids for entry in shards):
            first_ids = np.array([entry.first_id for entry in shards], np.int64)
            return RowMap(np.cumsum([0, *(entry.rows for entry in shards)], dtype=np.int64), first_ids)
        return RowMap.joined([RowMap.to(self.ids_in(entry)) if entry.ids else _counting_up(entry) for entry in shards])

    def deleted_records(self) -> Integers:
        """Return all shard records that are deleted, in rising order."""
        shards = self._manifest.shards
        self.load(entry.deleted for entry in shards)
        pairs = zip(shards, self.record_starts.tolist(), strict=False)
        return np.concatenate([_NO_ROWS, *(self.deleted_in(entry) + start for entry, start in pairs if entry.deleted)])

    def deleted_in(self, shard: ShardEntry) -> Integers:
        """Return the deleted records of one shard, counted from its start, in rising order."""
        return self._row_set(shard.deleted, range(shard.rows)) if shard.deleted else _NO_ROWS

    def ids_in(self, entry: ShardEntry) -> Integers:
        """Return the row id of each record of a shard or a patch, in a manifest that has a stamp."""
        assert entry.first_id is not None
        assert entry.last_id is not None
        if entry.ids is None:
            return np.arange(entry.first_id, entry.last_id + 1)
        ids = self._row_set(entry.ids, range(entry.first_id, entry.last_id + 1))
        if (ids[0], ids[-1]) != (entry.first_id, entry.last_id):
            raise self._damaged(entry.ids.path, "a set of rows in it has other ids than the manifest says")
        return ids

    def load(self, row_sets: Iterable[StoredRowSet | None]) -> None:
        """Read the files of some sets now. A store is asked for all of them at once."""
        if self._snapshot.is_remote:
            from recordfmt.runtime.executor import gather

            gather(self._file, {one.path for one in row_sets if one is not None} - self._files.keys())

    def _row_set(self, stored: StoredRowSet, allowed: range) -> Integers:
        from recordfmt.format.row_sets import parse_row_set

        try:
            return parse_row_set(self._file(stored.path), stored, allowed)
        except ValueError as error:
            self._files.pop(stored.path, None)  # the damage may have been done on the way
            raise self._damaged(stored.path, f"a set of rows in it {error}") from None

    def _file(self, name: str) -> bytes:
        if (data := self._files.get(name)) is None:
            try:
                data = self._files[name] = self._snapshot.folder.read(name, limits.VALUE_BYTES) or b""
            except NotFoundError as error:
                raise self._snapshot.explain(name, error) from None
        return data

    def _damaged(self, name: str, problem: str) -> Error:
        path = self._snapshot.folder.describe(name)
        return self._snapshot.explain(name, CorruptError(f"{path}: {problem}", shard=path))


def _counting_up(shard: ShardEntry) -> RowMap:
    """Return the map from a shard's records to their ids, if those have no gap."""
    return RowMap(np.array([0, shard.rows]), np.array([shard.first_id]))
