"""Reading `blobs` from a bucket, each time in a new process. Imports are not timed."""

import importlib
import itertools
import json
import os
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from loopback import s3

import recordfmt as rf
from benchmarks.contenders.byte_stores import import_mosaic
from benchmarks.workloads import BATCH

_PIECE, _CONNECTIONS = 8 << 20, 16


def first_batch(reader: str, url: str) -> tuple[float, list[int]]:
    """Milliseconds from nothing open, and the checksum of each value."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache:
        read = _FIRST_BATCH[reader](url, cache)
        start = time.perf_counter()
        values = list(read())
        return 1000 * (time.perf_counter() - start), list(map(zlib.crc32, values))


def _ours(url: str, cache: str) -> Callable[[], Iterable[bytes]]:
    for module in ("obstore.store", "recordfmt.loader.loader", "recordfmt.io.prefetch"):
        importlib.import_module(module)
    return lambda: next(iter(rf.Loader(rf.open(url), BATCH, shuffle=True)))["data"]


def _mosaic(url: str, cache: str) -> Callable[[], Iterable[bytes]]:
    """Its weakest shuffle, within one shard after another, which needs the fewest downloads."""
    importlib.import_module("boto3")
    dataset = import_mosaic("dataset").StreamingDataset
    options = {"shuffle": True, "shuffle_algo": "py1s", "num_canonical_nodes": 1, "batch_size": BATCH}
    return lambda: (row["data"] for row in itertools.islice(dataset(remote=url, local=cache, **options), BATCH))


def _litdata(url: str, cache: str) -> Callable[[], Iterable[bytes]]:
    for module in ("boto3", "obstore.store"):
        importlib.import_module(module)
    from litdata import StreamingDataset
    from litdata.streaming import downloader

    downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # its fastest client otherwise insists on TLS
    return lambda: (row["data"] for row in itertools.islice(StreamingDataset(url, cache, shuffle=True), BATCH))


_FIRST_BATCH = {"recordfmt": _ours, "MosaicML": _mosaic, "LitData": _litdata}


def epoch(url: str, in_blocks: bool, ranks: int, rank: int, cache: str | None, check: bool) -> Any:
    """Seconds, and each value's checksum or, so as not to time that, its length."""
    _ours(url, "")
    start, measure = time.perf_counter(), zlib.crc32 if check else len
    sampler = rf.samplers.Blocks() if in_blocks else rf.samplers.Random()
    loader = rf.Loader(rf.open(url, cache=cache), BATCH, sampler=sampler, num_shards=ranks, shard_id=rank)
    found = [measure(value) for batch in loader for value in batch["data"]]
    return time.perf_counter() - start, found


def download(prefix: str, folder: str | None) -> float:
    """Seconds to fetch every shard in pieces, which go to unsynced files in `folder` or, for None, nowhere."""

    def fetch(piece: tuple[str, int, int]) -> int:
        key, start, end = piece
        data = client.get_range(key, start=start, end=end)
        return len(data) if folder is None else os.pwrite(files[key].fileno(), data, start)

    client, start = s3.client(os.environ["AWS_ENDPOINT_URL"]), time.perf_counter()
    sizes = {meta["path"]: meta["size"] for meta in client.list(prefix).collect() if meta["path"].endswith(".rec")}
    pieces = [(key, at, min(at + _PIECE, size)) for key, size in sizes.items() for at in range(0, size, _PIECE)]
    with ExitStack() as held, ThreadPoolExecutor(_CONNECTIONS) as pool:
        files = {key: held.enter_context(tempfile.TemporaryFile(dir=folder)) for key in sizes}
        assert sum(pool.map(fetch, pieces)) == sum(sizes.values())
        return time.perf_counter() - start


if __name__ == "__main__":
    print("\n" + json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))), flush=True)
    os._exit(0)  # the peers' threads would go on downloading
