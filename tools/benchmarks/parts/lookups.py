"""Finding one row by its key: among 1,500 shards, among 15, and with Lance's B-tree."""

import shutil
from collections.abc import Iterator

from benchmarks import query_data, query_probes
from benchmarks.plan import Plan
from benchmarks.probes import in_new_process
from benchmarks.results import Result
from recordfmt import cache

_SCHEMA = {"id": "int64", "key": "int64", "name": "string"}
_KEYS = {"id": "rising integers", "key": "random integers", "name": "random text"}


def run(plan: Plan) -> Iterator[Result]:
    many, few, count = (60, 15, 10) if plan.quick else (1500, 15, 200)
    for rows in query_data.sizes(plan):
        folders = {shards: plan.scratch / f"keyed-{rows}-{shards}" for shards in (many, few)}
        for shards, folder in folders.items():
            query_data.write(folder, query_data.keyed, rows, _SCHEMA, index=list(_SCHEMA), shard_rows=rows // shards)
        trees = {name: {"index_type": "BTREE"} for name in _SCHEMA}
        lance = query_data.write_lance(plan.scratch / f"keyed-{rows}.lance", query_data.keyed, rows, trees)
        paths = {f"`{way}`, {shards:,} shards": folders[shards] for way in ("where", "lookup") for shards in folders}
        for field, keys in _KEYS.items():
            cache.clear()
            times = in_new_process(query_probes.look_up, paths | {"Lance": lance}, field, rows, count, plan.rounds(9))
            workload = f"{rows:,} rows, {keys}"
            for way in ("`where`", "`lookup`"):
                among_many, among_few = f"{way}, {many:,} shards", f"{way}, {few:,} shards"
                for rival, goal in ((among_few, 5), ("Lance", 1)):
                    shown = {title: times["warm"][title] for title in (among_many, rival)}
                    yield Result(workload, f"{among_many}, against {rival}", "ms", shown, [rival], at_most=goal)
            yield Result(workload, "the first look-up", "ms", times["first"])
            yield Result(workload, f"each of the next {count}", "ms", times["early"])
        for folder in (*folders.values(), lance):
            shutil.rmtree(folder)
