"""Converting MDS datasets that MosaicML's MDSWriter wrote."""

import gzip
import json
import pickle

import numpy as np
import pytest
from support import array_samples
from support.sources import converted, refused

import recordfmt as rf
from recordfmt.convert.formats.mds import MdsSource
from recordfmt.convert.layout.options import LayoutOptions
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import SourceOptions

pytestmark = pytest.mark.once


@pytest.fixture
def mds(tmp_path):
    return array_samples.unpack("mds", tmp_path)


def ids(source, path, **options):
    return [row["id"] for row in converted(source, path, **options)[0]]


def edit_index(folder, old, new):
    text = (folder / "index.json").read_text()
    assert old in text
    (folder / "index.json").write_text(text.replace(old, new))


def test_every_encoding_equals_the_library_s_reading(mds, path):
    def plain(value):
        if isinstance(value, list):
            return list(map(plain, value))
        return value.tolist() if isinstance(value, np.ndarray) else value.hex() if isinstance(value, bytes) else value

    _, outcome = converted(mds / "encodings", path)
    rows = [{name: plain(value) for name, value in row.items()} for row in rf.open(path, images="raw")]
    assert rows == json.loads((mds / "encodings.json").read_text())
    types = {"ndarray": "int16[-1,2]", "ndarray:uint16": "uint16[-1]", "ndarray:float32:2,3": "float32[2,3]"}
    types |= {"pil": "image", "list[jpeg]": "image[-1]", "json": "msgpack", "str_int": "int64", "uint8": "uint8"}
    assert outcome.schema.items() >= types.items()


@pytest.mark.parametrize("name", ["plain", "zstd", "gz", "bz2", "br", "snappy"])
def test_compression_and_damage(mds, path, name):
    folder = mds / name
    before = sorted(folder.iterdir())
    assert ids(folder, path) == ids(folder / "index.json", path) == list(range(5))
    assert sorted(folder.iterdir()) == before
    shard = before[-1]
    assert ids(shard, path)[-1] == 4 and len(rf.open(path)) < 5
    whole = shard.read_bytes()
    shard.write_bytes(whole[:-1])
    refused(folder, path, f"{shard.name}: the shard is cut short")
    shard.write_bytes(whole[:-9] + bytes([whole[-9] ^ 1]) + whole[-8:])
    refused(folder, path, "damaged: its (sha1|xxh3_64) hash")
    shard.unlink()
    refused(folder, path, f"missing: .*{shard.name}")
    assert ids(folder, path, exclude=shard.name)[0] == 0


@pytest.mark.parametrize("name", ["zstd", "gz", "bz2", "br", "snappy"])
def test_damage_without_hashes(mds, path, name):
    index = json.loads((mds / name / "index.json").read_text())
    packed = index["shards"][0]["zip_data"]
    packed["hashes"] = {}
    (mds / name / "index.json").write_text(json.dumps(index))
    (mds / name / packed["basename"]).write_bytes(b"\x07" * packed["bytes"])
    refused(mds / name, path, packed["basename"])


def test_shards_that_a_reader_has_unpacked_count_once(mds, path):
    first, second, *_ = sorted((mds / "gz").glob("*.gz"))
    for shard in (first, second):
        shard.with_suffix("").write_bytes(gzip.decompress(shard.read_bytes()))
    first.unlink()
    rows, outcome = converted(mds / "gz", path)
    assert len(rows) == 5 and not outcome.notes


def test_splits(mds, path):
    rows, _ = converted(mds / "splits", path)
    assert [(row["id"], row["split"]) for row in rows] == list(enumerate(["train"] * 3 + ["val"] * 2))
    assert ids(mds / "splits", path, include="val") == [3, 4]


def test_workers_folders_count_once_with_or_without_a_merged_index(mds, path):
    workers = mds / "workers"
    assert ids(workers, path) == ids([workers, workers / "3"], path) == list(range(11))
    (mds / "splits/val").rename(workers / "11")
    rows, outcome = converted(workers, path)
    assert len(rows) == 11 and "does not list" in outcome.warnings[0]
    (workers / "index.json").unlink()
    assert ids(workers, path) == [*range(11), 3, 4]


def test_rows_can_be_loaded_in_other_processes(mds):
    source = MdsSource(MdsSource.find_layout(Tree([mds / "encodings"], LayoutOptions())), SourceOptions({}))
    assert [pickle.loads(pickle.dumps(item)).load()["str"] for item in source.items()] == ["", "é", "éé"]


def test_opaque_columns(mds, path):
    (row,), outcome = converted(mds / "opaque", path, schema={"tokens": "int64[-1]"})
    assert pickle.loads(row["object"]) == {"a": 1} and "kept pickles as bytes" in outcome.notes[0]
    assert row["tokens"].tolist() == row["ids"].tolist() == [1, 2] and row["big"] == str(10**30)


def test_shards_are_joined_by_column(mds, path):
    rows, outcome = converted(mds / "differ", path)
    assert rows == [{"a": "a", "x": 1}, {"a": None, "x": -1}] and outcome.schema == {"a": "string?", "x": "int16"}


def test_a_bad_sample_can_be_skipped(mds, path):
    shard = mds / "splits/train/shard.00000.mds"
    shard.write_bytes(shard.read_bytes()[:-1] + b"\xff")
    refused(shard.parent, path, "sample 2: column 'text' cannot be read as str")
    assert ids(shard.parent, path, skip_bad=True) == [0, 1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"shard.00000', '"../val/shard.00000', "outside its folder"),
        ('"samples": 3', '"samples": 2', "does not hold the 2 samples"),
        ('"samples": 3', '"samples": -3', "damaged"),
        ('"str"', '"video"', "column 'text': the encoding 'video' is unknown; --drop text"),
        ("[8, null]", "[9, null]", "sizes of its values do not add up"),
        ('"zip_data": null}]', "", "not an MDS index, or damaged"),
    ],
)
def test_a_wrong_index(mds, path, old, new, message):
    edit_index(mds / "splits/train", old, new)
    refused(mds / "splits/train", path, message)


def test_other_writers_and_unfinished_ones(mds, path):
    refused(mds / "json_writer", path, "format 'json'")
    (mds / "plain/index.json").unlink()
    refused(mds / "plain", path, "no index.json lists shards")
