"""What queries cost on an edited dataset, and what they do about its files and its hidden values."""

import gc
import tempfile

import numpy as np
import pytest
import support
from support import edits, files, flip

import recordfmt as rf
from recordfmt.errors import ArgumentError
from recordfmt.index import connections
from recordfmt.index.copying import Copier

pytestmark = pytest.mark.once


def ids(view):
    return view.row_ids().tolist()


@pytest.fixture
def dataset(path):
    """It has deleted rows, two added fields, and a patch for `id` and for `key`."""
    stored = rf.open(support.write(path, 60, shard_rows=20, index=["id", "note", "tokens"]))
    stored = rf.delete(stored[1::10])
    stored = rf.add_fields(stored, {"key": stored.row_ids() + 100})
    stored = rf.add_fields(stored[:30], {"score": np.arange(30.0)})
    stored = rf.update(stored.where(id=[4, 44]), {"id": -1})
    return rf.update(stored.where(id=45), {"key": -1})


@pytest.fixture
def copied_rows(monkeypatch):
    rows, copy = [], Copier.copy_records

    def noting(self, columns, own_rows, keys):
        rows.extend(own_rows.tolist())
        copy(self, columns, own_rows, keys)

    monkeypatch.setattr(Copier, "copy_records", noting)
    return rows


@pytest.mark.parametrize(
    ("sql", "expected", "copied"),
    [
        ("id = 7", [7], 0),
        ("id = -1", [4, 44], 0),
        ("id IN (1, 4)", [], 0),
        ("key = 107", [7], 0),
        ("score = 6", [7], 0),
        ("8 IN tokens AND key = 106", [6], 1),
        ("id = -1 AND key > 110", [44], 3),
        ("id = 7 OR key = -1 OR score = 0", [0, 7, 45], 3),
        ("_row_id = 44 AND id = -1", [44], 2),
        ("_row_id IN (2, 9, 50) AND note != ''", [2, 9], 0),
        ("_row_id = 3 OR note = 'note 42'", [3, 42], 0),
    ],
)
def test_a_lookup_scans_no_table_and_copies_only_patched_rows(dataset, monkeypatch, copied_rows, sql, expected, copied):
    plans, ask = [], connections.ask

    def explain(owner, own_files, select, *arguments):
        if "group_concat" in select and "NULL" not in select:  # a missing field is NULL, which ends a scan at once
            plans.extend(step[3] for step in ask(owner, own_files, f"EXPLAIN QUERY PLAN {select}", *arguments))
        return ask(owner, own_files, select, *arguments)

    monkeypatch.setattr(connections, "ask", explain)
    copied_rows.clear()
    assert dataset.where(sql).row_ids().tolist() == dataset.where(sql).row_ids().tolist() == expected
    scans = [step for step in plans if step.startswith("SCAN") and "nans" not in step]
    assert (scans, len(copied_rows)) == ([], copied) and plans


def test_a_repeated_lookup_takes_new_values(dataset):
    found = [dataset.where("id = ? OR key = ?", [n, 110 + n]).row_ids().tolist() for n in (2, 4, -1, 1)]
    assert found == [[2, 12], [14], [4, 9, 44], []]


def test_a_condition_on_more_files_than_sqlite_attaches(path, monkeypatch, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    dataset = rf.open(support.write(path, 12, shard_rows=6))
    columns = np.random.default_rng(0).integers(10, size=(13, 12))
    for number, column in enumerate(columns):
        dataset = rf.add_fields(dataset, {f"f{number}": column})
    dataset = rf.delete(rf.update(dataset[2:3], {"f12": 99})[7:8])
    columns[12, 2] = 99
    for count in (10, 11, 13):  # with the shard, the most that can be joined, one more, and all
        totals = columns[:count].sum(axis=0) + np.arange(12)
        sql = f"id + {' + '.join(f'f{number}' for number in range(count))} >= ?"
        assert ids(dataset.where(sql, [np.median(totals)])) == [
            row for row in range(12) if totals[row] >= np.median(totals) and row != 7
        ]
    for number in range(1, 12):
        for other in ("id", "f0"):
            assert ids(dataset.where(f"f12 = 99 AND f{number} + {other} >= 0")) == [2]
    assert len(list(scratch.glob("*/*.db"))) == 16
    del dataset
    gc.collect()
    assert not list(scratch.iterdir())


def test_a_function_fails_only_on_a_present_value(path):
    texts = ['{"n": 1}', "broken", '{"n": 2}', "broken", '{"n": 1}', "plain"]
    rf.write(path, enumerate(texts), {"id": "int64", "text": "string"}, index=["id", "text"])
    dataset = rf.delete(rf.open(path)[1:2])
    dataset = rf.update(dataset.where(id=3), {"text": '{"n": 1}'})
    dataset = rf.add_fields(dataset, {"is_json": [True] * 4 + [False], "copy": ["[1]"] * 5}, index=["is_json", "copy"])
    assert ids(dataset.where("is_json + 0 AND json_extract(text, '$.n') = 1")) == [0, 3, 4]
    assert len(dataset.where("json_extract(copy, '$[0]') = 1")) == 5  # the deleted row's filler is no JSON
    with pytest.raises(ArgumentError, match="malformed JSON"):
        dataset.where("json_extract(text, '$.n') = 1")


def test_only_present_values_get_a_condition_refused(path):
    rf.write(path, [(0, 1.0), (2**63, 1.0), (5, np.nan), (6, 2.0)], {"n": "uint64", "x": "float32"})
    dataset, sql = rf.open(path), "n + coalesce(x, 0) > 6"
    dataset = rf.delete(dataset[1:2])
    with pytest.raises(ArgumentError, match="has NaN"):
        dataset.where(sql)
    assert rf.update(dataset[1:2], {"x": 3.0}).where(sql).row_ids().tolist() == [2, 3]


@pytest.mark.parametrize("harm", [lambda index: index.unlink(), lambda index: flip(index, -500)])
def test_wrong_indexes_of_side_files_and_patches_are_built_elsewhere(path, harm):
    model = edits.edited(path)
    for index in path.glob("v*.db"):
        harm(index)
    before, dataset = files(path), rf.open(path)
    with pytest.warns(RuntimeWarning, match="built again") as caught:
        found = dataset.where("score < 1 OR remark = 'dense' OR 'w1' IN words")
    wanted = [
        id for id, row in model.items() if row["score"] < 1 or row["remark"] == "dense" or "w1" in (row["words"] or ())
    ]
    assert (found.row_ids().tolist(), len(caught), files(path)) == (wanted, 1, before)


def test_a_dropped_field_and_an_old_name_are_unknown(path):
    edits.edited(path)
    for sql in ("note = 'dense'", "len(blob) > 0"):
        with pytest.raises(rf.SchemaError, match="there is no field"):
            rf.open(path).where(sql)
    assert len(rf.open(path, version=1).where("note = 'note 3' AND len(blob) > 0")) == 1


def test_windows_by_an_added_and_updated_field(path):
    dataset = rf.add_fields(rf.open(support.write(path, 10)), {"group": [0] * 5 + [1] * 5})
    dataset = rf.delete(rf.update(dataset[4:5], {"group": 1})[7:8])
    windows = dataset.select("id").windows(2, by="group")
    assert [window["id"].tolist() for window in windows] == [[0, 1], [1, 2], [2, 3], [4, 5], [5, 6], [8, 9]]
    assert (windows.counts("group"), len(windows.where("group + _row_id > 4"))) == ({0: 3, 1: 3}, 3)


def test_joined_indexes_with_64_descriptors_and_a_fork(path):
    dataset = rf.open(support.write(path, 40, shard_rows=4))
    for name in "abcde":
        dataset = rf.add_fields(dataset, {name: np.ones(40, np.int8)})
    rf.update(dataset[:1], {"a": 2})
    code = """
        import gc, os, resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        dataset, sql = rf.open(sys.argv[1]), "id + a + b + c + d + e = 6"
        assert len(dataset.where(sql)) == 2
        if not os.fork():
            assert len(dataset.where(sql)) == 2
            del dataset
            gc.collect()
            sys.exit()
        assert os.wait()[1] == 0 and len(dataset.where(sql)) == 2
    """
    support.run(code, path)
