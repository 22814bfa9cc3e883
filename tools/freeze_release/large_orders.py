"""Samples of the orders that any release gives for a large dataset with the fields `weight` and `group`."""

from pathlib import Path

import numpy as np

import recordfmt as rf
from recordfmt.samplers import Weighted


def fingerprints(path: Path) -> dict[str, list[object]]:
    """Return, for each view or sampler, its loader's identity and its first batch."""
    ds = rf.open(path)
    weights = np.arange(len(ds)) % 5
    cases = {
        "with replacement": (ds, Weighted("weight")),
        "without": (ds, Weighted("weight", replacement=False)),
        "a short epoch of an array": (ds, Weighted(weights, 1000, replacement=False)),
        "split": (ds.split([0.7, 0.3], seed=2, by="group")[1], None),
        "split in order": (ds.split([0.7, 0.3], shuffle=False, by="group")[0], None),
        "windows": (ds.subset(weights > 0).windows(2, by="group"), None),
    }
    found: dict[str, list[object]] = {}
    for name, (view, sampler) in cases.items():
        loader = rf.Loader(view, 200, shuffle=sampler is None, sampler=sampler, seed=5)
        state = loader.state_dict()  # which has a hash of rows from all over the epoch
        found[name] = [state["data"], state["sampler"], loader.peek()["weight"].tolist()]
    return found
