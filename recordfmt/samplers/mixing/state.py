"""The state of a mix in a run: which weights hold from where on, and from which places the sources start."""

import json
from typing import Any, NamedTuple, Self

from recordfmt.samplers.mixing.interleaving import MOST_WEIGHT
from recordfmt.samplers.mixing.shuffled import Shuffling


class Stage(NamedTuple):
    """A stretch of a run that is interleaved by one set of weights."""

    start: int  # a run position
    weights: tuple[int, ...]  # of rows


class MixState(NamedTuple):
    """All that decides a mix's orders, besides the seed and the sources' own orders.

    It changes only at a resume. A new mix has only `shuffling` or only `stages`. New weights replace the stages from
    the cursor on. Changed data moves `origin` to the next epoch, where the sources start from `places`. Its text is in
    users' checkpoints, so that form must stay readable.

    Attributes:
        epoch_rows: The rows in an epoch.
        sizes: The rows in each source's pass.
        order_hashes: A hash of each source's own order.
        stages: In rising order. Before the first, or with none, the order is shuffled.
        shuffling: Release 1's order, if the run began in that.
        shuffled_until: The epoch and the position in it at which the run left that order, if it has.
        origin: The first epoch on this data, and the run position at which that begins.
        places: Each source's place at the first stage, or nothing if all are 0.
        identity: That of the mix with which the run began, if that is the first of a chain.
        then: What follows that in the chain's identity.
    """

    epoch_rows: int
    sizes: tuple[int, ...]
    order_hashes: tuple[str, ...]
    stages: tuple[Stage, ...] = ()
    shuffling: Shuffling | None = None
    shuffled_until: tuple[int, int] | None = None
    origin: tuple[int, int] = (0, 0)
    places: tuple[int, ...] = ()
    identity: str = ""
    then: str = ""

    @property
    def corrects_release_1(self) -> bool:
        """Whether this is a mix that release 1 has too, but with other orders after the first epoch."""
        shuffling = self.shuffling
        return not (self.stages or shuffling is None or shuffling.is_release_1 or shuffling.has_whole_quotas)

    def run_position(self, epoch: int, position: int = 0) -> int:
        """Return how many rows come before a position in an epoch, with those of the epochs before it."""
        first_epoch, start = self.origin
        return start + (epoch - first_epoch) * self.epoch_rows + position

    def with_stages(self, stages: tuple[Stage, ...], epoch: int, position: int) -> "MixState":
        """Return the state that is this one up to a position in an epoch, and follows other stages from there on."""
        start = self.run_position(epoch, position)
        kept = [stage for stage in self.stages if stage.start < start]
        for stage in stages_from(stages, start):
            if not kept or stage.weights != kept[-1].weights:
                kept.append(stage)
        until = self.shuffled_until
        if self.shuffling is not None and (until is None or until > (epoch, position)):
            until = epoch, position
        return self._replace(stages=tuple(kept), shuffled_until=until)

    def with_sources_of(self, longer: "MixState") -> "MixState":
        """Return the state of this run if it had had another's further sources all along, with the weight 0."""
        count = len(self.sizes)
        sizes, zeros = longer.sizes[count:], (0,) * (len(longer.sizes) - count)
        shuffling = self.shuffling
        if shuffling is not None:
            shuffling = shuffling._replace(
                weights=shuffling.weights + (0.0,) * len(sizes), sizes=shuffling.sizes + sizes
            )
        return self._replace(
            sizes=self.sizes + sizes,
            order_hashes=self.order_hashes + longer.order_hashes[count:],
            stages=tuple(Stage(start, weights + zeros) for start, weights in self.stages),
            shuffling=shuffling,
            places=self.places and self.places + zeros,
        )

    def __str__(self) -> str:
        return json.dumps(self, separators=(",", ":")).replace(" ", r"\u0020")  # a loader's state splits at spaces

    @classmethod
    def parse(cls, text: str) -> Self:
        """Return the state that `str` gave this text for, or raise ValueError."""
        try:
            rows, sizes, hashes, stages, shuffling, until, origin, places, identity, then = _tuples(json.loads(text))
            parsed = cls(
                rows, sizes, hashes, tuple(Stage(*one) for one in stages), shuffling and Shuffling(*shuffling),
                until, origin, places, identity, then,
            )  # fmt: skip
            if parsed._is_sound():
                return parsed
        except (TypeError, RecursionError):
            pass
        raise ValueError(text)

    def _is_sound(self) -> bool:
        starts, weights = [stage.start for stage in self.stages], [stage.weights for stage in self.stages]
        counts = [self.epoch_rows, *self.origin, *(self.shuffled_until or ()), *starts]
        lists = [self.sizes, self.places or self.sizes, *weights]
        if self.shuffling is not None:
            counts.append(self.shuffling.rows)
            lists.append(self.shuffling.sizes)
            if len(self.shuffling.weights) != len(self.sizes) or not all(one >= 0 for one in self.shuffling.weights):
                return False
        return (
            all(type(one) is int and 0 <= one < 1 << 63 for part in (counts, *lists) for one in part)
            and all(len(one) == len(self.sizes) for one in (*lists, self.order_hashes))
            and all(sum(one) < 2 * MOST_WEIGHT and (any(one) or not self.epoch_rows) for one in weights)
            and starts == sorted(set(starts))
            and bool(self.stages or self.shuffling)
            and bool(self.stages and self.shuffling) == (self.shuffled_until is not None)
        )


def stages_from(stages: tuple[Stage, ...], start: int) -> tuple[Stage, ...]:
    """Return the stages from a run position on, the first of which then starts there."""
    current = [stage for stage in stages if stage.start <= start][-1]
    return Stage(start, current.weights), *(stage for stage in stages if stage.start > start)


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
