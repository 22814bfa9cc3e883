"""Large shards are hashed and written by other threads."""

import errno
import gc
import itertools
import os
import threading
import time

import numpy as np
import pytest
import support
from support.disk import Disk

import recordfmt as rf
from recordfmt.writer import shard_writer

pytestmark = pytest.mark.once
SCHEMA, ROWS, SHARD_ROWS = {"x": "bytes"}, 10, 7


def value(row):
    return np.random.default_rng(row).bytes(600_000)


def job(path, promises):
    with rf.Writer(path, SCHEMA, shard_rows=SHARD_ROWS, resume=True) as writer:
        assert writer.rows >= max(promises, default=0)
        for row in range(writer.rows, ROWS):
            writer.write({"x": value(row)})
            promises.append(writer.rows // SHARD_ROWS * SHARD_ROWS)


def assert_whole(path):
    assert [record["x"] for record in rf.open(path)] == list(map(value, range(ROWS))) and rf.verify(path).ok


def in_background():
    return threading.current_thread() is not threading.main_thread()


@pytest.fixture(autouse=True)
def no_thread_is_left(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    yield
    assert "recordfmt-serial" not in [thread.name for thread in threading.enumerate()]


def test_a_failure_at_each_of_their_calls_ends_the_job(tmp_path):
    failed = set()
    for number in itertools.count():
        path, calls, promises = tmp_path / str(number), itertools.count(), []

        def fail(disk, name, arguments, calls=calls, number=number):
            if in_background() and next(calls) == number:
                failed.add(name)
                raise OSError(errno.EIO, "broken")

        try:
            with Disk(path, fail).installed():
                job(path, promises)
        except rf.StorageError as error:
            assert error.errno == errno.EIO
        else:
            assert next(calls) == number, "a failure was swallowed"
            break
        assert not (path / "manifest.json").exists() and not list(path.glob("*.tmp"))
        job(path, promises)
        assert_whole(path)
    assert failed == {"write", "fsync"}


def test_an_early_sync_that_fails_late_is_not_hidden_by_the_last(path, monkeypatch):
    """Linux gives a write's failure to one sync, and the next succeeds."""
    syncs, last_has_run = itertools.count(), threading.Event()

    def fail(disk, name, arguments):
        if name == "fsync" and in_background():
            if next(syncs) == 0:
                last_has_run.wait(60)
                raise OSError(errno.EIO, "broken")
            last_has_run.set()

    monkeypatch.setattr(shard_writer, "_SYNC_BYTES", 1_000_000)
    with pytest.raises(rf.StorageError, match="cannot sync.*broken"), Disk(path, fail).installed():
        job(path, [])
    assert not support.shards(path)


def test_a_shard_is_noted_only_once_a_slow_disk_has_synced_it(path):
    renamed = []

    def watch(disk, name, arguments):
        if in_background():
            time.sleep(0.03)
        elif name == "replace" and arguments[1].suffix == ".rec":
            renamed.append(disk._live[arguments[0].name].synced)

    with Disk(path, watch).installed():
        job(path, [])
    assert renamed == [shard.read_bytes() for shard in support.shards(path)] and len(renamed) == 2
    assert_whole(path)


def test_an_interrupt_while_waiting_for_them(path):
    code = """
        import os, signal, threading, time, pytest
        write, once = os.write, threading.Lock()

        def slow(descriptor, data):
            if threading.current_thread() is not threading.main_thread() and once.acquire(blocking=False):
                time.sleep(0.2)
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                time.sleep(0.2)
            return write(descriptor, data)

        os.write = slow
        writer = rf.Writer(sys.argv[1], {"x": "bytes"})
        with pytest.raises(KeyboardInterrupt), writer:
            writer.write_batch({"x": [bytes(1 << 20)] * 50})
        with pytest.raises(rf.Error, match="KeyboardInterrupt"):
            writer.close()
        print(threading.active_count(), rf.write(sys.argv[1], [{"x": b""}]))
    """
    assert support.run(code, path) == "1 1\n"


def test_a_child_forked_while_they_work_leaves_them_be(path):
    code = """
        import os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        with rf.Writer(sys.argv[1], {"x": "bytes"}) as writer:
            for row in range(3):
                writer.write({"x": bytes([row]) * 3_000_000})
                if not os.fork():
                    sys.exit()
                assert os.wait()[1] == 0
    """
    support.run(code, path)
    assert [record["x"] for record in rf.open(path)] == [bytes([row]) * 3_000_000 for row in range(3)]
    assert rf.verify(path).ok


def test_a_child_s_exit_leaves_the_scratch_files_be(path):
    code = """
        import os
        from recordfmt.writer import shard_writer
        shard_writer._TABLE_IN_MEMORY = 8
        with rf.Writer(sys.argv[1], {"x": "bytes"}) as writer:
            for row in range(3):
                writer.write({"x": bytes([row]) * 3_000_000})
            if not os.fork():
                sys.exit()
            assert os.wait()[1] == 0
    """
    support.run(code, path)
    assert len(rf.open(path)) == 3 and rf.verify(path).ok


def test_where_no_thread_can_start(path, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        job(path, [])
    assert_whole(path)


def test_a_forgotten_writer_ends_them(path):
    with pytest.warns(RuntimeWarning, match="never closed"):
        rf.Writer(path, SCHEMA).write({"x": bytes(3_000_000)})
        gc.collect()
    assert not list(path.glob("*.tmp"))
