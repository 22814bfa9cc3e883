"""A job publishes at each step of a query in turn, which then gives the right rows or `ReplacedError`."""

import itertools
import shutil

import pytest
import support

import recordfmt as rf
from recordfmt.index import checking, connections
from recordfmt.maintenance.reindex import reindex
from recordfmt.table.record_file import RecordFile

pytestmark = [pytest.mark.once, pytest.mark.filterwarnings("error")]

STEPS = [(RecordFile, "index_problem"), (connections, "connect"), (connections, "signature"), (checking, "signature")]


def overwrite(path):
    support.write(path, range(100, 104), mode="overwrite")


def change_index(path):
    reindex(path, ["id", "note"])


def expire(path):
    rf.compact(path)
    rf.expire(path, keep=1)


def answer_in_race(path, job, step):
    """Return the query's outcome if the job runs before one of its steps, or None if it has fewer steps."""
    dataset, counter = rf.open(path), itertools.count()

    def interrupted(function):
        def call(*arguments):
            if next(counter) == step:
                job(path)
            return function(*arguments)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for owner, name in STEPS:
            patch.setattr(owner, name, interrupted(getattr(owner, name)))
        try:
            answer = tuple(dataset.where("id > 1 AND len(note) > 0").row_ids().tolist())
        except rf.ReplacedError:
            answer = "replaced"
    return answer if next(counter) > step else None


@pytest.mark.parametrize(
    ("job", "expected"), [(overwrite, {(2, 3), "replaced"}), (change_index, {(2, 3)}), (expire, {(2, 3), "replaced"})]
)
def test_a_job_at_each_step_of_a_query(tmp_path, job, expected):
    original = support.write(tmp_path / "original", 4)
    if job is expire:
        rf.update(rf.open(original)[1:], {"note": "new"})
    answers = []
    for step in itertools.count():
        if (answer := answer_in_race(shutil.copytree(original, tmp_path / str(step)), job, step)) is None:
            break
        answers.append(answer)
    assert answers and set(answers) <= expected and ("replaced" in answers) == ("replaced" in expected)
