"""The index of each record file. It is checked before use, and built again elsewhere if it is wrong."""

import contextlib
import functools
import itertools
import os
import shlex
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Collection, Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recordfmt.errors import CorruptError, NotFoundError
from recordfmt.format.entries import ShardEntry
from recordfmt.format.index import NULL_MEASURE, IndexLayout, LengthColumn, PathColumn, is_name_for_path, quote
from recordfmt.format.key_paths import KeyPath
from recordfmt.index import connections
from recordfmt.index.builder import build_index
from recordfmt.index.connections import CheckedFile, Functions, signature
from recordfmt.index.downloads import download_index
from recordfmt.index.names import IndexNames, Subject
from recordfmt.kernel.contract import Integers
from recordfmt.runtime import budget
from recordfmt.runtime.caller import warn_caller
from recordfmt.runtime.executor import gather
from recordfmt.storage import Folder, RemoteFolder
from recordfmt.table.catalog import ROW_ID, Catalog
from recordfmt.table.record_file import INDEX_MISSING, RecordFile

_MOST_SCANNED = 16  # sets of subjects whose stand-ins stay open
_MOST_SKIPPED = 1024  # files that are looked at to find the next few which have the same fields


class _Download(NamedTuple):
    """The local copy of a remote index, whose tables have not been checked yet."""

    path: Path
    problem: str | None  # why it cannot be used


class IndexFiles:
    """Runs SQL on the index of any record file in a catalog, by the file's number. Threads may share it.

    An index knows only its own file. Its column `_row` counts that file's records, the deleted ones too.

    Attributes:
        record_starts: Each file's first record number, and last the total.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.record_starts: list[int] = catalog.record_starts.tolist()
        self._checked: dict[int, CheckedFile] = {}
        self._downloads: dict[int, _Download] = {}
        self._names: dict[Hashable, IndexNames] = {}
        indexed = {snapshot.manifest.index for snapshot in catalog.snapshots}
        self._indexed_everywhere = frozenset.intersection(*map(frozenset, indexed))
        self._scanned: dict[frozenset[Subject], IndexFiles] = {}
        self._warned_snapshots: set[str] = set()
        self._owner = object()  # stands for this object in the pool of connections, without keeping it alive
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
        return CorruptError(f"{_describe(self._catalog.file(number))} does not have the rows of its {kind}")

    def new_path(self) -> Path:
        """Return an unused path in a temporary folder that lasts as long as this object."""
        return Path(self._scratch_folder, f"{os.urandom(8).hex()}.db")

    def usable(self, number: int) -> CheckedFile:
        """Return a local index of a file that is known to be right. One that has changed is checked again."""
        checked = self._checked.get(number)
        if checked is None or checked.signature != signature(checked.path):
            checked = self._checked[number] = self._check_or_rebuild(number)
        return checked

    def _check_or_rebuild(self, number: int) -> CheckedFile:
        """Return a file's published index if it is right, and else one that is built in a temporary folder."""
        file, layout = self._catalog.file(number), self.names(number).layout
        if isinstance(file.folder, Folder):
            path = file.folder.path / file.entry.index_path
            before = signature(path)  # before the check, so that a change during it is noticed later
            problem = file.index_problem()
        else:
            path, problem = self._download(number)
            before = signature(path)
        problem = problem or (INDEX_MISSING if before is None else _structure_problem(path, layout, file.entry))
        if not problem:
            return CheckedFile(str(path), before)
        rebuilt = self.new_path()
        try:
            build_index(file, layout).finish(file.entry.id, rebuilt)
        except NotFoundError as error:  # a file in a store can go while it is being read
            raise file.explain(error) from None
        if self._needs_warning(file) and signature(path) == before:
            self._warned_snapshots.add(str(file.snapshot))
            mend = f"to mend them run: recordfmt reindex {shlex.quote(str(file.snapshot))}"
            warn_caller(f"{_describe(file)}: {problem}, so it and any like it are built again; {mend}")
        return CheckedFile(str(rebuilt), signature(rebuilt))

    def _needs_warning(self, file: RecordFile) -> bool:
        """Return whether an unusable index is news of damage. A later job may have given it up for another."""
        snapshot = file.snapshot
        if snapshot.is_lone or str(snapshot) in self._warned_snapshots:  # a lone shard need have no index
            return False
        return snapshot.replacement_error(file.entry.index_path) is None

    def _download(self, number: int) -> _Download:
        """Return the local copy of a remote index. Questions go to every fragment in turn, so more come along."""
        if found := self._downloads.pop(number, None):
            return found
        downloads: dict[int, _Download] = {}

        def download(target: tuple[int, Path]) -> None:
            own_number, path = target
            file = self._catalog.file(own_number)
            if isinstance(file.folder, RemoteFolder):
                is_lone = file.snapshot.is_lone
                problem = file.index_problem() if is_lone else download_index(file.folder, file.entry, path)
                downloads[own_number] = _Download(path, problem)

        later = [one for one in self._next_alike(number) if one not in self._checked and one not in self._downloads]
        gather(download, [(one, self.new_path()) for one in (number, *later)])
        found = downloads.pop(number)
        self._downloads |= downloads
        return found

    def _next_alike(self, number: int) -> list[int]:
        """Return the few files that are likely to be asked after this one: shards, or others with the same fields."""
        count = budget.INDEX_DOWNLOADS - 1
        if number < len(self._catalog):
            return list(range(number + 1, len(self._catalog))[:count])
        later, names = range(number + 1, len(self.record_starts) - 1)[:_MOST_SKIPPED], self.names(number)
        return list(itertools.islice((one for one in later if self.names(one) is names), count))

    @functools.cached_property
    def _scratch_folder(self) -> str:
        folder = tempfile.mkdtemp(prefix="recordfmt-")
        weakref.finalize(self, _remove_folder, folder, os.getpid())
        return folder


def _remove_folder(folder: str, creator: int) -> None:
    """Remove a folder, but not from a forked child, whose parent may still be using it."""
    if os.getpid() == creator:
        shutil.rmtree(folder, ignore_errors=True)


def _describe(file: RecordFile) -> str:
    return file.folder.describe(file.entry.index_path)


def _structure_problem(path: Path, layout: IndexLayout, entry: ShardEntry) -> str | None:
    """Return what is wrong with an index's tables and columns, or None.

    The right checksum is not enough: a stranger's manifest can vouch for any file, and a view in it would be run.
    Other paths than the layout's do no harm, as nothing reads them. Release 1 leaves them in what it merges.
    """
    tables = layout.tables()
    expected = {("table", name, 0) for name in tables} | {("index", name, 0) for name in layout.trees()}
    try:
        with contextlib.closing(connections.connect(path)) as connection:
            found = set(connection.execute("SELECT type, name, sql LIKE 'CREATE VIRTUAL%' FROM sqlite_master"))
            if {one for one in found if one in expected or not is_name_for_path(str(one[1]))} != expected:
                return "it has other tables than an index should"
            for table, columns in tables.items():
                described = connection.execute(f"PRAGMA table_xinfo({quote(table)})")
                # The seventh value is not 0 for a generated column, whose expression would be run too.
                found = {(one[1], one[6]) for one in described if one[1] in columns or not is_name_for_path(one[1])}
                if found != {(name, 0) for name in columns}:
                    return "it has other columns than an index should"
            if connection.execute("SELECT id, rows FROM shard LIMIT 2").fetchall() != [(entry.id, entry.rows)]:
                return "it is another shard's"
    except sqlite3.DatabaseError as error:
        return f"SQLite cannot read it ({error})"
    return None
