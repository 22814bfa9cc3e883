"""`add-fields`, `update` and `delete` with a table that is joined on a key."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import support
from support import command as run

import recordfmt as rf
from recordfmt.convert.join import matching

pytestmark = pytest.mark.once
BIG = 2**53


@pytest.fixture
def stored(path):
    rows = [(7, "007", 0), (8, "7", 1), (BIG, "a b", 0), (BIG + 1, None, 1)]
    rf.write(path, rows, {"id": "int64", "name": "string?", "label": "uint8"}, index=(), shard_rows=3)
    return path


@pytest.fixture
def table(tmp_path):
    def write(content, name="t.csv"):
        if isinstance(content, dict):
            pq.write_table(pa.table(content), file := tmp_path / "t.parquet")
        else:
            (file := tmp_path / name).write_bytes(content.encode())
        return file

    return write


def column(path, name):
    return [record[name] for record in rf.open(path)]


def test_add_fields(stored, table, unchanged):
    arguments = [table("id,score,kind\n8,0.5,b\n7,0.25,a\n"), "--on", "id", "--schema", "score=float32"]
    outcome = "2 fields, with values for 2 rows; None for 2 rows that the table lacks."
    assert f"Would add {outcome}" in unchanged("add-fields", stored, *arguments, "--dry-run")
    assert f"Added {outcome}" in run("add-fields", stored, *arguments, "--index", "kind")
    assert (column(stored, "score"), column(stored, "kind")) == ([0.25, 0.5, None, None], ["a", "b", None, None])
    info = json.loads(run("info", stored, "--json"))
    assert (info["schema"]["score"], info["index"]) == ("float32?", ["kind"])


@pytest.mark.parametrize(
    ("key", "content", "name", "expected"),
    [
        ("name", "name,x\n007,1\n7,2\n", "t.csv", [1, 2, None, None]),
        ("name", '{"name": 7, "x": 2}\n{"name": "007", "x": 1}\n', "t.jsonl", [1, 2, None, None]),
        ("name", {"name": [7], "x": [2]}, "", [None, 2, None, None]),
        ("id", f"id\tx\n7.0\t1\n 008 \t2\n{BIG + 1}.0\t4\n", "t.tsv", [1, 2, None, 4]),
        ("id", f'{{"id": 7.0, "x": 1}}\n{{"id": {BIG + 1}, "x": 4}}\n', "t.jsonl", [1, None, None, 4]),
        ("id", {"id": [8.0, 7.0], "x": [2, 1]}, "", [1, 2, None, None]),
        ("id", {"id": [str(BIG + 1)], "x": [4]}, "", [None, None, None, 4]),
        ("label", "label,x\n1,2\n0,1\n1,2\n", "t.csv", [1, 2, 1, 2]),
        ("_row_id", "_row_id,x\n3,4\n", "t.csv", [None, None, None, 4]),
    ],
)
def test_keys_are_compared_by_the_stored_type(stored, table, key, content, name, expected):
    run("add-fields", stored, table(content, name), "--on", key)
    assert column(stored, "x") == expected


@pytest.mark.parametrize(
    ("kind", "keys", "content"),
    [
        ("float32", [0.1, 2**24], f"0.1,1\n{2**24 + 1},2"),
        ("uint64", [2**64 - 1, 2**64 - 2], f"{2**64 - 1},1\n-2,2"),
        ("int8?", [0, None], "0,1\n256,2"),
        ("bytes", [b"a\0", b"a"], "a\0,1\nb,2"),
    ],
)
def test_no_key_is_rounded_wrapped_or_cut(path, table, kind, keys, content):
    rf.write(path, [(key,) for key in keys], {"k": kind})
    assert "left out 1 row" in run("add-fields", path, table(f"k,x\n{content}\n"), "--on", "k", "--skip-unmatched")
    assert column(path, "x") == [1, None]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffLABEL;X;Kind\r\n0;1;a\r\n1;2;b\r\n",
        "Scores of May\n\nlabel,x,kind\n,,\n0,1,a\n\n1,2,b\n , , \n",
        "label, x, kind\n0.0, 1, a\n1.0, 2, b",
    ],
)
def test_a_table_as_people_save_it(stored, table, content):
    output = run("add-fields", stored, table(content), "--on", "label", "-c", "x,kind")
    assert list(rf.open(stored).schema.items())[3:] == [("x", "int64"), ("kind", "string")]
    assert (column(stored, "x"), column(stored, "kind")) == ([1, 2, 1, 2], list("abab"))
    assert "kept" not in output


def test_a_json_array_with_float_keys(path, table):
    rf.write(path, [(1.234,), (2.0,)], {"id": "float64"})
    run("add-fields", path, table('[{"id": 1.234, "x": 1}]', "t.json"), "--on", "id")
    assert column(path, "x") == [1, None]


def test_names_and_types_of_columns(stored, table):
    file = table("File,Label,Code,other\n007,5,01,x\n")
    options = ["--table-key", "file", "-c", "code", "--rename", "label=guess", "--schema", "code=int8,guess=string"]
    run("add-fields", stored, file, "--on", "name", *options)
    assert rf.open(stored)[0] == {"id": 7, "name": "007", "label": 0, "code": 1, "guess": "5"}


def test_another_dataset_as_the_table(stored, tmp_path):
    other = tmp_path / "other"
    rf.write(other, [(8, [1, 2]), (7, [3])], {"id": "uint8", "x": "int16[-1]"})
    run("add-fields", stored, other, "--on", "id")
    run("add-fields", stored, other, "--on", "_row_id", "--rename", "id=by_place", "-c", "id")
    support.assert_same(column(stored, "x"), [np.array([3], np.int16), np.array([1, 2], np.int16), None, None])
    assert column(stored, "by_place") == [8, 7, None, None]


def test_row_ids_are_not_row_numbers(stored, table, unchanged):
    rf.delete(rf.open(stored)[:1])
    run("add-fields", stored, table("_row_id,x\n1,5\n"), "--on", "_row_id")
    assert column(stored, "x") == [5, None, None]
    assert "no row" in unchanged("update", stored, table("_row_id,x\n0,6\n1,6\n"), "--on", "_row_id", status=1)


def test_update_writes_only_what_differs(stored, table, unchanged):
    arguments = [table(f"ID,Name,Label\n7,007,0\n8,01,1\n{BIG},,0\n"), "--on", "id"]
    assert "Would update 'name' in 2 rows." in unchanged("update", stored, *arguments, "--dry-run")
    outcome = json.loads(run("update", stored, *arguments, "--json"))
    assert (outcome["updated_fields"], outcome["matched_rows"], outcome["rows_not_in_table"]) == ({"name": 2}, 3, 1)
    assert (column(stored, "name"), column(stored, "label")) == (["007", "01", None, None], [0, 1, 0, 1])
    assert "Nothing changed" in unchanged("update", stored, *arguments)


def test_many_batches(path, table, monkeypatch):
    monkeypatch.setattr(matching, "_BATCH_ROWS", 70)
    monkeypatch.setattr(matching, "_ROWS_PER_PROGRESS_CALL", 30)
    rf.write(path, [{"name": f"n{i}"} for i in range(300)], shard_rows=110)
    picked = np.random.default_rng(0).permutation(300)[:200].tolist()
    run("add-fields", path, table("name,x\n" + "".join(f"n{i},{i}\n" for i in picked)), "--on", "name")
    assert column(path, "x") == [i if i in picked else None for i in range(300)]


@pytest.mark.parametrize(
    ("line", "content", "cause"),
    [
        (
            "add-fields --on id",
            "id,x\n7,1\n\n9,2\nz,3\n",
            "t.csv, line 4: no row of the dataset has '9' in field 'id' (",
        ),
        ("add-fields --on id", "id,x\n7,1\n,2\n", "line 3: the key 'id' is missing; --skip-unmatched"),
        ("add-fields --on id", "id,x\n7,1\n7.5,2\n", "line 3: no row"),
        ("add-fields --on id --skip-unmatched", "id,x\n7,1\n8,1\n7.0,2\n", "line 4: the key '7.0' is also at "),
        ("add-fields --on id --skip-unmatched", "id,x\n9,1\n", "no key of the table matches"),
        ("add-fields --on id --skip-unmatched", "id;x\n7.000;1\n", "line 2: the key '7.000' may have a decimal mark"),
        ("add-fields --on id", "id,x\n9.0072E+15,1\n", "lost its last digits"),
        ("add-fields --on id", {"id": [float(BIG + 1)], "x": [1]}, "row 0: the key 9007199254740992.0 is a float too"),
        ("add-fields --on name", {"name": [7.0], "x": [1]}, "is not text"),
        ("add-fields --on name", "name,x\n7,1\nA B ,2\n", "though one has 'a b'"),
        ("add-fields --on id --schema x=int8", "id,x\n7,1\n8,300\n", "line 3: field 'x': expected int8"),
        ("add-fields --on id --schema y=int8", "id,x\n7,1\n", "--schema has a type for 'y'"),
        ("add-fields --on id --index y", "id,x\n7,1\n", "no field 'y'"),
        ("add-fields --on id", "id,x\n7,1\n8\n8,1\n", "line 3: expected 2 cells"),
        ("add-fields --on id", "key,x\n7,1\n", "--table-key"),
        ("add-fields --on id", "id,Label\n7,1\n", "has a field 'label' already"),
        ("add-fields --on id", "id,x\n", "has no rows"),
        ("add-fields --on id", "id\n7\n", "no column besides the key"),
        ("add-fields --on nome", "nome,x\n7,1\n", "did you mean 'name'?"),
        ("update --on id", "id,x\n7,1\n", "has no field 'x'"),
        ("update --on id", "id,label\n7,1\n8,\n", "line 3: field 'label': expected uint8, got None"),
        ("update --on id", "id,label,Label\n7,1,2\n", "would both go to field 'label'"),
    ],
)
def test_a_bad_table_names_its_cause_and_changes_nothing(stored, table, unchanged, line, content, cause):
    name, *options = line.split()
    for more in ([], ["--dry-run"]):
        assert cause in unchanged(name, stored, table(content), *options, *more, status=1)


def test_a_table_needs_a_key_and_must_exist(stored, table):
    assert "needs --on" in run("add-fields", stored, table("id,x\n7,1\n"), status=2)
    assert "there is no file" in run("add-fields", stored, stored.parent / "none.csv", "--on", "id", status=1)


@pytest.mark.parametrize(
    ("content", "key", "left"),
    [
        ("id\n8\n\n8\n", "id", [7, BIG, BIG + 1]),
        ("NAME\n007\n", "name", [8, BIG, BIG + 1]),
        ("name\na b\n7\n", "name", [7, BIG + 1]),
        ("why,label\nblurred,1\ndark,1\n", "label", [7, BIG]),
        ({"_row_id": [3, 0]}, "_row_id", [8, BIG]),
    ],
)
def test_delete_the_listed_rows(stored, table, unchanged, content, key, left):
    arguments = [table(content), "--on", key]
    assert f"Would delete {4 - len(left)} of 4 rows" in unchanged("delete", stored, *arguments, "--dry-run")
    run("delete", stored, *arguments)
    assert column(stored, "id") == left


def test_delete_with_keys_that_match_no_row(stored, unchanged, tmp_path):
    rf.write(other := tmp_path / "other", [(8,), (9,)], {"key": "int8"})
    arguments = [other, "--on", "id", "--table-key", "key"]
    assert "row 1: no row of the dataset has 9" in unchanged("delete", stored, *arguments, status=1)
    assert "not both" in unchanged("delete", stored, *arguments, "--where", "id = 7", status=2)
    assert "needs --on" in unchanged("delete", stored, other, status=2)
    assert "is for a TABLE" in unchanged("delete", stored, "--on", "id", "--where", "id = 7", status=2)
    facts = json.loads(run("delete", stored, *arguments, "--skip-unmatched", "--json"))
    assert (facts["deleted_rows"], facts["skipped_table_rows"], column(stored, "id")) == (1, 1, [7, BIG, BIG + 1])


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        ("--set label=dog", "the number of that class, which is 1"),
        ("id,label\n0,dog\n", "the number of that class, which is 1"),
        ('{"id": 0, "label": "dog"}\n', "the number of that class, which is 1"),
        ({"id": [0], "label": ["dog"]}, "the number of that class, which is 1"),
        ("--set image=new.jpg", "from Python, with rf.update and the file's bytes"),
        ("id,image\n0,new.jpg\n", "from Python, with rf.update and the file's bytes"),
        ('{"id": 0, "image": "new.jpg"}\n', "from Python, with rf.update and the file's bytes"),
        ("id,label\n0,\n", "cannot hold; fill in the value, or remove that line"),
        ("--set-null label", "cannot hold; give it a value with --set, or delete the rows"),
        ("--set id=null", "--set-null sets a field to None"),
        ("--set label=null", "expected int64, got 'null'"),
    ],
)
def test_advice_for_a_value_that_does_not_fit(path, table, unchanged, given, advice):
    rf.write(
        path, [(0, 0, None)], {"id": "int8?", "label": "int64", "image": "image?"}, metadata={"classes": ["cat", "dog"]}
    )
    if isinstance(given, str) and given.startswith("--"):
        arguments = ["--where", "id = 0", *given.split()]
    else:
        arguments = [table(given, "t.jsonl" if "{" in given else "t.csv"), "--on", "id"]
    output = unchanged("update", path, *arguments, status=1)
    assert output.endswith(f"{advice}\n") and "JSON" not in output
