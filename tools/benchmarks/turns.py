"""One contender's turns at one workload. Each gives rows a second, and each read is checked."""

import contextlib
import gc
import itertools
import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import disk
from benchmarks.checking import check_batch, check_record
from benchmarks.contenders.base import Contender, Reader
from benchmarks.timing import rate
from benchmarks.workloads import BATCH, Workload, decode

_COLD_BATCHES = 4


class Turns:
    def __init__(self, kind: type[Contender], folder: Path, workload: Workload, seconds: float) -> None:
        self._contender, self._folder, self._workload, self._seconds = kind(folder, workload), folder, workload, seconds
        self._held = contextlib.ExitStack()
        self._warm: dict[str, tuple[Reader, Iterator[int], Iterator[Any]]] = {}

    def rehearse(self) -> None:
        """Imports, and the first touch of each record after the fork, are kept off the clock."""
        for record in self._workload.records:
            list(record.values())
        self._clear()
        self._contender.write(self._workload.records[:50])

    def write(self) -> float:
        return self._write(self._contender.write, self._workload.records)

    def write_batch(self) -> float:
        return self._write(self._contender.write_batch, self._contender.columns())

    def cold(self, setup: str, seed: int) -> float:
        batches = self._workload.shuffled_batches(seed)[:_COLD_BATCHES]
        gc.collect()  # the last turn's mappings
        with contextlib.ExitStack() as held:
            take = self._open(held, setup, batches).take
            disk.evict(self._folder)  # only now, as opening may read every page: Hugging Face's does
            start = time.perf_counter()
            for rows in batches[:-1]:
                take(rows)
            last = take(batches[-1])
            seconds = time.perf_counter() - start
            self._check(check_batch, batches[-1], last)
        return len(batches) * BATCH / seconds

    def warm_up(self, setup: str) -> None:
        """Into the page cache, and then into the reader's own caches and mappings by one epoch, time permitting."""
        disk.warm(self._folder)
        batches = self._workload.shuffled_batches(0)
        reader, upcoming = self._open(self._held, setup, batches), itertools.cycle(batches)
        self._warm[setup] = reader, itertools.cycle(np.concatenate(batches).tolist()), upcoming
        for row in (0, len(self._workload) - 1):
            self._check(check_record, row, reader.get(row))
        deadline = time.perf_counter() + 4 * self._seconds
        for rows in itertools.islice(upcoming, len(batches)):
            reader.take(rows)
            if time.perf_counter() > deadline:
                break

    def get(self, setup: str) -> float:
        reader, upcoming, _ = self._warm[setup]
        calls = rate(reader.get, upcoming, self._seconds)
        for row in itertools.islice(upcoming, 8):
            self._check(check_record, row, reader.get(row))
        return calls

    def take(self, setup: str) -> float:
        reader, _, upcoming = self._warm[setup]
        latest: list[Any] = []

        def take(rows: Any) -> None:
            latest.clear()
            latest.extend((rows, reader.take(rows)))

        calls = rate(take, upcoming, self._seconds)
        self._check(check_batch, *latest)
        return calls * BATCH

    def close(self) -> None:
        self._warm.clear()
        self._held.close()

    def _clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(parents=True)
        os.sync()

    def _write(self, write: Any, data: Any) -> float:
        self._clear()
        start = time.perf_counter()
        write(data)
        disk.sync(self._folder)
        return len(self._workload) / (time.perf_counter() - start)

    def _open(self, held: contextlib.ExitStack, setup: str, batches: list[Any]) -> Reader:
        reader = self._contender.open(held, setup, batches)
        if self._contender.decodes_images or not self._workload.images:
            return reader
        (name,) = self._workload.images
        return Reader(
            lambda row: (record := reader.get(row)) | {name: decode(record[name])},
            lambda rows: (batch := reader.take(rows)) | {name: list(map(decode, batch[name]))},
        )

    def _check(self, check: Any, rows: Any, got: Any) -> None:
        if self._contender.keeps_values:
            check(self._workload, rows, got)
