"""`where` finds the same rows on columns as through SQLite, and takes the way that costs least."""

import math
import random
import tracemalloc
import warnings

import numpy as np
import pytest

import recordfmt as rf
from recordfmt import cache
from recordfmt.dataset.dataset import plan_of
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.index import block_columns, column_search, connections, planner, sql_search, stored_columns
from recordfmt.index.files import IndexFiles
from recordfmt.index.predicate.compiler import compile_tree
from recordfmt.index.predicate.direct import subjects_read
from recordfmt.index.predicate.long_lists import LongLists
from recordfmt.index.predicate.parser import parse_condition
from recordfmt.index.predicate.resolve import resolve_condition, resolve_keyword
from recordfmt.index.predicate.scope import Scope
from recordfmt.index.predicate.tree import join
from recordfmt.index.rowset import RowSet

pytestmark = pytest.mark.once

TEXTS = ["", "a", "a\0", "ab", "B", "é", "\uffff", "😀"]
FIELDS = {
    "small": ("int8?", [None, -128, -1, 0, 1, 2, 127]),
    "byte": ("int64", [0, 1, 2, 255]),
    "wide": ("int64", [-(2**63), -1, 0, 2**53, 2**53 + 1, 2**63 - 1]),
    "flag": ("bool?", [None, False, True]),
    "huge": ("uint64?", [None, 0, 2, 2**63, 2**64 - 1]),
    "half": ("float16", [math.nan, -0.0, 0.1, 2048.0, -math.inf]),
    "single": ("float32?", [None, math.nan, 0.0, 0.1, 2.0, 2.0**24, math.inf]),
    "double": ("float64?", [None, math.nan, -1.5, 0.1, 2.0, 2.0**53, 5e-324]),
    "text": ("string?", [None, *TEXTS[:-2], TEXTS[-1]]),
    "blob": ("bytes", [b"", b"\0", b"a", b"a\0", b"\xff"]),
    "tags": ("int32[-1]?", [None, [], [1], [2, 1, 2], [127, 0, -1]]),
    "one": ("int8[1]", [[0], [1], [2]]),
    "scores": ("float32[-1]", [[], [math.nan], [2.0, math.nan], [0.1]]),
    "words": ("string[-1]?", [None, [], ["a"], ["é", "a\0", "é"]]),
}
NUMBERS = [
    *[-129, -128, -1, 0, 1, 2, 127, 128, 255, 256, 2**24 + 1, 2**53, 2**53 + 1, 2**63 - 1],
    *[-1.5, -0.0, 0.1, 0.5, 2.0, 2049.0, 1e-50, 1e39, 2.0**53, 2.0**63, math.inf, -math.inf],
]
BEYOND_SQLITE = [2**63, 2**64 - 1, 2**64, -(2**63) - 1, 10**400]


def random_condition(generator, parameters, depth=2):
    choice = generator.choice
    if depth and generator.random() < 0.6:
        left, right = (f"({random_condition(generator, parameters, depth - 1)})" for _ in range(2))
        suffix = choice(["", "", "", " IS TRUE", " IS NOT TRUE", " IS FALSE", " IS NOT FALSE"])
        return f"{choice(['', 'NOT '])}({left} {choice(['AND', 'OR'])} {right}){suffix}"
    name = choice([*FIELDS, "_row_id", "len(text)", "len(tags)"])
    kind = FIELDS.get(name, ["int64"])[0]
    values = TEXTS if "string" in kind else [text.encode() for text in TEXTS] if kind == "bytes" else NUMBERS
    if values is NUMBERS and "len" not in name:
        values = NUMBERS + BEYOND_SQLITE
    form = choice(["{} IS NULL", "{} IS NOT NULL", "isnan({})", "{} IN ?", "{} NOT IN ?", *["compared"] * 6])
    if "IN ?" in form and "[" not in kind:
        parameters.append(generator.choices(values, k=choice([0, 1, 3, 9, 40])))
    elif form == "compared" or "IN ?" in form or name == "one" or (form == "isnan({})" and "len" in name):
        operator = choice(["=", "!=", "<", "<=", ">", ">=", "IS", "IS NOT"])
        form = "? IN {}" if "[" in kind else choice([f"{{}} {operator} ?", f"? {operator} {{}}", "{} BETWEEN ? AND ?"])
        parameters += generator.choices(values, k=form.count("?"))
    return choice(["", "NOT "]) + form.format(name)


@pytest.fixture(scope="module", params=["plain", "edited"])
def varied(request, tmp_path_factory):
    generator, path = random.Random(0), tmp_path_factory.mktemp("varied") / "data"
    records = [{name: generator.choice(values) for name, (_, values) in FIELDS.items()} for _ in range(300)]
    rf.write(path, records, {name: kind for name, (kind, _) in FIELDS.items()}, index=list(FIELDS), shard_rows=110)
    dataset = rf.open(path)
    if request.param == "edited":
        dataset = rf.update(dataset[3::17], {"small": 1, "single": math.nan, "text": "ab"})
        dataset = rf.update(dataset[100:230], {"byte": 2, "double": None})
        dataset = rf.delete(dataset[5::23])
    return dataset


@pytest.mark.filterwarnings("ignore:field .* rounds to")
def test_every_way_finds_the_rows_that_sqlite_does(varied, monkeypatch):
    generator, indexes = random.Random(1), plan_of(varied).properties.catalogs[0].indexes
    sizes = set()
    for _ in range(40):
        sql = random_condition(generator, parameters := [])
        lists_of = [{"tags": NUMBERS[3:]}, {"scores": [math.nan, 0.1]}, {"words": [None, *TEXTS[2:]]}, *[{}] * 9]
        equals = generator.choice(lists_of)
        expected = varied.where(sql, parameters, **equals).row_ids()
        sizes.add(len(expected))
        parts = [resolve_keyword(indexes, name, wanted) for name, wanted in equals.items()]
        tree, lists = join("AND", [resolve_condition(indexes, parse_condition(sql), parameters), *parts]), LongLists()
        compile_tree(Scope([indexes.names]), tree, lists=lists)
        rows = np.array(sorted(generator.sample(range(len(varied)), generator.choice([3, 30, 200]))))
        view, within = varied.subset(rows), RowSet.of([rows])
        in_view = np.intersect1d(expected, view.row_ids())
        with monkeypatch.context() as patch:  # so that a few rows take the ways of millions
            patch.setattr(cache, "LEAST_ROWS", 0)
            patch.setattr(planner, "_ROWS_BUILT_PER_MATCH", 8)
            patch.setattr(sql_search, "CHUNK_ROWS", 64)
            assert np.array_equal(varied.where(sql, parameters, **equals).row_ids(), expected), (sql, parameters)
            assert np.array_equal(view.where(sql, parameters, **equals).row_ids(), in_view), (sql, parameters)
            found = sql_search.SqlSearch(indexes, tree, lists).rows(within)
            assert np.array_equal(varied.subset(found.to_array()).row_ids(), in_view), (sql, parameters)
            for source in block_columns.built_column, block_columns.indexed_column:
                columns = {subject: source(indexes, subject) for subject in subjects_read(tree)}
                next(iter(columns.values())).block_rows = 101
                for looked_at, ids in (len(varied), expected), (within, in_view):
                    found = column_search.search_columns(tree, columns, looked_at)
                    assert np.array_equal(varied.subset(found.to_array()).row_ids(), ids), (sql, parameters, source)
    assert len(sizes) > 15


ROWS = 160_000


@pytest.fixture(scope="module")
def columns():
    generator = np.random.default_rng(0)
    score = generator.random(ROWS, np.float32)
    score[-1] = math.nan
    return {"id": generator.permutation(ROWS), "label": generator.integers(0, 10, ROWS), "score": score}


@pytest.fixture(scope="module")
def stored(columns, tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "data"
    with rf.Writer(path, {"id": "int64", "label": "int64", "score": "float32"}, shard_rows=ROWS // 8) as writer:
        writer.write_batch(columns)
    return path


@pytest.fixture
def large(stored):
    return rf.open(stored)


@pytest.fixture
def opened(monkeypatch):
    """The numbers of the files whose indexes are used."""
    numbers, usable = set(), IndexFiles.usable
    monkeypatch.setattr(IndexFiles, "usable", lambda self, number: numbers.add(number) or usable(self, number))
    return numbers


def cached(dataset):
    indexes = plan_of(dataset).properties.catalogs[0].indexes
    return {field.name for field in indexes.schema if stored_columns.cached_numbers(indexes, field) is not None}


def assert_rows(view, mask):
    assert np.array_equal(view.row_ids(), np.flatnonzero(mask))


def test_a_selective_condition_builds_no_column(large, columns):
    key, label, score = columns.values()
    assert_rows(large.where(id=7), key == 7)
    assert_rows(large.where(id=range(2000)), key < 2000)
    assert_rows(large.where("label < 9 AND id BETWEEN 500 AND 900"), (label < 9) & (key >= 500) & (key <= 900))
    assert_rows(large.where("id = 3 OR score < 0.001953125"), (key == 3) | (score < 0.001953125))
    assert_rows(large.where("id % 2 = 0"), key % 2 == 0)
    assert not cached(large)


def test_a_broad_condition_builds_its_columns_and_then_opens_no_index(large, columns, opened):
    assert_rows(large.where("label < 7 AND score > 0.25"), (columns["label"] < 7) & (columns["score"] > 0.25))
    assert cached(large) == {"label", "score"}
    opened.clear()
    assert_rows(large.where("label > 1 AND score < 0.75"), (columns["label"] > 1) & (columns["score"] < 0.75))
    assert not opened


def test_a_value_of_another_kind_is_refused_on_columns_too(large):
    for sql in "_row_id > 5 AND _row_id < 'a'", "label < 9 AND score != 'a'":
        with pytest.raises(SchemaError, match="cannot equal str 'a'"):
            large.where(sql)


def test_a_lookup_with_many_matches_goes_to_the_columns(large, columns):
    assert not len(large.where(label=77)) and not cached(large)
    assert_rows(large.where(label=3), columns["label"] == 3)
    assert cached(large) == {"label"}


def test_matches_in_one_row_of_a_hundred_are_fetched_once(large, columns, monkeypatch):
    counts, parse = [], IndexFiles.parse_records
    monkeypatch.setattr(IndexFiles, "parse_records", lambda *given: counts.append(len(rows := parse(*given))) or rows)
    for end in 1600, 1700:  # the first is planned, and the second reuses its statement
        counts.clear()
        assert_rows(large.where("id < ?", [end]), columns["id"] < end)
        assert sum(counts) == end


def test_long_lists_on_columns(large, columns):
    for name, wanted in (
        ("id", columns["id"][::3]),
        ("id", [*range(0, 9000, 2), 2**40]),
        ("score", columns["score"][:-1:5]),
    ):
        assert_rows(large.where(**{name: wanted}), np.isin(columns[name], wanted))
    assert cached(large) == {"id", "score"}


@pytest.mark.parametrize("sql", ["label < 7 AND score > 0.25", "label = 3", "id % 2 = 0", "_row_id > 5 OR label = 1"])
@pytest.mark.parametrize("rows", [slice(41_000, 41_100), slice(40_000, 60_000, 97), slice(40_000, 80_000)])
def test_a_view_asks_only_its_own_shards(large, opened, sql, rows):
    found = large[rows].shuffle(1).where(sql).row_ids()
    assert opened <= set(range(rows.start // 20_000, -(-rows.stop // 20_000))) and not cached(large)
    assert np.array_equal(np.sort(found), np.intersect1d(large.where(sql).row_ids(), large[rows].row_ids()))


def test_large_views_of_every_kind(large, columns):
    is_kept = columns["label"] < 5
    halved = large.where("score > 0.5")
    for view in (
        large[9:-9],
        large[::-1],
        halved,
        halved[70:],
        halved.shuffle(2),
        large.shuffle(3)[5:],
        large.shard(3, 1),
        large.split([0.8, 0.2])[1],
    ):
        ids = view.row_ids()
        assert np.array_equal(view.where("label < 5").row_ids(), ids[is_kept[ids]])
        assert np.array_equal(view.where(id=range(9)).row_ids(), ids[columns["id"][ids] < 9])
    windows = large.select("_row_id").windows(3).where("label < 5")
    firsts = windows.take(np.arange(len(windows)))["_row_id"][:, 0]
    assert np.array_equal(firsts, np.flatnonzero(is_kept[:-2] & is_kept[1:-1] & is_kept[2:]))


def test_a_view_holds_about_a_bit_for_each_row(large):
    large.where("label < 5")
    tracemalloc.start()
    view = large.where("label < 5")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < ROWS / 4 < len(view)


def test_a_statement_gives_a_bounded_number_of_rows(large, columns, monkeypatch):
    monkeypatch.setattr(sql_search, "CHUNK_ROWS", 2000)
    counts, parse = [], IndexFiles.parse_records
    monkeypatch.setattr(IndexFiles, "parse_records", lambda *given: counts.append(len(rows := parse(*given))) or rows)
    assert_rows(large.where("label < 9 AND id % 7 != 0"), (columns["label"] < 9) & (columns["id"] % 7 != 0))
    assert max(counts) <= ROWS // 64 + 1


def test_probes_concern_only_the_rows_that_could_be_kept(large, columns):
    with pytest.raises(ArgumentError, match="has NaN"):
        large.where("coalesce(score, 0) > 0.5")
    with pytest.raises(ArgumentError, match="has NaN"):
        large.where("coalesce(score, 0) > 0.5 AND id = ?", [columns["id"][-1]])
    assert len(large[:10].where("coalesce(score, 0) >= 0")) == 10
    assert len(large.where("coalesce(score, 0) >= 0 AND id = ?", [columns["id"][0]])) == 1


def test_a_warning_is_the_same_with_a_warm_cache(large, columns):
    threshold = float(np.sort(columns["score"])[ROWS // 2]) - 1e-10
    for _ in range(2):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            large.where("score > ? AND label >= 0", [threshold])
        assert len(caught) == 1 and "rounds to" in str(caught[0].message)


@pytest.mark.parametrize(
    ("kind", "value_of"),
    [
        ("int64", int),
        ("uint64", lambda n: 2**63 + n),
        ("float32", lambda n: n / 10),
        ("float64", lambda n: n / 7 * 1e-300),
        ("string", lambda n: f"é\0{n}"),
        ("bytes", lambda n: b"\0%d" % n),
    ],
)
def test_a_long_list_of_any_type(path, kind, value_of):
    rf.write(
        path,
        [{"key": None}, *({"key": value_of(n)} for n in range(1, 90))],
        {"key": f"{kind}?"},
        index=["key"],
        shard_rows=50,
    )
    dataset, wanted = rf.open(path), [value_of(n) for n in range(0, 3000, 3)]
    assert_rows(dataset.where(key=wanted), [n > 0 and n % 3 == 0 for n in range(90)])
    assert_rows(dataset.where("key NOT IN ?", [np.array(wanted)]), [n % 3 != 0 for n in range(90)])
    assert_rows(dataset.where("key NOT IN ?", [wanted[20:]]), [0 < n < 60 or n % 3 != 0 for n in range(90)])


def test_more_floats_than_sqlite_has_parameters(path):
    rf.write(path, [{"x": n / 7} for n in range(50)])
    wanted = np.arange(0, 600_000, 2) / 7
    assert_rows(rf.open(path).where(x=wanted), np.arange(50) % 2 == 0)
    assert_rows(rf.open(path).where("abs(x) IN ?", [wanted[:99]]), np.arange(50) % 2 == 0)


def test_long_lists_leave_no_statement_behind(large, monkeypatch):
    statements, ask = set(), connections.ask
    monkeypatch.setattr(connections, "ask", lambda *given: statements.add(given[2]) or ask(*given))
    for size in range(100, 110):
        assert len(large.where(id=range(size, 2 * size))) == size
        assert len(large[:999].where("label + 1 > 0 AND _row_id IN ?", [range(0, 2 * size, 2)])) == size
    assert len(statements) < 8 and max(map(len, statements)) < 1000
