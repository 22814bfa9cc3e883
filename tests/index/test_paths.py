"""Paths into `msgpack` fields: spelling them, and what conditions, counts and samplers make of their values."""

import math
import os
import random
import shlex

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import command
from support.key_paths import OPERANDS, ORDERINGS, at, counts, equals, items, ordered, random_meta

import recordfmt as rf
from recordfmt.dataset.dataset import plan_of
from recordfmt.dataset.plan.concat import concatenate
from recordfmt.errors import ArgumentError
from recordfmt.format.key_paths import KeyPath, path_named
from recordfmt.samplers import PK, Balanced, Weighted
from recordfmt.schema import Schema

pytestmark = pytest.mark.once
SCHEMA = {"id": "int64", "meta": "msgpack?"}


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def written(path, metas, *paths, **options):
    rf.write(path, list(enumerate(metas)), SCHEMA, index=["id", *paths], **options)
    return rf.open(path)


def with_x(path, *values):
    return written(path, [{"x": value} for value in values], "meta.x")


def rows(view):
    return view.row_ids().tolist()


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    generator = random.Random(0)
    metas = [random_meta(generator) for _ in range(400)]
    dataset = written(tmp_path_factory.mktemp("paths") / "data", metas, "meta.x", shard_rows=150)
    return dataset, [at(meta, "x") for meta in metas]


def test_a_path_is_indexed_and_queried(path):
    records = [{"text": "a", "meta": {"source": source}} for source in ("web", "code", "code")]
    rf.write(path, records, index=["meta.source"])
    ds = rf.open(path)
    assert rows(ds.where("meta.source = 'code'")) == rows(ds.where(**{"meta.source": "code"})) == [1, 2]
    assert rows(ds.where("meta.source = ?", ["web"])) == [0] and rows(ds.where("meta.source = ?", ["code"])) == [1, 2]
    assert ds.counts("meta.source") == {"code": 2, "web": 1} and list(ds) == records


@pytest.mark.filterwarnings("ignore:the path 'meta.x' has lists in some rows")
def test_every_comparison_agrees_with_python_whatever_the_types(mixed):
    ds, found = mixed

    def check(sql, value, answers):
        assert rows(ds.where(sql, [value])) == [n for n, one in enumerate(answers) if one], (sql, value)
        assert rows(ds.where(f"NOT ({sql})", [value])) == [n for n, one in enumerate(answers) if one is False]

    for value in OPERANDS:
        same = [equals(one, value) for one in found]
        check("meta.x = ?", value, same)
        check("? != meta.x", value, [None if one is None else not one for one in same])
        check("? IN meta.x", value, list(map(bool, same)))
        check("meta.x IS NOT ?", value, [not one for one in same])
        for symbol in ORDERINGS:
            check(f"meta.x {symbol} ?", value, [ordered(one, symbol, value) for one in found])


@given(st.lists(st.sampled_from([*OPERANDS, None, math.nan]), max_size=4), st.booleans())
def test_keywords_and_lists_of_values_agree_with_python(mixed, values, is_long):
    ds, found = mixed
    values = [*values, *(f"absent {n}" for n in range(600 * is_long))]
    nan = any(value != value for value in values)
    expected = [n for n, one in enumerate(found) if any(x in values or (nan and x != x) for x in items(one))]
    assert rows(ds.where(**{"meta.x": values})) == expected
    if not nan and None not in values:
        assert rows(ds.where("meta.x IN ?", [values])) == expected
        others = [n for n, one in enumerate(found) if n not in expected and (one is not None or not values)]
        assert rows(ds.where("meta.x NOT IN ?", [values])) == others


def test_null_nan_and_counts_agree_with_python(mixed):
    ds, found = mixed
    assert rows(ds.where("meta.x IS NULL")) == [n for n, one in enumerate(found) if one is None]
    assert rows(ds.where("NOT isnan(meta.x)")) == [n for n, one in enumerate(found) if all(x == x for x in items(one))]
    assert ds.counts("meta.x") == counts(found) and ds[::-3].counts("meta.x") == counts(found[::-3])


def test_counts_are_sorted_by_kind_and_keep_each_value_as_it_was_written(path):
    ds = with_x(path, None, math.nan, b"\0", "1", 2**64 - 1, 2, 2.0, 0.5, False)
    expected = [(False, 1), (0.5, 1), (2, 2), (2**64 - 1, 1), ("1", 1), (b"\0", 1), (math.nan, 1), (None, 1)]
    for view in (ds, ds[:]):
        assert repr(list(view.counts("meta.x").items())) == repr(expected)


@given(st.text('a."é ,\0', max_size=4), st.lists(st.text('aA1."é ,\0', max_size=3), min_size=1, max_size=3))
def test_any_path_has_a_spelling_that_no_stored_field_hides(field, keys):
    key_path = KeyPath(field, tuple(keys))
    for schema in ({field: "msgpack"}, {field: "msgpack", ".".join([field, *keys]): "msgpack"}):
        assert path_named(Schema.parse(schema), key_path.spelling(Schema.parse(schema))) == key_path


def test_odd_keys_and_deep_paths(path):
    meta = {"a": {"b": {"c": 1}}, "a.b": {"c": 2}, "content-type": 3, 'say "hi"': 4, "": 5, "ID": 6, "id": 7, "in": 8}
    names = ["meta.a.b.c", 'meta."a.b".c', "meta.content-type", 'meta."say ""hi"""', 'meta.""', "meta.ID", "meta.id"]
    ds = written(path, [meta, None], *names, "meta.in")
    for number, name in enumerate([*names, "meta.in"], 1):
        assert ds.counts(name) == {number: 1, None: 1}
        assert rows(ds.where(name.replace("content-type", '"content-type"') + f" = {number}")) == [0]
    assert rows(ds.where("""META.id = 7 AND "meta".[ID] = 6 AND "meta.a.b.c" = 1 AND `meta` . a.b.c = 1""")) == [0]


def test_a_stored_field_with_dots_in_its_name_wins(path):
    record = {"meta": {"source": "path", "in": {"k": 1}}, "meta.source": "field", "meta.in": {"k": 2}, "case": {"k": 3}}
    rf.write(path, [record], index=["meta.source", 'meta."source"', "meta.in.k", 'meta."in".k', "case.k"])
    ds = rf.open(path)
    assert len(ds.where("""meta.source = 'field' AND "meta.source" = 'field' AND meta."source" = 'path'""")) == 1
    assert len(ds.where('meta.in.k = 2 AND "meta.in".k = 2 AND meta."in".k = 1 AND case.k = 3')) == 1
    assert ds.counts("meta.source") == {"field": 1} and ds.counts('meta."source"') == {"path": 1}


def test_lists_along_a_path_and_at_its_end_contain_their_items(path):
    chats = [[{"role": "user"}, {"role": "bot", "calls": [{"name": "ls"}]}, {"role": "user"}], [{"role": "bot"}], []]
    records = [{"messages": chat, "meta": {"tags": tags}} for chat, tags in zip(chats, (["a"], [], None), strict=True)]
    rf.write(path, records, index=["messages.role", "messages.calls.name", "meta.tags"])
    ds = rf.open(path)
    for sql in ("'user' IN messages.role", "messages.role = 'user'", "'ls' IN messages.calls.name", "'a' IN meta.tags"):
        assert rows(ds.where(sql)) == [0]
    assert rows(ds.where("'user' NOT IN messages.role")) == [1, 2] and rows(ds.where("meta.tags IS NULL")) == [2]
    assert ds.counts("messages.role") == {"bot": 2, "user": 1, None: 1}
    for sql in ("messages.role > 'a'", "messages.role LIKE 'u%'", "upper(meta.tags) = 'A'"):
        with pytest.raises(rf.SchemaError, match="has lists; write `value IN"):
            ds.where(sql)
    with pytest.raises(rf.SchemaError, match="has lists, where each row needs one value"):
        ds.split([0.5, 0.5], by="messages.role")


@pytest.mark.parametrize(
    ("values", "sql", "expected"),
    [
        ([1, 2.5, True, None], "meta.x * 2 = 2", [0, 2]),
        ([0, 2, False, None], "coalesce(meta.x, 3) > id", [1]),
        ([0, 2**63, False, math.nan, None], "meta.x", [1, 3]),
        ([0, 2, True, None], "NOT meta.x OR meta.x BETWEEN 1 + 1 AND 3", [0, 1]),
        ([1.0, math.nan, 3], "isnan(meta.x) OR abs(meta.x) > 2", [1, 2]),
        (["Code", "web", None], "meta.x LIKE 'c%' AND length(meta.x) = 4", [0]),
        (["Code", "web"], "meta.x = 'code' COLLATE NOCASE", [0]),
        ([b"", b"\0a"], "hex(meta.x) = '0061' OR meta.x || x'' IS NULL", [1]),
        ([2020, "2020", 3], "CAST(meta.x AS INTEGER) = 2020", [0, 1]),
        ([2020, "2020", 3], "typeof(meta.x) = 'text'", [1]),
        ([1, "1"], "meta.x = CAST(1 AS TEXT) AND '1' IN (meta.x, 'a')", [1]),
        ([{"a": 1}, 1, None], "meta.x IS NOT NULL AND meta.x != 1", [0]),
    ],
)
def test_expressions_see_the_values_as_they_were_written(path, values, sql, expected):
    assert rows(with_x(path, *values).where(sql)) == expected


@pytest.mark.parametrize(
    ("values", "sql", "message"),
    [
        ([1, "1"], "meta.x + 0 = 1", "has numbers and text, which SQLite would convert"),
        ([1, "1"], "meta.x = id", "has numbers and text"),
        (["0", "1"], "meta.x = id", "has text, which cannot be compared with numbers"),
        ([1, 2**63], "meta.x % 2 = 0", "has large integers"),
        ([1, {}], "coalesce(meta.x, 0)", "has maps"),
        ([1, math.nan], "coalesce(meta.x, 0) = 0", r"say what is to become of those rows with `isnan\(meta.x\)`"),
        (["a"], "meta.x", "not simply true or false"),
        (["a"], "len(meta.x) = 1", "only for whole fields"),
        ([1], "meta.x = NULL", "meta.x IS NULL"),
        ([1], "id IN meta.x", "only a value"),
        ([1], "id.x = 1", "field 'id' is int64, and only a msgpack field has paths"),
        ([1], "mata.x = 1", "did you mean 'meta.x'"),
        ([1], "meta = 1", "name a path into it, as in 'meta.key'"),
        ([1], "meta. = 1", "cannot read the query"),
    ],
)
def test_what_would_mislead_is_refused(path, values, sql, message):
    with pytest.raises((rf.SchemaError, ArgumentError), match=message):
        with_x(path, *values).where(sql)


def test_a_comparison_that_no_value_can_meet_gets_a_warning(path, tmp_path):
    with pytest.warns(RuntimeWarning, match="has only numbers, which cannot be compared with .*'1'"):
        assert not len(with_x(path, 1, 2).where("meta.x = '1'"))
    with pytest.warns(RuntimeWarning, match="has lists in some rows"):
        assert rows(with_x(tmp_path / "lists", 5, [5]).where("meta.x > 1")) == [0]


def test_maps_cannot_be_counted_but_the_other_rows_can(path):
    ds = with_x(path, {"a": 1}, "b")
    with pytest.raises(rf.SchemaError, match="leads to a map"):
        ds.counts("meta.x")
    assert ds[1:].counts("meta.x") == {"b": 1}


@pytest.mark.parametrize("name", ["meta.", "meta..x", 'meta."x', "meta.\ud800", "id.x", "absent.x", "meta"])
def test_what_is_no_path_cannot_be_indexed(path, name):
    with pytest.raises(rf.SchemaError, match="no field|name a path"):
        rf.Writer(path, SCHEMA, index=[name])
    assert not path.exists()


def test_a_path_that_no_row_has_gets_a_warning_when_written_and_when_asked(path):
    with pytest.warns(RuntimeWarning, match=r"no row of .* 'meta\.turns\.rol'.*did you mean 'role'") as caught:
        ds = written(path, [{"turns": [{"role": "user"}]}] * 3, "meta.turns.rol", "meta.turns.role", shard_rows=2)
    assert [warning.filename for warning in caught] == [__file__]
    for ask in (lambda: ds.where("meta.turns.rol = 1"), lambda: ds.where(**{"meta.turns.rol": 1})):
        with pytest.warns(RuntimeWarning, match="no row of"):
            assert not len(ask())
    with pytest.warns(RuntimeWarning, match="no row of"):
        assert ds.counts("meta.turns.rol") == {None: 3}
    with pytest.warns(RuntimeWarning, match="did you mean 'b'"):
        rf.add_fields(ds, {"more": [{"b": 1}] * 3}, index="more.B")


def test_the_warning_for_a_path_that_is_not_indexed_has_the_command_to_run(path):
    ds = written(path, [{"source": 1, "sources": 2, "a, b": 3}], "meta.source")
    with pytest.warns(RuntimeWarning, match=r"'meta\.sources' is not indexed \(did you mean 'meta\.source'\?\)"):
        assert ds.counts("meta.sources") == {2: 1}
    with pytest.warns(RuntimeWarning) as caught:
        assert len(ds.where('meta."a, b" = 3')) == 1
    command(*shlex.split(str(caught[0].message).partition("run: recordfmt ")[2]))
    assert len(rf.open(path).where('meta."a, b" = 3 AND meta.source = 1 AND id = 0')) == 1


def test_splits_windows_and_samplers_take_a_path_as_they_take_a_field(path):
    records = [
        {"n": n, "group": f"g{n // 7}", "w": n % 3, "tags": [n % 2, 5], "meta": {"group": f"g{n // 7}", "w": n % 3}}
        for n in range(40)
    ]
    for record in records:
        record["meta"]["tags"] = record["tags"]
    schema = {"n": "int64", "group": "string", "w": "int64", "tags": "int64[-1]", "meta": "msgpack"}
    rf.write(path, records, schema, index=["group", "w", "tags", "meta.group", "meta.w", "meta.tags"], shard_rows=16)
    ds = rf.open(path).select("n")

    def results(prefix):
        samplers = [Balanced(prefix + "group"), Balanced(prefix + "tags"), PK(prefix + "group", k=2)]
        samplers.append(Weighted(prefix + "w"))
        epochs = [[batch["n"].tolist() for batch in rf.Loader(ds, 4, sampler=one, seed=1)] for one in samplers]
        windows = ds.windows(3, by=prefix + "group")
        parts = [rows(part) for part in ds.split([0.5, 0.5], seed=2, by=prefix + "group")]
        return epochs, parts, [window["n"].tolist() for window in windows], windows.counts(prefix + "group")

    assert results("meta.") == results("")
    with pytest.raises(rf.SchemaError, match="no number to weigh a row by"):
        next(iter(rf.Loader(ds, 4, sampler=Weighted("meta.group"))))


def test_datasets_that_are_opened_together_may_index_other_paths_beside_the_one_asked(tmp_path):
    first = written(tmp_path / "first", [{"a": 1, "x": 1}, {"x": 2}], "meta.a", "meta.x")
    second = written(tmp_path / "second", [{"x": "1"}, {"x": 1.0}], "meta.x")
    for both in (
        rf.open([tmp_path / "first", tmp_path / "second"]),
        rf.Dataset(concatenate([plan_of(first), plan_of(second)])),
    ):
        assert [record["meta"]["x"] for record in both.where("meta.x = 1")] == [1, 1.0]
        assert both.counts("meta.x") == {1: 2, 2: 1, "1": 1}
        with pytest.warns(RuntimeWarning) as caught:
            assert len(both.where("meta.a = 1")) == 1
        assert str(caught[0].message).endswith("second --add meta.a")


def test_only_a_map_that_changes_the_value_at_the_path_gets_a_warning(path):
    ds = with_x(path, 1, 2)
    assert len(ds.map(lambda record: {"meta": record["meta"] | {"y": np.zeros(2)}}).where("meta.x = 1")) == 1
    changed = ds.map(lambda record: {"meta": {"x": 7}})
    for ask in (lambda: changed.where("meta.x = 1"), lambda: changed.counts("meta.x")):
        with pytest.warns(RuntimeWarning, match=r"a map changes the value of field 'meta\.x'"):
            ask()
