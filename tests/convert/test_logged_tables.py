"""Converting tables whose log says which files count: Delta, Spark's streams, and those that are refused."""

import json
import shutil
import struct
import uuid
import zlib

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from pyroaring import BitMap64
from support.sources import converted, refused
from support.tables import column, real_sample, save, write_files

pytestmark = pytest.mark.once


def by_number(rows):
    return sorted(rows, key=lambda row: row["n"])


def first_action(table, name):
    lines = (table / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    return next(action[name] for action in map(json.loads, lines) if name in action)


def commit(table, *actions):
    """Add a version to a table's log, for what only Spark's writer does."""
    version = DeltaTable(table).version() + 1
    (table / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def test_only_the_live_files_of_a_delta_table_are_rows(tmp_path, path):
    table = tmp_path / "in/deep er/table"
    write_deltalake(table, pa.table({"n": [-1], "city": ["x"]}), partition_by="city")
    write_deltalake(table, pa.table({"n": [0, 1, 2], "city": ["a/b %", "a/b %", None]}), mode="overwrite")
    DeltaTable(table).create_checkpoint()
    write_deltalake(table, pa.table({"n": [3], "city": ["c"], "more": [0.5]}), mode="append", schema_mode="merge")
    DeltaTable(table).delete("n = 1")
    rows, outcome = converted(tmp_path / "in", path)
    assert [tuple(row.values()) for row in by_number(rows)] == [(0, None, "a/b %"), (2, None, None), (3, 0.5, "c")]
    assert outcome.files == sorted(outcome.files)
    assert len(outcome.left_out) == 2
    assert converted(table / "city=c", path)[0] == [{"n": 3, "more": 0.5}]
    assert converted(list(table.glob("city=x/*.parquet")), path)[0] == [{"n": -1}]


def test_delta_tables_as_splits_and_beside_other_files(tmp_path, path):
    for number, split in enumerate(["train", "test"]):
        write_deltalake(tmp_path / "in" / split, pa.table({"n": [number]}))
    write_files(tmp_path / "in", {"names.csv": "name\nann\n"})
    assert converted(tmp_path / "in", path)[0] == [{"n": 0, "split": "train"}, {"n": 1, "split": "test"}]
    assert converted(tmp_path / "in", path, kind="csv")[0] == [{"name": "ann"}]
    save(tmp_path / "in/loose.parquet", {"n": [2]})
    refused(tmp_path / "in", path, "is a Delta table, and .*loose.parquet is no part of it")


def test_delta_columns_that_were_renamed_and_dropped(tmp_path, path):
    inner = pa.array([{"k": [{"x": 2}]}], pa.map_(pa.string(), pa.list_(pa.struct([("x", pa.int64())]))))
    table = tmp_path / "in"
    columns = pa.table({"old": [1], "inner": inner, "secret": ["s"], "year": [2024]})
    write_deltalake(table, columns, partition_by="year", configuration={"delta.columnMapping.mode": "name"})
    metadata = first_action(table, "metaData")
    schema = json.loads(metadata["schemaString"].replace('"old"', '"new"'))
    del schema["fields"][2]
    commit(table, {"metaData": metadata | {"schemaString": json.dumps(schema)}})
    assert converted(table, path)[0] == [{"new": 1, "inner": {"k": [{"x": 2}]}, "year": "2024"}]


def test_delta_deletion_vectors(tmp_path, path):
    table = tmp_path / "in put"
    write_deltalake(table, pa.table({"n": range(1100)}), configuration={"delta.enableDeletionVectors": "true"})
    deleted = [0, 7, 1050]
    bitmap = struct.pack("<I", 1681511377) + BitMap64(deleted).serialize()
    content = b"\x01" + struct.pack(">I", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    (table / f"deletion_vector_{uuid.UUID(int=0)}.bin").write_bytes(content)
    vector = {"storageType": "u", "pathOrInlineDv": "0" * 20, "offset": 1, "sizeInBytes": len(bitmap), "cardinality": 3}
    file = first_action(table, "add")
    commit(table, {"remove": {"path": file["path"], "dataChange": True}}, {"add": file | {"deletionVector": vector}})
    expected = [n for n in range(1100) if n not in deleted]
    assert sorted(pa.table(DeltaTable(table).scan())["n"].to_pylist()) == expected
    totals = []
    assert column(converted(table, path, progress=lambda done, total: totals.append(total))[0], "n") == expected
    assert set(totals) == {len(expected)}


def test_delta_tables_that_cannot_be_read(tmp_path, path):
    table = tmp_path / "in"
    write_deltalake(table, pa.table({"n": [1]}))
    file = first_action(table, "add")
    save(tmp_path / "outside.parquet", {"n": [2]})
    commit(table, {"add": file | {"path": (tmp_path / "outside.parquet").as_uri()}})
    refused(table, path, "not a path within")
    (table / "_delta_log" / f"{1:020}.json").write_text("{broken")
    refused(table, path, "log of this Delta table cannot be read")
    (table / "_delta_log" / f"{1:020}.json").unlink()
    (table / file["path"]).unlink()
    refused(table, path, "which is missing")
    features = {"readerFeatures": ["novelty"], "writerFeatures": ["novelty"]}
    commit(table, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    refused(table, path, "novelty")


def test_only_the_committed_files_of_a_spark_stream_are_rows(tmp_path, path):
    source = real_sample("spark-stream", tmp_path)
    file = next(source.glob("p=a*/*.parquet"))
    shutil.copy(file, file.with_name("part-of-a-failed-batch.parquet"))
    rows, _ = converted(source, path)
    assert sorted((row["id"], row["p"]) for row in rows) == [(n, "c/d" if n % 2 else "a b") for n in range(6)]
    file.unlink()
    refused(source, path, f"{file.name}, which is missing")


@pytest.mark.parametrize(
    ("record", "name"),
    [
        ("metadata/00001-a.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("_versions/1.manifest", "Lance"),
    ],
)
def test_other_tables_are_refused_by_name(tmp_path, path, record, name):
    table = write_files(tmp_path / "in/table", {record: "{}"})
    file = save(table / "data/year=2024/a.parquet", {"n": [1]})
    refused(tmp_path / "in", path, f"table is an? {name} ")
    assert converted(file, path)[0] == [{"n": 1}]
