"""Converting TFRecord against tf.data's parsing of it, and what a second worker adds for CPU-bound sources."""

import contextlib
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import recordfmt as rf
from benchmarks import Failure, disk
from benchmarks.contenders.tf_data import Setup, TfData, digests
from benchmarks.convert_sources import SOURCES
from benchmarks.plan import Plan
from benchmarks.results import Result
from benchmarks.timing import interleave
from benchmarks.worker import Worker
from benchmarks.workloads import Workload, small_columns
from recordfmt.convert import convert

_SECONDS = 8  # after which a figure gets no more than three rounds
_BATCH_BYTES = (1 << 18, 1 << 21)  # the sizes of batch that tf.data is tried with


def run(plan: Plan) -> Iterator[Result]:
    with contextlib.closing(Worker("tf.data", TfData)) as tf_data:
        race = partial(_against_tf_data, plan, tf_data)
        yield from race("small", small_columns(10_000 if plan.quick else 500_000), also_as_splits=True)
        for workload in plan.workloads("fashion", "tokens", "blobs"):
            yield from race(workload.name, _as_features(workload))
        for workload in plan.workloads("fashion"):
            yield from race(workload.name, _as_features(workload), compression="GZIP")
    for name in SOURCES:
        yield _second_worker(plan, name)


def _second_worker(plan: Plan, name: str) -> Result:
    (make, rows), source = SOURCES[name], plan.scratch / name
    rows //= 50 if plan.quick else 1
    source.mkdir()
    with contextlib.closing(Worker(name, lambda: make)) as writer:  # which keeps MindSpore out of this process
        writer.call("__call__", source, rows)
    datasets = {workers: plan.scratch / f"{name} with {workers}" for workers in (2, 1)}
    trials = {f"--workers {n}": partial(_seconds_to_convert, source, dataset, n) for n, dataset in datasets.items()}
    samples = _rates(rows, interleave(trials, plan.rounds(3)))
    shards = [[file.read_bytes() for file in sorted(dataset.glob("*.rec"))] for dataset in datasets.values()]
    if shards[0] != shards[1] or len(rf.open(datasets[1])) != rows:
        raise Failure(f"two workers and one give different records for {name}")
    return Result(name, "a second worker", "rows/s", samples, ["--workers 1"])


def _as_features(workload: Workload) -> dict[str, Any]:
    """Return a workload's columns as people store them in TFRecord, with an image's pixels as bytes."""
    return {
        name: [row.tobytes() for row in column] if getattr(column, "dtype", None) == np.uint8 else column
        for name, column in workload.columns.items()
    }


def _against_tf_data(
    plan: Plan, tf_data: Worker, name: str, columns: dict[str, Any], compression: str = "", also_as_splits: bool = False
) -> Iterator[Result]:
    source, dataset, rows = plan.scratch / "source", plan.scratch / "dataset", len(columns["label"])
    tf_data.call("write", columns, source, compression)
    disk.sync(source)
    expected = tf_data.call("digests")
    row_bytes = disk.size(source) / rows
    setups = [Setup(max(int(size / row_bytes), 1), by_file) for size in _BATCH_BYTES for by_file in (False, True)]
    best = min(setups, key=partial(tf_data.call, "seconds"))

    def race(figure: str) -> Result:
        # The first trial writes the dataset whose size the last one needs.
        trials: dict[str, Callable[[], float]] = {
            "--workers 2": partial(_seconds_to_convert, source, dataset, 2),
            "--workers 1": partial(_seconds_to_convert, source, dataset, 1),
            "tf.data": partial(tf_data.call, "seconds", best),
            "bare write": lambda: _seconds_to_write(plan.scratch / "bare", disk.size(dataset)),
        }
        samples = _rates(rows, interleave(trials, plan.rounds(5), seconds=_SECONDS))
        if _digests_of(dataset, columns) != expected:
            raise Failure(f"the dataset and tf.data have different values for {name}")
        return Result(name, figure, "rows/s", samples, ["tf.data"], at_least=1)

    yield race("TFRecord, gzipped" if compression else "TFRecord")
    if also_as_splits:
        for split, file in zip(("1-train", "2-train", "3-val", "4-test"), sorted(source.iterdir()), strict=True):
            file.rename(source / f"{split}.tfrecord")
        yield race("TFRecord, with an indexed `split`")
    shutil.rmtree(source)


def _seconds_to_convert(source: Path, dataset: Path, workers: int) -> float:
    shutil.rmtree(dataset, ignore_errors=True)
    os.sync()
    start = time.perf_counter()
    convert(source, dataset, workers=workers)
    return time.perf_counter() - start


def _seconds_to_write(file: Path, size: int) -> float:
    """Time writing and syncing a file of this size, which no conversion can beat by much."""
    block = os.urandom(1 << 20)
    start = time.perf_counter()
    with file.open("wb", buffering=0) as output:
        for _ in range(-(-size // len(block))):
            output.write(block)
        os.fsync(output.fileno())
    seconds = time.perf_counter() - start
    file.unlink()
    os.sync()
    return seconds


def _rates(rows: int, seconds: dict[str, list[float]]) -> dict[str, list[float]]:
    return {title: [rows / each for each in samples] for title, samples in seconds.items()}


def _digests_of(dataset: Path, fields: Collection[str]) -> dict[str, str]:
    rows = rf.open(dataset).select(list(fields))
    return digests(rows.take(range(start, min(start + 256, len(rows)))) for start in range(0, len(rows), 256))
