"""Remote indexes go to the machine's cache, and only those that a query asks."""

import pytest
import support
from support import flip

import recordfmt as rf
from recordfmt import cache
from recordfmt.dataset.dataset import catalog_of

EVEN = "id % 2 = 0"


@pytest.fixture
def url(bucket):
    return support.write(bucket / "data", 80, shard_rows=2, index=["id"])


def downloads(proxy):
    return sorted(request.name for request in proxy.drain() if request.name.endswith(".db"))


def test_another_rank_fetches_nothing_until_an_index_is_evicted_or_damaged(url, proxy, cache_dir):
    proxy.drain()
    assert len(rf.open(url).where(EVEN)) == len(downloads(proxy)) == 40
    dataset = rf.open(url)
    assert len(dataset.where(EVEN)) == 40 and not downloads(proxy)
    flip(cache_dir / catalog_of(dataset).indexes.files.usable(3).path, 5000)
    assert len(dataset.where(EVEN)) == 40 and len(downloads(proxy)) == 1
    cache.clear()
    assert len(dataset.where(EVEN)) == len(downloads(proxy)) == 40


def test_downloads_stay_within_the_limit(url, monkeypatch):
    monkeypatch.setenv("RECORDFMT_CACHE_SIZE", "800000")
    dataset = rf.open(url)
    assert len(dataset.where(EVEN)) == len(dataset.where(EVEN)) == 40
    assert cache.usage().bytes <= 800_000 and cache.usage().entries < 40


def test_only_the_indexes_that_are_asked_come_ahead(url, proxy):
    dataset = rf.open(url)
    proxy.drain()
    files = catalog_of(dataset).indexes.files
    assert next(files.ahead([30, 5, 17])) == 30 and len(downloads(proxy)) == 3
    assert files.ask(17, "SELECT min(id) FROM records") == [(34,)] and not downloads(proxy)
    assert dataset[2:6].counts("id") == dict.fromkeys(range(2, 6), 1) and len(downloads(proxy)) == 2
    assert dataset.lookup(id=[70, 21]).row_ids().tolist() == [70, 21] and len(downloads(proxy)) == 2
    assert len(dataset.lookup(id=51)) == len(downloads(proxy)) == 1
