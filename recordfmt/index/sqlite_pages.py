"""Filling a SQLite database's table and B-trees with columns of numbers and short texts, by laying out their pages.

This is several times as fast as inserting the rows. SQLite's "Database File Format", section "B-tree Pages", has the
layout. All numbers of a column get one width for many rows, so the cells of a leaf are the rows of a matrix. Nulls and
shorter texts are then cut out of that.
"""

import functools
import itertools
import struct
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

PAGE_SIZE = 4096
_PAGE_BYTES_PER_COLUMN = 16  # so that a row needs no overflow page
MOST_TEXT_BYTES = 57  # so that its serial type takes one byte
_TEXT_COLUMNS = 4  # the columns of numbers that take as much room as one of text
_SMALL_PAGES = {512: 2000, 1024: 16_000}  # each size, and the rows up to which it makes the smallest file

Numbers = NDArray[Any]  # int64, or float64 with no NaN
ByteRows = NDArray[np.uint8]  # a row of bytes for each value or cell
Text = str | bytes | None
# A finished page, and the key that is to follow it in its parent.
_Page = tuple[bytes, bytes]

_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13  # the kinds of page
_LEAF_HEAD, _INTERIOR_HEAD, _POINTER, _CHILD = 8, 12, 2, 4  # sizes in bytes
_PAGE_SIZE_AT, _RESERVED_AT, _PAGE_COUNT_AT = 16, 20, 28  # offsets in the file's header
_CHUNK_BYTES = 1 << 20
_IN_MEMORY_BYTES = 8 << 20  # more pages wait in a temporary file
_PAGES_AT_ONCE = 256
_NULL, _FLOAT, _EMPTY_BLOB, _EMPTY_TEXT = 0, 7, 12, 13  # serial types, which say how a value is stored
_INTEGER_TYPES = {1: 1, 2: 2, 3: 3, 4: 4, 6: 5, 8: 6}  # the serial type for each width in bytes


class Values(NamedTuple):
    """The values of a column.

    Attributes:
        numbers: The values, with 0 for a null, or else their places in `texts`.
        nulls: True for each number that is null, or None if none is.
        texts: The distinct values of a column of text or bytes.
    """

    numbers: Numbers
    nulls: NDArray[np.bool_] | None = None
    texts: Sequence[Text] | None = None

    def pick(self, rows: slice | Numbers) -> "Values":
        """Return some of the rows."""
        return Values(self.numbers[rows], None if self.nulls is None else self.nulls[rows], self.texts)

    def as_list(self) -> list[Any]:
        """Return the values as SQLite takes them."""
        if self.texts is not None:
            return list(map(self.texts.__getitem__, self.numbers.tolist()))
        values: list[Any] = (
            self.numbers if self.nulls is None else np.ma.array(self.numbers, mask=self.nulls)
        ).tolist()
        return values


class _Encoded(NamedTuple):
    """A column's values as SQLite stores them: each row's serial type, and its first `widths` bytes of `matrix`.

    If all rows have one serial type, `types` is that and `widths` is None.
    """

    types: int | NDArray[np.uint8]
    matrix: ByteRows
    widths: NDArray[np.uint8] | None = None

    def rows(self, start: int, stop: int) -> "_Encoded":
        if isinstance(self.types, int) or self.widths is None:
            return _Encoded(self.types, self.matrix[start:stop])
        return _Encoded(self.types[start:stop], self.matrix[start:stop], self.widths[start:stop])


class _Cells(NamedTuple):
    """Leaf cells end to end, the size of each, and the start of each followed by the end of the last."""

    data: memoryview
    sizes: NDArray[np.uint16]
    bounds: Numbers

    def between(self, start: int, stop: int) -> memoryview:
        return self.data[self.bounds[start] : self.bounds[stop]]


def fits_in_pages(columns: int, text_columns: int, page_size: int) -> bool:
    """Return whether any row of a table is short enough to be laid out. `text_columns` are among the `columns`."""
    return (columns + (_TEXT_COLUMNS - 1) * text_columns) * _PAGE_BYTES_PER_COLUMN < page_size


def smallest_page_size(rows: int, columns: int) -> int:
    """Return the page size for a table that is to take little room. Several pages of any database are nearly empty."""
    fitting = (size for size, most in _SMALL_PAGES.items() if rows <= most and fits_in_pages(columns, 0, size))
    return next(fitting, PAGE_SIZE)


class Pages:
    """The pages of a SQLite database, to which filled B-trees are added.

    It starts from a database that SQLite made, with no auto-vacuum, in which the trees to be filled are empty. A tree
    is named by the number of its root page.
    """

    def __init__(self, database: bytes) -> None:
        (self._size,) = struct.unpack_from(">H", database, _PAGE_SIZE_AT)
        self._first_pages = [database[at : at + self._size] for at in range(0, len(database), self._size)]
        self._added_pages = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._count = len(self._first_pages)
        self._usable = self._size - database[_RESERVED_AT]
        self._reserved = bytes(database[_RESERVED_AT])

    def fill_table(self, root: int, stripes: Iterable[Sequence[Values]], key_is_first: bool = True) -> None:
        """Fill a table that has an INTEGER PRIMARY KEY, which counts from 0, before or after its other columns.

        Each stripe has those columns for some rows. A record has NULL in the key's place. At its end, that is left out,
        which saves a byte.
        """
        self._add_tree(root, _TABLE_INTERIOR, self._table_leaves(stripes, key_is_first))

    def fill_index(self, root: int, column: Values) -> None:
        """Fill the index on one of the columns that were given to `fill_table`."""
        self._add_tree(root, _INDEX_INTERIOR, self._index_leaves(column))

    def chunks(self) -> Iterator[bytes]:
        """Yield the database's file, in pieces."""
        first = bytearray(b"".join(self._first_pages))
        struct.pack_into(">I", first, _PAGE_COUNT_AT, self._count)
        yield bytes(first)
        self._added_pages.seek(0)
        yield from iter(functools.partial(self._added_pages.read, _CHUNK_BYTES), b"")

    def close(self) -> None:
        self._added_pages.close()

    def _table_leaves(self, stripes: Iterable[Sequence[Values]], key_is_first: bool) -> Iterator[_Page]:
        done = 0
        for columns in stripes:
            first, rows = done, len(columns[0].numbers)
            encoded = [_Encoded(_NULL, np.empty((rows, 0), np.uint8))] if key_is_first else []
            encoded += map(_encode, columns)
            while done < first + rows:  # for each width of key
                width = len(_varint(done))
                stop = min(first + rows, 1 << 7 * width)
                keys = _varints(np.arange(done, stop), width)
                cells = _cells([column.rows(done - first, stop - first) for column in encoded], keys)
                most = self._leaf_room(int(cells.sizes.max()))
                for start in range(0, len(keys), most):
                    end = min(start + most, len(keys))
                    yield self._leaf(_TABLE_LEAF, cells, start, end), keys[end - 1].tobytes()
                done = stop

    def _index_leaves(self, column: Values) -> Iterator[_Page]:
        order = _index_order(column)
        rows = len(order)
        # A cell has its size, its header's size and two serial types, and then the value and its row.
        room = self._leaf_room(4 + _greatest_width(column) + _integer_width(np.array([rows - 1])))
        runs = _runs(rows + 1, room + 1)  # the cell after each leaf goes in its parent
        for at in range(0, len(runs), _PAGES_AT_ONCE):
            some = runs[at : at + _PAGES_AT_ONCE]
            first = some[0][0]
            picked = order[first : some[-1][1]]
            cells = _cells([_encode(column.pick(picked)), _encode(Values(picked))])
            for start, stop in some:
                key = bytes(cells.between(stop - 1 - first, stop - first)) if stop <= rows else b""
                yield self._leaf(_INDEX_LEAF, cells, start - first, stop - 1 - first), key

    def _add_tree(self, root: int, kind: int, level: Iterator[_Page]) -> None:
        """Add a tree's leaves, and the levels above them up to its root."""
        first_two = list(itertools.islice(level, 2))
        if len(first_two) == 1:
            self._first_pages[root - 1] = first_two[0][0]
            return
        level, keys = itertools.chain(first_two, level), list[bytes]()
        while some := list(itertools.islice(level, _PAGES_AT_ONCE)):
            self._added_pages.write(b"".join(page for page, _ in some))
            self._added_pages.flush()  # or a forked child would write the buffer a second time as it exits
            keys += (key for _, key in some)
        children = [struct.pack(">I", self._count + 1 + at) for at in range(len(keys))]
        self._count += len(keys)
        room = (self._usable - _INTERIOR_HEAD) // (_POINTER + _CHILD + max(map(len, keys)))
        parents = (
            (self._interior(kind, children[start:stop], keys[start : stop - 1]), keys[stop - 1])
            for start, stop in _runs(len(children), room + 1)
        )
        self._add_tree(root, kind, parents)

    def _leaf_room(self, cell_size: int) -> int:
        """Return how many cells of this size fit in a leaf."""
        return int((self._usable - _LEAF_HEAD) // (_POINTER + cell_size))

    def _leaf(self, kind: int, cells: _Cells, start: int, stop: int) -> bytes:
        head = _leaf_head(kind, self._usable, cells.sizes[start:stop].tobytes())
        return b"".join((head, cells.between(start, stop), self._reserved))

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
def _leaf_head(kind: int, usable: int, sizes: bytes) -> bytes:
    return _head(kind, usable, np.frombuffer(sizes, np.uint16).tolist())


def _runs(count: int, longest: int) -> list[tuple[int, int]]:
    """Cut `range(count)` into as few runs as can be. They are of even lengths, since no page may be left empty."""
    runs = -(-count // longest)
    return list(itertools.pairwise(count * at // runs for at in range(runs + 1)))


def _integer_width(numbers: Numbers) -> int:
    bits = max(int(numbers.max()), ~int(numbers.min())).bit_length() + 1
    return next(width for width in _INTEGER_TYPES if 8 * width >= bits)


def _greatest_width(column: Values) -> int:
    if column.texts is not None:
        return max(len(_stored_text(text)[1]) for text in column.texts)
    return 8 if column.numbers.dtype.kind == "f" else _integer_width(column.numbers)


def _stored_text(text: Text) -> tuple[int, bytes]:
    """Return a text's serial type and its bytes."""
    if text is None:
        return _NULL, b""
    empty, data = (_EMPTY_TEXT, text.encode()) if isinstance(text, str) else (_EMPTY_BLOB, text)
    return empty + 2 * len(data), data


def _encode(column: Values) -> _Encoded:
    """Encode a column. Its numbers get the narrowest serial type that holds them all."""
    numbers, nulls, texts = column
    if texts is not None:
        return _encode_texts(numbers, texts)
    width, is_float = _greatest_width(column), numbers.dtype.kind == "f"
    kind = _FLOAT if is_float else _INTEGER_TYPES[width]
    matrix = numbers.astype(">f8" if is_float else ">i8").view(np.uint8).reshape(-1, 8)[:, 8 - width :]
    if nulls is None or not nulls.any():
        return _Encoded(kind, matrix)
    has_value = (~nulls).view(np.uint8)
    return _Encoded(has_value * np.uint8(kind), matrix, has_value * np.uint8(width))


def _encode_texts(codes: Numbers, texts: Sequence[Text]) -> _Encoded:
    lowest = int(codes.min())
    kinds, contents = zip(*map(_stored_text, texts[lowest : int(codes.max()) + 1]), strict=True)
    places, width = codes - lowest, max(map(len, contents))
    padded = np.frombuffer(b"".join(data.ljust(width) for data in contents), np.uint8).reshape(len(contents), width)
    matrix = padded.take(places, axis=0)
    if len(set(kinds)) == 1:
        return _Encoded(kinds[0], matrix)
    return _Encoded(np.array(kinds, np.uint8)[places], matrix, np.array(list(map(len, contents)), np.uint8)[places])


def _cells(columns: list[_Encoded], keys: ByteRows | None = None) -> _Cells:
    """Return the leaf cells of some rows. Each has the record's size, a table's key, serial types, and values."""
    rows = len(columns[0].matrix)
    header_size = _varint(len(columns) + (1 if len(columns) < 127 else 2))
    types = [bytes([one.types]) if isinstance(one.types, int) else one.types[:, None] for one in columns]
    pieces = [*([] if keys is None else [keys]), header_size, *types, *(one.matrix for one in columns)]
    record_size = len(header_size) + len(columns) + sum(one.matrix.shape[1] for one in columns if one.widths is None)
    varying = [one.widths for one in columns if one.widths is not None]
    if not varying:
        matrix = _side_by_side([_varint(record_size), *pieces], rows)
        size = matrix.shape[1]
        return _Cells(matrix.reshape(-1).data, np.full(rows, size, np.uint16), np.arange(0, (rows + 1) * size, size))
    record_sizes = sum(varying, np.full(rows, record_size, np.uint16))
    matrix = _side_by_side([_varints(record_sizes, 2), *pieces], rows)
    is_kept, end = np.ones(matrix.shape, bool), matrix.shape[1]
    is_kept[:, 0] = is_long = record_sizes >= 128  # a smaller size takes only its varint's last byte
    for column in reversed(columns):
        start = end - column.matrix.shape[1]
        if column.widths is not None:
            for at in range(start, end):
                is_kept[:, at] = column.widths > at - start
        end = start
    sizes = record_sizes + is_long + np.uint16(1 if keys is None else 1 + keys.shape[1])
    return _Cells(matrix[is_kept].data, sizes, np.append(0, np.cumsum(sizes, dtype=np.int64)))


def _side_by_side(pieces: Sequence[bytes | ByteRows], rows: int) -> ByteRows:
    """Return a matrix whose columns are those of some others, and some bytes that are the same in every row."""
    template = b"".join(piece if isinstance(piece, bytes) else bytes(piece.shape[1]) for piece in pieces)
    matrix, at = np.frombuffer(bytearray(template) * rows, np.uint8).reshape(rows, -1), 0
    for piece in pieces:
        width = len(piece) if isinstance(piece, bytes) else piece.shape[1]
        if not isinstance(piece, bytes):
            _copy_columns(matrix[:, at : at + width], piece)
        at += width
    return matrix


def _copy_columns(target: ByteRows, source: ByteRows) -> None:
    """Copy a matrix of a few bytes a row. NumPy is slow with short rows, so this goes by columns of whole words."""
    at = 0
    while at < source.shape[1]:
        word = min(1 << (source.shape[1] - at).bit_length() - 1, 8)
        target[:, at : at + word].view(f"u{word}")[:, 0] = source[:, at : at + word].view(f"u{word}")[:, 0]
        at += word


def _index_order(column: Values) -> Numbers:
    """Return the rows in the order of an index: the nulls, and then the others by value. Equal ones go by row."""
    numbers, nulls, texts = column
    if texts is not None:
        ranked = sorted(range(len(texts)), key=lambda code: (texts[code] is not None, _stored_text(texts[code])[1]))
        return np.argsort(np.argsort(ranked).astype(np.uint16)[numbers], kind="stable")
    if nulls is None:
        return _stable_order(numbers)
    others = np.flatnonzero(~nulls)
    return np.append(np.flatnonzero(nulls), others[_stable_order(numbers[others])] if len(others) else others)


def _stable_order(column: Numbers) -> Numbers:
    """Return the rows by their numbers, and then by row."""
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
