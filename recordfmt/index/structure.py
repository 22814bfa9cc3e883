"""Checking that an index has the tables and columns of its layout, and nothing that SQLite would run.

The right checksum is not enough: a stranger's manifest can vouch for any file, and a view in it would be run.
"""

import contextlib
import sqlite3

from recordfmt.errors import ArgumentError, CorruptError
from recordfmt.format.entries import ShardEntry
from recordfmt.format.index import IndexLayout, is_name_for_path, quote
from recordfmt.index import connections
from recordfmt.index.connections import CheckedFile

_DEFINITIONS = "SELECT type, name, sql FROM sqlite_master"


class StructureCheck:
    """Checks the indexes of one layout. As a rule they all have the same definitions, so that only one is examined."""

    def __init__(self, layout: IndexLayout) -> None:
        self._layout = layout
        self._accepted: list[object] | None = None  # the definitions of the last index that was examined and passed

    def problem(self, owner: object, file: CheckedFile, entry: ShardEntry) -> str | None:
        """Return what is wrong with an index, or None. The connection stays in the pool, for the query that follows.

        Raises:
            FileChanged: The file is no longer the one whose checksum was taken.
        """
        try:
            definitions = connections.ask(owner, (file,), _DEFINITIONS, (), None)
            if definitions != self._accepted:
                if problem := self._problem_in_tables(file.path):
                    return problem
                if connections.signature(file.path) != file.signature:
                    raise connections.FileChanged
                self._accepted = definitions
            shards = connections.ask(owner, (file,), "SELECT id, rows FROM shard LIMIT 2", (), None)
        except (ArgumentError, CorruptError) as error:  # but a lack of descriptors, say, is no damage
            return f"SQLite cannot read it ({error.__context__})"
        except sqlite3.DatabaseError as error:
            return f"SQLite cannot read it ({error})"
        return None if shards == [(entry.id, entry.rows)] else "it is another shard's"

    def _problem_in_tables(self, path: str) -> str | None:
        """Other paths than the layout's do no harm, as nothing reads them. Release 1 leaves them in what it merges."""
        tables = self._layout.tables()
        expected = {("table", name, 0) for name in tables} | {("index", name, 0) for name in self._layout.trees()}
        with contextlib.closing(connections.connect(path)) as connection:
            found = set(connection.rows("SELECT type, name, sql LIKE 'CREATE VIRTUAL%' FROM sqlite_master"))
            if {one for one in found if one in expected or not is_name_for_path(str(one[1]))} != expected:
                return "it has other tables than an index should"
            for table, columns in tables.items():
                described = connection.rows(f"PRAGMA table_xinfo({quote(table)})")
                # The seventh value is not 0 for a generated column, whose expression would be run too.
                found = {(one[1], one[6]) for one in described if one[1] in columns or not is_name_for_path(one[1])}
                if found != {(name, 0) for name in columns}:
                    return "it has other columns than an index should"
        return None
