"""Gather rows that are parsed one by one into runs, which cost far less than single rows to send to a worker."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from recordfmt.convert.source import BadInput, Batch, Columns, Item, Record

Raw = TypeVar("Raw")

_TASK_BYTES = 1 << 18  # enough to be worth a message to a worker
_BATCH_BYTES = 1 << 16  # the records of a larger batch live long enough to keep the garbage collector busy
_BYTES_PER_ROW = 200  # for its place, and for the objects that it becomes
_LEAST_ROWS_IN_A_BATCH = 32  # a column has a cost of its own, which fewer do not repay


@dataclass
class Run(Generic[Raw]):
    """Consecutive rows that have not been parsed yet, and the place of each. Plain types are the quickest to pickle."""

    places: list[str]
    rows: list[Raw]

    def __str__(self) -> str:
        return self.places[0]


def in_runs(rows: Iterable[tuple[str, Raw]], size: Callable[[Raw], int]) -> Iterator[Run[Raw]]:
    """Yield rows, each given with its place, as tasks for `map_in_processes`. `size` estimates a row's bytes."""
    return _runs(rows, size, _TASK_BYTES)


def _runs(rows: Iterable[tuple[str, Raw]], size: Callable[[Raw], int], run_bytes: int) -> Iterator[Run[Raw]]:
    run: Run[Raw] = Run([], [])
    total = 0
    try:
        for place, row in rows:
            run.places.append(place)
            run.rows.append(row)
            total += size(row) + _BYTES_PER_ROW
            if total >= run_bytes:
                yield run
                run, total = Run([], []), 0
    except BadInput:
        if run.rows:  # a bad row before the fault is to be reported first
            yield run
        raise
    if run.rows:
        yield run


def in_batches(
    rows: Iterable[tuple[str, Raw]], size: Callable[[Raw], int], load: Callable[[Raw], Record]
) -> Iterator[Item | Batch]:
    """Yield rows as `in_runs` does, but as batches. `load` turns a row into a record with all fields."""
    for run in _runs(rows, size, _BATCH_BYTES):
        if len(run.rows) < _LEAST_ROWS_IN_A_BATCH:
            yield from _items(load, run)
        else:
            yield Batch(str(run), len(run.rows), partial(_load_columns, load, run), partial(_items, load, run))


def _load_columns(load: Callable[[Raw], Record], run: Run[Raw]) -> Columns:
    records = list(map(load, run.rows))
    return {name: [record[name] for record in records] for name in records[0]}


def _items(load: Callable[[Raw], Record], run: Run[Raw]) -> Iterator[Item]:
    return (Item(place, partial(load, row)) for place, row in zip(run.places, run.rows, strict=True))
