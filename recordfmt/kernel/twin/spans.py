"""Where records lie in memory, which is what a `Decoder` reads from."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recordfmt.kernel.contract import Buffer, Bytes, Integers


class Span(NamedTuple):
    """One record's bytes, from its start to as far as it may reach, with its shard and its row within that."""

    data: memoryview
    row: int
    shard: int


class Spans:
    """The byte ranges of some records in one buffer. A range outside the buffer counts as empty, and so as damaged.

    Args:
        buffer: The bytes that hold the records.
        starts: The offset at which each record starts.
        ends: The offset that each may not pass.
        rows: The row number within its shard that each must have.
        shards: The shard of each, which is only passed on to the decompressor.

    Attributes:
        bounds: Where each row's spans start and the last row's end, or None unless they are `grouped`.
    """

    bounds: list[int] | None = None

    def __init__(self, buffer: Bytes, starts: Integers, ends: Integers, rows: Integers, shards: Integers) -> None:
        data = buffer.data
        self.spans = [
            Span(data[start:end] if 0 <= start <= end <= len(data) else data[:0], row, shard)
            for start, end, row, shard in zip(
                starts.tolist(), ends.tolist(), rows.tolist(), shards.tolist(), strict=True
            )
        ]

    @staticmethod
    def of_pieces(pieces: Sequence[Buffer], rows: Integers, shards: Integers) -> "Spans":
        """Return the spans of records that each have a buffer of their own."""
        made = Spans.__new__(Spans)
        views = [piece.data if isinstance(piece, np.ndarray) else memoryview(piece) for piece in pieces]
        made.spans = list(map(Span._make, zip(views, rows.tolist(), shards.tolist(), strict=True)))
        return made

    def grouped(self, bounds: Integers) -> "Spans":
        """Make each run of spans between two `bounds` one row, for a decoder that has sources. Return these spans."""
        if self.bounds is not None:
            raise TypeError("spans cannot be grouped twice")
        if bounds[:1].tolist() != [0] or bounds[-1] != len(self.spans) or (np.diff(bounds) < 0).any():
            raise ValueError("the bounds must rise from 0 to the number of spans")
        self.bounds = bounds.tolist()
        return self
