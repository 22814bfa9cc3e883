"""One format's turns at editing a workload, and at reading it afterwards. Each result is checked off the clock."""

import itertools
import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks import Failure, disk
from benchmarks.checking import check_batch, check_record
from benchmarks.contenders.editors import Columns, Editor, Ids
from benchmarks.timing import rate
from benchmarks.workloads import BATCH, Record, Workload

ORIGINAL = "original"
UPDATED_ROWS, _DELETED_SHARE, _SMALL_EDIT_ROWS = 20, 0.01, 3
_NEW_LABEL = 5000  # above every workload's labels


class Cost(NamedTuple):
    seconds: float
    bytes: int


class Expected:
    """What a dataset should hold: the ids of its rows, and by id the fields that edits touch."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.live = np.arange(len(workload))
        self.numbers = {"label": workload.columns["label"].copy()}

    def check_dataset(self, editor: Editor, dataset: Any) -> None:
        """Check the ids, the labels and the logits of all rows, and every field of one batch."""
        ids = editor.ids(dataset)
        if not np.array_equal(np.sort(ids), self.live):
            raise Failure(f"{self.workload.name} has the wrong rows after an edit")
        for name in self.numbers:
            self._check_numbers(ids, name, editor.numbers(dataset, name))
        # The batch has the updated rows first, as a format may have copied their other fields.
        unchanged = self.numbers["label"][ids] == self.workload.columns["label"][ids]
        rows = np.lexsort([np.random.default_rng(0).random(len(ids)), unchanged])[:BATCH]
        self.check_batch(ids[rows], editor.batch_reader(dataset)(rows))

    def check_batch(self, ids: Ids, batch: Columns) -> None:
        for name in self.numbers:
            self._check_numbers(ids, name, batch.get(name))
        check_batch(self.workload, ids, batch | {"label": self.workload.columns["label"][ids]})

    def check_record(self, row_id: int, record: Record) -> None:
        for name, column in self.numbers.items():
            if record.get(name) != column[row_id]:
                raise Failure(f"{self.workload.name} has a wrong {name!r} after an edit")
        check_record(self.workload, row_id, record | {"label": self.workload.columns["label"][row_id]})

    def _check_numbers(self, ids: Ids, name: str, got: Any) -> None:
        expected = self.numbers[name][ids]
        if not np.array_equal(got, expected) or got.dtype != expected.dtype:
            raise Failure(f"{self.workload.name} has a wrong {name!r} after an edit")


class _Reading(NamedTuple):
    dataset: Any
    ids: Ids
    batches: Iterator[Ids]
    rows: Iterator[int]


class EditTurns:
    """Datasets are known by name, and each has a folder of that name. `ORIGINAL` is the workload, unedited."""

    def __init__(self, kind: type[Editor], folder: Path, workload: Workload, seconds: float) -> None:
        self._editor, self._folder, self._workload, self._seconds = kind(workload), folder, workload, seconds
        self._expected = {ORIGINAL: Expected(workload)}
        self._readings: dict[str, _Reading] = {}
        folder.mkdir(parents=True)
        self._editor.write(folder / ORIGINAL)
        disk.sync(folder)

    def ways(self, kind: str) -> list[str]:
        return list(self._editor.ways[kind])

    def edit(self, kind: str, way: str, dtype: str, seed: int) -> Cost:
        """Edit a fresh copy, timed from the open dataset to a durable new version. `dtype` is that of added logits."""
        folder, expected = self._copy("trial")
        rng, dataset = np.random.default_rng(seed), self._editor.open(folder)
        count = UPDATED_ROWS if kind == "update" else round(len(self._workload) * _DELETED_SHARE)
        if kind == "add":
            arguments = self._plan_add(expected, logits(self._workload, dtype))
        else:
            arguments = self._plan(kind, expected, rng.choice(len(self._workload), count, replace=False))
        before = disk.listing(folder)
        seconds, _ = _timed(self._editor.ways[kind][way], dataset, *arguments)
        after = disk.listing(folder)
        if not self._editor.syncs:  # finding out what to sync is not counted against it
            new = after.keys() - before.keys()
            files = {path for path in new if path.is_file()}
            seconds += _timed(disk.sync_each, [*files, *{path.parent for path in new}])[0]
        expected.check_dataset(self._editor, self._editor.open(folder))
        shutil.rmtree(folder)
        return Cost(seconds, disk.bytes_written(before, after))

    def make_with_three_edits(self, name: str) -> None:
        """Add float32 logits to a copy, update it and delete from it, each as the timed edit does."""
        ids = np.random.default_rng(0).permutation(len(self._workload))
        deleted = round(len(ids) * _DELETED_SHARE)
        folder, expected = self._copy(name)
        arguments = self._plan_add(expected, logits(self._workload, "float32"))
        self._usual_way("add")(self._editor.open(folder), *arguments)
        self._edit_rows(name, [("update", ids[:UPDATED_ROWS]), ("delete", ids[-deleted:])])

    def make_with_small_edits(self, name: str, count: int) -> float:
        """Update and delete a few rows of a copy in turn, no row twice. Return an edit's mean time in seconds."""
        ids = np.random.default_rng(0).choice(len(self._workload), (count, _SMALL_EDIT_ROWS), replace=False)
        self._copy(name)
        return _timed(self._edit_rows, name, list(zip(itertools.cycle(["update", "delete"]), ids)))[0] / count

    def make_unedited(self, name: str, workload: Workload) -> None:
        """Write another workload, to compare with."""
        type(self._editor)(workload).write(self._folder / name)
        self._expected[name] = Expected(workload)

    def warm_up(self, name: str) -> None:
        """Check a dataset, bring it into the page cache, and read one epoch, time permitting."""
        folder = self._folder / name
        disk.sync(folder)
        disk.warm(folder)
        dataset = self._editor.open(folder)
        self._expected[name].check_dataset(self._editor, dataset)
        ids = self._editor.ids(dataset)
        order = np.random.default_rng(0).permutation(len(ids))
        batches = list(order[len(order) % BATCH :].reshape(-1, BATCH))
        self._readings[name] = _Reading(dataset, ids, itertools.cycle(batches), itertools.cycle(order.tolist()))
        take, deadline = self._editor.batch_reader(dataset), time.perf_counter() + 4 * self._seconds
        for rows in batches:
            take(rows)
            if time.perf_counter() > deadline:
                break

    def take(self, name: str) -> float:
        """Return rows a second in shuffled batches."""
        dataset, ids, batches, _ = self._readings[name]
        take = self._editor.batch_reader(dataset)
        calls, rows = rate(take, batches, self._seconds), next(batches)
        self._expected[name].check_batch(ids[rows], take(rows))
        return calls * BATCH

    def get(self, name: str) -> float:
        """Return rows a second by `ds[i]`, which only recordfmt has."""
        dataset, ids, _, upcoming = self._readings[name]
        calls = rate(dataset.__getitem__, upcoming, self._seconds)
        for row in itertools.islice(upcoming, 8):
            self._expected[name].check_record(ids[row], dataset[row])
        return calls

    def open(self, name: str) -> float:
        """Return the milliseconds that opening takes."""
        return self._milliseconds(lambda: self._editor.open(self._folder / name))

    def first_batch(self, name: str) -> float:
        """Return the milliseconds that it takes to open a dataset and read a shuffled batch."""
        _, ids, batches, _ = self._readings[name]
        rows = next(batches)

        def open_and_read() -> tuple[Any, Columns]:
            dataset = self._editor.open(self._folder / name)
            return dataset, self._editor.batch_reader(dataset)(rows)

        self._expected[name].check_batch(ids[rows], open_and_read()[1])
        return self._milliseconds(open_and_read)

    def _milliseconds(self, call: Callable[[], Any]) -> float:
        """Return the median over one turn. Dropping a result, which may close a dataset, is not timed."""
        deadline, samples = time.perf_counter() + self._seconds, [_timed(call)[0]]
        while time.perf_counter() < deadline:
            samples.append(_timed(call)[0])
        return 1000 * statistics.median(samples)

    def _copy(self, name: str) -> tuple[Path, Expected]:
        disk.clone(self._folder / ORIGINAL, self._folder / name)
        self._expected[name] = Expected(self._workload)
        return self._folder / name, self._expected[name]

    def _usual_way(self, kind: str) -> Callable[..., Any]:
        return next(iter(self._editor.ways[kind].values()))

    def _edit_rows(self, name: str, edits: list[tuple[str, Ids]]) -> None:
        dataset = self._editor.open(self._folder / name)
        for kind, ids in edits:
            dataset = self._usual_way(kind)(dataset, *self._plan(kind, self._expected[name], ids))

    def _plan(self, kind: str, expected: Expected, ids: Ids) -> tuple[Any, ...]:
        """Enter a delete or an update in `expected`, and return the edit's arguments."""
        addresses = self._editor.addresses(expected.live, np.sort(ids))
        if kind == "delete":
            expected.live = np.delete(expected.live, np.searchsorted(expected.live, ids))
            return (addresses,)
        label = _NEW_LABEL + int(ids[0])
        expected.numbers["label"][ids] = label
        return addresses, label

    def _plan_add(self, expected: Expected, values: NDArray[Any]) -> tuple[Any, ...]:
        expected.numbers["logit"] = values
        return (values.copy(),)


def logits(workload: Workload, dtype: str) -> NDArray[Any]:
    """Return a random number for each row, the same each time."""
    return np.random.default_rng(1).random(len(workload), np.dtype(dtype))


def _timed(call: Callable[..., Any], *arguments: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call(*arguments)
    return time.perf_counter() - start, result
