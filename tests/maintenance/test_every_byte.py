"""A flipped bit in each byte, and a cut at each length, of each file of a small dataset."""

import contextlib
import os

import numpy as np
import pytest
from support import assert_same, records_of, shards
from support.damage import harms

import recordfmt as rf
from recordfmt.maintenance.repair import repair
from recordfmt.table.opening import open_snapshot

SCHEMA = {"id": "int16", "x": "int32[-1]", "text": "string?", "meta": "msgpack"}
RECORDS = [
    {"id": row, "x": np.arange(30 * (row % 3), dtype=np.int32), "text": "é" * 20 * row or None, "meta": {"a": row}}
    for row in range(5)
]


@pytest.fixture
def stored(path):
    rf.write(path, RECORDS, SCHEMA, compression="zstd", shard_rows=4, metadata={"é": 1})
    return path


def read_right_or_refuse(path, mmap):
    with contextlib.suppress(rf.Error):
        dataset = rf.open(path, mmap=mmap)
        assert (dataset.schema, len(dataset)) == (SCHEMA, 5 if path.is_dir() else 4)
        assert dataset.metadata == ({"é": 1} if path.is_dir() else {})
        for row in range(len(dataset)):
            with contextlib.suppress(rf.Error):
                assert_same(dataset[row], RECORDS[row])
        assert_same(records_of(dataset.take(range(len(dataset))), SCHEMA), RECORDS[: len(dataset)])


@pytest.mark.parametrize("how", ["flip", "cut"])
@pytest.mark.parametrize("pattern", ["*.rec", "manifest.json"])
def test_reading_is_right_or_refused_and_verify_notices(stored, pattern, how):
    count = 0
    for file in stored.glob(pattern):
        for at in harms(file, how):
            count += 1
            read_right_or_refuse(stored, True), read_right_or_refuse(stored, False)
            assert {problem.file for problem in rf.verify(stored).problems} == {str(file)}, at
    assert rf.verify(stored).ok
    print(f"{count} cases")


@pytest.mark.once
@pytest.mark.parametrize("how", ["flip", "cut"])
def test_verify_notices_in_an_index(path, how):
    rf.write(path, [{"id": 7}])
    (index,), snapshot = path.glob("*.db"), open_snapshot(path)
    for at in harms(index, how):
        assert [problem.file for problem in rf.verify(path).problems] == [str(index)], at
    assert snapshot.fragments()[0].index_problem() is None
    print(f"{index.stat().st_size} cases")


@pytest.mark.once
@pytest.mark.parametrize("how", ["flip", "cut"])
def test_repair_saves_exactly_the_untouched_records(stored, tmp_path, how, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    shard = shards(stored)[0]
    data = shard.read_bytes()
    bounds = np.frombuffer(data, "<u8", 5, int.from_bytes(data[-56:-48], "little")).tolist()
    for at in harms(shard, how):
        read_right_or_refuse(shard, True)
        assert not rf.verify(shard).ok
        lost = [row for row in range(4) if at < bounds[row + 1] and (how == "cut" or at >= bounds[row])]
        outcome = repair(stored, tmp_path / str(at))
        assert sorted({row for one in outcome.lost for row in range(one.row, one.row + one.rows)}) == lost, at
        assert (outcome.saved, outcome.lost_rows) == (5 - len(lost), len(lost))
        assert_same(list(rf.open(tmp_path / str(at))), [RECORDS[row] for row in range(5) if row not in lost])
