"""Converting WebDataset tars."""

import io
import subprocess
import tarfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import webdataset
from PIL import Image
from support import assert_same, flip
from support.sources import converted, refused
from support.strategies import png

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
    assert "if the folders are classes" in converted(save(*samples), path, kind="webdataset")[1].notes[0]
    assert not converted(save(*(sample | {"cls": 1} for sample in samples)), path)[1].notes


def pack(file, names):
    """Write a tar in which each member holds its own name, or a picture as wide as its position."""
    file.parent.mkdir(exist_ok=True)
    with tarfile.open(file, "w") as tar:
        for width, name in enumerate(names, 1):
            data = png(width, 1) if name.endswith((".png", ".jpg")) else name.encode()
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return file


def test_the_files_of_a_sample_may_lie_apart(tmp_path, path):
    rows, outcome = converted(pack(tmp_path / "in.tar", ["a.png", "b.txt", "c.png", "a.txt", "b.png", "c.txt"]), path)
    assert outcome.schema == {"key": "string", "png": "image", "txt": "string"}
    assert rows == [{"key": key, "png": png(n, 1), "txt": f"{key}.txt"} for key, n in (("a", 1), ("b", 5), ("c", 3))]
    assert "lie apart" in outcome.notes[0] and not outcome.warnings


@pytest.mark.parametrize(
    ("ending", "flags"),
    [("tar", ["--sparse"]), ("tgz", ["-z"]), ("tar.bz2", ["-j"]), ("tar.xz", ["-J", "-Hpax"]), ("tar.zst", ["--zstd"])],
)
def test_what_gnu_tar_packs(tmp_path, path, ending, flags):
    keys = ["a", "é" * 100]
    for key in keys:
        (tmp_path / f"{key}.txt").write_text(key)
        with open(tmp_path / f"{key}.bin", "wb") as file:
            file.seek(1 << 16)
            file.write(key.encode())
    names, file = [f"{key}.{extension}" for extension in ("txt", "bin") for key in keys], tmp_path / f"in.{ending}"
    subprocess.run(["tar", "-c", *flags, "-f", file, *names], cwd=tmp_path, check=True)
    assert converted(file, path)[0] == [{"key": key, "bin": bytes(1 << 16) + key.encode(), "txt": key} for key in keys]
    file.write_bytes(file.read_bytes()[: 1100 if ending == "tar" else -5])
    refused(file, path, f"in.{ending}")


def test_a_sample_may_straddle_tars_and_a_key_may_come_again(tmp_path, path):
    shards = [["a.x", "a.y", "a.z", "b.x"], ["b.y"], ["b.z", "c.x", "c.y", "c.z"], ["c.x", "c.y", "c.z"]]
    for number, names in enumerate(shards, 8):
        pack(tmp_path / f"in/{number}.tar", names)
    rows, outcome = converted(tmp_path / "in", path)
    assert rows == [{"key": key, **{end: f"{key}.{end}".encode() for end in "xyz"}} for key in "abcc"]
    assert not outcome.warnings


def test_samples_are_not_joined_across_splits_or_whole_tars(tmp_path, path):
    splits = [pack(tmp_path / "train.tar", ["a.x"]), pack(tmp_path / "test.tar", ["a.y"])]
    assert [row["split"] for row in converted(splits, path)[0]] == ["train", "test"]
    kinds = [pack(tmp_path / "0.tar", ["a.x", "b.x"]), pack(tmp_path / "1.tar", ["a.y", "b.y"])]
    assert "such as 'a' come again with other files" in converted(kinds, path)[1].warnings[0]


@pytest.mark.parametrize(
    "keys",
    [
        [f"img.{n:04}" for n in range(5)],
        [f"{animal}.{n}" for animal in ("cat", "dog") for n in range(20)],
        ["a_jpg.rf.9f3c", "b_jpg.rf.01ab"],
        ["plain", "Mr. Smith", "other"],
    ],
)
def test_names_with_dots(tmp_path, path, keys):
    rows, outcome = converted(pack(tmp_path / "in.tar", [f"{key}.{end}" for key in keys for end in "xy"]), path)
    assert rows == [{"key": key, "x": f"{key}.x".encode(), "y": f"{key}.y".encode()} for key in keys]
    assert "ends at the last dot" in outcome.notes[0]


def test_dots_that_name_fields_are_kept(tmp_path, path):
    frames = [f"{n}.x" for n in range(30)]
    for keys, ends in (("ab", [*frames, "y"]), ("a", ["left.x", "right.x", "depth.x"]), ("abcd", frames[:3])):
        _, outcome = converted(pack(tmp_path / "in.tar", [f"{key}.{end}" for key in keys for end in ends]), path)
        assert (outcome.rows, list(outcome.schema), outcome.notes) == (len(keys), ["key", *sorted(ends)], [])
    _, outcome = converted(pack(tmp_path / "in.tar", [f"a.{end}" for end in frames]), path, schema={"0.x": "bytes"})
    assert outcome.rows == 1 and "numbers became fields" in outcome.warnings[0]


def test_each_kind_of_file_may_have_a_folder(tmp_path, path):
    file = pack(tmp_path / "in.tar", ["d/images/1.jpg", "d/images/2.jpg", "d/labels/2.txt", "d/labels/1.txt"])
    rows, _ = converted(file, path, kind="webdataset")
    assert rows == [{"key": f"d/{n}", "jpg": png(n, 1), "txt": f"d/labels/{n}.txt"} for n in (1, 2)]
    _, outcome = converted(pack(file, ["cat/1.jpg", "dog/1.png"]), path, kind="webdataset")
    assert outcome.rows == 2 and "every sample is one file" in outcome.warnings[0]


def test_the_folder_of_img2dataset_is_its_tars(tmp_path, path):
    for shard in ("00000", "00001"):
        pack(tmp_path / f"in/{shard}.tar", [f"{shard}0000.jpg", f"{shard}0000.txt"])
        pq.write_table(pa.table({"key": [f"{shard}0000"], "url": ["u"]}), tmp_path / f"in/{shard}.parquet")
        (tmp_path / f"in/{shard}_stats.json").write_text('{"count": 1}')
    rows, outcome = converted(tmp_path / "in", path)
    assert ([row["key"] for row in rows], outcome.warnings) == (["000000000", "000010000"], [])
