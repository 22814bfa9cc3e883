"""Running SQL on the index of any record file, by the file's number."""

import functools
import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from recordfmt.errors import CorruptError
from recordfmt.format.index import NULL_MEASURE, LengthColumn, PathColumn
from recordfmt.format.key_paths import KeyPath
from recordfmt.index import connections
from recordfmt.index.checking import CheckedIndexes
from recordfmt.index.connections import CheckedFile, Functions
from recordfmt.index.names import IndexNames, Subject
from recordfmt.kernel.contract import Integers
from recordfmt.runtime import budget
from recordfmt.table.catalog import ROW_ID, Catalog

_MOST_SCANNED = 16  # sets of subjects whose stand-ins stay open

Item = TypeVar("Item")


class IndexFiles:
    """Runs SQL on the index of any record file in a catalog, by the file's number. Threads may share it.

    An index knows only its own file. Its column `_row` counts that file's records, the deleted ones too.

    Attributes:
        record_starts: Each file's first record number, and last the total.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.record_starts: list[int] = catalog.record_starts.tolist()
        self._names: dict[Hashable, IndexNames] = {}
        indexed = {snapshot.manifest.index for snapshot in catalog.snapshots}
        self._indexed_everywhere = frozenset.intersection(*map(frozenset, indexed))
        self._scanned: dict[frozenset[Subject], IndexFiles] = {}
        self._owner = object()  # stands for this object in the pool of connections, without keeping it alive
        self._checked = CheckedIndexes(catalog, self._owner)
        weakref.finalize(self, connections.close_idle, self._owner).atexit = False

    def records(self, number: int) -> int:
        """Return the number of records in a file."""
        return self.record_starts[number + 1] - self.record_starts[number]

    def names(self, number: int) -> IndexNames:
        """Return what a file's index calls the dataset's fields. Files with the same fields share one object."""
        file = self._catalog.file(number)
        key = file.layout, file.snapshot.manifest.field_ids, number < len(self._catalog)
        if (names := self._names.get(key)) is None:
            names = self._names[key] = IndexNames(file.index_layout, self._catalog.schema, file.positions())
        return names

    def is_scanned(self, subject: Subject) -> bool:
        """Return whether any snapshot's indexes lack a subject, so that it must be read from the records."""
        if isinstance(subject, LengthColumn):
            return subject.measure == NULL_MEASURE
        entry = KeyPath(subject.field.name, subject.keys) if isinstance(subject, PathColumn) else subject.name
        return subject is not ROW_ID and entry not in self._indexed_everywhere

    def covering(self, subjects: Collection[Subject]) -> "IndexFiles":
        """Return index files that have some subjects: these, or ones with stand-ins if any subject `is_scanned`."""
        if not any(map(self.is_scanned, subjects)):
            return self
        from recordfmt.index.scanned_files import ScannedFiles

        key = frozenset(one._replace(of_items=False) if isinstance(one, PathColumn) else one for one in subjects)
        found = self._scanned.pop(key, None) or ScannedFiles(self._catalog, self, key)
        for oldest in list(self._scanned)[: 1 - _MOST_SCANNED]:
            self._scanned.pop(oldest, None)
        self._scanned[key] = found
        return found

    def ask(
        self,
        number: int,
        sql: str,
        parameters: Sequence[object] = (),
        joined: Sequence[int] = (),
        functions: Functions | None = None,
    ) -> list[Any]:
        """Run a SELECT on one file's index, and return all its rows.

        Args:
            number: The file's number in the catalog.
            sql: The statement.
            parameters: The values of its `?`.
            joined: Other files whose indexes it reads, under the names that `connections.database_name` gives.
            functions: The Python functions that it calls.
        """
        while True:
            files = (self.usable(number), *map(self.usable, joined)) if joined else (self.usable(number),)
            try:
                return connections.ask(self._owner, files, sql, parameters, functions)
            except connections.FileChanged:
                continue  # another job has just published, and the next check finds out what that means

    def parse_records(self, number: int, text: str | None) -> Integers:
        """Return the records of a file that `group_concat(_row)` listed, in rising order.

        One such string is far quicker to fetch than a tuple for each row.
        """
        try:
            records = np.fromstring(text or "", np.int64, sep=",")
        except ValueError:
            raise self.malformed(number) from None
        records.sort()
        if len(records) and (records[0] < 0 or records[-1] >= self.records(number)):
            raise self.malformed(number)
        return records

    def malformed(self, number: int) -> CorruptError:
        """Return the error for an index that passed its checks, and yet does not describe its file."""
        kind = "shard" if number < len(self._catalog) else "file"
        file = self._catalog.file(number)
        return CorruptError(f"{file.folder.describe(file.entry.index_path)} does not have the rows of its {kind}")

    def new_path(self) -> Path:
        """Return an unused path in a temporary folder that lasts as long as this object."""
        return Path(self._scratch_folder, f"{os.urandom(8).hex()}.db")

    def usable(self, number: int) -> CheckedFile:
        """Return a local index of a file that is known to be right. One that has changed is checked again."""
        return self._checked.find(number) or self._checked.check(number, self.names(number).layout)

    def ahead(self, items: Iterable[Item], numbers_of: Callable[[Item], Iterable[int]] | None = None) -> Iterator[Item]:
        """Yield the steps of a loop over files, and download the remote indexes of the next few steps together.

        Args:
            items: The numbers of the files that will be asked, or any other steps.
            numbers_of: For other steps, gives the numbers of the files that one will ask.
        """
        return self._fetching_ahead(items, numbers_of) if self._catalog.is_remote else iter(items)

    def fetch(self, numbers: Iterable[int]) -> None:
        """Download together the remote indexes that `usable` is about to need for some files."""
        self._checked.fetch(numbers)

    def _fetching_ahead(self, items: Iterable[Any], numbers_of: Callable[[Any], Iterable[int]] | None) -> Iterator[Any]:
        steps: list[Any] = []
        numbers: dict[int, None] = {}
        for item in items:
            own = dict.fromkeys([item] if numbers_of is None else numbers_of(item))
            if len(numbers | own) > budget.INDEX_DOWNLOADS or len(steps) >= budget.INDEX_DOWNLOADS:
                self.fetch(numbers)
                yield from steps
                steps, numbers = [], {}
            steps.append(item)
            numbers |= own
        self.fetch(numbers)
        yield from steps

    @functools.cached_property
    def _scratch_folder(self) -> str:
        folder = tempfile.mkdtemp(prefix="recordfmt-")
        weakref.finalize(self, _remove_folder, folder, os.getpid())
        return folder


def _remove_folder(folder: str, creator: int) -> None:
    """Remove a folder, but not from a forked child, whose parent may still be using it."""
    if os.getpid() == creator:
        shutil.rmtree(folder, ignore_errors=True)
