"""Tokens with zstd, against the two peers that compress them by default."""

from collections.abc import Iterator

from benchmarks.contenders import OURS, OURS_COMPRESSED
from benchmarks.plan import Plan
from benchmarks.race import Race
from benchmarks.results import Result


def run(plan: Plan) -> Iterator[Result]:
    peers = [name for name in ("MindRecord", "Lance") if name in plan.peers]
    names = [OURS_COMPRESSED, *peers, OURS]
    for workload in plan.workloads("tokens"):
        with Race(plan, workload, names) as race:
            race.rehearse()
            race.write(dict.fromkeys(names, "write"), rounds=1)
            sizes = race.sizes()
            uncompressed = {"uncompressed": sizes.pop(OURS)}
            for figure, raw in [("dataset", uncompressed), ("values", {"bare values": [workload.bytes / 1e6]})]:
                yield Result(workload.name, f"raw {figure} over zstd size", "MB", raw | sizes, [OURS_COMPRESSED], 2.6)
            race.warm_up()
            yield Result(workload.name, "`take`", "rows/s", race.warm("take", plan.rounds(9)), peers, at_least=4)
