"""Editing a dataset, against Lance, and reading an edited dataset, against an unedited one."""

import contextlib
import itertools
import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import recordfmt as rf
from benchmarks.contenders import OURS
from benchmarks.contenders.editors import LanceEditor, RecordfmtEditor
from benchmarks.edit_turns import ORIGINAL, UPDATED_ROWS, Cost, EditTurns, logits
from benchmarks.plan import Plan
from benchmarks.results import Result
from benchmarks.timing import interleave
from benchmarks.worker import Worker
from benchmarks.workloads import Field, Workload

MEASURES = ("delete", "update", "add", "read", "small-edits")
_LANCE, _LIMIT = "Lance", "the limit"
_MOST_BYTES_A_ROW = 64
# For each kind of edit, its title, and the least multiple of Lance's speed.
_EDITS = {
    "delete": ("delete 1% of rows", 0.5),
    "update": (f"update {UPDATED_ROWS} rows", 0.5),
    "add": ("add a {dtype} to each row", 0.2),
}
_READS = {"take": "`take`", "get": "`ds[i]`"}

Call = Callable[..., Any]  # calls a method of one format's `EditTurns`, by name


def run(plan: Plan) -> Iterator[Result]:
    for workload in plan.workloads("fashion", "tokens", "blobs", "mixed"):
        folder = plan.scratch / workload.name
        with _formats(plan, workload, folder) as formats:
            for measure in plan.edit_measures:
                if measure == "read":
                    yield from _read_after_three_edits(plan, workload, formats[OURS], folder / OURS)
                elif measure == "small-edits":
                    yield from _read_after_small_edits(plan, workload, formats)
                else:
                    for dtype in ("float32", "float64") if measure == "add" else ("",):
                        yield from _edit(plan, workload, formats, measure, dtype)
        shutil.rmtree(folder)


@contextlib.contextmanager
def _formats(plan: Plan, workload: Workload, folder: Path) -> Iterator[dict[str, Call]]:
    """Set up each format. recordfmt stays in this process, where a profiler sees it."""
    with contextlib.ExitStack() as held:
        peers = {}
        if _LANCE in plan.peers:
            worker = Worker(_LANCE, partial(EditTurns, LanceEditor, folder / _LANCE, workload, plan.seconds))
            peers[_LANCE] = held.enter_context(contextlib.closing(worker)).call
        ours = EditTurns(RecordfmtEditor, folder / OURS, workload, plan.seconds)
        yield {OURS: lambda method, *arguments: getattr(ours, method)(*arguments), **peers}


def _edit(plan: Plan, workload: Workload, formats: dict[str, Call], kind: str, dtype: str) -> Iterator[Result]:
    written: dict[str, list[float]] = {}

    def turn(call: Call, way: str, seeds: Iterator[int]) -> float:
        cost: Cost = call("edit", kind, way, dtype, next(seeds))
        written.setdefault(way, []).append(cost.bytes)
        return 1 / cost.seconds

    trials = {
        way: partial(turn, call, way, itertools.count()) for call in formats.values() for way in call("ways", kind)
    }
    for trial in trials.values():  # a rehearsal, for imports and thread pools
        trial()
    rivals = [way for way in trials if way != OURS]
    title, goal = _EDITS[kind]
    title = title.format(dtype=dtype)
    speed = Result(workload.name, title, "edits/s", interleave(trials, plan.rounds(9), rivals, 3), rivals, goal)
    yield speed
    shown = [OURS, speed.ratio.rival] if speed.ratio else [OURS]
    yield Result(workload.name, f"{title}, written", "bytes", {way: written[way] for way in shown})
    if kind == "add":
        samples = {way: [max(written[way]) / len(workload)] for way in shown} | {_LIMIT: [_MOST_BYTES_A_ROW]}
        yield Result(workload.name, f"{title}, written a row", "bytes", samples, [_LIMIT], at_most=1)


def _read_after_three_edits(plan: Plan, workload: Workload, call: Call, folder: Path) -> Iterator[Result]:
    for name in ("edited", "compacted"):
        call("make_with_three_edits", name)
    rf.compact(folder / "compacted")
    columns = {field: workload.columns[field.name] for field in workload.fields}
    columns[Field("logit", "scalar", "float32")] = logits(workload, "float32")
    shards = workload.shard_rows and len(workload) // workload.shard_rows
    call("make_unedited", "unedited", Workload(workload.name, columns, shards))
    # Compaction also joins small shards, which alone makes reading faster.
    joined = "unedited, joined" if shards else "unedited"
    if shards:
        call("make_unedited", joined, Workload(workload.name, columns))
    names = dict.fromkeys(["edited", "compacted", "unedited", joined, ORIGINAL])
    for name in names:
        call("warm_up", name)
    comparisons = [("after the three edits", "edited", "unedited", 0.7), ("after `compact`", "compacted", joined, 0.95)]
    for method, title in _READS.items():
        samples = interleave({name: partial(call, method, name) for name in names}, plan.rounds(9))
        for when, subject, same_fields, goal in comparisons:
            for rival, note in [(same_fields, ""), (ORIGINAL, ", against the original's fewer fields")]:
                pair = {subject: samples[subject], rival: samples[rival]}
                at_least = goal if method == "take" else None
                yield Result(workload.name, f"{title} {when}{note}", "rows/s", pair, [rival], at_least)


def _read_after_small_edits(plan: Plan, workload: Workload, formats: dict[str, Call]) -> Iterator[Result]:
    count, edited = 20 if plan.quick else 1000, "much edited"
    if workload.name != "fashion":  # Lance has no goal here, and its edits take as long again
        formats = {OURS: formats[OURS]}
    after = f"after {count:,} small edits"
    seconds = {owner: call("make_with_small_edits", edited, count) for owner, call in formats.items()}
    yield Result(
        workload.name,
        f"mean of {count:,} small edits, Lance's unsynced",
        "ms",
        {owner: [1000 * one] for owner, one in seconds.items()},
    )
    figures = [
        ("open", "open", "ms", {"at_most": 2}),
        ("first_batch", "open and first batch", "ms", {"at_most": 2}),
        ("take", _READS["take"], "rows/s", {"at_least": 0.5}),
        ("get", _READS["get"], "rows/s", {"at_least": 0.5}),
    ]
    for owner, call in formats.items():
        for name in (edited, ORIGINAL):
            call("warm_up", name)
        for method, title, unit, goal in figures:
            trials = {"edited": partial(call, method, edited), "unedited": partial(call, method, ORIGINAL)}
            if owner == OURS:
                yield Result(
                    workload.name, f"{title} {after}", unit, interleave(trials, plan.rounds(9)), ["unedited"], **goal
                )
            elif method != "get":
                yield Result(
                    workload.name,
                    f"{title} {after}, in {owner}",
                    unit,
                    interleave(trials, plan.rounds(3)),
                    ["unedited"],
                )
