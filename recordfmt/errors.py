"""Every error that recordfmt raises on purpose. Each also derives from the built-in that callers would try first."""


class Error(Exception):
    """The base of all recordfmt's errors."""


class SchemaError(Error, ValueError):
    """A schema is malformed, or a record does not fit it. `row` and `field` are None where they do not apply."""

    def __init__(self, message: str, *, row: int | None = None, field: str | None = None) -> None:
        super().__init__(message)
        self.row = row
        self.field = field


class CorruptError(Error):
    """Stored bytes are damaged. `shard` is the file, and `row` counts from the start of the dataset as opened."""

    def __init__(
        self, message: str, *, shard: str | None = None, row: int | None = None, field: str | None = None
    ) -> None:
        super().__init__(message)
        self.shard = shard
        self.row = row
        self.field = field


class UnsupportedError(Error):
    """The data has a newer format version, or requires a feature that this release lacks."""


class UnfinishedError(Error):
    """A job was started here and never published."""


class LockedError(Error):
    """Another writer is at work on the dataset."""


class ReplacedError(Error):
    """The dataset was replaced after it was opened."""


class StorageError(Error, OSError):
    """The file system or the store failed or refused an operation."""


class NotFoundError(StorageError, FileNotFoundError):
    """There is no such dataset or file."""


class DeniedError(StorageError, PermissionError):
    """The file's permissions, or the credentials, do not allow this."""


class ExistsError(StorageError, FileExistsError):
    """A dataset is already there."""


class ArgumentError(Error, ValueError):
    """An argument's value makes no sense."""


class ArgumentTypeError(Error, TypeError):
    """An argument is the wrong kind of thing."""


class RowError(Error, IndexError):
    """A row number is out of range."""
