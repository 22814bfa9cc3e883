"""Release 1 reads and changes a dataset that has summaries, and what it leaves does no harm."""

import pytest
from freeze_release import newer
from support.summaries import assert_exact, listed, row, write

import recordfmt as rf
from recordfmt.maintenance.reindex import reindex

pytestmark = pytest.mark.once


def test_it_reads_merges_and_appends(release1, path):
    records = [row(n) for n in range(40)]
    assert listed(write(path, range(40)))
    assert release1.call(newer.read_each, [path]) == [{way: {"result": records} for way in ("open", "repair", "merge")}]
    release1.call(newer.append_first_row, path)
    assert not listed(path) and rf.verify(path).ok
    assert rf.open(path).where(key=row(0)["key"]).row_ids().tolist() == [0, 40]
    reindex(path)
    assert_exact(rf.delete(rf.open(path)[40:]))
