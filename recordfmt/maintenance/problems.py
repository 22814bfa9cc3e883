"""The findings that `verify` and `repair` report."""

from collections.abc import Iterable
from typing import NamedTuple


class Problem(NamedTuple):
    """One thing that is wrong with a file, or with some of its rows.

    Attributes:
        file: The file's path or URL.
        message: What is wrong, in words.
        row: The first row affected, or None for a problem of the file that costs no row. It counts from the dataset's
            start, or from the shard's if the rows before that shard cannot be counted.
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
    """Consecutive records of one file that cannot be read. In a shard that was never edited, they are rows."""

    row: int  # the first of them, counted from the file's start
    rows: int | None  # None if nothing says where the shard ended
    field: str | None
    reason: str

    def as_problem(self, file: str, shard_start: int | None) -> Problem:
        """Return these rows as a problem of a shard. `shard_start` is its first row in the dataset, if known."""
        place = f"{describe_run('row', self.row, self.rows)} of this shard"
        if shard_start is None:
            return Problem(file, f"{place}: {self.reason}", self.row, self.rows, self.field)
        row = shard_start + self.row
        rows = describe_run("row", row, self.rows)
        place = f"{rows} ({place})" if shard_start else rows
        return Problem(file, f"{place}: {self.reason}", row, self.rows, self.field)

    @property
    def place(self) -> str:
        """Where the records are, in words that cannot be taken for the dataset's rows."""
        return f"{describe_run('record', self.row, self.rows)} of this file"


def describe_run(noun: str, first: int, count: int | None) -> str:
    """Return consecutive numbers in words, as in "rows 3 to 5". A `count` of None is unknown."""
    if count is None:
        return f"{noun}s from {first}"
    return f"{noun} {first}" if count == 1 else f"{noun}s {first} to {first + count - 1}"


def problem_of(file: str, error: Exception) -> Problem:
    """Return an error about a file as a problem, less the file's name and any advice to repair."""
    message = str(error).replace("; `recordfmt repair` can make a new dataset from the shards", "")
    if message.startswith(f"{file} "):
        return Problem(file, f"it{message.removeprefix(file)}")
    return Problem(file, message.removeprefix(f"{file}: "))


def affected_rows(problems: Iterable[Problem]) -> list[range]:
    """Return the rows of some problems, each once, as rising runs."""
    return _joined(range(one.row, one.row + one.rows) for one in problems if one.row is not None and one.rows)


def describe_versions(versions: Iterable[int]) -> str:
    """Return some versions' numbers in words, as in "versions 1 to 3, 7"."""
    runs = _joined(range(version, version + 1) for version in versions)
    numbers = ", ".join(f"{run[0]}" if len(run) == 1 else f"{run[0]} to {run[-1]}" for run in runs)
    return f"version {numbers}" if sum(map(len, runs)) == 1 else f"versions {numbers}"


def _joined(ranges: Iterable[range]) -> list[range]:
    """Return the numbers in some ranges as rising runs that neither overlap nor touch."""
    runs: list[range] = []
    for one in sorted(ranges, key=lambda one: one.start):
        if runs and one.start <= runs[-1].stop:
            runs[-1] = range(runs[-1].start, max(runs[-1].stop, one.stop))
        else:
            runs.append(one)
    return runs
