"""Writing Python lists of numbers, against `pa.array`, which only takes them into memory."""

import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import recordfmt as rf
from benchmarks import Failure
from benchmarks.plan import Plan
from benchmarks.results import Result
from benchmarks.timing import interleave

Rows = list[list[Any]]
_BATCH = 1000
_TYPED, _UNTYPED = "`pa.array`", "`pa.array` with no type"


def _by_record(path: Path, rows: Rows, spelling: str) -> None:
    with rf.Writer(path, {"x": spelling}) as writer:
        for row in rows:
            writer.write({"x": row})


def _by_batch(path: Path, rows: Rows, spelling: str) -> None:
    with rf.Writer(path, {"x": spelling}) as writer:
        for start in range(0, len(rows), _BATCH):
            writer.write_batch({"x": rows[start : start + _BATCH]})


def _inferred(path: Path, rows: Rows, spelling: str) -> None:
    rf.write(path, ({"x": row} for row in rows))


_WAYS = {"`write`": _by_record, "`write_batch`": _by_batch, "`rf.write` with no schema": _inferred}


def _workloads(count: int) -> Iterator[tuple[str, str, Rows]]:
    random = np.random.default_rng(0)
    for name, rows, most in (("tokens", count, 1024), ("short rows of tokens", 10 * count, 40)):
        sizes = random.integers(most, size=rows)
        yield name, "uint16[-1]", [random.integers(50_257, size=size).tolist() for size in sizes]
    yield "embeddings", "float32[512]", random.standard_normal((count, 512), np.float32).tolist()


def _check(path: Path, rows: Rows) -> None:
    if any(record["x"].tolist() != row for record, row in zip(rf.open(path), rows, strict=True)):
        raise Failure("lists were written with wrong values")


def _rate(work: Callable[[], object], items: int, path: Path) -> float:
    """Return the numbers a second of one run, which starts with nothing at `path`."""
    shutil.rmtree(path, ignore_errors=True)
    start = time.perf_counter()
    work()
    return items / (time.perf_counter() - start)


def run(plan: Plan) -> Iterator[Result]:
    import pyarrow as pa

    path = plan.scratch / "lists"
    for name, spelling, rows in _workloads(200 if plan.quick else 20_000):
        item_type = pa.type_for_alias(spelling.partition("[")[0])
        ways: dict[str, Callable[[], object]] = {
            title: partial(way, path, rows, spelling) for title, way in _WAYS.items()
        }
        items = sum(map(len, rows))
        for way in ways.values():
            _rate(way, items, path)
            _check(path, rows)
        ways |= {_TYPED: partial(pa.array, rows, pa.list_(item_type)), _UNTYPED: partial(pa.array, rows)}
        samples = interleave({title: partial(_rate, way, items, path) for title, way in ways.items()}, plan.rounds(7))
        for title, way in _WAYS.items():
            rival = _UNTYPED if way is _inferred else _TYPED
            pair = {"recordfmt": samples[title], rival: samples[rival]}
            yield Result(name, title, "numbers/s", pair, [rival], at_least=1)
