"""How an epoch is shared among ranks."""

import collections
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.epochs import (
    DRAWING,
    PERMUTING,
    PERMUTING_BATCHES,
    augment,
    dataset,
    ids,
    lengths,
    loaders,
    plain,
    remainders,
)

import recordfmt as rf
from recordfmt.samplers import PK, Random, Sampler

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore:an epoch of these")]


@pytest.mark.parametrize(
    ("ranks", "remainder", "table"),
    [
        (3, "repeat", "0369 1470 2581"),
        (4, "repeat", "048 159 260 371"),
        (4, "mask", "048 159 26 37"),
        (4, "uneven", "048 159 26 37"),
        (4, "drop", "04 15 26 37"),
    ],
)
def test_ten_unshuffled_rows(ranks, remainder, table):
    shares = map(ids, loaders(dataset(10), ranks, 2, remainder=remainder))
    assert " ".join("".join(map(str, share)) for share in shares) == table


@settings(max_examples=300)
@given(lengths, st.integers(1, 9), st.integers(2, 6), st.integers(0, 2), st.sampled_from(PERMUTING + PERMUTING_BATCHES))
def test_with_a_mask_every_row_counts_once_in_equal_steps(length, ranks, size, workers, sampler):
    group = loaders(dataset(length), ranks, size, sampler=sampler(length), remainder="mask", workers=workers)
    for _ in range(2):
        shares = [list(loader) for loader in group]
        assert sorted(n for share in shares for n in ids(share)) == list(range(length))
        assert {len(share) for share in shares} == {len(group[0])}
        assert all(batch["_valid"].dtype == bool for share in shares for batch in share)


@settings(max_examples=300)
@given(lengths, st.integers(1, 9), st.integers(1, 6), remainders, st.booleans(), st.sampled_from(PERMUTING + DRAWING))
def test_each_rank_strides_one_global_order(length, ranks, size, remainder, drop_last, sampler):
    order = ids(rf.Loader(dataset(length), 100, sampler=sampler(length), seed=3))
    options = {"sampler": sampler(length), "seed": 3, "remainder": remainder, "drop_last": drop_last}
    total = {"drop": len(order) // ranks * ranks, "uneven": len(order)}.get(remainder, -(-len(order) // ranks) * ranks)
    for rank, loader in enumerate(loaders(dataset(length), ranks, size, **options)):
        own = (order * ranks)[rank:total:ranks]
        expected = [own[at : at + size] for at in range(0, len(own), size) if not drop_last or at + size <= len(own)]
        assert len(loader) == len(expected)
        assert [batch["id"].tolist() for batch in loader] == expected
        assert loader.epoch == 1


@given(
    lengths,
    st.integers(1, 5),
    remainders,
    st.booleans(),
    st.sampled_from(PERMUTING_BATCHES),
    st.none() | st.integers(0, 20),
)
def test_len_is_right_for_samplers_that_form_batches(length, ranks, remainder, drop_last, sampler, num_samples):
    options = {"sampler": sampler(length), "remainder": remainder, "drop_last": drop_last, "num_samples": num_samples}
    for loader in loaders(dataset(length), ranks, 3, **options):
        for _ in range(3):
            assert len(loader) == sum(1 for _ in loader)


@given(lengths, st.integers(2, 5), st.integers(1, 4), st.sampled_from(PERMUTING + DRAWING + PERMUTING_BATCHES))
def test_workers_change_no_batch(length, size, workers, sampler):
    view = dataset(length).random_map(augment)
    alone, threaded = (rf.Loader(view, size, sampler=sampler(length), workers=count) for count in (0, workers))
    for _ in range(2):
        assert list(map(plain, alone)) == list(map(plain, threaded))


def test_ranks_and_batch_sizes_change_no_augmentation():
    view = dataset(24).random_map(augment)
    expected = {record["id"]: record["noise"] for record in view.shuffle(seed=7)}
    for ranks, size in [(1, 5), (3, 2), (8, 1)]:
        batches = [batch for loader in loaders(view, ranks, size, shuffle=True, seed=7) for batch in loader]
        assert {n: x for batch in batches for n, x in zip(batch["id"], batch["noise"], strict=True)} == expected


def test_epochs_differ_and_ranks_draw_from_the_whole_dataset():
    for rank, loader in enumerate(loaders(dataset(3000), 3, 64, shuffle=True)):
        epochs = [ids(loader) for _ in range(3)]
        assert epochs[2] == [record["id"] for record in dataset(3000).shuffle(0, 2).shard(3, rank)]
        assert 250 < len(set(epochs[0]) & set(epochs[1])) < 420  # a third by chance
        assert all(np.bincount(np.array(epoch) // 300).min() > 65 for epoch in epochs)


def test_num_samples_counts_distinct_rows_over_all_ranks():
    rows = [n for loader in loaders(dataset(41), 2, 4, shuffle=True, num_samples=30) for n in ids(loader)]
    assert len(rows) == len(set(rows)) == 30
    assert len(ids(rf.Loader(dataset(5), 4, shuffle=True, num_samples=30))) == 5


@given(st.integers(1, 7), st.integers(1, 3), st.integers(1, 5), remainders)
def test_pk_batches_keep_their_k_rows_on_each_rank(ranks, p, k, remainder):
    batches = [b for loader in loaders(dataset(41), ranks, sampler=PK(p=p, k=k), remainder=remainder) for b in loader]
    assert batches or remainder == "drop"
    for batch in batches:
        assert list(collections.Counter(batch["label"].tolist()).values()) == [k] * p


class Careless(Sampler):
    calls = 0

    def order(self, dataset, seed, epoch):
        self.calls += 1
        return [self.calls]


def test_an_epoch_with_no_batch_says_so():
    with pytest.warns(RuntimeWarning, match="5 rows has no batch; see drop_last"):
        assert list(rf.Loader(dataset(5), 8, drop_last=True)) == []


def test_partitions_made_beforehand_get_their_own_augmentations():
    parts = [dataset(24).random_map(augment).shard(2, rank) for rank in range(2)]
    assert len({x for part in parts for batch in rf.Loader(part, 4, True) for x in batch["noise"]}) == 24
    assert len({record["noise"] for part in parts for record in pickle.loads(pickle.dumps(part.shuffle()))}) == 24


@pytest.mark.parametrize(
    ("view", "options", "cause"),
    [
        (lambda d: d, {"num_shards": 2, "shard_id": 0}, "must choose a remainder"),
        (lambda d: d, {"num_shards": 2, "shuffle": True}, "needs a shard_id"),
        (lambda d: d, {"shard_id": 1}, "shard_id must be below"),
        (lambda d: d.shard(2, 0)[1:].select("id").map(dict), {"num_shards": 2, "shard_id": 0}, "sharded already"),
        (lambda d: [d, d.shard(2, 0)], {"num_shards": 2, "shard_id": 0}, "sharded already"),
        (lambda d: d, {"remainder": "pad"}, "remainder must be one of"),
        (lambda d: d, {"shuffle": True, "sampler": Random()}, "not both"),
        (lambda d: d, {"sampler": [1, 2]}, "derived from Sampler"),
        (lambda d: d, {"batch_size": None}, "needs a batch_size"),
        (lambda d: d, {"batch_size": 0}, "at least 1"),
        (lambda d: d, {"sampler": PK(p=2, k=3)}, r"p \* k = 6 rows, but batch_size is 2"),
        (lambda d: d, {"on_corrupt": "ignore"}, "on_corrupt"),
        (lambda d: d, {"shuffle": "False"}, "True or False"),
        (lambda d: d, {"batch_size": 2**63}, r"below 2\^63"),
        (lambda d: d, {"sampler": Careless()}, "two orders for one seed"),
        (lambda d: "train", {}, "rf.open"),
        (lambda d: [d, d.select("id")], {}, "'label' is int8 in dataset 0 and missing in dataset 1"),
    ],
)
def test_mistakes_show_at_once(view, options, cause):
    with pytest.raises(rf.Error, match=cause):
        rf.Loader(view(dataset(8)), **{"batch_size": 2} | options)
