import collections
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.epochs import dataset, ids, loaders, stored
from support.strategies import png

import recordfmt as rf
from recordfmt.samplers import PK, Balanced, Blocks, Buckets, Mix, Random, Sampler, Sequential, Subset, Weighted

pytestmark = pytest.mark.once


def epoch(data, sampler, number=0, **options):
    loader = rf.Loader(data, 4096, sampler=sampler, **options)
    loader.set_epoch(number)
    return ids(loader)


def fits(counts, probabilities):
    """A chi-squared test, at about five deviations."""
    expected = np.sum(counts) * np.array(probabilities) / np.sum(probabilities)
    freedom = len(expected) - 1
    return ((counts - expected) ** 2 / expected).sum() < freedom + 5 * (2 * freedom) ** 0.5


def test_sequential_and_subset():
    assert epoch(dataset(8), Sequential(5, num_samples=9)) == [5, 6, 7]
    assert epoch(dataset(8), Sequential(1, num_samples=2)) == [1, 2]
    assert epoch(dataset(8), Subset([7, 1, 1])) == [7, 1, 1]
    rows = [*range(20), 3]
    first, second = (epoch(dataset(24), Subset(rows, shuffle=True), number) for number in range(2))
    assert sorted(first) == sorted(second) == sorted(rows) and rows != first != second


def test_random():
    assert sorted(epoch(dataset(8), Random(num_samples=99))) == list(range(8))
    draws = np.array(epoch(dataset(13), Random(replacement=True, num_samples=50_000)))
    assert fits(np.bincount(draws), [1] * 13)
    assert fits(np.bincount(draws[:-1:2] * 13 + draws[1::2]), [1] * 169)


@pytest.mark.parametrize("weights", ["weight", [1, 2, 3] * 8, np.array([1, 2, 3] * 8) * 5e307])
def test_weighted_frequencies_on_every_rank(weights):
    for loader in loaders(dataset(24).select("id"), 3, 4096, sampler=Weighted(weights, num_samples=60_000)):
        counts = np.bincount(ids(loader))
        assert counts.sum() == 20_000 and fits(counts, [1, 2, 3] * 8) and not fits(counts, [1, 2, 2.5] * 8)


def test_weighted_without_replacement():
    weights, data = [1, 2, 5, 0, 0], dataset(5)
    sampler = Weighted(weights, replacement=False)
    counts = collections.Counter(tuple(sampler.order(data, 0, n).many(np.arange(3))) for n in range(3000))
    orders = list(itertools.permutations(range(3)))
    assert fits([counts[one] for one in orders], [weights[a] * weights[b] / (8 - weights[a]) for a, b, _ in orders])
    assert sorted(epoch(data, sampler)) == sorted(set(epoch(data, Weighted(weights, 999)))) == [0, 1, 2]


@pytest.fixture(scope="module")
def skewed(tmp_path_factory):
    path, labels = tmp_path_factory.mktemp("skewed"), ["a"] * 300 + ["b"] * 57 + ["c"] * 3
    records = [{"id": n, "label": label, "tags": [0, 1][: 1 + (n < 5)]} for n, label in enumerate(labels)]
    rf.write(path, records, index=["label", "tags"], shard_rows=100)
    return rf.open(path)


def test_balanced(skewed):
    counts = np.bincount(epoch(skewed, Balanced()), minlength=360)
    assert (counts[:300].sum(), counts[300:357].sum(), counts[357:].tolist()) == (120, 120, [40] * 3)
    assert (counts[:300].max(), set(counts[300:357])) == (1, {2, 3})
    assert len({n for number in range(30) for n in epoch(skewed, Balanced(), number)}) == 360
    for loader in loaders(skewed, 3, 999, sampler=Balanced(num_samples=3000)):
        assert fits(np.unique(loader.peek()["label"], return_counts=True)[1], [1] * 3)
    assert 100 <= sum(n < 5 for n in epoch(skewed, Balanced("tags", 200))) <= 105


def test_pk_of_every_class(skewed):
    assert epoch(skewed, PK(k=4, shuffle=False)) == [0, 1, 2, 3, 300, 301, 302, 303, 357, 358, 359, 357]
    first, second = (epoch(skewed, PK(k=3), number) for number in range(2))
    assert len(set(first)) == 9 and skewed.subset(first).counts("label") == dict.fromkeys("abc", 3)
    assert set(first) != set(second)


def test_pk_batches(skewed):
    batches = list(rf.Loader(skewed, sampler=PK(p=2, k=3)))
    assert len(batches) == 60 and all(len(set(batch["id"])) == 6 for batch in batches)
    assert {frozenset(batch["label"]) for batch in batches} == set(map(frozenset, ["ab", "ac", "bc"]))


@pytest.fixture(scope="module")
def texts(tmp_path_factory):
    path, sizes = tmp_path_factory.mktemp("texts"), np.random.default_rng(0).lognormal(4, 0.8, 8000).astype(int)
    rf.write(path, ((n, np.ones(size, np.int8)) for n, size in enumerate(sizes)), {"id": "int64", "x": "int8[-1]"})
    return rf.open(path)


@pytest.mark.parametrize(("size", "budget"), [(16, None), (None, 2000), (24, 2000)])
def test_buckets(texts, size, budget):
    loader = rf.Loader(texts, size, sampler=Buckets("x", max_tokens=budget))
    first, second = list(loader), list(loader)
    masks = [batch["x"].mask() for batch in first]
    assert sorted(ids(first)) == list(range(8000)) and len(first) == len(second)
    assert all(len(mask) <= (size or 8000) and mask.size <= (budget or mask.size) for mask in masks)
    assert sum(mask.sum() for mask in masks) > 0.95 * sum(mask.size for mask in masks)
    assert size or np.mean([mask.size for mask in masks]) > 0.9 * budget
    assert abs(np.corrcoef([mask.shape[1] for mask in masks], range(len(masks)))[0, 1]) < 0.2
    assert len({frozenset(b["id"]) for b in first} & {frozenset(b["id"]) for b in second}) < len(first) / 4


def test_dropping_the_last_batch_does_not_always_drop_the_longest(texts):
    loader = rf.Loader(texts[:100], 16, sampler=Buckets("x"), drop_last=True)
    assert {len(batch["id"]) for batch in loader} == {16}
    assert len({n for _ in range(4) for n in ids(loader)}) == 100


@pytest.fixture(scope="module")
def grids(tmp_path_factory):
    path, shapes = tmp_path_factory.mktemp("grids"), np.random.default_rng(0).integers(0, 100, (300, 2))
    rf.write(path, ({"x": np.zeros(shape, np.uint8)} for shape in shapes), {"x": "uint8[-1,-1]"})
    return rf.open(path), shapes


@given(st.lists(st.integers(0, 299), max_size=60), st.integers(99 * 99, 50_000), st.booleans())
def test_a_budget_holds_for_any_sizes(grids, rows, budget, lazy):
    data, shapes = grids[0].subset(rows), grids[1][rows]
    order = Buckets("x", max_tokens=budget, lazy=lazy).order(data, 0, 0)
    batches = [order.batch(unit) for unit in range(len(order))]
    assert sorted(row for batch in batches for row in batch) == list(range(len(rows)))
    assert all(len(batch) * shapes[batch].max(axis=0).prod() <= budget for batch in batches)


def test_buckets_of_images(path):
    rf.write(path, [{"x": png(*[(8, 2), (2, 8), (4, 4)][n % 3])} for n in range(24)], {"x": "image"})
    assert [batch["x"].mask().all() for batch in rf.Loader(rf.open(path), 4, sampler=Buckets("x"))] == [True] * 6


def test_blocks():
    data = dataset(3000)  # in files of 300 rows
    files = np.reshape(epoch(data, Blocks(window=1, streams=1)), (10, 300))
    assert (np.diff(files) == 1).all() and sorted(files[:, 0]) == list(range(0, 3000, 300)) != list(files[:, 0])
    within = np.reshape(epoch(data[150:], Blocks(streams=1, shuffle_blocks=False))[150:], (9, 300))
    assert np.array_equal(np.sort(within).ravel(), np.arange(300, 3000)) and (np.diff(within) == 1).mean() < 0.02
    windows = np.reshape(epoch(data, Blocks(50, window=200, streams=1)), (15, 200)) // 50
    assert [len(set(window)) for window in windows] == [len(set(window[:50])) for window in windows] == [4] * 15
    assert epoch(data, Blocks(50), 0) != epoch(data, Blocks(50), 1)


@pytest.mark.parametrize(
    ("size", "rows", "block_rows", "starts"),
    [
        (0, 20_000, None, [0, 8192, 10_000, 18_192]),
        (2_000_000, 12, None, [0, 4, 6, 10]),
        (2_000_000, 12, "shard", [0, 6]),
    ],
)
def test_blocks_are_pieces_of_files_unless_those_are_asked_for(path, size, rows, block_rows, starts):
    rf.write(path, [{"x": bytes(size)}] * rows, {"x": "bytes"}, shard_rows=rows // 2)
    sampler, dataset = Blocks(block_rows, window=1, streams=1), rf.open(path)
    orders = [sampler.order(dataset, 0, epoch).many(np.arange(rows)) for epoch in range(10)]
    assert sorted({row for order in orders for row in order[np.diff(order, prepend=-2) != 1]}) == starts
    with pytest.raises(rf.Error, match="'shard'"):
        Blocks("file")


@pytest.mark.parametrize("ranks", [2, 4, 8])
@pytest.mark.parametrize(("length", "shared"), [(2400, 0), (3000, 7)])
def test_ranks_read_disjoint_blocks(ranks, length, shared):
    group = loaders(dataset(3000)[:length], ranks, 64, sampler=Blocks(20, window=100), remainder="uneven")
    assert sum(len({n // 20 for n in ids(loader)}) for loader in group) <= length // 20 + shared


def test_mix():
    data = dataset(3000)
    members, sampler = [data[:1000], data[:0], data[1000:1001], data[2000:2030]], Mix([5, 9, 2, 3], num_samples=1000)
    with pytest.warns(UserWarning, match=r"datasets \[1\] of the mix are empty"):
        loader = rf.Loader(members, 100, sampler=sampler)
    first, second = np.array(ids(loader)), np.array(ids(loader))
    assert ((first < 1000).sum(), (first == 1000).sum(), set(np.bincount(first)[2000:])) == (500, 200, {10})
    assert sorted([*first[first < 1000], *second[second < 1000]]) == list(range(1000))
    assert all(30 < (batch < 1000).sum() < 70 for batch in first.reshape(10, 100))


def test_mix_over_many_epochs():
    members = [dataset(41)[:40], dataset(41)[40:]]
    loader = rf.Loader(members, 99, sampler=Mix([0.99, 0.01]), num_samples=30)
    epochs = [ids(loader) for _ in range(100)]
    assert {len(set(rows)) for rows in epochs} == {30} and 28 <= sum(40 in rows for rows in epochs) <= 32
    assert len(epoch(dataset(8), Balanced(), num_samples=400)) == 400


@given(st.lists(st.integers(0, 9), min_size=2, max_size=4).filter(any), st.integers(1, 12), st.integers(0, 10**12))
def test_mix_gives_each_row_once_before_any_again(weights, num_samples, first_epoch):
    members = [dataset(41)[start : start + 10] for start in range(0, 10 * len(weights), 10)]
    loader, counts = rf.Loader(members, 99, sampler=Mix(weights, num_samples)), np.zeros(10 * len(weights), int)
    loader.set_epoch(first_epoch)
    quotas = num_samples * np.array(weights) / sum(weights)
    for _ in range(sum(weights)):
        own = np.bincount(ids(loader), minlength=len(counts))
        assert (abs(own.reshape(-1, 10).sum(axis=1) - quotas) < 1).all()
        counts += own
        assert np.ptp(counts.reshape(-1, 10), axis=1).max() <= 1
    assert counts.reshape(-1, 10).sum(axis=1).tolist() == [num_samples * weight for weight in weights]


def test_mix_of_the_datasets_given_to_open():
    rows = epoch(rf.open([stored(2), stored(24)]).map(dict).select("id"), Mix([1, 0]))
    assert collections.Counter(rows) == {0: 13, 1: 13}


def test_chains(skewed):
    assert epoch(dataset(8), Sequential(2).then(Subset([0, 3])).then(Sequential(1))) == [5]
    rows = epoch([skewed[:300], skewed[300:]], Mix([1, 1]).then(PK(k=2)))
    assert skewed.subset(rows).counts("label") == dict.fromkeys("abc", 2)
    loader = rf.Loader(dataset(41), 3, sampler=Random(num_samples=12).then(Buckets("tokens")))
    assert sorted(ids(loader)) == sorted(epoch(dataset(41), Random(num_samples=12)))


def test_a_user_s_sampler_may_be_lazy():
    class Backwards(Sampler):
        def order(self, dataset, seed, epoch):
            methods = {"__len__": lambda self: 10**15, "take": lambda self, positions: 7 - positions % 8}
            return type("Order", (), methods)()

    assert ids([rf.Loader(dataset(8), 3, sampler=Backwards(), num_shards=2, shard_id=1, remainder="drop").peek()]) == [
        6,
        4,
        2,
    ]


def test_a_sampler_serves_two_datasets_and_pickles():
    sampler = Balanced()
    assert [len(epoch(dataset(length), sampler)) for length in (8, 24, 8)] == [8, 24, 8]
    assert epoch(dataset(8), pickle.loads(pickle.dumps(sampler))) == epoch(dataset(8), sampler)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Sequential(9), "row 9 is out of range"),
        (lambda: Subset([0.5]), "row numbers"),
        (lambda: Subset([[1], [1, 2]]), "row numbers"),
        (lambda: Random(10), "replacement must be True or False"),
        (lambda: Weighted([1, 2]), "2 weights for 8 rows"),
        (lambda: Weighted([1, -1]), "row 1 has the weight -1"),
        (lambda: Weighted([1, np.nan]), "row 1 has the weight nan"),
        (lambda: Weighted([0] * 8), "every weight is 0"),
        (lambda: Weighted("tokens"), "is a list"),
        (lambda: Balanced("lable"), "did you mean 'label'"),
        (lambda: Balanced(lazy="yes"), "lazy must be True or False"),
        (lambda: PK(p=4096, k=1), "p=4096 classes.*has 2"),
        (lambda: Buckets("id", max_tokens=5), "row 6 has a length of 6 in field 'id'"),
        (lambda: Buckets("tokens", max_tokens=9), "row 2 has 10 items"),
        (lambda: Buckets("tokens", 2).then(Random()), "must come last"),
        (lambda: Mix([1, 1]), "list of as many datasets"),
        (lambda: Subset([]).then(Random(True, 5)), "no row to draw"),
    ],
)
def test_mistakes(make, cause):
    with pytest.raises(rf.Error, match=cause):
        epoch(dataset(8), make())
