"""What reading costs, counted at the proxy."""

import threading
import time

import pytest
from support import ids, write
from support.places import blob, labels, sent, write_blobs

import recordfmt as rf
from recordfmt.samplers import Blocks, Mix


@pytest.fixture
def blobs(bucket, proxy):
    dataset = rf.open(write_blobs(bucket / "data", 400, shard_rows=200))
    proxy.drain()
    return dataset


def test_opening_is_one_request(bucket, proxy):
    write(bucket / "data", 30, shard_rows=1)
    proxy.drain()
    assert len(rf.open(bucket / "data")) == 30
    assert [request.name for request in proxy.drain()] == ["manifest.json"]


def test_a_record_is_one_range(blobs, proxy):
    assert blobs[7] == blob(7)
    assert len(proxy.drain()) == 2
    assert blobs[90] == blob(90)
    (request,) = proxy.drain()
    assert request.sent < 50_200


def test_take_joins_near_ranges_and_fetches_the_others_at_once(blobs, proxy):
    blobs.take([0, 399])
    proxy.drain()
    assert labels([blobs.take([12, 10, 11, 11, 13])]) == [12, 10, 11, 11, 13]
    assert len(proxy.drain()) == 1
    together = threading.Barrier(20, timeout=60)
    proxy.fault = lambda request: None if together.wait() >= 0 else 500
    assert labels([blobs.take(range(0, 400, 20))]) == list(range(0, 400, 20))
    assert len(proxy.drain()) == 20


@pytest.mark.parametrize("columns", [["label"], ["name"], ["label", "name"]])
def test_a_projection_leaves_large_values_where_they_are(blobs, proxy, columns):
    blobs.take([0, 399])
    proxy.drain()
    assert list(blobs.select(columns)[:50]) == [{name: blob(i)[name] for name in columns} for i in range(50)]
    assert sent(proxy.drain()) < 50 * 200


def test_a_query_fetches_each_index_once_and_no_shard(blobs, proxy):
    assert len(blobs.where("label > 394")) == 5 and len(blobs.counts("label")) == 400
    assert [request.name[-3:] for request in proxy.drain()] == [".db", ".db"]


def test_the_first_batch_is_fetched_alone(blobs, proxy):
    next(iter(rf.Loader(blobs, 8, shuffle=True)))
    assert sent(proxy.drain()) < 12 * 50_400


def test_a_first_batch_that_has_much_of_its_blocks_takes_them_whole(blobs, proxy):
    next(iter(rf.Loader(blobs, 80, sampler=Blocks(25), read_ahead="32MB")))
    requests = proxy.drain()
    assert len(requests) <= 2 + 8 and sent(requests) < 4 * 80 * 50_400


def test_a_loader_fetches_ahead_within_its_bound(blobs, proxy):
    batches = iter(rf.Loader(blobs, 4, shuffle=True, read_ahead="4MB"))
    next(batches), next(batches)
    deadline = time.monotonic() + 60
    while sent(proxy.requests) < 1_800_000 and time.monotonic() < deadline:
        time.sleep(0.01)
    batches.close()
    while any(thread.name.startswith("recordfmt-ahead") for thread in threading.enumerate()):
        assert time.monotonic() < deadline
    assert 1_800_000 <= sent(proxy.drain()) < 4_700_000


@pytest.mark.parametrize("ranks", [1, 4])
@pytest.mark.parametrize("sampler", [Blocks("shard"), Blocks(25)], ids=repr)
def test_blocks_fetch_large_ranges_once(blobs, bucket, proxy, sampler, ranks):
    found = []
    for rank in range(ranks):
        found += labels(rf.Loader(rf.open(bucket / "data"), 4, sampler=sampler, num_shards=ranks, shard_id=rank))
    requests = proxy.drain()
    assert sorted(found) == list(range(400))
    assert sent(requests) < 1.03 * bucket.size() and len(requests) < 100


@pytest.mark.parametrize("ranks", [1, 4])
def test_a_mix_within_blocks_costs_about_what_blocks_do(bucket, proxy, ranks):
    """The weights leave each dataset in the middle of a pass, and the loader sees only a part of the data ahead."""
    for number, name in enumerate("ab"):
        rf.write(bucket / name, (blob(1000 * number + i, 20_000) for i in range(1000)), shard_rows=500)

    def cost(sampler):
        proxy.drain()
        for rank in range(ranks):
            datasets = [rf.open(bucket / name) for name in "ab"]
            loader = rf.Loader(datasets, 20, sampler=sampler, num_shards=ranks, shard_id=rank, read_ahead="32MB")
            assert len(labels(loader, 20_000)) == 2000 // ranks
        requests = proxy.drain()
        return len(requests), sent(requests)

    (requests, size), (blocks_requests, blocks_size) = cost(Mix([7, 3], within=Blocks())), cost(Blocks())
    assert requests < 2 * blocks_requests and size < 1.1 * blocks_size


def test_small_rows_come_in_few_requests(bucket, proxy):
    dataset = rf.open(write(bucket / "data", 5000, shard_rows=2500))
    for read in (lambda: ids(dataset), lambda: [i for batch in rf.Loader(dataset, 50, True) for i in batch["id"]]):
        proxy.drain()
        assert sorted(read()) == list(range(5000))
        assert len(proxy.drain()) < 15


def test_a_merge_within_a_bucket_moves_no_shard(bucket, proxy):
    parts = [write_blobs(bucket / name, 60) for name in "ab"]
    proxy.drain()
    rf.merge(parts, bucket / "data")
    requests = proxy.drain()
    assert sent(requests) + sum(int(one.headers.get("Content-Length", 0)) for one in requests) < bucket.size() / 10


def test_an_update_fetches_each_record_once(blobs, bucket, proxy, tmp_path):
    view = blobs[:40].map(lambda record: {"name": record["name"].upper()}, update={"name": "string"})
    for read in (
        lambda: [view.take(range(40))],
        lambda: rf.Loader(view, 8),
        lambda: rf.write(tmp_path / "copy", view) and rf.Loader(rf.open(tmp_path / "copy"), 8),
    ):
        batches = list(read())
        assert labels(batches) == list(range(40)) and batches[0]["name"][0] == "ROW 0"
        requests = proxy.drain()
        assert sent(requests) < 1.05 * 40 * 50_000 and len(requests) < 20
