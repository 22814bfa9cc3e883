"""Many ranges of shards at once, with those that are near each other in one request."""

from typing import TYPE_CHECKING, Any

import numpy as np

from recordfmt.dataset.remote.shard import RemoteShard
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.executor import gather
from recordfmt.table.catalog import Catalog

if TYPE_CHECKING:
    from concurrent.futures import Executor

NEAR = 32 << 10  # a gap that is cheaper to fetch than a second request is to make
LONGEST = 10 << 20  # of joined ranges, since one connection is far slower than many; a default block fits


class Shards(dict[int, RemoteShard]):
    def __init__(self, listed: Catalog) -> None:
        self._listed = listed

    def __missing__(self, shard: int) -> RemoteShard:
        return self.setdefault(shard, RemoteShard(self._listed[shard]))


def cut_runs(is_apart: Any, places: Integers, longest: int) -> Any:
    """`is_apart` says where one run of places ends and the next begins. Gives the same, with long runs cut too."""
    firsts = np.maximum.accumulate(np.arange(len(places)) * np.concatenate([[False], is_apart]))
    return is_apart | (np.diff((places - places[firsts]) // longest) != 0)


def fetch_ranges(
    readers: Shards, shards: Integers, starts: Integers, ends: Integers, fresh: bool, pool: "Executor | None"
) -> list[Any]:
    """The bytes of each. Ranges that come in the order of their shards and offsets take the fewest requests."""
    if not len(shards):
        return []
    gaps = starts[1:] - ends[:-1]
    is_apart = cut_runs((np.diff(shards) != 0) | (gaps > NEAR) | (gaps < 0), starts, LONGEST)
    bounds = [0, *(np.flatnonzero(is_apart) + 1).tolist(), len(shards)]
    lows, highs = starts.tolist(), ends.tolist()

    def fetch_joined(number: int) -> list[Any]:
        first, end = bounds[number : number + 2]
        base = lows[first]
        data = memoryview(readers[int(shards[first])].read(base, highs[end - 1], fresh))
        pieces = [data[low - base : high - base] for low, high in zip(lows[first:end], highs[first:end], strict=True)]
        is_dense = 2 * sum(map(len, pieces)) > len(data)
        return pieces if is_dense else list(map(bytes, pieces))  # which let the gaps go

    return [piece for pieces in gather(fetch_joined, range(len(bounds) - 1), pool) for piece in pieces]
