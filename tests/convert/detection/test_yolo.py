"""YOLO datasets in the layouts that people have."""

import numpy as np
import pytest

from recordfmt.convert import BadInput

pytestmark = pytest.mark.once

ANT, BEE = "0 0.5 0.5 0.5 0.5\n", "1 0.25 0.5 0.5 1\n"
NAMES = "names: [ant, bee]\n"
ULTRALYTICS = {"images/train/a.jpg": None, "labels/train/a.txt": ANT, "images/val/a.jpg": None, "labels/val/a.txt": BEE}
ROBOFLOW = {
    "train/images/a.jpg": None,
    "train/labels/a.txt": ANT,
    "valid/images/a.jpg": None,
    "valid/labels/a.txt": BEE,
}


def one_picture(label, description=NAMES):
    return {"images/a.jpg": None, "labels/a.txt": label, "data.yaml": description}


@pytest.mark.parametrize(
    ("files", "description"),
    [
        (ULTRALYTICS, "path: ../datasets/mine\ntrain: images/train\nval: images/val\ntest:\nnames: {1: bee, 0: ant}"),
        (ULTRALYTICS, NAMES + "train: [images/train]\nval:\n- ./images/val/"),
        (ULTRALYTICS, NAMES + "train: /content/train/mine/images/train\nval: C:\\data\\images\\val"),
        (ULTRALYTICS, NAMES + "path: images\ntrain: train\nval: val"),
        (ULTRALYTICS, NAMES),
        (
            ULTRALYTICS | {"t.txt": "./images/train/a.jpg\r\n", "v.txt": "/gone/val/a.jpg"},
            NAMES + "train: t.txt\nval: v.txt",
        ),
        (ROBOFLOW, NAMES + "nc: 2\ntrain: ../train/images\nval: ../valid/images\ntest: ../test/images"),
        (ROBOFLOW, NAMES + "train: Bees-3/train/images\nval: Bees-3/valid/images"),
    ],
)
@pytest.mark.parametrize("source", ["", "data.yaml"])
def test_the_splits_of_a_data_yaml(run, files, description, source):
    done = run(files | {"data.yaml": description}, [source])
    assert list(done.column("split").values()) == ["train", "val"]
    assert list(done.class_names().values()) == [["ant"], ["bee"]]
    assert list(done.column("boxes").values()) == [[[10, 5, 30, 15]], [[0, 0, 20, 20]]]
    assert done.warnings == ""


def test_the_yaml_decides_the_splits_whatever_the_folders_are_called(run):
    done = run(ULTRALYTICS | {"config/bees.yml": NAMES + "path: ..\ntest: images/train\ntrain: images/val"})
    assert list(done.column("split").items()) == [("images/val/a.jpg", "train"), ("images/train/a.jpg", "test")]


def test_a_folder_that_is_given_for_two_splits_is_converted_once(run):
    done = run(ULTRALYTICS | {"data.yaml": NAMES + "train: images/train\nval: images/train"})
    assert list(done.rows) == ["images/train/a.jpg"]
    assert "listed for both train and val" in done.warnings
    assert "labelled pictures that no split lists" in done.warnings


def test_options_choose_rows_and_keep_their_labels_and_names(run):
    files = ULTRALYTICS | {"data.yaml": NAMES + "train: images/train\nval: images/val"}
    assert run(files, include="images/val").class_names() == {"images/val/a.jpg": ["bee"]}
    assert run(files, exclude="val").class_names() == {"images/train/a.jpg": ["ant"]}
    assert run(files, splits={"held": "val"}).column("split") == {"images/val/a.jpg": "held"}
    assert "split" not in run(files, splits=False).schema
    assert list(run(files, ["images", "labels", "data.yaml"]).class_names().values()) == [["ant"], ["bee"]]


def test_darknet(run):
    files = {
        "obj/a.jpg": None,
        "obj/a.txt": ANT,
        "obj/b.jpg": None,
        "obj/b.txt": BEE,
        "obj.names": "ant\r\nbee\r\n\r\n",
    }
    done = run(files | {"train.txt": "data/obj/b.jpg\ndata/obj/gone.jpg\n", "test.txt": "data/obj/a.jpg"})
    assert done.column("split") == {"obj/b.jpg": "train", "obj/a.jpg": "test"}
    assert done.class_names() == {"obj/b.jpg": ["bee"], "obj/a.jpg": ["ant"]}
    assert "gone.jpg in train.txt" in done.warnings


def test_folders_of_the_same_names_keep_their_own_labels(run):
    files = {f"images/{clip}/1.jpg": None for clip in "xyz"} | {"labels/x/1.txt": ANT, "labels/y/1.txt": BEE}
    assert list(run(files | {"labels/w/1.txt": ANT}).column("labels").values()) == [[0], [1], []]


def test_without_names_there_is_a_note_and_classes_gives_them(run):
    files = {"a.jpg": None, "a.txt": BEE}
    done = run(files)
    assert done.outcome.kind == "yolo" and "classes" not in done.metadata and "--classes" in done.notes
    assert run(files, classes=["ant", "bee"]).class_names() == {"a.jpg": ["bee"]}


def test_names_are_kept_as_they_are_written(run):
    assert run(one_picture(ANT, "names: [no, 010, 1.10, null]")).metadata["classes"] == ["no", "010", "1.10", "null"]


def test_backgrounds_are_rows_and_other_pictures_are_not(run):
    more = {
        "images/b.jpg": None,
        "labels/b.txt": "",
        "images/c.jpg": None,
        "labels/gone.txt": ANT,
        "runs/plot.png": None,
    }
    done = run(one_picture(ANT) | more)
    assert [row["boxes"].shape for row in done.rows.values()] == [(1, 4), (0, 4), (0, 4)]
    for words in (
        "an empty label file",
        "no label file",
        "label files that have no picture",
        "folders that have no labels",
    ):
        assert words in done.notes


def test_no_labels_at_all_is_an_error(run):
    with pytest.raises(BadInput, match="no picture has a label file"):
        run({"images/train/a.jpg": None, "data.yaml": NAMES + "train: images/train"})


def test_polygons_give_masks_and_boxes(run):
    done = run(one_picture("1 0.25 0.25 0.5 0.25 0.75 0.25 0.75 0.5 0.25 0.5\n" + ANT))
    expected = np.zeros((2, 20, 40))
    expected[0, 5:10, 10:30] = 1
    assert np.array_equal(done.only["masks"], expected)
    assert done.only["boxes"].tolist() == [[10, 5, 30, 10], [10, 5, 30, 15]]
    assert "corners" not in done.schema


def test_oriented_boxes_keep_their_corners(run):
    done = run(one_picture("0 0.5 0 1 0.5 0.5 1 0 0.5"))
    assert done.only["corners"].tolist() == [[[20, 0], [40, 10], [20, 20], [0, 10]]]
    assert done.only["boxes"].tolist() == [[0, 0, 40, 20]]


@pytest.mark.parametrize(("width", "points", "visible"), [(3, "0.25 0.5 2 0 0 0", 2), (2, "0.25 0.5 -1 -1", 1)])
def test_poses(run, width, points, visible):
    done = run(one_picture(f"0 0.5 0.5 0.5 0.5 {points}", NAMES + f"kpt_shape: [2, {width}]\nflip_idx: [1, 0]"))
    assert done.only["keypoints"].tolist() == [[[10, 10, visible], [0, 0, 0]]]
    assert done.metadata["keypoints"]["keypoints"]["flip_idx"] == [1, 0]
    assert "masks" not in done.schema


def test_a_confidence_column(run):
    row = run(one_picture("\ufeff0.0\t0.5  0.5 0.5 5e-1 0.75 \r\n\r\n")).only
    assert (row["boxes"].tolist(), row["scores"].tolist()) == ([[10, 5, 30, 15]], [0.75])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 20 10 8 8", "8 is not normalised"),
        ("2 0.5 0.5 0.5 0.5", "the label is 2, but the 2 classes count from 0"),
        ("0.5 0.5 0.5 0.5 0", "should be a whole number"),
        ("ant 0.5 0.5 0.5 0.5", "should be finite numbers"),
        ("0 0,5 0,5 0,5 0,5", "should be finite numbers"),
        ("0 nan 0.5 0.5 0.5", "should be finite numbers"),
        ("0 0.5 0.5 0.5", "there are 4 numbers"),
        ("0 0.5 0.5 0.5 0.5 17", "should be a confidence"),
        ("0 0.5 0.5 0.5 0.5 0.1 0.1 2", "poses need kpt_shape"),
        ("0 0.5 0.5 0.5 0.5 0.1 0.1 2 0.2 0.2 2", "data.yaml needs kpt_shape"),
    ],
)
def test_a_bad_line_is_named(run, line, message):
    with pytest.raises(BadInput, match=f"a.txt: line 2: .*{message}"):
        run(one_picture(ANT + line))


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"data.yaml": NAMES + "x: !!python/object/apply:os.getcwd []"}, "not plain YAML"),
        ({"data.yaml": NAMES + "nc: 3"}, "nc: 3, but 2 names"),
        ({"data.yaml": "names: {ant: 0}"}, "a name for each label"),
        ({"data.yaml": NAMES + "kpt_shape: 17"}, "kpt_shape should be"),
        ({"more/data.yaml": "names: [bee, ant]"}, "list different classes"),
        ({"dataset.yaml": NAMES}, "both describe a dataset"),
    ],
)
def test_a_bad_description_is_refused(run, files, message):
    with pytest.raises(BadInput, match=message):
        run(one_picture(ANT) | files)


def test_a_download_script_is_not_run(run, tmp_path):
    description = NAMES + f"val: gone\ndownload: |\n  open({str(tmp_path / 'ran')!r}, 'w')"
    assert "has gone for val, but no pictures are there" in run(one_picture(ANT, description)).notes
    assert not (tmp_path / "ran").exists()
