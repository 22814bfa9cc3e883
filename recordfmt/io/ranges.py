"""Fetching many byte ranges of remote shards at once, with those that lie close together in one request."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from recordfmt.io.reader import MAX_GAP, Buffer
from recordfmt.io.remote_reader import RemoteShardReader
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.executor import Executor, gather

MAX_REQUEST = 10 << 20  # bytes of joined ranges, since one connection is far slower than many; a default block fits


def cut_long_runs(is_break: NDArray[np.bool_], offsets: Integers, max_length: int) -> NDArray[np.bool_]:
    """Return `is_break`, which says between which neighbours a run of offsets ends, with long runs broken too."""
    run_firsts = np.maximum.accumulate(np.arange(len(offsets)) * np.concatenate([[False], is_break]))
    return np.asarray(is_break | (np.diff((offsets - offsets[run_firsts]) // max_length) != 0))


def fetch_ranges(
    reader_of: Callable[[int], RemoteShardReader],
    shards: Integers,
    starts: Integers,
    ends: Integers,
    fresh: bool,
    pool: Executor | None,
) -> list[Buffer]:
    """Return the bytes of each range. Ranges that are sorted by shard and offset take the fewest requests."""
    if not len(shards):
        return []
    gaps = starts[1:] - ends[:-1]
    is_break = cut_long_runs((np.diff(shards) != 0) | (gaps > MAX_GAP) | (gaps < 0), starts, MAX_REQUEST)
    bounds = [0, *(np.flatnonzero(is_break) + 1).tolist(), len(shards)]
    lows, highs = starts.tolist(), ends.tolist()

    def fetch_run(number: int) -> list[Buffer]:
        first, end = bounds[number : number + 2]
        base = lows[first]
        data = memoryview(reader_of(int(shards[first])).read(base, highs[end - 1], fresh))
        pieces: list[Buffer] = [
            data[low - base : high - base] for low, high in zip(lows[first:end], highs[first:end], strict=True)
        ]
        is_dense = 2 * sum(map(len, pieces)) > len(data)
        return pieces if is_dense else list(map(bytes, pieces))  # copies, so that the gaps are freed

    return [piece for pieces in gather(fetch_run, range(len(bounds) - 1), pool) for piece in pieces]
