"""The external sort behind `Dataset.sort` and `Weighted`, against Python's own."""

import math

import numpy as np
import pytest
from support.memory import peak_bytes

from recordfmt import cache
from recordfmt.index import stable_sort
from recordfmt.index.stable_sort import KeyedRows, append_sorted, sort_keys

KEYS = {
    "random": lambda rng, n: rng.integers(0, 2**64, n, np.uint64),
    "few": lambda rng, n: rng.integers(0, 3, n, np.uint64),
    "equal": lambda rng, n: np.full(n, 2**64 - 1, np.uint64),
    "rising": lambda rng, n: np.arange(n, dtype=np.uint64) // np.uint64(3),
    "falling": lambda rng, n: ~np.arange(n, dtype=np.uint64),
    "of any size": lambda rng, n: KEYS["random"](rng, n) >> rng.integers(0, 64, n, np.uint64),
    "far apart and close": lambda rng, n: rng.integers(0, 2, n, np.uint64) << np.uint64(63) | KEYS["few"](rng, n),
}


def pieces_of(keys, size):
    return (
        KeyedRows(keys[at : at + size], np.arange(at, min(at + size, len(keys)))) for at in range(0, len(keys), size)
    )


def in_order(keys, piece_rows=1000, limit=None):
    def build(draft):
        append_sorted(draft, "rows", pieces_of(keys, piece_rows), len(keys), limit)

    return cache.arrays(None, build, len(keys))["rows"].whole()


@pytest.mark.parametrize("kind", KEYS)
def test_one_run_is_sorted_as_by_numpy(kind):
    keys = KEYS[kind](np.random.default_rng(0), 20_000)
    assert np.array_equal(in_order(keys), np.argsort(keys, kind="stable"))


@pytest.mark.parametrize("kind", KEYS)
def test_rows_come_as_from_a_stable_sort(kind, monkeypatch):
    monkeypatch.setattr(stable_sort, "LEAST_RUN_ROWS", 64)
    monkeypatch.setattr(stable_sort, "_SAMPLES_PER_RUN", 8)
    rng = np.random.default_rng(0)
    for length in 0, 1, 64, 65, 128, 777:
        keys = KEYS[kind](rng, length)
        expected = sorted(range(length), key=keys.tolist().__getitem__)
        for limit in None, 0, 1, 8, 100, 5000:
            assert in_order(keys, int(rng.integers(1, 100)), limit).tolist() == expected[:limit]


@pytest.mark.parametrize("dtype", ["bool", "int8", "int64", "uint64", "float16", "float32", "float64"])
@pytest.mark.parametrize("descending", [False, True])
def test_keys_compare_as_their_numbers(dtype, descending):
    if "float" in dtype:
        info = np.finfo(dtype)
        values = [-math.inf, info.min, -1, -info.smallest_subnormal, -0.0, 0, info.smallest_subnormal, math.inf]
    else:
        values = (
            [0, 1] if dtype == "bool" else [np.iinfo(dtype).min, 0, 1, np.iinfo(dtype).max - 1, np.iinfo(dtype).max]
        )
    numbers = np.array(values, dtype)
    keys = sort_keys(numbers, descending)
    assert np.array_equal(
        keys[:, None] < keys, numbers[:, None] > numbers if descending else numbers[:, None] < numbers
    )
    if "float" in dtype:
        nan, negative_nan = sort_keys(np.array([math.nan, -math.nan], dtype), descending)
        assert nan == negative_nan > keys.max()


@pytest.mark.once
@pytest.mark.parametrize("kind", ["random", "equal", "falling"])
def test_memory_is_a_small_share_of_the_keys(kind, monkeypatch):
    monkeypatch.setattr(stable_sort, "LEAST_RUN_ROWS", 1)
    monkeypatch.setattr(stable_sort, "_MOST_RUNS", 32)
    monkeypatch.setattr(stable_sort, "_SAMPLES_PER_RUN", 64)
    keys = KEYS[kind](np.random.default_rng(0), 200_000)
    assert peak_bytes(lambda: in_order(keys)) < 3 * len(keys)


def test_a_short_head_needs_no_sort_of_all_rows(monkeypatch):
    monkeypatch.setattr(stable_sort, "LEAST_RUN_ROWS", 1)
    sizes, in_memory = [], stable_sort._sorted
    monkeypatch.setattr(
        stable_sort, "_sorted", lambda pieces: sizes.append(sum(len(one.keys) for one in pieces)) or in_memory(pieces)
    )
    keys = KEYS["random"](np.random.default_rng(0), 200_000)
    assert in_order(keys, limit=100).tolist() == np.argsort(keys)[:100].tolist()
    assert sum(sizes) < len(keys) / 10
