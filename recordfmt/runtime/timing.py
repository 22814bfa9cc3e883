"""The seconds that each thread has spent on the kinds of work that a loader reports."""

import threading


class _Spent(threading.local):
    decoding = 0.0
    function = 0.0


SPENT = _Spent()
