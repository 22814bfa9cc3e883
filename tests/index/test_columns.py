import math

import numpy as np
import pytest

import recordfmt as rf
from recordfmt.dataset.dataset import plan_of
from recordfmt.dataset.view_columns import classes
from recordfmt.index import column_store
from recordfmt.index.column_store import IndexColumn
from recordfmt.index.files import IndexFiles
from recordfmt.index.indexes import Indexes
from recordfmt.table.catalog import Catalog
from recordfmt.table.opening import open_snapshot

pytestmark = pytest.mark.once

# Each type's values in the order of `Classes.values`.
VALUES = {
    "bool": [False, True],
    "int8": [-128, 0, 5],
    "uint64": [0, 2**63 - 1, 2**63, 2**64 - 1],
    "bfloat16": [-math.inf, 0.0, 0.5, math.nan],
    "string": ["", "B", "a", "a\0", "é"],
    "bytes": [b"", b"\0", b"\xff"],
}
ROWS = np.array([39, 3, 3, *range(30, 8, -1), 0])


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(column_store, "NUMBER_CHUNK_ROWS", 4)
    monkeypatch.setattr(column_store, "OTHER_CHUNK_ROWS", 4)


def indexes_of(path, kind, cells):
    rf.write(path, zip(cells), {"x": kind}, index=["x"], shard_rows=15)
    return Indexes(Catalog([open_snapshot(path)]))


def classes_of(path, rows):
    return classes(plan_of(rf.open(path).subset(rows)), "x")


@pytest.mark.parametrize("kind", VALUES)
def test_classes_of_single_values(path, kind):
    values = [*VALUES[kind], None]
    codes = np.arange(40) % len(values)
    indexes_of(path, f"{kind}?", [values[code] for code in codes])
    found = classes_of(path, ROWS)
    assert found.values() == values and repr(found.values()) == repr(values)
    assert (found.codes.whole().tolist(), found.owners) == (codes[ROWS].tolist(), None)
    assert classes_of(path, ROWS[:0]).values() == []


@pytest.mark.parametrize("kind", VALUES)
def test_a_list_gives_its_distinct_items_as_they_first_occur(path, kind):
    values, generator = VALUES[kind], np.random.default_rng(0)
    lists = [generator.integers(len(values), size=number % 12).tolist() for number in range(40)]
    cells = [[values[code] for code in codes] for codes in lists]
    if kind == "uint64":
        cells = [np.array(cell, np.uint64) for cell in cells]
    indexes = indexes_of(path, f"{kind}[-1]?", [None, *cells[1:]])
    found = classes_of(path, ROWS)
    assert found.values() == values and repr(found.values()) == repr(values)
    expected = [(owner, code) for owner, row in enumerate(ROWS) for code in dict.fromkeys(lists[row])]
    assert list(zip(found.owners.whole().tolist(), found.codes.whole().tolist(), strict=True)) == expected
    assert classes_of(path, np.array([0, 12])).codes.whole().tolist() == []
    owners = np.concatenate([chunk.owners for chunk in IndexColumn.of_field(indexes, indexes.schema["x"]).chunks()])
    assert owners.tolist() == [row for row, codes in enumerate(lists) for _ in set(codes)]


def test_only_the_chunks_with_wanted_rows_are_read(path, monkeypatch):
    indexes, ask, asked = indexes_of(path, "int64", range(40)), IndexFiles.ask, []
    monkeypatch.setattr(IndexFiles, "ask", lambda *arguments: asked.append(arguments[1::2]) or ask(*arguments))
    assert IndexColumn.of_field(indexes, indexes.schema["x"]).take(np.array([39, 5, 6])).values.tolist() == [39, 5, 6]
    assert asked == [(0, (5, 7)), (2, (9, 10))]
