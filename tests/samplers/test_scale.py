"""What samplers hold and work out on large datasets, their lazy orders, and arguments that are huge."""

import collections
import gc
import itertools
import json
import math
import pickle
import weakref

import numpy as np
import pytest
from support.epochs import Pairs, dataset, ids
from support.memory import peak_bytes

import recordfmt as rf
from recordfmt import cache
from recordfmt.cache.checked_array import ArrayFile
from recordfmt.index.file_column import FileColumn
from recordfmt.samplers import PK, Balanced, Blocks, Buckets, Mix, Random, Sequential, Subset, Weighted, members
from recordfmt.samplers.description import describe_sampler, make_sampler

pytestmark = pytest.mark.once
ROWS = 300_000


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    columns = {"id": np.arange(ROWS), "label": rng.zipf(2, ROWS).clip(None, 500), "seconds": rng.random(ROWS) * 20}
    with rf.Writer(path, {"id": "int64", "label": "int64", "seconds": "float64"}, shard_rows=ROWS // 4) as writer:
        writer.write_batch(columns)
    return rf.open(path)


@pytest.fixture
def arranged(monkeypatch):
    """Has an item for each arrangement that is built."""
    calls, arrange = [], members.Grouping.arrange
    monkeypatch.setattr(members.Grouping, "arrange", lambda *given: calls.append(arrange(*given)))
    return calls


def first_batch(data, sampler, epoch=0, **options):
    loader = rf.Loader(data, 32, sampler=sampler, **options)
    loader.set_epoch(epoch)
    return next(iter(loader))["id"].tolist()


def all_rows(order):
    return order.many(np.arange(len(order)))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Balanced("id"),
        lambda: Buckets("seconds", max_tokens=20),
        lambda: Blocks(1),
        lambda: Random().then(Blocks()),
        lambda: Random().then(PK(p=8, k=4)),
    ],
)
def test_a_rank_holds_nothing_as_long_as_the_dataset(large, make):
    expected = first_batch(large, make())
    assert peak_bytes(lambda: first_batch(large, make())) < ROWS
    assert first_batch(large, make()) == expected != first_batch(large, make(), 1)


def test_a_new_epoch_is_arranged_in_chunks(large, monkeypatch):
    monkeypatch.setattr(members, "_CHUNK_PAIRS", 4096)
    first_batch(large, Balanced("id"))
    assert peak_bytes(lambda: first_batch(large, Balanced("id"), 1)) < 2 * ROWS


@pytest.mark.parametrize("sampler", [Balanced(), Buckets("seconds"), Sequential(1).then(PK(p=8, k=4))])
def test_resuming_arranges_only_the_epoch_that_is_read(large, arranged, sampler):
    loader = rf.Loader(large, 32, sampler=sampler)
    next(iter(loader))
    first_state = loader.state_dict()
    loader.set_epoch(3)
    batches = iter(loader)
    next(batches)
    state = loader.state_dict()
    assert len(arranged) == 2 and state["sampler"] == first_state["sampler"]
    cache.clear()
    resumed = rf.Loader(large, 32, sampler=pickle.loads(pickle.dumps(sampler)))
    resumed.load_state_dict(state)
    assert ids([next(iter(resumed))]) == ids([next(batches)]) and len(arranged) == 3
    assert resumed.stats.sampling > 0


def test_ranks_share_an_arrangement(large, arranged):
    for sampler, rank in itertools.product([Balanced(), Random().then(Balanced())], range(3)):
        first_batch(large, pickle.loads(pickle.dumps(sampler)), num_shards=3, shard_id=rank)
    assert len(arranged) == 2


def test_chains_share_nothing_that_differs(cache_everything):
    class Shifted(Sequential):
        shift = 0

        def order(self, dataset, seed, epoch):
            return np.arange(20) + self.shift

    data = dataset(41)
    for Shifted.shift in 0, 1:
        rows = ids(rf.Loader(data, 99, sampler=Shifted().then(PK(k=1, shuffle=False))))
        assert list(data.subset(rows).counts("label").values()) == [1] * len(rows)
    loader = rf.Loader([data[:9], data[9:]], sampler=Mix([1, 1], 20).then(Buckets("tokens", max_tokens=24)))
    list(loader)
    other = rf.Loader([data[:9], data[9:]], sampler=Mix([0, 1], 20).then(Buckets("tokens", max_tokens=24)))
    other.load_state_dict(loader.state_dict(), changed="continue")  # which keeps the first mix's identity
    assert all(batch["tokens"].pad().size <= 24 for one in (loader, other) for batch in one)


@pytest.mark.parametrize(
    "sampler",
    [
        Balanced(num_samples=2000),
        Balanced("id", 500),
        PK(k=2),
        PK(p=4, k=3, num_samples=1000),
        PK("id", k=2, num_samples=9),
    ],
)
def test_a_short_epoch_needs_no_arrangement_of_its_own(large, arranged, monkeypatch, sampler):
    def epochs():
        return [np.hstack(list(all_rows(sampler.order(large, 0, epoch)))).tolist() for epoch in range(2)]

    walked, by_walking = [], members._Shuffled._chunks
    with monkeypatch.context() as patch:
        patch.setattr(
            members._Shuffled, "_chunks", lambda *given: (walked.append(1) or one for one in by_walking(*given))
        )
        short = epochs()
    assert len(arranged) <= 1 and len(walked) <= 4
    monkeypatch.setattr(members, "_SHORT_EPOCH", ROWS)
    assert short == epochs()


def test_a_chain_s_short_epoch_reads_no_whole_column(large, monkeypatch):
    monkeypatch.delattr(FileColumn, "chunks")
    loader = rf.Loader([large, large], 32, sampler=Mix([1, 1], num_samples=100).then(Buckets("seconds")))
    assert [len(ids(loader)) for _ in range(2)] == [100, 100]


def test_a_subset_s_short_epoch_copies_no_rows(large):
    chain = Subset(np.arange(ROWS), shuffle=True, num_samples=10).then(Random())
    assert peak_bytes(lambda: [all_rows(chain.order(large, 0, epoch)) for epoch in range(2)]) < ROWS // 10


def test_lazy_orders_share_one_arrangement(large, arranged):
    samplers = Balanced(lazy=True), PK(p=8, k=4, lazy=True), Buckets("seconds", lazy=True)
    batches = [first_batch(large, one, epoch, seed=seed) for one in samplers for seed in (0, 1) for epoch in (0, 9)]
    assert len(arranged) == 2 and len(set(map(frozenset, batches))) == 12


def test_lazy_classes_give_each_row_once_before_any_again(large):
    view = large[:3000]
    labels = view.take(np.arange(3000))["label"]
    for sampler in Balanced(lazy=True), PK(k=100, lazy=True):
        counts = np.bincount(all_rows(sampler.order(view, 0, 1)), minlength=3000)
        of_classes = [counts[labels == label] for label in set(labels)]
        assert max(map(np.ptp, of_classes)) == 1 and np.ptp(list(map(sum, of_classes))) <= 1
    for rows in all_rows(PK(p=5, k=3, lazy=True).order(view, 0, 1)):
        assert list(collections.Counter(labels[rows]).values()) == [3] * 5


@pytest.mark.parametrize("lazy", [False, True])
def test_buckets_of_a_number(large, lazy):
    loader = rf.Loader(large[:4000], sampler=Buckets("seconds", max_tokens=100.5, lazy=lazy))
    first, second = list(loader), list(loader)
    padded = [len(batch["id"]) * batch["seconds"].max() for batch in first]
    assert sorted(ids(first)) == sorted(ids(second)) == list(range(4000)) and 100 < max(padded) <= 100.5001
    assert sum(batch["seconds"].sum() for batch in first) > 0.95 * sum(padded)
    assert len({frozenset(b["id"]) for b in first} & {frozenset(b["id"]) for b in second}) < len(first) / 4
    cut = rf.Loader(large[:4000], sampler=Buckets("seconds", max_tokens=100.5, lazy=lazy), num_samples=500)
    assert ids(cut) == ids(batch for n, batch in enumerate(first[:200]) if len(ids(first[: n + 1])) <= 500)
    dropping = rf.Loader(large[:100], 16, sampler=Buckets("seconds", lazy=lazy), drop_last=True)
    epochs = [set(ids(dropping)) for _ in range(4)]
    assert list(map(len, epochs)) == [96] * 4 and len(set.union(*epochs)) == 100


@pytest.mark.parametrize("field", ["whole", "wide", "half", "meta.length"])
def test_any_indexed_number_is_a_length(path, field):
    lengths = [3, None, 1, 3, 0, 1]
    records = ((n, length, length, length, {"length": length}) for n, length in enumerate(lengths))
    schema = {"id": "int8", "whole": "int8?", "wide": "uint64?", "half": "float16?", "meta": "msgpack"}
    rf.write(path, records, schema, index=[field])
    loader = rf.Loader(rf.open(path), sampler=Buckets(field, max_tokens=4.5, shuffle=False))
    assert [batch["id"].tolist() for batch in loader] == [[1, 4, 2, 5], [0], [3]]


@pytest.mark.parametrize("value", [-1.5, math.nan, math.inf, 11.0])
def test_a_number_that_is_no_length_is_refused_every_time(path, cache_everything, value):
    rf.write(path, [{"x": one} for one in (1.0, 2.0, value)])
    for _ in range(2):
        with pytest.raises(rf.errors.ArgumentError, match=rf"row 2 has (a length of 11|{value}) in field 'x'.*where"):
            rf.Loader(rf.open(path), sampler=Buckets("x", max_tokens=10))
    assert len(rf.Loader(rf.open(path).where("x BETWEEN 0 AND 10"), sampler=Buckets("x", max_tokens=10))) == 1


@pytest.mark.parametrize("budget", [0.0, -0.5, math.nan, math.inf, 1e30, "9", True])
def test_a_budget_is_a_positive_number(budget):
    with pytest.raises(rf.Error, match="max_tokens must be"):
        Buckets("x", max_tokens=budget)


def test_lazy_is_named_only_when_it_is_on():
    assert repr(Balanced(lazy=False)) == "Balanced(field='label', num_samples=None)"
    assert describe_sampler(Balanced()) == [{"sampler": "Balanced", "field": "label", "num_samples": None}]
    assert repr(Buckets("x", max_tokens=9.0)) == repr(Buckets("x", max_tokens=9))
    for sampler in Balanced(lazy=True), PK(k=2, lazy=True), Buckets("x", max_tokens=np.float32(2.5), lazy=True):
        again = make_sampler(json.loads(json.dumps(describe_sampler(sampler))))
        assert repr(again) == repr(sampler) and repr(sampler).endswith(", lazy=True)")
    loader = rf.Loader(dataset(41), 4, sampler=Balanced(lazy=True))
    assert [row["row_id"] for row in loader.explain(2)] == ids(loader)[8:12]
    with pytest.raises(rf.Error, match="another order"):
        rf.Loader(dataset(41), 4, sampler=Balanced()).load_state_dict(loader.state_dict())


def test_a_user_s_batches_go_through_a_chain():
    rows = ids(rf.Loader(dataset(41), sampler=Balanced(num_samples=20).then(Pairs()), num_samples=99))
    assert sorted(rows) == sorted(ids(rf.Loader(dataset(41), 99, sampler=Balanced(num_samples=20))))


@pytest.mark.parametrize("huge", [10**10, 2**63 - 1])
def test_huge_arguments_work(huge):
    data = dataset(41)
    for make in (
        lambda size: {"sampler": Blocks(streams=size)},
        lambda size: {"sampler": Blocks(size, window=size)},
        lambda size: {"sampler": Buckets("tokens"), "batch_size": size},
        lambda size: {"sampler": Buckets("tokens", max_tokens=size), "batch_size": None},
        lambda size: {"shuffle": True, "batch_size": size, "num_samples": size},
        lambda size: {"shuffle": True, "num_shards": size, "shard_id": 7},
    ):
        assert ids(rf.Loader(data, **{"batch_size": 4} | make(huge))) == ids(
            rf.Loader(data, **{"batch_size": 4} | make(999))
        )
    for sampler in Balanced(num_samples=huge), PK(k=huge // 3), PK(p=2, k=2), Mix([1], within=Blocks(streams=huge)):
        assert len(rf.Loader(data, 4, sampler=sampler, num_samples=huge).peek()["id"]) == 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sampler": PK(k=2**62)}, "k=4611686018427387904 rows of each of 3 classes"),
        ({"sampler": PK(p=2, k=10**10), "batch_size": None}, r"PK\(p=2, k=10000000000\) gives batches"),
        ({"sampler": Random(True, 10**11), "batch_size": 10**10}, "batch_size=10000000000 gives batches"),
        ({"sampler": Random(True, 2**63 - 1), "num_shards": 10, "shard_id": 0}, "positions beyond"),
        ({"sampler": Random(True, 2**62).then(Balanced())}, "lower num_samples"),
        ({"sampler": Random(True, 2**62).then(Blocks())}, "lower num_samples"),
        ({"sampler": Mix([1], 2**62, by="tokens")}, "epoch 2 of"),
        ({"shuffle": True, "num_shards": 10**10, "shard_id": 0}, "too many to explain"),
    ],
)
def test_huge_arguments_that_cannot_work_are_refused(options, cause):
    with pytest.raises(rf.errors.ArgumentError, match=cause):
        rf.Loader(dataset(41), **{"batch_size": 4} | options).explain(0, epoch=2)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Balanced("id"),
        lambda: Buckets("id"),
        lambda: Weighted("id", replacement=False),
        lambda: Mix([1], within=Balanced("id")),
        lambda: Random().then(PK("id", p=2, k=2, lazy=True)),
        lambda: Random().then(Buckets("id", lazy=True)),
        lambda: Random().then(Weighted("id")),
        lambda: Random().then(Blocks()),
    ],
)
def test_past_epochs_are_unmapped_without_the_garbage_collector(make, path, cache_everything, monkeypatch):
    mapped, map_file = weakref.WeakSet(), ArrayFile.__init__
    monkeypatch.setattr(ArrayFile, "__init__", lambda file, *given: (map_file(file, *given), mapped.add(file))[0])
    rf.write(path, [{"id": number} for number in range(40)])
    loader, counts = rf.Loader([rf.open(path)], 4, sampler=make()), []
    gc.disable()
    try:
        for _ in range(6):
            assert list(loader)
            counts.append(len(mapped))
    finally:
        gc.enable()
    assert 0 < counts[-1] == counts[-2] == counts[-3]


@pytest.mark.parametrize("kind", ["float32", "float16", "bfloat16"])
def test_a_row_that_was_written_as_the_budget_fits_it(path, kind):
    rf.write(path, list(enumerate([30.2, 10.0, 30.2, 10.0, 31.0])), {"id": "int64", "seconds": kind})
    ds, sampler = rf.open(path), Buckets("seconds", max_tokens=30.2, shuffle=False)
    assert [batch["id"].tolist() for batch in rf.Loader(ds[:4], sampler=sampler)] == [[1, 3], [0], [2]]
    with pytest.raises(rf.errors.ArgumentError, match="row 4 has a length of 31"):
        rf.Loader(ds, sampler=sampler)
