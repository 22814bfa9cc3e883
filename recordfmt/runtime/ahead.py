"""Threads that work ahead of a loop."""

import collections
import itertools
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from recordfmt.errors import ArgumentError

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
U = TypeVar("U")
_THREAD_NAME = "recordfmt-loader"


def map_ahead(function: Callable[[T], U], items: Iterable[T], workers: int, budget: int) -> Generator[U, None, None]:
    """As `map`. Results under way are at most two for each worker, and fit in `budget` bytes if more than one."""
    from concurrent.futures import ThreadPoolExecutor

    def work(item: T) -> tuple[U, int]:
        result = function(item)
        return result, size_of(result)

    pool, left = ThreadPoolExecutor(workers, _THREAD_NAME), iter(items)
    pending: collections.deque[Future[tuple[U, int]]] = collections.deque()
    largest, process = 1, os.getpid()

    def start(most: int) -> None:
        pending.extend(pool.submit(work, item) for item in itertools.islice(left, max(most - len(pending), 0)))

    try:
        start(1)  # until one has shown how large they are
        while pending:
            result, size = pending.popleft().result()
            largest = max(largest, size)
            start(min(max(budget // largest, 1), 2 * workers))
            yield result
            if os.getpid() != process:
                raise ArgumentError("a pass with threads cannot go on in a forked process; start a new one there")
    finally:
        if os.getpid() == process:
            # The collector may close this from one of the pool's own threads, which cannot wait for itself.
            pool.shutdown(wait=not threading.current_thread().name.startswith(_THREAD_NAME), cancel_futures=True)


def size_of(value: Any, depth: int = 0) -> int:
    """Roughly the bytes that a batch holds."""
    if isinstance(size := getattr(value, "nbytes", None), int):
        return size
    if isinstance(value, str | bytes | int | float) or depth > 8:
        return sys.getsizeof(value)
    if hasattr(value, "getbands"):
        return int(4 * value.width * value.height)
    if not isinstance(value, list | tuple):
        value = (value if isinstance(value, Mapping) else getattr(value, "__dict__", {})).values()
    return sum(size_of(item, depth + 1) for item in value)
