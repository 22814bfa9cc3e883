"""What asking indexes leaves behind is bounded, and no index is checked or built twice."""

import random

import pytest
import support
from support import ids

import recordfmt as rf
from recordfmt import cache
from recordfmt.dataset.dataset import catalog_of
from recordfmt.index import cached_copies, checking, connections
from recordfmt.table.record_file import RecordFile

pytestmark = pytest.mark.once


def counted(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: calls.append(arguments) or function(*arguments))
    return calls


def test_one_shard_more_than_the_pool_holds_is_no_cliff(path, monkeypatch):
    monkeypatch.setattr(connections, "_MOST_IDLE", 16)
    connections._close(list(connections._idle))
    dataset, state = rf.open(support.write(path, 17, shard_rows=1)), random.getstate()
    checks = counted(monkeypatch, RecordFile, "index_problem")
    opened = counted(monkeypatch, connections, "connect")
    for _ in range(20):
        assert len(dataset.where("id % 2 = 0")) == 9
        assert len(connections._idle) <= 16
    assert len(checks) == 17 and len(opened) < 100 and random.getstate() == state


def test_scans_leave_no_pages_behind(path):
    with rf.Writer(path, {"text": "string"}, index=["text"]) as writer:
        writer.write_batch({"text": [f"{n:0200}" for n in range(10_000)]})
    code = """
        def held():
            return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("RssAnon"))

        rf.open(sys.argv[1]).where("text LIKE '%x'")
        dataset, before = rf.open([sys.argv[1]] * 20), held()
        assert not len(dataset.where("text LIKE '%x'"))
        assert held() - before < 8000, "kB, where each connection's 2 MB would make 40,000"
    """
    support.run(code, path)


def test_a_rebuilt_index_is_shared_and_survives_eviction(path, monkeypatch):
    (index,) = support.write(path, 9).glob("*.db")
    index.unlink()
    builds = counted(monkeypatch, cached_copies, "build_index")
    for dataset in rf.open(path), rf.open(path):
        with pytest.warns(RuntimeWarning, match="missing"):
            assert ids(dataset.where(id=3)) == [3]
    assert len(builds) == 1
    cache.clear()
    assert ids(dataset.where(id=4)) == [4] and len(builds) == 2


def test_a_failure_to_open_is_not_taken_for_damage(path, monkeypatch):
    dataset, connect = rf.open(support.write(path, 9)), connections.connect
    monkeypatch.setattr(connections, "connect", lambda _: connect(path / "no descriptor is left"))
    with pytest.raises(rf.StorageError, match="cannot read the index"):
        dataset.where(id=3)


def test_only_so_many_files_in_the_cache_are_remembered(path, monkeypatch):
    monkeypatch.setattr(checking, "_MOST_CACHED", 2)
    for index in support.write(path, 8, shard_rows=2).glob("*.db"):
        index.unlink()
    dataset, builds = rf.open(path), counted(monkeypatch, cached_copies, "build_index")
    with pytest.warns(RuntimeWarning, match="missing"):
        assert ids(dataset.where("id % 2 = 0")) == ids(dataset.where("id % 2 != 1")) == [0, 2, 4, 6]
    assert len(builds) == 4 and len(catalog_of(dataset).indexes.files._checked._copies._files) == 2
