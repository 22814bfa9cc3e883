"""A pool of read-only connections to indexes.

A connection is used by one thread at a time, and never across a fork. Only a few stay open while idle, since each
holds a file descriptor.
"""

import ctypes
import sqlite3
import weakref
from collections.abc import Hashable
from pathlib import Path

from recordfmt.runtime.forks import on_fork
from recordfmt.storage.open_files import descriptor_budget

# A condition's functions are checked before it gets here. This is a second line of defence.
_REFUSED_FUNCTIONS = ("random", "randomblob", "load_extension")
_FEWEST_IDLE = 4  # that may stay open, however few descriptors there are
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)


class Connection(sqlite3.Connection):
    """A SQLite connection that can be weakly referenced, which its base class cannot."""


Key = tuple[object, Hashable]  # an owner, and which of its files

_alive: weakref.WeakSet[Connection] = weakref.WeakSet()
_idle: dict[Key, Connection] = {}  # the one that has been idle longest comes first
_forking: list[Connection] = []  # keeps all connections alive during a fork


def connect(path: Path) -> Connection:
    """Open an index for reading. The connection has no authorizer, so it is not for users' SQL."""
    connection = sqlite3.connect(
        f"{path.as_uri()}?mode=ro&immutable=1", uri=True, check_same_thread=False, factory=Connection
    )
    _alive.add(connection)
    connection.execute("PRAGMA trusted_schema = OFF")
    return connection


def _authorize(action: int, first: str | None, function: str | None, *origin: str | None) -> int:
    """Allow SQLite only to read."""
    refused = action not in _READING or (action == sqlite3.SQLITE_FUNCTION and function in _REFUSED_FUNCTIONS)
    return sqlite3.SQLITE_DENY if refused else sqlite3.SQLITE_OK


def borrow(key: Key, path: str) -> Connection:
    """Return a connection that can only read, for this thread alone until it calls `give_back`."""
    connection = _idle.pop(key, None)
    if connection is None:
        connection = connect(Path(path))
        connection.set_authorizer(_authorize)
    return connection


def give_back(key: Key, connection: Connection) -> None:
    """Keep a borrowed connection for the next query, and close the oldest if too many are idle."""
    if _idle.setdefault(key, connection) is not connection:
        connection.close()
    if len(_idle) > _FEWEST_IDLE:
        _close(list(_idle)[: -max(_FEWEST_IDLE, descriptor_budget() // 4)])


def close_idle(owner: object) -> None:
    """Close all idle connections of one owner."""
    _close([key for key in list(_idle) if key[0] is owner])


def _close(keys: list[Key]) -> None:
    for key in keys:
        if (connection := _idle.pop(key, None)) is not None:
            connection.close()


def _leave_to_parent() -> None:
    """Abandon the connections in a forked child, which must neither use nor close them."""
    for connection in _forking:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(connection))  # a reference that is never dropped
    _forking.clear()
    _idle.clear()


on_fork(before=lambda: _forking.extend(_alive), in_parent=_forking.clear, in_child=_leave_to_parent)
