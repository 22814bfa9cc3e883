"""The sampler that mixes several datasets by weight. Its orders are worked out in mixing/."""

import copy
import numbers
from collections.abc import Mapping
from typing import NamedTuple, Self

from numpy.typing import ArrayLike

from recordfmt.arguments import integer
from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.samplers.base import BuiltIn, LoaderSettings, Sampler, exact_name, is_built_in, optional_count
from recordfmt.samplers.mixing.mixer import Mixer, Weights
from recordfmt.samplers.mixing.shuffled import Shuffling
from recordfmt.samplers.mixing.state import MixState
from recordfmt.samplers.orders import Rows
from recordfmt.samplers.simple import draw_count
from recordfmt.samplers.weights import Floats, checked_weights
from recordfmt.schema.refusal import describe


class Mix(BuiltIn):
    """Rows from each of several datasets, in set proportions.

    The datasets are those of the list given to the loader or to `rf.open`. One with fewer rows than its share repeats
    evenly, and one with more goes on in the next epoch. A loader's `load_state_dict(state, changed="continue")` takes
    the state of a mix with other weights or a shorter list, and each dataset then goes on from its own place.

    With only a list of weights, each epoch is shuffled as a whole and meets them to within a row. With a schedule, `by`
    or `within`, the datasets are interleaved, and any stretch of the order meets them to within a few rows.

    Args:
        weights: One number for each dataset. They need not sum to 1. Or a schedule: a dict from positions, the first of
            which is 0, to the weights from there on. Positions count the rows of all ranks, on through the epochs.
        num_samples: The rows in an epoch. By default it has as many as all the datasets do.
        by: The field whose stored lengths the weights share out, in place of rows. "tokens" also stands for `input_ids`
            and for the fields of a packed view, whose padding does not count.
        within: The sampler that orders each dataset's own rows, anew for each pass over it, such as `Blocks()`. By
            default a dataset repeats one shuffle.
    """

    class _Settings(NamedTuple):
        weights: Floats
        num_samples: int | None

    class _InterleavedSettings(NamedTuple):
        weights: Weights
        num_samples: int | None
        by: str | None
        within: Sampler | None

    _settings: _Settings | _InterleavedSettings
    _NOT_IN_IDENTITY = ("shuffles", "_is_release_1", "_loader_rows", "_mix_state")
    _is_release_1 = False
    _loader_rows: int | None = None  # the loader's `num_samples`, if the mix has its own too
    _mix_state: MixState | None = None  # that of a resumed run, in place of the one that the settings give
    shuffles = True

    def __init__(
        self,
        weights: ArrayLike | Mapping[int, ArrayLike],
        num_samples: int | None = None,
        *,
        by: str | None = None,
        within: Sampler | None = None,
    ) -> None:
        num_samples = optional_count("num_samples", num_samples)
        if not isinstance(by, str | None):
            raise ArgumentTypeError(f"by must be a field's name, as in by='tokens', not {describe(by)}")
        if not isinstance(within, Sampler | None):
            given = f"the class {within.__name__}" if isinstance(within, type) else describe(within)
            raise ArgumentTypeError(
                f"within must be one sampler for all the datasets, as in within=Blocks(), not {given}"
            )
        if not isinstance(weights, Mapping) and by is None and within is None:
            self._settings = self._Settings(checked_weights(weights, "dataset"), num_samples)
        else:
            schedule = _checked_schedule(weights if isinstance(weights, Mapping) else {0: weights})
            self._settings = self._InterleavedSettings(schedule, num_samples, by, within)

    def __repr__(self) -> str:
        return (self._mix_state and self._mix_state.identity) or super().__repr__()  # a chain's seeds depend on it

    def order(self, dataset: Dataset, seed: int, epoch: int) -> Rows:
        state = self._mix_state
        if state is None or epoch < state.origin[0]:
            state = self._initial_state(dataset, seed)
        return self._mixer(dataset, seed).order(state, int(epoch))

    def _for_loader(self, loader: LoaderSettings) -> Sampler:
        if loader.num_samples is None or self._settings.num_samples is None:
            return super()._for_loader(loader)
        return self._with(_loader_rows=loader.num_samples)

    def _is_built_in(self) -> bool:
        within = getattr(self._settings, "within", None)
        return within is None or is_built_in(within)

    def _exact_name(self) -> str | None:
        name, within = super()._exact_name(), getattr(self._settings, "within", None)
        within_name = "" if within is None else exact_name(within)
        if name is None or within_name is None:
            return None
        return f"{name}[{within_name}, {self._is_release_1}, {self._loader_rows}, {self._mix_state}]"

    def _as_in_release_1(self, dataset: Dataset, seed: int) -> Sampler | None:
        shuffling = self._initial_state(dataset, seed).shuffling
        return None if shuffling is None or shuffling.has_whole_quotas else self._with(_is_release_1=True)

    def _with(self, **attributes: object) -> Self:
        changed = copy.copy(self)
        vars(changed).update(attributes, _cache=self._cache)
        return changed

    def _mixer(self, dataset: Dataset, seed: int) -> Mixer:
        settings, latest = self._settings, self._cached(dataset, lambda _: dict[int, Mixer]())
        if (mixer := latest.get(seed)) is None:
            if isinstance(settings, self._Settings):
                mixer = Mixer(plan_of(dataset), seed, {0: settings.weights.tolist()}, None, None)
            else:
                mixer = Mixer(plan_of(dataset), seed, settings.weights, settings.by, settings.within)
            latest.clear()
            latest[seed] = mixer
        return mixer

    def _initial_state(self, dataset: Dataset, seed: int) -> MixState:
        """Return the state of a run that has had these settings and this data from its start."""
        mixer = self._mixer(dataset, seed)
        rows = draw_count(self._settings.num_samples, len(dataset), len(dataset))
        epoch_rows = rows if self._loader_rows is None else min(rows, self._loader_rows)
        state = MixState(epoch_rows, mixer.sizes, mixer.order_hashes)
        if isinstance(self._settings, self._InterleavedSettings):
            return state._replace(stages=mixer.stages)
        return state._replace(shuffling=Shuffling(tuple(mixer.weights[0]), rows, mixer.sizes, self._is_release_1))


class BoundMix:
    """A mix with its dataset and seed, as a loader needs it to save the mix's state and to go on from a saved one.

    Args:
        mix: The mix.
        dataset: The loader's.
        seed: The loader's.
        then: What follows the mix's identity in that of its chain, if it is in one.

    Attributes:
        state: The state that the mix has.
    """

    def __init__(self, mix: Mix, dataset: Dataset, seed: int, then: str) -> None:
        self._mix, self._mixer, self._own = mix, mix._mixer(dataset, seed), mix._initial_state(dataset, seed)
        if then:
            self._own = self._own._replace(identity=repr(mix), then=then)
        self.state = mix._mix_state or self._own

    def with_state(self, state: MixState) -> Mix:
        """Return a copy of the mix that has this state."""
        return self._mix._with(_mix_state=state)

    def with_new_weights(self, saved: MixState, epoch: int, position: int) -> MixState:
        """Return the state that is a saved one of the same data up to a cursor, and has this mix's weights after."""
        if epoch < saved.origin[0]:  # where the saved run did not follow it
            return self.state
        return saved.with_stages(self._mixer.stages, epoch, position)

    def on_changed_data(self, earlier: MixState, epoch: int) -> MixState:
        """Return the state that goes on with this mix where one of earlier data is at the start of an epoch."""
        if len(earlier.sizes) != len(self._own.sizes) or epoch <= 0 or epoch < earlier.origin[0]:
            return self.state
        own, shuffling = self._own.shuffling, earlier.shuffling
        if own is not None and shuffling is not None and not earlier.stages and _are_alike(own, shuffling):
            return self.state  # a shuffled epoch depends on no other, and none has been broken off
        return self._mixer.on_changed_data(earlier, self._own, epoch)


def _are_alike(one: Shuffling, other: Shuffling) -> bool:
    """Return whether two have the same weights, apart from sources that are empty in either."""
    sources = zip(one.weights, other.weights, one.sizes, other.sizes, strict=True)
    return all(weight == other_weight for weight, other_weight, *sizes in sources if all(sizes))


def _checked_schedule(given: Mapping[int, ArrayLike]) -> Weights:
    """Return a copy of a user's schedule, in rising order."""
    if given and all(isinstance(weights, numbers.Number) for weights in given.values()):
        raise ArgumentTypeError(
            "a dict is a schedule, as in Mix({0: [0.7, 0.3], 1000: [0.2, 0.8]}); for one weight for each dataset, give "
            "a list in the datasets' order"
        )
    schedule = {}
    for start, weights in given.items():
        position = integer("a schedule's position", start, 0)
        if position >= 1 << 62:
            raise ArgumentError(f"a schedule's position must be below 2**62, not {position}")
        try:
            schedule[position] = checked_weights(weights, "dataset").tolist()
        except ArgumentError as error:
            raise ArgumentError(f"{error} (at position {position})" if len(given) > 1 else str(error)) from None
    if 0 not in schedule:
        raise ArgumentError("a schedule needs the weights to start with, as in Mix({0: [0.7, 0.3], 1000: [0.2, 0.8]})")
    for position, own in schedule.items():
        if len(own) != len(schedule[0]):
            raise ArgumentError(
                f"the schedule has {len(schedule[0])} weights at position 0 and {len(own)} at position {position}; "
                "give a dataset the weight 0 where it is not wanted"
            )
    return dict(sorted(schedule.items()))
