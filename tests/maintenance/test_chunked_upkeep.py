"""Edits, copies, damage and repair of datasets with chunked values."""

import io
import json

import numpy as np
import pytest
from support import command, flip, shards
from support.chunks import CHUNKS, SCHEMA, assert_rows, chunk_codecs, chunk_shapes, row, stored, write

import recordfmt as rf
from recordfmt.format.chunks.decoding import directory_of
from recordfmt.writer.chunking.spool import ValueCutter


@pytest.fixture
def forbid_cutting(monkeypatch):
    """Returns a function after which no value may be cut into chunks anew."""
    return lambda: monkeypatch.delattr(ValueCutter, "add")


def requires(path):
    return json.loads((path / "manifest.json").read_text())["requires"]


def damage(path, number, part):
    """Flip a bit in a part of one row's scan."""
    value = stored(rf.open(path, mmap=False), "scan")[number]
    at = {"directory": 5, "table": directory_of(value).size + 3, "chunk": len(value.stored) - 1}[part]
    (file,) = [file for file in shards(path) if value.stored.tobytes() in file.read_bytes()]
    flip(file, file.read_bytes().index(value.stored.tobytes()) + at)


@pytest.mark.parametrize(
    ("part", "words"),
    [("directory", "directory of chunks"), ("table", "entries for chunks 0 to 5"), ("chunk", "checksum in chunk 5")],
)
def test_damage_names_the_row_the_field_and_the_chunk(tmp_path, part, words):
    path = tmp_path / "data"
    write(path, compression="zstd")
    damage(path, 3, part)
    reads = [lambda: rf.open(path)[3], lambda: rf.open(path, mmap=False).take([2, 3]), lambda: list(rf.open(path))]
    for read in [*reads, lambda: rf.write(tmp_path / "copy", rf.open(path))]:
        with pytest.raises(rf.CorruptError, match=f"row 3: field 'scan' .*{words}") as caught:
            read()
        assert (caught.value.row, caught.value.field) == (3, "scan")
    assert rf.open(path).select("clip")[3]["clip"] == row(3)["clip"]
    assert words in command("verify", path, status=1)
    command("repair", path, tmp_path / "saved", status=3)
    assert_rows(rf.open(tmp_path / "saved"), [0, 1, 2, 4, 5, 6, 7])
    command("verify", tmp_path / "saved")


@pytest.mark.once
def test_repair_finds_the_chunking_with_no_manifest(tmp_path):
    write(tmp_path / "data", [2], chunks=None)
    write(tmp_path / "data", [3], mode="append")
    (tmp_path / "data" / "manifest.json").unlink()
    command("repair", tmp_path / "data", tmp_path / "saved")
    assert requires(tmp_path / "saved") == ["chunks"]
    saved = write(tmp_path / "saved", [5], mode="append", chunks=None)
    assert_rows(saved, [2, 3, 5])
    assert chunk_shapes(saved, "clip") == [None, (300,), (300,)]


@pytest.mark.once
def test_repair_of_renamed_fields_in_a_shard_with_no_header(tmp_path):
    rf.rename_fields(write(tmp_path / "data", [3]), {"scan": "clip", "clip": "sound"})
    (shard,) = (tmp_path / "data").glob("0*.rec")
    shard.write_bytes(shard.read_bytes().replace(b"requires", b"REQUIRES"))
    command("repair", tmp_path / "data", tmp_path / "saved")
    assert rf.open(tmp_path / "saved")[0]["sound"] == row(3)["clip"]
    assert chunk_shapes(rf.open(tmp_path / "saved"), "clip") == [(4, 5, 3)]


@pytest.mark.parametrize("compression", [None, "zstd"])
@pytest.mark.once
def test_copies_keep_the_stored_chunks(tmp_path, forbid_cutting, compression):
    path, kept = tmp_path / "data", [0, 1, 3, 4, 5, 6, 7]
    dataset = write(path, compression=compression, shard_rows=4)
    before = [value and value.stored.tobytes() for value in stored(dataset, "scan")]
    forbid_cutting()
    edited = rf.delete(dataset.where("id = 2"))
    rf.write(tmp_path / "view", edited)
    rf.merge([path], tmp_path / "merged")
    command("repair", path, tmp_path / "repaired")
    rf.purge(path)
    command("reindex", path, "--index", "name")
    for name in ("data", "view", "merged", "repaired"):
        copy = rf.open(tmp_path / name)
        assert_rows(copy, kept)
        assert [value and value.stored.tobytes() for value in stored(copy, "scan")] == [before[one] for one in kept]
        assert requires(tmp_path / name) == ["chunks"]
        command("verify", tmp_path / name)
    assert "scan" in command("stats", path)


def test_a_view_is_chunked_as_it_is_told(tmp_path):
    source = write(tmp_path / "data", [2, 7])

    def copy(name, view=source, **options):
        rf.write(tmp_path / name, view, SCHEMA, **options)
        assert_rows(rf.open(tmp_path / name), [2, 7])
        return rf.open(tmp_path / name)

    plain = copy("plain", chunks={})
    assert (chunk_shapes(plain, "scan"), requires(tmp_path / "plain")) == ([None] * 2, [])
    assert chunk_shapes(copy("again", plain, chunks=CHUNKS), "scan") == [(4, 5, 3)] * 2
    assert chunk_shapes(copy("other", chunks={"scan": (8, 9, 3)}), "scan") == [None, (8, 9, 3)]
    assert chunk_shapes(copy("mapped", source.map(dict)), "clip") == [(300,)] * 2
    compressed = copy("compressed", compression="zstd")
    assert chunk_codecs(stored(compressed, "clip")[1]) == {1}
    assert chunk_codecs(stored(copy("raw", compressed, compression=None), "clip")[1]) == {0}


@pytest.mark.once
def test_a_merge_requires_what_any_part_does(tmp_path):
    write(tmp_path / "plain", [2], chunks=None)
    write(tmp_path / "chunked", [3])
    for name, part in [("folders", tmp_path / "chunked"), ("lone", shards(tmp_path / "chunked")[0])]:
        rf.merge([tmp_path / "plain", part], tmp_path / name)
        assert requires(tmp_path / name) == ["chunks"]
        assert_rows(rf.open(tmp_path / name), [2, 3])


@pytest.mark.once
def test_updates_keep_a_fields_chunking(path):
    dataset, rows = write(path), list(map(row, range(8)))
    dataset = rf.update(dataset[1:2], {"clip": [io.BytesIO(bytes(999))], "scan": [row(9)["scan"]]})  # patches
    dataset = rf.update(dataset[3:], {"clip": io.BytesIO(bytes(500))})  # a side file
    rows[1] |= {"clip": bytes(999), "scan": row(9)["scan"]}
    rows[3:] = [one | {"clip": bytes(500)} for one in rows[3:]]
    with pytest.raises(rf.SchemaError, match="can be read only once"):
        rf.update(dataset, {"clip": iter([bytes(999)])})
    for version in (dataset, rf.compact(path)):
        assert_rows(version, rows)
        assert chunk_shapes(version, "clip") == [None, *[(300,)] * 7]
        assert chunk_shapes(version, "scan") == [None, *[(4, 5, 3)] * 7]


@pytest.mark.once
def test_diff_compares_values_and_not_their_chunks(path):
    write(path, [2, 3])
    dataset = write(path, [], mode="append", chunks={"clip": 100})
    rf.update(dataset, {"clip": [row(2)["clip"], row(7)["clip"]]})
    assert chunk_shapes(rf.open(path), "clip") == [(100,)] * 2
    assert rf.diff(dataset, rf.open(path)).changed.take([0])["id"].tolist() == [3]


@pytest.mark.once
def test_added_fields_are_chunked_until_they_are_dropped(tmp_path):
    path, masks = tmp_path / "data", np.arange(3 * 4 * 4).reshape(3, 4, 4)
    (tmp_path / "file").write_bytes(bytes(50))
    rf.write(path, [{"id": number} for number in range(3)])
    dataset = rf.add_fields(rf.open(path), {"mask": masks}, chunks={"mask": (2, 2)})
    dataset = rf.add_fields(dataset[:1], {"file": [tmp_path / "file"]}, {"file": "bytes"}, chunks={"file": 20})
    dataset = rf.add_fields(dataset, lambda batch: {"twice": 2 * batch["mask"]}, chunks={"twice": (3, 3)})
    dataset = rf.update(rf.rename_fields(dataset, {"mask": "labels"})[:1], {"labels": masks[2:]})
    assert dataset.take([0, 1, 2])["twice"].tolist() == (2 * masks).tolist()
    assert dataset.take([0, 1])["file"] == [bytes(50), None]
    shapes = [chunk_shapes(dataset, name)[0] for name in ("labels", "file", "twice")]
    assert shapes == [(2, 2), (20,), (3, 3)]
    command("verify", path)
    rf.drop_fields(dataset, ["labels", "file", "twice"])
    rf.update(rf.open(path), {"id": 5})
    rf.compact(path)
    assert requires(path) == []


@pytest.mark.once
def test_commands_take_chunks(tmp_path):
    path, table = tmp_path / "data", tmp_path / "rows.jsonl"
    table.write_text(json.dumps({"id": 1, "grid": [[1, 2, 3], [4, 5, 6]], "list": [7, 8, 9]}))
    options = ["--schema", "grid=int8[-1,-1]", "--drop", "list"]
    assert "for each axis" in command("convert", table, path, *options, "--chunks", "grid=1,2,3", "--dry-run", status=1)
    assert "FIELD=SIZE" in command("convert", table, path, "--chunks", "grid", status=2)
    command("convert", table, path, *options, "--chunks", "grid=-1,2")
    command("add-fields", path, table, "--on", "id", "-c", "list", "--schema", "list=int16[-1]", "--chunks", "list=4B")
    assert [chunk_shapes(rf.open(path), name) for name in ("grid", "list")] == [[(2, 2)], [(2,)]]
    assert json.loads(command("info", path, "--json"))["chunks"] == {"grid": [-1, 2], "list": 4}
    assert "chunks: grid=-1,2  list=4" in command("info", path)
