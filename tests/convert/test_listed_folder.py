"""Converting a folder of files with a table that lists them."""

import json
import shutil

import numpy as np
import pytest
import support
from support.sources import converted, refused
from support.strategies import png

import recordfmt as rf

pytestmark = pytest.mark.once


@pytest.fixture
def exported(tmp_path):
    schema = {
        "image": "image",
        "more": "image[-1]",
        "raw": "bytes?",
        "label": "int8",
        "box": "float32[2]",
        "s": "string",
    }
    records = [(png(n + 1, 1), [png(1, 2)] * n, b"" if n else None, 7 - n, [0.1, np.nan], "007") for n in range(3)]
    rf.write(tmp_path / "first", records, schema)
    support.command("export", tmp_path / "first", tmp_path / "out")
    return tmp_path / "out"


def test_an_export_comes_back(exported, tmp_path, path):
    rows, outcome = converted(exported, path, workers=2)
    first = rf.open(tmp_path / "first", images="bytes")
    assert (outcome.kind, outcome.schema, outcome.notes) == ("folder", first.schema, [])
    support.assert_same(rows, list(first))


@pytest.mark.parametrize(("index", "kept"), [(["s", "n"], ["n", "s"]), ([], [])])
def test_an_export_keeps_the_metadata_and_the_index(tmp_path, path, index, kept):
    metadata = {"classes": ["é", "b"]}
    rf.write(tmp_path / "first", [{"label": 1, "n": 2, "s": "a"}], index=index, metadata=metadata)
    support.command("export", tmp_path / "first", tmp_path / "out")
    converted(tmp_path / "out", path)
    assert rf.open(path).metadata == metadata
    assert json.loads(support.command("info", path, "--json"))["index"] == kept


@pytest.mark.parametrize("change", [{"index": ["other"]}, {"index": 1}, {"metadata": 1}, {"schema": {"a": "int"}}])
def test_a_damaged_description(exported, path, change):
    file = exported / "recordfmt.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    refused(exported, path, "recordfmt.json.*damaged")


def test_an_export_that_was_changed(exported, path):
    (exported / "image/1.png").unlink()
    refused(exported, path, "metadata.jsonl, line 2: there is no file .*1.png")
    assert [row["label"] for row in converted(exported, path, skip_bad=True)[0]] == [7, 5]
    (exported / "metadata.jsonl").write_text('{"other": 1}\n')
    refused(exported, path, r"has the fields \['other'\]")
    (exported / "recordfmt.json").write_text("[]")
    refused(exported, path, "recordfmt.json.*damaged")


@pytest.fixture
def images(tmp_path):
    (tmp_path / "in/more").mkdir(parents=True)
    for width, name in enumerate(["in/a.png", "in/more/b.png", "in/c.png", "outside.png"], 1):
        (tmp_path / name).write_bytes(png(width, 1))
    return tmp_path / "in"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("metadata.csv", "file_name,label\nmore/b.png,dog\na.png,cat\n"),
        ("metadata.jsonl", '{"file_name": "more/b.png", "label": "dog"}\n{"file_name": "a.png", "label": "cat"}\n'),
    ],
)
def test_images_with_a_table(images, path, name, text):
    (images / name).write_text(text)
    rows, outcome = converted(images, path)
    assert rows == [
        {"image": png(2, 1), "file_name": "more/b.png", "label": "dog"},
        {"image": png(1, 1), "file_name": "a.png", "label": "cat"},
    ]
    assert "2 rows for 3" in outcome.notes[0]
    assert rf.open(path).counts("label") == {"cat": 1, "dog": 1}
    assert converted(images, path, kind="images")[1].rows == 3


def test_a_table_names_only_files_within_its_folder(images, path):
    for name in ("../outside.png", str(images.parent / "outside.png"), "a\0.png", ["a.png", 1.5]):
        (images / "metadata.jsonl").write_text(json.dumps({"file_name": name}))
        refused(images, path, "line 1: expected the path of a file within")


def test_exports_convert_one_at_a_time(exported, tmp_path, path):
    for split in ("train", "test"):
        shutil.copytree(exported, tmp_path / "both" / split)
    refused(tmp_path / "both", path, "one at a time")
    refused([exported, tmp_path / "both/test"], path, "one at a time")
