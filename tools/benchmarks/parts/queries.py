"""Queries and samplers at 3 and 30 million rows: their memory, their first batch, and a filter against DuckDB."""

import itertools
import shutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

import recordfmt as rf
from benchmarks import Failure, query_data, query_probes
from benchmarks.plan import Plan
from benchmarks.probes import in_new_process
from benchmarks.query_probes import HALF, SAMPLERS, VIEWS
from benchmarks.results import Result
from benchmarks.timing import interleave
from recordfmt import cache

_SCHEMA = {"label": "int64", "weight": "float32", "user": "int64", "tokens": "uint8[-1]"}
_INDEXED = ["label", "weight", "user"]


def run(plan: Plan) -> Iterator[Result]:
    rehearsal = query_data.write(plan.scratch / "rehearsal", query_data.samples, 5000, _SCHEMA, index=_INDEXED)
    for rows in query_data.sizes(plan):
        folder = query_data.write(plan.scratch / f"samples-{rows}", query_data.samples, rows, _SCHEMA, index=_INDEXED)
        columns = _plain_columns(rows)
        yield from _filter(plan, folder, columns)
        for name, column in columns.items():
            np.save(plan.scratch / name, column)
        del columns
        for name in VIEWS | SAMPLERS:
            yield from _operation(plan, rows, name, folder, rehearsal)
        shutil.rmtree(folder)


def _plain_columns(rows: int) -> dict[str, np.ndarray]:
    pieces = [(batch["label"], batch["weight"]) for batch in query_data.batches(query_data.samples, rows)]
    return dict(zip(["label", "weight"], map(np.concatenate, zip(*pieces, strict=True)), strict=True))


def _operation(plan: Plan, rows: int, name: str, folder: Path, rehearsal: Path) -> Iterator[Result]:
    """Run it with an empty cache, and then a warm one. A sampler also gets seeds that the cache has not seen."""
    operate, seeds = partial(in_new_process, query_probes.operate, name, folder, rehearsal), itertools.count(1)
    workload, goal = f"{rows:,} rows", 5 if rows >= 30_000_000 else None  # below that, fixed costs decide the ratio
    cache.clear()
    cold = operate(0)
    trials = {"warm": partial(operate, 0)}
    if name in SAMPLERS:
        column = plan.scratch / ("weight.npy" if "Weighted" in name else "label.npy")
        trials["new seed"] = lambda: operate(next(seeds))
        trials["np.load"] = partial(in_new_process, query_probes.load_column, column)
    samples = interleave(trials, plan.rounds(5), seconds=10) | {"cold": [cold]}
    seconds = {title: [one[0] for one in turns] for title, turns in samples.items()}
    if samples.pop("np.load", None):
        for title in ("warm", "new seed"):
            shown = {key: seconds[key] for key in (title, "np.load", "cold")}
            yield Result(workload, f"{name}, first batch, {title}", "s", shown, ["np.load"], at_most=goal)
    else:
        yield Result(workload, f"{name}, time", "s", seconds)
    for at, figure in enumerate(["private memory held", "peak memory"], 1):
        shown = {title: [one[at] for one in turns] for title, turns in samples.items()}
        yield Result(workload, f"{name}, {figure}", "bytes a row", shown)


def _filter(plan: Plan, folder: Path, columns: dict[str, np.ndarray]) -> Iterator[Result]:
    """Both find the numbers of the matching rows. DuckDB's count of them is less work, and is shown too."""
    import duckdb
    import pyarrow as pa
    from pyarrow import parquet

    database, dataset = duckdb.connect(config={"autoinstall_known_extensions": False}), rf.open(folder)
    database.execute("LOAD parquet; SET parquet_metadata_cache = true")
    expected = np.flatnonzero((columns["label"] < 700) & (columns["weight"] < np.float32(0.7143)))
    cache.clear()
    cold = _milliseconds(lambda: dataset.where(HALF))
    ways: dict[str, Callable[[], object]] = {"`where`": lambda: dataset.where(HALF)}
    found = [dataset.where(HALF).row_ids()]
    counts = {}
    for codec in ("none", "snappy"):
        file = plan.scratch / f"{codec}.parquet"
        parquet.write_table(pa.table(columns), file, 122_880, use_dictionary=["label"], compression=codec)
        database.read_parquet(str(file), file_row_number=True).create_view(f"with_{codec}")
        rest = f"FROM with_{codec} WHERE {HALF}"
        numbers = partial(database.sql, f"SELECT file_row_number {rest}")
        ways[f"DuckDB, {codec}, to Arrow"] = lambda numbers=numbers: numbers().to_arrow_table()
        ways[f"DuckDB, {codec}, to NumPy"] = lambda numbers=numbers: numbers().fetchnumpy()
        count = partial(database.sql, f"SELECT count(*) {rest}")
        counts[f"DuckDB, {codec}, count"] = lambda count=count: count().fetchall()
        found.append(numbers().fetchnumpy()["file_row_number"])
    if not all(np.array_equal(rows, expected) for rows in found):
        raise Failure("a filter found the wrong rows")
    samples = interleave({title: partial(_milliseconds, way) for title, way in (ways | counts).items()}, plan.rounds(9))
    for figure, rivals, goal in (("row numbers", list(ways)[1:], 2), ("count", list(counts), None)):
        shown = {title: samples[title] for title in ("`where`", *rivals)} | {"`where`, empty cache": [cold]}
        yield Result(f"{len(dataset):,} rows", f"filter, against DuckDB's {figure}", "ms", shown, rivals, at_most=goal)


def _milliseconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    kept = call()  # noqa: F841 - freeing it is not timed
    return 1000 * (time.perf_counter() - start)
