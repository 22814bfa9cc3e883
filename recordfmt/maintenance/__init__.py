"""Work on whole datasets: merge, reindex, verify, repair and summarize."""

from collections.abc import Callable

# Called with the bytes done and the bytes in all.
Progress = Callable[[int, int], None]


class Tally:
    def __init__(self, progress: Progress | None, total: int) -> None:
        self._progress, self._total, self._finished = progress, total, 0
        self.within(0)

    def within(self, done: int) -> None:
        """Of the file at hand."""
        if self._progress is not None:
            self._progress(min(self._finished + done, self._total), self._total)

    def finish(self, size: int) -> None:
        self._finished += size
        self.within(0)
