"""Pairs of jobs that are run against each other, on a disk and in a bucket."""

import random
import time
from collections.abc import Callable
from typing import NamedTuple

import recordfmt as rf
from support import jobs

REFUSALS = (rf.LockedError, rf.ConflictError, rf.UnfinishedError)


class Racer(NamedTuple):
    """A job, and how to see its effect in a `jobs.State`.

    A job that `publishes` has no effect if it is refused. One that only changes the history may be refused half done.
    """

    run: Callable
    has_landed: Callable
    publishes: bool = True
    refusals: tuple = REFUSALS

    def attempt(self, path, **where):
        """Run the job, and return whether it was accepted."""
        try:
            self.run(path, **where)
        except self.refusals:
            return False
        return True


class Race(NamedTuple):
    first: Racer
    second: Racer
    has_history: bool = True

    def prepare(self, path):
        """With a history, version 1 has files that the latest does not need, and there is no tag."""
        jobs.JOBS["compact" if self.has_history else "first compact"].prepare(path)
        if self.has_history:
            rf.untag(path, "kept")
            rf.compact(path)
        return path

    def check(self, path, first_accepted, second_accepted):
        """Read every version, and see that what was accepted has landed."""
        state = jobs.state_of(path)
        for racer, accepted in [(self.first, first_accepted), (self.second, second_accepted)]:
            assert racer.has_landed(state) if accepted else not (racer.publishes and racer.has_landed(state))


def _texts(state):
    return [record["text"] for record in state.latest[1]]


def _by_id(path, row_id, where):
    dataset = rf.open(path, **where)
    return dataset.subset(dataset.row_ids() == row_id)


def _update(row_id, text):
    return Racer(
        lambda path, **where: rf.update(_by_id(path, row_id, where), {"text": text}),
        lambda state: text in _texts(state),
    )


def _write(mode):
    return Racer(
        lambda path, **where: rf.write(path, [jobs.row(10)], jobs.SCHEMA, index=["n", "text"], mode=mode, **where),
        lambda state: "row 10" in _texts(state),
    )


_OF_A_VERSION = (*REFUSALS, rf.NotFoundError)
DELETE = Racer(lambda path, **where: rf.delete(_by_id(path, 4, where)), lambda state: 4 not in state.latest[0])
TAG = Racer(lambda path, **where: rf.tag(path, "x", 1, **where), lambda state: "x" in state.tags, False, _OF_A_VERSION)
RESTORE = Racer(
    lambda path, **where: rf.restore(path, 1, **where), lambda state: 1 in state.latest[0], True, _OF_A_VERSION
)
EXPIRE = Racer(rf.expire, lambda state: 2 not in state.versions, False)
RACES = {
    "update, update": Race(_update(2, "first"), _update(3, "second")),
    "first update, delete": Race(_update(2, "first"), DELETE, has_history=False),
    "update, append": Race(_update(2, "first"), _write("append")),
    "first tag, overwrite": Race(TAG, _write("overwrite"), has_history=False),
    "overwrite, first tag": Race(_write("overwrite"), TAG, has_history=False),
    "tag, expire": Race(TAG, EXPIRE),
    "expire, tag": Race(EXPIRE, TAG),
    "restore, expire": Race(RESTORE, EXPIRE),
    "expire, restore": Race(EXPIRE, RESTORE),
}


def count_up(path, times, **where):
    """Add 1 to the first row's count, so many times. An update that is refused is made again."""
    while times:
        try:
            view = rf.open(path, **where)[:1]
            rf.update(view, {"count": view[0]["count"] + 1})
            times -= 1
        except REFUSALS:
            time.sleep(random.uniform(0, 0.05))
