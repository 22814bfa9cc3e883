"""Converting Parquet."""

import datetime
import decimal
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import support

import recordfmt as rf
from recordfmt.convert import BadInput, convert

pytestmark = pytest.mark.once


TENSOR = pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(4, dtype=np.uint8).reshape(1, 2, 2))
ARROW = [
    (pa.array([-1], pa.int8()), "int8", -1),
    (pa.array([2**64 - 1, None], pa.uint64()), "uint64?", 2**64 - 1),
    (pa.array(np.float16([0.5])), "float16", 0.5),
    (pa.array(["a"]).dictionary_encode(), "string", "a"),
    (pa.array([b"ab"], pa.binary(2)), "bytes", b"ab"),
    (pa.array([None]), "string?", None),
    (pa.array([1], pa.timestamp("ns")), "string", "1970-01-01 00:00:00.000000001"),
    (pa.array([1], pa.timestamp("ms", "+02:00")), "string", "1970-01-01 02:00:00.001+0200"),
    (pa.array([datetime.date(2024, 1, 2)]), "string", "2024-01-02"),
    (pa.array([5], pa.duration("ns")), "int64", 5),
    (pa.array([decimal.Decimal("12345678901234567890.10")]), "string", "12345678901234567890.10"),
    (pa.array([[1.5], None], pa.list_(pa.float32())), "float32[-1]?", np.float32([1.5])),
    (pa.array([[1, 2]], pa.list_(pa.int16(), 2)), "int16[2]", np.int16([1, 2])),
    (pa.array([[[1, 2]], []]), "int64[-1,2]", np.int64([[1, 2]])),
    (TENSOR, "uint8[2,2]", np.uint8([[0, 1], [2, 3]])),
    (pa.array([["a"]]), "string[-1]", ["a"]),
    (pa.array([[1, None]]), "msgpack", [1, None]),
    (pa.array([[[1], [2, 3]]]), "msgpack", [[1], [2, 3]]),
    (pa.array([{"on": [datetime.date(2024, 1, 2)]}]), "msgpack", {"on": ["2024-01-02"]}),
    (pa.array([[("k", 1)]], pa.map_(pa.string(), pa.int8())), "msgpack", {"k": 1}),
    (pa.array([[("k", None), ("l", None)]], pa.map_(pa.string(), pa.null())), "msgpack", {"k": None, "l": None}),
]


@pytest.mark.parametrize(("column", "kind", "first"), ARROW, ids=[str(case[0].type) for case in ARROW])
def test_parquet_keeps_its_types(read, column, kind, first):
    records, outcome = read(pa.table({"v": column}), "t.parquet")
    assert outcome.schema == {"v": kind}
    support.assert_same(records[0]["v"], first)


def test_parquet_partitions_keep_their_column(tmp_path, path):
    pq.write_to_dataset(pa.table({"n": [1, 2], "city": ["a/b", None]}), tmp_path / "in", ["city"])
    convert(tmp_path / "in", path)
    assert {record["n"]: record["city"] for record in rf.open(path)} == {1: "a/b", 2: None}


def test_parquet_files_may_differ_in_their_numbers(tmp_path, path):
    files = [tmp_path / f"{n}.parquet" for n in range(4)]
    for file, value in zip(files, [None, 1, 0.5, "x"], strict=True):
        pq.write_table(pa.table({"v": [value]}), file)
    convert(files[:3], path)
    support.assert_same([record["v"] for record in rf.open(path)], [None, 1.0, 0.5])
    with pytest.raises(BadInput, match="'v' is int64 in .*1.parquet but string in .*3.parquet"):
        convert(files, path, mode="overwrite")


def test_a_footer_that_counts_no_rows(read, tmp_path):
    values = [None, 1.5] * 38 + [2.5]
    pq.write_table(pa.table({"v": values}), tmp_path / "t.parquet")
    data = bytearray((tmp_path / "t.parquet").read_bytes())
    at = data.index(b"\x16\x9a\x01", len(data) - 8 - int.from_bytes(data[-8:-4], "little"))  # the footer's 77
    data[at + 1 : at + 3] = b"\x80\x00"
    records, outcome = read(bytes(data), "t.parquet")
    assert pq.read_metadata(tmp_path / "t.parquet").num_rows == 0
    assert (outcome.schema, [record["v"] for record in records]) == ({"v": "float64?"}, values)


def test_export_and_convert_change_nothing(tmp_path, path):
    schema = {"n": "int8", "name": "string?", "grid": "float32[-1,-1]", "tree": "msgpack", "z": "complex64"}
    record = {"n": 1, "name": None, "grid": np.zeros((0, 3)), "tree": {1: b"x"}, "z": 1j}
    rf.write(tmp_path / "first", [record], schema, index=["name"], metadata={"classes": ["a"]})
    support.command("export", tmp_path / "first", tmp_path / "t.parquet")
    support.command("convert", tmp_path / "t.parquet", path)
    support.assert_same(list(rf.open(path)), list(rf.open(tmp_path / "first")))
    info = json.loads(support.command("info", path, "--json"))
    assert (info["schema"], info["index"], info["metadata"]) == (schema, ["name"], {"classes": ["a"]})


def test_a_column_added_to_an_export_is_kept(read, tmp_path):
    rf.write(tmp_path / "first", [{"n": 1}])
    support.command("export", tmp_path / "first", tmp_path / "e.parquet")
    table = pq.read_table(tmp_path / "e.parquet").append_column("more", pa.array(["x"]))
    assert read(table, "t.parquet")[0] == [{"n": 1, "more": "x"}]
