"""Finding the stored rows of a catalog whose field has some words."""

import functools
import shlex
from collections.abc import Iterator

import numpy as np

from recordfmt.format.index import searchable_in
from recordfmt.index.holders import Holders, Patch
from recordfmt.index.rowset import RowSet
from recordfmt.index.search.files import SearchFiles
from recordfmt.index.search.filters import WordFilters
from recordfmt.index.search.query import WordQuery
from recordfmt.kernel.contract import Integers
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema import Field
from recordfmt.table.snapshot import Snapshot

_FEW_FILES = 3  # asking this many takes about as long as asking their filters


class WordFinder:
    """Searches one field of a catalog. Threads may share it.

    It warns when it is made if a snapshot has no search files for the field, whose records must then be scanned.
    """

    def __init__(self, holders: Holders, field: Field) -> None:
        self._catalog, self._field_holders = holders.catalog, holders.of(field)
        self._rows_of_records = holders.rows_of_records
        self._position = self._catalog.schema.positions[field.name]
        self._files = SearchFiles(self._catalog, self._position)
        for snapshot in self._catalog.snapshots:
            if field.name not in searchable_in(snapshot.manifest.index):
                warn_caller(_scan_warning(field, snapshot))
                break

    def rows(self, query: WordQuery, reached: RowSet | None = None) -> RowSet:
        """Return the stored rows that match a query. Any that are not among those `reached` may be left out."""
        numbers = self._files_to_ask(query, reached) if query.phrases else []
        return RowSet.of(rows for number in self._files.ahead(numbers) for rows in self._rows_in(number, query))

    def _files_to_ask(self, query: WordQuery, reached: RowSet | None) -> list[int]:
        """Return the numbers of the files that may have a match among the stored rows `reached`, or among all."""
        wanted = self._holders
        if reached is not None:
            has_rows = np.diff(reached.ranks(self._catalog.starts)).tolist()
            wanted = {number: one for number, one in wanted.items() if isinstance(one, Patch) or has_rows[one]}
        # Gathering the filters opens every file, which a view of a few of them should not pay for.
        if len(wanted) > max(_FEW_FILES, len(self._holders) // 2) and (words := query.whole_words()):
            return [number for number in self._filters.may_have(words) if number in wanted]
        return list(wanted)

    @functools.cached_property
    def _holders(self) -> dict[int, int | Patch]:
        """For each file with present values, by its number: the number of its fragment, or what it patches."""
        numbers = self._field_holders.by_fragment
        holders: dict[int, int | Patch] = {number: shard for shard, number in enumerate(numbers) if number != NOWHERE}
        if self._catalog.is_edited:
            holders |= {patch.number: patch for patch in self._field_holders.patches}
        return holders

    @functools.cached_property
    def _filters(self) -> WordFilters:
        return WordFilters(self._catalog, self._files, list(self._holders), self._position)

    def _rows_in(self, number: int, query: WordQuery) -> Iterator[Integers]:
        """Yield the stored rows whose present value is in one file and matches, in pieces."""
        holder = self._holders[number]
        for records in self._files.matching_records(number, query):
            if isinstance(holder, Patch):
                rows = holder.stored_rows(records)
                yield rows[rows != NOWHERE]
            elif self._catalog.is_edited:
                yield self._present_rows(holder, records)
            else:
                yield records + self._catalog.starts[holder]

    def _present_rows(self, shard: int, records: Integers) -> Integers:
        """Return the stored rows of some records of a fragment, less those that are deleted or have a later value."""
        rows = self._rows_of_records(shard, records)
        rows = rows[rows != NOWHERE]
        return np.compress(~self._field_holders.patched_rows.contains(rows), rows)


def _scan_warning(field: Field, snapshot: Snapshot) -> str:
    """Return the warning for a field that a snapshot cannot search quickly, with the command that would mend that."""
    names = [*searchable_in(snapshot.manifest.index), field.name]
    command = " ".join([shlex.quote(str(snapshot)), *(f"--search {shlex.quote(name)}" for name in names)])
    first = "make a dataset of this lone shard with `recordfmt merge`, and on that " if snapshot.is_lone else ""
    return (
        f"field {field.name!r} has no search files, so its values are scanned; {first}run: recordfmt reindex {command}"
    )
