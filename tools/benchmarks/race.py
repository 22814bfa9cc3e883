"""Contenders at one workload, each in its own process, taking turns."""

import shutil
import statistics
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Self

from benchmarks import disk
from benchmarks.contenders import CONTENDERS, PEERS
from benchmarks.plan import Plan
from benchmarks.timing import interleave
from benchmarks.turns import Turns
from benchmarks.worker import Worker
from benchmarks.workloads import Workload

Samples = dict[str, list[float]]


class Race:
    def __init__(self, plan: Plan, workload: Workload, names: Iterable[str]) -> None:
        self._plan, self._folder = plan, plan.scratch / workload.name
        self._workers = {
            name: Worker(name, partial(Turns, CONTENDERS[name], self._folder / name, workload, plan.seconds))
            for name in names
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        for worker in self._workers.values():
            if failure is None:
                worker.call("close")
            worker.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def rehearse(self) -> None:
        with ThreadPoolExecutor(2) as pool:  # mostly imports, and not timed
            list(pool.map(lambda worker: worker.call("rehearse"), self._workers.values()))

    def write(self, methods: dict[str, str], rounds: int) -> Samples:
        trials = {name: partial(self._workers[name].call, method) for name, method in methods.items()}
        return interleave(trials, rounds, [name for name in trials if name in PEERS])

    def sizes(self) -> Samples:
        return {name: [disk.size(self._folder / name) / 1e6] for name in self._workers}

    def cold(self, rounds: int) -> Samples:
        def turn(name: str, setup: str, seeds: Iterator[int]) -> float:
            return self._workers[name].call("cold", setup, next(seeds))

        entries = [(name, setup) for name in self._workers for setup in CONTENDERS[name].cold_setups]
        return _best_setups({entry: partial(turn, *entry, iter(range(rounds))) for entry in entries}, rounds)

    def warm_up(self) -> None:
        for name, setup in self._warm_entries():
            self._workers[name].call("warm_up", setup)

    def warm(self, method: str, rounds: int) -> Samples:
        trials = {
            (name, setup): partial(self._workers[name].call, method, setup) for name, setup in self._warm_entries()
        }
        return _best_setups(trials, rounds)

    def _warm_entries(self) -> list[tuple[str, str]]:
        return [(name, setup) for name in self._workers for setup in CONTENDERS[name].warm_setups]


def _best_setups(trials: dict[tuple[str, str], partial[float]], rounds: int) -> Samples:
    """A contender with several set-ups is credited with the fastest."""
    samples = interleave(trials, rounds, [entry for entry in trials if entry[0] in PEERS], chances=2)
    return {
        name: max((rates for entry, rates in samples.items() if entry[0] == name), key=statistics.median)
        for name, _ in samples
    }
