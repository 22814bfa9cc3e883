"""Records that were fetched ahead, on their way past any views and maps to the reader that will ask for them."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError, Future
from contextvars import ContextVar
from typing import Any

from recordfmt.errors import Error

Key = tuple[str, tuple[str, ...]]  # the fingerprint of a source, and the fields read from it
Found = dict[Key, dict[int, Any]]
Promise = tuple[Key, list[int], "Future[dict[int, Any]]"]

_current: ContextVar[Found | None] = ContextVar("supply", default=None)


def supplied(key: Key) -> Mapping[int, Any]:
    return (_current.get() or {}).get(key, {})


class Supply:
    """Whatever it lacks, the reader fetches by itself, and so meets any failure in its proper place."""

    def __init__(self, promises: list[Promise], found: Found | None = None) -> None:
        self._promises, self._found, self._process = promises, found, os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        """For a worker process."""
        found = {key: {row: bytes(data) for row, data in own.items()} for key, own in self._wait().items()}
        return Supply, ([], found)

    @contextlib.contextmanager
    def offered(self) -> Iterator[None]:
        token = _current.set(self._wait())
        try:
            yield
        finally:
            _current.reset(token)

    def _wait(self) -> Found:
        if self._found is None:
            found: Found = {}
            for key, rows, future in self._promises if os.getpid() == self._process else ():
                with contextlib.suppress(Error, CancelledError, RuntimeError):  # the last from a pool that was shut
                    fetched = future.result()
                    found.setdefault(key, {}).update({row: fetched[row] for row in rows if row in fetched})
            self._promises, self._found = [], found
        return self._found
