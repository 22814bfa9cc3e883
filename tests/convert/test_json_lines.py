"""Converting JSON Lines."""

import gzip
import json

import numpy as np
import pytest
import support

import recordfmt as rf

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


def test_a_table_in_one_json_object_is_noted(read):
    assert "lines=True" in read('{"a": {"0": 1, "1": 2}, "b": {"0": 3, "1": 4}}', "t.json")[1].notes[0]
