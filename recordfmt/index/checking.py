"""Finding a local index of each record file that is known to be right: the published one, a copy, or a rebuilt one."""

import array
import os
import shlex
from collections.abc import Iterable
from pathlib import Path

from recordfmt.format.index import IndexLayout
from recordfmt.index import connections
from recordfmt.index.connections import CheckedFile, signature
from recordfmt.index.structure import StructureCheck
from recordfmt.runtime import sqlite
from recordfmt.runtime.caller import warn_caller
from recordfmt.runtime.executor import gather
from recordfmt.storage import Folder
from recordfmt.table.catalog import Catalog
from recordfmt.table.record_file import INDEX_MISSING, RecordFile

_MOST_CACHED = 16_384  # files whose paths in the cache are remembered
_LONGEST_NAME = 100  # of an index within its folder, as this library writes them


class CachedFiles:
    """Remembers where a bounded number of indexes lie in the machine's cache, which checks any other again."""

    def __init__(self) -> None:
        self._files: dict[int, CheckedFile] = {}

    def find(self, number: int) -> CheckedFile | None:
        """Return the index of a record file, unless it has been forgotten, evicted or changed."""
        file = self._files.get(number)
        return file if file is not None and file.signature == signature(file.path) else None

    def add(self, number: int, file: CheckedFile) -> CheckedFile:
        """Remember the index of a record file, and return it."""
        if len(self._files) >= _MOST_CACHED:
            self._files.popitem()  # the newest, since a walk over all files comes to the oldest next
        self._files[number] = file
        return file


class CheckedIndexes:
    """Checks the index of a record file before its first use, and again when it has changed. Threads may share it.

    Args:
        catalog: The record files.
        owner: What stands for the caller in the pool of connections.
    """

    def __init__(self, catalog: Catalog, owner: object) -> None:
        self._catalog, self._owner = catalog, owner
        # For each index that is read where it was published, the hash of the signature with which it passed.
        self._passed = array.array("q", bytes(8 * (len(catalog.record_starts) - 1)))
        self._copies = CachedFiles()
        self._fetched: dict[int, CheckedFile | str] = {}  # the latest downloads or their problems, until they are used
        self._prefixes: dict[Folder, str | None] = {}
        self._structures: dict[IndexLayout, StructureCheck] = {}
        self._warned_snapshots: set[str] = set()

    def find(self, number: int) -> CheckedFile | None:
        """Return a file's index if it has been checked and has not changed since."""
        if passed := self._passed[number]:
            path = self._path_in_place(self._catalog.file(number))
            if path is not None and hash(present := signature(path)) == passed:
                return CheckedFile(path, present)
        return self._copies.find(number)

    def check(self, number: int, layout: IndexLayout) -> CheckedFile:
        """Return a file's published index or a copy of it if that is right, and else one that is built again."""
        while True:
            try:
                return self._check(number, layout)
            except connections.FileChanged:
                continue  # another job has just published, or the copy was evicted

    def fetch(self, numbers: Iterable[int]) -> None:
        """Download the indexes of those files that are remote and have no local one yet, all at once."""
        wanted = [one for one in numbers if self._catalog.file(one).snapshot.is_remote and self.find(one) is None]
        if len(wanted) > 1:
            copies = gather(lambda one: self._fetched.get(one) or _copy(self._catalog.file(one)), wanted)
            self._fetched = dict(zip(wanted, copies, strict=True))

    def _check(self, number: int, layout: IndexLayout) -> CheckedFile:
        file = self._catalog.file(number)
        found: CheckedFile | str
        if (path := self._path_in_place(file)) is None:
            before, found = None, self._fetched.pop(number, None) or _copy(file)
        else:
            before = signature(path)  # before the check, so that a change during it is noticed later
            found = file.index_problem() or (INDEX_MISSING if before is None else CheckedFile(path, before))
        if isinstance(found, CheckedFile):
            if (structure := self._structures.get(layout)) is None:
                structure = self._structures[layout] = StructureCheck(layout)
            found = structure.problem(self._owner, found, file.entry) or found
        if isinstance(found, str):
            problem, found = found, _rebuild(file, layout)
            if path is None or signature(path) == before:
                self._warn(file, problem)
        elif path is not None:
            self._passed[number] = hash(before)
            return found
        return self._copies.add(number, found)

    def _path_in_place(self, file: RecordFile) -> str | None:
        """Return the path of a published index, or None if it is remote or lies too deep for SQLite."""
        folder = file.snapshot.folder
        if not isinstance(folder, Folder):
            return None
        if folder not in self._prefixes:
            is_deep = sqlite.is_too_long(folder.path / ("x" * _LONGEST_NAME))
            self._prefixes[folder] = None if is_deep else os.path.join(folder.path, "")
        prefix = self._prefixes[folder]
        return None if prefix is None else prefix + file.entry.index_path

    def _warn(self, file: RecordFile, problem: str) -> None:
        """Warn of an unusable index if that is news of damage. A later job may have given it up for another."""
        snapshot, name = file.snapshot, file.entry.index_path
        if snapshot.is_lone or str(snapshot) in self._warned_snapshots:  # a lone shard need have no index
            return
        if snapshot.replacement_error(name) is None:
            self._warned_snapshots.add(str(snapshot))
            mend = f"to mend them run: recordfmt reindex {shlex.quote(str(snapshot))}"
            warn_caller(f"{file.folder.describe(name)}: {problem}, so it and any like it are built again; {mend}")


def _copy(file: RecordFile) -> CheckedFile | str:
    """Return a copy of a published index whose tables have not been checked yet, or why there can be none."""
    from recordfmt.index.cached_copies import UnusableIndex, copied_index

    try:
        return (file.snapshot.is_lone and file.index_problem()) or from_cache(copied_index(file))
    except UnusableIndex as problem:
        return str(problem)


def _rebuild(file: RecordFile, layout: IndexLayout) -> CheckedFile:
    from recordfmt.index.cached_copies import rebuilt_index

    return from_cache(rebuilt_index(file, layout))


def from_cache(path: Path) -> CheckedFile:
    """Return a file that the cache has just checked. If it was evicted meanwhile, its signature matches no file's."""
    return CheckedFile(str(path), signature(path) or ())
