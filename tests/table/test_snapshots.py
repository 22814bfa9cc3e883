"""A snapshot says which files make up a version, and jobs delete only what no live snapshot keeps."""

import contextlib
import shutil

import pytest
import support

import recordfmt as rf
from recordfmt.maintenance.reindex import reindex
from recordfmt.table.files import read_journal
from recordfmt.table.opening import open_snapshot
from recordfmt.table.retention import deletable_files, obsolete_entries
from recordfmt.table.snapshot import checkpointed_snapshot

pytestmark = pytest.mark.once


def leave_unfinished(path, rows, **options):
    with contextlib.suppress(InterruptedError), rf.Writer(path, support.SCHEMA, shard_rows=2, **options) as writer:
        for row in rows:
            writer.write(support.record(row))
        raise InterruptedError


def fragment_files(path):
    return {file.name for file in path.iterdir() if file.suffix in (".rec", ".db")}


def test_files_are_those_in_the_folder(path):
    snapshot = open_snapshot(support.write(path, 5, shard_rows=2))
    assert set(snapshot.files()) == fragment_files(path)
    assert len(snapshot.files()) == 6
    assert snapshot.shard_bytes == sum(shard.stat().st_size for shard in support.shards(path))
    assert snapshot.requires == ()


def test_identity_follows_the_rows_and_not_the_place_or_the_indexes(path, tmp_path):
    identity = open_snapshot(support.write(path, 5, shard_rows=2)).identity
    copy = shutil.copytree(path, tmp_path / "copy")
    reindex(copy, ["note"])
    assert open_snapshot(copy).identity == identity
    assert open_snapshot(support.write(copy, [5], mode="append")).identity != identity


def test_a_shard_outlives_the_entry_that_its_old_index_was_in(path):
    before = open_snapshot(support.write(path, 3))
    reindex(path, ["note"])
    after = open_snapshot(path)
    (entry,) = obsolete_entries(before.manifest.shards, [after], None)
    assert deletable_files([*entry.files(), *entry.files()], [after], None) == [entry.index_path]
    assert deletable_files(entry.files(), [before, after], None) == []
    assert fragment_files(path) == set(after.files())


def test_a_shard_that_was_recorded_but_never_renamed_is_no_checkpoint(path):
    folder = open_snapshot(support.write(path, 1)).folder
    leave_unfinished(path, range(10, 15), mode="append")
    journal = read_journal(folder)
    assert [fragment.first_row for fragment in checkpointed_snapshot(folder, journal).fragments()] == [0, 2]
    (path / journal.shards[-1].path).unlink()
    assert checkpointed_snapshot(folder, journal).manifest.shards == tuple(journal.shards[:1])


JOBS = {
    "overwrite": lambda path, other: support.write(path, [7], mode="overwrite", resume=False),
    "merge": lambda path, other: rf.merge([support.write(other, [7])], path, mode="overwrite"),
    "reindex": lambda path, other: reindex(path, ["note"]),
}


@pytest.mark.parametrize("job", [*JOBS, "discard"])
@pytest.mark.parametrize("has_history", [False, True])
def test_every_job_keeps_the_files_of_a_history_and_no_others(path, tmp_path, job, has_history):
    support.write(path, 3, shard_rows=2)
    earlier = fragment_files(path)
    if has_history:
        rf.tag(path, "first")
    if job == "discard":
        leave_unfinished(path, range(10, 15), mode="append")
    JOBS.get(job, JOBS["overwrite"])(path, tmp_path / "other")
    listed = set(open_snapshot(path).files())
    assert earlier - listed
    assert fragment_files(path) == (listed | earlier | {"recordfmt-history.rec"} if has_history else listed)
