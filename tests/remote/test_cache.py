"""The disk cache."""

import random
import subprocess
import time

import pytest
import support
from support.places import blob, labels, write_blobs

import recordfmt as rf

READER = """
    from support.places import labels
    dataset = rf.open(sys.argv[1], cache=sys.argv[2], cache_size=sys.argv[3])
    loader = rf.Loader(dataset, 4, shuffle=True, seed=int(sys.argv[4]), read_ahead="1MB")
    print(flush=True)
    for _ in range(int(sys.argv[5])):
        assert sorted(labels(loader)) == list(range(200))
"""


@pytest.fixture
def url(bucket):
    return write_blobs(bucket / "data", 200, shard_rows=60)


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


def epoch(url, cache, **options):
    dataset = rf.open(url, cache=cache, **options)
    assert sorted(labels(rf.Loader(dataset.where("label >= 0"), 8, shuffle=True))) == list(range(200))


def used(cache):
    return sum(512 * file.stat().st_blocks for file in cache.glob("*.recordfmt-cache"))


def test_a_second_epoch_asks_only_for_the_manifest_wherever_the_shards_lie(url, bucket, cache, proxy):
    rf.merge([url], bucket / "copy")
    epoch(url, cache)
    for location in (url, bucket / "copy"):
        proxy.drain()
        epoch(location, cache)
        assert [request.name for request in proxy.drain()] == ["manifest.json"]


def test_other_content_at_the_same_url_is_not_served_from_it(url, cache):
    epoch(url, cache)
    write_blobs(url, 5, size=70, mode="overwrite")
    assert rf.open(url, cache=cache)[3] == blob(3, 70)


@pytest.mark.parametrize("harm", ["flip", "cut", "noise", "swap"])
def test_damaged_entries_heal(url, cache, proxy, harm):
    epoch(url, cache)
    files, chance = sorted(cache.iterdir()), random.Random(0)
    contents = [file.read_bytes() for file in files]
    for file, data, other in zip(files, contents, [*contents[1:], contents[0]], strict=True):
        file.write_bytes(
            {"flip": data, "cut": data[: len(data) // 2], "noise": chance.randbytes(len(data)), "swap": other}[harm]
        )
        for _ in range(5 * (harm == "flip")):
            support.flip(file, chance.randrange(len(data)))
    proxy.drain()
    epoch(url, cache)
    assert len(proxy.drain()) > 1
    epoch(url, cache)
    assert len(proxy.drain()) == 1


def test_processes_share_it_within_its_limit_and_only_its_own_files_go(url, cache):
    cache.mkdir()
    mine = {"notes.txt": b"a" * 100, "0" * 64 + "-0.rec": b"b", "mine.recordfmt-cache": b""}
    for name, data in mine.items():
        (cache / name).write_bytes(data)
    readers = [subprocess.Popen(support.script(READER, url, cache, "4MB", seed, 2)) for seed in range(3)]
    assert [reader.wait(300) for reader in readers] == [0, 0, 0]
    assert 0 < used(cache) <= 4_000_000
    assert {name: (cache / name).read_bytes() for name in mine} == mine


def test_it_survives_kills(url, cache):
    chance = random.Random(0)
    for seed in range(12):
        with subprocess.Popen(support.script(READER, url, cache, "6MB", seed, 1000), stdout=subprocess.PIPE) as reader:
            reader.stdout.readline()
            time.sleep(chance.uniform(0.05, 0.4))
            assert reader.poll() is None
            reader.kill()
        assert used(cache) <= 6_000_000
    epoch(url, cache, cache_size="6MB")


def test_reading_goes_on_where_it_cannot_be_written(url, cache):
    cache.write_text("a file")
    with pytest.warns(RuntimeWarning, match="cannot write to the cache"):
        assert rf.open(url, cache=cache)[3] == blob(3)
