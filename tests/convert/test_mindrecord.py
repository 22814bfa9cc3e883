"""Converting MindRecord sets. MindSpore 2.10.0 and 1.0.0 wrote the samples, and each has the rows that it reads."""

import json
import lzma
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from support import assert_same, command
from support.sources import converted, refusals_of_damage, refused

import recordfmt as rf
from recordfmt.convert.formats.mindrecord.source import MindRecordSource

pytestmark = pytest.mark.once

SAMPLES = [
    *("appended", "blob_only", "dataset_save", "empty_values", "float_arrays", "int64_arrays", "multi_bytes"),
    *("multi_page", "multi_shard", "multilabel_int32", "no_rows", "one_bytes", "parallel_writer", "scalars"),
    *("unicode_strings", "v1_mixed"),
]


@pytest.fixture(scope="module")
def archive():
    with tarfile.open(Path(__file__).parent / "data/mindrecord.tar.xz") as tar:
        return {member.name: tar.extractfile(member).read() for member in tar if member.isreg()}


@pytest.fixture
def sample(archive, tmp_path):
    def unpack(name):
        (tmp_path / name).mkdir()
        for file, data in archive.items():
            if file.startswith(f"{name}/"):
                (tmp_path / file.removesuffix(".xz")).write_bytes(lzma.decompress(data) if ".xz" in file else data)
        return tmp_path / name

    return unpack


def expected(folder):
    def value(spelled):
        if set(spelled) == {"hex"}:
            return bytes.fromhex(spelled["hex"])
        if set(spelled) == {"dtype", "shape", "data"}:
            return np.array(spelled["data"], spelled["dtype"]).reshape(spelled["shape"])
        return spelled

    return [json.loads(line, object_hook=value) for line in (folder / "expected.jsonl").read_bytes().splitlines()]


def test_no_sample_is_untested(archive):
    assert {name.split("/")[0] for name in archive} == {*SAMPLES, "encrypted"}


@pytest.mark.parametrize("name", SAMPLES)
def test_samples_with_and_without_their_indexes(sample, path, name):
    folder = sample(name)
    rows, outcome = converted(sorted(folder.glob("data.*")), path)
    assert outcome.kind == "mindrecord"
    assert_same(rows, expected(folder))
    for index in folder.glob("*.db"):
        index.unlink()
    assert_same(converted(folder, path)[0], expected(folder))


def test_any_members_give_the_set_once(sample, path):
    folder = sample("multi_shard")
    for numbers in ("1", "210", "00"):
        assert_same(converted([folder / f"data.mindrecord{n}" for n in numbers], path)[0], expected(folder))


def test_a_renamed_set_keeps_its_order(sample, path):
    folder = sample("multi_shard")
    for number, name in enumerate("cab"):
        (folder / f"data.mindrecord{number}").rename(folder / name)
        (folder / f"data.mindrecord{number}.db").unlink()
    for source in (folder / "a", folder):
        assert_same(converted(source, path)[0], expected(folder))


def test_a_missing_member_is_not_taken_from_a_like_set(sample, path):
    folder = sample("multi_shard")
    for number in range(3):
        shutil.copy(folder / f"data.mindrecord{number}", folder / f"copy-{number}.mr")
    assert_same(converted(folder / "copy-2.mr", path)[0], expected(folder))
    rows, outcome = converted(folder, path)
    assert_same(rows, 2 * expected(folder))
    assert any("separate MindRecord sets (2)" in note for note in outcome.notes)
    (folder / "copy-1.mr").unlink()
    refused(folder / "copy-2.mr", path, "numbered 1 are missing")


def test_a_missing_member(sample, path):
    folder = sample("multi_shard")
    (folder / "data.mindrecord1").unlink()
    output = command("convert", folder / "data.mindrecord0", path, status=1)
    assert "has 3 files, and those numbered 1 are missing" in " ".join(output.split())
    refused(folder, path, "data.mindrecord1: cannot be read")


def test_one_file_of_a_parallel_writer_tells_of_the_others(sample, path):
    folder = sample("parallel_writer")
    rows, outcome = converted(folder / "data.mindrecord0", path)
    assert 0 < len(rows) < len(expected(folder))
    assert "data.mindrecord1" in outcome.notes[0]


def test_refusals(sample, path):
    refused(sample("encrypted") / "data.mindrecord", path, "is encrypted")
    file = sample("scalars") / "data.mindrecord"
    refused([file, sample("one_bytes")], path, "different schemas")
    whole = file.read_bytes()
    for size in (100, 20_000, len(whole) - 1):
        file.write_bytes(whole[:size])
        refused(file, path, "cut short")
    file.write_bytes(bytes(1000) + whole[1000:])
    refused(file, path, "before commit")


def test_types_and_the_index(sample, path):
    converted(sample("scalars"), path, schema={"i32": "int64"})
    assert rf.open(path).schema["i32"] == "int64"
    assert len(rf.open(path).where("name = 'row1'")) == 1


def test_damage_is_never_a_crash(sample):
    file = sample("int64_arrays") / "data.mindrecord"
    data = file.read_bytes()
    header = range(0, 8 + int.from_bytes(data[:8], "little"), 3)
    offsets = [*header, *range(16384, 16384 + 200), *range(len(data) - 30, len(data))]
    assert refusals_of_damage(MindRecordSource, file, offsets) > len(offsets)
