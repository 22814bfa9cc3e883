"""Zips, and tars of a dataset's folder."""

import io
import json
import os
import shutil
import stat
import struct
import tarfile
import warnings
import zipfile

import numpy as np
import pytest
from PIL import Image
from support.sources import converted, refused, use_scratch, zipped

import recordfmt as rf
from recordfmt.convert import convert
from recordfmt.convert.fetching import tar_contents

pytestmark = pytest.mark.once
TABLE = b"n,word\n1,one\n2,two\n"
OTHER_TABLE = b"n,word\n3,three\n"
ROWS = [{"n": 1, "word": "one"}, {"n": 2, "word": "two"}]


def picture(shade):
    Image.new("L", (2, 2), shade).save(buffer := io.BytesIO(), "PNG")
    return buffer.getvalue()


PETS = {"cats/1.png": picture(1), "cats/2.png": picture(2), "dogs/1.png": picture(3)}


@pytest.fixture(autouse=True)
def scratch(monkeypatch, tmp_path):
    """No conversion of local files leaves anything there."""
    folder = use_scratch(monkeypatch, tmp_path / "scratch")
    (tmp_path / "in").mkdir()
    monkeypatch.chdir(tmp_path / "in")
    yield folder
    assert not any(folder.glob("recordfmt-sources-*"))


def save(name, content):
    os.makedirs(os.path.dirname(name) or ".", exist_ok=True)
    with open(name, "wb") as file:
        file.write(content if isinstance(content, bytes) else zipped(content))
    return name


def save_tar(name, members):
    """A member's content may also be a link's type and its target."""
    packing = {"tar": "", "tgz": "gz"}.get(suffix := name.rpartition(".")[2], suffix)
    with tarfile.open(name, f"w:{packing}") as archive:
        for member, content in members.items():
            header = tarfile.TarInfo(member)
            if isinstance(content, bytes):
                header.size = len(content)
                archive.addfile(header, io.BytesIO(content))
            else:
                header.type, header.linkname = content
                archive.addfile(header)
    return name


def under(folder, members):
    return {f"{folder}/{name}": content for name, content in members.items()}


def column(sources, path, name, **options):
    return [record[name] for record in converted(sources, path, **options)[0]]


@pytest.mark.parametrize(
    "members",
    [
        {"t.csv": TABLE},
        {"download/v1/t.csv": TABLE, "__MACOSX/download/._t.csv": b"\0", ".DS_Store": b""},
        {"data\\": b"", "data\\t.csv": TABLE},
        {"/": b"", "/home/me/t.csv": TABLE},
        {"C:\\data\\t.csv": TABLE},
        {"inner.zip": zipped({"t.csv": TABLE}), "sample_submission.csv": b"id\nx\n"},
    ],
)
def test_a_zip_of_a_table(path, members):
    records, outcome = converted(save("t.csv.ZIP", members), path)
    assert records == ROWS and outcome.files[0].startswith("t.csv.ZIP/")


@pytest.mark.parametrize("name", ["pets.zip", "pets.tar", "pets.tgz", "pets.tar.gz", "pets.tar.bz2", "pets.tar.xz"])
def test_an_archive_converts_as_its_folder_does(path, name):
    for member, content in under("pets", PETS).items():
        save(member, content)
    os.mkdir("pets/birds")  # an empty class has a number too
    packing = {"zip": "zip", "tar": "tar", "bz2": "bztar", "xz": "xztar"}.get(name.rpartition(".")[2], "gztar")
    os.rename(shutil.make_archive("packed", packing, ".", "pets"), name)
    expected, _ = converted("pets", path)
    assert converted(name, path)[0] == expected
    assert rf.open(path).metadata["classes"] == ["birds", "cats", "dogs"]


def test_names_in_any_encoding(path):
    for encoding, notes in (("utf-8", 0), ("cp437", 1)):
        name = "grün".encode(encoding)
        members = {f"{'X' * len(name)}/1.png": picture(1), "rot/1.png": picture(2)}
        _, outcome = converted(save("t.zip", zipped(members).replace(b"X" * len(name), name)), path)
        assert rf.open(path).metadata["classes"] == ["grün", "rot"]
        assert sum("code page 437" in note for note in outcome.notes) == notes


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ({"t.csv": TABLE}, {"t.csv": OTHER_TABLE}),
        ({"a.csv": TABLE}, {"b.csv": OTHER_TABLE}),
        ({"train.csv": TABLE}, {"test.csv": OTHER_TABLE}),
        (PETS, under("cats", {"9.png": picture(9)})),
        (under("train", PETS), under("test", PETS)),
        ({"train/1.png": picture(1), "bus/1.png": picture(2)}, {"train/2.png": picture(3), "bus/2.png": picture(4)}),
    ],
)
def test_splits_in_the_names_of_archives(path, train, test):
    names = [save("train.zip", train), save("test.zip", test)]
    splits = column(names, path, "split")
    assert set(splits) == {"train", "test"} and splits.count("train") >= len(train)
    assert column(".", path, "split") == splits


def test_several_zips_make_one_tree(path):
    parts = [save("a.zip", {"pets/cats/1.png": picture(1)}), save("far/b.zip", {"pets/dogs/1.png": picture(3)})]
    assert column(parts, path, "file") == ["cats/1.png", "dogs/1.png"]
    classes = [save("cats.zip", {"1.png": picture(1)}), save("dogs.zip", {"2.png": picture(2), "3.png": picture(3)})]
    assert column(classes, path, "label") == [0, 1, 1]
    numbered = [save(f"images_{n}.zip", {f"{n}.png": picture(n)}) for n in (1, 2)]
    assert "label" not in converted(numbered, path)[1].schema


def test_coco_s_zips(path):
    def annotations(n):
        images = [{"id": n, "file_name": f"{n}.png", "width": 2, "height": 2}]
        boxes = [{"id": n, "image_id": n, "category_id": 1, "bbox": [0, 0, 1, 1]}]
        return json.dumps({"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "cat"}]})

    splits = {"train2017": 1, "val2017": 2}
    zips = [save(f"zips/{split}.zip", {f"{split}/{n}.png": picture(n)}) for split, n in splits.items()]
    members = {f"annotations/instances_{split}.json": annotations(n) for split, n in splits.items()}
    records, outcome = converted([*zips, save("annotations/annotations_trainval2017.zip", members)], path)
    assert outcome.kind == "coco"
    assert [(record["image"], record["split"]) for record in records] == [(picture(1), "train"), (picture(2), "val")]


def test_no_archive_replaces_the_file_of_another(path):
    years = [save("2019.zip", {"t.csv": TABLE}), save("2020.zip", {"t.csv": OTHER_TABLE})]
    records, outcome = converted(years, path)
    assert [record["n"] for record in records] == [1, 2, 3]
    assert outcome.files == ["2019.zip/t.csv", "2020.zip/t.csv"] and "different files named t.csv" in outcome.notes[0]
    records, outcome = converted([years[0], save("copy.zip", {"t.csv": TABLE})], path)
    assert records == ROWS and outcome.notes[0].endswith("hold alike (1): copy.zip/t.csv")


def test_zips_in_a_folder(path):
    save("a.zip", {"a.csv": TABLE}), save("b.zip", {"b.csv": OTHER_TABLE}), save("README.txt", b"Words")
    assert column(".", path, "n") == [1, 2, 3]
    for patterns in ({"exclude": "a.zip"}, {"include": "b.zip"}, {"include": "b.csv"}):
        assert column(".", path, "n", **patterns) == [3]
    save("c.csv", TABLE)
    records, outcome = converted(".", path)
    assert records == ROWS and "did not unpack zips" in outcome.notes[0]
    assert column(".", path, "n", include="*.zip") == [1, 2, 3]


def test_messages_name_the_archive(path):
    save("my data.zip", {"a folder/t.csv": TABLE + b"3\n", "a folder/notes.doc": b""})
    refused("my data.zip", path, "^my data.zip/a folder/t.csv, line 4")
    _, outcome = converted("my data.zip", path, skip_bad=True)
    assert outcome.skipped[0].place == "my data.zip/a folder/t.csv, line 4"
    assert outcome.left_out == ["my data.zip/a folder/notes.doc"]


def with_header_field(archive, offset, value):
    """A zip of one member, with two bytes of its entry in the directory replaced."""
    at = archive.index(b"PK\1\2") + offset
    return archive[:at] + struct.pack("<H", value) + archive[at + 2 :]


def with_a_name_twice():
    with warnings.catch_warnings(action="ignore"):
        return zipped([("t.csv", TABLE), ("t.csv", OTHER_TABLE)])


STORED = zipped({"t.csv": TABLE}, zipfile.ZIP_STORED)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (STORED.replace(b"two", b"tWo"), "t.zip is damaged or cut short at t.csv.*Bad CRC"),
        (STORED[:-30], "t.zip is cut short"),
        (with_header_field(STORED, 8, 1), "t.zip needs a password"),
        (with_header_field(STORED, 10, 9), "Deflate64"),
        (with_a_name_twice(), "holds the name 't.csv' twice"),
        (zipped({"a": b"", "a/t.csv": TABLE}), "twice"),
        (zipped({"../../../../t.csv": TABLE}), "leads out of its folder"),
        (zipped({"a\\..\\..\\t.csv": TABLE}), "leads out of its folder"),
        (zipped({}), "t.zip holds no files"),
    ],
)
def test_a_zip_that_is_refused(path, content, cause):
    refused(save("t.zip", content), path, cause)


def test_any_damage_to_a_zip_is_refused_or_harmless(path):
    whole = zipped({"t.jsonl": b'{"n": 1}\n'})
    for at in range(0, len(whole), 2):
        save("t.zip", whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        try:
            assert convert("t.zip", path, dry_run=True).schema == {"n": "int64"}
        except rf.Error as error:
            assert "t.zip" in str(error)


def test_too_little_disk(path):
    with zipfile.ZipFile("t.zip", "w") as archive:
        archive.writestr("t.csv", TABLE)
        archive.infolist()[0].file_size = 1 << 60
    with pytest.raises(rf.StorageError, match="unpacking t.zip needs 1,152,.* set TMPDIR"):
        convert("t.zip", path)


def test_links_stay_inside(path, tmp_path):
    outside = save(str(tmp_path / "outside.png"), picture(9))
    links = {
        "dogs/hard.png": (tarfile.LNKTYPE, "cats/1.png"),
        "dogs/soft.png": (tarfile.SYMTYPE, "../cats/2.png"),
        "dogs/far.png": (tarfile.SYMTYPE, outside),
        "dogs/up.png": (tarfile.LNKTYPE, "../../../../../outside.png"),
        "owls": (tarfile.SYMTYPE, str(tmp_path)),
    }
    records, outcome = converted(save_tar("t.tar", links | PETS | {"owls/1.png": picture(4)}), path)
    assert [record["image"] for record in records] == list(map(picture, [1, 2, 3, 1, 2, 4]))
    assert outcome.warnings[0].endswith("(3): t.tar/dogs/far.png, t.tar/dogs/up.png, t.tar/owls")
    assert not (tmp_path / "1.png").exists()
    link = zipfile.ZipInfo("dogs/far.png")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    records, outcome = converted(save("t.zip", zipped([*PETS.items(), (link, outside)])), path)
    assert len(records) == 3 and outcome.warnings[0].endswith("t.zip/dogs/far.png")


def test_formats_that_are_zips_inside_are_not_unpacked(path):
    np.savez("t.npz", n=np.arange(2))
    assert converted("t.npz", path)[1].files == ["t.npz"]
    refused(save("t.xlsx", {"t.csv": TABLE}), path, "save its sheet as CSV")
    refused(save("t.pt", {"t.csv": TABLE}), path, "loading a pickle")


@pytest.mark.parametrize(
    ("name", "members", "kind"),
    [
        ("t.tar", {"data/a.csv": TABLE, "data/b.csv": TABLE, "data/README": b""}, "csv"),
        ("t.tar", {"train.csv": TABLE, "train.txt": b"", "test.csv": TABLE, "test.txt": b""}, "csv"),
        ("t.tar", {"1.png": picture(1), "metadata.csv": b"file_name,word\n1.png,one\n"}, "folder"),
        ("t.tar", {f"images/{n}.png": picture(n) for n in range(4)} | {"images/0.mat": b""}, "images"),
        ("t.tar", {f"{pet}s/{pet}.{n}.png": picture(n) for pet in ("cat", "dog") for n in range(2)}, "images"),
        ("t.tar", {"1.png": picture(1), "1.txt": b"0 .5 .5 .5 .5", "classes.txt": b"cat"}, "yolo"),
        ("t.tar", {"images/1.png": picture(1), "captions/1.txt": b"one"}, "webdataset"),
        ("t.tar", {"1.png": picture(1), "2.png": picture(2)}, "webdataset"),
        ("t.tar", {"a/1.png": picture(1), "a/1.txt": b"", "b/1.png": picture(2), "b/1.txt": b""}, "webdataset"),
        ("t.tar", {"1.csv": TABLE, "1.json": b"1", "2.csv": TABLE, "2.json": b"2"}, "webdataset"),
        ("t.tar", {"train_1.json": b"1", "train_2.json": b"2"}, "webdataset"),
        ("t.tar.xz", {"1.png": picture(1), "1.cls": b"1"}, "webdataset"),
        ("shard-000001.tar", PETS, "webdataset"),
    ],
)
def test_a_tar_is_a_folder_only_if_it_clearly_holds_no_samples(path, name, members, kind):
    assert convert(save_tar(name, members), path, dry_run=True).kind == kind


def test_a_second_folder_is_noticed_after_the_first_members(path, monkeypatch):
    monkeypatch.setattr(tar_contents, "_MEMBERS_IN_A_ROUND", 2)
    assert convert(save_tar("t.tar", PETS), path, dry_run=True).kind == "images"


def test_a_tar_of_folders_of_texts_is_no_shard(path):
    texts = {f"reviews/train/{label}/1_7.txt": b"A film." for label in ("pos", "neg")}
    refused(save_tar("t.tar.gz", texts), path, "Plain text")


@pytest.mark.parametrize("name", ["t.tar.bz2", "t.tar.xz"])
def test_a_compressed_tar_may_be_padded_with_zeros(path, name):
    os.truncate(save_tar(name, PETS), 10240)
    assert column(name, path, "label") == [0, 0, 1]


def test_from_says_how_a_tar_is_read(path):
    assert column(save_tar("t.tar", PETS), path, "key", kind="webdataset") == ["cats/1", "cats/2", "dogs/1"]
    assert column(save_tar("t.tar", {"1.png": picture(1)}), path, "file", kind="images") == ["1.png"]


def test_imagenet_s_tar_for_each_class(path):
    tars = [save_tar(f"n0144076{n}.tar", {f"{n}_{k}.png": picture(k) for k in range(2)}) for n in range(2)]
    with tarfile.open("../ILSVRC2012_img.tar", "w") as archive:
        for tar in tars:
            archive.add(tar)
    for source in (tars, ".", "../ILSVRC2012_img.tar"):
        assert column(source, path, "label") == [0, 0, 1, 1]


@pytest.mark.parametrize("name", ["t.tar", "t.tgz", "t.tar.bz2", "t.tar.xz"])
def test_a_cut_tar_is_refused(path, name):
    save_tar(name, under("pets", PETS))
    os.truncate(name, 2048 if name == "t.tar" else os.path.getsize(name) - 6)
    refused(name, path, name, kind="images")


def test_resuming_notices_a_changed_archive(path):
    save("t.zip", {"t.jsonl": b"".join(b'{"n": %d}\n' % n for n in range(3000)) + b"{\n"})
    types = {"schema": {"n": "int16"}, "shard_size": "4kB", "skip_bad": True}

    def stop(row):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        convert("t.zip", path, on_skip=stop, **types)
    before = os.stat("t.zip")
    os.utime("t.zip", (0, 0))
    with pytest.raises(rf.UnfinishedError, match="have changed"):
        convert("t.zip", path, resume=True, **types)
    os.utime("t.zip", ns=(before.st_atime_ns, before.st_mtime_ns))
    outcome = convert("t.zip", path, resume=True, **types)
    assert outcome.resumed_rows > 0 and outcome.rows == 3000
