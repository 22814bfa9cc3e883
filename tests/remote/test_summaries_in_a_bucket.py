"""What a look-up among many shards fetches, and keeping summaries in a bucket."""

import numpy as np
import pytest
from support.places import sent
from support.summaries import assert_exact, row, write

import recordfmt as rf


def test_a_lookup_fetches_one_index_and_a_little_of_the_summary(bucket, proxy):
    keys = np.random.default_rng(0).integers(0, 2**62, 200_000)
    with rf.Writer(bucket / "data", {"key": "int64"}, shard_rows=20_000) as writer:
        writer.write_batch({"key": keys})
    dataset = rf.open(bucket / "data")
    for at, most in ((70_000, 4), (190_000, 2)):  # the first reads the footer and the bounds too
        proxy.drain()
        assert dataset.where(key=keys[at]).row_ids().tolist() == [at]
        requests = proxy.drain()
        of_summary = [request for request in requests if request.name.endswith(".summary")]
        assert len(of_summary) == most and sent(of_summary) < 8000
        assert [request.name[:5] for request in requests if request not in of_summary] == [f"{at // 20_000:05}"]
    assert dataset.lookup(key=keys[::-1000]).row_ids().tolist() == list(range(199_999, 0, -1000))
    assert sum(request.name.endswith(".summary") for request in proxy.drain()) <= 4


def test_appends_and_merges_leave_one_summary(bucket):
    write(bucket / "data", range(20))
    write(bucket / "data", range(20, 40), mode="append")
    rf.merge([write(bucket / "a", range(40, 80)), write(bucket / "b", range(80, 85))], bucket / "data", mode="append")
    assert len(bucket.named(".summary")) == 1 and rf.verify(bucket / "data").ok
    assert_exact(rf.open(bucket / "data"))


def test_a_missing_or_damaged_one_hides_no_row(bucket):
    write(bucket / "data", range(40))
    (name,) = bucket.named(".summary")
    for harm in (lambda: bucket.flip(name, -9), lambda: bucket.write(name, b"short"), lambda: bucket.delete(name)):
        harm()
        with pytest.warns(RuntimeWarning, match="recordfmt reindex"):
            assert list(rf.open(bucket / "data").where(name=row(9)["name"])) == [row(9)]
