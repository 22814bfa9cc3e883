"""A mix's sources with a seed: the rows of any epoch, and the weights as shares of rows."""

import functools
from collections.abc import Mapping
from fractions import Fraction

import numpy as np

from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.sources import source_plans
from recordfmt.errors import ArgumentError, Error
from recordfmt.format.order import quotas
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.caller import warn_caller
from recordfmt.samplers.base import Sampler
from recordfmt.samplers.blocks import Blocks
from recordfmt.samplers.mixing.interleaving import whole_weights
from recordfmt.samplers.mixing.run_order import RunOrder
from recordfmt.samplers.mixing.sources import RepeatedShuffle, SampledOrder, SourceOrder
from recordfmt.samplers.mixing.state import MixState, Stage, stages_from
from recordfmt.samplers.orders import Rows, places_by_key
from recordfmt.samplers.simple import Sequential

Weights = Mapping[int, list[float]]  # by the run position from which they hold, in rising order


class Mixer:
    """What a `Mix` works out once for a dataset and a seed.

    Args:
        plan: The list of datasets.
        seed: The loader's.
        weights: The mix's, and so are the next two.
        by: The field whose lengths the weights share out, or None for rows.
        within: Each source's own order, or None to repeat one shuffle.

    Attributes:
        sizes: The rows in each source's pass.
        order_hashes: A hash of each source's own order.
        weights: Those given, with 0 for a source that is empty.
    """

    def __init__(self, plan: Node, seed: int, weights: Weights, by: str | None, within: Sampler | None) -> None:
        lengths = plan.properties.member_lengths
        if lengths is None or len(lengths) != len(weights[0]):
            raise ArgumentError(
                f"Mix has {len(weights[0])} weights, so the loader needs a list of as many datasets, as in "
                "rf.Loader([a, b], 32, sampler=Mix([0.7, 0.3])); filter each by itself, and put Mix first in a chain"
            )
        self._seed, self._within, self._first_rows = seed, within, np.cumsum([0, *lengths])
        self._sources: list[SourceOrder]
        if within is None:
            self._sources = [RepeatedShuffle(length, seed, number) for number, length in enumerate(lengths)]
        else:
            self._sources = [SampledOrder(one, within, seed, number) for number, one in enumerate(source_plans(plan))]
        # Blocks takes from its streams in turn, as ranks do from the order. With a row of each stream in every round,
        # a rank stays with the same streams of each source, and so reads blocks that no other rank does.
        self._round_rows = within._settings.streams if isinstance(within, Blocks) else 1
        self.sizes = tuple(source.size for source in self._sources)
        self.order_hashes = tuple(source.order_hash() for source in self._sources)
        self._amounts = self.sizes if by is None else tuple(self._tokens(plan, by))
        unit = "rows" if by is None else f"any length in {by!r}"
        self.weights = _without_empty(weights, self._amounts, unit) if any(lengths) else weights
        self._run_order: RunOrder | None = None

    @functools.cached_property
    def stages(self) -> tuple[Stage, ...]:
        """The weights as shares of rows. A source with long rows needs fewer for its share of the tokens."""
        rows_per_unit = [Fraction(size, amount or 1) for size, amount in zip(self.sizes, self._amounts, strict=True)]
        stages: list[Stage] = []
        for start, weights in self.weights.items():
            shares = quotas(1, weights) if any(weights) else [Fraction()] * len(weights)
            own = whole_weights([share * rows for share, rows in zip(shares, rows_per_unit, strict=True)])
            if not stages or own != stages[-1].weights:
                stages.append(Stage(start, own))
        return tuple(stages)

    def order(self, state: MixState, epoch: int) -> Rows:
        """Return an epoch of the run that has this state."""
        draw_turns = self._run_order_of(state).epoch(epoch)

        def draw(positions: Integers) -> Integers:
            (sources, turns), rows = draw_turns(positions), np.empty(len(positions), np.int64)
            for source, indices in places_by_key(sources):
                rows[indices] = self._first_rows[source] + self._sources[source].rows(turns[indices])
            return rows

        return Rows(state.epoch_rows, draw)

    def on_changed_data(self, earlier: MixState, own: MixState, epoch: int) -> MixState:
        """Return the state on this data that goes on where one on earlier data is at the start of an epoch.

        A source that has another size now keeps its number of passes, and its place within the pass if it can.
        """
        start = earlier.run_position(epoch)
        if not earlier.stages or earlier.stages[0].start > start:  # its epochs have been shuffled so far
            earlier = earlier.with_stages(self.stages, epoch, 0)
            counted = [0] * len(self.sizes)
        elif earlier.epoch_rows:
            counted = RunOrder(earlier, self._seed, self._round_rows).places_at(start).tolist()
        else:
            counted = list(earlier.places or [0] * len(self.sizes))
        self._warn_of_new_orders(earlier, counted, epoch)
        places = []
        for place, size, new_size in zip(counted, earlier.sizes, self.sizes, strict=True):
            passes, within = divmod(place, max(size, 1))
            places.append(passes * new_size + min(within, new_size))
        return earlier._replace(
            epoch_rows=own.epoch_rows,
            sizes=own.sizes,
            order_hashes=own.order_hashes,
            stages=stages_from(self.stages, start),
            origin=(epoch, start),
            places=tuple(places),
            identity=(earlier.identity or own.identity) if own.identity else "",
            then=own.then,
        )

    def _warn_of_new_orders(self, earlier: MixState, places: list[int], epoch: int) -> None:
        """Warn of the sources whose order has changed in the middle of a pass, where their places mean other rows."""
        if isinstance(self._within, Sequential):
            return
        sources = zip(places, earlier.sizes, earlier.order_hashes, self.order_hashes, strict=True)
        reordered = [
            number
            for number, (place, size, old, new) in enumerate(sources)
            if old != new and size > 1 and (place % size or earlier.shuffling is not None)
        ]
        if reordered:
            warn_caller(
                f"datasets {reordered} of the mix have changed so that they get another order from epoch {epoch} on, "
                "and some of their rows may come again before the others have come; to avoid that, go on with the "
                "versions in state['versions']"
            )

    def _run_order_of(self, state: MixState) -> RunOrder:
        run_order = self._run_order
        if run_order is None or run_order.state != state:
            run_order = self._run_order = RunOrder(state, self._seed, self._round_rows)
        return run_order

    def _tokens(self, plan: Node, by: str) -> list[int]:
        from recordfmt.samplers.mixing.tokens import count_tokens

        counts = []
        for number, (source, own_plan) in enumerate(zip(self._sources, source_plans(plan), strict=True)):
            try:
                counts.append(count_tokens(source.pass_of(own_plan), by) if source.size else 0)
            except Error as error:
                error.add_note(f"recordfmt: in dataset {number} of the list, for Mix(by={by!r})")
                raise
        return counts


def _without_empty(weights: Weights, amounts: tuple[int, ...], unit: str) -> Weights:
    """Return the weights with 0 for each source that has no rows or no tokens, and warn if that changes any."""
    kept = {start: np.where(np.array(amounts) > 0, given, 0.0).tolist() for start, given in weights.items()}
    for start, own in kept.items():
        if not any(own):
            where = f" from position {start} on" if len(weights) > 1 else ""
            raise ArgumentError(f"every dataset that has {unit} has the weight 0{where}")
    if empty := [at for at, amount in enumerate(amounts) if not amount and any(one[at] for one in weights.values())]:
        warn_caller(f"datasets {empty} of the mix are empty; the others share their weight", UserWarning)
    return kept
