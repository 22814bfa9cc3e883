"""Queries on an edited dataset in a bucket."""

import collections

import pytest
from support import edits

import recordfmt as rf


def test_queries_download_each_index_once_and_no_records(bucket, proxy):
    model = edits.edited(bucket / "data")
    dataset = rf.open(bucket / "data")
    proxy.requests.clear()
    found = dataset.where("score < 0 OR (remark = 'dense' AND _row_id % 2 = 1) OR 'w1' IN words")
    assert found.row_ids().tolist() == [
        id
        for id, row in model.items()
        if row["score"] < 0 or (row["remark"] == "dense" and id % 2) or "w1" in (row["words"] or ())
    ]
    assert dataset.counts("remark") == collections.Counter(row["remark"] for row in model.values())
    paths = [request.path for request in proxy.requests]
    assert len(paths) == len(set(paths)) and {path.rpartition(".")[2] for path in paths} == {"db", "rows", "summary"}


def test_a_missing_index_is_built_again_and_an_expired_one_is_no_damage(bucket):
    model, url = edits.edited(bucket / "data"), bucket / "data"
    for name in bucket.named(".db"):
        if name.startswith("data/v"):
            bucket.delete(name)
    with pytest.warns(RuntimeWarning, match="missing"):
        assert rf.open(url).counts("score") == collections.Counter(row["score"] for row in model.values())
    earlier = rf.open(url)
    rf.compact(url)
    rf.expire(url, keep=1)
    with pytest.raises(rf.ReplacedError, match="expired"):
        earlier.counts("score")


def test_indexed_paths_are_queried_with_no_record_fetched_and_keep_their_fence(bucket, proxy):
    url = bucket / "data"
    rf.write(url, [{"meta": {"source": n % 3}} for n in range(12)], index=["meta.source"], shard_rows=5)
    rf.write(url, [{"meta": {"source": [0, 1]}}], mode="append")
    assert "data/.pending" in bucket.named(".pending")
    proxy.requests.clear()
    assert rf.open(url).where("meta.source = 0").row_ids().tolist() == [0, 3, 6, 9, 12]
    assert {request.path.rpartition(".")[2] for request in proxy.requests} == {"db", "json"}
    edited = rf.update(rf.open(url)[:1], {"meta": [{"source": "code"}]})
    assert edited.counts("meta.source") == {0: 4, 1: 5, 2: 4, "code": 1}
