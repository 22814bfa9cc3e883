"""Spread a conversion's work over threads or processes, with the results and the errors in order."""

import contextlib
import itertools
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import TypeVar

from recordfmt.convert.source import BadInput
from recordfmt.runtime.ahead import map_ahead

T = TypeVar("T")
U = TypeVar("U")

_SECONDS_ALONE = 0.5  # about twice as long as a worker takes to start
_PREFETCH_BYTES = 64 << 20


def map_in_threads(function: Callable[[T], U], tasks: Iterable[T], workers: int) -> Generator[U, None, None]:
    """Yield `function(task)` for each task in order. With several workers, threads make the calls ahead of the caller.

    This suits work that waits for storage, or that releases the GIL.
    """
    if workers == 1:
        yield from map(function, tasks)
    else:
        with _errors_last(tasks) as found:
            yield from map_ahead(function, found, workers, _PREFETCH_BYTES)


def map_in_processes(function: Callable[[T], U], tasks: Iterable[T], workers: int) -> Generator[U, None, None]:
    """Yield `function(task)` for each task in order, as `map` does, with up to `workers` processes doing the calls.

    The first tasks run in this process, so a small input starts none. Only a few tasks are under way at a time.

    Args:
        function: What to call. It is pickled once for each process, and each task and result is pickled too.
        tasks: Its arguments, which should each take from a hundredth of a second to about a second. If a worker dies,
            the message names its task by `str`.
        workers: The number of processes. With 1, all the calls are made in this one.
    """
    remaining, deadline = iter(tasks), time.monotonic() + _SECONDS_ALONE
    for task in remaining:
        if workers > 1 and time.monotonic() >= deadline:
            from recordfmt.runtime.processes import ProcessPool  # slow to import

            with contextlib.closing(ProcessPool(function, workers)) as pool, _errors_last(remaining) as rest:
                yield from pool.run_in_order(itertools.chain([task], rest))
            return
        yield function(task)


@contextlib.contextmanager
def _errors_last(tasks: Iterable[T]) -> Iterator[Iterator[T]]:
    """Give the tasks up to the first `BadInput` in finding them, and raise that when the `with` block ends.

    Tasks are found ahead of their turn. This makes the fault that is reported the same for any number of workers.
    """
    errors = []

    def until_error() -> Iterator[T]:
        try:
            yield from tasks
        except BadInput as error:
            errors.append(error)

    yield until_error()
    if errors:
        raise errors[0]
