"""Values that are read from an index's pages are those that SQLite gives, or else SQLite is asked."""

import contextlib
import sqlite3

import numpy as np
import pytest

import recordfmt as rf
from recordfmt.index.connections import CheckedFile, signature
from recordfmt.index.page_reader import RecordPages, Unusual

ROWS = 20_000  # so that small pages make a tree of three levels
EDGES = [None, 0, 1, 2, -1, *(sign * 2**bits - step for bits in range(7, 63, 8) for sign in (1, -1) for step in (0, 1))]
EDGES += [2**63 - 1, -(2**63)]


def make(path, cells, before=(None, 1.5, "x" * 70, b"", 300), page_size=512, declared="INTEGER"):
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"PRAGMA page_size = {page_size}")
        connection.execute(f"CREATE TABLE records (_row INTEGER PRIMARY KEY, other, wanted {declared}, last)")
        connection.execute("CREATE INDEX tree ON records (wanted)")  # whose pages lie between the table's
        rows = ((row, before[row % len(before)], cell) for row, cell in enumerate(cells))
        connection.executemany("INSERT INTO records VALUES (?, ?, ?, 'end')", rows)
    return CheckedFile(str(path), signature(path))


def read(file, rows, first=0, end=None, kind="i"):
    values, nulls = RecordPages(file, rows).read('"wanted"', first, rows if end is None else end, kind)
    return np.where(nulls, None, values).tolist()


@pytest.mark.parametrize(("rows", "page_size"), [(1, 4096), (ROWS, 512), (ROWS, 65536)])
def test_every_width_of_integer_in_any_range(tmp_path, rows, page_size):
    cells = [EDGES[row % len(EDGES)] for row in range(rows)]
    file = make(tmp_path / "index.db", cells, page_size=page_size)
    for first, end in [(0, rows), (rows - 1, rows), (rows // 3, rows // 2 + 1)]:
        assert read(file, rows, first, end) == cells[first:end]


@pytest.mark.parametrize(
    ("declared", "kind", "cells"),
    [
        ("REAL", "f", [0.0, 1.0, -3.0, 2.0**40, 2.0**62, 0.1, -np.inf, 5e-324, None]),
        ("TEXT", "O", ["", "a\0b", "漢字", "x" * 100, None]),
        ("BLOB", "O", [b"", b"\xff", "text", 2.5, -7, 1, 0, None]),
    ],
)
def test_floats_text_and_mixed_cells(tmp_path, declared, kind, cells):
    found = read(make(tmp_path / "index.db", cells * 50, declared=declared), len(cells) * 50, kind=kind)
    assert list(map(repr, found)) == list(map(repr, cells * 50))


@pytest.mark.parametrize(
    ("cells", "before", "rows"),
    [
        ([1, 2.5], [0], 2),
        ([1, "text"], [0], 2),
        ([1, 2], ["x" * 600], 2),
        ([1, 2], [0], 3),
        ([1, 2], [0], 1),
        ([], [0], 1),
    ],
)
def test_anything_else_is_left_to_sqlite(tmp_path, cells, before, rows):
    with pytest.raises(Unusual):
        read(make(tmp_path / "index.db", cells, before), rows)


def test_a_file_that_has_changed_since_its_check_is_not_used(tmp_path):
    with pytest.raises(Unusual):
        read(make(tmp_path / "index.db", [1, 2])._replace(signature=(0, 0, 0)), 2)


def test_damage_raises_nothing_else(tmp_path):
    path, rng, refused = tmp_path / "index.db", np.random.default_rng(0), 0
    make(path, range(300))
    whole = path.read_bytes()
    for _ in range(200):
        damaged = np.frombuffer(whole, np.uint8).copy()
        damaged[512 * rng.integers(1, len(whole) // 512, 3) + rng.integers(0, 20, 3)] = rng.integers(0, 256, 3)
        path.write_bytes(damaged)
        try:
            assert len(read(CheckedFile(str(path), signature(path)), 300)) == 300
        except Unusual:
            refused += 1
    assert refused > 20


def test_a_large_index_gives_its_values_whether_or_not_its_pages_can_be_read(path):
    huge, lengths = [2**63 + row % 2 for row in range(5000)], [None if row % 7 == 0 else row % 5 for row in range(5000)]
    columns = {"huge": huge, "tokens": [None if length is None else [0] * length for length in lengths]}
    with rf.Writer(path, {"huge": "uint64", "tokens": "int8[-1]?"}) as writer:
        writer.write_batch(columns)
    assert rf.open(path).lengths("tokens").tolist() == lengths
    assert rf.open(path)[1:].counts("huge") == {2**63: 2499, 2**63 + 1: 2500}


def test_a_large_index_tells_nan_from_none(path):
    rf.write(path, [{"x": [None, np.nan, 1.5][row % 3]} for row in range(3000)], {"x": "float32?"})
    assert list(map(repr, rf.open(path)[1:].counts("x").items())) == ["(1.5, 1000)", "(nan, 1000)", "(None, 999)"]
