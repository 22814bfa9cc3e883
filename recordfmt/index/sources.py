"""The sets of tables on which a condition runs in an edited dataset. Together they have every row's present values.

- A fragment's shard and side files have their records in the same order, so their indexes are joined on `_row`. Only
  the files with fields that the condition reads take part. Matches that are deleted or patched are then left out.
- A patch's own index answers a condition that reads only its field.
- For any other condition, the values of the patched rows are gathered into a temporary index. So are the rows of a
  fragment for which the condition needs more files than SQLite can join.
"""

import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from recordfmt.index import connections
from recordfmt.index.connections import Functions
from recordfmt.index.copying import BLOCK_ROWS, blocks
from recordfmt.index.files import IndexFiles
from recordfmt.index.gathered import GatheredIndex
from recordfmt.index.holders import NO_ROWS, Holders, Patch
from recordfmt.index.names import IndexNames, Subject, field_of
from recordfmt.index.predicate.scope import Scope
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.table.catalog import ROW_ID
from recordfmt.table.numbering import Numbering

_MOST_KEPT = 16  # sets of fields whose sources, and so whose temporary indexes, are kept


class Source(Protocol):
    """Some tables that a condition can run on, and what their records are in the dataset."""

    @property
    def scope(self) -> Scope:
        """The SQL for the tables and for the fields in them."""

    @property
    def records(self) -> range:
        """The numbers that `_row` counts through: the snapshot's shard records, except in a patch."""

    def find(self, sql: str, parameters: Sequence[object], functions: Functions) -> Integers:
        """Return the values of `_row` that the rows of a SELECT list with `group_concat`."""

    def stored_rows(self, found: Integers) -> Integers:
        """Return the stored row for each `_row`, or NOWHERE if these tables do not have a row's present values."""


class SnapshotRows(NamedTuple):
    """Where one snapshot's rows lie in its catalog."""

    numbering: Numbering
    first_row: int

    def of_records(self, shard_records: Integers) -> Integers:
        """Return the stored row of each shard record, or NOWHERE if it is deleted."""
        rows = self.numbering.records.invert(shard_records)
        return np.where(rows == NOWHERE, NOWHERE, rows + self.first_row) if self.first_row else rows


class _JoinedFiles(NamedTuple):
    """Some of a fragment's files."""

    scope: Scope
    records: range
    files: IndexFiles
    numbers: list[int]
    snapshot: SnapshotRows
    patched_rows: Integers  # in this fragment, in rising order

    def find(self, sql: str, parameters: Sequence[object], functions: Functions) -> Integers:
        first, *others = self.numbers
        text = _joined_text(self.files.ask(first, sql, parameters, others, functions))
        return self.files.parse_records(first, text) if text else NO_ROWS

    def stored_rows(self, found: Integers) -> Integers:
        rows, patched = self.snapshot.of_records(found + self.records.start), self.patched_rows
        if len(patched):
            rows[patched[np.searchsorted(patched[:-1], rows)] == rows] = NOWHERE
        return rows


class _PatchFile(NamedTuple):
    """One patch."""

    scope: Scope
    records: range
    files: IndexFiles
    patch: Patch

    def find(self, sql: str, parameters: Sequence[object], functions: Functions) -> Integers:
        text = _joined_text(self.files.ask(self.patch.number, sql, parameters, (), functions))
        return self.files.parse_records(self.patch.number, text) if text else NO_ROWS

    def stored_rows(self, found: Integers) -> Integers:
        return self.patch.rows[found]


class _GatheredRows(NamedTuple):
    """A temporary index of some of a snapshot's rows."""

    scope: Scope
    records: range
    gathered: GatheredIndex
    snapshot: SnapshotRows

    def find(self, sql: str, parameters: Sequence[object], functions: Functions) -> Integers:
        text = _joined_text(self.gathered.ask(sql, parameters, functions))
        return np.fromstring(text, np.int64, sep=",") if text else NO_ROWS

    def stored_rows(self, found: Integers) -> Integers:
        return self.snapshot.of_records(found)


def _joined_text(rows: list[Any]) -> str:
    return ",".join([text for (text,) in rows if text])


class SnapshotSources(NamedTuple):
    """The sources of all rows in one snapshot."""

    rows: SnapshotRows
    sources: list[Source]


class Sources:
    """Finds the sources for the fields that a condition reads, and keeps those of recent conditions.

    Args:
        holders: The catalog's files.
        names: The names for the tables and columns of temporary indexes.
    """

    def __init__(self, holders: Holders, names: IndexNames) -> None:
        self._holders, self._names = holders, names
        self._kept: dict[frozenset[Subject], list[SnapshotSources]] = {}

    def of(self, subjects: frozenset[Subject]) -> list[SnapshotSources]:
        """Return each snapshot's sources for a condition that reads some fields and lengths, and perhaps `ROW_ID`."""
        found = self._kept.pop(subjects, None) or _Planner(self._holders, self._names, subjects).plan()
        for oldest in list(self._kept)[: 1 - _MOST_KEPT]:
            self._kept.pop(oldest, None)
        self._kept[subjects] = found
        return found


class _Planner:
    """Makes the sources for one set of fields and lengths."""

    def __init__(self, holders: Holders, names: IndexNames, subjects: frozenset[Subject]) -> None:
        self._holders, self._catalog, self._names = holders, holders.catalog, names
        self._subjects = sorted((one for one in subjects if one is not ROW_ID), key=lambda one: one.name)
        self._files = holders.files.covering(self._subjects)
        self._fields = {field.name: holders.of(field) for field in map(field_of, self._subjects)}
        self._asks_patches = len(self._fields) == 1 and len(self._subjects) == len(subjects)
        self._patched = functools.reduce(np.union1d, [one.patched_rows for one in self._fields.values()] or [NO_ROWS])
        self._scopes: dict[Hashable, Scope] = {}  # alike fragments share one, so that their SQL is written once

    def plan(self) -> list[SnapshotSources]:
        """Return the sources of each snapshot."""
        planned = [self._plan_snapshot(number) for number in range(len(self._catalog.snapshots))]
        if self._asks_patches:  # which need no snapshot's numbering, so any may have them
            (holders,) = self._fields.values()
            planned[0].sources.extend(map(self._patch_source, holders.patches))
        return planned

    def _plan_snapshot(self, number: int) -> SnapshotSources:
        first_shard, end_shard = self._catalog.first_shards[number : number + 2]
        starts = self._catalog.starts[first_shard : end_shard + 1].tolist()
        snapshot = SnapshotRows(self._catalog.snapshots[number].numbering, starts[0])
        record_starts = snapshot.numbering.record_starts.tolist()
        bounds = np.searchsorted(self._patched, starts).tolist()
        sources: list[Source] = []
        gathered: list[range | Integers] = []
        for at, shard in enumerate(range(first_shard, end_shard)):
            if starts[at] == starts[at + 1]:
                continue
            numbers, places = self._files_for(shard)
            if len(numbers) > connections.MOST_JOINED:
                gathered.append(range(starts[at], starts[at + 1]))
                continue
            patched, records = self._patched[bounds[at] : bounds[at + 1]], range(*record_starts[at : at + 2])
            sources.append(_JoinedFiles(self._scope(numbers, places), records, self._files, numbers, snapshot, patched))
            if len(patched) and not self._asks_patches:
                gathered.append(patched)
        if gathered:
            own_blocks = functools.partial(_blocks_with_records, gathered, snapshot)
            index = GatheredIndex(self._holders, self._names, self._subjects, own_blocks)
            sources.append(_GatheredRows(Scope([self._names]), range(record_starts[-1]), index, snapshot))
        return SnapshotSources(snapshot, sources)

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
        return _PatchFile(scope, range(len(patch.rows)), self._files, patch)


def _blocks_with_records(parts: list[range | Integers], snapshot: SnapshotRows) -> Iterator[tuple[Integers, Integers]]:
    """Yield some stored rows in blocks, with the shard record of each."""
    for part in parts:
        if isinstance(part, range):
            pieces = blocks(part.start, part.stop)
        else:
            pieces = (part[start : start + BLOCK_ROWS] for start in range(0, len(part), BLOCK_ROWS))
        for rows in pieces:
            yield rows, snapshot.numbering.records.apply(rows - snapshot.first_row)
