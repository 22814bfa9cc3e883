"""Hashes of the orders that any release gives for a large dataset with the fields `weight` and `group`."""

import hashlib
from pathlib import Path

import numpy as np

import recordfmt as rf
from recordfmt.samplers import Weighted


def fingerprints(path: Path) -> dict[str, list[str]]:
    """Return, for each view or sampler, its loader's identity and a hash of an epoch."""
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
    found = {}
    for name, (view, sampler) in cases.items():
        loader, digest = rf.Loader(view, 1 << 15, sampler=sampler, seed=5), hashlib.sha256()
        state = loader.state_dict()
        for batch in loader:
            digest.update(batch["weight"].tobytes())
        found[name] = [state["data"], state["sampler"], digest.hexdigest()]
    return found
