"""The three numbers that a row has in one version of a dataset.

- Its *row* is what users index with. It falls when a row before it is deleted.
- Its *shard record* counts through the records of all shards, the deleted ones too. It falls at a compaction.
- Its *row id* never changes.

In a dataset that was never edited, the three are equal. The maps between them are runs, or bitmaps where those
would be too many, and are made of the sets of rows a piece at a time. So they take a few bits a row at most.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from recordfmt import limits
from recordfmt.errors import CorruptError, Error, NotFoundError
from recordfmt.format.entries import ShardEntry, StoredRowSet
from recordfmt.kernel.bit_maps import RisingMap, SelectMap, is_for_bitmap, words_of
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import RowMap

if TYPE_CHECKING:
    from pyroaring import BitMap64

    from recordfmt.table.snapshot import Snapshot

_NO_ROWS: Integers = np.zeros(0, np.int64)
_PIECE_ROWS = 1 << 14
_STORED_BYTES_PER_RUN = 2  # what a Roaring bitmap takes for a number that stands alone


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
    def records(self) -> RisingMap:
        """The map from rows to shard records."""
        shards, count = self._manifest.shards, int(self.record_starts[-1])
        self.load(entry.deleted for entry in shards)
        if _are_scattered((entry.deleted for entry in shards), count):
            return SelectMap.skipping(self._deleted_pieces(), count)
        return RowMap.skipping_targets(RowMap.joined(list(map(RowMap.to, self._deleted_pieces()))), count)

    @functools.cached_property
    def ids(self) -> RisingMap:
        """The map from shard records to row ids."""
        if self._manifest.stamp is None:
            return RowMap.skipping(_NO_ROWS, int(self.record_starts[-1]))
        shards = [entry for entry in self._manifest.shards if entry.rows]
        self.load(entry.ids for entry in shards)
        if not any(entry.ids for entry in shards):
            first_ids = np.array([entry.first_id for entry in shards], np.int64)
            return RowMap(np.cumsum([0, *(entry.rows for entry in shards)], dtype=np.int64), first_ids)
        count = _id_range(shards[-1]).stop
        if _are_scattered((entry.ids for entry in shards), count):
            return SelectMap(words_of((ids for entry in shards for ids in self.id_pieces(entry)), count))
        runs = (map(RowMap.to, self.id_pieces(entry)) if entry.ids else [_counting_up(entry)] for entry in shards)
        return RowMap.joined([one for own in runs for one in own])

    def deleted_in(self, shard: ShardEntry) -> Integers:
        """Return the deleted records of one shard, counted from its start, in rising order."""
        return np.concatenate([_NO_ROWS, *self.deleted_pieces(shard)])

    def deleted_pieces(self, shard: ShardEntry) -> Iterator[Integers]:
        """Yield what `deleted_in` returns, a bounded number at a time."""
        if shard.deleted:
            from recordfmt.format.row_sets import pieces_of

            yield from pieces_of(self._row_set(shard.deleted, range(shard.rows)))

    def ids_in(self, entry: ShardEntry) -> Integers:
        """Return the row id of each record of a shard or a patch, in a manifest that has a stamp."""
        return np.concatenate([_NO_ROWS, *self.id_pieces(entry)])

    def id_pieces(self, entry: ShardEntry) -> Iterator[Integers]:
        """Yield what `ids_in` returns, a bounded number at a time."""
        allowed = _id_range(entry)
        if entry.ids is None:
            yield from counting_pieces(allowed)
            return
        from recordfmt.format.row_sets import pieces_of

        ids = self._row_set(entry.ids, allowed)
        if (ids.min(), ids.max()) != (entry.first_id, entry.last_id):
            raise self._damaged(entry.ids.path, "a set of rows in it has other ids than the manifest says")
        yield from pieces_of(ids)

    def load(self, row_sets: Iterable[StoredRowSet | None]) -> None:
        """Read the files of some sets now. A store is asked for all of them at once."""
        if self._snapshot.is_remote:
            from recordfmt.runtime.executor import gather

            gather(self._file, {one.path for one in row_sets if one is not None} - self._files.keys())

    def _deleted_pieces(self) -> Iterator[Integers]:
        """Yield all shard records that are deleted, in rising order."""
        for entry, start in zip(self._manifest.shards, self.record_starts.tolist(), strict=False):
            if entry.deleted:
                yield from (records + start for records in self.deleted_pieces(entry))

    def _row_set(self, stored: StoredRowSet, allowed: range) -> "BitMap64":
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


def counting_pieces(numbers: range) -> Iterator[Integers]:
    """Yield a range of numbers in arrays of a bounded size."""
    return (np.arange(first, min(first + _PIECE_ROWS, numbers.stop)) for first in numbers[::_PIECE_ROWS])


def _are_scattered(row_sets: Iterable[StoredRowSet | None], count: int) -> bool:
    """Return whether some sets of numbers below `count` have too many runs. Their stored size tells."""
    return is_for_bitmap(sum(one.bytes for one in row_sets if one) // _STORED_BYTES_PER_RUN, count)


def _id_range(entry: ShardEntry) -> range:
    assert entry.first_id is not None
    assert entry.last_id is not None
    return range(entry.first_id, entry.last_id + 1)


def _counting_up(shard: ShardEntry) -> RowMap:
    """Return the map from a shard's records to their ids, if those have no gap."""
    return RowMap(np.array([0, shard.rows]), np.array([shard.first_id]))
