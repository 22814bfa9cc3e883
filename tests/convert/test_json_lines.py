"""Converting JSON Lines and other JSON files."""

import gzip
import io
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import support

import recordfmt as rf
from recordfmt.convert import BadInput, convert
from recordfmt.convert.formats.json_lines import stream

pytestmark = pytest.mark.once


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([1, None], "int64?"),
        ([1, 2.5], "float64"),
        ([1, 2**63], "uint64"),
        ([-1, 2**63], "msgpack"),
        ([0.5, 2**53 + 1], "msgpack"),
        ([True, 1], "msgpack"),
        (["007", 7], "msgpack"),
        (["", "2024-01-02"], "string"),
        ([None], "string?"),
        ([[], [1, 2], [0.5]], "float64[-1]"),
        ([[[1, 2]], [], [[3, 4], [5, 6]]], "int64[-1,2]"),
        ([[[1]], [[2, 3]]], "int64[-1,-1]"),
        ([["a"], []], "string[-1]"),
        ([[[1], [2, 3]]], "msgpack"),
        ([[1, None]], "msgpack"),
        ([[1], 1], "msgpack"),
        ([[1], [[]]], "msgpack"),
        ([[]], "msgpack"),
        ([{"a": [1, {"b": None}]}, None], "msgpack?"),
    ],
)
def test_json_values_come_back_equal(read, values, kind):
    records, outcome = read("".join(json.dumps({"v": value}) + "\n" for value in values), "t.jsonl")
    assert outcome.schema == {"v": kind}
    assert [r["v"].tolist() if isinstance(r["v"], np.ndarray) else r["v"] for r in records] == values


def test_json_late_keys_and_long_ids(read):
    text = '\ufeff{"id": 1}\r\n\r\n{"id": 123456789012345678901234, "late": "a\u2028b"}'
    records, _ = read(gzip.compress(text.encode()), "t.jsonl.gz")
    support.assert_same(records, [{"id": "1", "late": None}, {"id": "123456789012345678901234", "late": "a\u2028b"}])


def test_json_that_recordfmt_printed_converts_with_its_schema(read, tmp_path):
    schema = {"b": "bytes", "x": "float32[-1]", "z": "complex64"}
    rf.write(tmp_path / "first", [{"b": b"\xff", "x": [np.inf, 1], "z": 1j}], schema)
    records, _ = read(support.command("head", tmp_path / "first", "--json"), "t.jsonl", schema=schema)
    support.assert_same(records, list(rf.open(tmp_path / "first")))


ROWS = [{"ask": "2+2", "answer": "4"}, {"ask": "3+3", "answer": "6"}]
ONE, TWO = map(json.dumps, ROWS)
SHAPES = {
    "array": json.dumps(ROWS),
    "indented array": json.dumps(ROWS, indent=1),
    "bom and crlf": "\ufeff\r\n" + json.dumps(ROWS, indent=1).replace("\n", "\r\n"),
    "lines": f"{ONE}\n{TWO}\n",
    "indented objects": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "indented, under a key": json.dumps({"data": ROWS}, indent=1),
}


@pytest.mark.parametrize("name", ["t.json", "t.jsonl"])
@pytest.mark.parametrize("shape", SHAPES)
def test_json_as_people_save_it(read, shape, name):
    records, outcome = read(SHAPES[shape], name)
    assert (records, outcome.kind, outcome.notes, outcome.warnings) == (ROWS, "jsonl", [], [])


@pytest.mark.parametrize(
    ("text", "key", "left_out"),
    [
        (json.dumps({"version": 1, "qas": ROWS, "tags": ["a"]}), None, "'version', 'tags'"),
        (json.dumps({"a": {"n": 2, "b": ROWS}, "c": {}}), None, "'a.n', 'c'"),
        (pd.DataFrame(ROWS).to_json(orient="table", index=False), None, "'schema'"),
        (json.dumps({"a": {"b": ROWS}, "c": [{"x": 1}]}), "a.b", "'c'"),
        (json.dumps({"v1.0": ROWS, "v1": {"1": []}}), "v1.0", "'v1.1'"),
        (f'{{"page": 1, "hits": [{ONE}]}}\n{{"page": 2, "hits": [{TWO}]}}', "hits", "'page'"),
    ],
    ids=range(6),
)
def test_rows_under_a_key(read, text, key, left_out):
    records, outcome = read(text, "t.txt", kind="json", key=key)
    assert records == ROWS
    assert outcome.notes[0].endswith(f"left out the other keys: {left_out}")


def test_keys_named_as_splits(read):
    text = json.dumps({"test": ROWS[1:], "version": 1, "train": ROWS[:1]})
    records, outcome = read(text, "t.json")
    assert records == [ROWS[0] | {"split": "train"}, ROWS[1] | {"split": "test"}]
    assert outcome.notes[0].endswith("other keys: 'version'")
    assert read(text, "t.json", key="test", mode="overwrite")[0] == ROWS[1:]


def test_an_object_s_values_as_rows(read):
    expected = [{"json_key": "0", **ROWS[0]}, {"json_key": "1", **ROWS[1]}]
    by_id = pd.DataFrame(ROWS).to_json(orient="index")
    assert read(by_id, "t.json", key="*")[0] == expected
    assert read(f'{{"v": 1, "db": {by_id}}}', "t.json", key="db.*", mode="overwrite")[0] == expected


@pytest.mark.parametrize(
    ("text", "key", "message"),
    [
        (pd.DataFrame(ROWS).to_json(orient="columns"), None, "if each is a column.*orient='records'"),
        (pd.DataFrame(ROWS).to_json(orient="index"), None, r"--key '\*'"),
        (pd.DataFrame(ROWS).to_json(orient="split"), None, "'columns', 'index', 'data' are columns, or rows"),
        (pd.DataFrame(ROWS).to_json(orient="values"), None, "item 1: expected one JSON object"),
        ('{"a": [1, 2], "b": [3, 4]}', None, "the lists 'a', 'b' are columns"),
        (json.dumps({"cats": ROWS, "dogs": ROWS}), None, "several arrays.*--key .*: 'cats', 'dogs'"),
        (json.dumps({"train_x": ROWS, "train_y": ROWS}), None, "several arrays"),
        (json.dumps({"kinds": ROWS, "db": dict.fromkeys(range(200), ROWS[0])}), None, r"mostly outside.*'db\.\*'"),
        (json.dumps({"data": ROWS}), "rows", "no --key 'rows' .*its keys are 'data'"),
        ('{"data": {"a": {}}}', "data", r"holds no array of rows; --key 'data\.\*'"),
        (f"[{ONE}]\n[{TWO}]", None, "line 2: there is more after the end of the array"),
        (f"[{ONE},\n{TWO}", None, "line 2: .*cut short"),
        (f"[{ONE},\n{TWO},\n]", None, "line 3: cannot read the JSON"),
        (f'{{"data": [\n{ONE},\n{TWO}\n', None, "line 4: .*cut short"),
        ("[" * 100_000, None, "nested too deep"),
        (json.dumps(dict.fromkeys(range(70_000), 0)), None, "more than 65,536 keys"),
    ],
    ids=range(16),
)
def test_other_shapes_are_refused_with_their_cause(read, text, key, message):
    with pytest.raises(BadInput, match=f"t.json.*({message})"):
        read(text, "t.json", key=key, skip_bad=True)


def test_a_line_is_a_row_whatever_it_holds(read):
    records, outcome = read(json.dumps({"data": ROWS}), "t.jsonl")
    assert records == [{"data": ROWS}]
    assert "read as one row; --key names the array of rows: 'data'" in outcome.warnings[0]
    assert read(json.dumps({"data": ROWS}), "t.json", key=".", mode="overwrite")[0] == records


@pytest.mark.parametrize(
    ("files", "rows"),
    [
        ([{"id": 1, "turns": ROWS}, {"id": 2, "turns": []}], [{"id": 1, "turns": ROWS}, {"id": 2, "turns": []}]),
        ([{"id": 1, "data": ROWS}, {"id": 2, "data": []}], ROWS),
        (ROWS, ROWS),
    ],
    ids=["samples", "pages", "plain"],
)
def test_a_folder_of_objects(tmp_path, path, files, rows):
    (folder := tmp_path / "in").mkdir()
    for number, content in enumerate(files):
        (folder / f"{number}.json").write_text(json.dumps(content, indent=1))
    convert(folder, path)
    assert list(rf.open(path)) == rows


def test_a_description_beside_an_array_is_not_silently_a_row(tmp_path, path):
    (folder := tmp_path / "in").mkdir()
    (folder / "rows.json").write_text(json.dumps(ROWS))
    (folder / "about.json").write_text('{"name": "sums"}')
    assert "about.json is read as one row, unlike other files" in convert(folder, path).warnings[0]


def test_an_item_means_what_a_line_does(read):
    items = ['{"n": 123456789012345678901234, "x": NaN, "s": "é"}', '{"n": 1, "n": 2}', "7", '{"n": 1, "x": 0.1}']
    records, outcome = read(
        ("[" + ",\n".join(items) + "]").encode("utf-16"), "t.json", encoding="utf-16", skip_bad=True
    )
    expected = [{"n": "123456789012345678901234", "x": np.nan, "s": "é"}, {"n": "1", "x": 0.1, "s": None}]
    support.assert_same(records, expected)
    assert [row.place.partition(", ")[2] for row in outcome.skipped] == ["line 2, item 2", "line 3, item 3"]


def test_values_are_whole_wherever_a_chunk_ends(monkeypatch):
    values = ["-Infinity", "1.5e+300", "1" * 40, r'"\ud83d\ude00 \" and so on and on"', '{"a": [true, null]}', "[]"]
    for size in range(1, 100):
        monkeypatch.setattr(stream, "_CHUNK_CHARACTERS", size)
        walk = stream.JsonStream(io.StringIO("[" + " ,\n".join(values) + "]"), Path("t.json"))
        assert [walk.take_value() for _ in walk.items()] == values
        assert (walk.line(), walk.peek()) == (6, "")


def test_an_array_under_a_key_is_not_held_whole(tmp_path, path):
    (file := tmp_path / "t.json").write_text(json.dumps({"data": [{"text": "x" * 50_000}] * 300}))
    convert(file, path, dry_run=True)  # so that imports are not counted
    tracemalloc.start()
    try:
        assert convert(file, path, shard_size="1MB").rows == 300
        assert tracemalloc.get_traced_memory()[1] < file.stat().st_size / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("bad", ['{"a": 1', '{"a": "cut', "[INFO] starting", '{"a": 1}{"a": 1}'])
def test_a_bad_first_line_costs_only_itself(read, bad):
    records, outcome = read(f"{bad}\n{ONE}\n{TWO}\n", "t.jsonl", skip_bad=True)
    assert (records, outcome.skipped_rows) == (ROWS, 1)


def test_a_schema_settles_types_that_differ(read):
    text = '{"id": 1, "v": "a"}\n{"id": "2", "v": 1.5}\n{"id": 3.0, "v": true}\n'
    assert read(text, "t.jsonl")[1].schema == {"id": "msgpack", "v": "msgpack"}
    records, _ = read(text, "t.jsonl", schema={"id": "int8", "v": "string"}, mode="overwrite")
    assert records == [{"id": 1, "v": "a"}, {"id": 2, "v": "1.5"}, {"id": 3, "v": "true"}]
    with pytest.raises(BadInput, match="line 1: .*'id'"):
        read('{"id": "007"}', "t.jsonl", schema={"id": "int8"}, mode="overwrite")


def test_keys_that_stand_in_for_each_other_are_warned_of(read):
    assert "'id' and 'ID '" in read('{"id": 1}\n{"ID ": 2}', "t.jsonl")[1].warnings[0]
    assert not read('{"x": 1, "X": 2}', "t.jsonl", mode="overwrite")[1].warnings
