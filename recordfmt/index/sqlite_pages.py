"""Filling a SQLite database's table and B-trees with columns of numbers, by laying out their pages.

This is several times as fast as inserting the rows. SQLite's "Database File Format", section "B-tree Pages", has the
layout. All values of a column get one width, so the cells of a leaf are the rows of a matrix.
"""

import functools
import itertools
import struct
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

PAGE_SIZE = 4096
_PAGE_BYTES_PER_COLUMN = 16  # so that a row needs no overflow page
MOST_COLUMNS = PAGE_SIZE // _PAGE_BYTES_PER_COLUMN
_SMALL_PAGES = {512: 2000, 1024: 16_000}  # each size, and the rows up to which it makes the smallest file

Numbers = NDArray[Any]  # int64, or float64 with no NaN
ByteRows = NDArray[np.uint8]  # a row of bytes for each value or cell

_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13  # the kinds of page
_LEAF_HEAD, _INTERIOR_HEAD, _POINTER, _CHILD = 8, 12, 2, 4  # sizes in bytes
_PAGE_SIZE_AT, _RESERVED_AT, _PAGE_COUNT_AT = 16, 20, 28  # offsets in the file's header
_CHUNK_PAGES = 256
_NULL, _FLOAT = 0, 7  # serial types, which say how a value is stored
_INTEGER_TYPES = {1: 1, 2: 2, 3: 3, 4: 4, 6: 5, 8: 6}  # the serial type for each width in bytes


def smallest_page_size(rows: int, columns: int) -> int:
    """Return the page size for a table that is to take little room. Several pages of any database are nearly empty."""
    fitting = (size for size, most in _SMALL_PAGES.items() if rows <= most and columns * _PAGE_BYTES_PER_COLUMN < size)
    return next(fitting, PAGE_SIZE)


class Pages:
    """The pages of a SQLite database, to which filled B-trees are added.

    It starts from a database that SQLite made, with no auto-vacuum, in which the trees to be filled are empty. A tree
    is named by the number of its root page.
    """

    def __init__(self, database: bytes) -> None:
        (self._size,) = struct.unpack_from(">H", database, _PAGE_SIZE_AT)
        self._pages = [database[at : at + self._size] for at in range(0, len(database), self._size)]
        self._usable = self._size - database[_RESERVED_AT]
        self._reserved = bytes(database[_RESERVED_AT])

    def fill_table(self, root: int, columns: Sequence[Numbers], key_is_first: bool = True) -> None:
        """Fill a table that has an INTEGER PRIMARY KEY, which counts from 0, before or after the other `columns`.

        A record has NULL in the key's place. At its end, that is left out, which saves a byte.
        """
        rows = len(columns[0])
        encoded = [(_NULL, np.empty((rows, 0), np.uint8))] * key_is_first + list(map(_encode, columns))
        leaves: list[bytes] = []
        last_keys: list[bytes] = []
        start, width = 0, 1
        while start < rows:  # for each width of key
            stop = min(rows, 1 << 7 * width)
            keys = _varints(np.arange(start, stop), width)
            cells = _cells(encoded, start, stop, keys)
            most = self._leaf_room(cells)
            runs = [(at, min(at + most, len(cells))) for at in range(0, len(cells), most)]
            leaves += self._leaves(_TABLE_LEAF, cells, runs)
            last_keys += map(bytes, keys[[end - 1 for _, end in runs]])
            start, width = stop, width + 1
        self._add_levels(root, _TABLE_INTERIOR, leaves, last_keys[:-1])

    def fill_index(self, root: int, column: Numbers) -> None:
        """Fill the index on one of the columns that were given to `fill_table`."""
        order = _stable_order(column)
        cells = _cells([_encode(column[order]), _encode(order)], 0, len(order))
        runs = _runs(len(cells) + 1, self._leaf_room(cells) + 1)  # the cell after each leaf goes in its parent
        leaves = self._leaves(_INDEX_LEAF, cells, [(start, stop - 1) for start, stop in runs])
        self._add_levels(root, _INDEX_INTERIOR, leaves, [cells[stop - 1].tobytes() for _, stop in runs[:-1]])

    def chunks(self) -> Iterator[bytes]:
        """Return the database's file, in pieces."""
        first = bytearray(self._pages[0])
        struct.pack_into(">I", first, _PAGE_COUNT_AT, len(self._pages))
        pages = [bytes(first), *self._pages[1:]]
        return (b"".join(pages[at : at + _CHUNK_PAGES]) for at in range(0, len(pages), _CHUNK_PAGES))

    def _add_levels(self, root: int, kind: int, level: list[bytes], keys: list[bytes]) -> None:
        """Add a tree's leaves, which have a key between each two, and the levels above them up to its root."""
        while len(level) > 1:
            children = [struct.pack(">I", len(self._pages) + 1 + at) for at in range(len(level))]
            self._pages += level
            room = (self._usable - _INTERIOR_HEAD) // (_POINTER + _CHILD + max(map(len, keys)))
            runs = _runs(len(level), room + 1)
            level = [self._interior(kind, children[start:stop], keys[start : stop - 1]) for start, stop in runs]
            keys = [keys[stop - 1] for _, stop in runs[:-1]]
        self._pages[root - 1] = level[0]

    def _leaf_room(self, cells: ByteRows) -> int:
        """Return how many of these cells fit in a leaf."""
        return int((self._usable - _LEAF_HEAD) // (_POINTER + cells.shape[1]))

    def _leaves(self, kind: int, cells: ByteRows, runs: list[tuple[int, int]]) -> list[bytes]:
        """Return a leaf for each run of cells."""
        data, size, usable, reserved = cells.reshape(-1).data, cells.shape[1], self._usable, self._reserved
        return [
            b"".join((_leaf_head(kind, usable, stop - start, size), data[start * size : stop * size], reserved))
            for start, stop in runs
        ]

    def _interior(self, kind: int, children: list[bytes], keys: list[bytes]) -> bytes:
        """Return an interior page. Each child but the last shares a cell with the key that follows it."""
        cells = [child + key for child, key in zip(children[:-1], keys, strict=True)]
        head = _head(kind, self._usable, list(map(len, cells)), children[-1])
        return (head + b"".join(cells)).ljust(self._size, b"\0")


def _head(kind: int, usable: int, sizes: list[int], last_child: bytes = b"") -> bytes:
    """Return all of a page that comes before its cells: the header, the cell pointers and the free space."""
    *starts, _ = itertools.accumulate(sizes, initial=usable - sum(sizes))
    head = struct.pack(">BHHHB", kind, 0, len(sizes), starts[0], 0) + last_child
    return (head + struct.pack(f">{len(starts)}H", *starts)).ljust(starts[0], b"\0")


@functools.lru_cache(64)
def _leaf_head(kind: int, usable: int, count: int, size: int) -> bytes:
    return _head(kind, usable, [size] * count)


def _runs(count: int, longest: int) -> list[tuple[int, int]]:
    """Cut `range(count)` into as few runs as can be. They are of even lengths, since no page may be left empty."""
    runs = -(-count // longest)
    return list(itertools.pairwise(count * at // runs for at in range(runs + 1)))


def _encode(column: Numbers) -> tuple[int, ByteRows]:
    """Return the narrowest serial type that holds all of a column, and its values in that type."""
    if column.dtype.kind == "f":
        return _FLOAT, column.astype(">f8").view(np.uint8).reshape(-1, 8)
    bits = max(int(column.max()), ~int(column.min())).bit_length() + 1
    width = next(width for width in _INTEGER_TYPES if 8 * width >= bits)
    return _INTEGER_TYPES[width], column.astype(">i8").view(np.uint8).reshape(-1, 8)[:, 8 - width :]


def _cells(encoded: list[tuple[int, ByteRows]], start: int, stop: int, keys: ByteRows | None = None) -> ByteRows:
    """Return the leaf cells of some rows. Each has the record's size, a table's key, serial types, and values."""
    types = bytes(kind for kind, _ in encoded)
    header = _varint(len(types) + (1 if len(types) < 127 else 2)) + types
    values = [matrix[start:stop] for _, matrix in encoded]
    size = _varint(len(header) + sum(matrix.shape[1] for matrix in values))
    pieces: list[bytes | ByteRows] = [size, *([] if keys is None else [keys]), header, *values]
    template = b"".join(piece if isinstance(piece, bytes) else bytes(piece.shape[1]) for piece in pieces)
    cells, at = np.frombuffer(bytearray(template) * (stop - start), np.uint8).reshape(stop - start, -1), 0
    for piece in pieces:
        width = len(piece) if isinstance(piece, bytes) else piece.shape[1]
        if not isinstance(piece, bytes):
            _copy_columns(cells[:, at : at + width], piece)
        at += width
    return cells


def _copy_columns(target: ByteRows, source: ByteRows) -> None:
    """Copy a matrix of a few bytes a row. NumPy is slow with short rows, so this goes by columns of whole words."""
    at = 0
    while at < source.shape[1]:
        word = 1 << (source.shape[1] - at).bit_length() - 1
        target[:, at : at + word].view(f"u{word}")[:, 0] = source[:, at : at + word].view(f"u{word}")[:, 0]
        at += word


def _stable_order(column: Numbers) -> Numbers:
    """Return the rows in the order of an index: by value, and then by row."""
    if column.dtype.kind == "i" and int(column.max()) - int(column.min()) < 1 << 16:
        return np.argsort((column - column.min()).astype(np.uint16), kind="stable")  # which NumPy sorts by radix
    if (column[1:] >= column[:-1]).all():
        return np.arange(len(column))
    # The unstable sort is several times as fast. Equal values are then put in the order of their rows.
    order = np.argsort(column)
    rising = column[order]
    is_like_next = np.append(rising[1:] == rising[:-1], False)
    is_like_last = np.roll(is_like_next, 1)
    tied = np.flatnonzero(is_like_next | is_like_last)
    order[tied] = np.sort(np.cumsum(~is_like_last[tied]) << 32 | order[tied]) & 0xFFFFFFFF
    return order


def _varint(number: int) -> bytes:
    """Return a number below 2^56 as SQLite's variable-length integer: seven bits to a byte, the highest first."""
    shifts = range(7 * (max(number.bit_length() - 1, 0) // 7), -1, -7)
    return bytes(number >> shift & 0x7F | (0x80 if shift else 0) for shift in shifts)


def _varints(numbers: Numbers, width: int) -> ByteRows:
    """Return the variable-length integers of numbers that all take `width` bytes."""
    shifts = range(7 * (width - 1), -1, -7)
    return np.stack([(numbers >> shift).astype(np.uint8) & 0x7F | (0x80 if shift else 0) for shift in shifts], axis=1)
