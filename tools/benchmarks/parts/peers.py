"""Writing, single records and shuffled batches, against the other formats."""

import statistics
from collections.abc import Iterator

from benchmarks.contenders import CONTENDERS, LIMIT, OURS
from benchmarks.plan import Plan
from benchmarks.race import Race, Samples
from benchmarks.results import Result
from benchmarks.workloads import Workload

GET, TAKE, COLD, WRITE, WRITE_BATCH = "`ds[i]`", "`take`", "`take`, cold", "`write`", "`write_batch`"
HEADLINES = {
    GET: "One record",
    TAKE: "Shuffled batch",
    COLD: "Batch, cold cache",
    WRITE: "Write records",
    WRITE_BATCH: "Write columns",
}
_GOALS = {
    "fashion": {GET: 1.5, TAKE: 1.3, COLD: 1.5, WRITE: 0.6, WRITE_BATCH: 1},
    "tokens": {GET: 1.5, TAKE: 3, COLD: 1.5, WRITE: 0.6, WRITE_BATCH: 1},
    "blobs": {GET: 0.9, TAKE: 1, COLD: 1.5, WRITE: 0.8, WRITE_BATCH: 0.8},
    "jpeg": {TAKE: 1.2},
    "mixed": {GET: 1, TAKE: 1},
}


def run(plan: Plan) -> Iterator[Result]:
    for workload in plan.workloads():
        yield from _compare(plan, workload)


def _compare(plan: Plan, workload: Workload) -> Iterator[Result]:
    def result(figure: str, samples: Samples) -> Result:
        return Result(workload.name, figure, "rows/s", samples, list(plan.peers), _GOALS[workload.name].get(figure))

    # Decoding is nearly all of an image's time: a copy is no limit to it, and the cache makes no difference.
    decodes = bool(workload.images)
    names = [OURS, *plan.peers, *([] if decodes else [LIMIT])]
    with Race(plan, workload, names) as race:
        race.rehearse()
        by_record = race.write(dict.fromkeys(names, "write"), plan.rounds(9))
        yield result(WRITE, by_record)
        yield result(WRITE_BATCH, by_record | race.write(_column_writers(plan, by_record), plan.rounds(9)))
        yield Result(workload.name, "size", "MB", race.sizes())
        if not decodes:
            yield result(COLD, race.cold(plan.rounds(9)))
        race.warm_up()
        yield result(GET, race.warm("get", plan.rounds(9)))
        yield result(TAKE, race.warm("take", plan.rounds(9)))


def _column_writers(plan: Plan, by_record: Samples) -> dict[str, str]:
    """Peers with no columnar path keep their rate by record, and the fastest of them runs again."""
    methods = {name: "write_batch" for name in (OURS, *plan.peers) if CONTENDERS[name].writes_columns}
    if rest := [name for name in plan.peers if name not in methods]:
        methods[max(rest, key=lambda name: statistics.median(by_record[name]))] = "write"
    return methods
