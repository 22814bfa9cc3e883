"""The sources and turns at each position of a run, as a mix's state decides them."""

import functools
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from recordfmt.errors import ArgumentError
from recordfmt.kernel.contract import Integers
from recordfmt.samplers.mixing.interleaving import Interleaving
from recordfmt.samplers.mixing.shuffled import ShuffledEpoch
from recordfmt.samplers.mixing.state import MixState
from recordfmt.samplers.orders import places_by_key

if TYPE_CHECKING:
    from recordfmt.samplers.mixing.leftovers import Leftovers

Draw = Callable[[Integers], tuple[Integers, Integers]]  # from positions in an epoch to their sources and turns


class RunOrder:
    """The order of a whole run's sources and turns. It keeps what all epochs share.

    Args:
        state: The mix's state.
        seed: The loader's.
        round_rows: As for `Interleaving`.
    """

    def __init__(self, state: MixState, seed: int, round_rows: int) -> None:
        self.state, self._seed = state, seed
        self._starts = np.array([stage.start for stage in state.stages], np.int64)
        self._interleavings = [Interleaving(stage.weights, seed, round_rows) for stage in state.stages]

    def epoch(self, epoch: int) -> Draw:
        """Return what draws an epoch's positions. The epoch must not lie before the state's origin."""
        shuffling, start = self.state.shuffling, self.state.run_position(epoch)
        if len(self._starts) and start + self.state.epoch_rows > 1 << 63:
            raise ArgumentError(
                f"epoch {epoch} of {self.state.epoch_rows:,} rows lies beyond the 2^63 rows that an interleaved mix "
                "can count; lower num_samples or the epoch"
            )
        if shuffling is None or (len(self._starts) and start >= self._starts[0]):
            return lambda positions: self._interleaved(start + positions)
        shuffled = ShuffledEpoch(shuffling, self._seed, epoch)
        change = int(self._starts[0]) - start if len(self._starts) else shuffling.rows

        def draw(positions: Integers) -> tuple[Integers, Integers]:
            sources, turns = shuffled.draw(positions)
            turns += shuffled.first_turns[sources]
            if (is_later := positions >= change).any():
                sources[is_later], turns[is_later] = self._interleaved(start + positions[is_later])
            return sources, turns

        return draw

    def places_at(self, run_position: int) -> Integers:
        """Return each source's place, which counts only the turns that a shuffled epoch has left over."""
        stage = int(self._starts.searchsorted(run_position, side="right")) - 1
        return np.asarray(self._offsets[stage] + self._interleavings[stage].counts_before(run_position))

    def _interleaved(self, run_positions: Integers) -> tuple[Integers, Integers]:
        sources, turns = np.empty_like(run_positions), np.empty_like(run_positions)
        for stage, indices in places_by_key(self._starts.searchsorted(run_positions, side="right") - 1):
            own, before = self._interleavings[stage].draw(run_positions[indices])
            sources[indices], turns[indices] = own, self._offsets[stage][own] + before
        if self._leftovers is not None and self.state.shuffling is not None:
            for source, indices in places_by_key(sources):
                if self.state.shuffling.sizes[source] == self.state.sizes[source]:  # or else its turns count anew
                    turns[indices] = self._leftovers.turns(source, turns[indices])
        return sources, turns

    @functools.cached_property
    def _offsets(self) -> list[Integers]:
        """For each stage, what to add to its interleaving's count of a source's positions to get the source's place."""
        offsets = [np.array(self.state.places or 0) - self._interleavings[0].counts_before(int(self._starts[0]))]
        for start, (last, own) in zip(self._starts[1:].tolist(), itertools.pairwise(self._interleavings), strict=True):
            offsets.append(offsets[-1] + last.counts_before(start) - own.counts_before(start))
        return offsets

    @functools.cached_property
    def _leftovers(self) -> "Leftovers | None":
        """What the shuffled order has left of each source, if the run began in that."""
        shuffling, until = self.state.shuffling, self.state.shuffled_until
        if shuffling is None or until is None:
            return None
        from recordfmt.samplers.mixing.leftovers import Leftovers  # most loaders have no use for the cache

        return Leftovers(shuffling, self._seed, *until)
