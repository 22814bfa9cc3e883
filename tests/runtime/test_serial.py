"""The serial executor: order, the bound on memory, and failures."""

import functools
import threading

import pytest

from recordfmt.runtime.budget import SERIAL_BACKLOG_BYTES, SERIAL_TASK_BYTES
from recordfmt.runtime.serial import SerialExecutor

pytestmark = pytest.mark.once
PATIENCE = 30


@pytest.fixture
def serial():
    serial = SerialExecutor()
    yield serial
    assert serial.stop()
    assert "recordfmt-serial" not in [thread.name for thread in threading.enumerate()]


def test_tasks_keep_their_order_and_move_to_a_thread_at_the_first_large_one(serial):
    ran = []

    def note(number):
        ran.append((number, threading.current_thread().name))

    for number, size in enumerate([0, SERIAL_TASK_BYTES - 1, SERIAL_TASK_BYTES, 0]):
        serial.run(functools.partial(note, number), size)
    serial.stop()
    serial.run(functools.partial(note, 4), SERIAL_TASK_BYTES)
    assert ran == list(enumerate(["MainThread", "MainThread", "recordfmt-serial", "recordfmt-serial", "MainThread"]))


def test_the_caller_waits_once_the_backlog_is_full(serial):
    go, ran = threading.Event(), []
    serial.run(lambda: ran.append(go.wait(PATIENCE)), SERIAL_BACKLOG_BYTES)
    assert not ran
    timer = threading.Timer(0.05, go.set)
    timer.start()
    serial.run(int, 1)
    assert ran == [True]
    timer.join()


def test_a_failure_drops_later_tasks_and_is_raised_by_every_later_call(serial):
    go, ran = threading.Event(), []
    serial.run(lambda: go.wait(PATIENCE) / 0, SERIAL_TASK_BYTES)
    serial.run(lambda: ran.append("queued"))
    go.set()
    for call in (serial.wait, serial.wait, lambda: serial.run(lambda: ran.append("later")), lambda: serial.offer(int)):
        with pytest.raises(ZeroDivisionError):
            call()
    serial.stop()
    assert not ran


def test_an_offer_is_taken_only_by_a_free_thread(serial):
    go = threading.Event()
    assert serial.offer(lambda: go.wait(PATIENCE))
    assert not serial.offer(int)
    go.set()
    serial.wait()
    assert serial.offer(int)


def test_its_own_thread_does_not_wait_to_stop_it(serial):
    stopped = []
    serial.run(lambda: stopped.append(serial.stop()), SERIAL_TASK_BYTES)
    serial.wait()
    assert stopped == [False]
