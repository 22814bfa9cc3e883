"""Expiry deletes what only the versions that it gives up need, and their readers are told so."""

import os
import pickle
import shutil

import pytest
from support import edits, jobs
from support.disk import image_of
from support.jobs import JOBS, state_of

import recordfmt as rf
from recordfmt.maintenance.reindex import reindex

pytestmark = pytest.mark.once


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def test_it_keeps_the_latest_and_the_tagged_and_says_what_went(path):
    JOBS["compact"].prepare(path)
    rf.compact(path)
    rf.write(path, [jobs.row(9)], jobs.SCHEMA, mode="overwrite")
    rf.update_metadata(rf.open(path), {"a": 1})
    before, old, plan = image_of(path), state_of(path), rf.expire(path, 2, dry_run=True)
    assert image_of(path) == before and rf.expire(path, 2) == plan and plan.versions == [1, 2, 4]
    gone = set(before) - set(image_of(path))
    assert gone == set(plan.files) and not jobs.strays(image_of(path))
    assert plan.bytes == sum(len(before[name]) for name in gone)
    assert state_of(path) == old._replace(versions={number: old.versions[number] for number in (3, 5, 6)})
    with pytest.raises(rf.NotFoundError, match="no longer has version 4: it was expired"):
        rf.restore(path, 4)


@pytest.mark.parametrize("keep", [0, -1, 1.5, "1", None])
def test_a_wrong_count_changes_nothing(path, keep):
    before = image_of(JOBS["expire"].prepare(path))
    with pytest.raises(rf.Error, match="keep"):
        rf.expire(path, keep)
    assert image_of(path) == before


READS = {
    "rows": list,
    "take": lambda dataset: repr(dataset.take(range(len(dataset)))),
    "row_ids": lambda dataset: dataset.row_ids().tolist(),
    "where": lambda dataset: dataset.where("id > 7").row_ids().tolist(),
    "skipping loader": lambda dataset: [batch["id"].tolist() for batch in rf.Loader(dataset, 8, on_corrupt="skip")],
}


def test_a_reader_of_an_expired_version_is_right_or_is_told(path, mmap):
    edits.edited(path)
    numbers = [version.version for version in rf.history(path)]
    cases = [(number, read) for number in numbers for read in READS.values()]
    expected = [repr(read(rf.open(path, version=number))) for number, read in cases]
    readers = [pickle.loads(pickle.dumps(rf.open(path, version=number, mmap=mmap))) for number, _ in cases]
    for reader in readers[::2]:
        reader[0]
    rf.purge(path)
    refusals = 0
    for reader, (number, read), right in zip(readers, cases, expected, strict=True):
        try:
            assert repr(read(reader)) == right
        except rf.ReplacedError as error:
            assert f"version {number} of {path} was expired" in str(error)
            refusals += 1
    assert refusals > len(cases) // 2


def test_a_reader_from_before_the_history_is_told_too(path):
    reader = rf.open(JOBS["first compact"].prepare(path))
    rf.write(path, [jobs.row(9)], mode="append")
    rf.compact(path)
    rf.expire(path)
    with pytest.raises(rf.ReplacedError, match="given up after it was opened"):
        reader[0]


def test_a_file_that_a_kept_version_has_lost_is_damage(path):
    JOBS["compact"].prepare(path)
    rf.compact(path)
    next(path.glob("*.patch")).unlink()
    with pytest.raises(rf.CorruptError, match="patch: the file is missing"):
        rf.open(path, version="kept")[0]
    with pytest.raises(rf.CorruptError, match="cannot restore version 3.*patch is missing"):
        rf.restore(path, "kept")


def test_nothing_is_deleted_while_a_kept_manifest_cannot_be_read(path):
    JOBS["compact"].prepare(path)
    rf.compact(path)
    (path / "versions/00000003.json").write_text("{}")
    before = image_of(path)
    with pytest.raises(rf.CorruptError, match="00000003.json.*gives version 3 up"):
        rf.expire(path)
    assert image_of(path) == before


def test_a_damaged_list_of_versions_stops_jobs_but_not_readers(path):
    old = state_of(JOBS["compact"].prepare(path))
    (path / "versions/history.json").write_text("{}")
    assert jobs.content(rf.open(path)) == old.latest
    for job in (rf.expire, lambda path: rf.write(path, [], jobs.SCHEMA, mode="overwrite")):
        with pytest.raises(rf.CorruptError, match="history.json is damaged.*only the tags are lost"):
            job(path)
    (path / "versions/history.json").unlink()
    assert state_of(path) == old._replace(tags={})


def test_a_copy_without_its_versions_goes_on_from_the_latest(path):
    old = state_of(JOBS["compact"].prepare(path))
    shutil.rmtree(path / "versions")
    assert state_of(path) == jobs.State({3: old.latest}, {})
    rf.purge(path)
    assert state_of(path) == jobs.State({4: old.latest}, {}) and not jobs.holders(image_of(path))


def test_mending_an_index_harms_no_other_version(path):
    rf.tag(JOBS["first tag"].prepare(path), "first")
    min(path.glob("*.db")).write_bytes(b"damaged")
    reindex(path, ["n"])
    rf.restore(path, "first")
    reindex(path)
    assert len(rf.open(path, version=2).where(n=1)) == len(rf.open(path).where(text="classified")) == 1
