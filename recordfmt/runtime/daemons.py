"""A thread pool that lets the process end.

Python waits at exit for a ThreadPoolExecutor's tasks, and a request to a store that has stalled takes minutes to fail.
"""

import atexit
import contextlib
import os
import queue
import sys
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any

_GRACE_SECONDS = 1
_SIGNAL_SECONDS = 0.25

_Task = tuple[Future[Any], Callable[[], Any]]
_unfinished: set[Future[Any]] = set()


class Interruptible(Future[Any]):
    """A signal that comes just before a wait begins does not end it, nor does any on Windows. So waits are short."""

    def result(self, timeout: float | None = None) -> Any:
        while timeout is None and threading.current_thread() is threading.main_thread() and not self.done():
            with contextlib.suppress(TimeoutError):
                self.exception(_SIGNAL_SECONDS)
        return super().result(timeout)


class DaemonPool(Executor):
    """Its threads end with it. `shutdown` never waits."""

    def __init__(self, threads: int, name: str) -> None:
        self._tasks: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
        self._idle, self._submitting = threading.Semaphore(0), threading.RLock()
        self._name, self._most, self._started, self._is_shut = name, threads, 0, False
        weakref.finalize(self, self._tasks.put, None).atexit = False

    def submit(self, function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        future = Interruptible()
        task = future, lambda: function(*arguments, **named)
        if sys.is_finalizing() or not self._hand_over(task):
            _run(*task)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        if sys.is_finalizing():  # the threads are frozen, and may hold any lock
            return
        with self._submitting, contextlib.suppress(queue.Empty):
            self._is_shut = True
            while cancel_futures and (task := self._tasks.get_nowait()):
                task[0].cancel()
        self._tasks.put(None)

    def _hand_over(self, task: _Task) -> bool:
        with self._submitting:
            if self._is_shut:
                raise RuntimeError("the pool was shut down")
            if not self._has_thread():
                return False
            _unfinished.add(task[0])
            task[0].add_done_callback(_unfinished.discard)
            self._tasks.put(task)
            return True

    def _has_thread(self) -> bool:
        if not self._idle.acquire(blocking=False) and self._started < self._most:
            with contextlib.suppress(RuntimeError):  # no more threads are allowed, or the interpreter is shutting down
                threading.Thread(target=_serve, args=(self._tasks, self._idle), name=self._name, daemon=True).start()
                self._started += 1
        return self._started > 0


def _serve(tasks: "queue.SimpleQueue[_Task | None]", idle: threading.Semaphore) -> None:
    while task := tasks.get():
        _run(*task)
        del task  # or its bytes would be kept until the next one comes
        idle.release()
    tasks.put(None)


def _run(future: Future[Any], function: Callable[[], Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(function())
        except BaseException as error:
            future.set_exception(error)


@atexit.register
def _wind_down() -> None:
    """So that only threads that wait for a store are left when the interpreter is taken apart."""
    deadline = time.monotonic() + _GRACE_SECONDS
    while [future for future in _unfinished.copy() if not future.cancel()] and time.monotonic() < deadline:
        time.sleep(0.005)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unfinished.clear)
