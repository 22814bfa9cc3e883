"""Hooks that run around `os.fork`, for state that a child process must not share with its parent."""

import os
from collections.abc import Callable

Hook = Callable[[], object]


def _nothing() -> None:
    pass


def on_fork(*, before: Hook = _nothing, in_parent: Hook = _nothing, in_child: Hook = _nothing) -> None:
    """Call these hooks at every fork: one before it, and one after it on each side. Windows has no forks."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before, after_in_parent=in_parent, after_in_child=in_child)
