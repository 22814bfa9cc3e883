"""Work that a writer hands to another thread."""

import queue
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

_BACKLOG_BYTES = 6 << 20
_WORTH_A_THREAD = 256 << 10

_Task = tuple[Callable[[], object], int]


class SerialExecutor:
    """Runs tasks in order: at once until one is large enough to repay a thread, and from then on in that thread.

    A failure there drops the later tasks, and a later `run` or `wait` raises it. Only simple queues are shared, as a
    KeyboardInterrupt cannot leave one locked.
    """

    def __init__(self) -> None:
        self._tasks: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[int | BaseException] = queue.SimpleQueue()
        self._thread: threading.Thread | None = None
        self._waiting = self._backlog = 0
        self._failure: BaseException | None = None
        self._stopped = False

    def run(self, task: Callable[[], object], size: int = 0) -> None:
        """`size` is the bytes that the task keeps in memory. This blocks while the tasks waiting keep too many."""
        if self._thread is None and not (size >= _WORTH_A_THREAD and self._start()):
            task()
            return
        self._tasks.put((task, size))
        self._waiting, self._backlog = self._waiting + 1, self._backlog + size
        while self._backlog > _BACKLOG_BYTES or self._failure or not self._results.empty():
            self._collect()

    def offer(self, task: Callable[[], object]) -> bool:
        """Run a task that may be left out, if the thread is free to take it at once."""
        while self._failure or not self._results.empty():
            self._collect()
        if self._waiting or (self._thread is None and not self._start()):
            return False
        self.run(task)
        return True

    def wait(self) -> None:
        while self._waiting or self._failure:
            self._collect()

    def stop(self) -> bool:
        """End the thread after its tasks. False if the caller is that thread, where the garbage collector may run."""
        self._stopped = True
        if self._thread is None:
            return True
        self._tasks.put(None)
        if self._thread is threading.current_thread():
            return False
        self._thread.join()
        self._thread, self._waiting = None, 0
        return True

    def _start(self) -> bool:
        if self._stopped or sys.is_finalizing():
            return False
        thread = threading.Thread(target=_serve, args=(self._tasks, self._results), name="recordfmt", daemon=True)
        weakref.finalize(self, self._tasks.put, None).atexit = False
        try:
            thread.start()
        except RuntimeError:  # no more threads are allowed, or the interpreter is shutting down
            return False
        self._thread = thread
        return True

    def _collect(self) -> None:
        result = self._failure or self._results.get()
        if isinstance(result, BaseException):
            self._failure = result
            raise result
        self._waiting, self._backlog = self._waiting - 1, self._backlog - result


def _serve(tasks: "queue.SimpleQueue[_Task | None]", results: "queue.SimpleQueue[Any]") -> None:
    try:
        while task := tasks.get():
            task[0]()
            results.put(task[1])
            del task  # or its bytes would be kept until the next one comes
    except BaseException as failure:
        results.put(failure)
