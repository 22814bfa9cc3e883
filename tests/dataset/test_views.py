import pickle
import shutil

import numpy as np
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st
from support import ids

import recordfmt as rf
from recordfmt.format.order import permutation


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return support.write(tmp_path_factory.mktemp("views"), 40, shard_rows=9)


@given(st.data())
def test_views_compose_like_lists(stored, data):
    view, model = rf.open(stored), list(range(40))
    for kind in data.draw(st.lists(st.sampled_from(["slice", "subset", "shuffle", "shard", "pickle"]), max_size=5)):
        if kind == "slice":
            key = data.draw(st.slices(len(model) + 2))
            view, model = view[key], model[key]
        elif kind == "subset" and model:
            rows = data.draw(st.lists(st.integers(-len(model), len(model) - 1)))
            view, model = view.subset(rows), [model[row] for row in rows]
        elif kind == "shuffle":
            order = permutation(len(model), 5, 2)
            view, model = view.shuffle(seed=5, epoch=2), [model[order.one(at)] for at in range(len(model))]
        elif kind == "shard":
            count = data.draw(st.integers(1, 50))
            number = data.draw(st.integers(0, count - 1))
            view, model = view.shard(count, number), model[number::count]
        elif kind == "pickle":
            view = pickle.loads(pickle.dumps(view))
    assert len(view) == len(model)
    assert ids(view) == view.select("id").take(range(len(model)))["id"].tolist() == model
    with pytest.raises(IndexError):
        view.take([len(model)])


@pytest.mark.parametrize("count", [1, 3, 8, 41])
def test_partitions_hold_each_row_once(stored, count):
    parts = [ids(rf.open(stored, num_shards=count, shard_id=number)) for number in range(count)]
    assert parts == [list(range(number, 40, count)) for number in range(count)]


@pytest.mark.parametrize(("count", "number"), [(0, 0), (2, 2), (2, -1), (1, 1), (2.0, 0)])
def test_impossible_partitions(stored, count, number):
    with pytest.raises(rf.Error, match="num_shards|shard_id"):
        rf.open(stored, num_shards=count, shard_id=number)


def test_select(stored):
    view = rf.open(stored, columns=["note", "id"])[1:]
    assert list(view[0].items()) == [("note", "note 1"), ("id", 1)]
    assert list(view.schema) == list(view.take([0])) == ["note", "id"]
    with pytest.raises(rf.SchemaError, match="no field 'blob'; choose from 'note', 'id'"):
        view.select(["blob"])


def test_a_subset_keeps_its_own_rows(stored):
    rows = np.array([3, 4])
    view = rf.open(stored).subset(rows)
    rows[0] = 9
    assert ids(view) == [3, 4]
    with pytest.raises(IndexError, match="row 40"):
        rf.open(stored).subset([1, 40])


def test_a_view_may_be_shuffled_again_every_epoch(stored):
    view = rf.open(stored)
    for epoch in range(1500):
        view = view.shuffle(0, epoch)
    assert sorted(pickle.loads(pickle.dumps(view)).take(range(40))["id"]) == list(range(40))


@pytest.mark.parametrize("key", [slice(1.5, None), slice(None, None, 0)])
def test_impossible_slices(stored, key):
    with pytest.raises(rf.Error, match="slice"):
        rf.open(stored)[key]


def test_slices_of_slices_stay_flat(stored):
    view = rf.open(stored)
    for _ in range(5000):
        view = view[::-1]
    assert ids(view[:: 10**30]) == view[:: 10**30].take([0])["id"].tolist() == [0]


def test_repr_is_the_same_in_another_process_and_at_another_path(stored, tmp_path):
    copy = shutil.copytree(stored, tmp_path / "copy")
    view = rf.open(stored).shuffle(1).subset([1, 2])[1:]
    assert support.run("print(rf.open(sys.argv[1]).shuffle(1).subset([1, 2])[1:])", copy) == f"{view}\n"
    assert repr(view) != repr(rf.open(stored).shuffle(1).subset([1, 3])[1:])
    assert repr(view) != repr(rf.open(support.write(tmp_path / "other", range(1, 41))).shuffle(1).subset([1, 2])[1:])


@pytest.mark.once
def test_a_shuffle_of_ten_billion_rows_needs_no_memory(path):
    with rf.Writer(path, {"n": "int32"}, index=[]) as writer:
        writer.write_batch({"n": np.arange(1_000_000)})
    code = """
        view = rf.open([sys.argv[1]] * 10_000).shuffle(seed=1).shard(1000, 7)
        print(len(view), *view[:3].take(range(3))["n"], support.peak_memory() < 200 << 20)
    """
    expected = [permutation(10**10, 1, 0).one(7 + 1000 * at) % 1_000_000 for at in range(3)]
    assert support.run(code, path).split() == [str(item) for item in (10**7, *expected, True)]
