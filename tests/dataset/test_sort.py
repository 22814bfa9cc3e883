"""`Dataset.sort`, against Python's `sorted`."""

import math
import pickle
import shutil

import numpy as np
import pytest
from support import flip
from support.memory import peak_bytes

import recordfmt as rf
from recordfmt.dataset import sorting
from recordfmt.dataset.dataset import plan_of
from recordfmt.dataset.plan.concat import Concat
from recordfmt.index import stable_sort

pytestmark = pytest.mark.once

ROWS = 90
CHOICES = {
    "flag": ("bool?", [True, False, None]),
    "signed": ("int64?", [-(2**63), -1, 0, 2**63 - 2, 2**63 - 1, None]),
    "unsigned": ("uint64?", [0, 2**63, 2**64 - 2, 2**64 - 1, None]),
    "half": ("float16", [-2.0, -0.0, 0.0, 0.5, math.nan]),
    "score": ("float64?", [-math.inf, -0.0, 0.0, 5e-324, 1.0, 1 + 2**-52, math.inf, math.nan, None]),
    "text": ("string?", ["", "a", "a\0", "ab", "B", "\uffff", "\U00010000", None]),
    "raw": ("bytes", [b"", b"\0", b"\x7f", b"\x80"]),
    "meta": ("msgpack", [{"v": v} for v in (True, 1, 2.0**53, 2**53 + 1, "1", b"1", math.nan, None)]),
    "tokens": ("int16[-1]", [[1], [2, 3], [4, 5, 6]]),
}
DERIVED = {
    "meta.v": lambda row: row["meta"]["v"],
    "len(text)": lambda row: None if row["text"] is None else len(row["text"]),
    "len(tokens)": lambda row: len(row["tokens"]),
    "_row_id": lambda row: row["id"],
}
NAMES = ["flag", "signed", "unsigned", "half", "score", "text", "raw", *DERIVED]


def ids(view):
    return [row["id"] for row in view]


def write(path):
    rng = np.random.default_rng(0)
    rows = [
        {"id": n} | {name: values[rng.integers(len(values))] for name, (_, values) in CHOICES.items()}
        for n in range(ROWS)
    ]
    schema = {"id": "int64"} | {name: kind for name, (kind, _) in CHOICES.items()}
    rf.write(path, rows, schema, index=["id", *NAMES[:8], "tokens"], shard_rows=40)
    return rf.open(path)


@pytest.fixture(scope="module")
def ds(tmp_path_factory):
    return write(tmp_path_factory.mktemp("sort") / "data")


def model(view, name, descending=False):
    """Return the ids of a view's rows in sorted order."""
    pairs = [(DERIVED[name](row) if name in DERIVED else row[name], row["id"]) for row in view]
    ordinary = [(value, n) for value, n in pairs if value is not None and value == value]
    ordinary.sort(
        key=lambda pair: (isinstance(pair[0], str) + 2 * isinstance(pair[0], bytes), pair[0]), reverse=descending
    )
    nans, nulls = [n for value, n in pairs if value != value], [n for value, n in pairs if value is None]
    return [n for _, n in ordinary] + nans + nulls


@pytest.mark.parametrize("name", NAMES)
def test_order_is_stable_with_nan_and_none_last(ds, name):
    for view in ds, ds.shuffle(1)[5:], ds.subset([3, 1, 3]), ds[:0]:
        for descending in False, True:
            assert ids(view.sort(name, descending)) == model(view, name, descending)


@pytest.mark.parametrize("name", ["score", "text", "_row_id"])
def test_order_through_the_cache_and_several_runs(ds, name, cache_everything, monkeypatch):
    monkeypatch.setattr(stable_sort, "LEAST_RUN_ROWS", 16)
    monkeypatch.setattr(sorting, "PIECE_ROWS", 7)
    listed = rf.Dataset(Concat([plan_of(ds[50:]), plan_of(ds)]))
    for view in ds, ds.where(flag=True), ds.where(flag=False), listed:
        for descending in False, True, False:
            assert ids(view.sort(name, descending)) == model(view, name, descending)


def test_later_keys_break_ties(ds):
    rows = sorted(ds, key=lambda row: (len(row["tokens"]), [-byte for byte in row["raw"]] or [1], -row["id"]))
    assert ids(ds.sort(["len(tokens)", "raw", "id"], [False, True, True])) == [row["id"] for row in rows]
    assert ids(ds.sort(("raw", "id"), True)) == model(ds[::-1], "raw", True)


def test_edits_give_another_order_and_identity(path, cache_everything):
    before = write(path).sort("score")
    expected = ids(before)
    rf.update(rf.open(path)[:3], {"score": [-7.0, None, 7.0]})
    updated = rf.open(path)
    edited = rf.delete(updated.sort("score", descending=True)[:4])
    assert ids(updated.sort("score")) == model(updated, "score") != expected == ids(before)
    assert ids(edited) == sorted(model(updated, "score", True)[4:])
    assert ids(edited.sort("score")) == model(edited, "score")
    views = [before, updated.sort("score"), edited.sort("score"), edited.sort("score", True), edited.sort("half")]
    assert len({plan_of(view).identity() for view in views}) == len(views)
    assert plan_of(before).identity().endswith(").sort(by='score', descending=False)")


def test_deleting_the_first_rows_conflicts_with_an_update_of_their_values(path):
    worst = write(path).sort("score")[:5]
    rf.update(worst[:1], {"score": 9.0})
    with pytest.raises(rf.ConflictError, match="score"):
        rf.delete(worst)


def test_other_views_and_loaders_follow_the_order(ds):
    view, order = ds.sort("text", descending=True), model(ds, "text", True)
    assert [view[0]["id"], view[-1]["id"]] == [order[0], order[-1]]
    assert view.row_ids().tolist() == order
    assert ids(view.where("id < 30")) == [n for n in order if n < 30]
    assert view.lengths("tokens").tolist() == [len(ds[n]["tokens"]) for n in order]
    assert [n for batch in rf.Loader(view.select("id"), 7) for n in batch["id"].tolist()] == order
    packed = [token for row in view.pack("tokens", 8) for token in row["tokens"].tolist() if token]
    assert packed == [token for n in order for token in ds[n]["tokens"].tolist()]


def test_windows_run_along_the_sorted_rows(ds):
    def windows(view, **options):
        return [row["id"].tolist() for row in view.select("id").windows(2, **options)]

    kept = ds.where("id % 7 > 0")
    order = model(kept, "raw")
    pairs = [order[at : at + 2] for at in range(len(order) - 1)]
    view = kept.sort("raw")
    assert windows(view) == windows(view.map(dict, ds.schema)) == pairs
    assert windows(view, by="raw") == [[a, b] for a, b in pairs if ds[a]["raw"] == ds[b]["raw"]]
    assert windows(view.where("id % 5 > 0")) == [[a, b] for a, b in pairs if a % 5 and b % 5]
    first, second = view.select("id").windows(2).split([0.5, 0.5], shuffle=False)
    assert [row["id"].tolist() for row in [*first, *second]] == pairs
    with pytest.raises(rf.Error, match="same rows on both sides"):
        view.select("id").windows(2).subset([5, 0, 4, 1]).split([0.5, 0.5], shuffle=False)
    with pytest.raises(rf.Error, match="list of sorted datasets"):
        windows(rf.Dataset(Concat([plan_of(view), plan_of(view)])))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["tokens"], "is a list"),
        (["nothing"], "nothing"),
        ([lambda row: 0], "name of an indexed field"),
        ([[]], "name of an indexed field"),
        ([[2, 0, 1]], "pass it to subset"),
        (["id", "yes"], "descending must be True or False"),
        ([["id", "raw"], [True]], "one for each"),
    ],
)
def test_mistakes(ds, arguments, message):
    with pytest.raises(rf.Error, match=message):
        ds.sort(*arguments)


@pytest.mark.parametrize("name", ["id", "_row_id"])
def test_windows_and_packs_have_no_one_value(ds, name):
    for view in ds.select("id").windows(2), ds.pack("tokens", 8):
        with pytest.raises(rf.SchemaError):
            view.sort(name)


def negate(row):
    return {"id": -row["id"]}


def test_a_map_that_changes_the_field_warns_but_not_again_in_a_worker(ds, cache_everything):
    for _ in "cold", "warm":
        with pytest.warns(RuntimeWarning, match="a map changes the value of field 'id'") as warned:
            view = ds.map(negate).sort("id")
        assert len(warned) == 1
    assert ids(pickle.loads(pickle.dumps(view))) == [-n for n in range(ROWS)]


def test_a_large_order_is_built_once_and_is_in_no_pickle(path, cache_dir, monkeypatch):
    values = np.random.default_rng(0).random(150_000)
    with rf.Writer(path, {"score": "float64"}) as writer:
        writer.write_batch({"score": values})
    view, expected = rf.open(path).sort("score"), np.argsort(values, kind="stable")
    pickled, excerpt = pickle.dumps(view), pickle.dumps(plan_of(view).excerpt(np.arange(500, 600)))
    assert max(len(pickled), len(excerpt)) < 5000
    with monkeypatch.context() as patch:
        patch.setattr(sorting, "append_sorted", None)
        assert peak_bytes(lambda: rf.open(path).sort("score")[9]) < len(values)
        assert np.array_equal(pickle.loads(pickled).row_ids(), expected)
    flip(next(file for file in cache_dir.rglob("*.array") if file.stat().st_size // len(values) == 4), 70_000)
    assert np.array_equal(pickle.loads(pickled).row_ids(), expected)

    shutil.rmtree(cache_dir)  # as on another machine
    assert np.array_equal(pickle.loads(excerpt).stored_rows(np.arange(500, 600)), expected[500:600])
    assert np.array_equal(rf.open(path)[:100].sort("score").row_ids(), np.argsort(values[:100]))
    assert not list(cache_dir.rglob("*.array"))
    assert np.array_equal(pickle.loads(pickled).row_ids(), expected)
