"""`Weighted` in chunks and through the cache, against spec/samplers.md worked out on whole arrays."""

import bisect
import itertools
import pickle

import numpy as np
import pytest
from support import flip
from support.memory import peak_bytes

import recordfmt as rf
from recordfmt.dataset.selectors import array_digest
from recordfmt.format.order import words
from recordfmt.index import stable_sort
from recordfmt.samplers import Random, Weighted, weighted
from recordfmt.samplers.base import derived_seed

pytestmark = pytest.mark.once

WEIGHTS = {
    "random": lambda rng: rng.random(100),
    "with zeros": lambda rng: np.concatenate([[0] * 9, rng.integers(0, 3, 71), [-0.0] * 20]),
    "far apart": lambda rng: 10.0 ** rng.integers(-300, 308, 100),
    "one": lambda rng: np.eye(100)[0],
}


def write(path, weights, kind="float64"):
    with rf.Writer(path, {"w": kind}) as writer:
        writer.write_batch({"w": weights})
    return rf.open(path)


def drawn(sampler, dataset, seed=3, epoch=1):
    order = sampler.order(dataset, seed, epoch)
    return order.many(np.arange(len(order))).tolist()


def model(weights, count, replacement, seed=3, epoch=1):
    def uniform(positions):
        return (words(seed, epoch, "weighted", positions) >> np.uint64(11)) * 2.0**-53

    rows = np.flatnonzero(weights)
    scaled = weights[rows] / weights.max()
    if replacement:
        ends = list(itertools.accumulate(scaled.tolist()))
        spots = uniform(np.arange(len(weights) if count is None else count)) * ends[-1]
        return [rows[bisect.bisect_right(ends[:-1], spot)] for spot in spots]
    with np.errstate(divide="ignore"):
        waits = np.log(-np.log1p(-uniform(rows))) - np.log(scaled)
    return rows[np.argsort(waits, kind="stable")][:count].tolist()


@pytest.fixture
def small_chunks(cache_everything, monkeypatch):
    monkeypatch.setattr(weighted, "PIECE_ROWS", 7)
    monkeypatch.setattr(stable_sort, "LEAST_RUN_ROWS", 30)
    monkeypatch.setattr("recordfmt.samplers.weights._CHUNK_ROWS", 7)


@pytest.mark.parametrize("kind", WEIGHTS)
def test_orders_follow_the_spec(kind, path, small_chunks):
    weights = WEIGHTS[kind](np.random.default_rng(0))
    ds = write(path, weights)
    for given, count, replacement in itertools.product(["w", weights], [None, 0, 5, 300], [True, False]):
        assert drawn(Weighted(given, count, replacement), ds) == model(weights, count, replacement)
    for seed, epoch in (3, 2), (4, 1):
        assert drawn(Weighted("w", 5, False), ds, seed, epoch) == model(weights, 5, False, seed, epoch)
    assert drawn(Weighted("w"), ds[::-1]) == model(weights[::-1], None, True)


def test_sums_run_from_the_left_across_chunks(path, small_chunks):
    weights = np.random.default_rng(0).random(100)
    sums = weighted._WeightColumn("w", write(path, weights)).running_sums.whole()
    assert sums.tolist() == list(itertools.accumulate((weights / weights.max()).tolist()))


def test_each_epoch_of_a_chain_has_its_own_weights(path, small_chunks):
    weights = np.arange(20.0)
    ds, chain = write(path, weights), Random().then(Weighted("w"))
    for epoch in 0, 1:
        first = np.array(drawn(Random(), ds, 3, epoch))
        second = model(weights[first], None, True, derived_seed(3, repr(Random())), epoch)
        assert drawn(chain, ds, 3, epoch) == first[second].tolist()


@pytest.mark.parametrize(("bad", "shown"), [(-1.0, "-1.0"), (np.inf, "inf"), (np.nan, "nan"), (None, "nan")])
def test_a_bad_weight_is_named_every_time(bad, shown, path, small_chunks):
    weights = [1.0] * 17 + [bad, -2.0]
    ds = write(path, weights, "float32?")
    for given in "w", "w", np.array(weights, float):
        with pytest.raises(rf.Error, match=f"row 17 has the weight {shown};"):
            drawn(Weighted(given), ds)
    assert len(drawn(Weighted("w"), ds[:17])) == 17


def test_an_array_is_copied_pickled_and_repaired(path, cache_dir, small_chunks):
    given = np.arange(40, dtype=np.float32)[::2]
    weights, ds, sampler = given.astype(np.float64), write(path, np.ones(20)), Weighted(given)
    given[:] = 0
    assert repr(sampler) == f"Weighted(weights=<{array_digest(weights)}>, num_samples=None, replacement=True)"
    pickled = pickle.dumps(sampler)
    assert drawn(sampler, ds) == model(weights, None, True)
    for file in cache_dir.rglob("*.array"):
        flip(file, 100, 6)
    assert drawn(pickle.loads(pickled), ds) == model(weights, None, True)


def test_another_rank_holds_no_array_and_sorts_nothing(path, monkeypatch):
    weights = np.random.default_rng(0).random(150_000, np.float32)
    ds = write(path, weights, "float32")

    def start():
        samplers = [Weighted(given, None, replacement) for given in ("w", weights) for replacement in (True, False)]
        return [sampler.order(ds, 3, 1).many(np.arange(50)).tolist() for sampler in samplers]

    assert start() == [model(weights.astype(float), 50, replacement) for replacement in (True, False)] * 2
    monkeypatch.setattr(weighted, "append_sorted", None)
    monkeypatch.setattr("recordfmt.samplers.weights._CHUNK_ROWS", 4096)
    assert peak_bytes(start) < 2 * len(weights)
