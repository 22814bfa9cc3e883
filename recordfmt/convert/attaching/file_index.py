"""Sets of paths that are kept in temporary files, so that memory does not grow with the number of files."""

import hashlib
import os
import sqlite3
from functools import cached_property
from pathlib import Path

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.common.listed_files import last_name, plain_name
from recordfmt.convert.common.temporary_database import temporary_database
from recordfmt.convert.layout.tree import Tree


def _key(name: str) -> bytes:
    return plain_name(name).encode(errors="surrogatepass")


class FileIndex:
    """The files of a tree by name. The tree is walked at the first look-up, and again after unpickling."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    def __reduce__(self) -> tuple[type, tuple[Tree]]:
        return FileIndex, (self.tree,)

    @cached_property
    def _database(self) -> sqlite3.Connection:
        database = temporary_database(self, "files (name, path)")
        paths = ((file, os.fsencode(os.path.abspath(file))) for file in self.tree.files())
        rows = ((_key(name), path) for file, path in paths for name in {file.name, file.stem})
        database.executemany("INSERT INTO files VALUES (?, ?)", rows)
        database.execute("CREATE INDEX by_name ON files (name)")
        database.commit()
        return database

    def matches(self, name: str) -> list[Path]:
        """Return the files whose paths end in a relative path, or else in it and an ending."""
        tail = "/" + plain_name(name).removeprefix("./")
        rows = self._database.execute("SELECT DISTINCT path FROM files WHERE name = ?", (_key(last_name(name)),))
        paths = sorted(os.fsdecode(path) for (path,) in rows)
        whole = [path for path in paths if plain_name(path).endswith(tail)]
        return [*map(Path, whole or (path for path in paths if plain_name(os.path.splitext(path)[0]).endswith(tail)))]


class ListedSet:
    """The files that rows have named, each with the number of the first table that did."""

    def __init__(self) -> None:
        self._digest = hashlib.sha256()
        self._database = temporary_database(self, "listed (path PRIMARY KEY, listing) WITHOUT ROWID")

    def add(self, file: Path, table: int) -> int:
        """Record that a table lists a file, given by its absolute path. Return the first table that did."""
        key = _key(str(file))
        if self._database.execute("INSERT OR IGNORE INTO listed VALUES (?, ?)", (key, table)).rowcount:
            with reading(file):
                status = file.stat()
            self._digest.update(repr((file.name, status.st_size, status.st_mtime_ns)).encode())
            return table
        return int(self._database.execute("SELECT listing FROM listed WHERE path = ?", (key,)).fetchone()[0])

    def fingerprint(self) -> str:
        """Return a hash of the files' names, sizes and modification times, by which a resume notices a change."""
        return self._digest.hexdigest()

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM listed").fetchone()[0])

    def __contains__(self, file: Path) -> bool:
        key = _key(os.path.abspath(file))
        return self._database.execute("SELECT 1 FROM listed WHERE path = ?", (key,)).fetchone() is not None
