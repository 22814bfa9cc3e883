"""Per-thread clocks for the kinds of work that `Loader.stats` reports."""

import threading


class _SecondsSpent(threading.local):
    """The seconds that the current thread has spent on each kind of work since it started.

    The code that does the work adds to a clock. The loader reads the clocks before and after it makes a batch.
    """

    decoding = 0.0  # decompressing values and decoding images
    function = 0.0  # in the user's functions, such as that of `Dataset.map`


SPENT = _SecondsSpent()
