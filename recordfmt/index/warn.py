"""Warnings that point at the user's own line."""

import inspect
import warnings


def warn_caller(message: str) -> None:
    """Issue a `RuntimeWarning` from the nearest caller outside recordfmt, however many of its calls lie between."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "recordfmt":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RuntimeWarning, stacklevel=level)
