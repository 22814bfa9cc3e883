"""Orders and identities of more rows than one chunk, which now go through the cache, are those of release 1."""

import numpy as np
import pytest
from freeze_release import large_orders

import recordfmt as rf


@pytest.mark.once
def test_weighted_splits_and_windows(release1, path):
    rng, length = np.random.default_rng(0), 140_000
    with rf.Writer(path, {"weight": "float32", "group": "int32"}) as writer:
        weights = rng.random(length, np.float32) * (rng.random(length) < 0.99)
        writer.write_batch({"weight": weights, "group": np.repeat(rng.integers(0, 10**6, length // 4), 4)})
    assert large_orders.fingerprints(path) == release1.call(large_orders.fingerprints, path)
