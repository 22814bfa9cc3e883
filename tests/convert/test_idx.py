"""Converting IDX files, as MNIST has them."""

import gzip
import os
import struct
from pathlib import Path

import fashion_mnist
import numpy as np
import pytest
from support import assert_same
from support.sources import converted, refusals_of_damage, refused

import recordfmt as rf
from recordfmt.convert import convert
from recordfmt.convert.formats.idx import IdxSource

pytestmark = pytest.mark.once

IMAGES = np.arange(18, dtype="u1").reshape(3, 2, 3)
LABELS = np.array([7, 0, 200], "u1")
ROWS = [{"image": image, "label": int(label)} for image, label in zip(IMAGES, LABELS, strict=True)]


@pytest.fixture
def save(tmp_path):
    (tmp_path / "in").mkdir()

    def save(name, array):
        code = {"|u1": 8, ">i2": 11, ">f4": 13}[array.dtype.str]
        data = struct.pack(f">2x2B{array.ndim}I", code, array.ndim, *array.shape) + array.tobytes()
        (tmp_path / "in" / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / "in" / name

    return save


def test_fashion_mnist_keeps_its_splits_apart(path):
    outcome = convert(Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")), path)
    assert outcome.schema == {"image": "uint8[28,28]", "label": "int64", "split": "string"}
    assert "train, test" in outcome.notes[0]
    train = rf.open(path).where("split = 'train'")
    batch, (images, labels) = train.take(range(len(train))), fashion_mnist.load()
    assert np.array_equal(batch["image"], images) and np.array_equal(batch["label"], labels)
    assert len(rf.open(path).where("split = 'test'")) == 10_000


def test_either_file_finds_the_other(save, path):
    images, labels = save("train-images.idx3-ubyte", IMAGES), save("train-labels-idx1-ubyte.gz", LABELS)
    save("t10k-labels-idx1-ubyte", LABELS[:1])
    for sources in (images, labels, [labels, images]):
        assert_same(converted(sources, path)[0], ROWS)


def test_files_both_gzipped_and_not_count_once(save, path):
    for ending in ("", ".gz"):
        save(f"train-images-idx3-ubyte{ending}", IMAGES)
        folder = save(f"train-labels-idx1-ubyte{ending}", LABELS).parent
    assert_same(converted(folder, path)[0], ROWS)


def test_other_names_and_types(save, path):
    rows, _ = converted([save("y", LABELS.astype(">i2")), save("x", IMAGES.astype(">f4"))], path)
    assert_same(rows, [row | {"image": row["image"].astype("f4")} for row in ROWS])


def test_images_alone(save, path):
    _, outcome = converted(save("images.idx", IMAGES), path, schema={"image": "image"})
    assert outcome.schema == {"image": "image"} and "no labels" in outcome.notes[0]
    assert np.array_equal(rf.open(path, images="raw")[2]["image"], IMAGES[2])


def test_refusals(save, path):
    refused(save("a-labels", LABELS[:2]), path, "no images file")
    images = save("a-images", IMAGES)
    refused(images, path, "3 images but .* 2 labels")
    save("a-labels", LABELS)
    assert refusals_of_damage(IdxSource, images, range(16)) >= 30
    whole = images.read_bytes()
    for data, message in [
        (whole[:-1], "record 2: the file is cut short"),
        (whole + b"x", "more than the 3 records"),
        (gzip.compress(whole)[:-3], "a-images: cannot be read"),
    ]:
        images.write_bytes(data)
        refused(images, path, message)


def test_split_folders_of_which_one_lacks_labels(save, path, tmp_path):
    for split in ("train", "test"):
        (tmp_path / "in" / split).mkdir()
    save("train/images.idx", IMAGES)
    save("train/labels.idx", LABELS)
    save("test/images.idx", IMAGES[:1].astype(">i2"))
    rows, outcome = converted(tmp_path / "in", path)
    assert outcome.schema == {"image": "int16[2,3]", "label": "int64?", "split": "string"}
    assert [(row["label"], row["split"]) for row in rows] == [
        (7, "train"),
        (0, "train"),
        (200, "train"),
        (None, "test"),
    ]


def test_endless_rows_of_no_bytes_are_refused(save, path):
    refused(save("images.idx", np.zeros((2**32 - 1, 0), "u1")), path, "shape")
