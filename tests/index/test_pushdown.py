"""`recordfmt query` copies only the rows that can matter, and answers just as it would with all of them."""

import math
import os
import random
import warnings

import pytest

import recordfmt as rf
from recordfmt.dataset.dataset import catalog_of
from recordfmt.index import table
from recordfmt.index.copying import Copier
from recordfmt.index.files import IndexFiles

pytestmark = pytest.mark.once

STATEMENTS = int(os.environ.get("PUSHDOWN_STATEMENTS", "50"))  # raise it for a longer search
FIELDS = {
    "n": ("int64?", [None, -3, 0, 1, 2, 2**63 - 1], ["0", "1", "-3", "1.0", "1.5", "0x2", "9223372036854775808"]),
    "u": ("uint64", [0, 2, 2**63, 2**64 - 1], ["2", "-1", "9223372036854775808", "1e19", "0xFFFFFFFFFFFFFFFF"]),
    "h": ("float16?", [None, math.nan, 0.0, 0.1, 1.0, math.inf], ["0.1", "0.99999", "1", "1e-9", "9e999", "1e10"]),
    "d": ("float64", [math.nan, 0.1, 2.0**53], ["0.1", "9007199254740993", "0"]),
    "s": ("string?", [None, "", "1", "a", "A", "é"], ["'a'", "'1'", "''", "'é'"]),
    "b": ("bytes", [b"", b"a"], ["x'61'", "x''"]),
    "flag": ("bool?", [None, False, True], ["1", "0", "TRUE"]),
    "meta": ("msgpack", [{}, *({"k": one} for one in (1, True, 1.5, "1", "a", math.nan, {}))], []),
}
LITERALS = {name: literals for name, (_, _, literals) in FIELDS.items() if literals}
LITERALS |= {"meta.k": ["1", "'1'", "1.5", "'a'", "x'61'"], "len(s)": ["0", "1", "0.5", "'1'"]}
LITERALS |= dict.fromkeys(["_row", "_row_id"], ("0", "7", "20", "99", "-1", "7.5"))
TESTS = [f"{{x}} {operator} {{a}}" for operator in ("=", "==", "!=", "<", "<=", ">", ">=", "IS", "IS NOT")] * 2
TESTS += ["{a} < {x}", "{x} IN ({a}, {b})", "{x} BETWEEN {a} AND {b}", "{x} IS NULL", "{x} NOTNULL"] * 2
TESTS += ["{x} NOT IN ({a})", "{x} IN ({a}, NULL)", "{x} = {a} COLLATE NOCASE", "+{x} = {a}", "{x} || '' = {a}"]
TESTS += ["0.1 BETWEEN h AND d", "isnan(h)", "flag", "{x} = {a} IS NULL", "{x} IS DISTINCT FROM {a}", "{x} IN ()"]
SHAPES = [
    *["SELECT _row, s FROM records WHERE {}", "SELECT _row, len(s) FROM records AS r WHERE {} LIMIT 2 OFFSET 1;"] * 4,
    "SELECT * FROM records WHERE {} LIMIT 3",
    "SELECT count(*), max(n) FROM records WHERE {} LIMIT 1",
    "SELECT DISTINCT flag FROM records WHERE {} LIMIT 2",
    "SELECT _row, isnan(h), row_number() OVER (ORDER BY d) FROM records WHERE {} LIMIT 1, 2",
    "SELECT s, count(*) FROM records WHERE {} GROUP BY s HAVING count(*) > 1",
    "SELECT _row, n + 1 AS n, d AS h FROM records WHERE {} ORDER BY u DESC LIMIT 2",
    "SELECT _row, (SELECT count(*) FROM records) FROM records WHERE {}",
    "SELECT count(*) FROM nans LEFT JOIN records USING (_row) WHERE {}",
    "SELECT _row FROM records WHERE {} UNION ALL SELECT count(*) FROM records",
    "WITH records AS (SELECT *, 0 AS z FROM main.records LIMIT 9) SELECT _row FROM records WHERE {}",
]


def answer(dataset, sql):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            with table.run_query(catalog_of(dataset).indexes, sql) as result:
                return result.names, list(result.rows)
        except rf.Error as error:
            return repr(error)


def condition(generator, depth=0):
    if depth == 2 or generator.random() < 0.4:
        name = generator.choice(list(LITERALS))
        first, second = generator.choices(LITERALS[name], k=2)
        return generator.choice(TESTS).format(x=name, a=first, b=second)
    joined = generator.choice(["{} AND {}", "{} AND {}", "({} OR {})", "{} OR {}", "NOT ({}) AND {}"])
    return joined.format(condition(generator, depth + 1), condition(generator, depth + 1))


@pytest.mark.parametrize("is_edited", [False, True])
def test_any_statement_has_the_answer_that_it_has_with_all_rows(path, monkeypatch, is_edited):
    generator = random.Random(is_edited)
    records = [{name: generator.choice(values) for name, (_, values, _) in FIELDS.items()} for _ in range(45)]
    schema = {name: kind for name, (kind, _, _) in FIELDS.items()}
    rf.write(path, records, schema, index=["n", "u", "h", "s", "flag", "meta.k"], shard_rows=15)
    dataset = rf.open(path)
    if is_edited:
        dataset = rf.delete(rf.update(dataset[3:9:2], {"h": [math.nan, 0.1, None], "s": ["a", None, "1"]})[::8])
    needed_rows, pushed = table.needed_rows, []
    for _ in range(STATEMENTS):
        sql = generator.choice(SHAPES).format(condition(generator))
        monkeypatch.setattr(table, "needed_rows", lambda *given: pushed.append(needed_rows(*given)) or pushed[-1])
        found = answer(dataset, sql)
        monkeypatch.setattr(table, "needed_rows", lambda *given: None)
        assert found == answer(dataset, sql), sql
    assert sum(rows is not None for rows in pushed) > STATEMENTS // 4


@pytest.mark.parametrize(
    ("sql", "rows", "copied"),
    [
        ("SELECT name FROM records WHERE id = 250 AND abs(id) > 1", [("n250",)], 1),
        ("SELECT count(*) FROM records r WHERE r.id IN (251, 252) OR id BETWEEN 255 AND 257", [(5,)], 5),
        ("SELECT id FROM records WHERE _row = 250", [(250,)], 1),
        ("SELECT id FROM records LIMIT 2 OFFSET 1", [(1,), (2,)], 3),
    ],
)
def test_a_lookup_reads_one_shard(path, monkeypatch, sql, rows, copied):
    rf.write(path, [{"id": n, "name": f"n{n}", "x": 0} for n in range(400)], index=["id", "name", "x"], shard_rows=20)
    dataset, asked, cells = rf.open(path), set(), []
    usable, copy = IndexFiles.usable, Copier.cells
    monkeypatch.setattr(IndexFiles, "usable", lambda self, number: asked.add(number) or usable(self, number))
    monkeypatch.setattr(
        Copier, "cells", lambda self, one, own: cells.extend([one.name] * len(own)) or copy(self, one, own)
    )
    assert answer(dataset, sql)[1] == rows
    assert cells.count("id") == copied and "x" not in cells
    assert len(asked) == 1


def test_rows_that_a_rounded_threshold_leaves_out_are_still_warned_of(path):
    rf.write(path, [(0.5,), (1.0,)], {"p": "bfloat16"})
    with (
        pytest.warns(RuntimeWarning, match="rounds to 1.0") as caught,
        table.run_query(catalog_of(rf.open(path)).indexes, "SELECT p FROM records WHERE p > 0.999") as result,
    ):
        assert not list(result.rows)
    assert len(caught) == 1
