"""Converting WebDataset tars."""

import io
import tarfile

import numpy as np
import pytest
import webdataset
from PIL import Image
from support import assert_same, flip
from support.sources import converted, refused

import recordfmt as rf

pytestmark = pytest.mark.once


@pytest.fixture
def save(tmp_path):
    def save(*samples, name="shard-0.tar"):
        with open(tmp_path / name, "wb") as file, webdataset.TarWriter(file, compress=name.endswith("gz")) as writer:
            for number, sample in enumerate(samples):
                writer.write({"__key__": f"v1.0/{number:03}"} | sample)
        return tmp_path / name

    return save


def test_fields(save, path):
    Image.new("RGB", (3, 2)).save(picture := io.BytesIO(), "JPEG")
    first = {"cls": 3, "json": {"a": [1, None]}, "left.jpg": picture.getvalue(), "npy": np.ones((1, 2), "f4")}
    second = first | {"npy": np.asfortranarray(np.arange(4, dtype="f4").reshape(2, 2)), "pyd": {1}, "txt": "é"}
    rows, outcome = converted([save(first), save(second, name="shard-1.tar.gz")], path)
    assert outcome.schema == {
        "key": "string",
        "cls": "int64",
        "json": "msgpack",
        "left.jpg": "image",
        "npy": "float32[-1,2]",
        "pyd": "bytes?",
        "txt": "string?",
    }
    assert_same(rows[0], {"key": "v1.0/000", **first, "pyd": None, "txt": None})
    assert rows[1]["pyd"].startswith(b"\x80")
    assert_same(rows[1], {"key": "v1.0/000", **second, "pyd": rows[1]["pyd"]})
    assert len(rf.open(path).where("key = 'v1.0/000'")) == 2


def test_samples_are_those_of_the_library(tmp_path, path):
    names = ["__meta__", "a.x", "a.Y", "._a.x", "README", "a.z.x", "d/a.x", "a.x", "../b.key", "d/" + "n" * 200 + ".x"]
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(name)
            tar.addfile(member, io.BytesIO(name.encode()))
    with open(tmp_path / "a.tar", "rb") as file:
        files = webdataset.tariterators.tar_file_expander([{"url": "", "stream": file}])
        samples = list(webdataset.tariterators.group_by_keys(files))
    rows, outcome = converted(tmp_path / "a.tar", path)
    assert len(rows) == 5
    for row, sample in zip(rows, samples, strict=True):
        assert {name: value for name, value in row.items() if value} | {"__url__": ""} == sample
    assert "(3)" in outcome.notes[0] and "README" in outcome.notes[0]


def test_types_and_bad_samples(save, path):
    file = save({"cls": b"1", "score": b"0.5", "json": b"[]"}, {"cls": b"cat", "score": b"2", "json": b"{"})
    refused(file, path, "shard-0.tar, sample v1.0/001: field 'cls'")
    assert converted(file, path, skip_bad=True)[1].skipped_rows == 1
    rows, _ = converted(file, path, schema={"cls": "string", "score": "float32", "json": "bytes"})
    assert rows[1] == {"key": "v1.0/001", "cls": "cat", "json": b"{", "score": 2.0}
    refused(save({"txt": "a"}, {"__key__": "v1.0/000", "txt": "b"}), path, "two files")


def test_arrays_of_objects_are_never_loaded(save, path):
    np.save(pickled := io.BytesIO(), np.array([{}]))
    assert converted(save({"npy": pickled.getvalue()}), path)[0][0]["npy"] == pickled.getvalue()
    refused(save({"npy": np.zeros(1)}, {"npy": pickled.getvalue()}), path, "001: field 'npy'")


def test_a_damaged_tar_is_not_a_short_one(save, path):
    file = save({"txt": "one"}, {"txt": "two"}, {"txt": "three"})
    whole = file.read_bytes()
    with tarfile.open(file) as tar:
        second = tar.getmembers()[1]
    blank = whole[: second.offset] + bytes(512) + whole[second.offset + 512 :]
    for data in (whole[: second.offset], whole[: second.offset + 9], whole[: second.offset_data + 1], blank, b""):
        file.write_bytes(data)
        refused(file, path, "shard-0.tar")
    file.write_bytes(whole)
    flip(file, second.offset)
    refused(file, path, "damaged")
    file = save({"txt": "one"}, name="a.tar.gz")
    flip(file, file.stat().st_size - 6)
    refused(file, path, "CRC")


def test_a_tar_of_class_folders_is_noted(save, path):
    Image.new("RGB", (3, 2)).save(picture := io.BytesIO(), "PNG")
    samples = [{"__key__": f"{name}/a", "png": picture.getvalue()} for name in ("cat", "dog")]
    assert "if the folders are classes" in converted(save(*samples), path)[1].notes[0]
    assert not converted(save(*(sample | {"cls": 1} for sample in samples)), path)[1].notes
