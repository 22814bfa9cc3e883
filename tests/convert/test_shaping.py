"""Class names and dropped fields for any source, and the warnings on a result that is mostly None."""

import json

import pytest
import support
from PIL import Image

import recordfmt as rf
from recordfmt.convert import BadInput, convert
from recordfmt.schema import Schema
from recordfmt.schema.classes import class_names

pytestmark = pytest.mark.once


def names_by_field(path):
    dataset = rf.open(path)
    found = class_names(list(Schema.parse(dataset.schema)), dataset.metadata)
    return {field: list(names.values()) for field, names in found.items()}


def test_names_for_numbers(read, path):
    rows, outcome = read("x,Label\na,1\nb,-1\n", classes=["no", "yes"])
    assert [row["Label"] for row in rows] == [1, -1]
    assert rf.open(path).metadata == {"classes": ["no", "yes"]}
    assert outcome.classes == {"Label": ["no", "yes"]}
    with pytest.raises(BadInput, match="line 3: field 'label' is 9, but the 2 classes count from 0"):
        read("label\n1\n9\n", classes=["no", "yes"], mode="overwrite")
    with pytest.raises(rf.Error, match="if the labels count from 1"):
        read("label\n1\n2\n", classes=["no", "yes"], mode="overwrite", skip_bad=True)


@pytest.mark.parametrize("text", ['["no", "yes"]', '{"1": "yes", "0": "no"}', '{"no": 0}'])
def test_a_file_of_names_is_pointed_out_and_may_be_json(tmp_path, path, text):
    (folder := tmp_path / "in").mkdir()
    (folder / "t.csv").write_text("label\n1\n")
    (names := folder / "label_map.json").write_text(text)
    assert f"--classes {names}" in convert(folder, path, dry_run=True).notes[-1]
    if "yes" in text:
        assert convert(folder, path, classes=names).classes == {"label": ["no", "yes"]}
    else:
        with pytest.raises(BadInput, match="expected a list of class names"):
            convert(folder, path, classes=names)


def test_text_becomes_numbers_in_any_field_and_on_append(read, path):
    classes = {"mood": ["sad", "glad"], "tags": ["O", "B", "I"]}
    line = '{"mood": "glad", "tags": ["B", "O"]}'
    read(line, "t.jsonl", classes=classes, schema={"mood": "int8"})
    rows, _ = read(line, "t.jsonl", classes=classes, mode="append")
    assert [(row["mood"], row["tags"].tolist()) for row in rows] == [(1, [1, 0])] * 2
    assert (rf.open(path).schema, names_by_field(path)) == ({"mood": "int8", "tags": "int64[-1]"}, classes)
    with pytest.raises(rf.SchemaError, match="label 0 is 'sad' in the dataset and 'glad' in the source"):
        read(line, "t.jsonl", classes=classes | {"mood": ["glad", "sad"]}, mode="append")
    with pytest.raises(BadInput, match="'glad' is no class; did you mean 'Glad'"):
        read(line, "t.jsonl", classes={"mood": ["Glad"]}, mode="overwrite")


def test_class_names_follow_their_field(read, path):
    read("a,b,c\n0,0,0\n", classes={"a": ["x"], "b": ["y"]})
    rf.rename_fields(rf.open(path), {"a": "b", "b": "d"})
    assert names_by_field(path) == {"b": ["x"], "d": ["y"]}
    rf.add_fields(rf.drop_fields(rf.open(path), ["b"]), {"b": [0]})
    assert names_by_field(path) == {"d": ["y"]}


def test_descriptions_of_boxes_follow_their_fields(path):
    boxes = {"format": "xyxy", "image": "image", "labels": "labels"}
    metadata = {"boxes": {"boxes": boxes}, "masks": {"image": "the user's own"}}
    rf.write(path, [{"image": 0, "boxes": 0, "labels": 0}], metadata=metadata)
    edited = rf.drop_fields(rf.rename_fields(rf.open(path), {"boxes": "bbox", "image": "photo"}), "labels")
    assert edited.metadata == metadata | {"boxes": {"bbox": {"format": "xyxy", "image": "photo"}}}


@pytest.mark.parametrize(
    ("folders", "given", "expected"),
    [
        ("cat dog", "dog fox cat", [2, 0]),
        ("cat dog", "Dog Cat", [1, 0]),
        ("n01 n02", "tench shark", [0, 1]),
        ("0 10 2", "a b c d e f g h i j k", [0, 10, 2]),
        ("1 2", "a b", [0, 1]),
        ("cat dog", "dog fox", None),
        ("cat dog", "cat", None),
    ],
)
def test_names_for_class_folders(tmp_path, path, folders, given, expected):
    for name in folders.split():
        (tmp_path / "in" / name).mkdir(parents=True)
        Image.new("L", (1, 1)).save(tmp_path / "in" / name / "a.png")
    if expected is None:
        with pytest.raises(BadInput, match="lacks classes that the source has"):
            convert(tmp_path / "in", path, classes=given.split())
        return
    convert(tmp_path / "in", path, classes=given.split())
    assert [row["label"] for row in rf.open(path)] == expected
    assert names_by_field(path) == {"label": given.split()}


@pytest.mark.parametrize("given", ["no, yes", "label=no,yes", "names.txt", "label=names.txt"])
def test_the_command_s_spellings(tmp_path, path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "names.txt").write_bytes(b"\xef\xbb\xbfno\r\nyes\r\n\r\n")
    (tmp_path / "t.csv").write_text("a,b,label\n1,2,yes\n")
    assert "classes of label: no, yes" in support.command("convert", "t.csv", path, "--classes", given, "--drop", "a,b")
    assert list(rf.open(path)) == [{"label": 1}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": ["a"]}, "no field is named like a label"),
        ({"classes": {"xx": ["a"]}}, "no field 'xx'; did you mean 'x'"),
        ({"classes": {"x": ["a"]}}, "needs whole numbers or text"),
        ({"classes": {"x": "nowhere.txt"}}, "nowhere.txt: cannot be read"),
        ({"drop": "y"}, "--drop: there is no field 'y'"),
        ({"drop": "x"}, "leaves no field"),
    ],
)
def test_mistakes(read, options, message):
    with pytest.raises(rf.Error, match=message):
        read("x\n0.5\n", **options)


@pytest.mark.parametrize(
    ("records", "warning"),
    [
        ([{"a": 1, "b": None}] * 3, "None in all of the 3 rows checked: 'b'"),
        ([{"id": 1, "a": 1}, {"id": 2, "b": 1}] * 3, "6 of the 6 rows checked are about half empty"),
        ([{"id": n, f"key{n}": 1} for n in range(120)], "120 fields are None in nearly all"),
        ([{"id": 1, "a": 1, "b": 1}] * 4 + [{"id": 2}], None),
        ([{"id": 1, "note": "x"}] + [{"id": 2}] * 9, None),
    ],
)
def test_a_result_full_of_none(read, records, warning):
    _, outcome = read("\n".join(map(json.dumps, records)), "t.jsonl")
    assert [warning in found for found in outcome.warnings] == ([True] if warning else [])
    assert set(outcome.warnings) <= set(outcome.notes)


def test_skipping_most_rows_is_a_warning(read):
    [warning] = read("a,b\n1,2\n3,4,5\n6,7,8\n", skip_bad=True)[1].warnings
    assert "most rows are bad" in warning
