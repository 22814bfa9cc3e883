"""Fields with no index, and `recordfmt query`, on a dataset in a bucket."""

import numpy as np
import pytest
import support

import recordfmt as rf


@pytest.mark.parametrize("size", [10, 600_000])
def test_a_scan_fetches_no_index_and_no_large_value_of_another_field(bucket, proxy, size):
    blobs = np.random.default_rng(0)
    records = [{"id": n, "name": f"n{n % 3}", "meta": {"k": n}, "blob": blobs.bytes(size)} for n in range(8)]
    rf.write(bucket / "data", records, shard_rows=4)
    dataset = rf.open(bucket / "data")
    proxy.requests.clear()
    with pytest.warns(RuntimeWarning, match=r"reindex \S+/data --add name"):
        assert dataset.where(name="n1").row_ids().tolist() == [1, 4, 7]
    assert {request.path.rpartition(".")[2] for request in proxy.requests} == {"rec"}
    assert sum(request.sent for request in proxy.requests) < 600_000
    with pytest.warns(RuntimeWarning, match="--add meta.k"):
        assert dataset.where("meta.k > 5 AND id < 7").row_ids().tolist() == [6]


def test_a_query_for_one_key_fetches_one_index(bucket, proxy):
    rf.write(bucket / "data", [{"id": n, "label": n % 7} for n in range(120)], shard_rows=10)
    proxy.requests.clear()
    assert (
        support.command("query", bucket / "data", "SELECT label FROM records WHERE id = 57", "--json")
        == '{"label": 1}\n'
    )
    assert len({request.path for request in proxy.requests if request.path.endswith(".db")}) == 1
