"""Converting CIFAR-10 and CIFAR-100."""

import pickle
import shutil
import textwrap

import numpy as np
import pytest
from support import assert_same
from support.sources import converted, refused

import recordfmt as rf
from recordfmt.convert import BadInput, convert

pytestmark = pytest.mark.once

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)


def record(number, *labels):
    return bytes(labels) + b"".join(IMAGES[number, :, :, channel].tobytes() for channel in range(3))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def packed(folder):
    return shutil.make_archive(folder.parent / "cifar", "gztar", folder.parent, folder.name)


def test_ten(folder, path):
    for number, name in enumerate(("data_batch_1.bin", "data_batch_2.bin", "test_batch.bin")):
        (folder / name).write_bytes(record(number, 9 - number))
    (folder / "batches.meta.txt").write_text("airplane\nautomobile\n\n")
    (folder / "readme.html").write_text("<p>")
    rows = [{"image": IMAGES[n], "label": 9 - n, "split": split} for n, split in enumerate(("train", "train", "test"))]
    for source in (folder, packed(folder), sorted(folder.glob("*.bin"))):
        found, outcome = converted(source, path)
        assert_same(found, rows)
        assert "train, test" in outcome.notes[-1]
        assert rf.open(path).metadata == {"classes": ["airplane", "automobile"]}
        assert len(rf.open(path).where("split = 'test'")) == 1
    assert_same(converted(folder / "test_batch.bin", path)[0], [{"image": IMAGES[2], "label": 7}])


def test_hundred(folder, path):
    (folder / "train.bin").write_bytes(record(0, 19, 99) + record(1, 0, 1))
    (folder / "coarse_label_names.txt").write_text("fish\n")
    (folder / "fine_label_names.txt").write_text("apple\nbaby\n")
    rows = [{"image": IMAGES[0], "label": 99, "coarse_label": 19}, {"image": IMAGES[1], "label": 1, "coarse_label": 0}]
    for source in (folder, packed(folder), folder / "train.bin"):
        assert_same(converted(source, path)[0], rows)
        assert rf.open(path).metadata == {"classes": ["apple", "baby"], "coarse_classes": ["fish"]}


def test_refusals(folder, path):
    (folder / "data_batch_1.bin").write_bytes(record(0, 1) + record(1, 10))
    refused(folder, path, "record 1: field 'label' is 10")
    refused([folder, packed(folder)], path, "another data_batch_1.bin")
    (folder / "train.bin").write_bytes(record(0, 1, 1))
    refused(folder, path, "not both")
    (folder / "data_batch_1.bin").write_bytes(record(0, 1)[:-1])
    refused(folder / "data_batch_1.bin", path, "cut short")


def test_the_pickled_form_gets_code_that_works(folder, path, monkeypatch):
    batch = {"data": IMAGES.transpose(0, 3, 1, 2).reshape(3, -1), "labels": [4, 5, 6]}
    (folder / "data_batch_1").write_bytes(pickle.dumps(batch, protocol=2))
    for source in (folder, packed(folder), folder / "data_batch_1"):
        with pytest.raises(BadInput, match="pickled form") as caught:
            convert(source, path)
    monkeypatch.chdir(folder)
    exec(textwrap.dedent(str(caught.value).split("\n\n")[1]), {})
    assert_same(rf.open("cifar")[2], {"image": IMAGES[2], "label": 6})
