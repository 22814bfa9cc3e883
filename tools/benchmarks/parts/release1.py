"""Today's code against release 1, both with their compiled kernels. The method is in docs/compatibility.md."""

import collections
import contextlib
import json
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import click
from freeze_release.release import Release, unpack

import recordfmt
from benchmarks import Failure, release_turns
from benchmarks.plan import Plan
from benchmarks.results import Result

_TODAY, _RELEASE_1 = "today", "release 1"
_BUILT = Path(__file__).parents[3] / "build" / "bench" / f"release1-{sysconfig.get_config_var('SOABI')}"
_ROUNDS, _TURNS, _TOLERANCE = 11, 4, 0.05
# Fixed, glibc's thresholds do not vary with a process's past.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(32 << 20), "MALLOC_TRIM_THRESHOLD_": str(64 << 20)}

# It imports nothing that the package might, before the clock starts.
_FIRST_USE = """
import sys, time
clock = [time.perf_counter()]
import numpy
clock.append(time.perf_counter())
import recordfmt as rf
clock.append(time.perf_counter())
next(iter(rf.Loader(rf.open(sys.argv[2]), 256, shuffle=True)))
clock.append(time.perf_counter())
assert len(rf.open(sys.argv[2]).where("label = 3 AND score < 0.5"))
clock.append(time.perf_counter())
assert rf.__file__.startswith(sys.argv[1])
print(clock)
"""
# Each figure is the time between two of those readings of the clock.
_FIRST_USES = {
    "`import recordfmt`": (0, 2),
    "`import recordfmt` after NumPy": (1, 2),
    "a process's first batch": (2, 3),
    "a process's first `where`": (3, 4),
}


def run(plan: Plan) -> Iterator[Result]:
    releases = {_TODAY: Release(Path(recordfmt.__file__).parents[1], "compiled"), _RELEASE_1: _build_release_1()}
    releases[_RELEASE_1].call(release_turns.write_datasets, plan.scratch, plan.quick)
    samples: dict[tuple[str, str, str], dict[str, list[float]]] = collections.defaultdict(
        lambda: {name: [] for name in releases}
    )
    with click.progressbar(range(plan.rounds(_ROUNDS)), label="Rounds", file=sys.stderr) as rounds:
        for number in rounds:
            ordered = dict(reversed(releases.items())) if number % 2 else releases
            for key, best in _round(ordered, plan, number):
                for name, value in best.items():
                    samples[key][name].append(value)
    for (workload, figure, unit), own in samples.items():
        goal = {"at_most": 1 + _TOLERANCE} if unit == "ms" else {"at_least": 1 - _TOLERANCE}
        yield Result(workload, figure, unit, own, [_RELEASE_1], **goal)


def _build_release_1() -> Release:
    """Install release 1 from its archive into build/, where later runs find it."""
    built = Release(_BUILT, "compiled")
    if not list(_BUILT.glob("recordfmt/kernel/native.*.so")):
        click.echo(f"Building release 1 into {_BUILT} ...", err=True)
        with tempfile.TemporaryDirectory() as source:
            unpack(Path(source))
            command = [sys.executable, "-m", "pip", "install", "--no-deps", "--upgrade", "--target", _BUILT, source]
            done = subprocess.run(command, env=built.environment, capture_output=True, text=True)
        if done.returncode:
            raise Failure(f"release 1 could not be built:\n{done.stdout}{done.stderr}")
    return built


def _round(
    releases: dict[str, Release], plan: Plan, number: int
) -> Iterator[tuple[tuple[str, str, str], dict[str, float]]]:
    """Yield each figure's best turn for each release. The processes are new, as each is a little lucky or unlucky."""
    turns = 1 if plan.quick else _TURNS
    with contextlib.ExitStack() as held:
        processes = {name: held.enter_context(_serving(one, plan.scratch, number)) for name, one in releases.items()}

        def best_rates(*request: Any) -> dict[str, float]:
            trials = {name: partial(ask, *request) for name, ask in processes.items()}
            return {name: max(rates) for name, rates in _alternate(trials, turns).items()}

        for (workload, figure), (unit, _) in release_turns.READINGS.items():
            if len({ask("prepare_reading", workload, figure) for ask in processes.values()}) > 1:
                raise Failure(f"the releases read different values in {workload}: {figure}")
            yield (workload, figure, unit), best_rates("read", plan.seconds / 3)
        for workload, figure in release_turns.WRITINGS:
            yield (workload, figure, "rows/s"), best_rates("write", workload, figure)
    clocks = _alternate({name: partial(_first_use, one, plan.scratch) for name, one in releases.items()}, turns)
    for figure, (start, end) in _FIRST_USES.items():
        best = {name: 1000 * min(clock[end] - clock[start] for clock in own) for name, own in clocks.items()}
        yield ("small", figure, "ms"), best


def _alternate(trials: dict[str, Callable[[], Any]], turns: int) -> dict[str, list[Any]]:
    """Run the trials in the order A B B A A B, so that a drift in the machine's speed favours neither."""
    results: dict[str, list[Any]] = {name: [] for name in trials}
    for turn in range(turns):
        for name in reversed(trials) if turn % 2 else trials:
            results[name].append(trials[name]())
    return results


@contextlib.contextmanager
def _serving(release: Release, folder: Path, hash_seed: int) -> Iterator[Callable[..., Any]]:
    """Start a process of `release`, and give a function that calls a method of its `Turns`."""
    command = [sys.executable, "-P", "-m", release_turns.__name__, release.folder, folder]
    environment = release.environment | _MALLOC | {"PYTHONHASHSEED": str(hash_seed)}
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, text=True
    ) as process:

        def ask(method: str, *arguments: Any) -> Any:
            print(json.dumps([method, arguments]), file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise Failure(f"the release in {release.folder} failed in {method}{arguments}")
            return json.loads(answer)

        yield ask


def _first_use(release: Release, folder: Path) -> list[float]:
    command = [sys.executable, "-P", "-c", _FIRST_USE, release.folder, folder / "small"]
    done = subprocess.run(command, env=release.environment, capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"the release in {release.folder} failed on first use:\n{done.stderr}")
    return json.loads(done.stdout)
