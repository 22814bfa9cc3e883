"""The system's errors as recordfmt's, with the file named."""

from collections.abc import Iterator
from contextlib import contextmanager

from recordfmt.errors import DeniedError, NotFoundError, StorageError

_KINDS: dict[type[OSError], type[StorageError]] = {FileNotFoundError: NotFoundError, PermissionError: DeniedError}


@contextmanager
def attempt(action: str, path: object) -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        kind = _KINDS.get(type(error), StorageError)
        failure = kind(f"cannot {action} {path}: {error.strerror or error}")
        failure.errno = error.errno
        raise failure from error
