"""The snapshots that one call of `rf.open` reads, with their rows and shards numbered end to end."""

import bisect
import copy
import functools
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recordfmt import limits
from recordfmt.errors import CorruptError
from recordfmt.format.manifest import ShardEntry
from recordfmt.kernel.contract import Integers
from recordfmt.schema.classes import all_classes, class_difference
from recordfmt.table.snapshot import Fragment, Snapshot


class Catalog:
    """The fragments of one or more snapshots with one schema, laid end to end. It says which holds a row.

    A row's number in this numbering is its *stored row*, and a fragment's is its *shard number*.
    """

    def __init__(self, snapshots: Sequence[Snapshot]) -> None:
        self.snapshots = tuple(snapshots)
        self.schema = snapshots[0].manifest.schema
        self.is_remote = any(snapshot.is_remote for snapshot in snapshots)
        self._entries: list[ShardEntry] = [entry for one in snapshots for entry in one.manifest.shards]
        self._first_shards = list(itertools.accumulate((len(one.manifest.shards) for one in snapshots), initial=0))
        starts = list(itertools.accumulate([entry.rows for entry in self._entries], initial=0))
        self.rows = starts[-1]
        if self.rows > limits.DATASET_ROWS:
            raise CorruptError(f"{snapshots[0]} has more than 2^63 - 1 rows")
        self.starts: Integers = np.array(starts, np.int64)  # each fragment's first row, and last the total

    def __reduce__(self) -> tuple[type["Catalog"], tuple[tuple[Snapshot, ...]]]:
        return Catalog, (self.snapshots,)

    def __len__(self) -> int:
        return len(self._entries)

    def __getitem__(self, shard: int) -> Fragment:
        """Return a fragment by its number. Each is made when asked for, so that 10,000 shards open quickly."""
        snapshot = self.snapshots[bisect.bisect_right(self._first_shards, shard) - 1]
        return Fragment(snapshot, self._entries[shard], self.starts.item(shard))

    def __iter__(self) -> Iterator[Fragment]:
        return map(self.__getitem__, range(len(self)))

    def shards_of(self, rows: Integers) -> Integers:
        """Return the number of the shard that holds each stored row."""
        return np.searchsorted(self.starts, rows, side="right") - 1

    def fragment_of(self, row: int) -> Fragment:
        """Return the fragment that holds a stored row."""
        return self[int(np.searchsorted(self.starts, row, side="right")) - 1]

    @functools.cached_property
    def identity(self) -> str:
        """A digest of the content, which is the same wherever the files lie. Saved loader states depend on it."""
        return hashlib.sha256("".join(snapshot.identity for snapshot in self.snapshots).encode()).hexdigest()[:16]

    @functools.cached_property
    def bytes(self) -> int:
        """The size of all shards."""
        return sum(snapshot.shard_bytes for snapshot in self.snapshots)


def mean_row_bytes(catalogs: Sequence[Catalog]) -> int:
    """Return the stored size of an average row, rounded up. The default order of `Blocks` depends on it."""
    return sum(one.bytes for one in catalogs) // max(sum(one.rows for one in catalogs), 1) + 1


def merged_metadata(snapshots: Sequence[Snapshot]) -> dict[str, Any]:
    """Return a copy of the snapshots' metadata. The first wins where they disagree, but a later one may add classes."""
    own = [snapshot.manifest.metadata for snapshot in snapshots]
    classes = {} if class_difference(("", one) for one in own) else all_classes(own)
    return copy.deepcopy({key: value for one in reversed(own) for key, value in one.items()} | classes)
