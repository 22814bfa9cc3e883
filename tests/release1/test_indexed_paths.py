"""Release 1 reads a dataset with indexed paths rightly, and cannot change it."""

import shutil

import pytest
from freeze_release import newer
from support.disk import image_of

import recordfmt as rf
from recordfmt.maintenance.reindex import reindex

pytestmark = pytest.mark.once
RECORDS = [{"n": n, "meta": {"source": "code" if n % 2 else "web"}} for n in range(6)]
INDEX = ["n", "meta.source"]


def test_it_reads_the_rows_and_every_job_of_its_own_is_refused(release1, tmp_path):
    paths = [tmp_path / name for name in ("written", "reindexed", "appended", "abandoned", "unfinished")]
    for path in paths:
        rf.write(path, RECORDS, index=["n"] if path.name in ("reindexed", "unfinished") else INDEX, shard_rows=4)
    reindex(tmp_path / "reindexed", INDEX)
    rf.write(tmp_path / "appended", [], mode="append")
    with pytest.raises(ZeroDivisionError), rf.Writer(tmp_path / "abandoned", mode="append"):
        raise ZeroDivisionError
    with (
        pytest.raises(ZeroDivisionError),
        rf.Writer(paths[-1], rf.open(paths[0]).schema, INDEX, mode="overwrite") as writer,
    ):
        writer.write(RECORDS[0])
        writer.checkpoint()
        raise ZeroDivisionError
    before = list(map(image_of, paths))
    for outcomes in release1.call(newer.read_each, paths):
        assert all(outcome == {"result": RECORDS} for outcome in outcomes.values())
    assert release1.call(newer.matching, paths[0], "n > 3") == RECORDS[4:]
    for outcomes in release1.call(newer.change_each, paths):
        for outcome in outcomes.values():
            assert outcome["error"] == "UnsupportedError" and "index_paths" in outcome["message"]
    assert list(map(image_of, paths)) == before


def test_it_may_change_the_dataset_again_once_no_path_is_indexed(release1, path):
    rf.write(path, RECORDS, index=INDEX)
    reindex(path, ["n"])
    release1.call(newer.append_first_row, path)
    assert list(rf.open(path)) == [*RECORDS, RECORDS[0]]


def test_in_a_copy_without_dotfiles_it_drops_the_paths_and_nothing_else(release1, path, tmp_path):
    rf.write(path, RECORDS, index=INDEX)
    copy = shutil.copytree(path, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    release1.call(newer.append_first_row, copy)
    assert list(rf.open(copy).where(n=0)) == [RECORDS[0]] * 2
    with pytest.warns(RuntimeWarning, match="recordfmt reindex"):
        rf.open(copy).counts("meta.source")
    reindex(copy, INDEX)
    assert rf.open(copy).counts("meta.source") == {"code": 3, "web": 4}
