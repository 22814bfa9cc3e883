"""Measurements that need a new process: of memory, of first use, and under a lower limit on descriptors."""

import gc
import itertools
import json
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import recordfmt as rf
from benchmarks import Failure
from recordfmt import Loader  # now, or its import would be timed

_BATCH, _CHUNK = 256, 10_000


def in_new_process(probe: Callable[..., Any], *arguments: Any) -> Any:
    command = [sys.executable, "-m", probe.__module__, probe.__name__, json.dumps(arguments, default=os.fspath)]
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode:
        raise Failure(f"{probe.__name__}{arguments} failed:\n{finished.stderr}")
    return json.loads(finished.stdout.splitlines()[-1])


def write(path: str, rows: int, shard_rows: int | None) -> tuple[float, float]:
    """Seconds, and the process's peak memory in MB."""
    schema = {"id": "int64", "label": "int64", "x": "float32[4]"}
    rf.write(f"{path}-rehearsal", [(0, 0, [0] * 4)], schema, mode="overwrite")  # the writer's lazy imports
    start = time.perf_counter()
    with rf.Writer(path, schema, shard_rows=shard_rows) as writer:
        for first in range(0, rows, _CHUNK):
            writer.write_batch(_columns(np.arange(first, min(first + _CHUNK, rows))))
    return time.perf_counter() - start, memory("VmHWM")


def write_large_value(path: str, mebibytes: int, compression: str | None) -> float:
    """The MB by which writing one chunked value from an iterator raises the process's peak memory."""
    piece = np.random.default_rng(0).integers(0, 16, 1 << 20, np.uint8).tobytes()
    options: dict[str, Any] = {"chunks": {"data": "256kB"}, "compression": compression}
    rf.write(f"{path}-rehearsal", [{"data": piece}], {"data": "bytes"}, **options)  # the writer's lazy imports
    before = memory("VmHWM")
    with rf.Writer(path, {"data": "bytes"}, **options) as writer:
        writer.write({"data": itertools.repeat(piece, mebibytes)})
    growth, file = memory("VmHWM") - before, rf.open(path, lazy=["data"])[0]["data"]
    if any(file.read(len(piece)) != piece for _ in range(mebibytes)) or file.read():
        raise Failure("a large value did not come back")
    return growth


def first_batch(path: str, batches: int) -> tuple[float, float]:
    """Milliseconds from nothing open to a shuffled batch, and private memory in MB after `batches` more."""
    start = time.perf_counter()
    loader = iter(Loader(rf.open(path), _BATCH, shuffle=True))
    first = next(loader)
    seconds = time.perf_counter() - start
    for batch in itertools.chain([first], itertools.islice(loader, batches)):
        _check(batch)
    return 1000 * seconds, memory("RssAnon")


def first_packed_batch(path: str, method: str, length: int) -> float:
    """Seconds from nothing open to a shuffled batch of packs."""
    start = time.perf_counter()
    batch = next(iter(Loader(rf.open(path).shuffle(0).pack("tokens", length, method), 32, shuffle=True)))
    seconds = time.perf_counter() - start
    if not np.array_equal(batch["tokens"], batch["segment_ids"] > 0):
        raise Failure("a packed batch has the wrong tokens")
    return seconds


def epochs(path: str, mmap: bool, descriptors: int, seconds: float) -> list[float]:
    """Rows a second over two shuffled epochs, or as much of each as `seconds` allow. The first opens the shards."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (descriptors, descriptors))
    dataset = rf.open(path, mmap=mmap)
    return [_epoch(dataset, seed, seconds) for seed in range(2)]


def _epoch(dataset: rf.Dataset, seed: int, seconds: float) -> float:
    batches, start = [], time.perf_counter()
    for batch in Loader(dataset, _BATCH, shuffle=True, seed=seed):
        batches.append(batch)
        if late := (spent := time.perf_counter() - start) > seconds:
            break
    read = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
    _check(read)
    rows = len(read["id"])
    if len(np.unique(read["id"])) != rows or not (late or rows == len(dataset)):
        raise Failure("an epoch did not give each row once")
    return rows / spent


def torch_worker(paths: list[str], batches: int) -> list[float]:
    """For each dataset, a worker process's private memory in MB after `batches` shuffled batches."""
    memory = []
    for path in paths:
        loader = rf.torch.DataLoader(rf.open(path), _BATCH, True, num_workers=1, collate_fn=_worker_memory)
        gc.freeze()  # or a collection that happens to fall in one worker copies the pages of all imports
        memory.append(max(itertools.islice(loader, batches)))
    return memory


def _worker_memory(records: list[Any]) -> float:
    return memory("Private_Dirty", "smaps_rollup")


def _columns(ids: Any) -> dict[str, Any]:
    return {"id": ids, "label": ids % 1000, "x": (ids[:, None] % 4093 + np.arange(4)).astype(np.float32)}


def _check(batch: dict[str, Any]) -> None:
    if not all(np.array_equal(batch[name], column) for name, column in _columns(batch["id"]).items()):
        raise Failure("a batch had wrong values")


def memory(name: str, file: str = "status") -> float:
    """Pages of mapped shards are not private: they are the kernel's cache, and shared."""
    return int(re.search(rf"^{name}:\s*(\d+)", Path("/proc/self", file).read_text(), re.MULTILINE)[1]) * 1024 / 1e6


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
