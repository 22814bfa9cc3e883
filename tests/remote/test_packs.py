"""Packed views of a dataset in a bucket: the same rows, and what reading them costs."""

import pytest
from support import packs
from support.places import sent

import recordfmt as rf
from recordfmt.samplers import Blocks

LENGTHS = packs.some_lengths(3000, most=600)
pytestmark = pytest.mark.parametrize("method", ["concat", "best_fit"])


@pytest.mark.parametrize("options", [{}, {"sampler": Blocks(64, streams=2), "workers": 2}, {"shuffle": True}])
def test_an_epoch_fetches_each_document_once_in_few_requests(bucket, proxy, path, method, options):
    local = packs.write(path, LENGTHS, shard_rows=1000).shuffle(0).pack("tokens", 512, method)
    remote = packs.write(bucket / "data", LENGTHS, shard_rows=1000)
    proxy.drain()
    packed = remote.shuffle(0).pack("tokens", 512, method)
    assert {request.name[-3:] for request in proxy.drain()} == {".db"}
    assert packs.rows_in(*rf.Loader(packed, 2, **options)) == packs.rows_in(*rf.Loader(local, 2, **options))
    requests = proxy.drain()
    assert len(requests) < 60
    assert sent(requests) < 1.2 * sum(shard.stat().st_size for shard in path.glob("*.rec"))


def test_blocks_of_packs_in_stored_order_keep_ranks_apart(bucket, proxy, method):
    lengths = packs.some_lengths(40_000, most=100)
    packed = packs.write(bucket / "data", lengths).pack("tokens", 512, method)
    proxy.drain()
    for rank in range(2):
        list(rf.Loader(packed, 16, sampler=Blocks(1000, streams=2), num_shards=2, shard_id=rank))
    requests = proxy.drain()
    assert len(requests) < 200  # of 40,000 documents
    assert sent(requests) < 1.7 * (4 * sum(lengths) + 40 * len(lengths))
