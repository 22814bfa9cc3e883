"""Calling a function that a user gave: a map, or a loader's `collate`."""

import time
from collections.abc import Callable
from typing import Any

from recordfmt.runtime.timing import SPENT
from recordfmt.schema.handles import FAILED_READ


def call_user(function: Callable[..., Any], arguments: tuple[Any, ...], place: Callable[[], str]) -> Any:
    """Return the function's result, and count its time. Its exceptions stay as they are, with a note of the place.

    If it could not read a lazy file, that error is raised whatever a decoder has made of it.
    """
    start, decoding, inner = time.perf_counter(), SPENT.decoding, SPENT.function
    earlier_failure = FAILED_READ.error
    try:
        try:
            return function(*arguments)
        finally:
            if FAILED_READ.error is not earlier_failure:  # tested here too, as a call would slow small maps down
                FAILED_READ.raise_unless(earlier_failure)
    except StopIteration as error:  # which would end a loop over the data as if all was well
        raise RuntimeError(f"{name_of(function)} raised StopIteration for {place()}") from error
    except Exception as error:
        error.add_note(f"recordfmt: raised by {name_of(function)} for {place()}")
        raise
    finally:
        # Whatever the function reads by itself counts as its own time.
        SPENT.decoding, SPENT.function = decoding, inner + time.perf_counter() - start


def name_of(function: object) -> str:
    """Return the name of a function, a `functools.partial` or a callable object, for messages."""
    function = getattr(function, "func", function)
    return str(getattr(function, "__qualname__", type(function).__qualname__))
