"""Single cases of `where`: rounding, functions, and the edges of SQL's syntax."""

import functools
import json
import math

import pytest
import support

import recordfmt as rf
from recordfmt.errors import ArgumentError
from recordfmt.index.indexes import Indexes
from recordfmt.index.selection import select_rows
from recordfmt.table.catalog import Catalog
from recordfmt.table.opening import open_snapshot

pytestmark = pytest.mark.once

SCHEMA = {"id": "int64", "loss": "float16", "p": "bfloat16", "score": "float32", "day": "string", "note": "string"}
RECORDS = [
    (0, 0.0, 1.0, 0.7, "2024-02-29", "now"),
    (1, 0.0, 1.0, 0.1, "2025-01-01", "localtime"),
    (2, 0.5, 0.25, math.nan, "2025-07-04", '{"a": 2}'),
]


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("conditions")
    rf.write(path, RECORDS, SCHEMA, index=list(SCHEMA), shard_rows=2)
    return path


@pytest.fixture(scope="module")
def dataset(stored):
    return rf.open(stored)


def found(view):
    return [record["id"] for record in view]


@pytest.mark.parametrize(
    ("sql", "rows", "warning"),
    [
        ("loss < 1e-8", [], "float16, in which 1e-08 rounds to 0.0, so the rows that hold 0.0 are left out"),
        ("1e-8 <= loss", [0, 1, 2], "included by `loss >= 1e-08`; .* write `loss \\+ 0 >= 1e-08`"),
        ("p > 0.999", [], "0.999 rounds to 1.0"),
        ("p BETWEEN 0 AND 0.999", [0, 1, 2], "0.999 rounds to 1.0"),
    ],
)
def test_rounding_that_moves_rows_across_a_threshold_warns_at_the_callers_line(dataset, sql, rows, warning):
    with pytest.warns(RuntimeWarning, match=warning) as caught:
        assert found(dataset.where(sql)) == rows
    assert [one.filename for one in caught] == [__file__]


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("loss <= 1e-8", [0, 1]),  # the rounded value is on the right side
        ("p < 0.999", [2]),
        ("score >= 0.7 OR score > 0.1", [0]),  # as they were written
        ("score < 0.123456789012 OR score > 0.123456789012", [0, 1]),  # no row holds the rounded value
        ("p + 0 > 0.999 AND loss + 0 < 1e-8", [0, 1]),
        ("score BETWEEN 0.7 AND p", [0]),
        ("score >= 7 / 10.0", [0]),
        ("CASE score WHEN 0.1 THEN 1 END", [1]),
        ("(score * 2 > 1) = 0", [1, 2]),
        ("(score * 2 > 1) | (id = 2)", [0, 2]),
        ("score", [0, 1, 2]),
    ],
)
def test_other_comparisons_of_narrow_floats_are_silent(dataset, sql, rows):
    assert found(dataset.where(sql)) == rows


@pytest.mark.filterwarnings("always::RuntimeWarning")
def test_a_whole_statement_compares_as_where_does(stored):
    def ask(condition):
        return support.command("query", stored, f"SELECT id FROM records WHERE {condition}", "--json").splitlines()

    for condition in "score BETWEEN 0.7 AND p", "((score)) = (0.7)", "0.7 IN (score)", "(score, id) = (0.7, 0)":
        warning, *rows = ask(condition)
        assert "has NaN" in warning and list(map(json.loads, rows)) == [{"id": 0}]
    (warning,) = ask("p > 0.999")
    assert "0.999 rounds to 1.0" in warning


@pytest.mark.parametrize(
    "sql",
    [
        "id < unixepoch()",
        "day < date()",
        "day < date('NOW', '-1 day')",
        "day < date('n' || 'ow')",
        "day < date(x'6e6f77')",
        "day < datetime(:now)",
        "strftime('%Y') = '2025'",
        "timediff(day, 'now') > ''",
        "julianday('subsec') > 0",
        "date(day, 'localtime') = day",
        "date(day, 'utc') = day",
        "date(note) > day",
        "date(day, note) = day",
        "day < CURRENT_TIMESTAMP",
        "day < current_date",
        "random() % 2",
        "randomblob(1) > x'80'",
        "sqlite_version() > '3'",
        "changes() OR last_insert_rowid()",
    ],
)
def test_what_ranks_could_disagree_on_is_refused(dataset, sql):
    with pytest.raises(ArgumentError, match="not authorized in a condition.*ranks"):
        dataset.where(sql, {"now": "now"})


@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("strftime('%Y', day) = '2025'", [1, 2]),
        ("date(day, '+1 day') = '2024-03-01'", [0]),
        ("date(id * 86400, 'unixepoch') = '1970-01-02'", [1]),
        ("julianday(day) > julianday('2025-02-01')", [2]),
        ("note = 'now'", [0]),
        ("CASE WHEN json_valid(note) THEN json_extract(note, '$.a') END = id", [2]),
        ("id / 2 = 0 AND id * 1. = .1e1", [1]),
        ("id || 1 + 1 = 12", [1]),
        ("CAST(day AS DECIMAL(9, 2)) = 2024", [0]),
        ("day LIKE '%!-02!-%' ESCAPE '!'", [0]),
        ("id IN(VALUES (0), (2))/* or */AND(id)--\n", [2]),
        ("(id, day) IN ((0, '2024-02-29'), (1, ''))", [0]),
        ("id NOT IN () AND NOT id + 1 IN ()", [0, 1, 2]),
    ],
)
def test_sqlites_own_meaning_is_kept(dataset, sql, rows):
    assert found(dataset.where(sql)) == rows


def test_names_that_other_databases_reserve(path):
    names = ["date", "interval", "left", "values", "2d", "from", "select", "like", "current_date", "größe"]
    rf.write(path, [dict.fromkeys(names, number) for number in range(3)])
    assert len(rf.open(path).where(" AND ".join(f"{name} = 1" for name in names))) == 1


def test_long_and_deep_conditions(dataset):
    nested = functools.reduce(lambda sql, number: f"({sql}) OR (id = {number})", range(5, 200), "id = 1")
    listed = f"id IN ({', '.join(map(str, range(-3000, 2, 2)))}) OR id = 1"
    assert found(dataset.where(nested)) == [1]
    assert found(dataset.where(listed)) == [0, 1]
    assert found(dataset.where(" OR ".join(["id = ?"] * 1500), range(2, 1502))) == [2]
    assert found(dataset.where(" + ".join(["id"] * 900) + " = 900")) == [1]
    for endless in "(" * 5000 + "id" + ")" * 5000, "id" + " BETWEEN 0 AND 1" * 60:
        with pytest.raises(ArgumentError, match="nested too deeply"):
            dataset.where(endless)


@pytest.mark.parametrize(
    ("sql", "near"), [("id = = 1", "="), ("id 1", "1"), ("id <", "<"), ("id BETWEEN 1", "BETWEEN"), ("id, 1", ",")]
)
def test_a_syntax_error_names_its_place(dataset, sql, near):
    with pytest.raises(ArgumentError, match=f"syntax error near '{near}'"):
        dataset.where(sql)


def test_a_selection_names_the_fields_that_it_reads(stored):
    indexes = Indexes(Catalog([open_snapshot(stored)]))
    rows, fields, _ = select_rows(indexes, "len(NOTE) > ? AND NOT isnan(score) OR _len_day = 0", [3], {"id": [1, 2]})
    assert (rows.to_array().tolist(), fields) == ([1], {"note", "score", "day", "id"})


def test_keywords_need_no_sql_parser(stored):
    code = """
        dataset = rf.open(sys.argv[1])
        assert len(dataset.where(id=1)) == 1 and "sqlglot" not in sys.modules
        assert len(dataset.where("id = 1")) == 1 and "sqlglot" in sys.modules
    """
    support.run(code, stored)


def test_a_repeated_lookup_answers_for_its_own_values(stored):
    dataset = rf.open(stored)
    calls = [
        ("id = ?", [[0], [2], [2**64], [1.0]], [[0], [2], [], [1]]),
        ("id > ? AND day < ?", [[0, "3"], [-1, "2025"], [0, "é"]], [[1, 2], [0], [1, 2]]),
        ("id >= ?2 AND id <= ?1", [[1, 1], [2, 1]], [[1], [1, 2]]),
        ("id = -?", [[0], [-2]], [[0], [2]]),
        ("id = ? OR id = 1", [[1], [0]], [[1], [0, 1]]),
        ("len(note) = ?", [[3], [9]], [[0], [1]]),
    ]
    for sql, parameters, rows in calls:
        assert [found(dataset.where(sql, given)) for given in parameters] == rows, sql
    assert [found(dataset.where(id=key)) for key in (1, 2, [0, 2], None)] == [[1], [2], [0, 2], []]
    assert [found(dataset.where("id >= ?", [low], note=note)) for low, note in [(0, "now"), (1, "now")]] == [[0], []]
    with pytest.raises(rf.SchemaError, match="cannot equal str"):
        dataset.where("id = ?", ["1"])
    with pytest.raises(ArgumentError, match="has no \\? for 1"):
        dataset.where("id = ?", [1, 2])
