"""The turns that the `release1` part gives a release, in a process that imports it. They use only the public API."""

import collections
import functools
import hashlib
import itertools
import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from freeze_release.datasets import exact
from freeze_release.release import check_imported_from

import recordfmt as rf
from benchmarks.timing import rate

SCHEMAS = {
    "small": {"id": "int64", "label": "int64", "score": "float32", "x": "float32[8]", "tokens": "int32[-1]"},
    "large": {"id": "int64", "label": "int64", "blob": "bytes"},
}
ROWS = {"small": 200_000, "large": 1000}
_SHARDS, _QUICK_SHARE, _WRITTEN_SHARE = 4, 10, 4


@functools.cache
def _columns(workload: str, rows: int) -> dict[str, Any]:
    rng, ids = np.random.default_rng(0), np.arange(rows)
    columns = {"id": ids, "label": rng.integers(100, size=rows)}
    if workload == "large":
        return columns | {"blob": [rng.bytes(100_000) for _ in ids]}
    tokens = np.arange(64, dtype=np.int32)
    floats = {"score": rng.random(rows, np.float32), "x": rng.random((rows, 8), np.float32)}
    return columns | floats | {"tokens": [tokens[:length] for length in rng.integers(64, size=rows)]}


def write_datasets(folder: str, quick: bool) -> None:
    """Write the datasets that both releases read."""
    for workload, schema in SCHEMAS.items():
        rows = ROWS[workload] // (_QUICK_SHARE if quick else 1)
        with rf.Writer(Path(folder, workload), schema, shard_rows=rows // _SHARDS) as writer:
            writer.write_batch(_columns(workload, rows))


# A function to time, its endless arguments, and the rows (or calls) that one call counts for.
Reading = tuple[Callable[[Any], Any], Iterator[Any], int]


def _rows_in_random_order(dataset: rf.Dataset) -> np.ndarray:
    return np.random.default_rng(1).permutation(len(dataset))


def _get(dataset: rf.Dataset) -> Reading:
    return dataset.__getitem__, itertools.cycle(_rows_in_random_order(dataset).tolist()), 1


def _take(dataset: rf.Dataset, size: int) -> Reading:
    batches = _rows_in_random_order(dataset)[len(dataset) % size :].reshape(-1, size)
    return dataset.take, itertools.cycle(batches), size


def _iterate(iterable: Any, rows: int) -> Reading:
    return next, itertools.repeat(itertools.chain.from_iterable(itertools.repeat(iterable))), rows


def _load(data: Any, size: int) -> Reading:
    return _iterate(rf.Loader(data, size, shuffle=True, drop_last=True), size)


def _where(dataset: rf.Dataset, sql: str) -> Reading:
    return lambda label: len(dataset.where(sql, [label])), itertools.cycle(range(100)), 1


def _relabel(record: dict[str, Any]) -> dict[str, Any]:
    return {"x": record["x"], "label": record["label"] + 1}


# For each workload and figure, the unit, and what makes the reading from the dataset's path.
READINGS: dict[tuple[str, str], tuple[str, Callable[[Path], Reading]]] = {
    ("small", "`ds[i]`"): ("rows/s", lambda path: _get(rf.open(path))),
    ("small", "`ds[i]` of a shuffled view"): ("rows/s", lambda path: _get(rf.open(path).shuffle())),
    ("large", "`ds[i]`"): ("rows/s", lambda path: _get(rf.open(path))),
    ("large", "`ds[i]` of a shuffled view"): ("rows/s", lambda path: _get(rf.open(path).shuffle())),
    ("small", "`take` of 8"): ("rows/s", lambda path: _take(rf.open(path), 8)),
    ("small", "`take` of 8 of a shuffled view"): ("rows/s", lambda path: _take(rf.open(path).shuffle(), 8)),
    ("small", "`take` of 1,024"): ("rows/s", lambda path: _take(rf.open(path), 1024)),
    ("large", "`take` of 32"): ("rows/s", lambda path: _take(rf.open(path), 32)),
    ("small", "iteration"): ("rows/s", lambda path: _iterate(rf.open(path), 1)),
    ("small", "loader, batches of 16"): ("rows/s", lambda path: _load(rf.open(path), 16)),
    ("small", "loader, batches of 256"): ("rows/s", lambda path: _load(rf.open(path), 256)),
    ("small", "loader with a map"): ("rows/s", lambda path: _load(rf.open(path).map(_relabel), 256)),
    ("small", "loader of two datasets"): ("rows/s", lambda path: _load([rf.open(path), rf.open(path)[::2]], 256)),
    ("large", "loader, batches of 32"): ("rows/s", lambda path: _load(rf.open(path), 32)),
    ("small", "`rf.open`"): ("calls/s", lambda path: (lambda one: len(rf.open(one)), itertools.repeat(path), 1)),
    ("small", "a later `where`"): ("calls/s", lambda path: _where(rf.open(path), "label = ?")),
    ("small", "a later `where` on two fields"): (
        "calls/s",
        lambda path: _where(rf.open(path), "label % 100 <= ? AND score < 0.1"),
    ),
}
WRITINGS = [("small", "`write`"), ("small", "`write_batch`"), ("large", "`write`"), ("large", "`write_batch`")]


class Turns:
    """One release's turns at the datasets in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._reading: Reading | None = None

    def prepare_reading(self, workload: str, figure: str) -> str:
        """Set up and warm a reading, and return a digest of its first result, which the releases must agree on."""
        dataset_path = self._folder / workload
        call, arguments, rows = self._reading = READINGS[workload, figure][1](dataset_path)
        first = call(next(arguments))
        if rows > 1:
            first = {name: list(column) for name, column in first.items()}
        # A page's first touch in a process costs more than reading a record does.
        calls = len(rf.open(dataset_path)) // 8 // rows if READINGS[workload, figure][0] == "rows/s" else 1
        collections.deque(map(call, itertools.islice(arguments, calls)), maxlen=0)
        return hashlib.sha256(repr(exact(first)).encode()).hexdigest()

    def read(self, seconds: float) -> float:
        call, arguments, rows = self._reading
        return rows * rate(call, arguments, seconds)

    def write(self, workload: str, figure: str) -> float:
        """Return the rows a second of one job, from making the writer to publishing."""
        rows, path = len(rf.open(self._folder / workload)) // _WRITTEN_SHARE, self._folder / "written"
        records, columns = _records(workload, rows), _columns(workload, rows)
        os.sync()
        start = time.perf_counter()
        with rf.Writer(path, SCHEMAS[workload]) as writer:
            if figure == "`write`":
                collections.deque(map(writer.write, records), maxlen=0)
            else:
                writer.write_batch(columns)
        seconds = time.perf_counter() - start
        assert exact(rf.open(path)[rows - 1]) == exact(records[-1])
        shutil.rmtree(path)
        return rows / seconds


@functools.cache
def _records(workload: str, rows: int) -> list[dict[str, Any]]:
    columns = _columns(workload, rows)
    cells = [column.tolist() if getattr(column, "ndim", 0) == 1 else column for column in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*cells, strict=True)]


if __name__ == "__main__":
    turns = Turns(Path(sys.argv[2]))
    for line in sys.stdin:
        method, given = json.loads(line)
        answer = getattr(turns, method)(*given)
        check_imported_from(sys.argv[1])
        print(json.dumps(answer), flush=True)
