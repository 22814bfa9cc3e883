"""What grows with the number of rows, or of shards."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import recordfmt as rf
from benchmarks import probes
from benchmarks.plan import Plan
from benchmarks.probes import in_new_process
from benchmarks.results import Result
from benchmarks.timing import interleave

_DESCRIPTORS = 512


def run(plan: Plan) -> Iterator[Result]:
    yield from _rows(plan, *((100_000, 10_000) if plan.quick else (10_000_000, 1_000_000)))
    yield from _shards(plan, *((200, 10) if plan.quick else (10_000, 100)))
    trials = {name: partial(_import, name) for name in ("recordfmt", "numpy")}
    yield Result("package", "import", "ms", interleave(trials, plan.rounds(15)), ["numpy"], at_most=1.5)


def _rows(plan: Plan, many: int, few: int) -> Iterator[Result]:
    rows = {f"{count:,} rows": count for count in (many, few)}
    smaller = list(rows)[1:]
    trials = {title: partial(_write, plan.scratch / title, count, None) for title, count in rows.items()}
    seconds, peak = _unzip(interleave(trials, rounds=2))
    yield Result("rows", "write time", "s", seconds, smaller)
    yield Result("rows", "writer's peak memory", "MB", peak, smaller)
    trials = {title: partial(in_new_process, probes.first_batch, plan.scratch / title, few // 512) for title in rows}
    first, private = _unzip(interleave(trials, plan.rounds(5)))
    yield Result("rows", "open to first shuffled batch", "ms", first, smaller)
    yield Result("rows", "reader's private memory", "MB", private, smaller)


def _shards(plan: Plan, many: int, few: int) -> Iterator[Result]:
    shard_rows, shards = 100, {f"{count:,} shards": count for count in (many, few)}
    larger, smaller = shards
    trials = {title: partial(_write, plan.scratch / title, n * shard_rows, shard_rows) for title, n in shards.items()}
    seconds, peak = _unzip(interleave(trials, rounds=1))
    yield Result("shards", f"write time, {shard_rows} rows each", "s", seconds, [smaller])
    yield Result("shards", "writer's peak memory", "MB", peak, [smaller])

    folder = plan.scratch / larger
    manifest = (folder / "manifest.json").read_bytes()
    trials = {"open": partial(_timed, rf.open, folder), "json.loads": partial(_timed, json.loads, manifest)}
    yield Result("shards", f"open {larger}", "ms", interleave(trials, plan.rounds(15)), ["json.loads"], at_most=3)

    rows = many * shard_rows  # from here on, the same rows in both
    _write(plan.scratch / smaller, rows, rows // few)
    trials = {title: partial(in_new_process, probes.first_batch, plan.scratch / title, rows // 512) for title in shards}
    first, private = _unzip(interleave(trials, plan.rounds(3)))
    yield Result("shards", "open to first shuffled batch", "ms", first, [smaller])
    yield Result("shards", "reader's private memory", "MB", private, [smaller])
    for mmap in (True, False):
        limits = (mmap, _DESCRIPTORS, 20 * plan.seconds)
        trials = {title: partial(in_new_process, probes.epochs, plan.scratch / title, *limits) for title in shards}
        for which, rates in zip(("first", "second"), _unzip(interleave(trials, plan.rounds(3))), strict=True):
            figure = f"{which} shuffled epoch, {_DESCRIPTORS} descriptors, `mmap={mmap}`"
            yield Result("shards", figure, "rows/s", rates, [smaller])


def _write(folder: Path, rows: int, shard_rows: int | None) -> list[float]:
    shutil.rmtree(folder, ignore_errors=True)
    os.sync()
    return in_new_process(probes.write, folder, rows, shard_rows)


def _unzip(samples: dict[str, list[list[float]]]) -> list[dict[str, list[float]]]:
    return [{title: [pair[at] for pair in pairs] for title, pairs in samples.items()} for at in range(2)]


def _timed(call: Callable[[Any], object], argument: Any) -> float:
    start = time.perf_counter()
    kept = call(argument)  # noqa: F841 - freeing it is not timed
    return 1000 * (time.perf_counter() - start)


def _import(name: str) -> float:
    code = f"import time; start = time.perf_counter(); import {name}; print(time.perf_counter() - start)"
    return 1000 * float(subprocess.check_output([sys.executable, "-c", code]))
