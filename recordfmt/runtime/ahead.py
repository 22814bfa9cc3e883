"""Ordered read-ahead: worker threads compute a loop's next results while the loop is busy with the current one."""

import collections
import itertools
import os
import sys
from collections.abc import Callable, Generator, Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from recordfmt.errors import ArgumentError
from recordfmt.runtime.budget import RESULTS_PER_WORKER
from recordfmt.runtime.executor import Executor, in_executor_thread

if TYPE_CHECKING:
    from concurrent.futures import Future

T = TypeVar("T")
U = TypeVar("U")

_MAX_DEPTH = 8  # of containers that `size_of` looks into, which also ends a cycle
_BYTES_PER_PIXEL = 4  # as Pillow keeps RGB in memory


def map_ahead(function: Callable[[T], U], items: Iterable[T], workers: int, budget: int) -> Generator[U, None, None]:
    """Yield `function(item)` for each item in order, as `map` does, while threads compute the next results.

    An error is raised at its item's turn. When the generator ends or is closed, its threads have ended.

    Args:
        function: What to call with each item, in a worker thread.
        items: Its arguments. They are drawn in the caller's thread.
        workers: The number of threads.
        budget: The bytes that results under way may hold, going by the largest so far. One result is always under way.
    """

    def compute(item: T) -> tuple[U, int]:
        result = function(item)
        return result, size_of(result)

    executor, remaining = Executor("worker", workers, finish_at_exit=True), iter(items)
    pending: collections.deque[Future[tuple[U, int]]] = collections.deque()
    largest, process = 1, os.getpid()

    def fill_up_to(count: int) -> None:
        for item in itertools.islice(remaining, max(count - len(pending), 0)):
            pending.append(executor.submit(compute, item))

    try:
        fill_up_to(1)  # until the first result has shown how large they are
        while pending:
            result, size = pending.popleft().result()
            largest = max(largest, size)
            fill_up_to(min(max(budget // largest, 1), RESULTS_PER_WORKER * workers))
            yield result
            if os.getpid() != process:
                raise ArgumentError("a pass with threads cannot go on in a forked process; start a new one there")
    finally:
        # The garbage collector may close this generator from a thread that the workers are waiting for.
        executor.shutdown(wait=not in_executor_thread(), cancel_futures=True)


def size_of(value: Any, depth: int = 0) -> int:
    """Return roughly how many bytes a batch or record holds, whatever containers and objects it is made of."""
    if isinstance(size := getattr(value, "nbytes", None), int):
        return size
    if isinstance(value, str | bytes | int | float) or depth > _MAX_DEPTH:
        return sys.getsizeof(value)
    if hasattr(value, "getbands"):  # a Pillow image
        return int(_BYTES_PER_PIXEL * value.width * value.height)
    if not isinstance(value, list | tuple):
        value = (value if isinstance(value, Mapping) else getattr(value, "__dict__", {})).values()
    return sum(size_of(item, depth + 1) for item in value)
