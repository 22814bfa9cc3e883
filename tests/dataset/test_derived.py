"""split, map, random_map and windows."""

import pickle
import traceback

import numpy as np
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st
from support import assert_same

import recordfmt as rf
from recordfmt.dataset.dataset import plan_of
from recordfmt.format.order import permutation


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    path, groups = tmp_path_factory.mktemp("series"), np.repeat([3, 1, 4, 5, 9, 2, 6, 1], [30, 2, 20, 9, 1, 18, 15, 5])
    records = [(t, group, [t, -t], f"s{t}") for t, group in enumerate(groups)]
    rf.write(path, records, {"t": "int32", "group": "int8", "x": "float32[2]", "s": "string"}, shard_rows=17)
    return rf.open(path)


def times(view):
    return [record["t"].tolist() if plan_of(view).properties.windows else record["t"] for record in view]


@pytest.mark.parametrize(
    ("fractions", "sizes"),
    [([0.9, 0.1], [90, 10]), ([0.29, 0.71], [29, 71]), ([1 / 3] * 3, [34, 33, 33]), ([7, 0, 93], [7, 0, 93])],
)
def test_split(series, fractions, sizes):
    parts = list(map(times, series.split(fractions, seed=4)))
    assert list(map(len, parts)) == sizes and sorted(t for part in parts for t in part) == list(range(100))
    assert parts == list(map(times, series.split(fractions, seed=4))) != list(map(times, series.split(fractions)))
    assert times(series.split(fractions, shuffle=False)[0]) == list(range(sizes[0]))


def test_a_split_is_the_one_that_the_spec_gives(series):
    assert times(series.split([0.95, 0.05], 3)[1]) == permutation(100, 3, 0, "split").many(np.arange(95, 100)).tolist()


@pytest.mark.parametrize("fractions", [[0.5, 0.4], [50, 49], [1.5, -0.5], [], 0.8, ["a"]])
def test_impossible_splits(series, fractions):
    with pytest.raises(rf.Error, match="sum to 1, or counts that sum to 100"):
        series.split(fractions)


@given(st.integers(0, 99), st.booleans(), st.sampled_from([[0.5, 0.5], [0.98, 0.01, 0.01], [0, 0.01, 0.99, 0]]))
def test_groups_stay_apart(series, seed, shuffle, fractions):
    parts = series.split(fractions, seed, shuffle, by="group")
    assert sorted(t for part in parts for t in times(part)) == list(range(100))
    assert sum(len(part.counts("group")) for part in parts) == 7
    assert [len(part) > 0 for part in parts] == [fraction > 0 for fraction in fractions]
    assert fractions != [0.5, 0.5] or abs(len(parts[0]) - 50) <= 15


@given(
    st.integers(1, 12), st.integers(1, 14), st.sampled_from([None, "group"]), st.sets(st.integers(0, 99), max_size=9)
)
def test_windows_never_span_a_gap_or_a_group(series, size, stride, by, gaps):
    runs, groups = [[]], series.take(range(100))["group"]
    for t in range(100):
        if t in gaps or (by and t and groups[t] != groups[t - 1]):
            runs.append([])
        runs[-1] += [t] * (t not in gaps)
    expected = [run[start : start + size] for run in runs for start in range(0, len(run) - size + 1, stride)]
    windows = (series.where("t NOT IN ?", [gaps]) if gaps else series).windows(size, stride, by)
    assert times(windows) == windows.take(range(len(windows)))["t"].tolist() == expected
    assert times(windows.where("t % 20 != 7")) == [one for one in expected if all(t % 20 != 7 for t in one)]


def test_a_window_s_form(series):
    windows = pickle.loads(pickle.dumps(series.windows(2, by="group").select(["x", "s"])))
    assert windows.schema == {"x": "float32[2,2]", "s": "string[-1]"}
    assert_same(windows[1], {"x": np.array([[1, -1], [2, -2]], np.float32), "s": ["s1", "s2"]})
    assert windows.counts("group") == {1: 5, 2: 17, 3: 29, 4: 19, 5: 8, 6: 14}
    with pytest.raises(rf.SchemaError, match="many values"):
        windows.counts("t")


def test_long_windows_as_inputs_and_targets(path):
    with rf.Writer(path, {"x": "float32", "y": "float32?"}, shard_rows=9000) as writer:
        writer.write_batch({"x": np.arange(20_000), "y": [None, 1] * 10_000})
    windows = rf.open(path).windows(1230)
    batch = windows.map(lambda window: {"in": window["x"][:1200], "out": window["y"][1200:]}).take([0, 8500, -1])
    assert (len(windows), batch["in"].shape, batch["in"][:, -1].tolist()) == (18_771, (3, 1200), [1199, 9699, 19_969])
    assert batch["out"].tolist() == [[None, 1] * 15] * 3


def test_overlapping_windows_are_not_split_at_random(series):
    windows = series.windows(4, by="group")
    for split in (
        windows.split,
        windows.map(dict)[1:].split,
        lambda shares: windows.subset([5, 0, 4, 1]).split(shares, shuffle=False),
        lambda shares: windows.shuffle().split(shares, shuffle=False),
    ):
        with pytest.raises(rf.Error, match="overlapping windows"):
            split([0.5, 0.5])
    for parts in (windows.split([0.5, 0.5], by="group"), series.windows(4, 4).split([0.5, 0.5])):
        first, second = (set(np.ravel(times(part))) for part in parts)
        assert first and second and not first & second


def test_rows_that_make_no_series(series, path):
    for view in (series.shuffle(), series.shard(2, 0), series.split([0.9, 0.1])[0], series[::2], series[::-1]):
        with pytest.raises(rf.Error, match="consecutive|follow each other"):
            view.windows(2)
    with pytest.raises(rf.SchemaError, match="'tokens'.*varies in size"):
        rf.open(support.write(path, 5)).windows(2)


def test_map_without_a_schema(series):
    view = series.map(lambda r: {"n": r["t"], "x": r["x"] * 2, "l": [1, 2], "s": r["s"], "v": np.zeros(r["t"] // 2)})
    assert view.schema is None and view[1]["x"].tolist() == [2, -2]
    expected = {"n": np.array([1, 0]), "l": np.array([[1, 2]] * 2), "s": ["s1", "s0"], "v": np.zeros((2, 0))}
    assert_same(view.select(list(expected)).take([1, 0]), expected)
    with pytest.raises(rf.SchemaError, match=r"field 'v': row 2 has the shape \[1\] where row 0 has \[0\].*schema"):
        view.take([0, 2])


@pytest.mark.parametrize(
    ("results", "cause"),
    [
        ([{"a": 1}, {"a": None}], "'a': row 1 has None"),
        ([{"a": 1}, {"a": "b"}], "'a': row 1 has str"),
        ([{"a": 0.5}, {"a": 2**53 + 1}], "cannot hold"),
        ([{"a": 1}, {"b": 1}], "row 1 has the fields"),
        ([(1, 2), (1, 2)], "made of dicts"),
        ([{"a": 1}, None], "row 1: it is None"),
    ],
)
def test_results_that_make_no_batch(series, results, cause):
    with pytest.raises(rf.SchemaError, match=cause):
        series.map(lambda record: results[record["t"]]).take([0, 1])


def test_map_with_a_schema(series):
    schema = {"v": "int8[-1]", "n": "float32?", "s": "string"}
    view = series.map(lambda r: {"v": [r["t"] * 2], "n": r["t"] or None, "s": r["s"]}, schema)
    batch = view.take([0, 1])
    assert (view.schema, batch["v"].pad().dtype, batch["n"].tolist()) == (schema, np.int8, [None, 1])
    with pytest.raises(rf.SchemaError, match=r"row 4 \(stored row 64\): field 'v': expected int8\[-1\], got 128"):
        series[60:].map(plan_of(view).function, schema)[4]


@pytest.mark.parametrize("kind", [KeyError, StopIteration])
def test_a_failure_keeps_its_traceback_and_gains_the_row(series, kind):
    def fragile(record):
        if record["t"] == 42:
            raise kind("oops")
        return record

    with pytest.raises(KeyError if kind is KeyError else RuntimeError) as failure:
        list(series[40:].map(fragile).shuffle())
    text = "".join(traceback.format_exception(failure.value))
    assert 'raise kind("oops")' in text and "row 2 (stored row 42)" in text


def noise(record, rng):
    return record | {"noise": (*record.get("noise", ()), rng.random())}


def test_random_map_depends_on_seed_epoch_and_position_alone(series):
    def draws(view):
        one_by_one = [record["noise"] for record in view]
        assert view.take(range(len(view)))["noise"].tolist() == list(map(list, one_by_one))
        return one_by_one

    epoch = draws(series.random_map(noise).shuffle(1, 2))
    assert epoch == draws(series.shuffle(1, 2).random_map(noise))
    assert epoch[1::3] == draws(series.shuffle(1, 2).shard(3, 1).random_map(noise))
    assert epoch[1::3] == draws(pickle.loads(pickle.dumps(series.random_map(noise).shuffle(1, 2).shard(3, 1))))
    others = [series.random_map(noise).shuffle(1, 3), series.random_map(noise).shuffle(2, 2), series.random_map(noise)]
    assert len(set(epoch).union(*map(draws, others))) == 400
    assert len(set(np.ravel(draws(series.random_map(noise).random_map(noise))))) == 200


def test_a_view_feeds_two_consumers(series):
    view = series.where("t > 3").windows(3).random_map(noise).shuffle(5)
    for first, second in zip(view, view, strict=True):
        assert_same(first, second)
