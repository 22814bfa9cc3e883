"""A fault at each I/O call of each kind of job leaves the old dataset or the new, and the job can then be finished."""

import contextlib
import dataclasses
import itertools
import os
import re

import pytest
import support
from support import SCHEMA, ids, record
from support.disk import Disk, failing, image_of, lay_out

import recordfmt as rf
from recordfmt.maintenance.reindex import reindex
from recordfmt.storage import files

pytestmark = pytest.mark.once
OLD, NEW, MORE = [0, 1, 2], [10, 11, 12, 13, 14], [0, 1, 2, 3, 4]
USER_FILES = {"notes.txt": b"mine", "00009-deadbeef.rec": b"mine too"}


@dataclasses.dataclass
class Scenario:
    old: list | None
    mode: str
    rows: list
    resume: bool | None = None
    interrupted: list = ()  # the rows of an earlier job that never ended
    is_streamed: bool = False  # whether each blob is chunked, and given in pieces
    safe_rows: int = 0  # those that the job at work has been promised

    @property
    def new(self):
        return self.old + self.rows if self.mode in ("append", "merge") and self.old else self.rows

    def prepare(self, path):
        if self.old is not None:
            support.write(path, self.old, shard_rows=2)
            for name, data in USER_FILES.items():
                (path / name).write_bytes(data)
        if self.interrupted:
            with contextlib.suppress(InterruptedError), self._writer(path, None) as writer:
                for row in self.interrupted:
                    writer.write(self._record(row))
                raise InterruptedError
        if self.mode == "merge":
            support.write(path.parent / "a", self.rows[:3], shard_rows=2, mode="overwrite")
            support.write(path.parent / "b", self.rows[3:], index=[], mode="overwrite")

    def run(self, path):
        self.safe_rows = len(self.interrupted) // 2 * 2 if self.resume else 0
        self._job(path, self.resume, promise=True)

    def _writer(self, path, resume):
        chunks = {"blob": 5} if self.is_streamed else None
        return rf.Writer(path, SCHEMA, shard_rows=2, mode=self.mode, resume=resume, chunks=chunks)

    def _record(self, row):
        blob = record(row)["blob"]
        return record(row) | {"blob": iter([blob[:7], blob[7:]]) if self.is_streamed else blob}

    def _job(self, path, resume, promise=False):
        if self.mode == "merge":
            rf.merge([path.parent / "a", path.parent / "b"], path, mode="append")
        elif self.mode == "reindex":
            reindex(path, ["note"])
        else:
            with self._writer(path, resume) as writer:
                assert promise or not resume or writer.rows >= self.safe_rows, "checkpointed rows were lost"
                for row in self.rows[writer.rows :]:
                    writer.write(self._record(row))
                    self.safe_rows = writer.rows // 2 * 2 if promise else 0

    def check(self, path, finished):
        try:
            state = ids(path)
        except (rf.UnfinishedError, rf.NotFoundError):
            state = None
        assert state == self.new or (state == self.old and not finished)
        assert state is None or rf.verify(path).ok
        published = state == self.new != self.old
        if not published or (path / ".pending").exists():
            if self.mode == "merge" and published:
                rf.write(path, [], mode="append")
            else:
                self._job(path, resume=self.resume is not False)
        assert ids(path) == self.new and rf.verify(path).ok
        listed = set(re.findall(r'path": "(.*?)"', (path / "manifest.json").read_text())) | {"manifest.json"}
        others = {name: data for name, data in support.files(path).items() if name not in listed | {".lock"}}
        assert others == (USER_FILES if self.old is not None else {})


SCENARIOS = {
    "create": Scenario(None, "create", NEW),
    "append": Scenario(OLD, "append", NEW),
    "overwrite": Scenario(OLD, "overwrite", NEW),
    "overwrite with shared shards": Scenario(OLD, "overwrite", MORE),
    "resume create": Scenario(None, "create", NEW, resume=True, interrupted=NEW[:3]),
    "resume append": Scenario(OLD, "append", NEW, resume=True, interrupted=NEW[:3]),
    "discard": Scenario(OLD, "overwrite", NEW, resume=False, interrupted=[0, 1, 7, 8]),
    "resume streamed": Scenario(OLD, "append", NEW[:3], resume=True, interrupted=NEW[:2], is_streamed=True),
    "merge": Scenario(OLD, "merge", NEW),
    "reindex": Scenario(OLD, "reindex", OLD),
}
each_scenario = pytest.mark.parametrize("scenario", SCENARIOS.values(), ids=SCENARIOS)


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    """The model decides what is durable."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def sweep_crashes(scenario, path):
    scenario.prepare(path)
    promises = {}

    def look(disk, *call, finished=False):
        promises.update(dict.fromkeys(disk.crash_images(), (scenario.safe_rows, finished)))

    with Disk(path, before_call=look).installed() as disk:
        scenario.run(path)
    look(disk, finished=True)
    for image, (scenario.safe_rows, finished) in promises.items():
        lay_out(path, dict(image))
        scenario.check(path, finished)
    return disk.calls, len(promises)


@each_scenario
def test_death_or_power_loss_at_each_call(scenario, path):
    calls, states = sweep_crashes(scenario, path)
    print(f"{calls} calls, {states} states")
    assert states > 10


@pytest.mark.once
def test_death_or_power_loss_while_a_summary_is_replaced(path, monkeypatch):
    monkeypatch.setattr("recordfmt.table.summaries.job.LEAST_FILES", 1)
    sweep_crashes(Scenario(OLD[:2], "append", NEW[:1]), path)
    assert len(list(path.glob("*.summary"))) == 1


@pytest.mark.parametrize("module", ["files", "folder"])
def test_the_sweep_notices_a_missing_sync(path, monkeypatch, module):
    if module == "files":
        monkeypatch.setattr(files.OutputFile, "sync", lambda self: None)
    else:
        monkeypatch.setattr("recordfmt.storage.Folder.sync", lambda self: None)
    with pytest.raises((AssertionError, rf.Error)):
        sweep_crashes(Scenario(None, "create", [1]), path)


@each_scenario
@pytest.mark.parametrize("fault", [rf.StorageError, KeyboardInterrupt])
def test_an_error_or_an_interrupt_at_each_call(scenario, path, fault):
    scenario.prepare(path)
    start = image_of(path)
    for number in itertools.count(1):

        def interrupt(disk, name, number=number):
            if disk.calls == number:
                raise KeyboardInterrupt

        lay_out(path, start)
        disk = Disk(path, after_call=interrupt) if fault is KeyboardInterrupt else Disk(path, failing(number))
        finished = False
        with disk.installed(), contextlib.suppress(fault):
            scenario.run(path)
            finished = True
        scenario.check(path, finished)
        if disk.calls < number:
            break
    print(f"{number - 1} faults")
    assert number > 50
