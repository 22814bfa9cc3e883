"""A shuffle that reads storage in long stretches."""

import itertools
from typing import Literal

import numpy as np

from recordfmt.arguments import choice, flag, integer
from recordfmt.dataset.dataset import Dataset
from recordfmt.dataset.rows import chunks
from recordfmt.format.order import permutation
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.base import BuiltIn, optional_count
from recordfmt.samplers.orders import Rows, shuffled

# Large enough for a request to pay, and small enough for a loader to have all its streams' blocks in view.
_BLOCK_BYTES, _BLOCK_ROWS = 8 << 20, 8192


class Blocks(BuiltIn):
    """Shuffles blocks of `block_rows` rows, and then rows within a window.

    By default, blocks are pieces of the shard files, of about 8 MB or 8,192 rows at most. "shard" keeps files whole.

    The shuffled blocks are cut into `streams` equal stretches, which the epoch takes from in turn. So when the number
    of ranks divides `streams`, no two ranks read the same block, but for those on a cut. `window` is the number of a
    stream's rows that are shuffled together: by default a block, and 1 for none.
    """

    def __init__(
        self,
        block_rows: int | Literal["shard"] | None = None,
        window: int | None = None,
        streams: int = 8,
        shuffle_blocks: bool = True,
    ) -> None:
        if isinstance(block_rows, str):
            choice("block_rows, unless a number,", block_rows, ("shard",))
        self._block_rows = block_rows if isinstance(block_rows, str) else optional_count("block_rows", block_rows, 1)
        self._window, self._streams = optional_count("window", window, 1), integer("streams", streams, 1)
        self._shuffle_blocks = flag("shuffle_blocks", shuffle_blocks)
        self.shuffles = self._shuffle_blocks or window != 1

    def _read(self, dataset: Dataset) -> Integers:
        """Where each block starts, and where the last ends."""
        length, source = len(dataset), dataset._source
        if isinstance(self._block_rows, int):
            starts = [np.arange(0, length, self._block_rows)]
        elif dataset._is_whole:
            starts = [source.starts]
        else:
            starts = [
                rows[source.shard_of(dataset._stored_rows(rows)) != source.shard_of(dataset._stored_rows(rows + 1))] + 1
                for rows in chunks(length - 1)
            ]
        bounds = np.unique(np.concatenate([[0, length], *starts]))
        if self._block_rows is not None:
            return bounds
        rows = min(max(_BLOCK_BYTES // source.row_bytes, 1), _BLOCK_ROWS)
        return np.concatenate([*(np.arange(*pair, rows) for pair in itertools.pairwise(bounds.tolist())), [length]])

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        bounds, length, streams = self._remember(dataset, self._read), len(dataset), self._streams
        count = len(bounds) - 1
        blocks = shuffled(count, seed, epoch, "blocks") if self._shuffle_blocks else np.arange(count)
        # A place counts along the shuffled blocks, laid end to end.
        block_places = np.concatenate([[0], np.cumsum(np.diff(bounds)[blocks])])
        numbers = np.arange(streams + 1)
        stream_places = numbers * (length // streams) + np.minimum(numbers, length % streams)
        cuts = np.union1d(block_places, stream_places)

        def draw(positions: Integers) -> Integers:
            steps, stream = np.divmod(positions, streams)
            places = stream_places[stream] + steps
            if self._window is None:
                piece = np.searchsorted(cuts, places, side="right")
                places = _mix(places, cuts[piece - 1], cuts[piece], seed, epoch)
            elif self._window > 1:
                firsts = places - steps % self._window
                places = _mix(places, firsts, np.minimum(firsts + self._window, stream_places[stream + 1]), seed, epoch)
            block = np.searchsorted(block_places, places, side="right") - 1
            return np.asarray(bounds[blocks[block]] + places - block_places[block])

        return Rows(length, draw)


def _mix(places: Integers, firsts: Integers, ends: Integers, seed: int, epoch: int) -> Integers:
    """Shuffle each place within its window."""
    order, mixed = np.argsort(firsts, kind="stable"), np.empty_like(places)
    for group in np.split(order, np.flatnonzero(np.diff(firsts[order])) + 1) if len(order) else ():
        first, end = int(firsts[group[0]]), int(ends[group[0]])
        mixed[group] = first + permutation(end - first, seed, epoch, f"window/{first}").many(places[group] - first)
    return mixed
