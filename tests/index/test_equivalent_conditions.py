"""Generated conditions, each spelled in several ways, against plain Python and against plain SQLite."""

import contextlib
import itertools
import math
import operator
import random
import sqlite3
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recordfmt as rf

pytestmark = pytest.mark.once

FLOATS = [0.0, 0.1, 0.7, 1.0, -2.5, 2048.0, math.inf, -math.inf, math.nan, None]
COLUMNS = {
    "half": ("float16?", FLOATS),
    "brain": ("bfloat16?", [*FLOATS, 2.0**64]),
    "single": ("float32?", [*FLOATS, 2.0**24, 2.0**63]),
    "double": ("float64?", [*FLOATS, 2.0**53, 2.0**63, 2.0**64, -(2.0**63)]),
    "small": ("int8?", [0, 1, -3, 127, None]),
    "signed": ("int64?", [0, 1, 2**53, 2**53 + 1, 2**63 - 1, -(2**63), None]),
    "unsigned": ("uint64?", [0, 1, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1, None]),
}
NARROW = {"half": np.float16, "brain": ml_dtypes.bfloat16, "single": np.float32}
INTEGERS = [0, 1, -3, 2049, 2**24 + 1, 2**53 + 1, 2**63 - 1, 2**63, -(2**63), -(2**63) - 1, 2**64 - 1, 2**64, 10**40]
VALUES = [*INTEGERS, 0.1, 0.7, 0.999, 1e-8, -2.5, 2.0**53, 2.0**63, -(2.0**63), 2.0**64, 1e300, math.inf, -math.inf]
OPERATORS = {"=": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt}
OPERATORS[">="] = operator.ge
MIRRORED = {"=": "==", "!=": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


def as_written(field, value):
    """A float is rounded to a narrow field's type, unless it is beyond the type's range."""
    if field not in NARROW or not isinstance(value, float):
        return value
    with np.errstate(over="ignore"):
        rounded = float(NARROW[field](value))
    return rounded if math.isfinite(rounded) else value


def make_rows():
    choose = random.Random(0).choice
    return [{name: as_written(name, choose(values)) for name, (_, values) in COLUMNS.items()} for _ in range(150)]


ROWS = make_rows()


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    path = tmp_path_factory.mktemp("equivalent")
    schema = {"id": "int64"} | {name: kind for name, (kind, _) in COLUMNS.items()}
    rf.write(path, [{"id": number, **row} for number, row in enumerate(ROWS)], schema, shard_rows=100)
    return rf.open(path)


def found(view):
    return view.select("id").take(range(len(view)))["id"].tolist()


class Test(NamedTuple):
    """A comparison, BETWEEN, IN or IS, whose arguments are fields' names or values; or NOT, AND or OR of tests."""

    __test__ = False
    operator: str
    arguments: tuple


@st.composite
def comparisons(draw):
    field = draw(st.sampled_from(list(COLUMNS)))
    others = st.sampled_from(VALUES)
    if field != "unsigned":  # SQLite cannot compare its large values with another field
        others |= st.sampled_from([name for name in COLUMNS if name != "unsigned"])
    kind = draw(st.sampled_from([*OPERATORS, "BETWEEN", "IN", "IS", "IS NULL", "isnan"]))
    count = {"BETWEEN": 2, "IN": 3, "IS NULL": 0, "isnan": 0}.get(kind, 1)
    return Test(kind, (field, *(draw(others) for _ in range(count))))


CONDITIONS = st.recursive(
    comparisons(),
    lambda tests: (
        st.builds(Test, st.just("NOT"), st.tuples(tests))
        | st.builds(Test, st.sampled_from(["AND", "OR"]), st.tuples(tests, tests))
    ),
    max_leaves=4,
)


def combined(decisive, truths):
    """AND or OR, where None is SQL's unknown."""
    return decisive if decisive in truths else None if None in truths else not decisive


def truth(test, row):
    kind, arguments = test
    if kind in ("NOT", "AND", "OR"):
        truths = [truth(argument, row) for argument in arguments]
        if kind == "NOT":
            return None if truths[0] is None else not truths[0]
        return combined(kind == "OR", truths)
    field, value = arguments[0], row[arguments[0]]
    others = [row[other] if isinstance(other, str) else as_written(field, other) for other in arguments[1:]]

    def compare(sign, other):
        return None if value is None or other is None else OPERATORS[sign](value, other)

    if kind == "BETWEEN":
        return combined(False, [compare(">=", others[0]), compare("<=", others[1])])
    if kind == "IN":
        return combined(True, [compare("=", other) for other in others])
    if kind in OPERATORS:
        return compare(kind, others[0])
    return value == others[0] if kind == "IS" else value is None if kind == "IS NULL" else value != value


class Speller:
    """Writes a test as SQL in one of many equivalent ways."""

    def __init__(self, seed):
        self.choose, self.parameters = random.Random(seed).choice, {}

    def operand(self, item):
        if isinstance(item, str):
            return self.choose([item, f"({item})", f'"{item}"', item.upper(), f"+{item}", f"(([{item}]))"])
        name, digits = f"p{len(self.parameters)}", repr(item).replace("inf", "9e999")
        self.parameters[name] = item
        spellings = [digits, f"({digits})", f":{name}", f"-(-@{name})", f"+${name}"]
        return self.choose([*spellings, f"({digits} * 1)"] if item in (0.1, 0.7, -2.5, 1) else spellings)

    def spell(self, test):
        kind, arguments = test
        if kind in ("NOT", "AND", "OR"):
            return self.choose(self.connected(kind, *(f"({self.spell(argument)})" for argument in arguments)))
        if kind == "isnan":
            return self.choose([f"isnan({arguments[0]})", f"ISNAN(({arguments[0]})) = 1"])
        return self.choose(self.compared(kind, *map(self.operand, arguments)))

    def connected(self, kind, a, b=None):
        if kind == "NOT":
            return [f"NOT {a}", f"{a} = 0", f"NOT NOT NOT {a}", f"CASE {a} WHEN 1 THEN 0 WHEN 0 THEN 1 END"]
        opposite = "OR" if kind == "AND" else "AND"
        return [f"{a} {kind} {b}", f"{b} {kind.lower()} {a}", f"NOT (NOT {a} {opposite} NOT {b})"]

    def compared(self, kind, x, a=None, b=None, c=None):
        spellings = {
            "IS NULL": [f"{x} IS NULL", f"{x} ISNULL", f"NOT {x} NOTNULL", f"NULL IS {x}", f"NOT ({x} NOT NULL)"],
            "IS": [f"{x} IS {a}", f"{a} IS NOT DISTINCT FROM {x}", f"NOT {x} IS NOT {a}"],
            "BETWEEN": [f"{x} BETWEEN {a} AND {b}", f"{a} <= {x} AND {x} <= {b}", f"NOT {x} NOT BETWEEN {a} AND {b}"],
            "IN": [f"{x} IN ({a}, {b}, {c})", f"{x} = {a} OR {x} IN ({c}, {b})", f"NOT {x} NOT IN ({b}, {a}, {c})"],
            "=": [f"{x} IN ({a})", f"{a} IN ({x})", f"{x} BETWEEN {a} AND {a}", f"({x}, 1) = ({a}, 1)"],
            "!=": [f"{x} NOT IN ({a})", f"NOT {x} = {a}", f"({x}, 1) <> ({a}, 1)"],
            "<": [f"{x} <= {a} AND {x} != {a}", f"({x}, 1) < ({a}, 1)"],
            "<=": [f"{x} < {a} OR {x} = {a}", f"{a} BETWEEN {x} AND {x} OR {a} > {x}"],
            ">": [f"({x}, 0) >= ({a}, 1)"],
            ">=": [f"{x} > {a} OR {a} = {x}"],
        }[kind]
        return [*spellings, f"{x} {kind} {a}", f"{a} {MIRRORED[kind]} {x}"] if kind in OPERATORS else spellings


@pytest.mark.filterwarnings("ignore:.*rounds to:RuntimeWarning")
@settings(max_examples=150, derandomize=True)
@given(CONDITIONS, st.integers(0, 1 << 30))
def test_every_spelling_gives_the_rows_that_python_does(dataset, test, seed):
    expected = [number for number, row in enumerate(ROWS) if truth(test, row)]
    for variant in range(4):
        speller = Speller(seed + variant)
        sql = speller.spell(test)
        assert found(dataset.where(sql, speller.parameters)) == expected, sql


@pytest.mark.filterwarnings("ignore:.*rounds to:RuntimeWarning")
@pytest.mark.parametrize("field", COLUMNS)
def test_every_field_against_every_value(dataset, field):
    for value, sign in itertools.product(VALUES, OPERATORS):
        expected = [number for number, row in enumerate(ROWS) if truth(Test(sign, (field, value)), row)]
        assert found(dataset.where(f"{field} {sign} ?", [value])) == expected, (sign, value)
        if sign == "=":
            assert found(dataset.where(**{field: value})) == expected, value
            assert found(dataset.where(**{field: [value] * 501})) == expected, value


def test_operators_group_as_they_do_in_sqlite(path):
    rows = [(number, *values) for number, values in enumerate(itertools.product([None, 0, 1, 2], repeat=3))]
    rf.write(path, rows, {"id": "int8", "a": "int8?", "b": "int8?", "c": "int8?"})
    dataset = rf.open(path)
    infix = ["OR", "AND", "IS", "IS NOT", "NOT LIKE", "GLOB", "&", "<<", "-", "+", "/", "*", "||", "NOT BETWEEN 1 AND"]
    tails = [f"{word} {{}}" for word in infix] + ["IN (0, {})", "NOT IN (1, 2)", "IS TRUE", "LIKE {} ESCAPE 2"]
    tails += ["COLLATE NOCASE", "IS NOT {} COLLATE BINARY", "+ NOT {}", "* - {}"]
    pairs = [*itertools.product([*tails, "= {}", "< {}"], tails), *itertools.product(tails, ["!= {}", ">= {}"])]
    conditions = [f"a {first.format('b')} {second.format('c')}" for first, second in pairs]
    conditions += ["a BETWEEN b < c AND 1", "a BETWEEN CASE WHEN b AND c THEN 1 END AND 2", "NOT a IN (b) = c"]
    with contextlib.closing(sqlite3.connect(":memory:")) as plain:
        plain.execute("CREATE TABLE records (id INTEGER, a INTEGER, b INTEGER, c INTEGER)")
        plain.executemany("INSERT INTO records VALUES (?, ?, ?, ?)", rows)
        for condition in conditions:
            try:
                expected = [number for (number,) in plain.execute(f"SELECT id FROM records WHERE {condition}")]
            except sqlite3.OperationalError:  # such as an escape of two characters
                with pytest.raises(rf.Error):
                    dataset.where(condition)
            else:
                assert found(dataset.where(condition)) == expected, condition
