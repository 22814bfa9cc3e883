"""`verify` with `decode`: files that are intact as they were stored, but cannot be decoded."""

import io
import json

import numpy as np
import pytest
from PIL import Image
from support import command
from support.recordings import movie, sound

import recordfmt as rf

pytestmark = pytest.mark.once


def jpeg(seed):
    file = io.BytesIO()
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (32, 32), np.uint8)).save(file, "JPEG")
    return file.getvalue()


def with_hole(data):
    return data[: len(data) // 3] + b"\xff" * 300 + data[len(data) // 3 + 300 :]


GOOD, CUT = jpeg(0), jpeg(0)[:-200]


def places(problems):
    return [(problem.row, problem.field) for problem in problems]


def test_each_type_of_file_is_decoded(path):
    good = {"image": GOOD, "crops": [GOOD, GOOD], "audio": sound("FLAC"), "video": movie(qp="1")}
    bad = {"image": CUT, "crops": [GOOD, CUT], "audio": with_hole(good["audio"]), "video": with_hole(good["video"])}
    rows = [good, *(good | {name: value} for name, value in bad.items()), dict.fromkeys(good)]
    rf.write(path, rows, {"image": "image?", "crops": "image[-1]?", "audio": "audio?", "video": "video?"}, shard_rows=2)
    assert rf.verify(path).ok
    calls = []
    report = rf.verify(path, decode=True, workers=2, progress=lambda *call: calls.append(call))
    assert places(report.problems) == list(enumerate(bad, 1)) and report.undecodable == report.problems
    assert (report.ok, report.rows, report.decoded, report.damaged_versions) == (False, 6, 25, [])
    assert "row 2 (row 0 of this shard): field 'crops' holds, as item 1, an image that" in report.problems[1].message
    assert calls == sorted(calls) and calls[-1] == (2 * report.bytes, 2 * report.bytes)
    assert places(rf.verify(report.problems[0].file, decode=True).problems) == [(1, "image")]  # a lone shard


def test_only_the_values_of_the_version_count(path):
    rf.write(path, [{"image": image} for image in (CUT, CUT, *[GOOD] * 6)], {"image": "image"})
    rf.delete(rf.open(path)[:1])
    rf.update(rf.open(path).subset([0, 2]), {"image": [GOOD, CUT]})
    rf.rename_fields(rf.open(path), {"image": "photo"})
    [problem] = rf.verify(path, decode=True).problems
    with pytest.raises(rf.CorruptError) as raised:
        rf.open(path)[2]
    assert (problem.row, problem.field, problem.file) == (2, "photo", raised.value.shard)
    assert places(rf.verify(path, decode=True, version=1).problems) == [(0, "image"), (1, "image")]
    rf.delete(rf.open(path).subset([problem.row]))
    assert rf.verify(path, decode=True).ok


def test_damage_is_reported_once_and_hides_no_other_value(path):
    rf.write(path, [{"a": jpeg(1), "b": CUT}, {"a": CUT, "b": GOOD}], {"a": "image", "b": "image"})
    [shard] = path.glob("*.rec")
    shard.write_bytes(shard.read_bytes().replace(jpeg(1), with_hole(jpeg(1))))
    report = rf.verify(path, decode=True, workers=1)
    assert places(report.undecodable) == [(0, "b"), (1, "a")] and places(report.problems).count((0, "a")) == 1
    assert "`recordfmt repair SOURCE DEST` saves" in command("verify", path, "--decode", status=1)
    shard.unlink()
    assert rf.verify(path, decode=True) == rf.verify(path)


def test_a_damaged_chunk_is_told_from_a_file_that_was_broken_before(path):
    files = [sound("FLAC"), with_hole(sound("FLAC")), sound(frames=9000), None]
    rf.write(path, [{"audio": file} for file in files], {"audio": "audio?"}, chunks={"audio": "4kB"})
    [shard], piece = path.glob("*.rec"), files[2][12100:12200]
    shard.write_bytes(shard.read_bytes().replace(piece, bytes(100)))
    report = rf.verify(path, decode=True)
    assert places(report.undecodable) == [(1, "audio")] and places(report.problems).count((2, "audio")) == 1


def test_the_command_gives_another_remedy_than_repair(path):
    rf.write(path, [{"image": GOOD}, {"image": CUT}], {"image": "image"})
    output = command("verify", path, "--decode", status=1)
    assert "row 1: field 'image' holds an image that cannot be decoded" in output and "Decoded 1 of 2" in output
    assert "recordfmt delete" in output and "repair SOURCE" not in output
    assert json.loads(command("verify", path, "--decode", "--json", status=1))["undecodable"][0]["row"] == 1


def test_a_dataset_with_no_media(path):
    rf.write(path, [{"n": 1}])
    assert rf.verify(path, decode=True) == rf.verify(path)
