"""The sets of tables on which SQLite runs a condition. Together they have every row's present values.

- In a dataset that was never edited, they are the shards' indexes.
- A fragment's shard and side files have their records in the same order, so their indexes are joined on `_row`. Only
  the files with fields that the condition reads take part. Matches that are deleted or patched are then left out.
- A patch's own index answers a condition that reads only its field.
- For any other condition, the values of the patched rows are gathered into a temporary index. So are the rows of a
  fragment for which the condition needs more files than SQLite can join.
"""

import bisect
import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from recordfmt.index import connections
from recordfmt.index.connections import Functions
from recordfmt.index.copying import BLOCK_ROWS, blocks
from recordfmt.index.files import IndexFiles
from recordfmt.index.gathered import GatheredIndex
from recordfmt.index.holders import NO_ROWS, Holders, Patch
from recordfmt.index.names import IndexNames, Subject, field_of
from recordfmt.index.predicate.scope import Scope
from recordfmt.index.rowset import RowSet
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.table.catalog import ROW_ID
from recordfmt.table.numbering import Numbering

_MOST_KEPT = 16  # sets of fields whose sources, and so whose temporary indexes, are kept


class SnapshotRows(NamedTuple):
    """Where one snapshot's rows lie in its catalog."""

    numbering: Numbering
    first_row: int

    def of_records(self, shard_records: Integers) -> Integers:
        """Return the stored row of each shard record, or NOWHERE if it is deleted."""
        rows = self.numbering.records.invert(shard_records)
        return np.where(rows == NOWHERE, NOWHERE, rows + self.first_row) if self.first_row else rows

    def records_of(self, rows: Integers) -> Integers:
        """Return the shard record of each stored row."""
        return self.numbering.records.apply(rows - self.first_row)


@dataclass(slots=True)
class Source(ABC):
    """Some tables that a condition can run on, and what their records are in the dataset."""

    scope: Scope  # the SQL for the tables and for the fields in them
    records: range  # the numbers that `_row` counts through: the snapshot's shard records, except in a patch
    numbers: Sequence[int]  # of the record files whose indexes these are
    snapshot: SnapshotRows

    @abstractmethod
    def find(self, sql: str, parameters: Sequence[object], functions: Functions) -> Integers:
        """Return the values of `_row` that the rows of a SELECT list with `group_concat`."""

    @abstractmethod
    def stored_rows(self, found: Integers) -> Integers:
        """Return the stored row for each `_row`, or NOWHERE if these tables do not have a row's present values."""

    @abstractmethod
    def has_any(self, rows: RowSet) -> bool:
        """Return whether these tables may have any of some stored rows."""

    def holder(self, subject: Subject) -> int | None:
        """Return the number of the record file whose index has a subject here, if there is one."""
        place = self.scope.place(field_of(subject))
        return None if place is None or not self.numbers else self.numbers[place]


@dataclass(slots=True)
class _IndexedFiles(Source):
    """The indexes of one or more record files, which have their records in the same order."""

    files: IndexFiles

    def find(self, sql: str, parameters: Sequence[object], functions: Functions) -> Integers:
        first, *others = self.numbers
        text = _joined_text(self.files.ask(first, sql, parameters, others, functions))
        return self.files.parse_records(first, text) if text else NO_ROWS


@dataclass(slots=True)
class FragmentSource(_IndexedFiles):
    """Some of a fragment's files."""

    rows: range  # the fragment's stored rows
    patched_rows: Integers  # among those, in rising order

    def stored_rows(self, found: Integers) -> Integers:
        has_deleted = len(self.rows) < len(self.records)
        rows = self.snapshot.of_records(found + self.records.start) if has_deleted else found + self.rows.start
        if len(patched := self.patched_rows):
            rows[patched[np.searchsorted(patched[:-1], rows)] == rows] = NOWHERE
        return rows

    def has_any(self, rows: RowSet) -> bool:
        return _has_any(rows, self.rows)

    def records_of(self, rows: Integers) -> Integers:
        """Return the `_row` of each of some of the fragment's stored rows."""
        if len(self.rows) == len(self.records):
            return rows - self.rows.start
        return self.snapshot.records_of(rows) - self.records.start


@dataclass(slots=True)
class _PatchSource(_IndexedFiles):
    """One patch."""

    patch: Patch

    def stored_rows(self, found: Integers) -> Integers:
        return self.patch.rows[found]

    def has_any(self, rows: RowSet) -> bool:
        return _has_any(rows, self.patch.rows[self.patch.rows != NOWHERE])


@dataclass(slots=True)
class _GatheredRows(Source):
    """A temporary index of some of a snapshot's rows."""

    gathered: GatheredIndex
    parts: list[range | Integers]  # its stored rows

    def find(self, sql: str, parameters: Sequence[object], functions: Functions) -> Integers:
        text = _joined_text(self.gathered.ask(sql, parameters, functions))
        return np.fromstring(text, np.int64, sep=",") if text else NO_ROWS

    def stored_rows(self, found: Integers) -> Integers:
        return self.snapshot.of_records(found)

    def has_any(self, rows: RowSet) -> bool:
        return any(_has_any(rows, part) for part in self.parts)


def _has_any(rows: RowSet, own: range | Integers) -> bool:
    if isinstance(own, range):
        return bool(np.diff(rows.ranks(np.array([own.start, own.stop]))).item())
    return bool(rows.contains(own).any())


def _joined_text(rows: list[Any]) -> str:
    return ",".join([text for (text,) in rows if text])


class SourceSet(NamedTuple):
    """The sources of all rows in a catalog, for the conditions that read some fields."""

    files: IndexFiles
    snapshots: list[SnapshotRows]  # those that have rows
    fragment: Callable[[int], FragmentSource | None]  # gives a shard's, unless it is empty or all its rows are gathered
    others: list[Source]


class Sources:
    """Finds the sources for the fields that a condition reads, and keeps those of recent conditions.

    Args:
        holders: The catalog's files.
        names: The names for the tables and columns of temporary indexes.
    """

    def __init__(self, holders: Holders, names: IndexNames) -> None:
        self._holders, self._names = holders, names
        self._kept: dict[frozenset[Subject], SourceSet] = {}

    def of(self, subjects: frozenset[Subject]) -> SourceSet:
        """Return the sources for a condition that reads some fields and lengths, and perhaps `ROW_ID`."""
        found = self._kept.pop(subjects, None) or _SourceFinder(self._holders, self._names, subjects).source_set()
        for oldest in list(self._kept)[: 1 - _MOST_KEPT]:
            self._kept.pop(oldest, None)
        self._kept[subjects] = found
        return found


class _SourceFinder:
    """Makes the sources for one set of fields and lengths."""

    def __init__(self, holders: Holders, names: IndexNames, subjects: frozenset[Subject]) -> None:
        self._holders, self._catalog, self._names = holders, holders.catalog, names
        self._subjects = sorted((one for one in subjects if one is not ROW_ID), key=lambda one: one.name)
        self._files = holders.files.covering(self._subjects)
        self._fields = {field.name: holders.of(field) for field in map(field_of, self._subjects)}
        self._asks_patches = len(self._fields) == 1 and len(self._subjects) == len(subjects)
        patched = [one.patched_rows for one in self._fields.values() if self._catalog.is_edited]
        self._patched = functools.reduce(np.union1d, patched or [NO_ROWS])
        self._scopes: dict[Hashable, Scope] = {}  # alike fragments share one, so that their SQL is written once
        self._own_scope = Scope([names])  # of a temporary index, and of any shard in a catalog that is not edited
        self._first_shards: list[int] = list(self._catalog.first_shards)
        firsts = self._catalog.starts[self._first_shards].tolist()
        self._snapshots = list(map(SnapshotRows, (one.numbering for one in self._catalog.snapshots), firsts))
        self._have_rows = [first < end for first, end in itertools.pairwise(firsts)]

    def source_set(self) -> SourceSet:
        """Return the sources. Those of fragments are made when they are asked for, as a lookup needs only a few."""
        others: list[Source] = []
        if self._catalog.is_edited:
            others += filter(None, map(self._gathered_source, range(len(self._snapshots))))
            if self._asks_patches:
                (holders,) = self._fields.values()
                others += map(self._patch_source, holders.patches)
        snapshots = list(itertools.compress(self._snapshots, self._have_rows))
        return SourceSet(self._files, snapshots, self._fragment_source, others)

    def _fragment_source(self, shard: int) -> FragmentSource | None:
        if not (rows := range(*self._catalog.starts[shard : shard + 2].tolist())):
            return None
        number, record_starts = bisect.bisect_right(self._first_shards, shard) - 1, self._files.record_starts
        before = record_starts[self._first_shards[number]]
        records = range(record_starts[shard] - before, record_starts[shard + 1] - before)
        snapshot = self._snapshots[number]
        if not self._catalog.is_edited:
            return FragmentSource(self._own_scope, records, [shard], snapshot, self._files, rows, NO_ROWS)
        numbers, places = self._files_for(shard)
        if len(numbers) > connections.MOST_JOINED:
            return None
        scope = self._scope(numbers, places)
        return FragmentSource(scope, records, numbers, snapshot, self._files, rows, self._patched_among(rows))

    def _gathered_source(self, number: int) -> Source | None:
        """Return the temporary index of one snapshot, if it needs any."""
        parts: list[range | Integers] = []
        for shard in range(*self._first_shards[number : number + 2]):
            rows = range(*self._catalog.starts[shard : shard + 2].tolist())
            if len(self._files_for(shard)[0]) > connections.MOST_JOINED:
                parts.append(rows)
            elif not self._asks_patches:
                parts.append(self._patched_among(rows))
        if not (parts := [part for part in parts if len(part)]):
            return None
        snapshot = self._snapshots[number]
        own_blocks = functools.partial(_blocks_with_records, parts, snapshot)
        index = GatheredIndex(self._holders, self._names, self._subjects, own_blocks)
        return _GatheredRows(self._own_scope, range(snapshot.numbering.record_starts[-1]), (), snapshot, index, parts)

    def _patched_among(self, rows: range) -> Integers:
        return self._patched[self._patched.searchsorted(rows.start) : self._patched.searchsorted(rows.stop)]

    def _files_for(self, shard: int) -> tuple[list[int], dict[str, int]]:
        """Return the numbers of the files that a fragment has the fields in, and each field's place among those."""
        by_field = {name: holders.by_fragment[shard] for name, holders in self._fields.items()}
        numbers = sorted(set(by_field.values()) - {NOWHERE}) or [shard]  # with no field, it still needs a `_row`
        return numbers, {name: numbers.index(number) for name, number in by_field.items() if number != NOWHERE}

    def _scope(self, numbers: list[int], places: dict[str, int]) -> Scope:
        names = tuple(map(self._files.names, numbers))
        if (scope := self._scopes.get(key := (names, *places.items()))) is None:
            is_one_table = len(names) == 1 and len(places) == len(self._fields)
            scope = self._scopes[key] = Scope(names, None if is_one_table else places)
        return scope

    def _patch_source(self, patch: Patch) -> Source:
        scope = self._scope([patch.number], dict.fromkeys(self._fields, 0))
        snapshot = self._snapshots[0]  # a patch needs no snapshot's numbering, so any will do
        return _PatchSource(scope, range(len(patch.rows)), [patch.number], snapshot, self._files, patch)


def _blocks_with_records(parts: list[range | Integers], snapshot: SnapshotRows) -> Iterator[tuple[Integers, Integers]]:
    """Yield some stored rows in blocks, with the shard record of each."""
    for part in parts:
        if isinstance(part, range):
            pieces = blocks(part.start, part.stop)
        else:
            pieces = (part[start : start + BLOCK_ROWS] for start in range(0, len(part), BLOCK_ROWS))
        for rows in pieces:
            yield rows, snapshot.records_of(rows)
