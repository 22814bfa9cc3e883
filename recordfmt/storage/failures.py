"""Translation of the operating system's errors into recordfmt's, which name the file."""

from collections.abc import Iterator
from contextlib import contextmanager

from recordfmt.errors import DeniedError, NotFoundError, StorageError

_KINDS: dict[type[OSError], type[StorageError]] = {FileNotFoundError: NotFoundError, PermissionError: DeniedError}


@contextmanager
def attempt(action: str, path: object) -> Iterator[None]:
    """Raise an OSError of the block as a StorageError that says "cannot <action> <path>", with the same errno."""
    try:
        yield
    except StorageError:
        raise
    except OSError as error:
        kind = _KINDS.get(type(error), StorageError)
        failure = kind(f"cannot {action} {path}: {error.strerror or error}")
        failure.errno = error.errno
        raise failure from error
