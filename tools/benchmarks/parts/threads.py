"""What a second thread adds where reading is mostly decoding."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import recordfmt as rf
from benchmarks.checking import check_batch
from benchmarks.contenders.ours import Compressed, Recordfmt
from benchmarks.plan import Plan
from benchmarks.results import Result
from benchmarks.timing import interleave
from benchmarks.workloads import BATCH, Workload


def run(plan: Plan) -> Iterator[Result]:
    for workload in plan.workloads("tokens", "jpeg"):
        kind, what = (Recordfmt, "decoded") if workload.images else (Compressed, "zstd")
        folder = plan.scratch / workload.name
        kind(folder, workload).write(workload.records)
        dataset = rf.open(folder)
        trials = {
            title: partial(_epoch, dataset, workload, count) for title, count in [("2 threads", 2), ("1 thread", 1)]
        }
        trials["1 thread"]()
        samples = interleave(trials, plan.rounds(5))
        yield Result(workload.name, f"`take`, {what}", "rows/s", samples, ["1 thread"], at_least=1.6)


def _epoch(dataset: rf.Dataset, workload: Workload, threads: int) -> float:
    """The threads share one dataset, and each takes every other batch."""
    batches = workload.shuffled_batches(0)
    batches *= 1 + len(batches) % 2

    def read(share: list[Any]) -> tuple[Any, Any]:
        for rows in share[:-1]:
            dataset.take(rows)
        return share[-1], dataset.take(share[-1])

    with ThreadPoolExecutor(threads) as pool:
        start = time.perf_counter()
        last = list(pool.map(read, [batches[thread::threads] for thread in range(threads)]))
        seconds = time.perf_counter() - start
    for rows, batch in last:
        check_batch(workload, rows, batch)
    return len(batches) * BATCH / seconds
