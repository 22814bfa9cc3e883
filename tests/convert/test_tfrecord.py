"""Converting TFRecord files that the tests encode. tests/frameworks/test_real_writers.py has TensorFlow's own."""

import gzip
import json
import random
import re
import shlex
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from support import assert_same, flip
from support.examples import blobs, checked, example, floats, framed, ints, sized, varint
from support.sources import converted, refusals_of_damage, refused

import recordfmt as rf
from recordfmt.convert.formats.tfrecord import blocks
from recordfmt.convert.formats.tfrecord.source import TfRecordSource

pytestmark = pytest.mark.once
TFDS = Path(__file__).parent / "data" / "tfds"  # from tools/make_tfds_sample.py


@pytest.fixture
def save(tmp_path):
    def save(*records, name="train-00000-of-00001"):
        data = framed(*records)
        (tmp_path / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return tmp_path / name

    return save


def test_the_schema_comes_from_every_file(save, path):
    first = save(example(n=ints(-1), xy=floats(1, 2), ids=ints(5), tags=blobs(b"a")))
    second = save(
        example(n=ints(2**63 - 1), xy=floats(3, 4), ids=ints(), tags=blobs(), late=blobs(b"x")),
        example(n=ints(300), xy=floats(5, 6), ids=ints(-(2**63), 0, 128), tags=blobs(b"", b"c"), late=b""),
        name="more.gz",
    )
    rows, outcome = converted([first, second], path)
    schema = {"ids": "int64[-1]", "late": "bytes?", "n": "int64", "tags": "bytes[-1]", "xy": "float32[2]"}
    assert outcome.schema == schema
    assert [row["ids"].tolist() for row in rows] == [[5], [], [-(2**63), 0, 128]]
    assert [(row["n"], row["late"], row["tags"]) for row in rows] == [
        (-1, None, [b"a"]),
        (2**63 - 1, b"x", []),
        (300, None, [b"", b"c"]),
    ]


def test_numbers_that_are_not_packed(save, path):
    record = example(f=sized(2, b"\x0d" + struct.pack("<f", 0.5)), i=sized(3, b"\x08\x01\x08" + varint(-2)))
    assert_same(converted(save(record), path)[0], [{"f": 0.5, "i": np.array([1, -2])}])


def test_types(save, path):
    file = save(example(a=ints(1, 2, 3, 4), s=blobs("é".encode())), example(a=ints(1, 2), s=blobs(b"\xff")))
    types = {"a": "uint8[-1,2]", "s": "string"}
    refused(file, path, "record 1: field 's'", schema=types)
    refused(file, path, "record 0: field 'a'.* 4 values", schema={"a": "int64"})
    rows, _ = converted(file, path, schema=types, skip_bad=True)
    assert_same(rows, [{"a": np.array([[1, 2], [3, 4]], "u1"), "s": "é"}])


def test_a_length_that_looks_like_gzip(save, path):
    size = 2 * 0x088B1F - len(example(a=blobs(bytes(0x088B1F))))
    file = save(example(a=blobs(bytes(size))))
    assert file.read_bytes().startswith(b"\x1f\x8b\x08")
    assert converted(file, path)[0] == [{"a": bytes(size)}]


def test_both_checksums(save, path):
    file = save(example(a=blobs(b"one")), example(a=blobs(b"two")), name="x.tfrecord")
    size = file.stat().st_size
    assert refusals_of_damage(TfRecordSource, file, range(size)) == 2 * size
    flip(file, b"one")
    refused(file, path, "record 0: the record fails its checksum")
    assert converted(file, path, skip_bad=True)[0] == [{"a": b"two"}]
    file.write_bytes(file.read_bytes()[:-1])
    refused(file, path, "record 1: the file is cut short", skip_bad=True)


def test_what_is_no_example(save, path):
    refused(save(b"plain text"), path, "record 0: .* not a tf.train.Example")
    sequence = example(a=ints(1)) + sized(2, sized(1, sized(1, b"steps") + sized(2, sized(1, ints(1)))))
    refused(save(example(a=ints(1)), sequence), path, "record 1: .*SequenceExample", skip_bad=True)
    whole = example(a=ints(1, 300), b=floats(1), c=blobs(b"x"))
    for size in range(1, len(whole)):
        refused(save(whole[:size]), path, "record 0: .* not a tf.train.Example")


def test_records_that_straddle_blocks(save, path, monkeypatch):
    monkeypatch.setattr(blocks, "_BLOCK_BYTES", 50)
    values = [bytes(size) for size in (*range(70), 1000, 0, 3)]
    for name in ("plain", "packed.gz"):
        file = save(*(example(a=blobs(value)) for value in values), name=name)
        assert converted(file, path)[0] == [{"a": value} for value in values]


def test_a_length_that_the_file_does_not_hold_allocates_nothing(save, path):
    file = save(example(a=ints(1)))
    file.write_bytes(file.read_bytes() + checked(struct.pack("<Q", 2**64 - 1)) + bytes(100))
    refused(file, path, "record 1: the file is cut short")


CHOICES = {ints: [0, 1, 1, 1, -1, 2**40 + 1], floats: [0, 1, 2, 2, 0.5, 1e9], blobs: [b"", b"a", b"b", b"\xff"]}


@pytest.mark.parametrize("most", [1, 4])
@pytest.mark.parametrize(
    ("make", "types"),
    [
        (ints, "int64 int8? float32? bool? int64[]? int64[2] uint8[2]? int16[-1] int64[-1,2]? int64[0]? int64[-1,-1]"),
        (floats, "float32? float16[1,-1]? int64? float64[2,2]? float32[0,-1]? msgpack? string? bytes[-1]"),
        (blobs, "bytes bytes? string? string[-1] bytes[-1]? msgpack? int64? image?"),
    ],
)
def test_batches_give_what_rows_give(save, path, monkeypatch, make, types, most):
    draw = random.Random(most)
    choices = CHOICES[make]
    lengths = [draw.randint(0, most) for _ in range(40)] + [1] * 20 + [2, 4] * 10 + [2] * 20
    features = [{"a": make(*draw.choices(choices[: 3 if n > 30 else 9], k=k))} for n, k in enumerate(lengths)]
    file = save(*(example(n=ints(n), **(one if n % 7 else {})) for n, one in enumerate(features)))

    def outcome(spelling):
        try:
            rows, done = converted(file, path, schema={"a": spelling}, skip_bad=True, resume=False)
        except rf.Error as error:
            return str(error)
        return rows, list(map(str, done.skipped)), done.warnings

    in_batches = list(map(outcome, types.split()))
    monkeypatch.setattr(TfRecordSource, "read_batches", TfRecordSource.read)
    assert_same(in_batches, list(map(outcome, types.split())))


def test_a_feature_of_integers_and_floats(save, path):
    first = save(example(a=ints(1), b=ints(2), c=floats(0.5), d=floats(0.5)), name="0.tfrecord")
    second = save(example(a=floats(0.1), b=floats(3), c=ints(4), d=ints(2**24 + 1)), name="1.tfrecord")
    rows, outcome = converted([first, second], path)
    assert outcome.schema == {"a": "float64", "b": "int64", "c": "float32", "d": "float64"}
    assert rows[1] == {"a": float(np.float32(0.1)), "b": 3, "c": 4, "d": 2**24 + 1}
    assert "become float64: 'a', 'd'" in outcome.notes[0]
    refused(save(example(a=floats(0.5)), example(a=ints(2**53 + 1))), path, "record 1: .* float64 cannot hold")
    refused(second, path, "record 0: field 'd'.* int16 cannot hold", schema={"d": "int16"})


def test_a_feature_of_numbers_and_bytes(save, path):
    file = save(example(a=ints(1), n=ints(0)), example(a=blobs(b"x"), n=ints(1)))
    refused(file, path, "record 1: field 'a': expected int64, as in earlier records, got a list of bytes.* msgpack")
    assert [list(row["a"]) for row in converted(file, path, schema={"a": "msgpack"})[0]] == [[1], [b"x"]]
    assert converted(file, path, drop="a")[0] == [{"n": 0}, {"n": 1}]


def advice(outcome):
    notes = [note.partition("--schema ")[2] for note in outcome.notes if "you may want" in note]
    return dict(re.findall(r"([^=,]+)=(\w+(?:\[.*?])?\??)", shlex.split(notes[0])[0])) if notes else {}


def test_the_note_on_pictures_and_text(save, path):
    jpeg, text = blobs(b"\xff\xd8\xff\xe0"), blobs("é\n".encode(), b"")
    file = save(example(a=jpeg, b=text, c=blobs(bytes(9)), d=jpeg, e=blobs(b"")), example(a=jpeg, d=blobs(b"x")))
    assert advice(converted(file, path)[1]) == {"a": "image", "b": "string[-1]?"}
    assert advice(converted(file, path, schema={"a": "bytes"}, drop="b")[1]) == {}


def test_a_folder_that_tfds_wrote(path):
    _, outcome = converted(TFDS, path)
    assert outcome.classes == {"label": ["circle", "square"], "objects/kind": ["a", "b", "c"]}
    assert (outcome.schema["image"], outcome.schema["grid"], outcome.splits) == (
        "bytes",
        "int64[6]",
        {"train": 3, "test": 2},
    )
    rows, outcome = converted(TFDS, path, schema=advice(outcome))
    assert advice(outcome) == {}
    row = next(row for row in rows if row["caption"] == "é2")
    assert_same(row["grid"], np.arange(2, 8, dtype="i4").reshape(2, 3))
    assert_same(row["objects/bbox"], np.array([[0, 0, 0.5, 1]] * 2, "f4"))
    assert (row["flag"], row["objects/name"], outcome.schema["image"]) == (True, ["x", "x"], "image")


def test_older_and_damaged_descriptions_of_tfds(tmp_path, path):
    folder = shutil.copytree(TFDS, tmp_path / "shapes" / "1.0.0")
    label = {"type": "features.ClassLabel", "content": {"num_classes": 2}}
    grid = {"type": "features.Tensor", "content": {"shape": [None, 3], "dtype": "int32"}}
    older = {"type": "features.FeaturesDict", "content": {"label": label, "grid": grid}}
    (folder / "features.json").write_text(json.dumps(older))
    _, outcome = converted(folder, path)
    assert (outcome.classes, advice(outcome)["grid"]) == ({"label": ["circle", "square"]}, "int32[-1,3]")
    shutil.copytree(TFDS, tmp_path / "shapes" / "2.0.0")
    _, outcome = converted(tmp_path / "shapes", path)
    assert outcome.classes == {}
    assert any("versions or configurations" in warning for warning in outcome.warnings)
    for text in ("{", "[1]", '{"type": "FeaturesDict", "content": {"a": 1}}'):
        (folder / "features.json").write_text(text)
        assert any("features.json was not used" in note for note in converted(folder, path)[1].notes)
