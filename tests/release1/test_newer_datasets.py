"""Release 1, in a process of its own, reads a dataset with a history rightly or refuses it, and never changes it."""

import json
import os
import shutil

import pytest
import support
from freeze_release import FROZEN, datasets, newer
from freeze_release import jobs as killed
from support import jobs
from support.disk import Disk, image_of, lay_out

import recordfmt as rf

pytestmark = pytest.mark.once
REQUIREMENTS = ("history", "deleted_rows", "layouts", "side_files", "patches", "float8")


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def is_refusal(outcome):
    return outcome.get("error") == "UnsupportedError" and any(name in outcome["message"] for name in REQUIREMENTS)


def crash_images(job, path):
    """What the job leaves if its process dies at any step, and for one that starts the history, if the power fails."""
    images = set()

    def look(disk, call):
        if call in ("fsync", "replace", "unlink"):
            images.update(disk.crash_images() if job.is_first else [frozenset(disk.after_death().items())])

    job.prepare(path)
    with Disk(path, after_call=look).installed():
        job.run(path)
    return images


def lay_out_all(folder, images):
    paths = [folder / str(number) for number in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        lay_out(path, image)
    return paths


def assert_every_job_is_refused(release1, paths):
    before = list(map(image_of, paths))
    for path, image, outcomes in zip(paths, before, release1.call(newer.change_each, paths), strict=True):
        assert image_of(path) == image
        for name, outcome in outcomes.items():
            assert is_refusal(outcome) or ("manifest.json" not in image and "error" in outcome), (name, outcome)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The dataset after each kind of job."""
    paths = {name: job.prepare(tmp_path_factory.mktemp("job") / "data") for name, job in jobs.JOBS.items()}
    for name, path in paths.items():
        jobs.JOBS[name].run(path)
    return paths


def test_it_reads_what_needs_no_feature_and_names_the_feature_of_the_rest(release1, finished):
    readable = set()
    for (name, path), outcomes in zip(
        finished.items(), release1.call(newer.read_each, [*finished.values()]), strict=True
    ):
        if is_refusal(outcomes["open"]):
            assert all(map(is_refusal, outcomes.values()))
        else:
            assert all(outcome == {"result": list(rf.open(path))} for outcome in outcomes.values()), name
            readable.add(name)
    first = {"first tag", "first update_metadata", "first compact"}
    assert readable == first | {"compact", "restore", "expire", "purge", "overwrite", "discard"}
    assert_every_job_is_refused(release1, list(finished.values()))


def test_it_makes_no_dataset_of_the_shards_if_the_manifest_is_lost(release1, finished, tmp_path):
    paths = lay_out_all(tmp_path, list(map(image_of, finished.values())))
    for path in paths:
        (path / "manifest.json").unlink()
    for outcomes in release1.call(newer.read_each, paths):
        assert is_refusal(outcomes["repair"]) and "error" in outcomes["open"] and "error" in outcomes["merge"]
    assert_every_job_is_refused(release1, paths)


def test_after_a_crash_at_any_step(release1, tmp_path):
    names = ["first tag", "first delete", "first compact", "dense update", "restore", "purge", "overwrite"]
    images = [dict(one) for name in names for one in crash_images(jobs.JOBS[name], tmp_path / name / "data")]
    paths = lay_out_all(tmp_path / "crashed", images)
    for path, outcomes in zip(paths, release1.call(newer.read_each, paths), strict=True):
        assert all(is_refusal(one) or one == {"result": list(rf.open(path))} for one in outcomes.values())
    with_history = [path for path in paths if (path / "versions/history.json").exists()]
    assert_every_job_is_refused(release1, with_history)
    assert 50 < len(with_history) < len(paths)

    rows = [list(rf.open(path)) for path in paths]
    for path in paths:
        (path / "manifest.json").unlink()
    for own, outcomes in zip(rows, release1.call(newer.read_each, paths), strict=True):
        assert is_refusal(outcomes["repair"]) or outcomes["repair"] == {"result": own}


def test_a_copy_without_dotfiles_is_fenced_again_by_the_next_job(release1, finished, path):
    shutil.copytree(finished["purge"], path, ignore=shutil.ignore_patterns(".*"))
    rf.tag(path, "copied")
    assert_every_job_is_refused(release1, [path])


def test_until_then_release_1_may_end_its_history_and_no_wrong_version_is_read(release1, finished, path):
    shutil.copytree(finished["compact"], path, ignore=shutil.ignore_patterns(".*"))
    rows = list(rf.open(path))
    release1.call(newer.append, path)
    assert list(rf.open(path))[:-1] == rows and [version.version for version in rf.history(path)] == [5]
    rf.delete(rf.open(path)[-1:])
    assert "belong to no version" in jobs.purge(path)[0] and list(rf.open(path)) == rows


@pytest.mark.parametrize("name", datasets.CASES)
def test_its_datasets_can_be_edited(name, path):
    shutil.copytree(FROZEN / "datasets" / name, path)
    first, rows = rf.open(path).version, list(rf.open(path))
    dataset = rf.add_fields(rf.open(path), {"added": list(range(len(rows)))}, {"added": "int64"})
    dataset = rf.update(rf.delete(dataset[:1])[-1:], {"added": -1})
    expected = [row | {"added": at if at + 1 < len(rows) else -1} for at, row in enumerate(rows)][1:]
    support.assert_same(list(dataset), expected)
    support.assert_same(list(rf.open(path, version=first)), rows)
    rf.purge(path)
    support.assert_same(list(rf.open(path)), expected)
    assert rf.verify(path).ok and not json.loads((path / "manifest.json").read_text())["requires"]


@pytest.mark.parametrize("mode", ["append", "overwrite"])
def test_its_killed_job_is_not_discarded_by_an_edit_and_can_be_resumed(mode, path):
    before = image_of(shutil.copytree(FROZEN / "jobs" / mode, path))
    for job in (lambda: rf.delete(rf.open(path)[:1]), lambda: rf.tag(path, "x"), lambda: rf.purge(path)):
        with pytest.raises(rf.UnfinishedError, match="resume=True"):
            job()
    assert image_of(path).items() == before.items() - {(".lock", b"")}
    assert killed.finish(path, mode) == killed.CHECKPOINTED_ROWS
    assert [record["id"] for record in rf.delete(rf.open(path)[:1])] == killed.IDS[mode][1][1:]


def test_it_refuses_8_bit_floats_by_name_and_never_changes_them(release1, tmp_path):
    schema, record = {"n": "int64", "x": "float8_e4m3fn[-1]"}, {"n": 1, "x": [0.5]}
    written, lost, unfinished, replacing, added = paths = [tmp_path / str(number) for number in range(5)]
    for path in (written, lost):
        rf.write(path, [record], schema)
    (lost / "manifest.json").unlink()
    for path in (replacing, added):
        rf.write(path, [{"n": 1, "text": "a"}], newer.SCHEMA)
    rf.add_fields(rf.open(added), {"x": [0.5]}, {"x": "float8_e5m2"})
    for path in (unfinished, replacing):
        with pytest.raises(KeyboardInterrupt), rf.Writer(path, schema, mode="overwrite") as writer:
            writer.write(record)
            writer.checkpoint()
            raise KeyboardInterrupt
    for path, outcomes in zip(paths, release1.call(newer.read_each, paths), strict=True):
        if path == replacing:  # whose published rows are still the old ones
            assert outcomes["open"] == {"result": [{"n": 1, "text": "a"}]}
        else:
            assert is_refusal(outcomes["repair"]) and "error" in outcomes["open"] and "error" in outcomes["merge"]
        assert path not in (written, added) or all("'float8'" in one["message"] for one in outcomes.values())
    assert_every_job_is_refused(release1, [written, unfinished, replacing, added])
    shards = image_of(lost)
    release1.call(newer.change_each, [lost])  # which makes a new dataset beside them, as beside any stray files
    assert image_of(lost).items() >= shards.items()
    assert rf.write(unfinished, [record] * 2, schema, mode="overwrite", resume=True) == 2
