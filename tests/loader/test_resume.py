import itertools
import json
import pickle
import shutil
import warnings

import numpy as np
import pytest
import support
from hypothesis import given, settings
from hypothesis import strategies as st
from support.epochs import (
    DRAWING,
    PERMUTING,
    PERMUTING_BATCHES,
    Pairs,
    augment,
    dataset,
    ids,
    lengths,
    loaders,
    plain,
    remainders,
    stored,
)

import recordfmt as rf
from recordfmt.samplers import Sampler, Subset, Weighted

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("ignore:an epoch of these")]


def through_json(state):
    return json.loads(json.dumps(state))


def run(loader, steps, until_epoch=3):
    """Up to `steps` batches, over as many epochs as that takes."""
    passes = itertools.chain.from_iterable(iter(lambda: loader if loader.epoch < until_epoch else None, None))
    return list(map(plain, itertools.islice(passes, steps)))


@settings(max_examples=300)
@given(
    st.data(),
    lengths,
    st.integers(1, 5),
    st.integers(2, 5),
    remainders,
    st.booleans(),
    st.sampled_from(PERMUTING + DRAWING + PERMUTING_BATCHES),
)
def test_stopping_twice_equals_the_unbroken_run(data, length, ranks, size, remainder, drop_last, sampler):
    options = {"num_shards": ranks, "shard_id": data.draw(st.integers(0, ranks - 1)), "remainder": remainder}

    def new(workers):
        view = dataset(length).random_map(augment)
        return rf.Loader(view, size, sampler=sampler(length), seed=5, drop_last=drop_last, workers=workers, **options)

    loader, delivered = new(0), []
    unbroken, edges = run(new(0), None), st.sampled_from([0, 1, len(loader)])
    for _ in range(2):
        delivered += run(loader, data.draw(edges | st.integers(0, len(loader) + 2)))
        state, loader = through_json(loader.state_dict()), new(data.draw(st.integers(0, 2)))
        loader.load_state_dict(state)
        assert loader.state_dict() == state
    assert delivered + run(loader, None) == unbroken


@given(lengths, st.integers(1, 6), st.integers(2, 4), remainders, st.sampled_from(PERMUTING + PERMUTING_BATCHES))
def test_the_state_is_equal_on_all_ranks_after_equal_steps(length, ranks, size, remainder, sampler):
    group = loaders(dataset(length), ranks, size, sampler=sampler(length), remainder=remainder)
    for _ in zip(*group, strict=False):
        assert all(loader.state_dict() == group[0].state_dict() for loader in group)


@settings(max_examples=100)
@given(st.integers(0, 4), st.integers(1, 7), st.sampled_from(["repeat", "mask", "uneven"]), st.sampled_from(PERMUTING))
def test_8_ranks_resume_as_3_with_exactly_the_unseen_rows(steps, size, remainder, sampler):
    def group(ranks, size):
        return loaders(dataset(101), ranks, size, sampler=sampler(101), remainder=remainder)

    eight, three = group(8, 3), group(3, size)
    seen = [n for loader in eight for n in ids(itertools.islice(loader, steps))]
    for loader in three:
        loader.load_state_dict(through_json(eight[7].state_dict()))
    rest = [n for loader in three for n in ids(loader)]
    assert sorted(seen + list(set(rest))) == list(range(101))
    assert len(rest) - len(set(rest)) == (-(101 - len(seen)) % 3 if remainder == "repeat" else 0)
    assert {n for loader in three for n in ids(loader)} == set(range(101))


def test_the_same_data_at_a_new_path_resumes(tmp_path):
    loader = rf.Loader(dataset(24).where("id > 3"), 4, shuffle=True)
    batches = iter(loader)
    next(batches)
    moved = rf.Loader(rf.open(shutil.copytree(stored(24), tmp_path / "moved")).where("id > 3"), 4, shuffle=True)
    moved.load_state_dict(loader.state_dict())
    assert (len(moved), ids(moved)) == (5, ids(batches))
    assert len(json.dumps(loader.state_dict())) < 250


class Offset(Sampler):
    def __init__(self, by):
        self.by = by

    def order(self, dataset, seed, epoch):
        return np.roll(np.arange(len(dataset)), self.by)


def test_a_state_from_anything_else_is_refused(tmp_path):
    a, b = (rf.open(support.write(tmp_path / str(first), range(first, first + 8))) for first in (0, 1))
    for one, other, cause in [
        (rf.Loader(a, 2), rf.Loader(b, 2), "other data"),
        (rf.Loader(a[:4], 2), rf.Loader(a[4:], 2), "other data"),
        (rf.Loader(a.shuffle(0), 2), rf.Loader(a.shuffle(1), 2), "other data"),
        (rf.Loader(a, 2, shuffle=True), rf.Loader(a, 2, shuffle=True, seed=1), "seed=0"),
        (rf.Loader(a, 2), rf.Loader(a, 2, shuffle=True), "another order"),
        (rf.Loader(a, 2), rf.Loader(a, 2, num_samples=4), "another order"),
        (rf.Loader(a, 2, sampler=Weighted([1] * 8)), rf.Loader(a, 2, sampler=Weighted([1] * 7 + [1.001])), "another"),
        (rf.Loader(a, 2, sampler=Offset(1)), rf.Loader(a, 2, sampler=Offset(2)), "another order"),
    ]:
        with pytest.raises(rf.Error, match=cause):
            other.load_state_dict(one.state_dict())
    loader = rf.Loader(a, 2)
    state = loader.state_dict()
    for bad in (
        None,
        {},
        state | {"cursor": -1},
        state | {"cursor": 8},
        state | {"epoch": "1"},
        state | {"version": 2},
    ):
        with pytest.raises(rf.Error, match="state"):
            loader.load_state_dict(bad)


def test_a_caller_that_prefetches_says_what_it_consumed():
    loader, other = (rf.Loader(dataset(13), 3, shuffle=True) for _ in range(2))
    for epoch in range(2):
        batches = list(loader)
        for consumed in range(5):
            other.load_state_dict(loader.state_dict(batches=consumed))
            assert (other.epoch, ids(other)) == (epoch, ids(batches[consumed:]))
        assert loader.state_dict(batches=5) == loader.state_dict() == other.state_dict()
    with pytest.raises(rf.Error, match="delivered 5, not 6"):
        loader.state_dict(batches=6)


def test_epochs_advance_with_the_last_batch_and_not_before():
    loader = rf.Loader(dataset(8), 4, shuffle=True)
    first = [record["id"] for record in dataset(8).shuffle(0, 0)]
    assert ids([loader.peek()]) == ids([next(iter(loader))]) == first[:4]
    assert (loader.epoch, ids(itertools.islice(loader, 2)), loader.epoch) == (0, first, 1)
    assert ids(loader) == [record["id"] for record in dataset(8).shuffle(0, 1)]
    loader.set_epoch(0)
    assert ids(pickle.loads(pickle.dumps(loader))) == ids(loader) == first


def test_set_epoch_keeps_a_restored_place_only_in_its_epoch():
    loader = rf.Loader(dataset(8), 2)
    next(iter(loader))
    state = loader.state_dict()
    for epoch, left in [(0, 6), (1, 8)]:
        loader.load_state_dict(state)
        loader.set_epoch(epoch)
        assert ids([loader.peek()]) == [8 - left, 9 - left]
        assert (len(loader), len(ids(loader)), len(ids(loader))) == (4, left, 8)


def test_repeating_the_epoch_that_a_state_had_finished_warns():
    loader = rf.Loader(dataset(8), 4)
    list(loader)
    loader.load_state_dict(loader.state_dict())
    with pytest.warns(RuntimeWarning, match="had finished epoch 0"):
        loader.set_epoch(0)


def test_a_pass_from_before_set_epoch_moves_nothing():
    loader = rf.Loader(dataset(8), 4)
    batches = iter(loader)
    loader.set_epoch(7)
    assert (ids(batches), loader.epoch, loader.state_dict()["cursor"]) == (list(range(8)), 7, 0)


def test_restarting_again_and_again_warns():
    loader = rf.Loader(dataset(8), 2, shuffle=True)
    for epoch in range(5):
        loader.set_epoch(epoch)
        next(iter(loader))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(9):
            next(iter(loader))
    (warning,) = caught
    assert "num_samples" in str(warning.message) and "set_epoch" in str(warning.message)


def test_a_sampler_s_row_out_of_range_is_an_error():
    class Lazy(Sampler):
        def order(self, dataset, seed, epoch):
            return range(1, len(dataset) + 1)

    for sampler in (
        Subset([1, 12]),
        Subset([-1]),
        Lazy(),
        Subset([0, 1]).then(Subset([2])),
        Subset([10]).then(Pairs()),
    ):
        with pytest.raises(IndexError, match="out of range"):
            list(rf.Loader(dataset(10), 2, sampler=sampler))
