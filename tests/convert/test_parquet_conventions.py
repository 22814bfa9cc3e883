"""Converting what pandas, Hugging Face and Spark add to Parquet files."""

import decimal
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.sources import converted, refused
from support.strategies import png

import recordfmt as rf

pytestmark = pytest.mark.once


def test_a_named_range_index_is_a_field(tmp_path, path):
    frame = pd.DataFrame({"x": range(5)}, pd.RangeIndex(20, 10, -2, name="id"))
    frame.to_parquet(file := tmp_path / "t.parquet", row_group_size=2)
    assert "id" not in pq.read_schema(file).names
    assert converted(file, path)[0] == [{"x": n, "id": 20 - 2 * n} for n in range(5)]
    pq.write_table(pq.read_table(file).slice(3), file)  # the description no longer fits
    assert converted(file, path)[0] == [{"x": 3}, {"x": 4}]


def test_periods_are_noted(tmp_path, path):
    pd.DataFrame({"month": pd.period_range("1970-03", periods=1, freq="M")}).to_parquet(tmp_path / "t.parquet")
    rows, outcome = converted(tmp_path / "t.parquet", path)
    assert rows == [{"month": 2}]
    assert "'month' (period[M] as a count from 1970)" in outcome.notes[0]


def save_images(file, description):
    file.with_name("b.png").write_bytes(png(3, 1))
    images = [{"bytes": png(2, 1), "path": "a.png"}, None, {"bytes": None, "path": "b.png"}]
    table = pa.table({"image": images, "label": [1, 0, 0]})
    pq.write_table(table.replace_schema_metadata({"huggingface": json.dumps(description)}), file)
    return file


def features(*names):
    return {"info": {"features": {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": names}}}}


def test_hugging_face_s_images_and_classes(tmp_path, path):
    file = save_images(tmp_path / "a.parquet", features("cat", "dog"))
    rows, outcome = converted(file, path)
    assert outcome.schema == {"image": "image?", "image_path": "string?", "label": "int64"}
    expected = [(png(2, 1), "a.png", 1), (None, None, 0), (png(3, 1), "b.png", 0)]
    assert [tuple(row.values()) for row in rows] == expected
    assert rf.open(path).metadata == {"classes": ["cat", "dog"]}
    refused([file, save_images(tmp_path / "b.parquet", features("dog", "cat"))], path, "b.parquet.*other classes")


@pytest.mark.parametrize("description", [None, [], {"info": {"features": 3}}])
def test_files_with_no_description_are_bytes(tmp_path, path, description):
    file = save_images(tmp_path / "a.parquet", description)
    assert converted(file, path)[1].schema["image"] == "bytes?"
    assert converted(file, path, schema={"image": "image?"})[0][0]["image"] == png(2, 1)


def test_decimals_and_partitions_become_numbers_on_request(tmp_path, path):
    table = pa.table({"price": [decimal.Decimal("1.50"), None], "year": [2024, 2025]})
    pq.write_to_dataset(table, tmp_path / "in", partition_cols=["year"])
    converted(tmp_path / "in", path)
    assert rf.open(path).counts("year") == {"2024": 1, "2025": 1}
    rows, outcome = converted(tmp_path / "in", path, schema={"price": "float64?", "year": "int16"})
    assert not outcome.notes
    assert rows == [{"price": 1.5, "year": 2024}, {"price": None, "year": 2025}]
    refused(tmp_path / "in", path, r"row 0: field 'price': expected int8\?, got '1.50'", schema={"price": "int8?"})
