"""`split(by=)` and `windows` with many groups, in many chunks, against the plain loops of the spec."""

import itertools
import pickle
import shutil

import numpy as np
import pytest
from support.memory import peak_bytes

import recordfmt as rf
from recordfmt.dataset import group_split
from recordfmt.dataset.dataset import plan_of
from recordfmt.dataset.plan import window_runs
from recordfmt.format.order import apportion, permutation

pytestmark = pytest.mark.once


def ids(view):
    return [row["id"] for row in view]


def write(path, groups):
    with rf.Writer(path, {"id": "int64", "group": "int64"}) as writer:
        writer.write_batch({"id": np.arange(len(groups)), "group": groups})
    return rf.open(path)


@pytest.fixture(params=["in memory", "cached"])
def ds(request, path, monkeypatch):
    if request.param == "cached":
        request.getfixturevalue("cache_everything")
    monkeypatch.setattr(group_split, "_CHUNK", 7)
    monkeypatch.setattr(window_runs, "_CHUNK_ROWS", 7)
    rng = np.random.default_rng(0)
    whole = write(path, np.repeat(rng.integers(0, 25, 30), rng.integers(1, 7, 30)))
    return rf.delete(whole.subset([0, 14, 50]))


def split_model(rows, shares, seed, shuffle):
    groups = list(dict.fromkeys(row["group"] for row in rows))
    if shuffle:
        groups = [sorted(groups)[at] for at in permutation(len(groups), seed, 0, "split").many(np.arange(len(groups)))]
    before = [sum(row["group"] in groups[:end] for row in rows) for end in range(len(groups) + 1)]
    start = 0
    for number, target in enumerate(itertools.accumulate(apportion(len(rows), shares))):
        end = start
        if shares[number] and groups:
            end = min(range(len(before)), key=lambda end: abs(before[end] - target))
            end = min(max(end, start + 1), len(groups) - sum(map(bool, shares[number + 1 :])))
        yield [row["id"] for row in rows if row["group"] in groups[start:end]]
        start = end


def test_split_follows_the_spec(ds):
    all_shares = [[0.5, 0.5], [0, 0.001, 0.001, 0.998, 0], [0.998, 0, 0.001, 0.001], [0.1] * 10]
    for view, shares, seed in itertools.product([ds, ds.shuffle(1)[9:], ds[:0]], all_shares, [None, 0, 1]):
        parts = view.split(shares, seed or 0, seed is not None, by="group")
        assert list(map(ids, parts)) == list(split_model(list(view), shares, seed, seed is not None))


def test_windows_lie_within_runs(ds):
    views = [ds, ds.where("id % 11 > 0"), ds[:1], ds[:0]]
    for view, (size, stride), by in itertools.product(views, [(1, 1), (2, 3), (4, 1)], [None, "group"]):
        rows = list(view)
        by_run = itertools.groupby(enumerate(rows), lambda pair, by=by: (pair[1]["id"] - pair[0], pair[1].get(by)))
        runs = [[at for at, _ in pairs] for _, pairs in by_run]
        expected = [run[at : at + size] for run in runs for at in range(0, len(run) - size + 1, stride)]
        windows = view.windows(size, stride, by)
        assert [row["id"].tolist() for row in windows] == [[rows[at]["id"] for at in one] for one in expected]
        for wanted in np.arange(len(rows))[::5, None]:
            holders = [number for number, one in enumerate(expected) if wanted[0] in one]
            assert plan_of(windows).rows_of(wanted).tolist() == holders


def test_many_groups_are_in_no_private_memory_and_no_pickle(path, cache_dir):
    length = 200_000
    ds = write(path, np.arange(length) // 2)
    windows, (train, test) = ds.windows(2, by="group"), ds.split([0.9, 0.1], by="group")
    assert (len(windows), len(train), len(test)) == (length // 2, 180_000, 20_000)
    assert plan_of(test).identity() == plan_of(ds.subset(test.row_ids())).identity()
    assert peak_bytes(lambda: (ds.windows(2, by="group"), ds.split([0.9, 0.1], by="group"))) < 2 * length
    pickled, excerpt = pickle.dumps(windows), pickle.dumps(plan_of(windows).excerpt(np.arange(700, 800)))
    assert max(len(pickled), len(excerpt)) < 5000
    assert len(pickle.dumps(train)) < length / 4

    shutil.rmtree(cache_dir)  # as on another machine
    assert rf.Dataset(pickle.loads(excerpt))[750]["id"].tolist() == [1500, 1501]
    assert not cache_dir.exists()
    assert pickle.loads(pickled)[-1]["id"].tolist() == [length - 2, length - 1]
