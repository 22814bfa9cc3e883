"""A field or path with no index is scanned, and gives what an index would."""

import math
import pickle
import random
import shlex
import warnings

import numpy as np
import pytest
import support
from support.strategies import png

import recordfmt as rf
from recordfmt import cache, samplers
from recordfmt.index import scanned_files, scanning

pytestmark = pytest.mark.once

VALUES = {
    "n": ("int64", [0, 1, 2]),
    "x": ("float32?", [None, math.nan, 0.1, 2.0]),
    "u": ("uint64", [1, 2**63]),
    "name": ("string?", [None, "", "a", "é"]),
    "tags": ("int32[-1]?", [None, [], [1], [2, 1, 2]]),
    "meta": ("msgpack", [{}, {"k": 1, "l": ["a", "b"]}, {"k": True, "l": "a"}, {"k": 2.5}]),
}
SCHEMA = {"id": "int64"} | {name: kind for name, (kind, _) in VALUES.items()}
EVERYTHING = ["id", "n", "x", "u", "name", "tags", "meta.k", "meta.l"]
CONDITIONS = [
    "x = 0.1 OR isnan(x)",
    "x IS NULL AND id > 3",
    "name != 'a' AND n < 2",
    "name IS NULL OR tags IS NULL",
    "name LIKE 'A' OR u > 5",
    "2 IN tags AND len(name) > 0 AND _row_id != 4",
    "n + len(tags) > id % 4",
    "meta.k = 1 AND 'a' IN meta.l",
    "meta.k > 1 OR meta.l IS NULL",
    "NOT meta.l = 'b'",
]


def records(count, seed=0):
    generator = random.Random(seed)
    return [{"id": n} | {name: generator.choice(own) for name, (_, own) in VALUES.items()} for n in range(count)]


def ids(view):
    return [record["id"] for record in view.select("id")]


def answers(dataset):
    found = [ids(view.where(sql)) for sql in CONDITIONS for view in (dataset, dataset[::-3])]
    found += [dataset.counts(name) for name in EVERYTHING[1:]] + [dataset[5:9].counts("name")]
    found += [ids(dataset.where(name=[None, "a"], tags=1)), ids(dataset.split([0.5, 0.5], by="name")[0])]
    found += [ids(dataset.sort("x")), ids(dataset.where(u=1)[:1].lookup(u=[1]))]
    for sampler in (samplers.Balanced("meta.l"), samplers.Weighted("n")):
        found.append([batch["id"].tolist() for batch in rf.Loader(dataset.select("id"), 8, sampler=sampler)])
    return repr(found)


def edited(path):
    dataset = rf.update(rf.open(path)[1:7:2], {"x": [math.nan, None, 0.1], "meta": [{"k": 3}] * 3})
    dataset = rf.update(dataset[:9], {"name": ["a"] * 9})
    rf.delete(rf.rename_fields(rf.rename_fields(dataset, {"n": "id", "id": "n"}), {"n": "id", "id": "n"})[::7])
    rf.write(path, records(5, 1), mode="append")
    return rf.open(path)


def in_a_list(path):
    rf.write(f"{path}2", records(8, 2), SCHEMA, index=["name", "meta.l"] if path.name == "bare" else EVERYTHING)
    return rf.open([path, f"{path}2", support.shards(path)[0]])


@pytest.mark.filterwarnings("ignore:.* is not indexed")
@pytest.mark.parametrize(("opened", "has_large_records"), [(rf.open, False), (edited, True), (in_a_list, False)])
def test_a_scan_gives_what_an_index_does(tmp_path, monkeypatch, opened, has_large_records):
    if has_large_records:
        monkeypatch.setattr(scanning, "_SHORT_RECORD_BYTES", 1)
        monkeypatch.setattr(scanning, "_LARGE_RECORD_BYTES", 0)
        monkeypatch.setattr(scanning, "_BATCH_BYTES", 500)
    for name, index in (("bare", ["id"]), ("indexed", EVERYTHING)):
        rf.write(tmp_path / name, records(24), SCHEMA, index=index, shard_rows=12)
    assert answers(opened(tmp_path / "bare")) == answers(opened(tmp_path / "indexed"))


@pytest.fixture
def scans(monkeypatch):
    """The number of each file that is scanned."""
    numbers = []
    monkeypatch.setattr(scanned_files, "scan", lambda *given: numbers.append(given[1]) or scanning.scan(*given))
    return numbers


def test_each_field_is_warned_of_once_with_a_command_that_adds_it(tmp_path):
    path, name = tmp_path / "it's $HOME", "a b, 'c'"
    rf.write(path, [{"id": 0, name: "x", "other": "y"}])
    dataset = rf.open(path)
    with pytest.warns(RuntimeWarning) as caught:
        assert len(dataset.where(**{name: "x"})) == len(dataset[:1].where(f'"{name}" > ?', ["a"])) == 1
        assert dataset.counts(name) == {"x": 1}
    (warning,) = caught
    assert warning.filename == __file__
    command = shlex.split(str(warning.message).partition("run: ")[2])
    assert command == ["recordfmt", "reindex", str(path), "--add", name]
    support.command(*command[1:])
    assert len(rf.open(path).where(id=0, **{name: "x"})) == 1


def test_reindex_adds_to_what_is_indexed(path):
    rf.write(path, records(5), SCHEMA, index=["id", "meta.k"])
    assert "Rebuilt 1 index" in support.command("reindex", path, "--add", "tags,meta.l", "--add", "name")
    assert support.command("reindex", path, "--add", "id") == "No index needed rebuilding.\n"
    assert "did you mean 'name'" in support.command("reindex", path, "--add", "nme", status=1)
    assert "name a path" in support.command("reindex", path, "--add", "meta", status=1)
    for name in ("id", "meta.k", "tags", "meta.l", "name"):
        assert rf.open(path).counts(name)
    support.command("reindex", path, "--index", "x", "--add", "u")
    assert ids(rf.open(path).where("u > 0 OR x > 0")) == list(range(5))
    with pytest.warns(RuntimeWarning, match="--add id"):
        rf.open(path).counts("id")


@pytest.mark.filterwarnings("ignore:.* is not indexed")
@pytest.mark.parametrize(
    "ask",
    [
        lambda dataset: dataset[42:47].where("name = 'a'"),
        lambda dataset: dataset[42:47].counts("name"),
        lambda dataset: dataset.where("name = 'a' AND id BETWEEN 41 AND 48"),
        lambda dataset: dataset.where(id=[41, 44]).where(x=0.1),
        lambda dataset: dataset.where("id = 44 AND len(name) + n > 0"),
    ],
)
def test_a_narrow_question_scans_only_its_own_shard(path, scans, ask):
    rf.write(path, records(100), SCHEMA, index=["id"], shard_rows=10)
    ask(rf.open(path))
    assert set(scans) == {4}


@pytest.mark.filterwarnings("ignore:.* is not indexed")
def test_a_narrow_question_about_a_path_scans_only_until_it_has_seen_such_a_value(path, scans):
    rf.write(path, records(100), SCHEMA, index=["id"], shard_rows=10)
    rf.open(path).where("id = 44 AND (meta.l = 'a' OR meta.k IN (1, 2))")
    assert set(scans) == {0, 4}


def test_a_scan_is_kept_for_the_machine_and_made_again_if_it_is_evicted(path, scans):
    rf.write(path, records(20), SCHEMA, index=[], shard_rows=10)
    dataset, wanted = rf.open(path), [record["id"] for record in records(20) if record["name"] == "a"]
    for one in (dataset, pickle.loads(pickle.dumps(dataset))):
        with pytest.warns(RuntimeWarning, match="--add name"):
            assert ids(one.where("name LIKE 'a'")) == wanted
    assert scans == [0, 1]
    cache.clear()
    assert ids(dataset.where("name LIKE 'a'")) == wanted


@pytest.mark.filterwarnings("ignore:.* is not indexed")
@pytest.mark.parametrize("size", [10, 100_000])
def test_only_damage_to_the_field_itself_stops_a_scan(path, size):
    rf.write(path, [{"name": f"name {n}", "blob": b"blob %d" % n * size} for n in range(3)], index=[])
    (shard,) = support.shards(path)
    shard.write_bytes(shard.read_bytes().replace(b"blob 1", b"blob ?"))
    assert len(rf.open(path).where(name="name 1")) == 1
    with pytest.raises(rf.CorruptError, match="row 1: field 'blob'"):
        rf.open(path).where(blob=b"")


def test_a_field_of_any_type_can_be_asked_whether_it_is_null(path):
    values = {
        "image?": png(1, 2),
        "msgpack?": 0,
        "int8[2,2]?": np.eye(2, dtype=int),
        "complex64?": 1j,
        "int8[2]?": [1, 2],
    }
    schema = {f"f{n}": kind for n, kind in enumerate(values)} | {"id": "int8", "box": "int8[1,1]"}
    rf.write(path, [(*values.values(), 0, [[1]]), (*[None] * 5, 1, [[1]]), (*values.values(), 2, [[1]])], schema)
    first = rf.open(path)
    for dataset, nulls in ((first, [1]), (rf.update(first[:1], {f"f{n}": [None] for n in range(5)}), [0, 1])):
        for name in list(schema)[:5]:
            assert ids(dataset.where(f"{name} IS NULL")) == ids(dataset.where(**{name: None})) == nulls
            assert len(dataset.where(f"{name} IS NOT ? AND id >= 0", [None])) == 3 - len(nulls)
        assert (len(dataset.where("box IS NULL")), len(dataset.where("box NOTNULL"))) == (0, 3)
    with pytest.raises(rf.SchemaError, match=r"its type int8\[1,1\] cannot be"):
        first.where("box = 1")
    assert "len(f0) IS NULL" in support.command("query", path, "SELECT 1 FROM records WHERE f0 IS NULL", status=1)


def test_a_map_that_changes_a_scanned_field_is_warned_of(path):
    rf.write(path, [{"name": "a"}])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        rf.open(path).map(lambda record: {"name": "b"}).where(name="a")
    assert "a map changes the value of field 'name'" in str(caught[-1].message)
