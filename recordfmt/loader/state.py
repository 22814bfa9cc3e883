"""A loader's position as a small JSON value, and the check that a saved one belongs to this loader.

Users keep states in checkpoints, so the keys, and the text that is hashed for the identity, must never change.
Release 1 wrote neither `versions` nor `lineage`, and ignores both. An unused loader of unedited data leaves them out.

A mix's state adds no key either, as torch.distributed.checkpoint loads only the keys that a new loader's state has. It
follows the hash in `sampler`, so that release 1 refuses it. While the order is release 1's, it lies in `lineage`.
"""

import contextlib
import hashlib
import re
import reprlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np

from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.dataset.plan.node import Node
from recordfmt.errors import ArgumentError, UnsupportedError
from recordfmt.loader.lineage import Mark
from recordfmt.loader.schedule import Cursor
from recordfmt.loader.timeline import Timeline
from recordfmt.samplers import Sampler
from recordfmt.samplers.mixing.state import MixState
from recordfmt.samplers.orders import Batches, Rows

_VERSION = 1
_COUNT_KEYS = ("version", "epoch", "cursor", "num_shards", "origin")
_PROBES = 64  # positions of the first epoch's order that go into the sampler's hash
_BEGAN_ON = " < "  # in `lineage`, it comes before the `Beginning`
_RAN_AS = " @ "  # and this before the `Timeline`, which is last
_MIXED_AS = " | "  # and this before a `MixState`
OTHER_ORDER = (
    "the state is from a loader with another order: its sampler, shuffle or num_samples differs or, for Buckets, its "
    "batch_size or drop_last"
)


class LoaderState(TypedDict):
    """What `Loader.state_dict` returns.

    Attributes:
        version: The version of this layout.
        epoch: The epoch to go on with.
        cursor: The rows of it that all ranks together have delivered, or the batches if the sampler forms them.
        num_shards: The number of ranks that delivered the last of those, or 0 at the start of an epoch.
        origin: The cursor at which the number of ranks last changed. Repeated rows are taken from there on.
        data: A hash of the dataset's content and of the views that pick its rows.
        seed: The loader's seed.
        sampler: A hash of the sampler and of a sample of its order, and the state of an interleaved mix.
        versions: The version of each dataset that was being read, or 0 for a lone shard.
        lineage: What it takes to find those versions again, and in a continued epoch those on which it began.
            Last come the ranks and batch sizes that the run has had, by which `Loader.explain` finds a step.
    """

    version: int
    epoch: int
    cursor: int
    num_shards: int
    origin: int
    data: str
    seed: int
    sampler: str
    versions: NotRequired[list[int]]
    lineage: NotRequired[str]


class Identity(NamedTuple):
    """The keys of a `LoaderState` that two loaders must share for a cursor to mean the same rows in both."""

    data: str
    seed: int
    sampler: str


class Beginning(NamedTuple):
    """The data on which a continued epoch began: the hashes of the loader's `Identity` then, and the versions."""

    data: str
    sampler: str
    marks: Sequence[Mark]


class Saved(NamedTuple):
    """The content of a `LoaderState`."""

    cursor: Cursor
    identity: Identity
    marks: Sequence[Mark]  # one for each dataset, or none in a state of release 1
    beginning: Beginning | None  # None unless it was saved in a continued epoch
    mix_state: MixState | None  # None without a mix, and in a state of release 1


def identify(
    dataset: Dataset, sampler: Sampler, seed: int, first_order: Rows | Batches, earlier_names: Mapping[str, str] = {}
) -> Identity:
    """Return a loader's identity. Some of the order is hashed too, as a user's sampler need not show its settings.

    With `earlier_names`, it is the identity from before those fields were renamed.
    """
    length = len(first_order)
    probes = np.array(sorted({length * step // _PROBES for step in range(_PROBES)}), np.int64)
    if not length:
        sample = []
    elif isinstance(first_order, Rows):
        sample = first_order.sample(probes).tolist()
    else:
        sample = [rows.tolist() for rows in first_order.sample(probes)]
    settings = _with_names(repr(sampler), earlier_names)
    return Identity(data_hash(plan_of(dataset), earlier_names), seed, _hash(f"{settings}/{length}/{sample}"))


def data_hash(plan: Node, earlier_names: Mapping[str, str]) -> str:
    """Return the `data` of `identify`."""
    return _hash(_with_names(plan.identity(), earlier_names))


def _with_names(identity: str, names: Mapping[str, str]) -> str:
    """Return an identity with other names in the settings that name a field, such as `by='series'`."""
    spelled = {f"={name!r}": f"={other!r}" for name, other in names.items()}
    return re.sub("|".join(map(re.escape, spelled)), lambda match: spelled[match[0]], identity) if names else identity


def with_corrected_order(identity: Identity) -> Identity:
    """Return the identity for the epochs after the first, of a sampler whose order there differs from release 1's.

    It tells the two releases' states apart, so that neither goes on in the other's order.
    """
    return identity._replace(sampler=_hash(f"{identity.sampler}/corrected"))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def save(cursor: Cursor, identity: Identity, marks: Sequence[Mark], mix_state: MixState | None) -> LoaderState:
    """Return the state at `cursor` of the loader with this identity and mix, which reads the marked versions."""
    lineage = " ".join(map(str, marks))
    if cursor.continued is not None:
        data, sampler, first_marks = cursor.continued.beginning
        lineage += _BEGAN_ON + " ".join([data, sampler, *map(str, first_marks)])
        identity = identity._replace(sampler=_hash(f"{sampler}/continued"))  # so that release 1 refuses it
        mix_state = cursor.continued.mix_state
    if mix_state is not None and mix_state.stages:
        identity = identity._replace(sampler=f"{identity.sampler} {mix_state}")
    elif mix_state is not None:
        lineage += f"{_MIXED_AS}{mix_state}"
    return LoaderState(
        version=_VERSION,
        epoch=cursor.epoch,
        cursor=cursor.position,
        num_shards=cursor.num_shards,
        origin=cursor.origin,
        data=identity.data,
        seed=identity.seed,
        sampler=identity.sampler,
        versions=[mark.version for mark in marks],
        lineage=lineage,
    )


def with_timeline(saved: LoaderState, timeline: Timeline) -> LoaderState:
    """Return a state from `save` with the record of the run up to its cursor."""
    return {**saved, "lineage": saved["lineage"] + _RAN_AS + text} if (text := str(timeline)) else saved


def timeline_of(state: Mapping[str, object], cursor: Cursor) -> Timeline:
    """Return the record of the run in a state, which `parse` has accepted and found this cursor in."""
    try:
        return Timeline.parse(str(state.get("lineage", "")).partition(_RAN_AS)[2], cursor)
    except ValueError:
        raise ArgumentError(f"expected what Loader.state_dict() gave, not {reprlib.repr(state)}") from None


def parse(state: object) -> Saved:
    """Return what a state says, or raise if it is no state."""
    if isinstance(state, Mapping) and state.get("version", _VERSION) != _VERSION:
        raise UnsupportedError(f"the state has version {state['version']!r}; upgrade recordfmt")
    if (
        isinstance(state, Mapping)
        and set(state) >= {*_COUNT_KEYS, *Identity._fields}
        and all(isinstance(state[key], int | np.integer) and state[key] >= 0 for key in _COUNT_KEYS)
    ):
        position = int(state["cursor"])
        cursor = Cursor(int(state["epoch"]), position, int(state["num_shards"]), min(int(state["origin"]), position))
        sampler, _, interleaved = str(state["sampler"]).partition(" ")
        identity = Identity(state["data"], state["seed"], sampler)
        with contextlib.suppress(ValueError):
            lineage, _, shuffled = str(state.get("lineage", "")).partition(_RAN_AS)[0].partition(_MIXED_AS)
            mix_state = MixState.parse(interleaved or shuffled) if interleaved or shuffled else None
            return Saved(cursor, identity, *_parse_lineage(lineage), mix_state)
    raise ArgumentError(f"expected what Loader.state_dict() gave, not {reprlib.repr(state)}")


def _parse_lineage(text: str) -> tuple[list[Mark], Beginning | None]:
    present, _, earlier = text.partition(_BEGAN_ON)
    marks = list(map(Mark.parse, present.split()))
    if not earlier:
        return marks, None
    data, sampler, *first_marks = earlier.split()
    return marks, Beginning(data, sampler, list(map(Mark.parse, first_marks)))


def check_seed(saved: Identity, own: Identity) -> None:
    """Raise if a state is from a loader with another seed."""
    if saved.seed != own.seed:
        raise ArgumentError(f"the state is from a loader with seed={saved.seed}, and this one has {own.seed}")
