"""verify and repair on datasets with edits and a history."""

import json
import os
import shutil

import pytest
import support
from support import assert_same, command, files, flip
from support.damage import assert_costs, record_bounds, with_members
from support.edits import check
from support.summaries import listed

import recordfmt as rf
from recordfmt.format.shard import Header
from recordfmt.maintenance.repair import repair
from recordfmt.table.opening import open_snapshot

pytestmark = pytest.mark.once
MARKER = "recordfmt-history.rec"


def manifest_of(path, version=None):
    return open_snapshot(path, version).manifest


def only_earlier(path):
    """Compact the dataset, and return the first shard that it had."""
    shard = path / manifest_of(path).shards[0].path
    return rf.compact(path).version, shard


def test_an_edited_dataset_is_sound_and_its_repair_is_plain(path, model, tmp_path):
    calls, latest = [], rf.open(path).version
    report = rf.verify(path, progress=lambda *counts: calls.append(counts))
    assert (report.ok, report.rows, report.shards, report.unfinished_job) == (True, len(model), 5, False)
    assert (report.versions, report.damaged_versions, report.unsupported) == (list(range(1, latest + 1)), [], [])
    sizes = [file.stat().st_size for file in path.glob("*") if file.suffix in (".rec", ".side", ".patch", ".db")]
    sizes += [summary["bytes"] for summary in listed(path)]
    assert calls == sorted(calls) and calls[-1] == (report.bytes, sum(sizes) - (path / MARKER).stat().st_size)
    before, outcome = files(path), repair(path, tmp_path / "new")
    assert (outcome.saved, outcome.lost, outcome.notes, files(path)) == (len(model), [], [], before)
    check(rf.open(tmp_path / "new"), dict(enumerate(model.values())))
    new = manifest_of(tmp_path / "new")
    assert (new.stamp, new.index) == (None, manifest_of(path).index) and rf.verify(tmp_path / "new").ok


def test_one_version_is_verified_or_repaired(path, model, tmp_path):
    rf.tag(path, "first", 1)
    flip(path / manifest_of(path).shards[0].sides[0].path, 100)
    assert command("verify", path, "--version", "first").startswith("OK: 40 intact rows in 4 shards (")
    assert json.loads(command("verify", path, "--version", "2", "--json"))["versions"] == [2]
    command("repair", path, tmp_path / "new", "--version", "first")
    assert support.ids(tmp_path / "new") == list(range(40))
    assert "has no version 99" in command("verify", path, "--version", "99", status=1)
    assert "lone shard" in command("verify", support.shards(path)[0], "--version", "1", status=1)


def test_problems_have_present_rows_and_names(path, model, tmp_path):
    shard = path / manifest_of(path).shards[2].path
    flip(shard, b"note 26")
    problem = assert_costs(path, tmp_path / "new", model, {26}).problems[0]
    assert (problem.file, problem.row, problem.field) == (str(shard), 22, "remark")
    assert problem.message == "row 22 (record 6 of this file): field 'remark' fails its checksum"


@pytest.mark.parametrize("where", [b"note 24", b"note 27", b"blob-000021"], ids=["deleted", "replaced", "dropped"])
def test_damage_to_what_is_gone_costs_no_row(path, model, tmp_path, where):
    assert 24 not in model and model[27]["remark"] == "sparse"
    flip(path / manifest_of(path).shards[2].path, where)
    report = assert_costs(path, tmp_path / "new", model, set())
    assert "costs no row" in report.problems[0].message and report.damaged_versions == report.versions
    assert not rf.verify(path, version=1).ok


def test_each_damaged_head_costs_the_rows_that_take_a_value_from_it(path, tmp_path, monkeypatch):
    """Every value says which file it is in, so the rows themselves tell which records they need."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    rf.write(path, [{"a": f"<shard {i}>"} for i in range(64)], shard_rows=32)
    ds = rf.add_fields(rf.open(path), {"b": [f"<side {i}>" for i in range(64)]})
    ds = rf.update(ds.subset([1, 33]), {"a": ["<one 1>", "<one 33>"], "b": ["<two 1>", "<two 33>"]})
    ds = rf.update(ds.subset([2, 33]), {"b": ["<three 2>", "<three 33>"]})
    ds = rf.delete(ds.subset([0, 34]))
    model, manifest = dict(zip(ds.row_ids().tolist(), ds, strict=True)), manifest_of(path)
    assert len(manifest.patches) == 2
    for entry in manifest.entries():
        file = path / entry.path
        data, bounds = file.read_bytes(), record_bounds(file)
        for record in range(min(entry.rows, 3)):
            stored = data[bounds[record] : bounds[record + 1]]
            needing = {i for i, row in model.items() if any(value.encode() in stored for value in row.values())}
            flip(file, bounds[record] + 5)
            assert_costs(path, tmp_path / f"{entry.path}-{record}", model, needing)
            file.write_bytes(data)


def test_a_missing_patch_loses_its_rows_and_gives_no_old_value(path, model, tmp_path):
    (patch,) = (one for one in manifest_of(path).patches if "score" in one.layout.schema.positions)
    (path / patch.path).unlink()
    updated = {i for i, record in model.items() if record["score"] == -1}
    assert_costs(path, tmp_path / "new", model, updated)


def test_a_side_file_is_saved_without_its_ends_or_its_name(path, model, tmp_path):
    shards = manifest_of(path).shards
    cut, renamed = (path / shard.sides[0].path for shard in shards[1:3])
    cut.write_bytes(bytes(20) + cut.read_bytes()[20 : record_bounds(cut)[8] + 3])
    renamed.rename(path / "mine.bak")
    outcome = repair(path, tmp_path / "new")
    assert outcome.lost_rows == 2 and "found in mine.bak" in str(outcome.notes)
    assert_same(list(rf.open(tmp_path / "new")), [record for i, record in model.items() if i not in (18, 19)])


def test_a_lost_set_of_deleted_rows_brings_none_back(path, tmp_path):
    support.write(path, 30, shard_rows=10)
    rf.delete(rf.open(path).subset([4, 12]))
    stored = manifest_of(path).shards[1].deleted
    flip(path / stored.path, stored.offset + 2)
    model = {i: support.record(i) for i in range(30) if i not in (4, 12)}
    (problem,) = assert_costs(path, tmp_path / "new", model, range(10, 20)).problems
    assert problem.file == str(path / stored.path) and "repair --version" in problem.message
    (path / stored.path).unlink()
    assert_costs(path, tmp_path / "newer", model, range(20))


def test_lost_ids_lose_the_rows_that_may_be_updated(path, tmp_path):
    support.write(path, 100)
    rf.delete(rf.open(path).subset([4]))
    ds = rf.compact(path)
    model, shard_ids = {i: support.record(i) for i in range(100) if i != 4}, path / manifest_of(path).shards[0].ids.path
    flip(shard_ids, 2)
    assert_costs(path, tmp_path / "unpatched", model, set())
    flip(shard_ids, 2)
    rf.update(ds.subset([9, 12]), {"note": "new"})
    patch_ids = path / manifest_of(path).patches[0].ids.path
    flip(patch_ids, 2)
    assert_costs(path, tmp_path / "patch", model, range(10, 14))
    flip(patch_ids, 2), flip(shard_ids, 2)
    assert_costs(path, tmp_path / "shard", model, model)


def test_a_flipped_bit_in_any_file_of_any_version_is_one_files_problem(path):
    support.write(path, 40)
    ds = rf.add_fields(rf.delete(rf.open(path)[:2]), {"x": range(38)})
    rf.update(ds.subset([1, 5]), {"x": 0})
    rf.delete(rf.compact(path)[:1])
    checked = [file for file in path.rglob("*.*") if file.name not in (MARKER, ".pending", ".lock")]
    assert {file.suffix for file in checked} == {".rec", ".side", ".patch", ".rows", ".db", ".json"}
    for file in checked:
        flip(file, file.stat().st_size // 2)
        report = rf.verify(path)
        assert {problem.file for problem in report.problems} == {str(file)} and not report.unsupported
        flip(file, file.stat().st_size // 2)


def test_damage_that_only_earlier_versions_have(path, model):
    latest, shard = only_earlier(path)
    flip(shard, b"blob-000002")
    report = rf.verify(path)
    assert (report.rows, report.damaged_versions) == (len(model), list(range(1, latest)))
    assert [(problem.file, problem.row) for problem in report.problems] == [(str(shard), None)] * 2
    assert report.problems[0].message.endswith(f"this affects only versions 1 to {latest - 1}")
    output = command("verify", path, status=1)
    assert "recordfmt expire" in output and "repair" not in output and rf.verify(path, version=latest).ok
    rf.expire(path)
    assert rf.verify(path).ok


def test_lost_manifests_and_tags_are_reported(path, model):
    rf.tag(path, "first", 1)
    (path / "versions/00000002.json").unlink(), flip(path / "versions/00000003.json", 300)
    report = rf.verify(path)
    assert (len(report.problems), report.damaged_versions, report.rows) == (2, [2, 3], len(model))
    assert [problem.file for problem in rf.verify(path, version=3).problems] == [str(path / "versions/00000003.json")]
    flip(path / "versions/history.json", 100)
    for version, rows in [(None, len(model)), (1, 40), ("first", 0)]:
        report = rf.verify(path, version=version)
        assert (report.problems[0].file, report.rows) == (str(path / "versions/history.json"), rows)


@pytest.mark.parametrize("harm", [os.remove, lambda manifest: flip(manifest, 200)], ids=["lost", "damaged"])
def test_repair_falls_back_on_the_newest_kept_manifest(path, model, tmp_path, harm):
    before = rf.open(path).version
    rf.delete(rf.open(path)[:1])
    harm(path / "manifest.json")
    assert "recordfmt repair" in command("verify", path, status=1)
    output = command("repair", path, tmp_path / "new", status=3)
    assert f"the last change is lost, and any other since version {before}," in output
    assert_same(list(rf.open(tmp_path / "new")), list(model.values()))
    (path / "versions/history.json").unlink()
    command("repair", path, tmp_path / "first", "--version", "1")
    assert support.ids(tmp_path / "first") == list(range(40))


def test_repair_brings_deleted_rows_back_only_when_told_to(path, tmp_path):
    support.write(path, 10)
    rf.delete(rf.open(path)[:2])
    assert "deleted rows come back" in command("repair", support.shards(path)[0], tmp_path / "lone")
    (path / "manifest.json").unlink(), shutil.rmtree(path / "versions")
    assert [problem.file for problem in rf.verify(path).problems] == [str(path / "manifest.json")]
    output = command("repair", path, tmp_path / "new", status=1)
    assert "deleted rows come back" in output and MARKER in output and not (tmp_path / "new").exists()
    (path / MARKER).unlink()
    assert "deleted rows come back" in command("repair", path, tmp_path / "new", status=3)
    assert support.ids(tmp_path / "new") == list(range(10))


@pytest.mark.parametrize("members", [{"version": 2}, {"requires": ["holograms"]}], ids=["version", "requires"])
@pytest.mark.parametrize("name", ["manifest.json", "versions/history.json", "versions/00000002.json"])
def test_a_later_release_is_not_damage(path, model, name, members):
    (path / name).write_bytes(with_members((path / name).read_bytes(), **members))
    report = rf.verify(path)
    assert (report.ok, report.unsupported, report.damaged_versions) == (False, [str(path / name)], [])
    assert [problem.file for problem in report.problems] == report.unsupported
    output = command("verify", path, status=1)
    assert "A newer release is needed" in output and "repair" not in output and "damage" not in output


def test_a_shard_of_a_later_release_is_not_damage(path, tmp_path, monkeypatch):
    support.write(path, 5)
    with monkeypatch.context() as patch:
        pack = Header.pack
        patch.setattr(Header, "pack", lambda header: pack(header, ["holograms"]))
        support.write(path, 3, mode="append")
    for _ in range(2):
        report = rf.verify(path)
        assert (report.rows, report.unsupported, report.damaged_versions) == (5, [str(support.shards(path)[1])], [])
        assert "repair" not in command("verify", path, status=1)
        for job in (repair, lambda source, new: rf.merge([source], new)):
            with pytest.raises(rf.UnsupportedError, match="holograms"):
                job(path, tmp_path / "new")
        rf.update_metadata(rf.open(path), {"has": "a history"})


@pytest.mark.parametrize("lose_manifest", [False, True])
def test_repair_obeys_requires(path, model, tmp_path, lose_manifest):
    if lose_manifest:
        (path / "manifest.json").unlink()
    newest = max(path.glob("versions/0*.json")) if lose_manifest else path / "manifest.json"
    newest.write_bytes(with_members(newest.read_bytes(), requires=["holograms"]))
    with pytest.raises(rf.UnsupportedError, match="holograms"):
        repair(path, tmp_path / "new")


def once(job):
    """A progress function that runs a job at its first call."""
    jobs = [job]
    return lambda *counts: jobs and jobs.pop()()


@pytest.mark.parametrize("job", ["overwrite", "reindex"])
def test_a_job_that_publishes_meanwhile_is_not_damage(path, job):
    support.write(path, 20, shard_rows=5)
    jobs = {
        "overwrite": lambda: support.write(path, 7, mode="overwrite"),
        "reindex": lambda: command("reindex", path, "--index", "note"),
    }
    report = rf.verify(path, progress=once(jobs[job]))
    assert (report.ok, report.versions, report.rows) == (True, [2], len(rf.open(path)))


@pytest.mark.parametrize("job", [rf.expire, rf.purge])
def test_versions_that_are_given_up_meanwhile_are_not_damage(path, model, job):
    only_earlier(path)
    report = rf.verify(path, progress=once(lambda: job(path)))
    assert (report.ok, report.rows, len(report.versions)) == (True, len(model), 1)


def test_an_edit_meanwhile_hides_no_damage(path, model):
    flip(path / manifest_of(path).shards[2].path, b"note 26")
    report = rf.verify(path, progress=lambda *counts: rf.update_metadata(rf.open(path), {"at": list(counts)}))
    assert report.rows == len(model) - 1


def test_what_is_replaced_for_good_is_refused(path, model, tmp_path):
    only_earlier(path)
    with pytest.raises(rf.ReplacedError):
        rf.verify(path, version=1, progress=once(lambda: rf.expire(path)))
    plain, sizes = support.write(tmp_path / "plain", 1), iter(range(2, 99))

    def overwrite(*counts):
        support.write(plain, next(sizes), mode="overwrite")

    with pytest.raises(rf.ReplacedError):
        rf.verify(plain, progress=overwrite)
    with pytest.raises(rf.ReplacedError):
        repair(plain, tmp_path / "new", once(overwrite))
    assert not (tmp_path / "new/manifest.json").exists()


@pytest.mark.parametrize("name", ["manifest.json", "versions/history.json", "versions/00000002.json"])
def test_a_flipped_bit_in_a_version_number_is_damage(path, model, name):
    flip(path / name, (path / name).read_bytes().index(b'"version": 1') + 11, bit=1)
    report = rf.verify(path)
    assert (report.problems[0].file, report.unsupported) == (str(path / name), [])
