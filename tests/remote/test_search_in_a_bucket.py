"""Word search on a dataset in a bucket."""

import pytest

import recordfmt as rf
from recordfmt.maintenance.reindex import reindex

RECORDS = [{"n": n, "text": "zebra" if n % 3 == 0 else "lion"} for n in range(12)]


def zebras(url):
    return rf.open(url).search("text", "zebra").row_ids().tolist()


def test_a_machine_downloads_each_search_file_once_and_no_record(bucket, proxy):
    url = bucket / "data"
    rf.write(url, RECORDS, search="text", shard_rows=5)
    proxy.requests.clear()
    assert zebras(url) == zebras(url) == [0, 3, 6, 9]
    endings = [request.path.rpartition(".")[2] for request in proxy.requests]
    assert sorted(endings) == ["json"] * 2 + ["search"] * 3
    rf.delete(rf.update(rf.open(url)[1:2], {"text": "Zebra"})[3:4])
    assert zebras(url) == [0, 1, 6, 9]
    with pytest.warns(RuntimeWarning, match="cannot reach"):
        rf.purge(url)
    assert zebras(url) == [0, 1, 6, 9] and len(bucket.named(".search")) == len(bucket.named(".db"))


def test_a_missing_one_is_built_again_and_mended(bucket):
    url = bucket / "data"
    rf.write(url, RECORDS, shard_rows=5)
    reindex(url, search=["text"])
    bucket.delete(bucket.named(".search")[0])
    with pytest.warns(RuntimeWarning, match="missing"):
        assert zebras(url) == [0, 3, 6, 9]
    assert len(reindex(url)) == 1 and not rf.verify(url).problems
