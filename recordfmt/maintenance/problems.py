"""The findings that `verify` and `repair` report."""

from typing import NamedTuple


class Problem(NamedTuple):
    """One thing that is wrong with a file, or with some of its rows.

    Attributes:
        file: The file's path or URL.
        message: What is wrong, in words.
        row: The first row affected, or None for a problem of the file as a whole. It counts from the dataset's start,
            or from the shard's if the rows before that shard cannot be counted.
        rows: The number of rows affected, or None if that is unknown.
        field: The damaged field, if the damage lies in one value.
    """

    file: str
    message: str
    row: int | None = None
    rows: int | None = None
    field: str | None = None

    def __str__(self) -> str:
        return f"{self.file}: {self.message}"


class DamagedRows(NamedTuple):
    """Consecutive rows of one shard that cannot be read."""

    row: int  # the first of them, counted from the shard's start
    rows: int | None  # None if nothing says where the shard ended
    field: str | None
    reason: str

    def as_problem(self, file: str, shard_start: int | None) -> Problem:
        """Return these rows as a problem of a shard. `shard_start` is its first row in the dataset, if known."""
        place = f"{self._describe_from(self.row)} of this shard"
        if shard_start is None:
            return Problem(file, f"{place}: {self.reason}", self.row, self.rows, self.field)
        row = shard_start + self.row
        place = f"{self._describe_from(row)} ({place})" if shard_start else self._describe_from(row)
        return Problem(file, f"{place}: {self.reason}", row, self.rows, self.field)

    def _describe_from(self, first: int) -> str:
        """Return the rows' numbers in words, if the first has the number `first`."""
        if self.rows is None:
            return f"rows from {first}"
        return f"row {first}" if self.rows == 1 else f"rows {first} to {first + self.rows - 1}"
