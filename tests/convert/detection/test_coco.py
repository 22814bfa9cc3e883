"""COCO datasets in the layouts that people have."""

import json

import numpy as np
import pytest
from pycocotools import mask as coco_masks
from support.detection import HEIGHT, WIDTH, Converted, coco, make, picture
from support.sources import use_scratch

import recordfmt as rf
from recordfmt.convert import BadInput, convert

pytestmark = pytest.mark.once

SQUARE = [2, 2, 10, 2, 10, 10, 2, 10]


def captions(name, *texts):
    return coco({name: []}) | {"annotations": [{"image_id": 1, "caption": text} for text in texts], "categories": []}


def official(images=""):
    """The download of COCO 2017, with a picture for each split."""
    kinds = {1: "person", 18: "dog", 90: "toothbrush"}
    files = {f"{images}{split}2017/{name}.jpg": None for split, name in (("train", 1), ("val", 2), ("test", 3))}
    for split, name, category in (("train", "1.jpg", 18), ("val", "2.jpg", 90)):
        files[f"annotations/instances_{split}2017.json"] = coco({name: [{"category_id": category}]}, kinds)
        files[f"annotations/person_keypoints_{split}2017.json"] = coco({name: [{"keypoints": [5, 6, 2, 0, 0, 0]}]})
        files[f"annotations/captions_{split}2017.json"] = captions(name, "a dog", "some dog")
    for split in ("test", "test-dev"):
        files[f"annotations/image_info_{split}2017.json"] = {"images": coco({"3.jpg": []})["images"]}
    return files


@pytest.mark.parametrize("images", ["", "images/"])
def test_the_official_download(run, images):
    done = run(official(images))
    assert list(done.column("split").values()) == ["train", "val", "test"]
    assert list(done.column("labels").values()) == [[1], [2], []]
    assert done.metadata["classes"] == ["person", "dog", "toothbrush"]
    assert [one["id"] for one in done.metadata["coco"]["annotations/instances_val2017.json"]["categories"]] == [
        1,
        18,
        90,
    ]
    assert done.metadata["category_ids"] == [1, 18, 90]
    assert done.rows[f"{images}train2017/1.jpg"]["boxes"].tolist() == [[1, 2, 4, 6]]
    assert done.rows[f"{images}test2017/3.jpg"]["boxes"].shape == (0, 4)
    assert "other tasks than instances; to convert those instead, name them" in done.notes
    assert "the split test has no boxes" in done.notes
    assert done.warnings == ""


def test_another_task_is_chosen_by_naming_its_files(run):
    done = run(official(), ["annotations/person_keypoints_train2017.json", "annotations/person_keypoints_val2017.json"])
    assert done.column("keypoints") == {name: [[[5, 6, 2], [0, 0, 0]]] for name in ("train2017/1.jpg", "val2017/2.jpg")}
    done = run(official(), include="captions_*")
    assert done.column("captions")["val2017/2.jpg"] == ["a dog", "some dog"]
    assert "boxes" not in done.schema and "boxes" not in done.metadata


@pytest.mark.parametrize(
    "sources", [["annotations/instances_val2017.json"], ["annotations/instances_val2017.json", "val2017"]]
)
def test_a_file_that_is_named(run, sources):
    done = run(official(), sources)
    assert done.class_names() == {"val2017/2.jpg": ["toothbrush"]}
    assert done.warnings == ""


def test_a_picture_without_captions_has_an_empty_list(run):
    content = captions("a.jpg", "an ant") | {"images": coco({"a.jpg": [], "b.jpg": []})["images"]}
    assert run({"a.json": content, "a.jpg": None, "b.jpg": None}).column("captions") == {
        "a.jpg": ["an ant"],
        "b.jpg": [],
    }


def test_a_file_that_is_named_from_its_own_folder(tmp_path, path, monkeypatch):
    monkeypatch.chdir(make(tmp_path / "in", official()) / "annotations")
    assert list(Converted("instances_val2017.json", path).rows) == ["val2017/2.jpg"]


def test_a_split_whose_pictures_were_not_downloaded_is_left_out(run):
    done = run({name: content for name, content in official().items() if not name.startswith(("train", "test"))})
    assert list(done.rows) == ["val2017/2.jpg"]
    assert "none of whose pictures is there" in done.warnings and "instances_train2017" in done.warnings


@pytest.mark.parametrize(
    ("file", "written", "stored"),
    [
        ("labels.json", "a.jpg", "data/a.jpg"),  # FiftyOne
        ("annotations/instances_default.json", "a.jpg", "images/a.jpg"),  # CVAT
        ("annotations/instances_default.json", "day/a.jpg", "images/default/day/a.jpg"),
        ("result.json", "images\\a.jpg", "images/a.jpg"),  # Label Studio
        ("result.json", "../../label-studio/media/upload/3/a.jpg", "images/a.jpg"),
        ("result.json", "/home/someone/a.jpg", "a.jpg"),
    ],
)
def test_the_layouts_of_labelling_tools(run, file, written, stored):
    done = run({file: coco({written: [{}]}), stored: None, "README.md": "hello"})
    assert done.class_names() == {stored: ["ant"]}
    assert "split" not in done.schema


def test_roboflow_has_the_same_names_in_each_split_and_two_categories_of_one_name(run):
    kinds, files = {0: "cars", 1: "cars", 2: "vans"}, {}
    for category, split in enumerate(("test", "train", "valid")):
        files |= {
            f"{split}/_annotations.coco.json": coco({"a.jpg": [{"category_id": category}]}, kinds),
            f"{split}/a.jpg": None,
        }
    done = run(files)
    assert list(done.column("labels").items()) == [("train/a.jpg", [1]), ("valid/a.jpg", [2]), ("test/a.jpg", [0])]
    assert done.metadata["classes"] == ["cars", "cars", "vans"]


def test_ids_that_differ_between_splits_are_matched_by_name(run):
    done = run(
        {
            "train.json": coco({"a.jpg": [{}, {"category_id": 2}]}, {1: "ant", 2: "bee"}),
            "val.json": coco({"b.jpg": [{}, {"category_id": 2}]}, {1: "bee", 2: "cat"}),
            "images/a.jpg": None,
            "images/b.jpg": None,
        }
    )
    assert done.class_names() == {"images/a.jpg": ["ant", "bee"], "images/b.jpg": ["bee", "cat"]}
    assert "matched by name" in done.notes and "category_ids" not in done.metadata


def test_one_file_takes_splits_from_its_pictures_folders(run):
    done = run({"all.json": coco({"val/a.jpg": [{}], "train/a.jpg": []}), "train/a.jpg": None, "val/a.jpg": None})
    assert [(row["split"], row["image_id"]) for row in done.rows.values()] == [("train", 2), ("val", 1)]


def test_a_picture_is_not_taken_from_another_split(run):
    files = {"train.json": coco({"1.jpg": [], "2.jpg": [{}]}), "val.json": coco({"2.jpg": [{}]}), "val/2.jpg": None}
    with pytest.raises(BadInput, match=r"train.json, image 2: its picture, 2.jpg, is not there"):
        run(files | {"train/1.jpg": None})
    done = run(files)
    assert list(done.rows) == ["val/2.jpg"] and "train.json" in done.warnings


def test_a_picture_in_two_files_has_one_row(run):
    files = {"train.json": coco({"a.jpg": [{}]}), "val.json": coco({"a.jpg": [{}], "b.jpg": []})}
    done = run(files | {"images/a.jpg": None, "images/b.jpg": None, "images/c.jpg": None})
    assert done.column("split") == {"images/a.jpg": "train", "images/b.jpg": "val"}
    assert "train.json lists too" in done.warnings
    assert "pictures that no COCO file lists (1)" in done.notes


def test_two_folders_that_may_hold_the_pictures(run):
    files = {"labels.json": coco({"a.jpg": [{}]}), "left/a.jpg": None, "right/a.jpg": None}
    with pytest.raises(BadInput, match="a.jpg may be .*left.* or .*right.*--exclude"):
        run(files)
    assert list(run(files, exclude="left").rows) == ["right/a.jpg"]


def test_a_file_cannot_draw_in_pictures_from_outside(run, tmp_path):
    outside = make(tmp_path, {"secret.png": None}) / "secret.png"
    listed = coco({"a.jpg": [], "../secret.png": [], str(outside): []})
    done = run(
        {"labels.json": listed | {"annotations": coco({"a": [{}]})["annotations"]}, "a.jpg": None}, skip_bad=True
    )
    assert list(done.rows) == ["a.jpg"] and done.outcome.skipped_rows == 2


def test_annotations_without_pictures_are_refused(run):
    with pytest.raises(BadInput, match="no pictures are in .*--key annotations"):
        run({"labels.json": coco({"a.jpg": [{}]})}, ["labels.json"])
    with pytest.raises(BadInput, match="none of the pictures that it lists, such as a.jpg, is there"):
        run({"labels.json": coco({"a.jpg": [{}]}), "b.jpg": None})


def test_every_form_of_mask_equals_that_of_pycocotools(run, tmp_path):
    random = np.random.default_rng(0)
    noise = np.asfortranarray(random.random((HEIGHT, WIDTH)) < np.linspace(0, 1, WIDTH) ** 4, np.uint8)
    compressed = coco_masks.encode(noise)
    parts = (random.random((2, 14)) * 30).tolist()
    runs = {"size": [HEIGHT, WIDTH], "counts": [0, 45, 700, 55]}
    forms = [parts, runs, compressed | {"counts": compressed["counts"].decode()}, SQUARE, [[1, 1, 5, 5]], []]
    done = run({"a.json": coco({"a.jpg": [{"segmentation": form} for form in forms]}), "a.jpg": None})
    expected = [
        coco_masks.merge(coco_masks.frPyObjects(parts, HEIGHT, WIDTH)),
        coco_masks.merge([coco_masks.frPyObjects(runs, HEIGHT, WIDTH)]),
        compressed,
        *coco_masks.frPyObjects([SQUARE], HEIGHT, WIDTH),
    ]
    masks = done.only["masks"]
    assert [coco_masks.encode(np.asfortranarray(mask)) for mask in masks[:4]] == expected
    assert np.array_equal(masks[2], noise) and not np.any(masks[4:])
    assert "no outline get an empty mask (1)" in done.notes
    assert done.metadata["masks"] == {
        "masks": {"kind": "instances", "image": "image", "labels": "labels", "boxes": "boxes"}
    }
    assert np.array_equal(rf.open(tmp_path / "out0")[0]["masks"][2], np.dstack([noise] * 3))


def test_a_missing_box_is_taken_from_the_outline(run):
    runs = {"size": [HEIGHT, WIDTH], "counts": [43, 5, 752]}
    annotations = [{"bbox": [], "segmentation": form} for form in ([SQUARE], runs)]
    done = run({"a.json": coco({"a.jpg": annotations}), "a.jpg": None}, drop="masks")
    assert done.only["boxes"].tolist() == [[2, 2, 10, 10], [2, 3, 3, 8]]
    assert "masks" not in done.schema and "masks" not in done.metadata


def test_nothing_of_an_annotation_is_lost(run):
    first = {"id": 900100000001, "iscrowd": 1, "area": 7.5, "score": 0.5, "attributes": {"rotation": 30}}
    content = coco({"a.jpg": [first, {"image_id": "1", "category_id": "1", "bbox": ["1", "2", "3", "4"]}]})
    content["images"][0]["license"] = 3
    done = run({"a.json": content | {"videos": [{}], "info": {"year": 2020}}, "a.jpg": None})
    row = done.only
    assert (row["image_id"], row["annotation_ids"].tolist(), row["iscrowd"].tolist()) == (1, [900100000001, -1], [1, 0])
    assert (row["area"][0], row["scores"][0], row["attributes"]) == (7.5, 0.5, [{"attributes": {"rotation": 30}}, {}])
    assert done.metadata["coco"]["a.json"]["info"] == {"year": 2020}
    assert "left out these keys of the JSON: images.license, videos" in done.notes


def test_lvis_has_urls_and_other_files_have_text_for_ids(run):
    content = coco({"a": [{"image_id": "x1"}]})
    content["images"] = [{"id": "x1", "coco_url": "http://images.example/train2017/1.jpg"}]
    done = run(
        {"lvis.json": b"\xef\xbb\xbf" + json.dumps(content).encode(), "train2017/1.jpg": None, "val2017/1.jpg": None}
    )
    assert done.column("image_id") == {"train2017/1.jpg": "x1"}


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ({"category_id": 7}, "category_id is 7, which 'categories' does not have"),
        ({"bbox": [1, 2, 3]}, "bbox should be x, y, width and height"),
        ({"bbox": [9, 9, -3, 4]}, "bbox should be x, y, width and height"),
        ({"bbox": [1, None, 3, 4]}, "bbox should be finite numbers"),
        ({"bbox": None}, "neither bbox nor segmentation"),
        ({"keypoints": [1, 2]}, "keypoints should be threes"),
        ({"segmentation": [[1, 2, 3]]}, "odd count"),
        ({"segmentation": [[0, 0, 1e12, 0, 5, 5]]}, "far outside"),
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": [3, 4]}}, "do not add up"),
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": "34"}}, "do not add up"),
        ({"segmentation": {"size": [HEIGHT, WIDTH], "counts": "b'34'"}}, "not compressed run lengths"),
        ({"segmentation": {"size": [WIDTH, HEIGHT], "counts": [800]}}, "mask is 20x40, but the picture is 40x20"),
        ({"image_id": 9}, "image 9: annotations have this image_id, but 'images' does not"),
    ],
)
def test_a_bad_annotation_makes_a_bad_row(run, annotation, message):
    files = {"a.json": coco({"a.jpg": [{}], "b.jpg": [annotation]}), "a.jpg": None, "b.jpg": None}
    done = run(files, skip_bad=True)
    [skipped] = done.outcome.skipped
    assert message in str(skipped) and "a.json, image" in skipped.place
    assert "a.jpg" in done.rows


def test_bad_pictures_make_bad_rows(run):
    content = coco({name: [{}] for name in ("a.jpg", "small.jpg", "text.jpg", "./a.jpg", "c.jpg", "d.jpg")})
    content["images"][-1]["id"] = content["annotations"][-1]["image_id"] = 5
    files = {
        "a.jpg": None,
        "small.jpg": picture(np.zeros((5, 5), np.uint8)),
        "text.jpg": "text",
        "c.jpg": None,
        "d.jpg": None,
    }
    reasons = [row.reason for row in run({"a.json": content, **files}, skip_bad=True).outcome.skipped]
    expected = [
        "annotated at 40x20, but the picture is 5x5",
        "no image",
        "listed twice",
        "shares its id",
        "shares its id",
    ]
    assert all(words in reason for words, reason in zip(expected, reasons, strict=True))


@pytest.mark.parametrize(
    ("box", "warning"), [([0.1, 0.1, 0.5, 0.5], "fractions"), ([20, 10, 35, 18], "mix up corners")]
)
def test_boxes_in_another_convention_get_a_warning(run, box, warning):
    assert warning in run({"a.json": coco({"a.jpg": [{"bbox": box}] * 2}), "a.jpg": None}).warnings


def test_a_file_that_is_cut_short(run):
    with pytest.raises(BadInput, match="a.json is not intact JSON"):
        run({"a.json": json.dumps(coco({"a.jpg": [{}]}))[:-9], "a.jpg": None})


def test_classes_renumber_by_name_and_splits_can_be_appended(tmp_path, path):
    folder = make(tmp_path / "in", official())
    classes = ["toothbrush", "dog", "person"]
    convert(folder / "annotations/instances_train2017.json", path, classes=classes)
    done = Converted(folder / "annotations/instances_val2017.json", path, classes=classes, mode="append")
    assert list(done.column("labels").values()) == [[1], [0]]


def test_worker_processes_give_the_same_rows(run):
    names = [f"{number}.jpg" for number in range(40)]
    content = coco({name: [{"segmentation": [SQUARE]}] for name in [*names, "gone.jpg"]})
    files = {"a.json": content} | dict.fromkeys(names)
    alone, shared = (run(files, workers=workers, skip_bad=True) for workers in (1, 2))
    assert list(shared.column("masks").items()) == list(alone.column("masks").items())
    assert shared.outcome.skipped_rows == 1


@pytest.mark.parametrize("name", ["annotations/instances_train.json", "images/_annotations.coco.json"])
@pytest.mark.parametrize("content", ["", "{}", "\0" * 99])
def test_a_file_that_is_damaged_past_recognition_gets_a_warning(run, name, content):
    outcome = run({"images/1.jpg": None, name: content}).outcome
    assert outcome.kind == "images" and name in outcome.warnings[0]


def test_nothing_is_kept_in_tmpdir(tmp_path, path, monkeypatch):
    scratch = use_scratch(monkeypatch, tmp_path / "scratch")
    seen = []
    convert(make(tmp_path / "in", official()), path, progress=lambda *_: seen.extend(scratch.glob("recordfmt-coco*")))
    assert not seen and not any(scratch.iterdir())
