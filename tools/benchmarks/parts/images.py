"""Decoding JPEGs to batches, against other loaders on the CPU."""

import contextlib
import statistics
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from benchmarks import Failure, workloads
from benchmarks.contenders import image_loaders
from benchmarks.contenders.image_loaders import CROPPERS, OURS, PILLOW, WHOLE_DECODERS, Pass, Photos
from benchmarks.plan import Plan
from benchmarks.results import Result
from benchmarks.timing import interleave
from benchmarks.worker import Worker

AGAINST_PILLOW, AGAINST_FASTEST = "crops, against Pillow", "crops, against the fastest loader"
HEADLINES = {AGAINST_PILLOW: "Against Pillow", AGAINST_FASTEST: "Against the fastest"}
_PILLOW_GOALS = {"small": 2, "large": 3}
_LEAST_PSNR = 25  # below which a contender has not made the right crop at all
_UNIT = "images/CPU-s"


class Turns:
    """One contender's passes over some photos."""

    def __init__(self, make: Callable[[Photos], Pass], photos: Photos) -> None:
        self._pass, self._count = make(photos), len(photos.files)

    def psnr(self, expected: list[Any]) -> float:
        """Make a pass, and return the mean PSNR of its first images. An exact one counts as 60 dB."""
        got, count = [], 0
        for batch in self._pass():
            count += len(batch)
            got += [np.array(batch[at]) for at in range(len(batch))] if len(got) < len(expected) else []
        if count != self._count or any(one.shape != other.shape for one, other in zip(got, expected, strict=False)):
            raise Failure("the batches have the wrong shapes")
        errors = [np.mean((one.astype(float) - other) ** 2) for one, other in zip(got, expected, strict=False)]
        return statistics.mean(min(10 * np.log10(255**2 / max(error, 1e-9)), 60) for error in errors)

    def rate(self, clock: Callable[[], float]) -> float:
        start = clock()
        deque(self._pass(), maxlen=0)
        return self._count / (clock() - start)


def run(plan: Plan) -> Iterator[Result]:
    for name, make_files in (("small", workloads.small_photos), ("large", workloads.large_photos)):
        photos = Photos.write(plan.scratch / name, make_files(64 if plan.quick else 256))
        crops = list(map(image_loaders.pillow_crop, photos.files[:64], photos.boxes))
        rates, closeness = race(plan, photos, CROPPERS, crops, time.process_time)
        others = [peer for peer in CROPPERS if peer != OURS]
        pair = {peer: rates[peer] for peer in (OURS, PILLOW)}
        yield Result(name, AGAINST_PILLOW, _UNIT, pair, [PILLOW], at_least=_PILLOW_GOALS[name])
        yield Result(name, AGAINST_FASTEST, _UNIT, rates, others, at_least=1.3)
        yield Result(name, "crops, PSNR against Pillow's", "dB", {peer: [closeness[peer]] for peer in CROPPERS})

        threads = {
            title: partial(image_loaders.our_pass, form=image_loaders.CROP, workers=workers)
            for title, workers in (("2 threads", 2), ("1 thread", 0))
        }
        many = Photos.write(plan.scratch / f"many-{name}", photos.files * (1 if plan.quick else 8))
        rates, _ = race(plan, many, threads, crops, time.perf_counter)
        yield Result(name, "crops", "images/s", rates, ["1 thread"], at_least=1.8)

        whole = list(map(image_loaders.pillow_whole, photos.files[:8]))
        rates, _ = race(plan, photos, WHOLE_DECODERS, whole, time.process_time)
        yield Result(name, "whole images", _UNIT, rates, [peer for peer in WHOLE_DECODERS if peer != OURS])


def race(
    plan: Plan,
    photos: Photos,
    contenders: Mapping[str, Callable[[Photos], Pass]],
    expected: list[Any],
    clock: Callable[[], float],
) -> tuple[dict[str, list[float]], dict[str, float]]:
    """Return each contender's rates, and how close its images are to those expected."""
    with contextlib.ExitStack() as held:
        workers = {
            name: held.enter_context(contextlib.closing(Worker(name, partial(Turns, make, photos))))
            for name, make in contenders.items()
        }
        closeness = {name: worker.call("psnr", expected) for name, worker in workers.items()}
        for name, decibels in closeness.items():
            if decibels < _LEAST_PSNR:
                raise Failure(f"{name} gave other images, at {decibels:.0f} dB from Pillow's")
        trials = {name: partial(worker.call, "rate", clock) for name, worker in workers.items()}
        return interleave(trials, plan.rounds(9), seconds=60), closeness
