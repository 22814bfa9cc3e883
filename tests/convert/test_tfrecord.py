"""Converting TFRecord files that the tests encode. tests/frameworks/test_real_writers.py has TensorFlow's own."""

import gzip
import struct

import numpy as np
import pytest
from support import assert_same, flip
from support.examples import blobs, example, floats, framed, ints, sized, varint
from support.sources import converted, refusals_of_damage, refused

from recordfmt.convert.formats.tfrecord.source import TfRecordSource

pytestmark = pytest.mark.once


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
