"""Pages that we lay out, with SQLite as the judge."""

import contextlib
import sqlite3

import numpy as np
import pytest
import support
from hypothesis import given
from hypothesis import strategies as st

import recordfmt as rf
from recordfmt.index import held_table
from recordfmt.index.sqlite_pages import MOST_TEXT_BYTES, Pages, Values, smallest_page_size
from recordfmt.writer.encoded import EncodedWriter

pytestmark = pytest.mark.once


def check(columns, indexed, reserved=0, page_size=4096, key_is_first=True, stripe=50_000):
    columns = [column if isinstance(column, Values) else Values(column) for column in columns]
    count = len(columns[0].numbers)
    stripes = [[column.pick(slice(at, at + stripe)) for column in columns] for at in range(0, count, stripe)]
    names = [f"c{at}" for at in range(len(columns))]
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"PRAGMA page_size = {page_size}")
        database.execute("PRAGMA user_version = 1")
        blank = bytearray(database.serialize())
        blank[20], blank[105:107] = reserved, (page_size - reserved).to_bytes(2)  # as Apple's SQLite does
        database.deserialize(blank)
        declared = ["row INTEGER PRIMARY KEY", ", ".join(names)]
        database.execute(f"CREATE TABLE t ({', '.join(declared if key_is_first else declared[::-1])})")
        database.execute(f"CREATE INDEX i ON t (c{indexed})")
        pages, roots = Pages(database.serialize()), dict(database.execute("SELECT name, rootpage FROM sqlite_master"))
        pages.fill_table(roots["t"], stripes, key_is_first)
        pages.fill_index(roots["i"], columns[indexed])
        database.deserialize(b"".join(pages.chunks()))
        pages.close()
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        rows = list(zip(range(count), *(column.as_list() for column in columns), strict=True))
        assert database.execute(f"SELECT row, {', '.join(names)} FROM t").fetchall() == rows
        in_order = database.execute(f"SELECT c{indexed}, row FROM t INDEXED BY i ORDER BY 1").fetchall()
        assert in_order == sorted(
            ((row[1 + indexed], row[0]) for row in rows), key=lambda cell: (cell[0] is not None, cell)
        )


def test_every_number_of_rows_up_to_a_few_pages():
    values = np.random.default_rng(0).normal(size=800)
    for rows in range(1, len(values)):
        check([values[:rows]], 0)


@pytest.mark.parametrize("reserved", [0, 12])
@pytest.mark.parametrize("rows", [16_384, 16_385, 140_000])
def test_trees_of_up_to_three_levels(rows, reserved):
    rng = np.random.default_rng(0)
    check([rng.integers(-5, 5, rows), rng.integers(0, 1 << 60, rows), rng.random(rows)], rows % 3, reserved)


@pytest.mark.parametrize("count", [125, 126, 127, 256])
def test_wide_rows(count):
    check(list(np.random.default_rng(0).random((count, 700))), 1)


@pytest.mark.parametrize(("rows", "count"), [(1, 1), (2000, 1), (2000, 31), (2000, 32), (16_000, 63), (16_001, 1)])
def test_small_pages_with_the_key_last(rows, count):
    columns = list(np.random.default_rng(0).random((count, rows)))
    check(columns, 0, page_size=smallest_page_size(rows, count), key_is_first=False)


def test_equal_values_are_in_the_order_of_their_rows():
    rng = np.random.default_rng(0)
    check([rng.choice([0.0, -0.0, 0.5, np.inf, *rng.random(900)], 3000)], 0)
    check([rng.integers(0, 500, 3000) << 40], 0)


def test_integers_at_the_edge_of_every_width():
    edges = [sign * (1 << bits) + step for bits in range(64) for sign in (1, -1) for step in (-1, 0)]
    for edge in (edge for edge in edges if -(1 << 63) <= edge < 1 << 63):
        check([np.array([1, edge, 0, edge])], 0)


@given(st.lists(st.tuples(st.integers(-(1 << 63), (1 << 63) - 1), st.floats(allow_nan=False)), min_size=1))
def test_any_numbers(rows):
    for indexed in range(2):
        check([np.array(column) for column in zip(*rows, strict=True)], indexed)


@pytest.mark.parametrize("page_size", [512, 4096])
@pytest.mark.parametrize("rows", [1, 2, 7, 129, 5000])
def test_nulls_and_texts(rows, page_size):
    rng = np.random.default_rng(rows)
    texts = ["train", None, "", "é", "\uffff", "😀", "a\0", "a", "a ", "x" * MOST_TEXT_BYTES]
    blobs = [b"\xff" * MOST_TEXT_BYTES, b"", b"\0", None]
    columns = [
        Values(rng.integers(0, len(texts), rows), texts=texts),
        Values(np.sort(rng.integers(0, len(blobs), rows)), texts=blobs),
        Values(np.zeros(rows, np.int64), texts=[None]),
        Values(rng.integers(-300, 300, rows), rng.random(rows) < 0.5),
        Values(rng.normal(size=rows), rng.random(rows) < 0.01),
        Values(np.zeros(rows), np.ones(rows, bool)),
    ]
    for indexed in range(len(columns)):
        check(columns, indexed, page_size=page_size, key_is_first=indexed % 2 == 0, stripe=700)


def dump(path):
    (file,) = path.glob("*.db")
    with contextlib.closing(sqlite3.connect(f"{file.as_uri()}?mode=ro&immutable=1", uri=True)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return list(database.iterdump())


@pytest.mark.parametrize(
    ("last", "most_rows", "is_laid_out"),
    [
        ({}, 2500, True),
        ({}, 2499, False),
        ({"n": None, "data": None, "x": np.nan, "text": None}, 2500, True),
        ({"text": "é" * 29}, 2500, False),
        ({"large": 1 << 63}, 2500, False),
    ],
)
def test_an_index_is_the_same_however_it_is_filled(tmp_path, monkeypatch, last, most_rows, is_laid_out):
    schema = {"n": "int16?", "x": "float32?", "large": "uint64", "flag": "bool", "data": "bytes?", "text": "string?"}
    records = [
        {"n": -n, "x": n / 4, "large": n << 50, "flag": n % 3 == 0, "data": bytes(n), "text": "é" * (n % 29)}
        for n in range(2500)
    ]
    records[5] |= {"x": None, "text": None}
    records[-1] |= last
    laid_out, chunks = [], Pages.chunks
    monkeypatch.setattr(Pages, "chunks", lambda pages: laid_out.append(True) or chunks(pages))
    monkeypatch.setattr(held_table, "_STRIPE_BYTES", 32_000)
    monkeypatch.setattr(held_table, "_IN_MEMORY_BYTES", 50_000)
    for name, limit in (("inserted", 0), ("held", most_rows)):
        monkeypatch.setattr(held_table, "MOST_ROWS", limit)
        with EncodedWriter(tmp_path / name, schema, index=sorted(schema.keys() - {"data"})) as writer:
            for record in records:
                writer.write(record)
    assert dump(tmp_path / "held") == dump(tmp_path / "inserted")
    assert laid_out == [True] * is_laid_out


@pytest.mark.parametrize("kind", [rf.Writer, EncodedWriter])
def test_a_lost_index_comes_back_for_every_version_however_it_was_filled(path, kind):
    with kind(path, {"n": "int8?", "label": "string"}, index=["n", "label"]) as writer:
        writer.write_batch({"n": [1, None] * 500, "label": ["a", "b"] * 500})
    rf.update_metadata(rf.open(path), {"second": "version"})
    (index,) = path.glob("*.db")
    content = index.read_bytes()
    index.unlink()
    support.command("reindex", path)
    assert (index.read_bytes(), list(path.glob("*.db"))) == (content, [index])
    assert rf.verify(path).ok
