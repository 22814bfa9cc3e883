"""Indexed paths through every job that writes or changes a dataset, and in the commands that show one."""

import json
import os
import random
import warnings

import numpy as np
import pytest
from support import command
from support.key_paths import OPERANDS, at, counts, equals, ordered, random_meta
from support.spec_reader import reader

import recordfmt as rf
from recordfmt.convert import convert
from recordfmt.errors import ArgumentError
from recordfmt.maintenance.reindex import reindex
from recordfmt.maintenance.repair import repair
from recordfmt.viewer.browsing import Explorer, PageState

pytestmark = pytest.mark.once
SCHEMA = {"n": "int64", "meta": "msgpack?"}
INDEX = ["n", "meta.n.deep", "meta.turns.role", "meta.x"]


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def sample(count, seed=0):
    generator = random.Random(seed)
    return [{"n": n % 5, "meta": random_meta(generator)} for n in range(count)]


def indexed(path):
    return json.loads(command("info", path, "--json"))["index"]


def assert_answers(path, field="meta", value=1):
    """Check queries against the dataset's own rows, and its indexes against the second reader."""
    ds = rf.open(path)
    records, ids = list(ds), ds.row_ids()
    x, deep, roles = ([at(one[field], *keys) for one in records] for keys in (["x"], ["n", "deep"], ["turns", "role"]))

    def check(sql, parameters, answers):
        assert (
            ds.where(sql.replace("meta", field), parameters).row_ids().tolist() == ids[np.array(answers, bool)].tolist()
        )

    rows = list(zip(deep, roles, [record["n"] for record in records], ids, strict=True))
    check("meta.x = ?", [value], [equals(one, value) for one in x])
    check("meta.x IS NULL", [], [one is None for one in x])
    check("meta.n.deep >= 2 OR n = 0", [], [ordered(one, ">=", 2) or not n for one, _, n, _ in rows])
    check("meta.n.deep + 1 > n", [], [one is not None and one + 1 > n for one, _, n, _ in rows])
    check("'user' IN meta.turns.role AND _row_id % 2", [], [equals(one, "user") and id % 2 for _, one, _, id in rows])
    assert ds.counts(f"{field}.x") == counts(x) and ds.counts(f"{field}.n.deep") == counts(deep)
    assert rf.verify(path).ok and reader.Dataset(path).check_indexes()


@pytest.mark.filterwarnings("ignore:the path .* has only")
@pytest.mark.parametrize("seed", range(3))
def test_queries_agree_with_the_rows_after_random_edits(path, seed):
    generator, field = random.Random(seed), "meta"
    rf.write(path, sample(60, seed), SCHEMA, index=INDEX, shard_rows=25)
    steps = ["patch", "side", "patch n", "delete", "rename", "replace", "append", "compact", "purge", "reindex"]
    for step in generator.sample(steps, len(steps)):
        ds = rf.open(path)
        some = ds.subset(sorted(generator.sample(range(len(ds)), len(ds) * 3 // 4 if step == "side" else 6)))
        if step in ("patch", "side"):
            rf.update(some, {field: [random_meta(generator) for _ in range(len(some))]})
        elif step == "patch n":
            rf.update(some, {"n": 0})
        elif step == "delete":
            rf.delete(some)
        elif step == "rename":
            rf.rename_fields(ds, {field: (field := "info")})
        elif step == "replace":
            values = {field: [random_meta(generator) for _ in range(25)]}
            index = [name.replace("meta", field) for name in INDEX[1:]]
            rf.add_fields(rf.drop_fields(ds, field)[:25], values, {field: "msgpack?"}, index=index)
        elif step == "append":
            rf.write(path, [{"n": one["n"], field: one["meta"]} for one in sample(20, 9)], mode="append")
        elif step == "reindex":
            reindex(path, ["n", f"{field}.x"])
            reindex(path, [name.replace("meta", field) for name in INDEX])
        else:
            getattr(rf, step)(path)
        assert_answers(path, field, generator.choice(OPERANDS))


def test_only_the_present_rows_decide_what_may_be_computed(path):
    rf.write(path, [(n, {"x": "odd" if n < 2 else n}) for n in range(20)], SCHEMA, index=["meta.x"])
    with pytest.raises(rf.SchemaError, match="numbers and text"):
        rf.open(path).where("meta.x % 10 = 0")
    ds = rf.update(rf.delete(rf.open(path)[:1])[:1], {"meta": [{"x": 0}]})
    assert ds.where("meta.x % 10 = 0").row_ids().tolist() == [1, 10]
    assert rf.restore(path, 1).counts("meta.x")["odd"] == 2


def test_a_new_field_with_the_name_of_a_path_leaves_that_indexed(path):
    rf.write(path, [(0, {"x": "path"})], SCHEMA, index=["meta.x"])
    ds = rf.add_fields(rf.open(path), {"meta.x": ["field"]})
    assert len(ds.where("""meta.x = 'field' AND meta."x" = 'path'""")) == 1
    assert indexed(path) == ["meta.x", '"meta"."x"']
    assert rf.drop_fields(ds, "meta.x").counts("meta.x") == {"path": 1}


def test_purge_erases_a_deleted_value_from_the_indexes(path):
    rf.write(path, [(0, {"x": ["a secret"]}), (1, {"x": "kept"})], SCHEMA, index=["meta.x"])
    rf.delete(rf.open(path).where("'a secret' IN meta.x"))
    rf.purge(path)
    assert not any(b"a secret" in file.read_bytes() for file in path.rglob("*") if file.is_file())


def test_batches_resumed_jobs_and_appends_keep_the_paths(path):
    records = sample(60)
    with pytest.raises(ZeroDivisionError), rf.Writer(path, SCHEMA, INDEX, "zstd", shard_rows=20) as writer:
        writer.write_batch({name: [record[name] for record in records[:30]] for name in SCHEMA})
        raise ZeroDivisionError
    min(path.glob("*.db")).unlink()
    rf.write(path, records[:50], resume=True)
    with pytest.raises(ArgumentError, match=r"indexes \['n', 'meta.n.deep', .*not \['meta.x'\]"):
        rf.Writer(path, index="meta.x", mode="append")
    rf.write(path, records[50:], mode="append")
    assert len(rf.open(path)) == 60
    assert_answers(path)


def test_copies_keep_the_paths(path, tmp_path):
    rf.write(path, sample(40), SCHEMA, index=INDEX, shard_rows=20)
    rf.write(tmp_path / "plain", sample(10, 1), SCHEMA)
    rf.write(tmp_path / "view", rf.open(path)[::2])
    rf.write(tmp_path / "by processes", rf.open(path).shuffle(0), processes=1)
    rf.merge([tmp_path / "plain", path], tmp_path / "merged")
    assert len(rf.open(min(path.glob("*.rec"))).where("meta.n.deep >= 0")) > 0
    (path / "manifest.json").unlink()
    repair(path, tmp_path / "repaired")
    for name in ("view", "by processes", "merged", "repaired"):
        assert_answers(tmp_path / name)
    rf.write(tmp_path / "without", rf.open(tmp_path / "view").select("n"))
    assert indexed(tmp_path / "without") == ["n"]


def test_a_missing_index_is_built_again(path):
    rf.write(path, sample(40), SCHEMA, index=INDEX, shard_rows=20)
    expected = rf.open(path).counts("meta.x")
    min(path.glob("*.db")).unlink()
    with pytest.warns(RuntimeWarning, match="missing"):
        assert rf.open(path).counts("meta.x") == expected
    assert len(reindex(path)) == 1
    assert_answers(path)


def test_without_paths_nothing_is_left_of_them(path, tmp_path):
    for folder, index in ((path, INDEX), (tmp_path / "plain", ["n"])):
        rf.write(folder, sample(20), SCHEMA, index=index)
    stored = json.loads((path / "manifest.json").read_text())
    assert (stored["requires"], stored["writer_requires"], stored["index"]) == ([], ["index_paths"], ["n"])
    assert stored["index_paths"] == [["meta", "n", "deep"], ["meta", "turns", "role"], ["meta", "x"]]
    rf.write(path, sample(20), SCHEMA, index=["n"], mode="overwrite")
    assert sorted(os.listdir(path)) == sorted(os.listdir(tmp_path / "plain"))
    assert b"paths" not in (path / "manifest.json").read_bytes() + next(path.glob("*.rec")).read_bytes()


@pytest.fixture
def corpus(path):
    records = [
        {"n": n, "meta": {"source": "web" if n % 3 else "code", "ok": n < 2, "size": n * 1.5, "tags": ["a"] * n}}
        for n in range(30)
    ]
    records[4]["meta"] |= {"odd": 2**63, "mixed": "1", "inner": {}}
    records[5]["meta"] |= {"odd": float("nan"), "mixed": 1, "tags": "b"}
    names = ("source", "ok", "size", "tags", "odd", "mixed", "inner")
    rf.write(path, records, index=["n", *(f"meta.{name}" for name in names)], shard_rows=20)
    return path


def queried(path, sql):
    """The rows of `recordfmt query`, and its warnings."""
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        lines = command("query", path, sql, "--json").splitlines()
    return [json.loads(line) for line in lines if line[0] == "{"], "".join(line for line in lines if line[0] != "{")


@pytest.mark.parametrize("is_edited", [False, True])
def test_query_has_a_column_for_each_path_and_a_table_for_its_lists(corpus, is_edited):
    if is_edited:
        rf.update(rf.open(corpus)[2:3], {"meta": [rf.open(corpus)[2]["meta"]]})
    assert queried(corpus, "SELECT meta.source, sum(r.meta.ok) FROM records r GROUP BY meta.source") == (
        [{"meta.source": "code", "sum(r.meta.ok)": 1}, {"meta.source": "web", "sum(r.meta.ok)": 1}],
        "",
    )
    sql = 'SELECT n FROM records WHERE "meta.size" = 4.5 AND length(records.meta.source) = 4'
    assert queried(corpus, sql) == ([{"n": 3}], "")
    for table in ("items_meta.tags", '"items_meta.tags"'):
        sql = f"SELECT value, count(*) AS c FROM {table} JOIN records USING (_row) WHERE n < 6 GROUP BY 1"
        assert queried(corpus, sql) == ([{"value": "a", "c": 10}, {"value": "b", "c": 1}], "")
    found, caveats = queried(corpus, f"SELECT n, meta.odd FROM records WHERE meta.odd = {2**63} OR isnan(meta.odd)")
    assert found == [{"n": 4, "meta.odd": 2**63}, {"n": 5, "meta.odd": None}] and "NaN" not in caveats
    found, caveats = queried(corpus, "SELECT * FROM records WHERE meta.mixed = 1")
    assert [(row["n"], row["meta.source"]) for row in found] == [(5, "web")] and "meta.tags" not in found[0]
    assert all(words in caveats for words in ("has numbers and text", "has maps", "has NaN"))


def test_query_gives_an_alias_its_meaning_and_explains_what_it_lacks(corpus):
    assert queried(corpus, "SELECT meta.source FROM (SELECT 7 AS source) AS meta")[0] == [{"source": 7}]
    assert '"items_meta.tags"' in command("query", corpus, "SELECT meta.tags FROM records", status=1)
    with warnings.catch_warnings():
        warnings.simplefilter("always")
        assert "--add meta.other" in command("query", corpus, "SELECT meta.other FROM records")
    assert "items_meta.tags" in command("query", corpus, "SELECT * FROM absent", status=1)


def test_info_stats_and_the_viewer_show_the_paths(corpus):
    assert "meta.inner" in command("info", corpus) and "meta.source: 2 distinct values" in command("stats", corpus)
    paths = json.loads(command("stats", corpus, "--json"))["paths"]
    assert paths["meta.ok"]["counts"] == [{"value": False, "rows": 28}, {"value": True, "rows": 2}]
    assert (paths["meta.size"]["max"], sum(one["rows"] for one in paths["meta.size"]["bins"])) == (43.5, 30)
    assert [one["value"] for one in paths["meta.mixed"]["counts"]] == [1, "1"] and paths["meta.inner"] is None
    ds = rf.open(corpus)
    charts = {chart.title: bars for chart, bars in Explorer(ds).charts(PageState("meta.source = 'web'"))}
    assert {name for name in charts if name.startswith("meta.")} == set(paths) - {"meta.inner"}
    for drawn in (drawn for bars in charts.values() for drawn in bars):
        assert drawn.rows == len(ds.where("meta.source = 'web'").where(drawn.bar.condition)), drawn.bar.condition


@pytest.mark.filterwarnings("always:no row of")
@pytest.mark.parametrize("workers", [1, 2])
def test_a_conversion_indexes_paths_and_an_export_remembers_them(path, tmp_path, workers):
    source = tmp_path / "chats.jsonl"
    source.write_text("".join(json.dumps({"messages": [{"role": role}]}) + "\n" for role in ("user", "bot", "user")))
    command("convert", source, path, "--index", "messages.role", "--workers", workers)
    command("export", path, tmp_path / "chats.parquet")
    convert(tmp_path / "chats.parquet", tmp_path / "again")
    for folder in (path, tmp_path / "again"):
        assert rf.open(folder).counts("messages.role") == {"bot": 1, "user": 2}
    assert "did you mean 'role'" in command("reindex", path, "--index", "messages.rle")
