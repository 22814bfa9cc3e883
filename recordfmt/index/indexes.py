"""The indexes of a dataset's shards: checked before use, and built again outside the dataset if they fail."""

import contextlib
import functools
import os
import shlex
import shutil
import sqlite3
import tempfile
import warnings
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from recordfmt.errors import ArgumentError, CorruptError, SchemaError, StorageError
from recordfmt.format.index import IndexLayout, LengthColumn, can_index, quote
from recordfmt.format.manifest import ShardEntry
from recordfmt.index import connections
from recordfmt.index.builder import build_index
from recordfmt.index.downloads import download_index
from recordfmt.runtime.executor import gather
from recordfmt.schema import Field
from recordfmt.storage import Folder, RemoteFolder
from recordfmt.table.catalog import Catalog

_DOWNLOADS_AT_ONCE = 16


class Indexes:
    def __init__(self, catalog: Catalog) -> None:
        parts = catalog.snapshots
        self._parts, self._catalog = parts, catalog
        self.starts: list[int] = catalog.starts.tolist()
        self.schema = parts[0].manifest.schema
        self._layouts = {index: IndexLayout(self.schema, index) for index in {part.manifest.index for part in parts}}
        self.layout = self._layouts[parts[0].manifest.index]  # the names of columns are the same in all
        self._trusted: dict[int, tuple[Path, object]] = {}  # each file, and its signature when it was checked
        self._downloaded: dict[int, tuple[Path, str | None]] = {}  # and not checked yet
        self._warned: set[str] = set()
        self._key = object()
        weakref.finalize(self, connections.close_idle, self._key).atexit = False

    def __len__(self) -> int:
        return len(self._catalog)

    def rows(self, shard: int) -> int:
        return self.starts[shard + 1] - self.starts[shard]

    def indexed(self, name: str) -> Field:
        field = self.schema[name]
        for part in self._parts:
            if name in part.manifest.index:
                continue
            if not can_index(field):
                raise SchemaError(f"field {name!r} is not indexed, and its type {field} cannot be", field=name)
            names = [*part.manifest.index, name]
            options = names if any("," in one for one in names) else [",".join(names)]
            command = " ".join([shlex.quote(str(part)), *(f"--index {shlex.quote(option)}" for option in options)])
            first = "make a dataset of this lone shard with `recordfmt merge`, and on that " * part.is_lone
            raise SchemaError(f"field {name!r} is not indexed; {first}run: recordfmt reindex {command}", field=name)
        return field

    def length_columns(self, name: str) -> list[LengthColumn]:
        field = self.schema[name]
        found = [[one for one in layout.lengths if one.field == field] for layout in self._layouts.values()]
        if not all(found):
            varies = not field.is_numeric or -1 in (field.shape or ())
            why = "an index has no room for so many fields' lengths" if varies else f"its type {field} does not vary"
            raise SchemaError(f"field {name!r} has no lengths, as {why}", field=name)
        return found[0]

    def ask(self, shard: int, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        trusted = self._trusted.get(shard)
        if trusted is None or trusted[1] != _signature(trusted[0]):
            trusted = self._trusted[shard] = self._find(shard)
        key, path = (self._key, (shard, trusted[1])), trusted[0]
        try:
            connection = connections.borrow(key, path)
            try:
                return connection.execute(sql, parameters).fetchall()
            finally:
                connections.give_back(key, connection)
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
            if code in ("SQLITE_ERROR", "SQLITE_AUTH", "SQLITE_TOOBIG"):
                raise ArgumentError(f"SQLite cannot run this query: {error}") from None
            kind = CorruptError if code in ("SQLITE_CORRUPT", "SQLITE_NOTADB") else StorageError
            raise kind(f"cannot read the index {path}: {error}") from None

    def malformed(self, shard: int) -> CorruptError:
        fragment = self._catalog[shard]
        part, entry = fragment.snapshot, fragment.entry
        return CorruptError(f"{part.folder.describe(entry.index_path)} does not have the rows of its shard")

    def _find(self, shard: int) -> tuple[Path, object]:
        fragment = self._catalog[shard]
        part, entry = fragment.snapshot, fragment.entry
        if isinstance(part.folder, Folder):
            path = part.folder.path / entry.index_path
            signature, problem = _signature(path), fragment.index_problem()
        else:
            path, problem = self._download(shard)
            signature = _signature(path)
        problem = problem or _structure_problem(path, self._layouts[part.manifest.index], entry)
        if problem:
            builder = build_index(fragment, part.manifest.index)
            published, path = part.folder.describe(entry.index_path), self._new_path()
            builder.finish(entry.id, path)
            signature = _signature(path)
            if not part.is_lone and str(part) not in self._warned:
                self._warned.add(str(part))
                mend = f"recordfmt reindex {shlex.quote(str(part))}"
                message = f"{published}: {problem}, so it and any like it are built again; to mend them run: {mend}"
                warnings.warn(message, RuntimeWarning, stacklevel=2)
        return path, signature

    def _download(self, shard: int) -> tuple[Path, str | None]:
        """Questions go to every shard in turn, so the next few come along."""

        def download(pair: tuple[int, Path]) -> None:
            fragment, path = self._catalog[pair[0]], pair[1]
            part, entry = fragment.snapshot, fragment.entry
            if isinstance(part.folder, RemoteFolder):
                problem = fragment.index_problem() if part.is_lone else download_index(part.folder, entry, path)
                downloads[pair[0]] = path, problem

        downloads: dict[int, tuple[Path, str | None]] = {}
        if found := self._downloaded.pop(shard, None):
            return found
        later = range(shard + 1, min(shard + _DOWNLOADS_AT_ONCE, len(self)))
        wanted = [shard, *(one for one in later if one not in self._trusted and one not in self._downloaded)]
        gather(download, [(one, self._new_path()) for one in wanted])
        found = downloads.pop(shard)
        self._downloaded |= downloads
        return found

    def _new_path(self) -> Path:
        return Path(self._scratch, f"{os.urandom(8).hex()}.db")

    @functools.cached_property
    def _scratch(self) -> str:
        folder = tempfile.mkdtemp(prefix="recordfmt-")
        weakref.finalize(self, _remove, folder, os.getpid())
        return folder


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(folder, ignore_errors=True)


def _signature(path: Path) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _structure_problem(path: Path, layout: IndexLayout, entry: ShardEntry) -> str | None:
    """A stranger's manifest can vouch for any file, and a view in it would run."""
    tables = layout.tables()
    expected = {("table", name, 0) for name in tables} | {("index", name, 0) for name in layout.trees()}
    try:
        with contextlib.closing(connections.connect(path)) as connection:
            if set(connection.execute("SELECT type, name, sql LIKE 'CREATE VIRTUAL%' FROM sqlite_master")) != expected:
                return "it has other tables than an index should"
            for table, columns in tables.items():
                described = connection.execute(f"PRAGMA table_xinfo({quote(table)})")
                if [(column[1], column[6]) for column in described] != [(name, 0) for name in columns]:
                    return "it has other columns than an index should"
            if connection.execute("SELECT id, rows FROM shard LIMIT 2").fetchall() != [(entry.id, entry.rows)]:
                return "it is another shard's"
    except sqlite3.DatabaseError as error:
        return f"SQLite cannot read it ({error})"
    return None
