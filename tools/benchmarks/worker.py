"""An object in a process of its own, so that peers share no libraries, threads or heap."""

import ctypes
import gc
import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from benchmarks import Failure

_PR_SET_PDEATHSIG = 1


class Worker:
    """The process is stopped between calls: its threads can neither work ahead off the clock nor slow a rival."""

    def __init__(self, name: str, make: Callable[[], object]) -> None:
        self.name = name
        self._pipe, theirs = multiprocessing.Pipe()
        gc.freeze()  # or each collection would walk the workloads, and copy their pages
        self._process = multiprocessing.get_context("fork").Process(target=_serve, args=(theirs, make))
        self._process.start()
        theirs.close()

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            os.kill(self._process.pid, signal.SIGCONT)
            self._pipe.send((method, arguments))
            failed, answer = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            raise Failure(f"{self.name} died in {method}, with status {self._process.exitcode}") from None
        if failed:
            raise Failure(f"{self.name} failed in {method}:\n{answer}")
        os.kill(self._process.pid, signal.SIGSTOP)
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(pipe: Connection, make: Callable[[], object]) -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    served = None
    while True:
        method, arguments = pipe.recv()
        try:
            served = served or make()
            pipe.send((False, getattr(served, method)(*arguments)))
        except Exception:
            pipe.send((True, traceback.format_exc()))
