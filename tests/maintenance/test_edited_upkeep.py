"""reindex and merge on datasets with edits and a history."""

import contextlib
import sqlite3

import pytest
import support
from support import command, files, flip
from support.damage import with_members
from support.edits import check

import recordfmt as rf
from recordfmt.index.builder import IndexBuilder
from recordfmt.maintenance.reindex import reindex
from recordfmt.maintenance.repair import repair
from recordfmt.table.opening import open_snapshot

pytestmark = pytest.mark.once


def indexes(path):
    return {file.name: file.read_bytes() for file in path.glob("*.db")}


def test_reindex_mends_every_index_for_every_version(path, model):
    rf.update(rf.compact(path).subset([0]), {"id": 0})
    before = indexes(path)
    assert reindex(path) == {}
    for number, name in enumerate(before):
        flip(path / name, 100) if number % 2 else (path / name).unlink()
    assert set(reindex(path)) == set(before) and indexes(path) == before
    assert rf.verify(path).ok and rf.history(path)[-1].operation == "reindex"
    check(rf.open(path), model)


def test_reindex_takes_present_names_and_spares_earlier_versions(path, model):
    flip(path / open_snapshot(path).manifest.shards[0].index_path, 100)
    command("reindex", path, "--index", "remark,words")
    snapshot = open_snapshot(path)
    assert snapshot.manifest.index == ("remark", "words") and rf.verify(path).ok
    assert {name for file in snapshot.record_files() for name in file.layout.indexed} == {"note", "remark", "words"}
    with contextlib.closing(sqlite3.connect(path / snapshot.manifest.shards[1].index_path)) as connection:
        assert connection.execute("SELECT note FROM records WHERE _row = 1").fetchall() == [("note 11",)]
    check(rf.open(path), model)
    assert "'note'" in command("reindex", path, "--index", "note", status=1)
    rf.expire(path)
    assert set(indexes(path)) == {entry.index_path for entry in snapshot.manifest.entries()}


def test_an_index_that_comes_out_differently_gets_a_new_name(path, monkeypatch):
    support.write(path, 5)
    rf.delete(rf.open(path)[:1])
    (old,), complete = indexes(path), IndexBuilder._complete
    (path / old).write_bytes(b"damaged")

    def complete_as_another_sqlite(builder, shard_id):
        complete(builder, shard_id)
        builder._connection.execute("PRAGMA user_version = 7")

    monkeypatch.setattr(IndexBuilder, "_complete", complete_as_another_sqlite)
    assert list(reindex(path)) == [old]
    report = rf.verify(path)
    assert ([problem.file for problem in report.problems], report.damaged_versions) == ([str(path / old)], [1, 2])
    assert reindex(path) == {} and rf.open(path).version == 3


def test_merge_links_what_is_not_edited_and_rewrites_the_rest(path, model, tmp_path):
    before, calls = files(path), []
    assert rf.merge([path, path], tmp_path / "all", progress=lambda *counts: calls.append(counts)) == 2 * len(model)
    check(rf.open(tmp_path / "all"), dict(enumerate([*model.values()] * 2)))
    appended = path / open_snapshot(path).manifest.shards[-1].path
    assert [shard.samefile(appended) for shard in support.shards(tmp_path / "all")] == [False, True] * 2
    assert open_snapshot(tmp_path / "all").manifest.stamp is None and rf.verify(tmp_path / "all").ok
    assert files(path) == before and calls[-1][0] == calls[-1][1]
    assert not any(b"blob-" in data or b"note 24" in data for data in files(tmp_path / "all").values())


@pytest.mark.parametrize("job", [repair, lambda source, new: rf.merge([source], new)], ids=["repair", "merge"])
def test_no_dictionary_carries_removed_text_along(path, tmp_path, job):
    secret = "the passphrase is periwinkle-archipelago"
    texts = [f"{secret if i < 1000 else 'nothing to see in this part of it'}, says line {i}" for i in range(2000)]
    rf.write(path, [{"text": text} for text in texts], compression="zstd", shard_rows=1000)
    assert b"periwinkle" in support.shards(path)[1].read_bytes()
    rf.delete(rf.open(path)[:1000])
    job(path, tmp_path / "new")
    assert rf.open(tmp_path / "new").take(range(1000))["text"] == texts[1000:]
    assert not any(b"periwinkle" in data for data in files(tmp_path / "new").values())


def test_a_target_keeps_its_history(path, model, tmp_path):
    part, before = tmp_path / "part", rf.open(path).version
    records = list(model.values())[:3]
    rf.write(part, records, rf.open(path).schema)
    rf.update(rf.delete(rf.open(part)[:1])[:1], {"remark": "of the part"})
    added = [records[1] | {"remark": "of the part"}, records[2]]
    rf.merge([part], path, mode="append")
    check(rf.open(path), model | dict(enumerate(added, 45)))
    rf.merge([part], path, mode="overwrite")
    check(rf.open(path), dict(enumerate(added, 47)))
    check(rf.open(path, version=before), model)
    assert [version.operation for version in rf.history(path)[-2:]] == ["merge"] * 2 and rf.verify(path).ok


def test_parts_that_may_mean_other_rows(path, tmp_path):
    support.write(path, 5)
    rf.delete(rf.open(path)[:1])
    shard, marker = support.shards(path)
    with pytest.raises(rf.UnsupportedError, match="open its folder"):
        rf.merge([shard, marker], tmp_path / "new")
    with pytest.warns(RuntimeWarning, match="deleted rows come back"):
        rf.merge([shard], tmp_path / "new")
    manifest = path / "manifest.json"
    manifest.write_bytes(with_members(manifest.read_bytes(), requires=["deleted_rows", "holograms"]))
    with pytest.raises(rf.UnsupportedError, match="holograms"):
        rf.merge([path], tmp_path / "newer")
