"""Both kernels sort by key, shuffle within groups and undo a shuffle alike."""

import collections
import itertools

import numpy as np
import pytest
from support.spec_reader import reader

from recordfmt.format import order
from recordfmt.kernel import columns
from recordfmt.kernel.columns import native, twin

pytestmark = [pytest.mark.once, pytest.mark.parametrize("module", [native, twin])]


def integers(*values):
    return np.array(values, np.int64)


@pytest.mark.parametrize("dtype", [np.uint32, np.int64])
def test_scattering_in_chunks_is_a_stable_sort(module, dtype):
    keys = np.random.default_rng(0).integers(0, 40, 1000) * 2
    sizes = np.bincount(keys)
    cursors, target = (np.cumsum(sizes) - sizes).astype(dtype), np.zeros(1000, dtype)
    for items in np.split(np.arange(1000), [0, 1, 300]):
        module.scatter_by_key(keys[items], items, cursors, target)
    assert np.array_equal(target, np.argsort(keys, kind="stable")) and np.array_equal(cursors, np.cumsum(sizes))


@pytest.mark.parametrize(("keys", "cursor"), [([1], 0), ([-1], 0), ([0, 0], 1), ([0], -1)])
def test_scattering_stays_within_its_arrays(module, keys, cursor):
    with pytest.raises(IndexError):
        module.scatter_by_key(integers(*keys), integers(*keys), integers(cursor), integers(0, 0))


def test_swapping_follows_the_specification(module):
    cases = [(place, size, 2**64 - size) for size in (1, 2, 3, 70) for place in range(size)]
    cases += [(2**63 - 2, 2**63 - 1, 5), (0, 2**63 - 1, 0), (7, 2**32 + 1, 2**63)]
    places, sizes, keys = zip(*cases, strict=True)
    moved = module.swap_or_not(integers(*places), integers(*sizes), np.array(keys, np.uint64)).tolist()
    assert moved == list(itertools.starmap(reader.samplers.swapped, cases))
    assert sorted(moved[6:76]) == list(range(70))
    with pytest.raises(IndexError):
        module.swap_or_not(integers(0), integers(0), np.zeros(1, np.uint64))


def test_swapping_gives_all_orders_alike(module):
    keys = order.words(0, 0, "test", np.arange(12_000).repeat(4))
    moved = module.swap_or_not(np.arange(48_000) % 4, np.full(48_000, 4), keys)
    counts = collections.Counter(map(tuple, moved.reshape(-1, 4).tolist()))
    assert len(counts) == 24 and all(400 < count < 600 for count in counts.values())


@pytest.mark.parametrize("length", [1, 2, 100, 256, 257, 10**6 + 1, 2**63 - 1])
def test_a_shuffle_is_undone(module, length, monkeypatch):
    monkeypatch.setattr(columns, "unshuffle", module.unshuffle)
    positions = np.unique([length * step // 200 for step in range(200)])
    rows = order.permutation(length, 3, 4, "test").many(positions)
    assert np.array_equal(order.positions_in_shuffle(rows, length, 3, 4, "test"), positions)
    with pytest.raises(IndexError):
        order.positions_in_shuffle(integers(length), length, 3, 4, "test")
