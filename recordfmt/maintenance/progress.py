"""Reporting how far a job has come through a dataset's files."""

from collections.abc import Callable

Progress = Callable[[int, int], None]  # a user's callback, which gets the bytes done and the bytes in all


class ProgressCounter:
    """Adds up the bytes of the files that are done, and passes the sum to a callback if there is one."""

    def __init__(self, progress: Progress | None, total: int) -> None:
        self._progress, self._total, self._finished = progress, total, 0
        self.reach(0)

    def reach(self, offset: int) -> None:
        """Report that the current file is done up to `offset`."""
        if self._progress is not None:
            self._progress(min(self._finished + offset, self._total), self._total)

    def finish_file(self, size: int) -> None:
        """Report that the current file, of `size` bytes, is done."""
        self._finished += size
        self.reach(0)
