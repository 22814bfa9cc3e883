"""`lookup`: the one row that has each key, in the order of the keys."""

import json
import math
import pickle

import numpy as np
import pytest
import support
from support import edits, ids

import recordfmt as rf
from recordfmt.dataset.dataset import plan_of
from recordfmt.dataset.description import describe_view, make_view
from recordfmt.dataset.plan.replay import replayed
from recordfmt.errors import ArgumentError, ArgumentTypeError

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("error")]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return rf.open(support.write(tmp_path_factory.mktemp("data"), 60, shard_rows=20, index=["id", "note", "tokens"]))


@pytest.mark.parametrize(
    "form", [list, tuple, iter, np.array, np.uint8, np.float32, lambda keys: dict.fromkeys(keys).keys()]
)
def test_rows_come_in_the_order_of_the_keys(dataset, form):
    assert ids(dataset.lookup(id=form([41, 3, 59, 20]))) == [41, 3, 59, 20]
    assert ids(dataset.lookup(id=form([41]))) == [41]
    assert ids(dataset.lookup(id=form([]))) == []


def test_one_key_needs_no_list(dataset):
    assert ids(dataset.lookup(id=7)) == ids(dataset.lookup(id=np.int16(7))) == ids(dataset.lookup(note="note 7")) == [7]


@pytest.mark.parametrize(
    ("kind", "stored", "keys"),
    [
        ("bool?", [True, None, False], [0, None, True]),
        ("int8", [-128, 0, 127], [127.0, False, -128]),
        ("uint64", [2**64 - 1, 2**63, 5], np.array([5, 2**63, 2**64 - 1], np.uint64)),
        ("uint64?", [2**64 - 1, None, 2**63], [2.0**63, None, 2**64 - 1]),
        ("int64", [2**53 + 1, 2**53, -(2**63)], [-(2**63), 2.0**53, 2**53 + 1]),
        ("float32?", [0.1, None, math.nan], [float("nan"), None, 0.1]),
        ("float16", [-0.0, 0.3, math.inf], [math.inf, 0.3, 0]),
        ("float64", [1.0, 2.0, 3.0], np.array([3, 2, 1])),
        ("string", ["é", "", "a\0b"], ["a\0b", "", "é"]),
        ("string", ["a", "A", "a "], np.array(["a ", "A", "a"])),
        ("bytes", [b"\xff", b"", b"\0"], [b"\0", b"", b"\xff"]),
        ("string[-1]?", [["a", "b"], None, ["c", "c"]], ["c", None, "b"]),
    ],
)
def test_keys_compare_as_in_where(path, kind, stored, keys):
    rf.write(path, [{"key": value} for value in stored], {"key": kind}, index=["key"], shard_rows=2)
    dataset = rf.open(path)
    assert dataset.lookup(key=keys).row_ids().tolist() == [2, 1, 0]
    assert [dataset.lookup(key=key).row_ids().item() for key in keys] == [2, 1, 0]


@pytest.mark.parametrize("form", [list, np.array])
def test_the_errors_name_the_key(dataset, form):
    with pytest.raises(ArgumentError, match="no row has id=99, and 1 more of the 4 keys"):
        dataset.lookup(id=form([1, 99, 2, 70]))
    with pytest.raises(ArgumentError, match="no row has id=99;"):
        dataset.lookup(id=form([99]))
    with pytest.raises(ArgumentError, match="id=5 is repeated, at positions 1 and 3"):
        dataset.lookup(id=form([2, 5, 1, 5, 2]))
    for keys in [3, 4], [4]:
        with pytest.raises(ArgumentError, match=r"2 rows have id=4 \(rows 0, 2\)"):
            dataset.subset([4, 3, 4]).lookup(id=form(keys))


def test_keys_that_are_stored_alike_are_repeated(path):
    rf.write(path, [{"x": 0.1}, {"x": math.nan}], {"x": "float32"}, index=["x"])
    for keys in [0.1, float(np.float32(0.1))], [float("nan"), float("nan")]:
        with pytest.raises(ArgumentError, match="is repeated"):
            rf.open(path).lookup(x=keys)


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({}, ArgumentTypeError, "takes a field"),
        ({"id": {1, 2}}, ArgumentTypeError, "a set"),
        ({"id": [[1], [2]]}, ArgumentTypeError, "flat lists"),
        ({"id": np.zeros((2, 2), int)}, ArgumentTypeError, "flat lists"),
        ({"id": [1, "2"]}, rf.SchemaError, "cannot equal"),
        ({"note": np.arange(2)}, rf.SchemaError, "cannot equal"),
        ({"di": [1, 2]}, rf.SchemaError, "'di'"),
        ({"di": []}, rf.SchemaError, "'di'"),
        ({"id": [1, 2], "note": ["a"]}, ArgumentError, "2 for 'id' and 1 for 'note'"),
        ({"note": [None, "note 1"]}, ArgumentError, r"12 rows have note=None \(rows 0, 5, 10, \.\.\.\)"),
        ({"id": np.array([1, 2**64 - 1], np.uint64)}, ArgumentError, "no row has id=18446744073709551615"),
    ],
)
def test_bad_keys(dataset, keys, error, message):
    with pytest.raises(error, match=message):
        dataset.lookup(**keys)


@pytest.mark.parametrize("form", [list, np.array])
def test_on_views_and_lists_of_datasets(dataset, tmp_path, form):
    other = support.write(tmp_path / "other", range(100, 103), index=["id"])
    twice = dataset.subset([*range(60), *range(30, 60)])
    for view in dataset.shuffle(1), dataset.where("id < 30").map(dict), twice, dataset[::-1].lookup(id=[2, 29, 11, 0]):
        assert ids(view.lookup(id=form([29, 0, 11]))) == [29, 0, 11]
    assert ids(dataset.select("note").lookup(id=form([]))) == []
    with pytest.raises(ArgumentError, match="no row has id=3"):
        dataset[10:].lookup(id=form([11, 3]))
    joined = rf.open([other, str(plan_of(dataset).properties.snapshots[0])])
    assert ids(joined.lookup(id=form([5, 102, 40]))) == [5, 102, 40]
    assert ids(joined.lookup(_row_id=form([59, 3]))) == [59, 3]
    with pytest.raises(ArgumentError, match="2 rows have _row_id=2"):
        joined.lookup(_row_id=form([59, 2]))


def test_compound_keys_and_paths(path):
    rows = [
        {"a": n // 3, "b": "xyz"[n % 3], "meta": {"key": key}}
        for n, key in enumerate([7, "7", 2.5, [8, 9], None, b"7"])
    ]
    rf.write(path, rows, index=["a", "b", "meta.key"], shard_rows=4)
    dataset = rf.open(path)
    assert dataset.lookup(a=np.array([1, 0, 1]), b=["x", "y", "z"]).row_ids().tolist() == [3, 1, 5]
    assert dataset.lookup(a=1, b="y").row_ids().tolist() == [4]
    with pytest.raises(ArgumentError, match="no row has a=2, b='x'"):
        dataset.lookup(a=[0, 2], b=["x", "x"])
    assert dataset.lookup(**{"meta.key": [b"7", 9, "7", 2.5, 8, 7.0]}).row_ids().tolist() == [5, 3, 1, 2, 3, 0]
    assert dataset.lookup(**{"meta.key": [None, 7]}).row_ids().tolist() == [4, 0]
    assert dataset.lookup(**{"meta.key": [9, 7], "a": [1, 0]}).row_ids().tolist() == [3, 0]


def test_a_window_has_the_key_that_all_its_rows_have(path):
    rf.write(path, [{"series": n // 2} for n in range(6)], index=["series"])
    assert rf.open(path).windows(2).lookup(series=np.array([2, 1])).take([0, 1])["series"].tolist() == [[2, 2], [1, 1]]


def test_on_edited_data(path):
    edits.edited(path)
    dataset = rf.open(path)
    for keys in {"id": [44, 0, 11]}, {"_row_id": np.array([44, 0, 11])}, {"id": np.array([44, 0, 11])}:
        assert dataset.lookup(**keys).row_ids().tolist() == [44, 0, 11]
    dataset = rf.update(dataset.lookup(id=[12, 1]), {"remark": ["b", "a"]})
    assert dataset.lookup(remark=["a", "note 41", "b"]).row_ids().tolist() == [1, 41, 12]
    for keys in {"id": [0, 3]}, {"remark": ["a", "note 12"]}:
        with pytest.raises(ArgumentError, match="no row has"):
            dataset.lookup(**keys)


def test_a_field_with_no_index_is_scanned(path):
    dataset = rf.open(support.write(path, 9, shard_rows=4, index=["id"]))
    with pytest.warns(RuntimeWarning, match="recordfmt reindex") as caught:
        assert ids(dataset.lookup(note=["note 8", "note 1"])) == [8, 1]
    assert len(caught) == 1


@pytest.mark.parametrize("form", [list, np.array])
def test_it_is_pickled_described_and_replayed_with_its_own_keys(path, form):
    keys = form([8, 2, 5])
    view = rf.open(support.write(path, 9, index=["id"])).lookup(id=keys)
    keys[0] = 0
    plan = plan_of(pickle.loads(pickle.dumps(view)))
    later = plan_of(rf.delete(rf.open(path)[:2]))
    assert ids(rf.Dataset(plan)) == ids(rf.Dataset(replayed(plan, iter([later])))) == [8, 2, 5]
    described = json.loads(json.dumps(describe_view(plan)))
    assert described["views"] == [{"view": "lookup", "keys": {"id": [8, 2, 5]}}]
    assert ids(make_view(described, iter(later.properties.snapshots))) == [8, 2, 5]


def test_many_keys(path, cache_everything):
    numbers = np.random.default_rng(0).permutation(3000)
    with rf.Writer(path, {"id": "int32", "name": "string"}, index=["id", "name"], shard_rows=700) as writer:
        writer.write_batch({"id": numbers, "name": [f"n{number}" for number in numbers]})
    dataset, keys = rf.open(path), numbers[::-1] + 0
    expected = list(range(2999, -1, -1))
    assert dataset.lookup(id=keys).row_ids().tolist() == expected
    assert dataset.lookup(name=[f"n{key}" for key in keys]).row_ids().tolist() == expected
