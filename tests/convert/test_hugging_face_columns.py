"""Converting the columns that Hugging Face marks as images, audio and class labels."""

import pyarrow as pa
import pytest
from support.sources import converted, refused
from support.strategies import png
from support.tables import FILE_CELL, column, real_sample, save, write_files

import recordfmt as rf

pytestmark = pytest.mark.once

IMAGE = {"_type": "Image"}
A, B = png(2, 1), png(3, 1)


def by_path(file, *paths):
    return save(file, {"image": pa.array([{"path": str(path)} for path in paths], FILE_CELL)}, {"image": IMAGE})


def test_relative_paths_start_at_the_file_or_at_the_source(tmp_path, path):
    source = write_files(tmp_path / "in", {"data/pics/a.png": A, "pics/b.png": B})
    by_path(source / "data/t.parquet", "pics/a.png", "pics/b.png")
    rows, outcome = converted(source, path)
    assert outcome.schema == {"image": "image", "image_path": "string"}
    assert rows == [{"image": A, "image_path": "pics/a.png"}, {"image": B, "image_path": "pics/b.png"}]


@pytest.mark.parametrize("name", ["t.parquet", "t.arrow"])
def test_the_pictures_beside_a_table_that_names_them_are_not_the_source(tmp_path, path, name):
    names = [f"pics/{number}.png" for number in range(60)]
    by_path(write_files(tmp_path / "in", dict.fromkeys(names, A)) / name, *names)
    rows, outcome = converted(tmp_path / "in", path)
    assert (column(rows, "image_path"), outcome.warnings) == (names, [])


@pytest.mark.parametrize("spell", [lambda file: file, lambda file: f"../pics/{file.name}"])
def test_files_outside_the_source_need_the_option(tmp_path, path, spell):
    pictures = write_files(tmp_path / "pics", {"a.png": A})
    file = by_path(tmp_path / "in/t.parquet", spell(pictures / "a.png"))
    refused(file, path, "t.parquet: field 'image' has a path in place of its file.*--files image=FOLDER", skip_bad=True)
    assert column(converted(file, path, files={"image": pictures})[0], "image") == [A]
    assert converted(file, path, drop="image")[0] == [{"image_path": str(spell(pictures / "a.png"))}]


def test_a_folder_that_has_moved_is_found_by_its_name(tmp_path, path):
    pictures = write_files(tmp_path / "here/pics", {"cat/1.png": A, "1.png": B})
    file = by_path(tmp_path / "in/t.parquet", "/home/ann/pics/cat/1.png", "/home/ann/pics/dog/1.png")
    rows, outcome = converted(file, path, files={"image": pictures}, skip_bad=True)
    assert (column(rows, "image"), outcome.skipped_rows) == ([A], 1)


def test_urls_are_not_fetched(tmp_path, path):
    refused(by_path(tmp_path / "t.parquet", "hf://datasets/a/b/c.png"), path, "is a URL")


@pytest.mark.parametrize(
    "feature", [[IMAGE], *({"_type": kind, "feature": IMAGE} for kind in ("List", "LargeList", "Sequence"))]
)
def test_lists_of_images(tmp_path, path, feature):
    lists = pa.array([[{"bytes": A}, {"bytes": B}], [{"bytes": A}], [], None], pa.list_(FILE_CELL))
    rows, outcome = converted(save(tmp_path / "t.parquet", {"images": lists}, {"images": feature}), path)
    assert (outcome.schema, column(rows, "images")) == ({"images": "image[-1]?"}, [[A, B], [A], [], None])


def test_lists_of_files_that_nothing_marks(tmp_path, path):
    cells = [{"bytes": A, "path": "a.png"}]
    file = save(tmp_path / "t.parquet", {"images": [cells]})
    assert converted(file, path)[0] == [{"images": cells}]
    assert converted(file, path, schema={"images": "image[-1]"})[0] == [{"images": [A], "images_path": ["a.png"]}]


def test_audio_and_files_at_any_depth_are_read_by_path(tmp_path, path):
    write_files(tmp_path, {"a.wav": b"RIFF", "b.png": B})
    columns = {
        "audio": pa.array([{"path": "a.wav"}], FILE_CELL),
        "clips": pa.array([[{"path": "a.wav"}]], pa.large_list(FILE_CELL)),
        "turns": pa.array([[{"crop": {"path": "b.png"}}]], pa.list_(pa.struct([("crop", FILE_CELL)]))),
    }
    features = {"audio": {"_type": "Audio"}, "clips": [{"_type": "Audio"}], "turns": [{"crop": IMAGE}]}
    rows, outcome = converted(save(tmp_path / "t.arrow", columns, features), path, drop="clips_path")
    assert outcome.schema == {"audio": "bytes", "audio_path": "string", "clips": "bytes[-1]", "turns": "msgpack"}
    turns = [{"crop": {"bytes": B, "path": "b.png"}}]
    assert rows == [{"audio": b"RIFF", "audio_path": "a.wav", "clips": [b"RIFF"], "turns": turns}]


def test_images_with_no_paths_are_no_cause_for_a_warning(tmp_path, path):
    file = save(tmp_path / "t.parquet", {"image": pa.array([{"bytes": A}], FILE_CELL)}, {"image": IMAGE})
    rows, outcome = converted(file, path)
    assert (rows, outcome.warnings) == ([{"image": A, "image_path": None}], [])


def test_a_column_may_have_the_name_of_the_paths(tmp_path, path):
    file = save(tmp_path / "t.parquet", {"image": [{"bytes": A, "path": "a"}], "image_path": ["b"]}, {"image": IMAGE})
    assert converted(file, path)[0] == [{"image": A, "image.path": "a", "image_path": "b"}]


def test_class_names_under_any_column(tmp_path, path):
    def label(*names):
        return {"_type": "ClassLabel", "names": names}

    columns = {"mood": [1, -1], "tags": [[0], [1]], "objects": [{"category": [0]}] * 2, "edited": ["x", "y"]}
    features = {
        "mood": label("sad", "glad"),
        "tags": {"_type": "List", "feature": label("O", "B")},
        "objects": {"category": [label("ant")]},
        "edited": label("no", "longer"),
        "removed": label("gone"),
    }
    rows, outcome = converted(save(tmp_path / "t.parquet", columns, features), path)
    assert column(rows, "mood") == [1, -1]
    expected = {"mood": ["sad", "glad"], "tags": ["O", "B"], "objects.category": ["ant"]}
    assert (outcome.classes, rf.open(path).metadata) == (expected, {"field_classes": expected})


def test_what_datasets_2_saved(tmp_path, path):
    [row], outcome = converted(real_sample("datasets2", tmp_path), path)
    images = {"pages": "image[-1]", "frames": "image[-1]"}
    assert outcome.schema == {"tags": "int64[-1]", "objects": "msgpack", **images, "grid": "float32[-1,2]"}
    assert outcome.classes == {"tags": ["O", "B"], "objects.category": ["ant", "bee"]}
    assert (row["objects"], len(row["frames"]), row["grid"].tolist()) == ({"category": [1]}, 2, [[1, 2]])
