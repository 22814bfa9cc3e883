"""Threads that wait for requests."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from recordfmt.storage.remote.calls import REQUESTS

if TYPE_CHECKING:
    from concurrent.futures import Executor


def new_pool(name: str, threads: int = REQUESTS) -> "Executor":
    from recordfmt.runtime.daemons import DaemonPool

    return DaemonPool(threads, f"recordfmt-{name}")


@functools.cache
def _shared(name: str, process: int) -> "Executor":
    return new_pool(name)


def interruptibly(function: Callable[[Any], Any], item: Any) -> Any:
    """Python handles Ctrl-C in its main thread, and never while that is inside obstore."""
    if threading.current_thread() is not threading.main_thread():
        return function(item)
    return _shared("call", os.getpid()).submit(function, item).result()


def gather(function: Callable[[Any], Any], items: Iterable[Any], pool: "Executor | None" = None) -> list[Any]:
    """As `map`, all at once. The function must not gather in its turn, or the pool could wait for itself."""
    items = list(items)
    if pool is None and len(items) < 2:
        return list(map(function, items))
    return list((pool or _shared("request", os.getpid())).map(function, items))
