from collections.abc import Sequence
from typing import Any, NamedTuple

from recordfmt.kernel.contract import Bytes, Integers


class Span(NamedTuple):
    data: memoryview  # from the record's start to as far as it may reach
    row: int
    shard: int


class Spans:
    """Where some records lie: number `i` starts at `starts[i]` of `buffer` and may not pass `ends[i]`.

    It must be row `rows[i]` of its shard. `shards[i]` is only handed on, to choose a dictionary.
    """

    def __init__(self, buffer: Bytes, starts: Integers, ends: Integers, rows: Integers, shards: Integers) -> None:
        data = buffer.data
        self.spans = [
            Span(data[start:end] if 0 <= start <= end <= len(data) else data[:0], row, shard)
            for start, end, row, shard in zip(
                starts.tolist(), ends.tolist(), rows.tolist(), shards.tolist(), strict=True
            )
        ]

    @staticmethod
    def of_pieces(pieces: Sequence[Any], rows: Integers, shards: Integers) -> "Spans":
        """Of records that each have a buffer of their own."""
        made, views = Spans.__new__(Spans), [memoryview(piece) for piece in pieces]
        made.spans = list(map(Span._make, zip(views, rows.tolist(), shards.tolist(), strict=True)))
        return made
