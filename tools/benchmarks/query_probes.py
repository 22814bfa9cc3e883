"""Queries and samplers, each in a new process, which shows its memory and what the machine's cache saves it."""

import gc
import json
import resource
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import recordfmt as rf
from benchmarks import Failure, query_data
from benchmarks.probes import memory
from benchmarks.timing import interleave
from recordfmt import samplers

_BATCH = 256
HALF = "label < 700 AND weight < 0.7143"
Operation = Callable[[Path, int], object]  # takes a dataset's folder and a seed, and returns what a rank would keep


def _view(make: Callable[[rf.Dataset], Any]) -> Operation:
    def operation(path: Path, seed: int) -> object:
        made = make(rf.open(path, mmap=False))
        for view in made if isinstance(made, list) else [made]:
            if isinstance(view, rf.Dataset):
                view.take([0, len(view) // 2, len(view) - 1])
        return made

    return operation


def _first_batch(sampler: Callable[[], samplers.Sampler], copies: int = 1) -> Operation:
    def operation(path: Path, seed: int) -> object:
        data = [rf.open(path, mmap=False) for _ in range(copies)]
        batches = iter(rf.Loader(data if copies > 1 else data[0], _BATCH, sampler=sampler(), seed=seed))
        if len(next(batches)["label"]) != _BATCH:
            raise Failure("a first batch has the wrong size")
        return batches

    return operation


VIEWS = {
    "`where`, half of the rows": _view(lambda ds: ds.where(HALF)),
    "`where`, computed": _view(lambda ds: ds.where("label % 2 = 0")),
    "`counts`": _view(lambda ds: ds.counts("label")),
    "`counts` of a shuffled half": _view(lambda ds: ds.where(HALF).shuffle(0).counts("label")),
    "`lengths`": _view(lambda ds: ds.lengths("tokens")),
    "`split(by=)`": _view(lambda ds: list(ds.split([0.9, 0.1], by="user"))),
    "`windows(by=)`": _view(lambda ds: ds.select("label").windows(4, by="user")),
    "`sort`": _view(lambda ds: ds.sort("weight")),
    "`pack`": _view(lambda ds: ds.shuffle(0).pack("tokens", 2048)),
}
SAMPLERS = {
    "`Weighted`": _first_batch(lambda: samplers.Weighted("weight")),
    "`Weighted`, no replacement": _first_batch(lambda: samplers.Weighted("weight", replacement=False)),
    "`Balanced`": _first_batch(lambda: samplers.Balanced("label")),
    "`PK`": _first_batch(lambda: samplers.PK("label", p=32, k=8)),
    "`Buckets`": _first_batch(lambda: samplers.Buckets("tokens")),
    "`Balanced`, lazy": _first_batch(lambda: samplers.Balanced("label", lazy=True)),
    "`PK`, lazy": _first_batch(lambda: samplers.PK("label", p=32, k=8, lazy=True)),
    "`Buckets`, lazy": _first_batch(lambda: samplers.Buckets("tokens", lazy=True)),
    "`Random`": _first_batch(samplers.Random),
    "`Blocks`": _first_batch(samplers.Blocks),
    "`Mix` by tokens": _first_batch(lambda: samplers.Mix([1, 2], by="tokens"), copies=2),
}


def operate(name: str, path: str, rehearsal: str, seed: int) -> tuple[float, float, float]:
    """Seconds from nothing open. Then bytes a row: held privately, and at the peak, with mapped pages.

    Operations read their few records with `mmap=False`, as the pages that a map of a shard touches would count too.
    """
    operation = (VIEWS | SAMPLERS)[name]
    operation(Path(rehearsal), seed)  # for the imports
    gc.collect()
    Path("/proc/self/clear_refs").write_text("5")  # which resets the peak
    private, resident, start = memory("RssAnon"), memory("VmRSS"), time.perf_counter()
    kept = operation(Path(path), seed)  # noqa: F841
    seconds, per_row = time.perf_counter() - start, 1e6 / len(rf.open(path))
    return seconds, max(memory("RssAnon") - private, 0) * per_row, (memory("VmHWM") - resident) * per_row


def load_column(path: str) -> tuple[float]:
    """Seconds for NumPy's best of three. A virtual machine can take several times as long to hand out fresh pages."""
    return (min(timeit.repeat(lambda: np.load(path), number=1, repeat=3)),)


def look_up(paths: dict[str, str], field: str, rows: int, count: int, rounds: int) -> dict[str, dict[str, list[float]]]:
    """Milliseconds to find one row by its key and read it, with 1,024 descriptors. A path is Lance's if its title is.

    It gives those of the first look-up, the mean of the next `count`, and the mean in each round once all is warm.
    """
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    rng = np.random.default_rng(0)

    def turn(find: Callable[[Any], int], count: int) -> float:
        wanted = rng.integers(0, rows, count)
        keys = np.array(query_data.keyed(wanted)[field]).tolist()
        start = time.perf_counter()
        found = list(map(find, keys))
        seconds = time.perf_counter() - start
        if found != wanted.tolist():
            raise Failure("a look-up found the wrong row")
        return 1000 * seconds / count

    finders = {title: _finder(title, path, field) for title, path in paths.items()}
    first, early = ({title: [turn(find, size)] for title, find in finders.items()} for size in (1, count))
    for title, find in finders.items():
        if title == "Lance":
            find.args[0].prewarm_index(f"{field}_idx")
        turn(find, count if title == "Lance" else 40 * count)  # so that nearly every shard has been touched
    warm = interleave({title: partial(turn, find, count) for title, find in finders.items()}, rounds)
    return {"first": first, "early": early, "warm": warm}


def _finder(title: str, path: str, field: str) -> partial[int]:
    if title == "Lance":
        import lance

        return partial(lambda ds, key: ds.to_table(filter=f"{field} = {key!r}")["id"][0].as_py(), lance.dataset(path))
    method = "lookup" if "lookup" in title else "where"
    return partial(lambda ds, key: int(getattr(ds, method)(**{field: key})[0]["id"]), rf.open(path))


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
