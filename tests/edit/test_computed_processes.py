"""`rf.add_fields` with a function, in worker processes."""

import os
import signal
import subprocess
import threading

import pytest
import support

import recordfmt as rf

pytestmark = pytest.mark.once
Y = {"y": "int64"}


@pytest.fixture
def ds(path):
    rf.write(path, [{"x": n} for n in range(20)], shard_rows=8)
    return rf.open(path)


def has_ended(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


def test_the_stored_files_are_the_same_for_any_number_of_processes(tmp_path):
    factor, stored = 3, []
    for processes in (0, 3):
        rf.write(path := tmp_path / str(processes), [{"x": n} for n in range(50)], shard_rows=20)
        view = rf.open(path).shuffle(0).map(lambda record: {"n": record["x"]})
        done = rf.add_fields(
            view, lambda b: {"y": [[n] * (n % factor) for n in b["n"]]}, batch_size=7, processes=processes
        )
        assert done[5]["y"].tolist() == [5, 5]
        stored.append({file.name: file.read_bytes() for file in path.glob("*.side")})
    assert stored[0] == stored[1] and len(stored[0]) == 3


UNGUARDED = """
import importlib.util, os, pathlib
print("started")
pathlib.Path(sys.argv[2]).write_text("def triple(x): return 3 * x")
spec = importlib.util.spec_from_file_location("not_on_the_path", sys.argv[2])
module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(module)
triple = module.triple

class Model:
    def __call__(self, batch):
        print("noise")
        os.write(1, b"more noise")
        return {"y": triple(batch["x"]), "pid": [os.getpid()] * len(batch["x"])}

rf.add_fields(rf.open(sys.argv[1]), Model, batch_size=4, processes=2)
"""


def test_a_script_needs_no_guard_and_its_workers_end(ds, path, tmp_path):
    assert support.run(UNGUARDED, path, tmp_path / "module.py").split() == ["started"]
    batch = rf.open(path).take(range(20))
    assert batch["y"].tolist() == list(range(0, 60, 3))
    assert len(pids := set(batch["pid"].tolist())) == 2 and all(map(has_ended, pids))


class Awkward(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def raise_awkward():
    raise Awkward(1, 2)


@pytest.mark.parametrize(
    ("fail", "kind", "message"),
    [
        (lambda: 1 / 0, ZeroDivisionError, "division by zero"),
        (raise_awkward, rf.Error, "Awkward: 1 and 2"),
        (lambda: os._exit(3), rf.Error, "exited with status 3"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), rf.Error, "signal 9"),
    ],
)
def test_a_worker_s_failure_names_the_rows_and_keeps_the_others(ds, fail, kind, message):
    def function(batch):
        return fail() if 8 in batch["x"] else {"y": batch["x"]}

    with pytest.raises(kind, match=f"(?s){message}.*rows 8 to 11 of the view"):
        rf.add_fields(ds, function, Y, batch_size=4, processes=1)
    done = rf.add_fields(ds, lambda batch: {"y": -batch["x"]}, Y, resume=True)
    assert [record["y"] for record in done] == [*range(8), *range(-8, -20, -1)]


def test_a_function_that_cannot_be_pickled_is_refused(ds, path):
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"cannot be sent to other processes.*pass a class"):
        rf.add_fields(ds, lambda batch: lock, Y, processes=2)
    assert not (path / ".staging").exists()


STALLING = """
import os, time
from recordfmt.runtime import timing
timing._MIN_SECONDS = timing._MAX_SECONDS = float(sys.argv[2])

def function(batch):
    if 8 in batch["x"]:
        os.write(2, b"worker\\n")
        time.sleep(600)
    return {"y": batch["x"]}

def progress(done, total):
    if done == 8:
        os.write(2, b"parent\\n")

rf.add_fields(rf.open(sys.argv[1]), function, {"y": "int64"}, batch_size=4, processes=1, progress=progress)
"""


@pytest.mark.parametrize(("ending", "interval"), [(signal.SIGINT, 600), (signal.SIGKILL, 0)])
def test_ctrl_c_or_a_kill_leaves_checkpoints_and_no_worker(ds, path, ending, interval):
    command = support.script(STALLING, path, interval)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            waiting = {"worker", "parent"}
            while waiting:
                line = process.stderr.readline()
                assert line
                waiting -= set(line.split())
            (os.killpg if ending == signal.SIGINT else os.kill)(process.pid, ending)
            errors = process.communicate(timeout=60)[1]  # the pipe stays open as long as the worker lives
        finally:
            process.kill()
    assert errors.count("KeyboardInterrupt") == (ending == signal.SIGINT)
    done = rf.add_fields(ds, lambda batch: {"y": -batch["x"]}, Y, resume=True)
    assert [record["y"] for record in done] == [*range(8), *range(-8, -20, -1)]
    assert not (path / ".staging").exists()


def test_a_module_that_starts_workers_when_it_is_imported_does_not_multiply(ds, path, tmp_path):
    code = "import sys, recordfmt as rf\ndef f(batch): return {'y': batch['x']}\n"
    (tmp_path / "job.py").write_text(code + f"rf.add_fields(rf.open({str(path)!r}), f, processes=1)")
    command = support.script("sys.path.append(sys.argv[1]); import job", tmp_path)
    assert "a worker process cannot start workers" in subprocess.run(command, capture_output=True, text=True).stderr
