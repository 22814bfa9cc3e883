"""Pictures and label files that share a name with others are not taken for each other."""

import json

import pytest
from PIL import Image

import recordfmt as rf
from recordfmt.convert import convert

pytestmark = pytest.mark.once


def save_pictures(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8)).save(folder / name)


def save_coco(file, *names):
    images = [{"id": n, "file_name": name} for n, name in enumerate(names)]
    boxes = [{"id": n, "image_id": n, "category_id": 1, "bbox": [n, n, 2, 2]} for n in range(len(names))]
    file.write_text(json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "a"}]}))


def test_a_picture_of_a_missing_folder_is_missing(tmp_path, path):
    save_pictures(folder := tmp_path / "in", "batch_1/1.jpg", "batch_1/2.jpg")
    save_coco(folder / "annotations.json", "batch_1/2.jpg", "batch_2/1.jpg")
    outcome = convert(folder, path, skip_bad=True)
    assert [row["file"] for row in rf.open(path)] == ["batch_1/2.jpg"]
    assert "batch_2/1.jpg, is not there" in outcome.skipped[0].reason


def test_a_file_whose_pictures_are_absent_and_have_namesakes(tmp_path, path):
    save_pictures(folder := tmp_path / "in", "batch_1/1.jpg", "batch_2/1.jpg")
    save_coco(folder / "annotations.json", "batch_1/1.jpg", "batch_2/1.jpg")
    save_coco(folder / "annotations_unofficial.json", "unofficial/1.jpg")
    outcome = convert(folder, path)
    assert (outcome.rows, "annotations_unofficial.json" in outcome.warnings[0]) == (2, True)


def test_labels_go_before_the_annotations_that_they_were_made_from(tmp_path, path):
    save_pictures(folder := tmp_path / "in", "train/images/1.jpg")
    for name, text in {"annotations": "2,2,4,4,1,0,0,0", "labels": "0 0.5 0.5 0.5 0.5"}.items():
        (folder / "train" / name).mkdir()
        (folder / "train" / name / "1.txt").write_text(text)
    convert(folder, path, kind="yolo")
    assert rf.open(path)[0]["boxes"].tolist() == [[2, 2, 6, 6]]
