"""Reading from SeaweedFS, through a proxy that adds 20 ms to each request."""

import os
import time
import warnings
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from unittest import mock

from loopback import s3
from loopback.proxy import Proxy, proxying

from benchmarks import Failure, streams
from benchmarks.contenders import OURS
from benchmarks.contenders.byte_stores import import_mosaic
from benchmarks.contenders.ours import Recordfmt
from benchmarks.plan import Plan
from benchmarks.probes import in_new_process
from benchmarks.results import Result
from benchmarks.timing import interleave
from benchmarks.workloads import BATCH, Workload

_DELAY = 0.02
_URL = f"s3://{s3.BUCKET}/{OURS}"
_SHARD_SIZES = (64, 8)  # in MB: the peers' default, and one that makes their first batch cheap
_BLOCKS = "`Blocks()`"
_DATASET = "the dataset"


def run(plan: Plan) -> Iterator[Result]:
    for workload in plan.workloads("blobs"):
        peers = [(name, size) for name in ("MosaicML", "LitData") if name in plan.peers for size in _SHARD_SIZES]
        with s3.serving(plan.scratch) as endpoint, proxying(endpoint, _DELAY) as proxy:
            environment = s3.environment(proxy.endpoint) | {"S3_ENDPOINT_URL": proxy.endpoint}
            with mock.patch.dict(os.environ, environment | {"LITDATA_DISABLE_VERSION_CHECK": "1"}):
                size = _upload(workload, plan.scratch / "data", peers, endpoint)
                measure = _Measure(plan, workload, proxy, size / 1e6)
                yield from measure.first_batch(peers)
                yield from measure.epochs()
                yield measure.cached()


def _upload(workload: Workload, folder: Path, peers: list[tuple[str, int]], endpoint: str) -> int:
    """Gives the size of our shards."""
    Recordfmt(folder / OURS, workload).write(workload.records)
    for name, size in peers:
        (_write_mosaic if name == "MosaicML" else _write_litdata)(workload, str(folder / f"{name}-{size}"), size)
    client = s3.client(endpoint)
    for file in folder.glob("*/*"):
        client.put(file.relative_to(folder).as_posix(), file, use_multipart=False)
    os.sync()
    return sum(file.stat().st_size for file in (folder / OURS).glob("*.rec"))


def _write_mosaic(workload: Workload, path: str, size: int) -> None:
    columns = {"data": "bytes", "label": "int"}
    with import_mosaic("format").MDSWriter(out=path, columns=columns, size_limit=size * 10**6) as writer:
        for record in workload.records:
            writer.write(record)


def _write_litdata(workload: Workload, path: str, size: int) -> None:
    from litdata.streaming import Cache

    warnings.filterwarnings("ignore", "An item was larger than the target chunk size")
    cache = Cache(path, chunk_bytes=f"{size}MB")
    for row, record in enumerate(workload.records):
        cache[row] = record
    cache.done()
    cache.merge()


class _Measure:
    def __init__(self, plan: Plan, workload: Workload, proxy: Proxy, megabytes: float) -> None:
        self._plan, self._proxy, self._megabytes = plan, proxy, megabytes
        self._values = workload.columns["data"]
        self._checksums = sorted(map(zlib.crc32, self._values))

    def _fetched(self) -> tuple[float, int]:
        """MB and requests for shards since the last call."""
        time.sleep(0.1)  # for what a reader that has ended left under way
        requests = [request for request in self._proxy.drain() if request.name != "manifest.json"]
        return sum(request.sent for request in requests) / 1e6, len(requests)

    def first_batch(self, peers: list[tuple[str, int]]) -> Iterator[Result]:
        def trial(reader: str, url: str) -> tuple[float, float]:
            self._fetched()
            milliseconds, checksums = in_new_process(streams.first_batch, reader, url)
            if len(set(checksums) & set(self._checksums)) != min(BATCH, len(self._values)):
                raise Failure(f"the first batch of {reader} had wrong values")
            return milliseconds, self._fetched()[0]

        trials = {OURS: partial(trial, OURS, _URL)}
        for name, size in peers:
            trials[f"{name}, {size} MB shards"] = partial(trial, name, f"s3://{s3.BUCKET}/{name}-{size}")
        samples = interleave(trials, self._plan.rounds(5))
        times = {title: [one[0] for one in pairs] for title, pairs in samples.items()}
        yield Result("blobs", "first shuffled batch", "ms", times, list(times)[1:], at_most=1)
        yield self._share("fetched for that batch", [one[1] for one in samples[OURS]], 0.1)

    def epochs(self) -> Iterator[Result]:
        trials = {_BLOCKS: partial(self._speed, True), "shuffled": partial(self._speed, False)}
        downloads = {"download to files": self._plan.scratch, "download to nowhere": None}
        trials |= {title: partial(self._download, folder) for title, folder in downloads.items()}
        speeds = interleave(trials, self._plan.rounds(7), seconds=60)
        for download in downloads:
            samples = {OURS: speeds[_BLOCKS], download: speeds[download]}
            yield Result("blobs", f"{_BLOCKS} epoch against a {download}", "MB/s", samples, [download], at_least=0.8)
        yield Result("blobs", "shuffled epoch", "MB/s", {OURS: speeds["shuffled"]})
        for ranks in (1, 4):
            megabytes, requests = self._checked_epoch(True, ranks, None)
            yield self._share(f"{_BLOCKS} epoch, fetched by {ranks} rank(s)", [megabytes], 1.1)
            yield Result("blobs", f"{_BLOCKS} epoch, requests by {ranks} rank(s)", "requests", {OURS: [requests]})

    def cached(self) -> Result:
        first, second = (self._checked_epoch(False, 1, self._plan.scratch / "cache")[1] for _ in range(2))
        return Result("blobs", "shuffled with a cache", "requests", {"second epoch": [second], "first": [first]})

    def _download(self, folder: Path | None) -> float:
        return self._megabytes / in_new_process(streams.download, OURS, folder)

    def _speed(self, in_blocks: bool) -> float:
        seconds, lengths = in_new_process(streams.epoch, _URL, in_blocks, 1, 0, None, False)
        if sorted(lengths) != sorted(map(len, self._values)):
            raise Failure("an epoch gave the wrong rows")
        return self._megabytes / seconds

    def _checked_epoch(self, in_blocks: bool, ranks: int, cache: Path | None) -> tuple[float, int]:
        def read(rank: int) -> list[int]:
            return in_new_process(streams.epoch, _URL, in_blocks, ranks, rank, cache, True)[1]

        self._fetched()
        with ThreadPoolExecutor(ranks) as pool:
            if sorted(checksum for own in pool.map(read, range(ranks)) for checksum in own) != self._checksums:
                raise Failure("an epoch gave wrong values")
        return self._fetched()

    def _share(self, figure: str, megabytes: list[float], most: float) -> Result:
        samples = {OURS: megabytes, _DATASET: [self._megabytes] * len(megabytes)}
        return Result("blobs", figure, "MB", samples, [_DATASET], at_most=most)
