"""What the loader, queries and samplers cost over what they are built on."""

import contextlib
import itertools
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import recordfmt as rf
from benchmarks import Failure
from benchmarks.checking import check_batch
from benchmarks.contenders.ours import Recordfmt
from benchmarks.plan import Plan
from benchmarks.results import Result
from benchmarks.timing import interleave, rate
from benchmarks.workloads import BATCH, Workload
from recordfmt.samplers import Buckets

Calls = dict[str, tuple[Callable[[Any], object], Iterable[Any]]]


def run(plan: Plan) -> Iterator[Result]:
    for workload in plan.workloads("fashion", "tokens", "blobs"):
        folder = plan.scratch / workload.name
        Recordfmt(folder, workload).write(workload.records)
        for figure, unit, each, goal, calls in [
            ("shuffled batches", "rows/s", BATCH, 0.8, _loader(folder, workload)),
            ("query", "queries/s", 1, 0.5, _where(folder, workload)),
            ("first query", "queries/s", 1, 0.5, _first_where(folder)),
        ]:
            trials = {
                title: partial(rate, call, itertools.cycle(on), plan.seconds) for title, (call, on) in calls.items()
            }
            samples = {
                title: [each * one for one in rates] for title, rates in interleave(trials, plan.rounds(7)).items()
            }
            yield Result(workload.name, figure, unit, samples, list(calls)[1:], at_least=goal)
        if workload.name == "tokens":
            yield Result(workload.name, "padding with `Buckets`", "%", _padding(rf.open(folder)))
        if workload.name == "fashion":
            rows = 10**7 if plan.quick else 10**9
            samples = {"less its reading": _resume(folder, rows, plan.rounds(9))}
            yield Result(workload.name, f"first batch on resuming at 90% of {rows:,} rows", "ms", samples)


def _loader(folder: Path, workload: Workload) -> Calls:
    """Both go through shuffled epochs, but `take` is handed its rows."""
    dataset = rf.open(folder)
    loader = rf.Loader(dataset, BATCH, shuffle=True, drop_last=True)
    batches = itertools.chain.from_iterable(itertools.repeat(loader))
    order = dataset.shuffle(0, 0).select(["label"])
    for start in range(0, len(loader) * BATCH, BATCH):  # this also maps every page
        if not np.array_equal(next(batches)["label"], order.take(range(start, start + BATCH))["label"]):
            raise Failure("the loader gave the wrong rows")
    return {"Loader": (next, [batches]), "take": (dataset.take, workload.shuffled_batches(0))}


def _connect(folder: Path) -> list[sqlite3.Connection]:
    return [sqlite3.connect(f"{file.as_uri()}?mode=ro&immutable=1", uri=True) for file in sorted(folder.glob("*.db"))]


def _select(connections: list[sqlite3.Connection], label: int) -> list[list[tuple[int]]]:
    return [one.execute("SELECT _row FROM records WHERE label = ?", [label]).fetchall() for one in connections]


def _where(folder: Path, workload: Workload) -> Calls:
    """On a dataset and on connections that are open already."""
    dataset, connections, labels = rf.open(folder), _connect(folder), workload.columns["label"]
    found, expected = dataset.where("label = ?", [3]), np.flatnonzero(labels == 3)
    check_batch(workload, expected, found.take(range(len(found))))
    if sum(map(len, _select(connections, 3))) != len(expected):
        raise Failure("sqlite3 gave the wrong rows")
    each = np.unique(labels).tolist()
    return {
        "where": (lambda label: dataset.where("label = ?", [label]), each),
        "sqlite3": (partial(_select, connections), each),
    }


def _first_where(folder: Path) -> Calls:
    """From nothing open, when recordfmt also checks each index's SHA-256."""

    def plain(label: int) -> None:
        with contextlib.ExitStack() as stack:
            _select([stack.enter_context(contextlib.closing(one)) for one in _connect(folder)], label)

    return {"where": (lambda label: rf.open(folder).where("label = ?", [label]), [3]), "sqlite3": (plain, [3])}


def _padding(dataset: rf.Dataset) -> dict[str, list[float]]:
    shares = {}
    for title, size, budget in [(f"{BATCH} rows", BATCH, None), ("65,536 tokens", None, 1 << 16)]:
        loader = rf.Loader(dataset, size, sampler=Buckets("tokens", max_tokens=budget))
        real, padded = np.sum([(batch["tokens"].values.size, batch["tokens"].pad().size) for batch in loader], 0)
        shares[title] = [100 * (1 - real / padded)]
    return shares


def _resume(folder: Path, rows: int, rounds: int) -> list[float]:
    """One dataset, listed often enough to have that many rows."""
    dataset, cursor = rf.open([folder] * -(-rows // len(rf.open(folder))))[:rows], rows * 9 // 10
    options = {"shuffle": True, "num_shards": 8, "shard_id": 3}
    state = rf.Loader(dataset, BATCH, **options).state_dict() | {"epoch": 5, "cursor": cursor}
    milliseconds = []
    for _ in range(rounds):
        start = time.perf_counter()
        loader = rf.Loader(dataset, BATCH, **options)
        loader.load_state_dict(state)
        batch = next(iter(loader))
        milliseconds.append(1000 * (time.perf_counter() - start - loader.stats.reading))
    if not np.array_equal(batch["image"], dataset.shuffle(0, 5)[cursor:].shard(8, 3).take(range(BATCH))["image"]):
        raise Failure("the resumed loader gave the wrong rows")
    return milliseconds
