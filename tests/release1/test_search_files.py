"""Release 1 reads a dataset with search files rightly, and cannot change it."""

import shutil

import pytest
from freeze_release import newer
from support.disk import image_of

import recordfmt as rf
from recordfmt.maintenance.reindex import reindex

pytestmark = pytest.mark.once
RECORDS = [{"n": n, "text": "zebra" if n % 2 else "lion"} for n in range(6)]


def test_it_reads_the_rows_and_every_job_of_its_own_is_refused(release1, tmp_path):
    paths = [tmp_path / "written", tmp_path / "reindexed"]
    rf.write(paths[0], RECORDS, search="text", shard_rows=4)
    rf.write(paths[1], RECORDS)
    reindex(paths[1], search=["text"])
    before = list(map(image_of, paths))
    for outcomes in release1.call(newer.read_each, paths):
        assert all(outcome == {"result": RECORDS} for outcome in outcomes.values())
    assert release1.call(newer.matching, paths[0], "n > 3") == RECORDS[4:]
    for outcomes in release1.call(newer.change_each, paths):
        assert all(one["error"] == "UnsupportedError" and "'search'" in one["message"] for one in outcomes.values())
    assert list(map(image_of, paths)) == before


def test_a_job_of_its_own_in_a_copy_without_dotfiles_leaves_no_search_wrong(release1, path, tmp_path):
    rf.write(path, RECORDS, search="text")
    copy = shutil.copytree(path, tmp_path / "copy", ignore=shutil.ignore_patterns(".*"))
    release1.call(newer.append_first_row, copy)
    with pytest.warns(RuntimeWarning, match="recordfmt reindex"):
        assert rf.open(copy).search("text", "lion").row_ids().tolist() == [0, 2, 4, 6]
