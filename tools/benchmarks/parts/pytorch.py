"""recordfmt's torch loader against the stock one over a list in memory, and what a worker process holds."""

import time
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

import recordfmt as rf
from benchmarks import Failure, probes
from benchmarks.contenders.ours import Recordfmt
from benchmarks.plan import Plan
from benchmarks.probes import in_new_process
from benchmarks.results import Result
from benchmarks.timing import interleave
from benchmarks.workloads import BATCH, Workload


def run(plan: Plan) -> Iterator[Result]:
    for workload in plan.workloads("fashion"):  # the stock loader cannot batch ragged arrays
        yield _against_stock(plan, workload)
    many, few = (100_000, 10_000) if plan.quick else (10_000_000, 100_000)
    folders = {f"{rows:,} rows": plan.scratch / str(rows) for rows in (many, few)}
    for rows, folder in zip((many, few), folders.values(), strict=True):
        with rf.Writer(folder, {"x": "int64"}, index=[]) as writer:
            writer.write_batch({"x": np.arange(rows)})
    memory = in_new_process(probes.torch_worker, list(folders.values()), few // BATCH)
    samples = {title: [megabytes] for title, megabytes in zip(folders, memory, strict=True)}
    yield Result("rows", "a worker's private memory", "MB", samples, list(folders)[1:])


def _against_stock(plan: Plan, workload: Workload) -> Result:
    from torch.utils.data import DataLoader

    Recordfmt(plan.scratch / "data", workload).write(workload.records)
    records = [record | {"image": record["image"].copy()} for record in workload.records]
    loaders = {
        "recordfmt": rf.torch.DataLoader(rf.open(plan.scratch / "data"), BATCH, shuffle=True),
        "stock": DataLoader(records, BATCH, shuffle=True),
        "stock, 2 workers": DataLoader(records, BATCH, shuffle=True, num_workers=2, persistent_workers=True),
    }
    for title, loader in loaders.items():
        read = [row for batch in loader for row in _rows(batch["image"].numpy(), batch["label"].numpy())]
        if sorted(read) != sorted(_rows(workload.columns["image"], workload.columns["label"])):
            raise Failure(f"the {title} loader gave the wrong rows")
    samples = interleave({title: partial(_epoch, loader) for title, loader in loaders.items()}, plan.rounds(9))
    return Result(workload.name, "shuffled epoch", "rows/s", samples, list(loaders)[1:], at_least=10)


def _rows(images: Any, labels: Any) -> list[tuple[bytes, int]]:
    return list(zip(map(bytes, images), labels.tolist(), strict=True))


def _epoch(loader: Any) -> float:
    start = time.perf_counter()
    rows = sum(len(batch["label"]) for batch in loader)
    return rows / (time.perf_counter() - start)
