"""Real processes, really killed."""

import collections
import multiprocessing
import os
import random
import signal
import subprocess
import time

import pytest
import support
from support import SCHEMA, ids, record

import recordfmt as rf

pytestmark = pytest.mark.once
OLD, NEW = list(range(20)), list(range(100, 400))


def job(path, mode, report=None):
    with rf.Writer(path, SCHEMA, shard_rows=70, mode=mode, resume=True) as writer:
        survivors = writer.rows
        for row in NEW[writer.rows :]:
            writer.write(record(row))
            if row % 45 == 0:
                writer.checkpoint()
                if report is not None:
                    report.value = writer.rows
    return survivors


def state(path):
    try:
        return ids(path)
    except (rf.UnfinishedError, rf.NotFoundError):
        return None


def kill_at_random(folder, wanted):
    """Runs in a process of its own, which has no threads and so can fork."""
    rng, context, outcomes = random.Random(0), multiprocessing.get_context("fork"), collections.Counter()
    job(folder / "warm", "create")
    duration, attempt = 0.05, 0
    while outcomes.total() < wanted:
        attempt += 1
        path, mode = folder / str(attempt), rng.choice(["create", "append", "overwrite"])
        old = None if mode == "create" else ids(support.write(path, OLD))
        new = OLD + NEW if mode == "append" else NEW
        checkpointed = context.RawValue("q", 0)
        child = context.Process(target=job, args=(path, mode, checkpointed))
        child.start()
        time.sleep(rng.uniform(0, duration))
        os.kill(child.pid, signal.SIGKILL)
        child.join()
        duration *= 0.8 if child.exitcode == 0 else 1.03  # so that kills spread over the whole job
        if child.exitcode == 0:
            continue
        assert child.exitcode == -signal.SIGKILL
        found = state(path)
        assert found in (old, new)
        outcomes["published" if found == new else "checkpointed" if checkpointed.value else "early"] += 1
        if found == old or (path / ".pending").exists():
            assert job(path, mode) >= checkpointed.value
        assert ids(path) == new and rf.verify(path).ok
    assert outcomes["checkpointed"] > wanted // 4
    print(dict(outcomes))


@pytest.mark.slow
def test_200_kills_lose_no_checkpointed_row(tmp_path):
    code = "import pathlib, runpy; runpy.run_path(sys.argv[1])['kill_at_random'](pathlib.Path(sys.argv[2]), 200)"
    print(support.run(code, __file__, tmp_path))


def test_a_dead_writer_leaves_no_lock_even_if_its_child_lives_on(path):
    code = """
        import os
        writer = rf.Writer(sys.argv[1], support.SCHEMA)
        if not os.fork():
            print("forked", flush=True)
        sys.stdin.read()
    """
    with subprocess.Popen(support.script(code, path), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline() == b"forked\n"
        with pytest.raises(rf.LockedError, match="another writer"):
            support.write(path, 1)
        other.kill()
        other.wait()
        assert ids(support.write(path, 1)) == [0]


def test_a_file_that_may_not_grow(path):
    support.write(path, OLD)
    code = """
        import errno, resource, pytest
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        with pytest.raises(rf.StorageError, match="cannot write") as failure:
            support.write(sys.argv[1], 100_000, mode="overwrite")
        assert failure.value.errno == errno.EFBIG
    """
    before = support.files(path)
    support.run(code, path)
    assert support.files(path) == before


@pytest.mark.parametrize("fault", ["kill", "full"])
def test_a_fault_within_a_streamed_value_loses_no_checkpointed_row(path, fault):
    """The value is too large to wait in memory, so its first chunks are in a temporary file by then."""
    code = """
        import os, resource, signal, pytest

        def pieces():
            yield from [bytes(1 << 20)] * 12
            if sys.argv[2] == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
            yield from [bytes(1 << 20)] * 12

        with pytest.raises(rf.StorageError, match="TMPDIR"):
            with rf.Writer(sys.argv[1], mode="append", chunks={"blob": "64kB"}) as writer:
                writer.write(support.record(20))
                writer.checkpoint()
                writer.write(support.record(21) | {"blob": pieces()})
    """
    done = subprocess.run(support.script(code, support.write(path, OLD), fault), capture_output=True, text=True)
    assert done.returncode == (-signal.SIGKILL if fault == "kill" else 0), done.stderr
    assert ids(path) == OLD
    with rf.Writer(path, mode="append", resume=True, chunks={"blob": "64kB"}) as writer:
        assert writer.rows == 1
        writer.write(record(21))
    assert ids(path) == [*OLD, 20, 21] and rf.verify(path).ok
