"""What writers make of other implementations' journals, and of features that they lack."""

import json
import shutil

import pytest
from support import command
from support.spec_reader import SPEC, reader

import recordfmt as rf

pytestmark = pytest.mark.once
CONFORMANCE = SPEC / "conformance"
CASES = {case["name"]: case for case in json.loads((CONFORMANCE / "journals/cases.json").read_bytes())}
ERRORS = {"damaged": rf.CorruptError, "unsupported": rf.UnsupportedError}
SCHEMA = {"label": "uint8", "text": "string?"}
RECORD = {"label": 200, "text": None}


def prepare(name, path):
    shutil.copytree(CONFORMANCE / "journals" / CASES[name]["folder"], path)
    (path / ".pending").write_text(CASES[name]["journal"])
    return files(path)


def files(path):
    found = (file for file in path.rglob("*") if file.is_file() and file.name != ".lock")
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in found}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "deleted" in case])
def test_a_discarded_job_loses_just_its_own_files(name, path):
    before = prepare(name, path)
    assert sorted(reader.discarded_files(path) & before.keys()) == CASES[name]["deleted"]
    rows = list(rf.open(path)) if "manifest.json" in before else []
    rf.write(path, [RECORD], SCHEMA, mode="append", resume=False)
    assert sorted(before.keys() - files(path).keys() - {".pending"}) == CASES[name]["deleted"]
    assert list(rf.open(path)) == [*rows, RECORD]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "kind" in case])
def test_a_refused_journal_changes_nothing(name, path):
    before = prepare(name, path)
    with pytest.raises(reader.Refused) as caught:
        reader.discarded_files(path)
    assert caught.value.kind == CASES[name]["kind"]
    with pytest.raises(ERRORS[CASES[name]["kind"]]):
        rf.write(path, [RECORD], SCHEMA, mode="append", resume=False)
    assert files(path) == before
    assert len(rf.open(path)) == 3


@pytest.mark.parametrize(("name", "mode"), [("checkpoint", "append"), ("first-job", "create"), ("job-array", "append")])
def test_foreign_checkpoints_are_neither_resumed_nor_discarded_unasked(name, mode, path):
    before = prepare(name, path)
    with pytest.raises(rf.UnfinishedError, match="resume=False"):
        rf.write(path, [RECORD], SCHEMA, mode=mode)
    with pytest.raises(rf.UnfinishedError, match="another implementation's job"):
        rf.write(path, [RECORD], SCHEMA, mode=mode, resume=True)
    with pytest.raises(rf.UnfinishedError):
        rf.delete(rf.open(path)[:1])
    assert files(path) == before


def test_verify_and_repair_go_by_the_shards_of_a_foreign_first_job(path, tmp_path):
    prepare("first-job", path)
    shutil.copy(path / "new.rec", path / "own.rec")  # which the journal does not name
    (path / "new.rows").unlink()  # or `repair` would report lost edits
    before = files(path)
    report = rf.verify(path)
    assert (report.ok, report.rows, report.shards) == (False, 2, 2)
    command("repair", path, tmp_path / "saved")
    assert list(rf.open(tmp_path / "saved")) == [{"label": 9, "text": "new"}] * 2
    assert files(path) == before


JOBS = {
    "append": lambda path: rf.write(path, [RECORD], mode="append", resume=False),
    "overwrite": lambda path: rf.write(path, [RECORD], SCHEMA, mode="overwrite", resume=False),
    "delete": lambda path: rf.delete(rf.open(path)[:1]),
    "tag": lambda path: rf.tag(path, "name"),
    "compact": rf.compact,
    "expire": lambda path: rf.expire(path, keep=1),
}


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("case", ["refused/manifest-requires", "valid/unknown-writer-requires"])
def test_no_job_changes_a_dataset_with_an_unknown_feature(case, job, path):
    before = files(shutil.copytree(CONFORMANCE / case, path))
    with pytest.raises(rf.UnsupportedError, match="feature-from-the-future"):
        JOBS[job](path)
    assert files(path) == before
