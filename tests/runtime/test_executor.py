"""The executor: its bound, the life of its threads, and what it does where no thread can run."""

import ast
import gc
import threading
from concurrent.futures import CancelledError
from pathlib import Path

import pytest
import support

import recordfmt
from recordfmt.runtime.ahead import map_ahead
from recordfmt.runtime.executor import Executor, gather

pytestmark = pytest.mark.once
PATIENCE = 30


@pytest.fixture(autouse=True)
def threads_end_with_their_executors():
    before = set(threading.enumerate())
    yield
    if started := set(threading.enumerate()) - before:
        gc.collect()
    for thread in started:
        thread.join(PATIENCE)
        assert not thread.is_alive()


@pytest.fixture
def no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)


def test_tasks_run_side_by_side_up_to_the_bound():
    meeting = threading.Barrier(3, timeout=PATIENCE)

    def meet(_):
        meeting.wait()
        return threading.current_thread()

    threads = set(gather(meet, range(30), Executor("test", 3)))
    assert [thread.name for thread in threads] == ["recordfmt-test"] * 3


def test_a_dropped_executor_finishes_its_tasks_and_ends_its_threads():
    executor, go = Executor("test", 1), threading.Event()
    executor.submit(go.wait, PATIENCE)
    last = executor.submit(threading.current_thread)
    del executor
    gc.collect()
    go.set()
    thread = last.result(PATIENCE)
    thread.join(PATIENCE)
    assert not thread.is_alive()


def test_shutdown_cancels_only_what_has_not_begun():
    executor, begun, go = Executor("test", 1), threading.Event(), threading.Event()
    running = executor.submit(lambda: begun.set() or go.wait(PATIENCE))
    queued = executor.submit(int)
    assert begun.wait(PATIENCE)
    executor.shutdown(wait=False, cancel_futures=True)
    go.set()
    assert running.result() is True
    with pytest.raises(CancelledError):
        queued.result()
    with pytest.raises(RuntimeError, match="shut down"):
        executor.submit(int)


def test_an_executor_never_waits_for_itself():
    executor = Executor("test", 1)
    assert executor.submit(gather, abs, [-1, -2], executor).result(PATIENCE) == [1, 2]
    assert executor.submit(executor.shutdown, wait=True).exception(PATIENCE) is None


def test_gather_raises_the_error_of_the_first_item_that_fails():
    with pytest.raises(ValueError, match="'second'"):
        gather(int, ["1", "second", "third"], Executor("test", 3))


def test_work_is_done_in_place_where_no_thread_can_start(no_thread_can_start):
    assert gather(lambda _: threading.current_thread(), range(2), Executor("test", 2)) == [threading.main_thread()] * 2
    assert list(map_ahead(abs, range(0, -9, -1), 2, 1000)) == list(range(9))


def test_a_forked_child_waits_for_none_of_its_parent_s_threads():
    code = """
        import os, signal, warnings
        from recordfmt.runtime.executor import Executor, gather

        warnings.simplefilter("ignore", DeprecationWarning)
        executor = Executor("test", 1)
        executor.submit(int).result(), gather(abs, range(-200, 0))
        if not os.fork():
            signal.alarm(30)
            print(executor.submit(abs, -1).result(), gather(abs, [-2, -3]))
            executor.shutdown()
            sys.exit()
        assert os.wait()[1] == 0
    """
    assert support.run(code) == "1 [2, 3]\n"


def test_at_exit_a_worker_s_task_is_finished_and_a_stalled_request_is_not():
    code = """
        import threading, time
        from recordfmt.runtime import futures
        from recordfmt.runtime.executor import Executor

        futures._EXIT_GRACE_SECONDS = 0
        begun, requests, workers = threading.Barrier(3), Executor("test", 1), Executor("test", 1, finish_at_exit=True)
        requests.submit(lambda: (begun.wait(), threading.Event().wait()))
        workers.submit(lambda: (begun.wait(), time.sleep(0.2), print("finished")))
        begun.wait()
    """
    assert support.run(code) == "finished\n"


def test_results_come_in_order_though_later_ones_are_ready_first():
    second_is_done = threading.Event()

    def compute(item):
        if item == 1:
            assert second_is_done.wait(PATIENCE)
        if item == 2:
            second_is_done.set()
        return item

    assert list(map_ahead(compute, range(5), 2, 1000)) == list(range(5))


def test_local_writing_and_reading_do_not_pay_for_importing_futures(path):
    code = """
        rf.write(sys.argv[1], [{"x": bytes(1 << 20)}] * 3)
        print(len(rf.open(sys.argv[1]).take([0, 2])["x"]), "concurrent.futures" in sys.modules)
    """
    assert support.run(code, path) == "2 False\n"


@pytest.mark.parametrize(
    ("names", "homes"),
    [
        ({"Thread", "Timer", "start_new_thread"}, {"runtime/executor.py"}),
        ({"ThreadPoolExecutor", "ThreadPool"}, {"storage/remote/calls.py"}),  # the relay's script, a process of its own
        ({"register_at_fork"}, {"runtime/forks.py"}),
    ],
    ids=["threads", "pools", "fork hooks"],
)
def test_threads_and_fork_hooks_have_one_home(names, homes):
    package, found = Path(recordfmt.__file__).parent, set()
    for module in package.rglob("*.py"):
        text = module.read_text(encoding="utf-8")
        if any(name in text for name in names):
            called = [node.func for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Call)]
            if names & {ast.unparse(function).rpartition(".")[2] for function in called}:
                found.add(module.relative_to(package).as_posix())
    assert found == homes
