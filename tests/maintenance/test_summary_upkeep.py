"""Every job keeps a dataset's summaries complete, few and true, and leaves none behind."""

import contextlib
import json
import os

import pytest
from support import command, damage, files, flip, jobs, summaries
from support.disk import image_of
from support.summaries import SCHEMA, assert_exact, files_with, listed, row, write

import recordfmt as rf
from recordfmt.index.summaries import deriving
from recordfmt.maintenance.reindex import reindex
from recordfmt.maintenance.repair import repair
from recordfmt.table.summaries import job, spool

pytestmark = pytest.mark.once


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def read_indexes(monkeypatch):
    """The record files whose indexes a job has had to read."""
    names, read = [], deriving.summary_from_index
    monkeypatch.setattr(
        deriving, "summary_from_index", lambda *given: names.append(given[0].entry.path) or read(*given)
    )
    return names


def assert_sound(path):
    assert_exact(rf.open(path))
    assert rf.verify(path).ok and not jobs.strays(image_of(path)) and reindex(path) == {}


def sizes(path):
    return [summary["files"] for summary in listed(path)]


def forget_summaries(path):
    """Drop them from the manifest and leave their files, as a job of release 1 does."""
    (path / "manifest.json").write_bytes(damage.with_members((path / "manifest.json").read_bytes(), summaries=[]))


def test_a_few_shards_get_none_and_appends_keep_them_few(path, read_indexes):
    write(path, range(35))
    assert "summaries" not in json.loads((path / "manifest.json").read_text())
    seen = []
    for first in range(35, 75, 5):
        seen.append(sizes(write(path, range(first, first + 5), mode="append")))
    assert seen == [[8], [8, 1], [8, 2], [8, 3], [8, 3, 1], [13], [13, 1], [13, 2]]
    assert len(read_indexes) == 7  # those from before the first summary
    assert_sound(path)


def test_an_overwrite_deletes_the_old_ones(path):
    write(path, range(40))
    for ids in (range(40), range(100, 150)):
        assert_sound(write(path, ids, mode="overwrite"))
    write(path, range(5), mode="overwrite")
    assert not list(path.glob("*.summary"))


def test_a_resumed_job_writes_the_same_bytes(path, tmp_path):
    with contextlib.suppress(InterruptedError), rf.Writer(path, SCHEMA, list(SCHEMA), shard_rows=5) as writer:
        for n in range(23):
            writer.write(row(n))
        raise InterruptedError
    write(path, range(50), resume=True)
    assert files(path) == files(write(tmp_path / "whole", range(50)))


def test_a_long_job_writes_them_as_it_goes(path, monkeypatch, read_indexes):
    monkeypatch.setattr(job, "MOST_ROWS", 40)
    assert sizes(write(path, range(95))) == [8, 8, 3] and not read_indexes
    assert_sound(path)
    reindex(path, ["key", "name"])
    assert sorted(sizes(path)) == [3, 8, 8]
    assert_sound(path)


def test_a_merge_reads_only_the_indexes_of_parts_that_have_none(path, tmp_path, read_indexes):
    parts = [write(tmp_path / f"{ids[0]}", ids) for ids in (range(40), range(40, 50), range(50, 100), range(100, 140))]
    flip(*parts[3].glob("*.summary"), 400)
    rf.merge(parts, path)
    assert sizes(path) == [28] and len(read_indexes) == 2 + 8
    assert_sound(path)


def test_the_filter_of_tiny_shards_does_not_blur_that_of_large_ones(path, read_indexes):
    write(path, range(32), shard_rows=2)
    with rf.Writer(path, mode="append") as writer:
        for n in range(32, 39):
            writer.write(row(n))
            writer.checkpoint()
        keys = range(10**6, 10**6 + 3 * 5000, 3)
        writer.write_batch({"id": keys, "key": keys, "name": ["same"] * len(keys)})
    assert sizes(path) == [24] and len(read_indexes) == 16
    assert files_with(rf.open(path), "key", [row(3)["key"], keys[9], keys[9] + 1]) == [[1], [23], []]


def test_edits_compaction_restoring_and_expiry(path):
    dataset = rf.open(write(path, range(50)))
    dataset = rf.add_fields(dataset, {"more": [row(n + 100)["key"] for n in range(50)]}, index=["more"])
    dataset = rf.rename_fields(rf.update(dataset[7:8], {"more": 1}), {"more": "other"})
    patch = 20  # after the shards and their side files
    assert files_with(dataset, "other", [row(112)["key"], 1]) == [[12, patch], [patch]]
    dataset = rf.delete(dataset[:5])
    assert sum(sizes(path)) == 18
    assert_exact(rf.compact(path, shard_size=700), ["key", "name", "other"])
    assert len(listed(path)) == 1
    assert_exact(rf.restore(path, 1))
    rf.expire(path)
    assert_sound(path)


def test_a_purge_erases_a_bound_even_in_a_summary_that_release_1_has_left(path):
    records = [row(n) | ({"name": "classified"} if n == 1 else {}) for n in range(50)]
    rf.write(path, records, SCHEMA, index=list(SCHEMA), shard_rows=5)
    forget_summaries(path)
    write(path, range(50, 55), mode="append")
    reindex(path)
    assert sum(name.endswith(".summary") for name in jobs.holders(image_of(path))) == 2
    rf.delete(rf.open(path)[1:2])
    assert rf.purge(path, shard_size=500).warnings == [] and not jobs.holders(image_of(path))
    assert_sound(path)


def test_an_append_leaves_many_old_indexes_to_reindex(path, read_indexes):
    (old,) = write(path, range(50)).glob("*.summary")
    forget_summaries(path)
    old.unlink()
    assert sizes(write(path, range(50, 55), mode="append")) == [1] and not read_indexes
    assert "Stored the summaries" in command("reindex", path) and sizes(path) == [11]
    assert_sound(path)


def test_an_export_never_replaces_one(path):
    (file,) = write(path, range(40)).glob("*.summary")
    assert "is a part of a dataset" in command("export", path, file, "--to", "jsonl", "--overwrite", status=1)
    assert_sound(path)


def test_verify_finds_damage_and_reindex_and_repair_mend_it(path, tmp_path):
    (file,) = write(path, range(40)).glob("*.summary")
    assert rf.verify(path).bytes == sum(one.stat().st_size for one in path.glob("[0v]*"))
    flip(file, 3)
    report = rf.verify(path)
    assert [str(one) for one in report.problems] == [f"{file}: it is damaged; `recordfmt reindex` rebuilds it"]
    assert report.rows == 40 and "recordfmt repair" not in command("verify", path, status=1)
    repair(path, tmp_path / "repaired")
    assert_sound(tmp_path / "repaired")
    assert reindex(path) == {file.name: "it is damaged"}
    assert_sound(path)


def test_a_field_that_is_indexed_later_is_summarised(path):
    write(path, range(40), index=["id"])
    reindex(path, add=["key", "name"])
    assert_sound(path)


def test_a_full_temporary_folder_costs_only_the_filters(path, monkeypatch):
    def fail(self, hashes):
        raise OSError("full")

    monkeypatch.setattr(spool.Spool, "add", fail)
    dataset = rf.open(write(path, range(40)))
    assert files_with(dataset, "id", [7]) == [[1]] and list(dataset.where(key=row(7)["key"])) == [row(7)]


@pytest.mark.parametrize(
    "entry", [7, {"path": "../v1-0.summary"}, {"path": "notes.txt"}, {"files": "8"}, {"footer": -1}]
)
def test_a_malformed_entry_is_passed_over(path, entry):
    (good,) = listed(summaries.write(path, range(8), shard_rows=1))
    manifest, bad = path / "manifest.json", good | entry if isinstance(entry, dict) else entry
    manifest.write_bytes(damage.with_members(manifest.read_bytes(), summaries=[bad]))
    assert list(rf.open(path).where(key=row(3)["key"])) == [row(3)]
