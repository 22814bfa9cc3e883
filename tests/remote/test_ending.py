"""A process ends when it is told to, though the store has stalled."""

import contextlib
import os
import signal
import subprocess
import threading

import pytest
from support import run, script
from support.places import write_blobs

PATIENT = "options = {'storage_options': {'read_timeout': '1h', 'timeout': '1h'}}\n"


@contextlib.contextmanager
def stalled(proxy, code, url, names, scratch):
    """A process with a request, for one of these names, that will never be answered."""
    arrived = threading.Event()
    proxy.fault = lambda request: (arrived.set() or "stall") if names(request.name) else None
    environment = os.environ | {"TMPDIR": str(scratch)}
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(script(PATIENT + code, url), env=environment, **pipes) as process:
        try:
            assert arrived.wait(120)
            yield process
        finally:
            process.kill()
    assert not list(scratch.glob("recordfmt-*"))


@pytest.mark.parametrize(
    "code",
    [
        "rf.open(sys.argv[1], **options)[0]",
        "rf.open(sys.argv[1], **options).take([0, 5, 9])",
        "list(rf.Loader(rf.open(sys.argv[1], **options), 4, shuffle=True))",
        "rf.verify(sys.argv[1], **options)",
    ],
)
def test_ctrl_c_ends_a_read(bucket, proxy, tmp_path, code):
    url = write_blobs(bucket / "data", 12, shard_rows=4)
    with stalled(proxy, code, url, lambda name: name.endswith(".rec"), tmp_path) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT


@pytest.mark.parametrize("rows", [[0], [0, 5, 9]])
def test_a_ctrl_c_that_woke_no_thread_is_not_lost(bucket, proxy, tmp_path, rows):
    url = write_blobs(bucket / "data", 12, shard_rows=4)
    code = "import _thread, threading\nthreading.Thread(target=lambda: _thread.interrupt_main(int(input()))).start()\n"
    code += f"rf.open(sys.argv[1], **options).take({rows})"
    with stalled(proxy, code, url, lambda name: name.endswith(".rec"), tmp_path) as process:
        assert "KeyboardInterrupt" in process.communicate(f"{signal.SIGINT:d}\n", timeout=60)[1]


def test_a_loop_that_is_left_does_not_wait_for_what_is_fetched_ahead(bucket, proxy, tmp_path):
    url = write_blobs(bucket / "data", 16, shard_rows=4)
    code = "for batch in rf.Loader(rf.open(sys.argv[1], **options)[::5], 1, read_ahead='1MB'):\n"
    code += "    if batch['label'][0] == 10: input(); break"
    with stalled(proxy, code, url, lambda name: name.startswith("00003"), tmp_path) as process:
        assert process.communicate("\n", timeout=60)[1] == "" and process.returncode == 0


def test_a_pass_that_is_closed_at_exit_waits_for_no_frozen_thread():
    code = """
        import os, threading
        from recordfmt.runtime.executor import Executor

        class Pass:
            def __del__(self):
                self.pool.shutdown(wait=False, cancel_futures=True)
                self.write(1, self.pool.submit(bytes, b"ended").result())

        unfinished = Pass()
        unfinished.pool, unfinished.write = Executor("test", 1), os.write
        unfinished.pool.submit(int).result()
        threading.Thread(target=unfinished.pool._submitting.acquire).start()
    """
    assert run(code) == "ended"


def test_a_writer_gives_up_its_upload_at_a_further_ctrl_c(bucket, proxy, tmp_path):
    code = "support.write(sys.argv[1], 100, shard_rows=10, **options)"
    with stalled(proxy, code, bucket / "data", lambda name: name.endswith(".rec"), tmp_path) as process:
        for _ in range(30):
            process.send_signal(signal.SIGINT)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(2)
        assert process.returncode == -signal.SIGINT
    assert "manifest.json" not in bucket.names()
