"""Fetching for reads whose rows are known in advance."""

import collections
import itertools
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import numpy as np

from recordfmt.dataset.dataset import Dataset
from recordfmt.dataset.remote.ranges import LONGEST, NEAR, cut_runs
from recordfmt.dataset.remote.source import Fetched
from recordfmt.dataset.remote.stored import RemoteStored
from recordfmt.dataset.remote.supply import Key, Promise, Supply
from recordfmt.format.record import Record
from recordfmt.kernel.contract import Integers
from recordfmt.runtime.executor import new_pool

T = TypeVar("T")
_GROUPS = 32  # that fill the budget
_LEAST_ROW_BYTES = 1024  # Python's objects for a row take a good part of it
_LEAST_READ_BYTES = 16 << 10  # so that planning for tiny batches ends soon
_FIRST_SHARE = 4  # the first read fetches at most this many times its own rows
_FETCHES_AT_ONCE = 8
_ITERATION_BYTES = 64 << 20


@dataclass
class _Need:
    """The rows that one read takes from one reader, and that nobody is fetching yet."""

    reader: RemoteStored
    key: Key
    rows: Integers
    promises: list[Promise]


@dataclass
class _Group(Generic[T]):
    """Consecutive reads, whose fetching begins together."""

    reads: list[tuple[T, list[Promise]]] = field(default_factory=list)
    needs: list[_Need] = field(default_factory=list)
    size: int = 0


def look_ahead(
    dataset: Dataset, reads: Iterable[T], rows_of: Callable[[T], Integers], budget: int
) -> Generator[tuple[T, Supply], None, None]:
    """Each read with what it needs. The next `budget` bytes are in view, and the nearer half is being fetched."""
    groups, pools, process = _grouped(dataset, reads, rows_of, budget // _GROUPS), _Pools(), os.getpid()
    view, is_done = collections.deque(itertools.islice(groups, 1)), False
    try:
        if view:  # the first read has the line to itself
            _fill(view, groups, min(_FIRST_SHARE * view[0].size, budget))
            _begin_group(view[0], view, pools, is_urgent=True)
        while view:
            yield from ((read, Supply(promises)) for read, promises in _drained(view.popleft().reads))
            _fill(view, groups, budget)
            for group in _nearer_half(view, budget) if os.getpid() == process else ():
                _begin_group(group, view, pools, is_urgent=False)
        is_done = True
    finally:
        if os.getpid() == process:
            pools.close(is_done)


def records(dataset: Dataset) -> Iterator[Record]:
    count = min(max((1 << 20) // dataset._source.row_bytes, 1), 1024)
    pieces = (np.arange(start, min(start + count, len(dataset))) for start in range(0, len(dataset), count))
    for rows, supply in look_ahead(dataset, pieces, lambda rows: rows, _ITERATION_BYTES):
        for row in rows.tolist():
            with supply.offered():
                record = dataset._record(row)
            yield record


def _drained(items: list[T]) -> Iterator[T]:
    items.reverse()
    while items:
        yield items.pop()


def _grouped(dataset: Dataset, reads: Iterable[T], rows_of: Callable[[T], Integers], size: int) -> Iterator[_Group[T]]:
    group = _Group[T]()
    for number, read in enumerate(reads):
        promises: list[Promise] = []
        group.reads.append((read, promises))
        cost = 0
        for reader, rows in dataset._reads(rows_of(read)):
            if isinstance(reader, RemoteStored):
                cost += len(rows) * max(reader._source.row_bytes, _LEAST_ROW_BYTES)
                group.needs.append(_Need(reader, reader._key, rows, promises))
        group.size += max(cost, _LEAST_READ_BYTES)
        if group.size >= size or not number:
            yield group
            group = _Group[T]()
    if group.reads:
        yield group


def _fill(view: "collections.deque[_Group[T]]", groups: Iterator[_Group[T]], budget: int) -> None:
    size = sum(group.size for group in view)
    while (size < budget or len(view) < 2) and (group := next(groups, None)):
        view.append(group)
        size += group.size


def _nearer_half(view: Iterable[_Group[T]], budget: int) -> Iterator[_Group[T]]:
    size = 0
    for number, group in enumerate(view):
        size += group.size
        if number < 2 or size <= budget // 2:
            yield group


def _begin_group(group: _Group[T], view: Iterable[_Group[T]], pools: "_Pools", is_urgent: bool) -> None:
    readers: dict[Key, RemoteStored] = {need.key: need.reader for need in group.needs if len(need.rows)}
    for key, reader in readers.items():
        in_view = [need for one in view for need in one.needs if len(need.rows) and need.key == key]
        due = np.concatenate([need.rows for need in group.needs if need.key == key])
        _begin(reader, due, in_view, pools, is_urgent)
    group.needs = []


def _begin(reader: RemoteStored, due: Integers, in_view: list[_Need], pools: "_Pools", is_urgent: bool) -> None:
    """Fetch the rows that are due, and with them any in view that the same requests can bring."""
    everything, row_bytes = np.concatenate([need.rows for need in in_view]), reader._source.row_bytes
    rows, places = np.unique(everything, return_inverse=True)
    is_apart = cut_runs(np.diff(rows) > 1 + NEAR // row_bytes, rows, 1 + LONGEST // row_bytes)
    runs, is_due = np.concatenate([[0], np.cumsum(is_apart)]), np.isin(rows, due)
    due_counts, counts = np.bincount(runs, is_due), np.bincount(runs)
    # Training waits for an urgent read, so that takes other rows along only where it saves many requests.
    is_worth_it = (due_counts >= _FIRST_SHARE) & (_FIRST_SHARE * due_counts >= counts) if is_urgent else due_counts > 0
    is_chosen = is_due | is_worth_it[runs]
    future, is_taken = pools.fetch(reader, rows[is_chosen]), is_chosen[places]
    for need, own in zip(in_view, np.split(is_taken, np.cumsum([len(need.rows) for need in in_view])), strict=False):
        if own.any():
            need.promises.append((need.key, need.rows[own].tolist(), future))
            need.rows = need.rows[~own]


class _Pools:
    """Rows are located one fetch after the other, so that no two ask for the same offsets."""

    def __init__(self) -> None:
        self._requests, self._locating = new_pool("ahead"), new_pool("ahead", 1)
        self._fetching = new_pool("ahead", _FETCHES_AT_ONCE)

    def fetch(self, reader: RemoteStored, rows: Integers) -> "Future[Fetched]":
        source, requests = reader._source, self._requests
        located: Any = self._locating.submit(source.locate, rows, ahead=requests)
        return self._fetching.submit(lambda: source.fetch(located.result(), reader._key[1], ahead=requests))

    def close(self, is_done: bool) -> None:
        """When all reads are handed out, some are still being fetched; the threads then end with their pools."""
        for pool in () if is_done else (self._requests, self._locating, self._fetching):
            pool.shutdown(wait=False, cancel_futures=True)
