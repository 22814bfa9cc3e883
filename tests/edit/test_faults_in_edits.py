"""A fault at any I/O call of a job under a history leaves the old versions or the new, and the job can be finished."""

import contextlib
import dataclasses
import itertools
import os
from datetime import UTC, datetime

import pytest
from support import jobs
from support.disk import TEMPORARY, Disk, failing, image_of, lay_out
from support.jobs import JOBS, state_of

import recordfmt as rf
from recordfmt.edit.job import edit_job
from recordfmt.storage import Folder
from recordfmt.table import stamping

pytestmark = pytest.mark.once
CHANGING_CALLS = ("write", "fsync", "replace", "link", "unlink", "makedirs")


@pytest.fixture(autouse=True)
def repeatable_and_quick(monkeypatch):
    """The model decides what is durable. With the clock stopped, equal states have equal bytes and are checked once."""
    moment = datetime(2026, 1, 1, tzinfo=UTC)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(Folder, "modified", lambda self, name: moment)
    monkeypatch.setattr(stamping, "time_text", lambda time: f"{moment:%Y-%m-%dT%H:%M:%S.%f}Z")


class Sweep:
    """Gathers what a job leaves behind under each fault, and checks each distinct outcome."""

    def __init__(self, job, path):
        self.job, self.path, self.outcomes = job, job.prepare(path), {}
        self.start, self.old, self.calls = image_of(path), state_of(path), []

    def add(self, images, finished):
        for image in images:
            self.outcomes[image] = finished or self.outcomes.get(image, False)

    def crash_at_each_call(self):
        def after_call(disk, name):
            self.calls.append(name)
            if name in (*CHANGING_CALLS, "open"):
                self.add(disk.crash_images(), finished=False)

        with Disk(self.path, after_call=after_call).installed() as disk:
            self.job.run(self.path)
        self.add(disk.crash_images(), finished=True)
        self.new = state_of(self.path)
        assert self.new != self.old

    def fail_at_each_call(self):
        """A call that only reads fails once for each step, as it makes no difference which of a run of them does."""
        pairs = itertools.pairwise([*self.calls, None])
        for number, (name, following) in enumerate(pairs, 1):
            if name in CHANGING_CALLS or following in CHANGING_CALLS:
                self._run(rf.StorageError, before_call=failing(number))
            if name in CHANGING_CALLS:
                self._run(KeyboardInterrupt, after_call=interrupting(number))

    def _run(self, fault, **hooks):
        lay_out(self.path, self.start)
        finished = False
        with Disk(self.path, **hooks).installed() as disk, contextlib.suppress(fault):
            self.job.run(self.path)
            finished = True
        self.add([frozenset(disk.after_death().items())], finished)

    def check(self):
        for outcome, finished in self.outcomes.items():
            image = dict(outcome)
            if TEMPORARY not in image and (outcome | {(TEMPORARY, b"")}) in self.outcomes and not finished:
                continue
            lay_out(self.path, image)
            self.job.check_and_finish(self.path, self.old, self.new, finished)
            if self.job.action is jobs.purge:
                assert not jobs.holders(image_of(self.path))
            jobs.next_job(self.path)
            image = image_of(self.path)
            assert not jobs.strays(image) and jobs.USER_FILES.items() <= image.items()


def interrupting(number):
    def after_call(disk, name):
        if disk.calls == number:
            raise KeyboardInterrupt

    return after_call


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_death_power_loss_an_error_or_an_interrupt_at_each_call(job, path):
    sweep = Sweep(job, path)
    sweep.crash_at_each_call()
    sweep.fail_at_each_call()
    sweep.check()
    print(f"{len(sweep.calls)} calls, {len(sweep.outcomes)} states")
    assert len(sweep.outcomes) > 5


@pytest.mark.parametrize(("name", "unsynced"), [("tag", "versions"), ("delete", "versions"), ("delete", "data")])
def test_the_sweep_notices_a_missing_sync(path, monkeypatch, name, unsynced):
    sweep, sync = Sweep(JOBS[name], path), Folder.sync
    monkeypatch.setattr(Folder, "sync", lambda self: None if self.name == unsynced else sync(self))
    sweep.crash_at_each_call()
    with pytest.raises((AssertionError, rf.Error)):
        sweep.check()


def test_a_manifest_that_readers_would_refuse_is_never_published(path):
    old = state_of(JOBS["delete"].prepare(path))
    with pytest.raises(rf.Error, match="nothing was published.*do not rise"), edit_job(Folder(path), "shuffle") as job:
        job.publish(dataclasses.replace(job.draft(), shards=job.draft().shards[::-1]), removes=False)
    assert state_of(path) == old
