"""Reading one small field of large records."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

import recordfmt as rf
from benchmarks import Failure
from benchmarks.checking import check_batch
from benchmarks.contenders.ours import Recordfmt
from benchmarks.plan import Plan
from benchmarks.results import Result
from benchmarks.timing import interleave, rate
from benchmarks.workloads import BATCH


def run(plan: Plan) -> Iterator[Result]:
    for workload in plan.workloads("blobs"):
        Recordfmt(plan.scratch, workload).write(workload.records)
        whole, labels = rf.open(plan.scratch), rf.open(plan.scratch, columns=["label"])
        batches = workload.shuffled_batches(0)
        for rows in batches:
            check_batch(workload, rows, whole.take(rows))
            if not np.array_equal(labels.take(rows)["label"], workload.columns["label"][rows]):
                raise Failure("reading only `label` gave wrong values")
        trials = {
            title: partial(rate, dataset.take, itertools.cycle(batches), plan.seconds)
            for title, dataset in [("only `label`", labels), ("all fields", whole)]
        }
        samples = {title: [BATCH * one for one in rates] for title, rates in interleave(trials, plan.rounds(9)).items()}
        yield Result(workload.name, "`take`", "rows/s", samples, ["all fields"], at_least=20)
