"""Reading a whole shard from start to end, as indexing, verifying and repairing do.

A *run* is a stretch of consecutive records that is small enough to read at once. It is given as the row of its first
record, and the offsets at which each record starts and the last one ends.
"""

from collections.abc import Iterator

import numpy as np

from recordfmt.format.shard import ShardBytes, Trailer, read_offsets
from recordfmt.kernel.contract import Bytes, Integers

_RUN_ROWS = 4096
_RUN_BYTES = 4 << 20


def runs(file: ShardBytes, trailer: Trailer) -> Iterator[tuple[int, Integers]]:
    """Yield all of a shard's records as runs."""
    for first_row in range(0, trailer.rows, _RUN_ROWS):
        count = min(_RUN_ROWS, trailer.rows - first_row)
        yield from split_run(first_row, read_offsets(file, trailer, first_row, count))


def split_run(first_row: int, offsets: Integers) -> Iterator[tuple[int, Integers]]:
    """Yield any number of consecutive records as runs. A record that is larger than a run is one by itself."""
    while len(offsets) > 1:
        fitting = int(np.searchsorted(offsets[: _RUN_ROWS + 1], offsets[0] + _RUN_BYTES)) - 1
        count = max(fitting, 1)
        yield first_row, offsets[: count + 1]
        first_row, offsets = first_row + count, offsets[count:]


def read_run(file: ShardBytes, offsets: Integers) -> tuple[Bytes, Integers]:
    """Return the bytes of a run, and its records' bounds within them."""
    data = file.read(int(offsets[0]), int(offsets[-1] - offsets[0]))
    return np.frombuffer(data, np.uint8), offsets - offsets[0]
