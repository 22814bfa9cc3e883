"""Interleaved rounds, so that a noisy moment falls on every contender alike."""

import itertools
import statistics
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

Key = TypeVar("Key")
_FAR_BEHIND = 2
_FEWEST_ROUNDS, _SECONDS = 3, 25


def rate(call: Callable[[Any], object], arguments: Iterator[Any], seconds: float) -> float:
    """Calls a second over one turn. The clock is read between groups of calls, and each result is dropped at once."""
    start, done = time.perf_counter(), 0
    while True:
        group = done // 8 + 1
        deque(map(call, itertools.islice(arguments, group)), maxlen=0)
        done += group
        if (spent := time.perf_counter() - start) > seconds:
            return done / spent


def interleave(
    trials: Mapping[Key, Callable[[], Any]],
    rounds: int,
    rivals: Collection[Key] = (),
    chances: int = 1,
    seconds: float = _SECONDS,
) -> dict[Key, list[Any]]:
    """Each round gives every trial a turn, and starts one trial later than the last. Long trials get fewer rounds.

    Trials in `rivals` give rates. After `chances` rounds, one whose best is far behind the leader's median stops.
    """
    samples: dict[Key, list[Any]] = {key: [] for key in trials}
    running, deadline = list(trials), time.monotonic() + seconds
    for done in range(1, rounds + 1):
        for key in running:
            samples[key].append(trials[key]())
        if done >= _FEWEST_ROUNDS and time.monotonic() > deadline:
            break
        running = running[1:] + running[:1]
        if rivals and done >= chances:
            lead = max(statistics.median(samples[key]) for key in rivals)
            running = [key for key in running if key not in rivals or max(samples[key]) * _FAR_BEHIND > lead]
    return samples
