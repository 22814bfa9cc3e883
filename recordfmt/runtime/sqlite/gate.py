"""The gate that keeps other threads out of SQLite while one thread forks.

SQLite runs without the GIL, and takes locks that all its connections share. A child that is forked while another
thread holds one of those waits for it for ever. So a fork first waits until each other thread has left SQLite, or has
paused in `progress_handler`, where it holds only the lock of its own connection.

The gate takes no lock itself, so a signal handler, a finalizer or a function that SQL calls may use SQLite or fork.
"""

import sqlite3
import time
from collections.abc import Callable, Iterator
from threading import get_ident
from typing import ParamSpec, TypeVar

STEPS_BETWEEN_PAUSES = 1_000_000  # of SQLite's virtual machine: about 20 ms, and each pause has to take the GIL
# A thread that takes longer to pause is waiting for a disk or computing one value, and then holds no shared lock.
_FORK_WAITS_SECONDS = 2.0
# A thread that is held up may have a lock that another library's fork hook needs, so in the end it goes on.
_THREAD_WAITS_SECONDS = 2 * _FORK_WAITS_SECONDS
_POLL_SECONDS = 0.0002

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_inside: set[int] = set()  # the threads that may be running SQLite's code
_forking: set[int] = set()  # the threads that are about to fork
_interruptions: dict[int, BaseException] = {}  # what a signal handler raised during a thread's statement


def call(function: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
    """Call a function that enters SQLite, once no other thread is forking. It must not wait for another thread."""
    thread = get_ident()
    is_outermost = thread not in _inside
    try:
        _inside.add(thread)
        if _forking:
            _wait_for_forks()
        return function(*args, **kwargs)
    except sqlite3.OperationalError:
        if thread in _interruptions:
            raise _interruptions.pop(thread) from None
        raise
    finally:
        if is_outermost:
            _inside.discard(thread)


def progress_handler() -> Callable[[], bool]:
    """Return a progress handler for one connection, which pauses a long statement for a fork and ends it on Ctrl-C."""

    # `sqlite3` drops what a handler raises, and signal handlers run at a function's very start, before any `try`.
    # A generator resumes within its `try`.
    def verdicts() -> Iterator[bool]:
        must_stop = False
        while True:
            try:
                while True:
                    yield must_stop
                    must_stop = False
                    _wait_for_forks()
            except GeneratorExit:
                return
            except BaseException as error:
                _interruptions[get_ident()] = error
                must_stop = True

    started = verdicts()
    next(started)
    return started.__next__


def close() -> None:
    """Before a fork: hold up the threads that want to enter SQLite, and wait for those that are in it."""
    _forking.add(get_ident())
    deadline = time.monotonic() + _FORK_WAITS_SECONDS
    while _inside - _forking and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)


def open_in_parent() -> None:
    """After a fork: let the other threads go on."""
    _forking.discard(get_ident())
    if get_ident() in _inside:  # it forked in a callback, and is about to return to SQLite
        _wait_for_forks()


def open_in_child() -> None:
    """After a fork: forget the threads that stayed with the parent."""
    _forking.clear()
    _inside.intersection_update([get_ident()])


def _wait_for_forks() -> None:
    """Step outside for as long as another thread is forking."""
    thread, deadline = get_ident(), time.monotonic() + _THREAD_WAITS_SECONDS
    while _forking and thread not in _forking and time.monotonic() < deadline:
        _inside.discard(thread)
        time.sleep(_POLL_SECONDS)
        _inside.add(thread)
