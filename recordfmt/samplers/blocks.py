"""The sampler whose shuffle reads storage in long stretches."""

import itertools
from typing import Literal, NamedTuple

import numpy as np

from recordfmt.arguments import choice, flag, integer
from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.rows import chunks
from recordfmt.format.order import permutation
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.base import BuiltIn, optional_count
from recordfmt.samplers.orders import Rows, places_by_key, shuffled

# Large enough for a request to pay, and small enough for a loader to have all its streams' blocks in view.
_BLOCK_BYTES, _BLOCK_ROWS = 8 << 20, 8192
_WINDOWS_IN_MIXED_BLOCK, _LEAST_MIXED_WINDOW = 32, 8
_BLOCK_TOKENS = 1 << 21  # of packed rows, whose size has nothing to do with a stored row's


class Blocks(BuiltIn):
    """A shuffle of blocks of consecutive rows, and then of the rows within a window. It suits URLs and slow disks.

    The shuffled blocks are cut into equal streams, which the epoch takes from in turn. So when the number of ranks
    divides `streams`, no two ranks read the same block, but for those on a cut.

    Args:
        block_rows: The rows in a block, or "shard" to keep shard files whole. By default a block is a piece of a
            shard, of about 8 MB or 8,192 rows at most.
        window: How many of a stream's rows are shuffled together: by default a block, and 1 for none. As a
            `Mix`'s `within`, and without `block_rows`, it is by default a 32nd of a block.
        streams: How many streams are read at once.
        shuffle_blocks: If False, the blocks stay in their order.
    """

    class _Settings(NamedTuple):
        block_rows: int | Literal["shard"] | None
        window: int | None
        streams: int
        shuffle_blocks: bool

    _settings: _Settings

    def __init__(
        self,
        block_rows: int | Literal["shard"] | None = None,
        window: int | None = None,
        streams: int = 8,
        shuffle_blocks: bool = True,
    ) -> None:
        if isinstance(block_rows, str):
            choice("block_rows, unless a number,", block_rows, ("shard",))
        self._settings = self._Settings(
            block_rows if isinstance(block_rows, str) else optional_count("block_rows", block_rows, 1),
            optional_count("window", window, 1),
            integer("streams", streams, 1),
            flag("shuffle_blocks", shuffle_blocks),
        )
        self.shuffles = self._settings.shuffle_blocks or window != 1

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        _, window, streams, shuffle_blocks = self._settings
        bounds, length = self._cached(dataset, self._block_bounds), len(dataset)
        count = len(bounds) - 1
        blocks = shuffled(count, seed, epoch, "blocks") if shuffle_blocks else np.arange(count)
        # An offset counts rows along the shuffled blocks, laid end to end.
        block_offsets = np.concatenate([[0], np.cumsum(np.diff(bounds)[blocks])])
        numbers = np.arange(streams + 1)
        stream_offsets = numbers * (length // streams) + np.minimum(numbers, length % streams)
        cuts = np.union1d(block_offsets, stream_offsets)

        def draw(positions: Integers) -> Integers:
            steps, stream = np.divmod(positions, streams)
            offsets = stream_offsets[stream] + steps
            if window is None:
                piece = np.searchsorted(cuts, offsets, side="right")
                offsets = _shuffle_within(offsets, cuts[piece - 1], cuts[piece], seed, epoch)
            elif window > 1:
                firsts = offsets - steps % window
                ends = np.minimum(firsts + window, stream_offsets[stream + 1])
                offsets = _shuffle_within(offsets, firsts, ends, seed, epoch)
            block = np.searchsorted(block_offsets, offsets, side="right") - 1
            return np.asarray(bounds[blocks[block]] + offsets - block_offsets[block])

        return Rows(length, draw)

    def _for_mix(self, dataset: Dataset) -> "Blocks":
        """Return the sampler for one dataset of a mix.

        A mix has blocks of every dataset open, and goes through each more slowly. A loader then sees too little of a
        shuffled block ahead to fetch it in one piece, whereas the rows of a narrow window lie side by side.
        """
        if self._settings.block_rows is not None or self._settings.window is not None:
            return self
        longest = int(np.diff(self._cached(dataset, self._block_bounds)).max(initial=0))
        narrowed = self._with_settings(window=max(longest // _WINDOWS_IN_MIXED_BLOCK, _LEAST_MIXED_WINDOW))
        narrowed._cache = self._cache
        return narrowed

    def _block_bounds(self, dataset: Dataset) -> Integers:
        """Return the row at which each block starts, and last the dataset's length."""
        plan, length, block_rows = plan_of(dataset), len(dataset), self._settings.block_rows
        starts = [np.arange(0, length, block_rows)] if isinstance(block_rows, int) else _shard_changes(plan)
        bounds = np.unique(np.concatenate([[0, length], *starts]))
        if block_rows is not None:
            return bounds
        packs = plan.properties.packs
        rows = _BLOCK_TOKENS // packs[0].length if packs else _BLOCK_BYTES // plan.properties.stored_row_bytes
        rows = min(max(rows, 1), _BLOCK_ROWS)
        return np.concatenate([*(np.arange(*pair, rows) for pair in itertools.pairwise(bounds.tolist())), [length]])


def _shard_changes(plan: Node) -> list[Integers]:
    """Return the rows that come from another shard than the row before, in several arrays."""
    shard_ends = np.cumsum(np.concatenate([np.diff(one.catalog.starts) for one in plan.properties.catalogs]))
    if plan.properties.is_whole:
        return [shard_ends]

    def shards_of(rows: Integers) -> Integers:
        return np.searchsorted(shard_ends, plan.stored_rows(rows), side="right")

    return [rows[shards_of(rows) != shards_of(rows + 1)] + 1 for rows in chunks(plan.properties.length - 1)]


def _shuffle_within(offsets: Integers, firsts: Integers, ends: Integers, seed: int, epoch: int) -> Integers:
    """Return where each offset goes when its window, from its `first` up to its `end`, is shuffled."""
    moved = np.empty_like(offsets)
    for first, group in places_by_key(firsts):
        end = int(ends[group[0]])
        moved[group] = first + permutation(end - first, seed, epoch, f"window/{first}").many(offsets[group] - first)
    return moved
