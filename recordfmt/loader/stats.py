"""Where a loader's time went."""

from dataclasses import dataclass, field

from recordfmt.errors import CorruptError


@dataclass
class Stats:
    """Totals over a loader's life, in seconds. The kinds of work are summed over threads."""

    batches: int = 0
    rows: int = 0
    waiting: float = 0.0  # the loop, for its next batch
    training: float = 0.0  # the loop, in its own body
    sampling: float = 0.0  # working out each epoch's order
    reading: float = 0.0  # fetching, checksums and stacking
    decoding: float = 0.0  # zstd, images and msgpack
    function: float = 0.0  # the user's maps and collate
    skipped: list[CorruptError] = field(default_factory=list)

    @property
    def waiting_share(self) -> float:
        return self.waiting / (self.waiting + self.training or 1)

    @property
    def bottleneck(self) -> str | None:
        """The largest kind of work, if the loop spent more than a twentieth of its time waiting."""
        work = {kind: getattr(self, kind) for kind in ("sampling", "reading", "decoding", "function")}
        return max(work, key=work.__getitem__) if self.waiting_share > 0.05 else None

    def __str__(self) -> str:
        return (
            f"{self.batches:,} batches, {self.rows:,} rows, {len(self.skipped):,} skipped; waited {self.waiting:.2f} s "
            f"for data ({self.waiting_share:.0%} of the loop); sampling {self.sampling:.2f} s, reading "
            f"{self.reading:.2f} s, decoding {self.decoding:.2f} s, your functions {self.function:.2f} s"
        )
