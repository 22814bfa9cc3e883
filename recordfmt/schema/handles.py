"""What the rest of the library must know of lazy handles, which the package `lazy` defines."""

import threading
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from recordfmt.errors import SchemaError
from recordfmt.schema.fields import Field

_FILE_TYPES = ("bytes", "audio", "video")


class Handle:
    """A stored value that `rf.open(lazy=...)` gives unread: a `LazyArray` or a `LazyFile`."""

    __slots__ = ()
    remedy: str  # what a user does to get values of it, for messages

    @property
    @abstractmethod
    def stored_type(self) -> tuple[str, tuple[int, ...]]:
        """The type and the shape that a writer infers for it, which takes no reading."""

    @abstractmethod
    def read_whole(self) -> Any:
        """Return the value as a dataset without `lazy` gives it."""


def can_be_lazy(field: Field) -> bool:
    """Return whether a field's values are arrays or files."""
    return field.shape is not None if field.is_numeric else field.type in _FILE_TYPES and field.shape is None


def find_handle(column: object) -> Handle | None:
    """Return the first handle in a value or a batch's column, or None. A column of windows is a list of lists."""
    if type(column) is not list:
        return column if isinstance(column, Handle) else None
    if column and type(column[0]) is list and column[0] and not isinstance(column[0][0], int | float | str | bytes):
        return next((handle for window in column if (handle := find_handle(window)) is not None), None)
    if any(issubclass(kind, Handle) for kind in set(map(type, column))):  # much quicker than a test of each value
        return next(value for value in column if isinstance(value, Handle))
    return None


def refuse_handles(batch: Mapping[str, object]) -> None:
    """Raise SchemaError if a batch for a framework has a handle, which it would be costly to read whole unasked."""
    for name, column in batch.items():
        if (handle := find_handle(column)) is not None:
            message = f"field {name!r} is lazy, and a framework cannot take its handles; {handle.remedy}"
            raise SchemaError(f"{message}, or leave the field out with select", field=name)


class _FailedRead(threading.local):
    """The error with which a read of a lazy file last failed in the current thread.

    A decoder written in C cannot pass on an exception from a file's `read`. It reports an error of its own, or takes
    the file to end there. So whoever calls one notes `error` before, and calls `raise_unless` after.
    """

    error: BaseException | None = None

    def raise_unless(self, earlier: BaseException | None) -> None:
        """Raise the error of a read that has failed since `error` was `earlier`, if there is one."""
        if self.error is not earlier and self.error is not None:
            raise self.error


FAILED_READ = _FailedRead()
