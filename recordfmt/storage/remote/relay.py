"""Calls of obstore from a forked process.

obstore's threads do not survive a fork. In the child a request hangs, even on a new client, and can hang the parent's
too, as they share an event queue. So such a child starts a small process of its own, and has that make its calls.
"""

import ctypes
import itertools
import os
import sys
import threading
from typing import Any

from recordfmt.runtime.executor import interruptibly
from recordfmt.storage.remote import calls
from recordfmt.storage.remote.calls import Call, Failed

_is_forked = False
_relay: "_Relay | None" = None
_starting = threading.Lock()


def perform(call: Call) -> Any:
    global _relay
    if not _is_forked:
        return interruptibly(calls.perform, call)
    with _starting:
        if _relay is None or _relay.has_ended:
            _relay = _Relay()
        relay = _relay
    return relay.perform(call)


class _Relay:
    def __init__(self) -> None:
        import subprocess
        from multiprocessing import Pipe

        self._pipe, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", calls.__file__, str(theirs.fileno())]
            self._process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
        self._pipe.send(sys.path)
        self._numbers, self._sending, self.has_ended = itertools.count(), threading.Lock(), False
        self._waiting: dict[int, Any] = {}
        threading.Thread(target=self._listen, name="recordfmt-relay", daemon=True).start()

    def perform(self, call: Call) -> Any:
        import pickle
        import queue

        number, answers = next(self._numbers), queue.SimpleQueue[Any]()
        self._waiting[number] = answers
        try:
            with self._sending:
                self._pipe.send((number, pickle.dumps(tuple(call))))
        except (OSError, pickle.PicklingError, AttributeError, TypeError) as error:
            del self._waiting[number]
            raise Failed("RelayError", f"a forked process cannot pass its request on: {error}") from None
        result, failure = answers.get()
        if failure:
            raise Failed(*failure)
        return result

    def _listen(self) -> None:
        try:
            while True:
                number, *answer = self._pipe.recv()
                self._waiting.pop(number).put(answer)
        except (EOFError, OSError):
            with self._sending:
                self.has_ended = True
                self._pipe.close()
            status = self._process.wait()
            for answers in list(self._waiting.values()):
                answers.put((None, ("RelayError", f"the process that makes the requests ended with status {status}")))


def _after_fork() -> None:
    """Dropping an inherited client would take its connections out of the parent's event queue."""
    global _is_forked, _relay, _starting
    for inherited in (calls.clients, _relay):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited))
    _is_forked, _relay, _starting = _is_forked or "obstore" in sys.modules, None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
