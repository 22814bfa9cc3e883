"""A loader's position as a small JSON value, and the check that a saved one belongs to this loader.

Users keep states in checkpoints, so the keys, and the text that is hashed for the identity, must never change.
"""

import hashlib
import reprlib
from collections.abc import Mapping
from typing import NamedTuple, TypedDict

import numpy as np

from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.errors import ArgumentError, UnsupportedError
from recordfmt.loader.schedule import Cursor
from recordfmt.samplers import Sampler
from recordfmt.samplers.orders import Batches, Rows

_VERSION = 1
_COUNT_KEYS = ("version", "epoch", "cursor", "num_shards", "origin")
_PROBES = 64  # positions of the first epoch's order that go into the sampler's hash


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
        sampler: A hash of the sampler and of a sample of its order.
    """

    version: int
    epoch: int
    cursor: int
    num_shards: int
    origin: int
    data: str
    seed: int
    sampler: str


class Identity(NamedTuple):
    """The keys of a `LoaderState` that two loaders must share for a cursor to mean the same rows in both."""

    data: str
    seed: int
    sampler: str


def identify(dataset: Dataset, sampler: Sampler, seed: int, first_order: Rows | Batches) -> Identity:
    """Return a loader's identity. Some of the order is hashed too, as a user's sampler need not show its settings."""
    length = len(first_order)
    probes = sorted({length * step // _PROBES for step in range(_PROBES)})
    if not length:
        sample = []
    elif isinstance(first_order, Rows):
        sample = first_order.many(np.array(probes, np.int64)).tolist()
    else:
        sample = [first_order.batch(unit).tolist() for unit in probes]
    return Identity(_hash(plan_of(dataset).identity()), seed, _hash(f"{sampler!r}/{length}/{sample}"))


def with_corrected_order(identity: Identity) -> Identity:
    """Return the identity for the epochs after the first, of a sampler whose order there differs from release 1's.

    It tells the two releases' states apart, so that neither goes on in the other's order.
    """
    return identity._replace(sampler=_hash(f"{identity.sampler}/corrected"))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def save(cursor: Cursor, identity: Identity) -> LoaderState:
    """Return the state of the loader with this identity at `cursor`."""
    return LoaderState(
        version=_VERSION,
        epoch=cursor.epoch,
        cursor=cursor.position,
        num_shards=cursor.num_shards,
        origin=cursor.origin,
        data=identity.data,
        seed=identity.seed,
        sampler=identity.sampler,
    )


def restore(state: object, identity: Identity) -> Cursor:
    """Return a saved state's cursor, or raise if it is no state or is from a loader with another identity."""
    if isinstance(state, Mapping) and state.get("version", _VERSION) != _VERSION:
        raise UnsupportedError(f"the state has version {state['version']!r}; upgrade recordfmt")
    if (
        not isinstance(state, Mapping)
        or not set(state) >= LoaderState.__required_keys__
        or not all(isinstance(state[key], int | np.integer) and state[key] >= 0 for key in _COUNT_KEYS)
    ):
        raise ArgumentError(f"expected what Loader.state_dict() gave, not {reprlib.repr(state)}")
    if state["data"] != identity.data:
        raise ArgumentError(
            "the state is from other data: the dataset's content, or a view that picks its rows, differs"
        )
    if state["seed"] != identity.seed:
        raise ArgumentError(f"the state is from a loader with seed={state['seed']}, and this one has {identity.seed}")
    if state["sampler"] != identity.sampler:
        raise ArgumentError(
            "the state is from a loader with another order: its sampler, shuffle or num_samples differs"
        )
    position = int(state["cursor"])
    return Cursor(int(state["epoch"]), position, int(state["num_shards"]), min(int(state["origin"]), position))
