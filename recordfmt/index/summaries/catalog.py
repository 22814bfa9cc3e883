"""The summaries of a catalog, which say in which of its indexes a query need look."""

import dataclasses
import functools
import itertools
import math
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from recordfmt.format.entries import PATCH, FileLayout
from recordfmt.format.index import IndexLayout
from recordfmt.format.path_cells import Kind
from recordfmt.format.summary.bounds import KIND_FLAGS, Bounds, ColumnKey, column_key
from recordfmt.format.summary.footer import id_array
from recordfmt.index.holders import Holders
from recordfmt.index.names import Subject, field_of
from recordfmt.index.predicate.tree import Node, Value
from recordfmt.index.summaries.column import Mask, SummaryColumn
from recordfmt.index.summaries.conditions import may_be, with_values
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.runtime.caller import warn_caller
from recordfmt.runtime.executor import gather
from recordfmt.table.snapshot import Snapshot
from recordfmt.table.summaries.reader import LEAST_FILES, SummaryReader, UnusableSummary, open_summary

T = TypeVar("T")

_MOST_COLUMNS = 64  # that are kept in memory
# Summarising an index costs about as much as asking it twice, and once more for each so many of its rows.
_ASKS_TO_SUMMARISE, _ROWS_FOR_AN_ASK = 2, 512


class _AlikeFiles(NamedTuple):
    """The record files of one snapshot that have the same fields."""

    snapshot: int
    are_patches: bool
    numbers: Integers


@dataclasses.dataclass
class _Prepared:
    """A subject's column, ready for queries."""

    column: SummaryColumn
    fragments: slice | Integers  # where the column has the file that holds each fragment's values
    uses_left: float  # until asking the files that have no summary has cost as much as summarising them


class Summaries:
    """Says which record files of a catalog can match a condition or have a value. Threads may share it.

    It never leaves out one that can. A file with no summary, or with a damaged one, can match anything.
    """

    def __init__(self, holders: Holders) -> None:
        self._holders, self._catalog, self._files = holders, holders.catalog, holders.files
        self._count = len(self._catalog.record_starts) - 1
        self._readers = [
            [open_summary(snapshot.folder, entry) for entry in snapshot.manifest.summaries]
            for snapshot in self._catalog.snapshots
        ]
        self._prepared: dict[Subject, _Prepared] = {}

    def candidates(self, tree: Node, values: Sequence[Value] | None = None) -> Integers | None:
        """Return the rising numbers of the fragments in which a resolved tree may be true, or None for all.

        The rows for which a patch has a field that the tree reads are not taken into account.

        Args:
            tree: The condition.
            values: For a lookup, the values to take in place of those that the tree has, in the order of its `?`.
        """
        if self._count < LEAST_FILES:
            return None
        node, used = tree if values is None else with_values(tree, iter(values)), dict[Subject, _Prepared]()

        def ask(subject: Subject, question: Callable[[SummaryColumn], Mask]) -> Mask:
            prepared = used[subject] = used.get(subject) or self._use(subject)
            return question(prepared.column)[prepared.fragments]

        def test() -> Mask | None:
            used.clear()
            return may_be(True, node, ask)

        mask = self._without_unusable(test)
        numbers = None if mask is None else mask.nonzero()[0]
        return None if numbers is None or len(numbers) == len(self._catalog) else numbers

    def files_with(self, subject: Subject, values: Sequence[Value] | NDArray[Any]) -> Iterator[tuple[int, Integers]]:
        """Return each record file that may have some of the values, by rising number, with the positions of those.

        Args:
            subject: A field, a length, or a path's cells or items.
            values: As a condition has them, with no None or NaN. For a path they are cells.
        """
        return self._without_unusable(lambda: self._use(subject).column.files_with(values))

    def files_with_kind(self, subject: Subject, kind: Kind) -> Mask:
        """Return for each record file whether it may have a kind of value among a path's cells or items."""
        return self._without_unusable(lambda: self._column_of(subject).column.having(KIND_FLAGS[kind]))

    def _without_unusable(self, question: Callable[[], T]) -> T:
        """Return the answer to a question, which is put again whenever a summary turns out to be of no use."""
        while True:
            try:
                return question()
            except UnusableSummary as error:
                self._give_up(error)

    def _give_up(self, error: UnusableSummary) -> None:
        name = error.reader.entry.path
        for snapshot, readers in zip(self._catalog.snapshots, self._readers, strict=True):
            if error.reader in readers and snapshot.replacement_error(name) is None:  # or a later job has joined it
                warn_caller(
                    f"{snapshot.folder.describe(name)}: {error}, so queries ask the indexes that it summarises; to "
                    f"mend it run: recordfmt reindex {shlex.quote(str(snapshot))}"
                )
        if not name:  # it was worked out here, and the cache has checked it
            raise error
        self._readers = [[one for one in readers if one is not error.reader] for readers in self._readers]
        self._prepared = {}

    def _use(self, subject: Subject) -> _Prepared:
        """Return a subject's column for one query. The summaries that it lacks are worked out once that pays."""
        prepared = self._column_of(subject)
        prepared.uses_left -= 1
        if prepared.uses_left < 0:
            prepared = self._prepared[subject] = self._prepare(subject, may_derive=True)
        return prepared

    def _column_of(self, subject: Subject) -> _Prepared:
        if (prepared := self._prepared.get(subject)) is None:
            if len(self._prepared) >= _MOST_COLUMNS:
                self._prepared = {}
            prepared = self._prepared[subject] = self._prepare(subject, may_derive=False)
        return prepared

    def _prepare(self, subject: Subject, may_derive: bool) -> _Prepared:
        catalog = self._catalog
        bound_type = column_key(IndexLayout(catalog.schema, ()), subject).type
        column, stored = SummaryColumn(subject, bound_type, self._count), self._readers
        keyed: list[tuple[int, ColumnKey, Integers]] = []
        for snapshot, are_patches, numbers in self._groups:
            names = self._files.names(numbers.item(0))
            if names.has_field_of(subject):
                column.expect(numbers)
                if not are_patches and names.indexes(subject):
                    keyed.append((snapshot, column_key(names.layout, names.own(subject)), numbers))
        self._fill(column, [(reader, key, numbers) for snapshot, key, numbers in keyed for reader in stored[snapshot]])

        unknown: dict[ColumnKey, list[int]] = {}
        for _, key, numbers in () if self._files.is_scanned(subject) else keyed:
            unknown.setdefault(key, []).extend(column.unknown(numbers).tolist())
        lacking = [pair for pair in unknown.items() if len(pair[1]) >= LEAST_FILES]
        uses = min((self._derive(column, subject, *pair, may_derive) for pair in lacking), default=math.inf)
        if catalog.is_edited:
            return _Prepared(column, np.array(self._holders.of(field_of(subject)).by_fragment, np.int64), uses)
        return _Prepared(column, slice(len(catalog)), uses)

    def _derive(
        self, column: SummaryColumn, subject: Subject, key: ColumnKey, numbers: list[int], may_derive: bool
    ) -> float:
        """Fill in files that have no stored summary from the machine's cache, or return the uses before that pays."""
        from recordfmt.index.summaries.deriving import DerivedSummaries  # which loads all that writes a summary

        derived = DerivedSummaries(self._catalog, self._files, subject, key, numbers)
        readers = derived.obtain() if may_derive else derived.find()
        self._fill(column, [(reader, key, np.array(numbers)) for reader in readers])
        return math.inf if readers else _ASKS_TO_SUMMARISE + derived.rows // (len(numbers) * _ROWS_FOR_AN_ASK)

    def _fill(self, column: SummaryColumn, wanted: list[tuple[SummaryReader, ColumnKey, Integers]]) -> None:
        """Give a column what each of some summaries says under a key of some files."""
        pairs = [(reader, key) for reader, key, _ in wanted]
        each = gather if any(reader.is_remote for reader, _ in pairs) else map
        for (reader, key, numbers), bounds in zip(wanted, each(_bounds_in, pairs), strict=True):
            if bounds is not None:
                numbers = column.unknown(numbers)
                places = reader.footer.places_of(self._ids[numbers])
                column.fill(reader, key, bounds, numbers[places != NOWHERE], places[places != NOWHERE])

    @functools.cached_property
    def _ids(self) -> NDArray[np.bytes_]:
        """The id of each record file."""
        shards = (entry.id for snapshot in self._catalog.snapshots for entry in snapshot.manifest.shards)
        return id_array(bytes.fromhex("".join([*shards, *(file.entry.id for file in self._catalog.other_files)])))

    @functools.cached_property
    def _groups(self) -> list[_AlikeFiles]:
        catalog = self._catalog
        groups: dict[tuple[int, bool, FileLayout | None], list[int]] = {}
        others = enumerate(catalog.other_files, len(catalog))
        for place, (snapshot, first) in enumerate(zip(catalog.snapshots, catalog.first_shards, strict=False)):
            for number, entry in enumerate(snapshot.manifest.shards, first):
                groups.setdefault((place, False, entry.layout), []).append(number)
            for number, file in itertools.islice(others, _other_files_in(snapshot)):
                groups.setdefault((place, file.entry.path.endswith(PATCH), file.entry.layout), []).append(number)
        return [_AlikeFiles(place, are_patches, np.array(own)) for (place, are_patches, _), own in groups.items()]


def _other_files_in(snapshot: Snapshot) -> int:
    manifest = snapshot.manifest
    return sum(len(shard.sides) for shard in manifest.shards) + len(manifest.patches)


def _bounds_in(wanted: tuple[SummaryReader, ColumnKey]) -> Bounds | None:
    reader, key = wanted
    return reader.bounds(key)
