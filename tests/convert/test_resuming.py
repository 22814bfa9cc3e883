"""Which inputs an unfinished conversion resumes from."""

import hashlib
import json
import os
import struct

import pytest

import recordfmt as rf
from recordfmt.convert import convert


def interrupt(done, total):
    raise InterruptedError


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ({}, "encoding='utf-8', delimiter=None, quote=None, header=None, decimal=None, null=()"),
        (
            {"encoding": "cp1252", "delimiter": r"\t", "quote": "", "header": True, "decimal": ",", "null": "NA"},
            r"encoding='cp1252', delimiter='\t', quote='', header=True, decimal=',', null=('NA',)",
        ),
    ],
)
def test_the_marker_is_the_one_that_release_1_leaves(tmp_path, path, options, settings):
    source = tmp_path.resolve() / "rows.tsv"
    source.write_bytes(b"n\ttext\n" + b"1\ta\n" * 200)
    os.utime(source, (5, 5))
    with pytest.raises(InterruptedError):
        convert(source, path, shard_size=2000, progress=interrupt, **options)
    hashed = f"('csv', {{'n': 'int64', 'text': 'string'}}, 200, TextOptions({settings}))"
    hashed += f"({str(source)!r}, 807, 5000000000)"
    identity = hashlib.sha256(hashed.encode()).hexdigest()
    assert json.loads((path / ".converting").read_bytes()) == {"sources": identity, "skips": False, "has_layout": True}


def test_a_change_to_a_file_that_was_found_and_not_named(tmp_path, path):
    images, labels = tmp_path / "train-images-idx3-ubyte", tmp_path / "train-labels-idx1-ubyte"
    images.write_bytes(struct.pack(">4I", 0x803, 200, 2, 2) + bytes(800))
    labels.write_bytes(struct.pack(">2I", 0x801, 200) + bytes(200))
    with pytest.raises(InterruptedError):
        convert(images, path, shard_size=2000, progress=interrupt)
    labels.write_bytes(labels.read_bytes()[:8] + b"\1" * 200)
    os.utime(labels, (0, 0))
    with pytest.raises(rf.Error, match="--restart"):
        convert(images, path, resume=True)
