"""A pool of read-only connections to indexes.

A connection is used by one thread at a time, and never across a fork. Only a few stay open while idle, since each
holds a file descriptor.
"""

import os
import sqlite3
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from recordfmt.errors import ArgumentError, CorruptError, Error, StorageError
from recordfmt.runtime import sqlite
from recordfmt.runtime.forks import on_fork
from recordfmt.runtime.sqlite import Connection
from recordfmt.storage.open_files import descriptor_budget

MOST_JOINED = 11  # files on one connection: SQLite attaches at most ten to the first
# A condition's functions are checked before it gets here. This is a second line of defence.
_REFUSED_FUNCTIONS = ("random", "randomblob", "load_extension")
_FEWEST_IDLE = 4  # that may stay open, however few descriptors there are
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)

Functions = Mapping[str, Callable[[int], int]]  # Python functions of a record's number, by their names in SQL


class CheckedFile(NamedTuple):
    """An index on the local disk that has been found right."""

    path: str  # `os.stat` takes a string more quickly than a `Path`, and runs for every query
    signature: Hashable  # of the file when it was checked


class FileChanged(Exception):
    """A file was replaced or removed between its check and the opening of a connection."""


_Key = tuple[object, tuple[CheckedFile, ...]]  # an owner, and which of its files

_idle: dict[_Key, Connection] = {}  # the one that has been idle longest comes first


def signature(path: Path | str) -> Hashable:
    """Return a value that changes when a file is replaced or written to, or None if it is missing."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def database_name(place: int) -> str:
    """Return the name by which SQL knows one of the files that `ask` was given."""
    return f"file{place}" if place else "main"


def connect(path: Path) -> Connection:
    """Open an index for reading. The connection has no authorizer, so it is not for users' SQL."""
    return sqlite.read_only(path)


def ask(
    owner: object, files: tuple[CheckedFile, ...], sql: str, parameters: Sequence[object], functions: Functions | None
) -> list[Any]:
    """Run a SELECT on up to MOST_JOINED indexes, and return all its rows. `close_idle` takes the same owner."""
    key = owner, files
    try:
        connection = _idle.pop(key, None) or _open(files)
        try:
            if functions:
                return _fetch_with_functions(connection, sql, parameters, functions)
            return connection.rows(sql, parameters)
        finally:
            if _idle.setdefault(key, connection) is not connection:  # another thread has left one already
                connection.close()
    except sqlite3.Error as error:
        raise _explained(error, files) from None


def close_idle(owner: object) -> None:
    """Close all idle connections of one owner."""
    _close([key for key in list(_idle) if key[0] is owner])


def _open(files: tuple[CheckedFile, ...]) -> Connection:
    """Return a new connection that can only read, and only the very files that were checked."""
    _make_room(len(files))
    try:
        connection = connect(Path(files[0].path))
        for place, file in enumerate(files[1:], 1):
            sqlite.attach_read_only(connection, file.path, database_name(place))
    except sqlite3.Error:
        if _are_unchanged(files):
            raise
        raise FileChanged from None
    if not _are_unchanged(files):  # from here on SQLite holds their descriptors, whatever becomes of their names
        connection.close()
        raise FileChanged
    connection.set_authorizer(_authorize)
    return connection


def _are_unchanged(files: tuple[CheckedFile, ...]) -> bool:
    return all(signature(file.path) == file.signature for file in files)


def _authorize(action: int, first: str | None, function: str | None, *origin: str | None) -> int:
    """Allow SQLite only to read."""
    refused = action not in _READING or (action == sqlite3.SQLITE_FUNCTION and function in _REFUSED_FUNCTIONS)
    return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK


def _fetch_with_functions(
    connection: Connection, sql: str, parameters: Sequence[object], functions: Functions
) -> list[Any]:
    for name, function in functions.items():
        connection.create_function(name, 1, function, deterministic=True)
    try:
        return connection.rows(sql, parameters)
    finally:
        for name in functions:  # an idle connection would keep their arrays alive
            connection.create_function(name, 1, None)


def _explained(error: sqlite3.Error, files: tuple[CheckedFile, ...]) -> Error:
    code = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
    if code in ("SQLITE_ERROR", "SQLITE_AUTH", "SQLITE_TOOBIG"):
        return ArgumentError(f"SQLite cannot run this query: {error}")
    kind = CorruptError if code in ("SQLITE_CORRUPT", "SQLITE_NOTADB") else StorageError
    return kind(f"cannot read the index {' or '.join(file.path for file in files)}: {error}")


def _make_room(descriptors: int) -> None:
    """Close the connections that have been idle longest, until there is room for one with so many files."""
    most = max(_FEWEST_IDLE, descriptor_budget() // 4)
    _close(list(_idle)[: 1 - most])
    if descriptors > 1:  # those with several files share as many descriptors again
        joined = [key for key in list(_idle) if len(key[1]) > 1]
        excess = descriptors + sum(len(files) for _, files in joined) - most
        for key in joined:
            if excess > 0:
                _close([key])
                excess -= len(key[1])


def _close(keys: list[_Key]) -> None:
    for key in keys:
        if (connection := _idle.pop(key, None)) is not None:
            connection.close()


on_fork(in_child=_idle.clear)
