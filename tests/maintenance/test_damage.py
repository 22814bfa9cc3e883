"""verify, reindex and repair, mostly through the command line."""

import contextlib
import errno
import json
import os
import pty
import shutil
import sqlite3
import subprocess
import sys

import pytest
import support
from support import SCHEMA, command, files, flip, ids, record, shards

import recordfmt as rf
from recordfmt.maintenance.repair import repair
from recordfmt.storage import InputFile


@pytest.fixture
def stored(path):
    return support.write(path, 90, shard_rows=30, metadata={"a": 1})


def indexes(path):
    return sorted(path.glob("*.db"))


def offset_of(shard, row):
    data = shard.read_bytes()
    table = int.from_bytes(data[-56:-48], "little")
    return int.from_bytes(data[table + 8 * row :][:8], "little")


def without(*lost):
    return [row for row in range(90) if row not in lost]


def test_verify_lists_all_damage(stored):
    assert command("verify", stored).startswith("OK: 90 intact rows in 3 shards")
    first, second, third = shards(stored)
    flip(first, b"blob-000007"), flip(first, b"note 7")
    flip(second, offset_of(second, 2) + 9)
    third.unlink(), indexes(stored)[0].unlink()
    before, report = files(stored), rf.verify(stored)
    assert [(problem.file, problem.row, problem.rows, problem.field) for problem in report.problems] == [
        (str(first), 7, 1, "blob"),
        (str(first), 7, 1, "note"),
        (str(first), None, None, None),
        (str(first.with_suffix(".db")), None, None, None),
        (str(second), 32, 1, None),
        (str(second), None, None, None),
        (str(third), 60, 30, None),
    ]
    assert (report.ok, bool(report), report.rows, files(stored)) == (False, False, 58, before)
    assert f"{first}: row 7: field 'blob' fails its checksum" in command("verify", stored, status=1)
    assert json.loads(command("verify", stored, "--json", status=1))["problems"][4]["row"] == 32


def test_verify_shows_progress_on_a_terminal(stored):
    calls = []
    report = rf.verify(stored, progress=lambda *counts: calls.append(counts))
    assert calls == sorted(calls) and (calls[0][0], calls[-1]) == (0, (report.bytes, report.bytes))
    ours, theirs = pty.openpty()
    arguments = [sys.executable, "-m", "recordfmt", "verify", stored]
    subprocess.run(arguments, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"Verifying" in os.read(ours, 10_000)
    os.close(ours), os.close(theirs)


def test_verify_of_what_is_no_dataset(tmp_path):
    assert "no such file or folder" in command("verify", tmp_path / "nothing", status=1)
    assert "no manifest.json" in command("verify", tmp_path, status=1)


def test_reindex_mends_missing_stale_and_swapped_indexes(stored, tmp_path):
    before = files(stored)
    assert command("reindex", stored) == "No index needed rebuilding.\n" and files(stored) == before
    first, second, third = indexes(stored)
    first.replace(second)
    with contextlib.closing(sqlite3.connect(third)) as connection, connection:
        connection.execute("DELETE FROM records")
    assert ids(stored) == without()
    assert command("verify", stored, status=1).count("`recordfmt reindex` rebuilds it") == 3
    assert "Rebuilt 3 indexes" in command("reindex", stored)
    assert rf.verify(stored).ok
    assert files(stored) | {"manifest.json": b""} == before | {"manifest.json": b""}


def test_reindex_changes_fields_and_rewrites_no_shard(stored):
    before = [(shard, shard.stat().st_ino, shard.stat().st_mtime_ns) for shard in shards(stored)]
    command("reindex", stored, "--index", "note,tokens")
    assert [(shard, shard.stat().st_ino, shard.stat().st_mtime_ns) for shard in shards(stored)] == before
    support.write(stored, [91], mode="append")
    assert rf.verify(stored).ok and json.loads(command("info", stored, "--json"))["index"] == ["tokens", "note"]
    notes = []
    for index in indexes(stored):
        with contextlib.closing(sqlite3.connect(index)) as connection:
            notes += [note for (note,) in connection.execute("SELECT note FROM records ORDER BY _row")]
    assert notes == [record(row)["note"] for row in [*range(90), 91]]
    assert "did you mean 'note'" in command("reindex", stored, "--index", "nite", status=1)


def test_reindex_does_not_index_damage(stored):
    flip(shards(stored)[1], b"note 41")
    assert "row 41 (row 11 of this shard): field 'note'" in command("reindex", stored, "--index", "note", status=1)
    assert json.loads(command("info", stored, "--json"))["index"] == ["id"]


def test_merge_command(stored, tmp_path):
    assert "Merged 120 rows from 2 parts" in command("merge", shards(stored)[2], stored, tmp_path / "all")
    assert ids(tmp_path / "all") == [*range(60, 90), *range(90)]


def repaired(source, tmp_path, status=3):
    """What the command said, and the ids that it saved."""
    folder = source if source.is_dir() else source.parent
    before, output = files(folder), command("repair", source, tmp_path / "new", status=status)
    assert files(folder) == before and rf.verify(tmp_path / "new").ok
    return output, ids(tmp_path / "new")


def test_repair_of_an_intact_dataset_is_a_copy(stored, tmp_path):
    assert repaired(stored, tmp_path, status=0)[0].endswith("lost 0.\n")
    assert files(tmp_path / "new") == files(stored)


def test_repair_says_what_was_lost(stored, tmp_path):
    first, second, third = shards(stored)
    flip(first, b"blob-000007")
    os.truncate(second, offset_of(second, 20) + 5)
    third.unlink()
    output, saved = repaired(stored, tmp_path)
    assert saved == without(7, *range(50, 90)) and rf.open(tmp_path / "new").metadata == {"a": 1}
    for part in ["row 7: field 'blob'", "rows 50 to 59 (rows 20 to 29 of this shard)", "rows 60 to 89", "lost 41."]:
        assert part in output


@pytest.mark.parametrize("filler", [b"", bytes(300), b"\xf5\x52\x9c\x02" * 500], ids=["cut out", "zeros", "syncs"])
def test_repair_finds_records_again_after_a_hole(stored, tmp_path, filler):
    shard = shards(stored)[0]
    data = shard.read_bytes()
    shard.write_bytes(data[: offset_of(shard, 7) - 3] + filler + data[offset_of(shard, 9) + 2 :])
    assert repaired(stored, tmp_path)[1] == without(6, 7, 8, 9)


def test_repair_when_a_few_bytes_of_a_value_are_cut_out(stored, tmp_path):
    shard = shards(stored)[0]
    shard.write_bytes(shard.read_bytes().replace(b"blob-000007", b"", 1))
    assert repaired(stored, tmp_path)[1] == without(7)


@pytest.mark.parametrize("harm", [os.remove, lambda manifest: flip(manifest, 200)])
def test_repair_without_a_manifest(stored, tmp_path, harm):
    harm(stored / "manifest.json")
    with pytest.raises(rf.Error, match="recordfmt repair"):
        rf.open(stored)
    output, saved = repaired(stored, tmp_path, status=0)
    assert saved == without() and "metadata is lost" in output


@pytest.mark.parametrize("number", [0, 1, 2])
def test_a_missing_shard_is_noticed_without_a_manifest(stored, tmp_path, number):
    (stored / "manifest.json").unlink(), shards(stored)[number].unlink()
    output, saved = repaired(stored, tmp_path)
    assert len(saved) == 60 and f"0000{number}-*.rec: 1 shard(s) missing" in output


def test_a_lone_shard_with_neither_start_nor_trailer(path, tmp_path):
    shard = shards(support.write(path, 2000, compression="zstd"))[0]
    shard.write_bytes(bytes(100) + shard.read_bytes()[100:-10])
    output, saved = repaired(shard, tmp_path)
    assert saved == list(range(2000)) and "perhaps more that cannot be counted" in output


def test_swapped_shards_go_back_and_strangers_stay_out(stored, tmp_path):
    first, second, third = shards(stored)
    first.rename(tmp_path / "swap"), second.rename(first), (tmp_path / "swap").rename(second)
    shutil.copy(shards(support.write(tmp_path / "other", range(500, 530)))[0], third)
    assert repaired(stored, tmp_path)[1] == list(range(60))


def test_a_shard_is_found_under_any_name(stored, tmp_path):
    shards(stored)[1].rename(stored / "mine.bak")
    assert repaired(stored, tmp_path, status=0)[1] == without()


def test_a_shard_that_may_not_be_read_is_not_lost(stored, tmp_path, monkeypatch):
    private, real_open = shards(stored)[1], os.open

    def guarded(file, *arguments, **options):
        if file == private:
            raise PermissionError(errno.EACCES, "Permission denied")
        return real_open(file, *arguments, **options)

    monkeypatch.setattr(os, "open", guarded)
    assert f"{private}: Permission denied" in command("repair", stored, tmp_path / "new", status=1)
    assert not (tmp_path / "new/manifest.json").exists()


def test_repair_of_an_unfinished_job(path, tmp_path):
    with pytest.raises(rf.SchemaError):
        rf.write(path, [*map(record, range(5)), {}], SCHEMA, shard_rows=2)
    assert "resume=True" in command("verify", path, status=1) and rf.verify(path).unfinished_job
    assert repaired(path, tmp_path, status=0)[1] == [0, 1, 2, 3]


@pytest.mark.parametrize("outer_row", [0, 1])
@pytest.mark.parametrize("wiped", [4, 500])
def test_a_shard_inside_a_value_is_not_taken_for_records(path, tmp_path, outer_row, wiped):
    inner = shards(support.write(tmp_path / "inner", range(500, 520)))[0].read_bytes()
    rf.write(path, [record(row) | ({"blob": inner} if row == outer_row else {}) for row in range(30)], SCHEMA)
    shard = shards(path)[0]
    data, start = bytearray(shard.read_bytes()), offset_of(shard, outer_row)
    data[start : start + wiped] = bytes(wiped)
    shard.write_bytes(data[: offset_of(shard, 30)])
    assert repaired(path, tmp_path)[1] == [row for row in range(30) if row != outer_row]


def test_a_block_that_the_disk_cannot_read(path, tmp_path, monkeypatch):
    shard, pread = shards(support.write(path, 300))[0], os.pread
    lost = [row for row in range(300) if offset_of(shard, row + 1) > 8192 and offset_of(shard, row) < 12_288]

    def failing(descriptor, size, offset):
        if os.path.samestat(os.fstat(descriptor), shard.stat()) and offset < 12_288 and offset + size > 8192:
            raise OSError(errno.EIO, "Input/output error")
        return pread(descriptor, size, offset)

    monkeypatch.setattr(os, "pread", failing)
    with (
        open(os.devnull, "wb") as unreadable,
        monkeypatch.context() as patch,
        pytest.raises(rf.StorageError, match=f"cannot read {shard}"),
    ):
        patch.setattr(InputFile, "fileno", lambda file: unreadable.fileno())  # for the kernel's own reads
        rf.open(path, mmap=False)[lost[1]]
    assert "the disk cannot read 4,096" in command("verify", path, status=1)
    assert repair(path, tmp_path / "new").lost_rows == len(lost)
    assert ids(tmp_path / "new") == [row for row in range(300) if row not in lost]


def test_repair_harms_nothing(stored, tmp_path):
    other = support.write(tmp_path / "other", 1)
    (tmp_path / "junk.rec").write_bytes(b"junk" * 100)
    for source, destination, cause in [
        (stored, stored, "leaves its source alone"),
        (stored, stored / "inside", "leaves its source alone"),
        (stored, other, "already holds a dataset"),
        (tmp_path / "junk.rec", tmp_path / "new", "no manifest or header gives a schema"),
    ]:
        assert cause in command("repair", source, destination, status=1)
    assert (ids(stored), ids(other)) == (without(), [0])


def test_a_reindex_that_failed_is_not_taken_for_unpublished_rows(path):
    rf.write(path, map(record, range(4)), SCHEMA, shard_rows=2)
    shard = shards(path)[1]
    data = bytearray(shard.read_bytes())
    data[offset_of(shard, 0)] ^= 1
    shard.write_bytes(data)
    assert "row 2" in command("reindex", path, "--index", "note", status=1)
    assert (path / ".pending").exists() and not rf.verify(path).unfinished_job
    assert "unfinished" not in command("info", path)
