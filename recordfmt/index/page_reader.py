"""Reading a column of integers straight from the pages of an index's table `records`, which is far quicker than SQL.

SQLite's "Database File Format", section "B-tree Pages", has the layout. This reads only the common case, and raises
`Unusual` for anything else, so that the caller asks SQLite: a row that overflows its page, a value that is no integer,
or a file that is malformed or has changed.
"""

import contextlib
import itertools
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.errors import StorageError
from recordfmt.format.index import quote
from recordfmt.index import connections
from recordfmt.index.connections import CheckedFile
from recordfmt.kernel.contract import Integers
from recordfmt.storage.files import InputFile

_TABLE_INTERIOR, _TABLE_LEAF = 5, 13  # the kinds of page
_LEAF_HEAD, _INTERIOR_HEAD = 8, 12  # sizes in bytes
_CELL_COUNT_AT, _LAST_CHILD_AT = 3, 8  # offsets in a page's head
_LEAF_OVERHEAD = 35 + 255  # a larger part of a page is never in one row: SQLite's margin, and the most reserved bytes
_DEEPEST_TREE = 20
_BYTES_AT_ONCE = 1 << 18  # with more, the arrays of a step would not stay in the processor's cache
# A serial type says how a value is stored: 0 is NULL, 1 to 6 are integers, 7 is a float, and 8 and 9 are 0 and 1.
_NULL, _FLOAT, _ONE, _FIRST_STRING = 0, 7, 9, 12
_VALUE_BYTES = np.array([0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0])

Bytes = NDArray[np.uint8]


class Unusual(Exception):
    """The pages hold something that this module leaves to SQLite."""


class RecordPages:
    """The leaves of the table `records` in an index that has passed its checks, with the rows that each has."""

    def __init__(self, file: CheckedFile, rows: int) -> None:
        self._file = file
        with self._reading() as opened, contextlib.closing(connections.connect(Path(file.path))) as connection:
            ((self._page_size,),) = connection.execute("PRAGMA page_size")
            ((root,),) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'records'")
            columns = connection.execute("SELECT name, type, pk FROM pragma_table_info('records')").fetchall()
            if [column for column in columns if column[2]] != [("_row", "INTEGER", 1)]:
                raise Unusual
            self._positions = {quote(name): position for position, (name, _, _) in enumerate(columns)}
            self._leaves, self._last_rows = self._find_leaves(opened, root, rows)

    def integers(self, column: str, first: int, end: int) -> tuple[Integers, NDArray[np.bool_]]:
        """Return the values of a quoted column from one row up to another, with 0 for NULL, and which are NULL."""
        low, high = np.searchsorted(self._last_rows, [first, end - 1]).tolist()
        start = row = int(self._last_rows[low - 1]) + 1 if low else 0
        parts, step = [], max(_BYTES_AT_ONCE // self._page_size, 1)
        with self._reading() as opened:
            for at in range(low, high + 1, step):
                data, cells = self._cells(opened, self._leaves[at : min(at + step, high + 1)], _TABLE_LEAF)
                parts.append(_column(data, cells, row, self._positions[column], self._page_size - _LEAF_OVERHEAD))
                row += len(cells)
        if row != self._last_rows[high] + 1:
            raise Unusual
        values, nulls = (np.concatenate(arrays)[first - start : end - start] for arrays in zip(*parts, strict=True))
        return values, nulls

    @contextlib.contextmanager
    def _reading(self) -> Iterator[InputFile]:
        try:
            with InputFile(Path(self._file.path)) as opened:
                yield opened
        except (IndexError, ValueError, StorageError, OSError, sqlite3.Error) as error:
            raise Unusual from error
        if connections.signature(self._file.path) != self._file.signature:
            raise Unusual

    def _find_leaves(self, opened: InputFile, root: int, rows: int) -> tuple[Integers, Integers]:
        """Return the leaves' page numbers in order, and the last row of each. All leaves lie equally deep."""
        pages, last_rows = np.array([root]), np.array([rows - 1])
        for _ in range(_DEEPEST_TREE):
            if self._read(opened, pages[:1])[0] == _TABLE_LEAF:
                return pages, last_rows
            data, cells = self._cells(opened, pages, _TABLE_INTERIOR)
            heads = np.arange(len(pages)) * self._page_size
            ends = np.cumsum(_big_endian(data, ">u2")[heads + _CELL_COUNT_AT], dtype=np.int64)
            numbers = _big_endian(data, ">u4")
            pages = np.insert(numbers[cells].astype(np.int64), ends, numbers[heads + _LAST_CHILD_AT])
            last_rows = np.insert(_varints(data, cells + 4)[0], ends, last_rows)
            if (np.diff(last_rows) <= 0).any() or len(pages) * self._page_size > opened.size:
                break
        raise Unusual

    def _cells(self, opened: InputFile, pages: Integers, kind: int) -> tuple[Bytes, Integers]:
        """Return the bytes of some pages of one kind end to end, and where in them each cell starts."""
        data, heads = self._read(opened, pages), np.arange(len(pages)) * self._page_size
        if (data[heads] != kind).any():
            raise Unusual
        shorts = data.view(">u2")
        counts = _big_endian(data, ">u2")[heads + _CELL_COUNT_AT].astype(np.int64)
        first_pointers = (heads + (_LEAF_HEAD if kind == _TABLE_LEAF else _INTERIOR_HEAD)) // 2
        pointers = np.arange(counts.sum()) + np.repeat(first_pointers - np.cumsum(counts) + counts, counts)
        return data, np.repeat(heads, counts) + shorts.take(pointers)

    def _read(self, opened: InputFile, pages: Integers) -> Bytes:
        """Return some pages end to end, and then eight more bytes, so that a word can be read anywhere in them."""
        bounds = [0, *(np.flatnonzero(np.diff(pages) != 1) + 1).tolist(), len(pages)]
        size = self._page_size
        runs = [opened.read((pages.item(at) - 1) * size, (end - at) * size) for at, end in itertools.pairwise(bounds)]
        data = np.frombuffer(b"".join([*runs, bytes(8)]), np.uint8)
        if len(data) != len(pages) * size + 8:
            raise Unusual
        return data


def _column(
    data: Bytes, cells: Integers, first_row: int, position: int, most_bytes: int
) -> tuple[Integers, NDArray[np.bool_]]:
    """Return one column of the rows in some leaves' cells, which must be those from `first_row` on, and its nulls."""
    sizes, at = _varints(data, cells)
    rows, record = _varints(data, at)
    head_sizes, at = _varints(data, record)
    body = values_at = record + head_sizes
    for _ in range(position):
        types, at = _varints(data, at)
        values_at = values_at + _value_bytes(types)
    types, at = _varints(data, at)
    is_integer = (types <= _ONE) & (types != _FLOAT) & (at <= body)
    if not is_integer.all() or sizes.max() > most_bytes or (rows != np.arange(first_row, first_row + len(rows))).any():
        raise Unusual
    widths = _VALUE_BYTES.take(types)
    values = _big_endian(data, ">i8")[values_at] >> (64 - 8 * widths)  # which keeps the sign
    return np.where(widths, values, types == _ONE), types == _NULL


def _value_bytes(types: Integers) -> Integers:
    if types.max() < _FIRST_STRING:
        return _VALUE_BYTES.take(types)
    return np.where(types < _FIRST_STRING, _VALUE_BYTES.take(types, mode="clip"), (types - _FIRST_STRING) >> 1)


def _varints(data: Bytes, starts: Integers) -> tuple[Integers, Integers]:
    """Return the variable-length integer at each start, and where it ends. Its bytes have seven bits each."""
    byte = data.take(starts)
    values, ends = (byte & 127).astype(np.int64), starts + 1
    for _ in range(7):
        goes_on = byte > 127
        if not goes_on.any():
            return values, ends
        if goes_on.all():  # as a rule, and then quicker
            byte = data.take(ends)
            values = values << 7 | byte & 127
        else:
            byte = data.take(ends) * goes_on
            values = np.where(goes_on, values << 7 | byte & 127, values)
        ends += goes_on
    raise Unusual


def _big_endian(data: Bytes, dtype: str) -> NDArray[Any]:
    """Return a view with the number of this type that starts at each byte."""
    return np.ndarray((len(data) - np.dtype(dtype).itemsize + 1,), dtype, data, strides=(1,))
