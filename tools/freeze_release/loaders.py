"""Record what loaders deliver around a saved state, and replay that from the state."""

import itertools
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

import recordfmt as rf
from freeze_release import loader_cases
from freeze_release.loader_cases import Case

STEPS_BEFORE_SAVING = 2
# The ranks that save a state, and the epoch in which they do. The last of the ranks is the one recorded.
RUNS = {"one rank": (1, 0), "two ranks": (2, 2)}
RANKS_AFTER_RESIZING = 3
TORCH_CASES = ["view: random_map", "list: two datasets", "sampler: remainder mask", "sampler: Buckets by tokens"]


def make(case: Case, ranks: int, kind: Callable[..., rf.Loader] = rf.Loader, **more: Any) -> rf.Loader:
    """Return the loader of the last of `ranks` ranks."""
    options = {"batch_size": 3, "remainder": "repeat", "num_shards": ranks, "shard_id": ranks - 1}
    return kind(case.data(), **options | case.options | more)


def spell(batch: dict[str, Any]) -> str:
    """Return the columns that tell rows apart as one short text, such as "4,7,1 draw=52,803,9"."""
    texts = {
        name: ",".join(map(str, np.asarray(batch[name]).astype(int).ravel()))
        for name in ("id", "draw", "_valid")
        if name in batch
    }
    return " ".join([texts.pop("id"), *(f"{name}={text}" for name, text in texts.items())])


def _spell_all(batches: Iterable[dict[str, Any]]) -> list[str]:
    return [spell(batch) for batch in batches]


def start(loader: rf.Loader, epoch: int) -> dict[str, Any]:
    """Return an epoch's first batches, and the state after them."""
    loader.set_epoch(epoch)
    first = _spell_all(itertools.islice(loader, STEPS_BEFORE_SAVING))
    return {"first": first, "state": loader.state_dict()}


def resume(loader: rf.Loader, state: dict[str, Any]) -> dict[str, Any]:
    """Return the rest of the state's epoch, and all of the next."""
    loader.load_state_dict(state)
    return {"rest": _spell_all(loader), "next": _spell_all(loader)}


def resize(case: Case, state: dict[str, Any]) -> dict[str, Any]:
    """Return the rest of the state's epoch on another number of ranks, and the state after one step of it."""
    loader = make(case, RANKS_AFTER_RESIZING)
    loader.load_state_dict(state)
    batches = iter(loader)
    first, later_state = spell(next(batches)), loader.state_dict()
    return {"state": later_state, "rest": [first, *_spell_all(batches)]}


def runs_of(case: Case) -> dict[str, tuple[int, int]]:
    """Return the runs of a case. Data that is sharded already can be loaded by one rank only."""
    try:
        make(case, 2)
    except ValueError as error:
        if "sharded already" not in str(error):
            raise
        return {"one rank": RUNS["one rank"], "one rank, later": (1, 2)}
    return RUNS


def record(case: Case, kind: Callable[..., rf.Loader] = rf.Loader) -> dict[str, Any]:
    """Return each run of a case. Its batches come from one loader that is never interrupted or restored."""
    runs = {}
    for name, (ranks, epoch) in runs_of(case).items():
        loader = make(case, ranks, kind)
        loader.set_epoch(epoch)
        batches = iter(loader)
        run = {"ranks": ranks, "epoch": epoch, "first": _spell_all(itertools.islice(batches, STEPS_BEFORE_SAVING))}
        runs[name] = run | {"state": loader.state_dict(), "rest": _spell_all(batches), "next": _spell_all(loader)}
        assert runs[name]["state"]["cursor"] and runs[name]["rest"], "the state must lie within an epoch"
    if "two ranks" in runs and kind is rf.Loader:
        runs["one rank"]["resized"] = resize(case, runs["one rank"]["state"])
    return runs


def record_all() -> dict[str, Any]:
    return {name: record(case) for name, case in loader_cases.CASES.items()}


def record_fractional_mixes() -> dict[str, Any]:
    return {name: record(case) for name, case in loader_cases.FRACTIONAL_MIXES.items()}


def record_torch() -> dict[str, Any]:
    from recordfmt.torch import DataLoader

    return {name: record(loader_cases.CASES[name], DataLoader) for name in TORCH_CASES}


def resume_all(states: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Resume each named case on one rank."""
    return {name: resume(make(loader_cases.CASES[name], 1), state) for name, state in states.items()}


def describe_view(view: rf.Dataset) -> dict[str, str]:
    """Return a view's `repr`, which other libraries keep in their checkpoints, and its rows as read with no loader."""
    return {"repr": repr(view), "rows": spell(view.take(np.arange(len(view))))}


def describe_views() -> dict[str, Any]:
    return {name: describe_view(view()) for name, view in loader_cases.VIEWS.items()}
