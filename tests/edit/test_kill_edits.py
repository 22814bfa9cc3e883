"""Each job under a history, in a real process that is really killed."""

import collections
import multiprocessing
import random
import signal
import time

import pytest
import support
from support import jobs
from support.disk import image_of, lay_out

pytestmark = pytest.mark.once


def kill_at_random(folder, kills):
    """Runs in a process of its own, which can fork."""
    rng, context, outcomes = random.Random(0), multiprocessing.get_context("fork"), collections.Counter()
    for name, job in jobs.JOBS.items():
        path = job.prepare(folder / name / "data")
        start, old, began = image_of(path), jobs.state_of(path), time.perf_counter()
        job.run(path)
        duration, new = 3 * (time.perf_counter() - began), jobs.state_of(path)
        killed = 0
        while killed < kills:
            lay_out(path, start)
            child = context.Process(target=job.run, args=[path])
            child.start()
            while child.is_alive() and not (path / ".lock").exists():
                time.sleep(0.0002)
            time.sleep(rng.uniform(0, duration))
            child.kill()
            child.join()
            if child.exitcode == 0:
                duration *= 0.7
                continue
            killed += 1
            assert child.exitcode == -signal.SIGKILL
            outcomes["published" if jobs.state_of(path) == new else "not published"] += 1
            job.check_and_finish(path, old, new, finished=False)
            assert job.action is not jobs.purge or not jobs.holders(image_of(path))
            jobs.next_job(path)
            assert not jobs.strays(image_of(path))
    assert outcomes["not published"]
    print(dict(outcomes))


@pytest.mark.slow
def test_two_kills_of_each_job(tmp_path):
    code = "import pathlib, runpy; runpy.run_path(sys.argv[1])['kill_at_random'](pathlib.Path(sys.argv[2]), 2)"
    print(support.run(code, __file__, tmp_path))
