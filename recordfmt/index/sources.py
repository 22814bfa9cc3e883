"""The sets of tables on which SQLite runs a condition. Together they have every row's present values.

- In a dataset that was never edited, they are the shards' indexes.
- A fragment's shard and side files have their records in the same order, so their indexes are joined on `_row`. Only
  the files with fields that the condition reads take part. Matches that are deleted or patched are then left out.
- A patch's own index answers a condition that reads only its field.
- For any other condition, the values of the patched rows are gathered into a temporary index. So are the rows of a
  fragment for which the condition needs more files than SQLite can join. A small view gathers only its own.
"""

import bisect
import dataclasses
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
from recordfmt.index.rowset import CHUNK_ROWS, RowSet
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.table.catalog import ROW_ID
from recordfmt.table.numbering import Numbering

_MOST_KEPT = 16  # sets of fields whose sources, and so whose temporary indexes, are kept
_SMALL_SHARE = 4  # of a source: a view with less than one in so many of its rows has only those tested
_ROWS_PER_FILE = 256  # making a temporary index takes about as long as gathering so many rows
_NOTHING = RowSet(NO_ROWS)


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

    def wanted_records(self, rows: RowSet) -> Iterator[Integers] | None:
        """Return the `_row` of those of some stored rows that are here, in rising pieces, or None if they are many."""
        return None

    def narrowed(self, rows: RowSet) -> "Source":
        """Return a source that has all of some stored rows that this one has, and may be quicker to prepare."""
        return self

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
    patched_rows: RowSet  # of the whole catalog

    def stored_rows(self, found: Integers) -> Integers:
        has_deleted = len(self.rows) < len(self.records)
        rows = self.snapshot.of_records(found + self.records.start) if has_deleted else found + self.rows.start
        if len(self.patched_rows):
            rows[self.patched_rows.contains(np.maximum(rows, 0))] = NOWHERE
        return rows

    def has_any(self, rows: RowSet) -> bool:
        return _count_among(rows, self.rows) > 0

    def wanted_records(self, rows: RowSet) -> Iterator[Integers] | None:
        if _SMALL_SHARE * _count_among(rows, self.rows) >= len(self.rows):
            return None
        return map(self._records_of, rows.stretches(CHUNK_ROWS, self.rows))

    def _records_of(self, rows: Integers) -> Integers:
        """Return the `_row` of each of some of the fragment's stored rows."""
        if len(self.rows) == len(self.records):
            return rows - self.rows.start
        return self.snapshot.records_of(rows) - self.records.start


@dataclass(slots=True)
class _PatchSource(_IndexedFiles):
    """One patch."""

    patch: Patch

    def stored_rows(self, found: Integers) -> Integers:
        return self.patch.stored_rows(found)

    def has_any(self, rows: RowSet) -> bool:
        if len(rows) < len(self.records):
            return any(len(self.patch.records_of(own)) for own in rows.chunks())
        return any(rows.contains(own[own != NOWHERE]).any() for own in self.patch.all_rows())

    def wanted_records(self, rows: RowSet) -> Iterator[Integers] | None:
        if _SMALL_SHARE * len(rows) >= len(self.records):
            return None
        return filter(len, map(self.patch.records_of, rows.chunks()))


class _Part(NamedTuple):
    """Some stored rows of one fragment."""

    rows: range  # all of the fragment's
    chosen: RowSet | None  # those that count, among others of the catalog, or None for all

    def size(self) -> int:
        return len(self.rows) if self.chosen is None else _count_among(self.chosen, self.rows)

    def pieces(self, among: RowSet | None) -> Iterator[Integers]:
        """Yield its rows in rising order, or only those that are in a set. A piece may be empty."""
        walked, tested = among, self.chosen
        if walked is None or (tested is not None and len(tested) < len(walked)):
            walked, tested = tested, walked
        if walked is None:
            return blocks(self.rows.start, self.rows.stop)
        stretches = walked.stretches(CHUNK_ROWS, self.rows)
        return stretches if tested is None else (rows[tested.contains(rows)] for rows in stretches)


@dataclass(slots=True)
class _GatheredRows(Source):
    """A temporary index of some of a snapshot's rows."""

    gathered: GatheredIndex
    parts: list[_Part]  # its stored rows
    gather: Callable[[RowSet | None], GatheredIndex]  # makes an index of those that are in a set, or of all
    rows_gathered: int = 0  # for single views so far

    def find(self, sql: str, parameters: Sequence[object], functions: Functions) -> Integers:
        text = _joined_text(self.gathered.ask(sql, parameters, functions))
        return np.fromstring(text, np.int64, sep=",") if text else NO_ROWS

    def stored_rows(self, found: Integers) -> Integers:
        return self.snapshot.of_records(found)

    def has_any(self, rows: RowSet) -> bool:
        return any(len(piece) for part in self.parts for piece in part.pieces(rows))

    def narrowed(self, rows: RowSet) -> Source:
        """Gather only those rows, until that has cost so much that gathering all of them once would have paid."""
        if self.gathered.is_built:
            return self
        self.rows_gathered += _ROWS_PER_FILE + sum(len(piece) for part in self.parts for piece in part.pieces(rows))
        if self.rows_gathered >= sum(part.size() for part in self.parts):
            return self
        return dataclasses.replace(self, gathered=self.gather(rows))


def _count_among(rows: RowSet, own: range) -> int:
    return int(np.diff(rows.ranks(np.array([own.start, own.stop]))).item())


def _union(sets: list[RowSet]) -> RowSet:
    return sets[0] if len(sets) == 1 else RowSet.of(rows for one in sets for rows in one.chunks())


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
        self._patched = _union([one for one in patched if len(one)])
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
            return FragmentSource(self._own_scope, records, [shard], snapshot, self._files, rows, _NOTHING)
        numbers, places = self._files_for(shard)
        if len(numbers) > connections.MOST_JOINED:
            return None
        scope = self._scope(numbers, places)
        return FragmentSource(scope, records, numbers, snapshot, self._files, rows, self._patched)

    def _gathered_source(self, number: int) -> Source | None:
        """Return the temporary index of one snapshot, if it needs any."""
        parts: list[_Part] = []
        for shard in range(*self._first_shards[number : number + 2]):
            rows = range(*self._catalog.starts[shard : shard + 2].tolist())
            if len(self._files_for(shard)[0]) > connections.MOST_JOINED:
                parts.append(_Part(rows, None))
            elif not self._asks_patches and len(self._patched):
                parts.append(_Part(rows, self._patched))
        if not (parts := [part for part in parts if part.size()]):
            return None
        snapshot, holders, names, subjects = self._snapshots[number], self._holders, self._names, self._subjects

        def gather(among: RowSet | None) -> GatheredIndex:
            own_blocks = functools.partial(_blocks_with_records, parts, among, snapshot)
            return GatheredIndex(holders, names, subjects, own_blocks)

        records = range(snapshot.numbering.record_starts[-1])
        return _GatheredRows(self._own_scope, records, (), snapshot, gather(None), parts, gather)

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
        return _PatchSource(scope, range(len(patch.records)), [patch.number], snapshot, self._files, patch)


def _blocks_with_records(
    parts: list[_Part], among: RowSet | None, snapshot: SnapshotRows
) -> Iterator[tuple[Integers, Integers]]:
    """Yield the stored rows of some parts in blocks, or only those that are in a set, with the shard record of each."""
    for piece in (piece for part in parts for piece in part.pieces(among)):
        for start in range(0, len(piece), BLOCK_ROWS):
            rows = piece[start : start + BLOCK_ROWS]
            yield rows, snapshot.records_of(rows)
