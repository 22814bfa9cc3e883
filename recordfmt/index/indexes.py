"""The indexes of a dataset's fragments. Each is checked before use, and built again elsewhere if it is wrong."""

import contextlib
import functools
import os
import shlex
import shutil
import sqlite3
import tempfile
import weakref
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from recordfmt.errors import ArgumentError, CorruptError, SchemaError, StorageError
from recordfmt.format.entries import ShardEntry
from recordfmt.format.index import IndexLayout, LengthColumn, can_index, quote
from recordfmt.index import connections
from recordfmt.index.builder import build_index
from recordfmt.index.downloads import download_index
from recordfmt.kernel.contract import Integers
from recordfmt.runtime import budget
from recordfmt.runtime.caller import warn_caller
from recordfmt.runtime.executor import gather
from recordfmt.schema import Field
from recordfmt.storage import Folder, RemoteFolder
from recordfmt.table.catalog import Catalog
from recordfmt.table.snapshot import Fragment, Snapshot


class _CheckedFile(NamedTuple):
    """An index on the local disk that has been found right."""

    path: str  # `os.stat` takes a string more quickly than a `Path`, and runs for every query
    signature: Hashable  # of the file when it was checked


class _Download(NamedTuple):
    """The local copy of a remote index, whose tables have not been checked yet."""

    path: Path
    problem: str | None  # why it cannot be used


class Indexes:
    """Runs SQL on the index of any fragment in a catalog. Threads may share it.

    Attributes:
        schema: The schema of all fragments.
        layout: The first snapshot's tables and columns. Others may index other fields, but under the same names.
        starts: Each fragment's first stored row, and last the total.
        lookups: The SQL of recent lookups and the fields that it reads, which `selection` keeps here.
    """

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self.starts: list[int] = catalog.starts.tolist()
        self.schema = catalog.schema
        indexed_fields = {snapshot.manifest.index for snapshot in catalog.snapshots}
        self._layouts = {fields: IndexLayout(self.schema, fields) for fields in indexed_fields}
        self.layout = self._layouts[catalog.snapshots[0].manifest.index]
        self.lookups: dict[Hashable, tuple[str, frozenset[str]]] = {}
        self._checked: dict[int, _CheckedFile] = {}
        self._downloads: dict[int, _Download] = {}
        self._warned_snapshots: set[str] = set()
        self._owner = object()  # stands for this object in the pool of connections, without keeping it alive
        weakref.finalize(self, connections.close_idle, self._owner).atexit = False

    def __len__(self) -> int:
        return len(self._catalog)

    def rows(self, shard: int) -> int:
        """Return the number of rows in a shard."""
        return self.starts[shard + 1] - self.starts[shard]

    def indexed(self, name: str) -> Field:
        """Return a field that every snapshot indexes, or raise a `SchemaError` that says how to index it."""
        field = self.schema[name]
        for snapshot in self._catalog.snapshots:
            if name not in snapshot.manifest.index:
                raise _not_indexed(field, snapshot)
        return field

    def length_columns(self, name: str) -> list[LengthColumn]:
        """Return the columns that hold a field's sizes, or raise a `SchemaError` that says why it has none."""
        field = self.schema[name]
        found = [[one for one in layout.lengths if one.field == field] for layout in self._layouts.values()]
        if not all(found):
            varies = not field.is_numeric or field.varies
            why = "an index has no room for so many fields' lengths" if varies else f"its type {field} does not vary"
            raise SchemaError(f"field {name!r} has no lengths, as {why}", field=name)
        return found[0]

    def ask(self, shard: int, sql: str, parameters: Sequence[object] = ()) -> list[Any]:
        """Run a SELECT on one shard's index, and return all its rows. A file that has changed is checked again."""
        checked = self._checked.get(shard)
        if checked is None or checked.signature != _signature(checked.path):
            checked = self._checked[shard] = self._check_or_rebuild(shard)
        key = self._owner, (shard, checked.signature)
        try:
            connection = connections.borrow(key, checked.path)
            try:
                return connection.execute(sql, parameters).fetchall()
            finally:
                connections.give_back(key, connection)
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
            if code in ("SQLITE_ERROR", "SQLITE_AUTH", "SQLITE_TOOBIG"):
                raise ArgumentError(f"SQLite cannot run this query: {error}") from None
            kind = CorruptError if code in ("SQLITE_CORRUPT", "SQLITE_NOTADB") else StorageError
            raise kind(f"cannot read the index {checked.path}: {error}") from None

    def parse_rows(self, shard: int, text: str | None) -> Integers:
        """Return the rows within a shard that `group_concat(_row)` listed, in rising order.

        One such string is far quicker to fetch than a tuple for each row.
        """
        try:
            rows = np.fromstring(text or "", np.int64, sep=",")
        except ValueError:
            raise self.malformed(shard) from None
        rows.sort()
        if len(rows) and (rows[0] < 0 or rows[-1] >= self.rows(shard)):
            raise self.malformed(shard)
        return rows

    def malformed(self, shard: int) -> CorruptError:
        """Return the error for an index that passed its checks, and yet does not describe its shard."""
        fragment = self._catalog[shard]
        return CorruptError(f"{_describe(fragment)} does not have the rows of its shard")

    def _check_or_rebuild(self, shard: int) -> _CheckedFile:
        """Return a shard's published index if it is right, and else one that is built in a temporary folder."""
        fragment = self._catalog[shard]
        snapshot, entry = fragment.snapshot, fragment.entry
        if isinstance(snapshot.folder, Folder):
            path = snapshot.folder.path / entry.index_path
            signature = _signature(path)  # before the check, so that a change during it is noticed later
            problem = fragment.index_problem()
        else:
            path, problem = self._download(shard)
            signature = _signature(path)
        problem = problem or _structure_problem(path, self._layouts[snapshot.manifest.index], entry)
        if not problem:
            return _CheckedFile(str(path), signature)
        builder, path = build_index(fragment, fragment.index_layout), self._new_path()
        builder.finish(entry.id, path)
        if not snapshot.is_lone and str(snapshot) not in self._warned_snapshots:  # a lone shard need have no index
            self._warned_snapshots.add(str(snapshot))
            mend = f"to mend them run: recordfmt reindex {shlex.quote(str(snapshot))}"
            warn_caller(f"{_describe(fragment)}: {problem}, so it and any like it are built again; {mend}")
        return _CheckedFile(str(path), _signature(path))

    def _download(self, shard: int) -> _Download:
        """Return the local copy of a remote index. Questions go to every shard in turn, so the next few come along."""
        if found := self._downloads.pop(shard, None):
            return found
        downloads: dict[int, _Download] = {}

        def download(target: tuple[int, Path]) -> None:
            number, path = target
            fragment = self._catalog[number]
            folder, is_lone = fragment.snapshot.folder, fragment.snapshot.is_lone
            if isinstance(folder, RemoteFolder):
                problem = fragment.index_problem() if is_lone else download_index(folder, fragment.entry, path)
                downloads[number] = _Download(path, problem)

        later = range(shard + 1, min(shard + budget.INDEX_DOWNLOADS, len(self)))
        wanted = [shard, *(one for one in later if one not in self._checked and one not in self._downloads)]
        gather(download, [(one, self._new_path()) for one in wanted])
        found = downloads.pop(shard)
        self._downloads |= downloads
        return found

    def _new_path(self) -> Path:
        return Path(self._scratch_folder, f"{os.urandom(8).hex()}.db")

    @functools.cached_property
    def _scratch_folder(self) -> str:
        """A temporary folder for downloaded and rebuilt indexes, which lasts as long as this object."""
        folder = tempfile.mkdtemp(prefix="recordfmt-")
        weakref.finalize(self, _remove_folder, folder, os.getpid())
        return folder


def _remove_folder(folder: str, creator: int) -> None:
    """Remove a folder, but not from a forked child, whose parent may still be using it."""
    if os.getpid() == creator:
        shutil.rmtree(folder, ignore_errors=True)


def _describe(fragment: Fragment) -> str:
    return fragment.snapshot.folder.describe(fragment.entry.index_path)


def _not_indexed(field: Field, snapshot: Snapshot) -> SchemaError:
    """Return the error for a field that a snapshot does not index, with the command that would index it."""
    name = field.name
    if not can_index(field):
        return SchemaError(f"field {name!r} is not indexed, and its type {field} cannot be", field=name)
    names = [*snapshot.manifest.index, name]
    options = names if any("," in one for one in names) else [",".join(names)]
    command = " ".join([shlex.quote(str(snapshot)), *(f"--index {shlex.quote(option)}" for option in options)])
    first = "make a dataset of this lone shard with `recordfmt merge`, and on that " if snapshot.is_lone else ""
    return SchemaError(f"field {name!r} is not indexed; {first}run: recordfmt reindex {command}", field=name)


def _signature(path: Path | str) -> Hashable:
    """Return a value that changes when a file is replaced or written to, or None if it is missing."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _structure_problem(path: Path, layout: IndexLayout, entry: ShardEntry) -> str | None:
    """Return what is wrong with an index's tables and columns, or None.

    The right checksum is not enough: a stranger's manifest can vouch for any file, and a view in it would be run.
    """
    tables = layout.tables()
    expected = {("table", name, 0) for name in tables} | {("index", name, 0) for name in layout.trees()}
    try:
        with contextlib.closing(connections.connect(path)) as connection:
            if set(connection.execute("SELECT type, name, sql LIKE 'CREATE VIRTUAL%' FROM sqlite_master")) != expected:
                return "it has other tables than an index should"
            for table, columns in tables.items():
                described = connection.execute(f"PRAGMA table_xinfo({quote(table)})")
                # The seventh value is not 0 for a generated column, whose expression would be run too.
                if [(column[1], column[6]) for column in described] != [(name, 0) for name in columns]:
                    return "it has other columns than an index should"
            if connection.execute("SELECT id, rows FROM shard LIMIT 2").fetchall() != [(entry.id, entry.rows)]:
                return "it is another shard's"
    except sqlite3.DatabaseError as error:
        return f"SQLite cannot read it ({error})"
    return None
