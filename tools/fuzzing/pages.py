"""Feeds the reader of index pages any bytes as a leaf, and compares it with the twin.

An input is a byte for the column's position, and then a page.
"""

import contextlib
import sqlite3
from collections.abc import Iterator
from typing import Any

import numpy as np

from recordfmt.kernel.columns import native, twin

from .comparing import plain

PAGE_SIZE = 512


def read(module: Any, data: Any, position: int) -> Any:
    try:
        types, words = module.leaf_cells(data, PAGE_SIZE, 0, position)
        return plain([types, words, module.cell_objects(data, types, words).tolist()])
    except ValueError:
        return None


def check(given: bytes) -> None:
    if given:
        data = np.frombuffer(given[1 : PAGE_SIZE + 1].ljust(PAGE_SIZE + 8, b"\0"), np.uint8).copy()
        if (found := read(native, data, given[0] % 4)) is not None:  # which may refuse more, as SQLite is then asked
            assert found == read(twin, data, given[0] % 4)


def seeds() -> Iterator[bytes]:
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.executescript(f"PRAGMA page_size = {PAGE_SIZE}; CREATE TABLE t (_row INTEGER PRIMARY KEY, a, b, c)")
        rows = [(0, 1, "text", 2.5), (1, -(2**40), b"\xff", None), (2, 300, "é" * 40, 0)]
        connection.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", rows)
        leaf = connection.serialize()[PAGE_SIZE:]
    for position in range(4):
        assert read(native, np.frombuffer(leaf + bytes(8), np.uint8), position)
        yield bytes([position]) + leaf
