"""Per-thread clocks for the kinds of work that `Loader.stats` reports, and when to save results."""

import threading


class _SecondsSpent(threading.local):
    """The seconds that the current thread has spent on each kind of work since it started.

    The code that does the work adds to a clock. The loader reads the clocks before and after it makes a batch.
    """

    decoding = 0.0  # decompressing values and decoding images
    function = 0.0  # in the user's functions, such as that of `Dataset.map`


SPENT = _SecondsSpent()

# A crash costs a tenth of a run's time so far, within these bounds. So a long run makes few checkpoints.
_SHARE_AT_RISK, _MIN_SECONDS, _MAX_SECONDS = 0.1, 1.0, 60.0


def checkpoint_interval(elapsed: float) -> float:
    """Return for how many seconds a function's results may stay in memory, in a run that has lasted this long."""
    return min(max(_SHARE_AT_RISK * elapsed, _MIN_SECONDS), _MAX_SECONDS)
