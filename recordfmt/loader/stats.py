"""The statistics that say where a loader's time went."""

from dataclasses import dataclass, field

from recordfmt.errors import CorruptError


@dataclass
class Stats:
    """A loader's totals over its whole life. Times are in seconds, and the kinds of work are summed over threads.

    Attributes:
        batches: The number of batches read.
        rows: The number of rows in them.
        waiting: The time that the training loop waited for its next batch.
        training: The time that the loop spent in its own body.
        sampling: The time spent working out each epoch's order.
        reading: The time spent fetching bytes, checking checksums and stacking rows.
        decoding: The time spent on zstd, images and msgpack.
        function: The time spent in the user's maps and `collate`.
        skipped: The error of each damaged row that `on_corrupt="skip"` left out.
    """

    batches: int = 0
    rows: int = 0
    waiting: float = 0.0
    training: float = 0.0
    sampling: float = 0.0
    reading: float = 0.0
    decoding: float = 0.0
    function: float = 0.0
    skipped: list[CorruptError] = field(default_factory=list)

    @property
    def waiting_share(self) -> float:
        """The share of the loop's time, from 0 to 1, that it spent waiting for data."""
        return self.waiting / (self.waiting + self.training or 1)

    @property
    def bottleneck(self) -> str | None:
        """The name of the kind of work that took longest, or None if the loop waited for at most 5% of its time."""
        work = {kind: getattr(self, kind) for kind in ("sampling", "reading", "decoding", "function")}
        return max(work, key=work.__getitem__) if self.waiting_share > 0.05 else None

    def __str__(self) -> str:
        return (
            f"{self.batches:,} batches, {self.rows:,} rows, {len(self.skipped):,} skipped; waited {self.waiting:.2f} s "
            f"for data ({self.waiting_share:.0%} of the loop); sampling {self.sampling:.2f} s, reading "
            f"{self.reading:.2f} s, decoding {self.decoding:.2f} s, your functions {self.function:.2f} s"
        )
