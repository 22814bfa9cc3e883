"""Of two jobs at once on a disk, both land or one is refused, and neither is lost."""

import concurrent.futures
import os
import subprocess

import pytest
import support
from support import jobs, races
from support.disk import Disk, image_of, lay_out

import recordfmt as rf

pytestmark = pytest.mark.once


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.mark.parametrize("race", races.RACES.values(), ids=races.RACES)
def test_a_second_job_before_each_step_of_the_first(race, path):
    start, steps, outcomes = image_of(race.prepare(path)), [], set()
    with Disk(path, before_call=lambda disk, name, arguments: steps.append((name, str(arguments[0])))).installed():
        race.first.run(path)
    moments = [n for n, (name, target) in enumerate(steps, 1) if name == "replace" or target.endswith(".lock")]
    for moment in [*moments, len(steps) + 1]:
        lay_out(path, start)
        second = []

        def interfere(disk, name, arguments, moment=moment, second=second):
            if disk.calls == moment:
                second.append(race.second.attempt(path))

        with Disk(path, before_call=interfere).installed():
            first = race.first.attempt(path)
        outcomes.add(outcome := (first, second[0] if second else race.second.attempt(path)))
        race.check(path, *outcome)
        assert not jobs.strays(image_of(path))
    assert len(outcomes) > 1


def write_counters(path):
    rf.write(path, [{"count": 0}] * 5)
    return path


def assert_counted(path, total):
    assert rf.open(path)[0]["count"] == total and len(rf.history(path)) == total + 1
    assert not jobs.strays(image_of(path))


def test_threads_that_count_up_lose_no_step(path):
    write_counters(path)
    with concurrent.futures.ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: races.count_up(path, 6), range(3)))
    assert_counted(path, 18)


def test_processes_that_count_up_lose_no_step(path):
    code = "from support import races; print(flush=True); sys.stdin.read(); races.count_up(sys.argv[1], 10)"
    command = support.script(code, write_counters(path))
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as second,
    ):
        first.stdout.readline(), second.stdout.readline()
        first.stdin.close(), second.stdin.close()
    assert first.returncode == second.returncode == 0
    assert_counted(path, 20)
