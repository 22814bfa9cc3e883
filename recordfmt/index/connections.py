"""Read-only connections to indexes: few at a time, one thread each, and none across a fork."""

import ctypes
import sqlite3
import weakref
from collections.abc import Hashable
from pathlib import Path

from recordfmt.runtime.forks import on_fork
from recordfmt.storage.open_files import descriptor_budget

# Ranks would disagree on the rows of a query that used these.
_REFUSED_FUNCTIONS = ("random", "randomblob", "load_extension")
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)


class Connection(sqlite3.Connection):
    """Unlike its base, it can be weakly referenced."""


Key = tuple[object, Hashable]  # an owner, and which of its files

_alive: weakref.WeakSet[Connection] = weakref.WeakSet()
_idle: dict[Key, Connection] = {}
_forking: list[Connection] = []


def connect(path: Path) -> Connection:
    """Not for users' SQL, as it has no authorizer."""
    connection = sqlite3.connect(
        f"{path.as_uri()}?mode=ro&immutable=1", uri=True, check_same_thread=False, factory=Connection
    )
    _alive.add(connection)
    connection.execute("PRAGMA trusted_schema = OFF")
    return connection


def _authorize(action: int, first: str | None, function: str | None, *origin: str | None) -> int:
    refused = action not in _READING or (action == sqlite3.SQLITE_FUNCTION and function in _REFUSED_FUNCTIONS)
    return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK


def borrow(key: Key, path: Path) -> Connection:
    connection = _idle.pop(key, None)
    if connection is None:
        connection = connect(path)
        connection.set_authorizer(_authorize)
    return connection


def give_back(key: Key, connection: Connection) -> None:
    if _idle.setdefault(key, connection) is not connection:
        connection.close()
    if len(_idle) > 4:
        _close(list(_idle)[: -max(4, descriptor_budget() // 4)])


def close_idle(owner: object) -> None:
    _close([key for key in list(_idle) if key[0] is owner])


def _close(keys: list[Key]) -> None:
    for key in keys:
        if (connection := _idle.pop(key, None)) is not None:
            connection.close()


def _leave_to_parent() -> None:
    """A child must neither use nor close what it inherits, so each gets a reference that is never dropped."""
    for connection in _forking:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))
    _forking.clear()
    _idle.clear()


on_fork(before=lambda: _forking.extend(_alive), in_parent=_forking.clear, in_child=_leave_to_parent)
