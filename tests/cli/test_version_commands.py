"""The commands on versions, and how the reading commands show an edited dataset."""

import json

import pytest
import support
from support import command as run
from support.edits import edited

import recordfmt as rf
from recordfmt import kernel
from recordfmt.display import size_text
from recordfmt.format.history import MARKER
from recordfmt.format.journal import ForeignJournal
from recordfmt.storage import folder_at
from recordfmt.table.files import read_journal

pytestmark = pytest.mark.once


@pytest.fixture
def stored(path):
    """Version 2 lacks ids 0 and 1, version 3 has another note for id 4, and version 4 has id 6 too."""
    dataset = rf.delete(rf.open(support.write(path, 6))[:2])
    rf.update(dataset[2:3], {"note": "new"})
    return support.write(path, [6], mode="append")


def words(output):
    return [line.split() for line in output.splitlines()]


def test_log(stored):
    run("tag", stored, "clean", "--version", 2)
    assert [[line[0], *line[3:]] for line in words(run("log", stored))[2:]] == [
        ["1", "create", "6"],
        ["2", "delete", "4", "clean"],
        ["3", "update", "4"],
        ["4", "append", "5"],
    ]
    second = json.loads(run("log", stored, "--json").splitlines()[1])
    time = rf.history(stored)[1].time.isoformat()
    assert second == {"version": 2, "time": time, "operation": "delete", "rows": 4, "tags": ["clean"]}


def test_tag(stored, unchanged):
    assert unchanged("tag", stored) == "There are no tags.\n"
    assert run("tag", stored, "now") == "Tagged version 4 as 'now'.\n"
    assert json.loads(run("tag", stored, "first", "--version", 1, "--json")) == {"first": 1, "now": 4}
    assert words(run("tag", stored))[2:] == [["first", "1"], ["now", "4"]]
    assert "`recordfmt tag --delete` frees" in unchanged("tag", stored, "first", status=1)
    assert "not a number" in unchanged("tag", stored, "7", status=1)
    assert "did you mean 'first'?" in unchanged("tag", stored, "--delete", "fist", status=1)
    assert "Missing argument 'NAME'" in unchanged("tag", stored, "--delete", status=2)
    assert "first --version 1" in run("tag", stored, "--delete", "first")
    assert [one.tags for one in rf.history(stored)] == [(), (), (), ("now",)]


def test_restore(stored, unchanged):
    assert "rows: 2 added, 1 removed, 1 changed" in unchanged("restore", stored, 1, "--dry-run")
    assert "is the latest already" in unchanged("restore", stored, 4)
    assert "is at version 5, with 6 rows" in run("restore", stored, 1)
    assert support.ids(stored) == list(range(6))


def test_diff(stored):
    rf.rename_fields(rf.drop_fields(rf.open(stored), ["blob", "tokens"]), {"note": "remark"})
    lines = words(run("diff", stored, 1))
    assert ["rows:", "1", "added,", "2", "removed,", "1", "changed"] in lines
    assert ["6", "6", "'note", "6'"] in lines and ["4", "remark", "'note", "4'", "'new'"] in lines
    found = json.loads(run("diff", stored, 1, "--json", "-n", 1))
    assert (found["old_version"], found["new_version"], found["removed_rows"]) == (1, 6, 2)
    assert (found["dropped_fields"], found["renamed_fields"]) == (["tokens", "blob"], {"note": "remark"})
    assert [one["row_id"] for one in found["examples"]["removed"]] == [0]
    assert found["examples"]["changed"] == [{"row_id": 4, "old": {"remark": "note 4"}, "new": {"remark": "new"}}]
    assert "0 added, 2 removed, 0 changed" in run("diff", stored, 1, 2, "-n", 0)
    assert "no difference" in run("diff", stored, 6)
    assert "Missing argument 'OLD'" in run("diff", stored, status=2)


def test_diff_of_two_datasets(stored, tmp_path):
    other = support.write(tmp_path / "other", 8)
    assert "3 added, 0 removed, 1 changed" in run("diff", stored, "--to", other)
    assert "2 added, 0 removed, 0 changed" in run("diff", stored, 1, "--to", other)
    assert "put --to before it" in run("diff", stored, other, status=2)


def test_compact_and_expire(stored, unchanged):
    rows = list(rf.open(stored))
    assert "Would rewrite 2 shards" in unchanged("compact", stored, "--dry-run")
    assert "is at version 5" in run("compact", stored)
    assert "Nothing changed" in unchanged("compact", stored)
    run("tag", stored, "kept", "--version", 3)
    assert "Would give up 3 versions (1-2, 4)" in unchanged("expire", stored, "--dry-run")
    assert json.loads(run("expire", stored, "--keep", 2, "--json"))["versions"] == [1, 2]
    assert "keeps 2 versions (3, 5)" in run("expire", stored)
    support.assert_same(list(rf.open(stored)), rows)


def test_purge(stored, unchanged):
    def holds_erased_data():
        return any(b"note 4" in file.read_bytes() for file in stored.rglob("*") if file.is_file())

    run("tag", stored, "first", "--version", 1)
    assert "The tag 'first' of version 1 prevents this" in unchanged("purge", stored, "--dry-run")
    assert "take them away with `recordfmt tag --delete`" in unchanged("purge", stored, status=1)
    run("tag", stored, "first", "--delete")
    assert holds_erased_data()
    assert "Gave up 4 versions (1-4)" in run("purge", stored)
    assert not holds_erased_data()


def test_purge_says_what_it_erased_and_deleted(stored):
    run("compact", stored)
    sizes = {file: file.stat().st_size for file in stored.rglob("*") if file.is_file()}
    output = run("purge", stored)
    gone = [size for file, size in sizes.items() if not file.exists()]
    assert f"Deleted {len(gone)} files ({size_text(sum(gone))}).\nErased all deleted rows" in output
    assert "Rewrote" not in output and run("purge", stored).startswith("There is nothing to erase")


def test_repair_says_when_row_ids_change(stored, tmp_path):
    assert "have new ids" in run("repair", stored, tmp_path / "a")
    plain = support.write(tmp_path / "plain", 4, shard_rows=2)
    assert "have new ids" not in run("repair", plain, tmp_path / "b")
    min(plain.glob("*.rec")).unlink()
    assert json.loads(run("repair", plain, tmp_path / "c", "--json", status=3))["new_row_ids"]


def test_verify_sees_the_unfinished_first_job_of_another_implementation(path):
    support.write(path, 4)
    (path / "manifest.json").unlink()
    line = json.dumps({"job": {"base": None}, "obsolete": []}).encode()
    (path / ".pending").write_bytes(b"%08x %s\n" % (kernel.crc32c(line), line))
    assert isinstance(read_journal(folder_at(path)), ForeignJournal)
    assert rf.verify(path).unfinished_job and not rf.verify(min(path.glob("*.rec"))).unfinished_job


def test_purge_names_the_results_that_it_discards(stored, unchanged):
    def interrupted(batch):
        if batch["id"][0] > 2:
            raise KeyboardInterrupt
        return {"copy": batch["id"]}

    with pytest.raises(KeyboardInterrupt):
        rf.add_fields(rf.open(stored), interrupted, batch_size=1)
    (folder,) = rf.purge(stored, dry_run=True).discarded_results
    assert f"left unfinished; its results are in {folder}" in unchanged("info", stored)
    assert json.loads(run("info", stored, "--json"))["unfinished_add_fields"] == [folder]
    results = f"the results of an unfinished add_fields in {folder}."
    assert f"Would delete {results}" in unchanged("purge", stored, "--dry-run")
    assert f"Deleted {results}" in run("purge", stored)
    assert "add_fields" not in run("purge", stored) + run("info", stored)


@pytest.mark.parametrize("version", [1, "first"])
def test_reading_an_earlier_version(stored, version):
    rf.tag(stored, "first", 1)
    option = ["--version", version]
    assert "version 1 (the latest is 4), tagged 'first'" in run("info", stored, *option)
    assert json.loads(run("head", stored, "-n", 1, "--json", *option))["id"] == 0
    assert json.loads(run("get", stored, 4, "--json", *option))["note"] == "note 4"
    assert json.loads(run("stats", stored, "--json", *option))["rows"] == 6
    assert json.loads(run("query", stored, "SELECT count(*) AS n FROM records", "--json", *option)) == {"n": 6}
    assert run("export", stored, "-", "--to", "csv", "-c", "id", *option).split()[1:] == list("012345")


@pytest.mark.parametrize("version", ["9", "-1", "0", "", "+-1", "²", "9" * 5000])
def test_an_unknown_version(stored, version):
    assert " has no " in run("head", stored, "--version", version, status=1)


def test_the_viewer_is_given_the_version(stored):
    assert "has no tag 'first'" in run("view", stored, "--version", "first", "--port", 0, status=1)


def test_row_ids_can_be_shown_and_exported(stored, tmp_path):
    assert words(run("head", stored, "-n", 1, "-c", "_row_id,id"))[2] == ["0", "2", "2"]
    assert json.loads(run("get", stored, 1, "-c", "_row_id", "--json")) == {"_row_id": 3}
    for name in ("out.csv", "out.jsonl", "out.parquet"):
        run("export", stored, tmp_path / name, "-c", "_row_id,note")
        assert "matches 5 of 5 rows, and differs in 0" in run("update", stored, tmp_path / name, "--on", "_row_id")


def test_info_of_edited_data(path):
    model = edited(path)
    rf.expire(path)
    info = json.loads(run("info", path, "--json"))
    assert (info["version"], info["generation"]) == (1, rf.open(path).version)  # the first is the format's
    assert info["rows"] == sum(shard["rows"] for shard in info["shards"]) == len(model)
    assert info["deleted_rows"] == 45 - len(model)

    def size(*suffixes):
        return sum(file.stat().st_size for file in path.iterdir() if file.suffix in suffixes and file.name != MARKER)

    assert (info["bytes"], info["index_bytes"]) == (size(".rec", ".side", ".patch", ".rows"), size(".db", ".summary"))
    sides, patches = len(list(path.glob("*.side"))), len(list(path.glob("*.patch")))
    assert (sum(len(shard["side_files"]) for shard in info["shards"]), len(info["patches"])) == (sides, patches)
    text = run("info", path)
    assert f"6 deleted rows still in the shards, {sides} side files" in text and f"{patches} patch files" in text
