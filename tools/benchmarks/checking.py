"""That a contender returned the workload's values, and in a usable form."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from benchmarks import Failure
from benchmarks.workloads import Record, Workload


def check_record(workload: Workload, row: int, record: Record) -> None:
    for name, expected in workload.expected[row].items():
        if not _same(expected, record[name]):
            raise Failure(f"row {row} of {workload.name} came back with a wrong {name!r}: {record[name]!r:.200}")


def check_batch(workload: Workload, rows: Sequence[int], batch: dict[str, Any]) -> None:
    columns = {}
    for field in workload.fields:
        column = batch[field.name]
        if isinstance(column, tuple):
            values, offsets = column
            column = [values[start:end] for start, end in itertools.pairwise(offsets)]
        if len(column) != len(rows) or (field.form in ("scalar", "fixed") and not isinstance(column, np.ndarray)):
            raise Failure(f"{field.name!r} of {workload.name} is no column of {len(rows)} rows: {column!r:.200}")
        columns[field.name] = column
    for at, row in enumerate(rows):
        check_record(workload, row, {name: column[at] for name, column in columns.items()})


def _same(expected: Any, got: Any) -> bool:
    if isinstance(expected, np.ndarray):
        return isinstance(got, np.ndarray) and got.dtype == expected.dtype and np.array_equal(got, expected)
    if isinstance(got, memoryview):  # it must be of a copy, and not of a file that has yet to be read
        return isinstance(got.obj, bytes) and got.tobytes() == expected
    return bool(np.ndim(got) == 0 and got == expected)
