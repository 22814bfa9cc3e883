"""The commands that change a dataset with no table: delete, update --set, drop-fields, rename-fields and metadata."""

import json
import shlex

import numpy as np
import pytest
import support
from support import command as run
from support.edits import check, edited

import recordfmt as rf
from recordfmt.cli import main

pytestmark = pytest.mark.once


@pytest.fixture
def stored(path):
    return support.write(path, 12, shard_rows=5, index=["id", "note"], metadata={"split": "train"})


def test_delete_and_its_undo(tmp_path, unchanged):
    path = support.write(tmp_path / "it's mine", 12)
    assert "Would delete 3 of 12 rows." in unchanged("delete", path, "--where", "id < 3", "--dry-run")
    assert "Nothing changed" in unchanged("delete", path, "--where", "id > 99")
    output = run("delete", path, "--where", "id < 3")
    assert "Deleted 3 of 12 rows." in output and "is at version 2, with 9 rows" in output
    assert support.ids(path) == list(range(3, 12))
    (undo,) = [line for line in output.splitlines() if line.startswith("To undo: recordfmt ")]
    run(*shlex.split(undo)[3:])
    assert support.ids(path) == list(range(12))


def test_json_of_a_change(stored):
    expected = {"path": str(stored), "previous_version": 1, "deleted_rows": 1}
    planned = json.loads(run("delete", stored, "--where", "id = 3", "--json", "--dry-run"))
    assert planned == expected | {"dry_run": True, "version": 1, "rows": 12}
    done = json.loads(run("delete", stored, "--where", "id = 3", "--json"))
    assert done == expected | {"dry_run": False, "version": 2, "rows": 11}


def test_update_with_set(stored, unchanged):
    arguments = ["--where", "id IN (2, 7)", "--set", "tokens=[4, 5]", "--set", "id=-1", "--set-null", "note"]
    assert "in 2 of 12 rows" in unchanged("update", stored, *arguments, "--dry-run")
    run("update", stored, *arguments)
    new = {"id": -1, "tokens": np.array([4, 5], np.int32), "note": None}
    support.assert_same(list(rf.open(stored)), [support.record(i) | (new if i in (2, 7) else {}) for i in range(12)])


@pytest.mark.parametrize(
    ("kind", "old", "text", "new"),
    [
        ("string?", "a", "007", "007"),
        ("string?", "a", "null", "null"),
        ("string?", "a", "", ""),
        ("string", "a", "a=b, c", "a=b, c"),
        ("int64", 0, "9007199254740993", 9007199254740993),
        ("float32", 0, "0.1", float(np.float32(0.1))),
        ("bool", True, "false", False),
        ("string[-1]", ["a"], '["b", "c"]', ["b", "c"]),
        ("string[-1]", ["a"], "[]", []),
        ("msgpack", 0, "[1, 2]", [1, 2]),
        ("msgpack", 0, '{"a": null}', {"a": None}),
        ("bytes", b"", '{"base64": "YQ=="}', b"a"),
    ],
)
def test_a_value_is_parsed_by_its_field_s_type(path, kind, old, text, new):
    rf.write(path, [(0, old), (1, old)], {"id": "int8", "x=y": kind})
    run("update", path, "--where", "id >= 0", "--set", f"x=y={text}")
    support.assert_same([record["x=y"] for record in rf.open(path)], [new, new])


def test_drop_and_rename_fields(stored, unchanged):
    assert "Would drop 2 fields: 'blob', 'tokens'." in unchanged("drop-fields", stored, "blob,tokens", "--dry-run")
    assert "recordfmt purge" in run("drop-fields", stored, "blob", "tokens")
    assert "is at version 3" in run("rename-fields", stored, "id=note", "note=id")
    assert rf.open(stored)[1] == {"note": 1, "id": "note 1"}


def test_metadata(stored, unchanged):
    arguments = ["--set", "year=2024", "--set-json", 'classes=["a", 1]', "--remove", "split"]
    assert "Would remove 'split'." in unchanged("metadata", stored, *arguments, "--dry-run")
    run("metadata", stored, *arguments)
    assert json.loads(run("metadata", stored)) == rf.open(stored).metadata == {"year": "2024", "classes": ["a", 1]}
    assert json.loads(run("metadata", stored, "--version", 1)) == {"split": "train"}


MISTAKES = [
    ("delete", 2, "give either --where, or a TABLE"),
    ("delete --where ''", 1, "is empty"),
    ("delete --where 'nite = 1'", 1, "did you mean 'note'?"),
    ("update --set id=1", 2, "give --where with --set"),
    ("update --where id=1", 2, "give --where with --set"),
    ("update --where id=1 --set id", 2, "expected --set FIELD=VALUE"),
    ("update --where id=1 --set id=1 --set id=2", 2, "'id' is given twice"),
    ("update --where id=1 --set note=a --set-null note", 2, "both --set and --set-null"),
    ("update --where id=1 --set nite=a", 1, "did you mean 'note'?"),
    ("update --where id=1 --set id=1.5", 1, "field 'id': expected int64, got '1.5'"),
    ("update --where id=1 --set id=", 1, "expected int64, got ''"),
    ("update --where id=1 --set id=99999999999999999999", 1, "field 'id': expected int64"),
    ("update --where id=1 --set tokens=1,2", 1, "write it in JSON"),
    ("update --where id=1 --set 'note=\udcff'", 1, "field 'note'"),
    ("update --where id=1 --set-null id", 1, "got None"),
    ("update --where id=1 --null note", 2, "--set-null"),
    ("update a.csv --on id --where id=1", 2, "not both"),
    ("drop-fields nite", 1, "did you mean 'note'?"),
    ("drop-fields id tokens blob note", 1, "at least one field"),
    ("rename-fields id=note", 1, "would both be named 'note'"),
    ("rename-fields id", 2, "expected OLD=NEW"),
    ("rename-fields id=", 2, "a new name is missing"),
    ("metadata --remove splat", 1, "did you mean 'split'?"),
    ("metadata --set-json a=b", 2, "--set takes plain text"),
    ("metadata --set split=a --remove split", 2, "given twice"),
    ("metadata --set a=b --version 1", 2, "only the latest"),
    ("restore 7", 1, "has no version 7"),
    ("restore week", 1, "has no tag 'week'"),
    ("compact --shard-size huge", 1, "--shard-size must be"),
    ("expire --keep 0", 2, "--keep"),
]


def test_a_mistake_names_its_cause_and_changes_nothing(stored, unchanged):
    for line, status, cause in MISTAKES:
        name, *arguments = shlex.split(line)
        has_dry_run = any(option.name == "dry_run" for option in main.commands[name].params)
        for more in ([], ["--dry-run"]) if has_dry_run else ([],):
            assert cause in unchanged(name, stored, *arguments, *more, status=status), line


def test_errors_name_commands_and_not_functions(stored):
    shard = support.shards(stored)[0]
    for arguments in (
        ["delete", shard, "--where", "id=1", "--dry-run"],
        ["log", shard],
        ["diff", shard, "--to", shard],
    ):
        assert "`recordfmt merge` makes" in run(*arguments, status=1)
    with rf.Writer(stored, mode="append"):
        assert "rf." not in (output := run("delete", stored, "--where", "id=1", status=1)) and "lock" in output
    with pytest.raises(KeyError), rf.Writer(stored, mode="append") as writer:
        writer.write(support.record(12))
        writer.checkpoint()
        raise KeyError
    assert "--resume" in run("delete", stored, "--where", "id=1", status=1)


def test_a_user_s_text_stays_text(tmp_path):
    nasty = "[bold]\x1b[2J\x07\x9b\u202e"
    path, table = tmp_path / nasty, tmp_path / f"{nasty}.jsonl"
    rf.write(path, [{"id": i, nasty: nasty} for i in range(3)])
    table.write_text(json.dumps({"id": 1, f"{nasty}2": nasty}))
    for name, *arguments in [
        ["update", "--where", "id = 0", "--set", f"{nasty}={nasty}!"],
        ["delete", "--where", "id = 2"],
        ["add-fields", table, "--on", "id"],
        ["update", table, "--on", "id", "--rename", f"{nasty}2={nasty}"],
        ["rename-fields", f"{nasty}={nasty}3"],
        ["metadata", "--set", f"{nasty}={nasty}"],
        ["metadata"],
        ["diff", 1],
        ["drop-fields", f"{nasty}2"],
        ["restore", 1, "--dry-run"],
        ["compact"],
        ["expire"],
        ["purge"],
    ]:
        output = run(name, path, *arguments)
        assert output.replace("\n", "").isprintable() and "[bold]" in output


def test_conditions_see_earlier_edits(path):
    model = edited(path)
    run("update", path, "--where", "score < 0 AND id > 10", "--set", "score=99")
    run("delete", path, "--where", "score = 99 OR remark = 'dense' OR _row_id = 41")
    gone = {i for i, one in model.items() if (one["score"] < 0 and i > 10) or one["remark"] == "dense" or i == 41}
    assert len(gone) == 11
    check(rf.open(path), {i: record for i, record in model.items() if i not in gone})


def test_several_conditions_must_all_hold(stored):
    run("update", stored, "--where", "id = 1 OR id = 5 -- or 9", "--where", "id > 3", "--set", "id=50")
    run("delete", stored, "--where", "id = 2 OR id = 8 -- or 9", "--where", "_row_id < 3 OR id = 4")
    assert [record["id"] for record in rf.open(stored)] == [0, 1, 3, 4, 50, *range(6, 12)]


@pytest.mark.parametrize(
    "halves", [("id = 1) OR (1", "id = 2"), ("(id = 1", "id = 2)"), ("id = 1 /*", "*/ OR 1"), ("id = 1", "")]
)
def test_a_condition_cannot_reach_into_another(stored, unchanged, halves):
    unchanged("delete", stored, "--where", halves[0], "--where", halves[1], status=1)


@pytest.mark.parametrize(
    "line",
    [
        "update t.csv --on id --on note",
        "delete t.csv --on id --header --no-header",
        "add-fields t.csv --on id --schema a=int8 --schema a=string",
        "expire --keep 5 --keep=1",
        "tag best --version 1 --version 2",
        "diff 1 -n 1 --rows 2",
        "log --storage-option region=a --storage-option region=b",
    ],
)
def test_a_second_value_is_refused(stored, unchanged, line):
    name, *arguments = line.split()
    output = unchanged(name, stored, *arguments, status=2)
    assert "is given more than once" in output or "is given twice" in output


def test_a_command_of_release_1_takes_the_last_value(stored):
    assert len(run("head", stored, "-n", 1, "-n", 2, "--json").splitlines()) == 2
