"""Converting folders of images, with labels from their folders or from a label map."""

import pytest
from PIL import Image
from support.sources import converted, refused

import recordfmt as rf

pytestmark = pytest.mark.once


@pytest.fixture
def images(tmp_path):
    def save(*names):
        for shade, name in enumerate(names):
            (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (4, 3), (shade * 20, 0, 0)).save(tmp_path / "in" / name)
        return tmp_path / "in"

    return save


def labels(rows):
    return [(row["file"], row["label"]) for row in rows]


def test_a_class_per_folder(images, path):
    root = images("dog/b.JPG", "dog/more/c.Png", "cat/ä 1.jpeg", ".cache/x.png")
    (root / "cow").mkdir()
    for stray in ("README", "cat/._a.jpg", "dog/Thumbs.db"):
        (root / stray).write_text("no image")
    rows, outcome = converted(root, path, workers=2)
    assert labels(rows) == [("cat/ä 1.jpeg", 0), ("dog/b.JPG", 2), ("dog/more/c.Png", 2)]
    assert [row["image"] for row in rows] == [(root / row["file"]).read_bytes() for row in rows]
    assert outcome.schema == {"image": "image", "label": "int64", "file": "string"}
    assert rf.open(path).metadata["classes"] == ["cat", "cow", "dog"]
    assert len(rf.open(path).where("file LIKE 'dog/%' AND label = 2")) == 2
    note, unused = outcome.notes
    assert unused == "labels that no file took (1): cow"
    assert all(name in note for name in ("(4)", ".cache", "README", "._a.jpg", "Thumbs.db"))


def test_flat_folders_and_files_have_no_labels(images, path):
    root = images("b.png", "a.png")
    (root / "sizes.csv").write_text("file,size\na.png,4\n")
    for sources in (root, sorted(root.glob("*.png"))):
        rows, outcome = converted(sources, path, schema={"image": "bytes"})
        assert outcome.schema == {"image": "bytes", "file": "string"}
        assert [row["file"] for row in rows] == ["a.png", "b.png"]


def test_several_folders_are_classes(images, path):
    root = images("cat/a.png", "dog/a.png", "fox/a.png")
    assert labels(converted([root / "cat", root / "fox"], path)[0]) == [("cat/a.png", 0), ("fox/a.png", 1)]


def test_splits_are_not_classes(images, path):
    root = images("train/cat/a.png", "train/dog/a.png", "val/dog/a.png", "test/a.png")
    rows, outcome = converted(root, path)
    assert [(row["split"], row["label"]) for row in rows] == [("test", None), ("train", 0), ("train", 1), ("val", 1)]
    assert "have no label (1)" in outcome.notes[0] and "'split'" in outcome.notes[1]


@pytest.mark.parametrize("text", ["n02 0\nn01 1\n", '\ufeffn02/\t0\r\n\r\n"n01", 1 \r\n', "n02;0.0;\n;\nn01;1;"])
def test_a_map_of_folders(images, tmp_path, path, text):
    (tmp_path / "map").write_bytes(text.encode())
    rows, _ = converted(images("n01/a.png", "n02/a.png"), path, label_map=tmp_path / "map")
    assert labels(rows) == [("n01/a.png", 1), ("n02/a.png", 0)]
    assert rf.open(path).metadata["classes"] == ["n02", "n01"]


def test_accents_match_however_they_are_stored(images, tmp_path, path):
    (tmp_path / "map").write_bytes("\xe9 0\no\u0308 1".encode())
    rows, _ = converted(images("e\u0301/a.png", "\xf6/a.png"), path, label_map=tmp_path / "map")
    assert [row["label"] for row in rows] == [0, 1]


def test_a_map_of_files(images, tmp_path, path):
    root, names = images("a b.png", "c.png", "x/c.png", "z.png"), tmp_path / "map"
    names.write_text("a b.png 7\nc.png 8\n.\\x\\c.png 9\ngone.png 1\n")
    refused(root, path, "z.png: .* names neither", label_map=names)
    rows, outcome = converted(root, path, label_map=names, skip_bad=True)
    assert labels(rows) == [("a b.png", 7), ("c.png", 8), ("x/c.png", 9)]
    assert outcome.notes == ["labels that no file took (1): gone.png"]


@pytest.mark.parametrize(
    ("text", "message"),
    [(b"a 1\nb cat", "line 2: expected a name"), (b"a 1\na 2", "line 2: 'a' has"), (b"\xff", "UTF-8"), (b"", "empty")],
)
def test_bad_maps(images, tmp_path, path, text, message):
    (tmp_path / "map").write_bytes(text)
    refused(images("a/a.png"), path, message, label_map=tmp_path / "map")


def test_what_is_no_image_is_a_bad_item(images, path):
    root = images("a/1.png")
    (root / "a/2.png").write_text("<html>")
    (root / "a/3.png").symlink_to("nowhere")
    refused(root, path, "2.png: .*no image")
    rows, outcome = converted(root, path, skip_bad=True)
    assert (len(rows), outcome.skipped_rows) == (1, 2)
    (root / "a/loop").symlink_to(root)
    refused(root, path, "leads back")


def test_a_class_with_a_folder_in_it_is_no_split(images, path):
    root = images("cat/a.png", "cat/more/b.png", "dog/a.png")
    rows, _ = converted([root / "cat", root / "dog"], path)
    assert labels(rows) == [("cat/a.png", 0), ("cat/more/b.png", 0), ("dog/a.png", 1)]


@pytest.mark.parametrize(
    ("folders", "note"), [("1 2 10", "'1' has the label 0"), ("celeba", "only class folder"), ("0 1 2", None)]
)
def test_labels_that_may_surprise_are_noted(images, path, folders, note):
    notes = converted(images(*(f"{name}/a.png" for name in folders.split())), path)[1].notes
    assert note in notes[0] if note else not notes


def test_a_map_with_a_header_and_ids(images, tmp_path, path):
    (tmp_path / "map").write_text("id,label\n1,5\n2.png,6\n")
    rows, outcome = converted(images("1.png", "2.png"), path, label_map=tmp_path / "map")
    assert labels(rows) == [("1.png", 5), ("2.png", 6)]
    assert "'id,label'" in outcome.notes[0]
    (tmp_path / "in/1.png").unlink()
    refused(images("1/a.png", "3/1.png"), path, "3/1.png: .* names neither", label_map=tmp_path / "map")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("n02 0 kettle\nn01 1 garden_hose\n", ["kettle", "garden_hose"]),
        ("n02 0 tea kettle\nn01 1 747\n", ["tea kettle", "747"]),
        ('folder,label,name\nn02,0,"kettle, tea"\nn01,1,hose\n', ["kettle, tea", "hose"]),
        ("n02,0,Training\nn01,1,Training\n", ["n02", "n01"]),
    ],
)
def test_a_map_with_three_columns(images, tmp_path, path, text, names):
    (tmp_path / "map").write_text(text)
    rows, _ = converted(images("n01/1.jpg", "n02/1.jpg"), path, label_map=tmp_path / "map")
    assert labels(rows) == [("n01/1.jpg", 1), ("n02/1.jpg", 0)]
    assert rf.open(path).metadata["classes"] == names
