"""What the folders of pictures and sounds mean: splits, classes, kinds of file, or nothing."""

import io
import itertools
import re

import pytest
from click.testing import CliRunner
from PIL import Image
from support.recordings import movie, sound
from support.sources import converted, refused

import recordfmt as rf
from recordfmt.cli import main
from recordfmt.convert import convert

pytestmark = pytest.mark.once


def expand(patterns):
    """The paths that a shell would make of patterns with braces."""
    for pattern in patterns.split():
        pieces = [piece.split(",") for piece in re.split(r"[{}]", pattern)]
        yield from map("".join, itertools.product(*pieces))


@pytest.fixture
def tree(tmp_path):
    def save(patterns):
        for shade, name in enumerate(expand(patterns)):
            file = tmp_path / "in" / name
            (file if name.endswith("/") else file.parent).mkdir(parents=True, exist_ok=True)
            if file.suffix in (".png", ".jpg"):
                Image.new("L", (2, 2), shade).save(content := io.BytesIO(), "PNG")
                file.write_bytes(content.getvalue())
            elif file.suffix == ".wav":
                file.write_bytes(sound(frames=1 + shade))
            elif not name.endswith("/"):
                file.write_text(f"in {name}\n")
        return tmp_path / "in"

    return save


def meanings(source, path, **options):
    """Each row's split and class as "split:class", and the outcome."""
    rows, outcome = converted(source, path, **options)
    classes = rf.open(path).metadata.get("classes", [])
    names = [classes[row["label"]] if row.get("label") is not None else "" for row in rows]
    return " ".join(f"{row.get('split') or ''}:{name}" for row, name in zip(rows, names, strict=True)), outcome


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ("seg_{train,test}/{forest,sea}/1.png", "seg_test:forest seg_test:sea seg_train:forest seg_train:sea"),
        ("{train,test}/{forest,sea}/1.png models/", "test:forest test:sea train:forest train:sea"),
        ("{train,test}/{a,b}/1.png code/run.py", "test:a test:b train:a train:b"),
        ("seg_train/seg_train/{a,b}/1.png seg_pred/seg_pred/1.png", "seg_pred: seg_train:a seg_train:b"),
        ("archive/v2/{Training,Testing}/{a,b}/1.png", "Testing:a Testing:b Training:a Training:b"),
        ("PetImages/{Cat,Dog}/1.png", ":Cat :Dog"),
        ("images/{cat,dog}/1.png annotations/list.md", ":cat :dog"),
        ("{cat,dog}/{train,val}/1.png", "train:cat val:cat train:dog val:dog"),
        ("train/{n1,n2}/images/1.png test/images/1.png", "test: train:n1 train:n2"),
        ("{train,test}_images/1.png", "test: train:"),
        ("{train,val}2017/1.png", "train2017: val2017:"),
        ("{train,test}{A,B}/1.png", "test:a test:b train:a train:b"),
        ("train/{a,b}/1.png unlabeled/1.png", "train:a train:b unlabeled:"),
        ("{train,test}_{0,1}.png", "test: test: train: train:"),
        ("images/1.png", ":"),
        ("images_{001,002}/images/1.png", ": :"),
        ("train/part{1,2}/{a,b}/1.png", "train:a train:b train:a train:b"),
        # These only look like splits or kinds of file.
        ("{bus,car,train}/1.png", ":bus :car :train"),
        ("{freight,passenger}_train/1.png", ":freight_train :passenger_train"),
        ("{train,test}/{bus,train}/1.png", "test:bus test:train train:bus train:train"),
        ("{freight_train,zebra}/1.png", ":freight_train :zebra"),
        ("cat/shoot/1.png", ":cat"),
        ("train/{part1,part2,rest}/1.png val/part1/1.png", "train:part1 train:part2 train:rest val:part1"),
        ("{mask,no_mask}/1.png", ":mask :no_mask"),
        ("clean/1.png noisy/2.png", ":clean :noisy"),
        ("bus/1.png train/1.png train_1.png", ":bus :train :"),
    ],
)
def test_what_folders_mean(tree, path, files, expected):
    found, outcome = meanings(tree(files), path)
    assert found == expected
    assert not outcome.warnings


@pytest.mark.parametrize(
    ("files", "warning"),
    [
        ("train/{a,b}/1.png test/{c,d}/1.png", "shares no class"),
        ("{art,photo}/{cat,dog}/1.png", "holds only folders"),
        ("{images,figures}/1.png", "named like a kind of file"),
        ("{Set,set}_part_1/1.png", "may be copies"),
        ("a/{1,1_mask,1_mask_1}.png", "have another already"),
        ("train/{a,b}/1.png samples/1.png", "because they lie beside some: samples"),
        ("{low,high}/{1,2}.png", "may be pairs"),
        ("{forms,images,labels,receipts}/1.png", "may be masks"),
        ("rgb/a.png depth/b.png", "rows of their own"),
        ("{freight_train,test_tube}/1.png", "named like splits"),
        ("{photos,gt}/1.png", "may be masks"),
        ("{a,b}/1.png info.mat", "may hold labels"),
        ("{a,b}/{1.png,1.mp4}", "video files"),
        (f"{{{','.join(f'p{n}' for n in range(21))}}}/1.png", "may be samples"),
    ],
)
def test_a_likely_misreading_is_a_warning(tree, path, files, warning):
    [found] = converted(tree(files), path)[1].warnings
    assert warning in found


def test_options_override_the_meanings(tree, path):
    root = tree("{art,photo}/{cat,dog}/1.png")
    assert meanings(root, path, class_level=2)[0] == ":cat :dog :cat :dog"
    assert meanings(root, path, class_level=0)[0] == ": : : :"
    found, outcome = meanings(root, path, splits={"train": "photo", "test": "art"})
    assert (found, outcome.warnings) == ("test:cat test:dog train:cat train:dog", [])
    assert meanings(root, path, splits={"train": "photo"})[0] == "train:cat train:dog"
    assert meanings(root, path, exclude="art")[0] == ":cat :dog"


def test_splits_by_pattern_or_not_at_all(tree, path):
    root = tree("{train,test}/{a,b}/{1,2}.png")
    found, outcome = meanings(root, path, splits=False, include="1.png")
    assert (found, "split" in outcome.schema) == (":a :b :a :b", False)
    assert meanings(root, path, class_level=1, include="a/1.png")[0] == ":test :train"
    assert meanings(root / "train", path, splits={"x": "1.*", "y": "2.*"})[0] == "x:a y:a x:b y:b"


def test_named_folders_mean_the_same(tree, path):
    root = tree("{cat,dog}/{train,val}/1.png")
    assert meanings([root / "cat", root / "dog"], path)[0] == "train:cat val:cat train:dog val:dog"


def test_an_append_to_a_dataset_with_no_split(tree, path):
    root = tree("{train,test}/{a,b}/1.png")
    convert(root / "train", path)
    outcome = convert(root, path, mode="append")
    assert [row["label"] for row in rf.open(path)] == [0, 1] * 3
    assert "has no field 'split'" in outcome.warnings[0]


@pytest.mark.parametrize(
    ("files", "field", "other"),
    [
        ("{images,masks}/{1,2}.png", "mask", "masks/{1,2}.png"),
        ("train/images/img_{1,2}.jpg train/masks/{1,2}_mask.png", "mask", "train/masks/{1,2}_mask.png"),
        ("{images,annotations}/{train,val}/1.png", "annotation", "annotations/{train,val}/1.png"),
        ("{test,train}_{images,masks}/1.png", "mask", "{test,train}_masks/1.png"),
        ("{a,b}/{images,masks}/1.png", "mask", "{a,b}/masks/1.png"),
        ("leftImg8bit/val/x_07_leftImg8bit.png gtFine/val/x_07_gtFine_ids.png", "gt", "gtFine/val/x_07_gtFine_ids.png"),
        ("D_{train,valid}_HR/01.png D_{train,valid}_LR_cubic/X2/01x2.png", "hr", "D_{train,valid}_HR/01.png"),
        ("with_GT/{a,b}/{1,1_mask}.png", "mask", "with_GT/{a,b}/1_mask.png"),
        ("images/21_training.png 1st_manual/21_manual1.png", "manual", "1st_manual/21_manual1.png"),
        ("{train,val}/01.png {train,val}_labels/01_L.png", "mask", "{train,val}_labels/01_L.png"),
        ("A_Train_Input/01.jpg B_Train_GroundTruth/01_seg.png", "ground_truth", "B_Train_GroundTruth/01_seg.png"),
        ("{input,target}/{1,2}.png", "target", "target/{1,2}.png"),
    ],
)
def test_masks_go_with_their_pictures(tree, path, files, field, other):
    root = tree(files)
    rows, outcome = converted(root, path)
    assert [row[field] for row in rows] == [(root / name).read_bytes() for name in expand(other)]
    assert [row["image"] for row in rows] == [(root / row["file"]).read_bytes() for row in rows]
    assert (outcome.schema[field], outcome.warnings) == ("image", [])


def test_masks_that_are_missing_or_do_not_pair(tree, path):
    root = tree("images/{1,2,3}.png masks/{1,2,9}.png")
    rows, outcome = converted(root, path)
    assert [row["mask"] is None for row in rows] == [False, False, True]
    assert "9.png" in outcome.warnings[0]
    rows, outcome = converted(tree("masks/{7,8}.png"), path)
    assert (len(rows), "3 of 5 are named like none there" in outcome.warnings[0]) == (8, True)
    assert converted(root, path, exclude="masks")[1].schema == {"image": "image", "file": "string"}
    refused(tree("masks/1_gt.png"), path, "both .* go with")


def test_captions_beside_pictures(tree, path, tmp_path):
    rows, outcome = converted(tree("{1,2,3}.png {1,2}.txt"), path)
    assert [row["text"] for row in rows] == ["in 1.txt", "in 2.txt", None]
    assert not outcome.notes
    convert(tmp_path / "in", path, mode="overwrite", exclude="*.txt")
    assert convert(tmp_path / "in", path, mode="append").rows == 3


def test_sounds_in_class_folders(tree, path):
    rows, outcome = converted(tree("{no,yes}/{1,2}.wav cover.png"), path)
    assert outcome.schema == {"audio": "audio", "label": "int64", "file": "string"}
    assert rows[2] == {"audio": sound(frames=3), "label": 1, "file": "yes/1.wav"}


def test_masks_beside_the_splits(tree, path):
    root = tree("{train,test}/good/0.png test/bent/0.png ground_truth/bent/0_mask.png")
    rows, outcome = converted(root, path)
    assert [(row["file"], row["ground_truth"]) for row in rows] == [
        ("test/bent/0.png", (root / "ground_truth/bent/0_mask.png").read_bytes()),
        ("test/good/0.png", None),
        ("train/good/0.png", None),
    ]
    assert (outcome.classes, outcome.warnings) == ({"label": ["bent", "good"]}, [])


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"meta/train.txt": "a/1\nb/2\n", "meta/test.txt": "a/2\r\n\r\n"}, "train:a test:a :b train:b"),
        ({"trainlist01.txt": "a/1.png 1\na/2.png 1\n", "testlist01.txt": "b\\1.png\n"}, "train:a train:a test:b :b"),
        ({"validation_list.txt": "a/2.png", "testing_list.txt": "./b/2.png"}, "train:a validation:a train:b testing:b"),
        ({"train.txt": "a/1\nb/1\ngone/2", "test.txt": "a/2"}, "train:a test:a train:b :b"),
        ({"train.txt": "/old/a/1.png", "val.txt": "a/2", "trainval.txt": "a/1\na/2"}, "train:a val:a :b :b"),
    ],
)
def test_splits_from_lists(tree, path, lists, expected):
    root = tree("{a,b}/{1,2}.png meta/")
    for name, text in lists.items():
        (root / name).write_text(text)
    found, outcome = meanings(root, path)
    assert found == expected
    assert bool(outcome.warnings) == ("trainval.txt" in lists)  # which is left out


def test_lists_of_several_folds(tree, path):
    root = tree("{a,b}/1.png")
    for name, text in {"train1": "a/1", "test1": "b/1", "train2": "b/1", "test2": "a/1"}.items():
        (root / f"{name}.txt").write_text(text)
    found, outcome = meanings(root, path)
    assert (found, "several folds" in outcome.warnings[-1]) == (":a :b", True)
    assert meanings(root, path, exclude="*1.txt")[0] == "test:a train:b"


def test_a_label_map_of_class_names(tree, path):
    root = tree("train/{n1,n2}/images/1.png val/images/v{1,2}.png")
    (root / "map").write_text("v1.png\tn2\t0\t9\nv2.png\tn1\t4\t7\n")
    assert meanings(root, path, label_map=root / "map")[0] == "train:n1 train:n2 val:n2 val:n1"
    refused(root / "val", path, "line 1: expected a name and one whole number", label_map=root / "map")


def test_an_empty_class_keeps_its_label_whatever_its_name(tree, path):
    outcome = converted(tree("{cat,zebra}/1.png mask/ labels/ annotations/a.md"), path)[1]
    assert outcome.classes == {"label": ["cat", "labels", "mask", "zebra"]}


def test_a_pattern_that_matches_every_folder_leaves_the_classes(tree, path):
    found, _ = meanings(tree("{a,b}/{1,2}.png"), path, splits={"test": "*1.png", "train": "*"})
    assert found == "test:a train:a test:b train:b"


@pytest.mark.parametrize("content", [b"caf\xe9", b"0 0.5 0.5 0.1 0.1"])
def test_text_files_that_are_no_captions(tree, path, content):
    root = tree("{a,b}/1.png")
    for name in "ab":
        (root / name / "1.txt").write_bytes(content)
    _, outcome = converted(root, path)
    assert (list(outcome.schema), "1.txt" in outcome.warnings[0]) == (["image", "label", "file"], True)


def test_patterns_on_a_folder_with_a_metadata_table(tree, path):
    root = tree("{train,test}/1.png")
    (root / "metadata.csv").write_text("file_name,n\ntrain/1.png,1\ntest/1.png,2\n")
    assert [row["n"] for row in converted(root, path, include=["train", "metadata.csv"])[0]] == [1]
    assert "unless --include names them" in converted(root, path, include="train")[1].warnings[0]
    rows, _ = converted(root, path, splits={"held": "test", "rest": "*"})
    assert {row["n"]: row["split"] for row in rows} == {1: "rest", 2: "held"}


def test_numbered_classes_that_come_again_elsewhere(tree, path):
    root = tree("{Greek,Latin}/character0{1,2}/1.png")
    assert "are one class: character01, character02" in converted(root, path, class_level=2)[1].warnings[0]
    (root / "map").write_text("Greek/character01 0\nGreek/character02 1\nLatin/character01 2\nLatin/character02 3\n")
    assert [row["label"] for row in converted(root, path, label_map=root / "map")[0]] == [0, 1, 2, 3]


def test_no_classes_in_the_names_of_splits_at_level_0(tree, path):
    assert "label" not in converted(tree("{train,test}{A,B}/1.png"), path, class_level=0)[1].schema


def test_a_folder_of_videos_has_transport_streams_but_no_typescript(tree, path):
    folder = tree("player.ts")
    for name, form in {"a.ts": ("mpegts",), "b.flv": ("flv",), "c.wmv": ("asf", "wmv2")}.items():
        (folder / name).write_bytes(movie(*form))
    assert "Converted 3 rows from video files" in CliRunner().invoke(main, ["convert", str(folder), str(path)]).output
    assert [row["file"] for row in rf.open(path)] == ["a.ts", "b.flv", "c.wmv"]


def test_empty_recordings_are_noted(tree, path):
    folder = tree("a.wav")
    (folder / "b.wav").write_bytes(sound(frames=0))
    outcome = convert(folder, path)
    assert (outcome.kind, outcome.rows) == ("images", 2)
    assert any("1 recording with no samples" in note for note in outcome.notes)
