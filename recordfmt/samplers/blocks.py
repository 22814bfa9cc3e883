"""The sampler whose shuffle reads storage in long stretches."""

from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from recordfmt.arguments import choice, flag, integer
from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.format.order import permutation
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.base import BuiltIn, optional_count
from recordfmt.samplers.orders import Rows, places_by_key

if TYPE_CHECKING:
    from recordfmt.samplers.block_lines import EvenBlocks, ShardBlocks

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
        line, length = self._cached(dataset, self._blocks).line(seed, epoch, shuffle_blocks), len(dataset)
        stream_rows, longer_streams = divmod(length, streams)

        def draw(positions: Integers) -> Integers:
            steps, stream = np.divmod(positions, streams)
            stream_starts = stream * stream_rows + np.minimum(stream, longer_streams)
            offsets, stream_ends = stream_starts + steps, stream_starts + stream_rows + (stream < longer_streams)
            if window is not None and window > 1:
                firsts = offsets - steps % window
                ends = firsts + np.minimum(stream_ends - firsts, window)
                offsets = _shuffle_within(offsets, firsts, ends, seed, epoch)
            starts, ends, first_rows = line(offsets)
            if window is None:
                firsts, ends = np.maximum(starts, stream_starts), np.minimum(ends, stream_ends)
                offsets = _shuffle_within(offsets, firsts, ends, seed, epoch)
            return np.asarray(first_rows + offsets - starts)

        return Rows(length, draw)

    def _for_mix(self, dataset: Dataset) -> "Blocks":
        """Return the sampler for one dataset of a mix.

        A mix has blocks of every dataset open, and goes through each more slowly. A loader then sees too little of a
        shuffled block ahead to fetch it in one piece, whereas the rows of a narrow window lie side by side.
        """
        if self._settings.block_rows is not None or self._settings.window is not None:
            return self
        longest = self._cached(dataset, self._blocks).longest
        narrowed = self._with_settings(window=max(longest // _WINDOWS_IN_MIXED_BLOCK, _LEAST_MIXED_WINDOW))
        narrowed._cache = self._cache
        return narrowed

    def _blocks(self, dataset: Dataset) -> "EvenBlocks | ShardBlocks":
        from recordfmt.samplers.block_lines import EvenBlocks, ShardBlocks  # most loaders have no use for the cache

        plan, block_rows = plan_of(dataset), self._settings.block_rows
        if isinstance(block_rows, int):
            return EvenBlocks(len(dataset), block_rows)
        if block_rows == "shard":
            return ShardBlocks(plan, max(len(dataset), 1))
        packs = plan.properties.packs
        rows = _BLOCK_TOKENS // packs[0].length if packs else _BLOCK_BYTES // plan.properties.stored_row_bytes
        return ShardBlocks(plan, min(max(rows, 1), _BLOCK_ROWS))


def _shuffle_within(offsets: Integers, firsts: Integers, ends: Integers, seed: int, epoch: int) -> Integers:
    """Return where each offset goes when its window, from its `first` up to its `end`, is shuffled."""
    moved = np.empty_like(offsets)
    for first, group in places_by_key(firsts):
        end = int(ends[group[0]])
        moved[group] = first + permutation(end - first, seed, epoch, f"window/{first}").many(offsets[group] - first)
    return moved
