"""A loader's place as a small JSON value, and the check that it belongs to this loader."""

import hashlib
import reprlib
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.errors import ArgumentError, UnsupportedError
from recordfmt.loader.schedule import Cursor
from recordfmt.samplers import Sampler
from recordfmt.samplers.orders import Batches, Rows

_VERSION = 1


class Identity(NamedTuple):
    data: str
    seed: int
    sampler: str


def identify(dataset: Dataset, sampler: Sampler, seed: int, first_order: Rows | Batches) -> Identity:
    """Some of the order itself goes in, since a user's sampler need not show its settings."""
    probes = np.array(
        sorted({len(first_order) * step // 64 for step in range(64)}) if len(first_order) else [], np.int64
    )
    if isinstance(first_order, Rows):
        sample = first_order.many(probes).tolist() if len(probes) else []
    else:
        sample = [first_order.batch(unit).tolist() for unit in probes.tolist()]
    return Identity(_hash(plan_of(dataset).identity()), seed, _hash(f"{sampler!r}/{len(first_order)}/{sample}"))


def with_corrected_order(identity: Identity) -> Identity:
    """Return the identity for the epochs after the first, of a sampler whose order there differs from release 1's.

    It tells the two releases' states apart, so that neither goes on in the other's order.
    """
    return identity._replace(sampler=_hash(f"{identity.sampler}/corrected"))


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def save(place: Cursor, identity: Identity) -> dict[str, Any]:
    return {"version": _VERSION, **place._asdict(), **identity._asdict()}


def restore(state: Any, identity: Identity) -> Cursor:
    if isinstance(state, Mapping) and state.get("version", _VERSION) != _VERSION:
        raise UnsupportedError(f"the state has version {state['version']!r}; upgrade recordfmt")
    counts = ("version", *Cursor._fields)
    complete = isinstance(state, Mapping) and set(state) >= {*counts, *Identity._fields}
    if not complete or not all(isinstance(state[key], int | np.integer) and state[key] >= 0 for key in counts):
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
    epoch, cursor, num_shards, origin = (int(state[key]) for key in Cursor._fields)
    return Cursor(epoch, cursor, num_shards, min(origin, cursor))
