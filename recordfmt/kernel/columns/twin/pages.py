"""Reading one column from the leaves of a SQLite table: see "B-tree Pages" in SQLite's "Database File Format"."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.kernel.contract import Integers

TABLE_INTERIOR, TABLE_LEAF = 5, 13  # the kinds of page
CELL_COUNT_AT = 3  # an offset in a page's head
_HEAD_BYTES = {TABLE_INTERIOR: 12, TABLE_LEAF: 8}
_LEAF_OVERHEAD = 35 + 255  # a larger part of a page is never in one row: SQLite's margin, and the most reserved bytes
# A serial type says how a value is stored: 0 is NULL, 1 to 6 are integers, 7 is a float, and 8 and 9 are 0 and 1.
# From 12 on, even ones are blobs and odd ones are text.
NULL, FLOAT, ONE, FIRST_STRING = 0, 7, 9, 12
_VALUE_BYTES = np.array([0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0])

Bytes = NDArray[np.uint8]


def leaf_cells(data: Bytes, page_size: int, first_row: int, position: int) -> tuple[Integers, Integers]:
    """Return the serial type and a word for one column's value in each row of some leaves.

    The word is an integer itself, a float's bits, 0 for NULL, or where in `data` a text or blob starts. ValueError is
    raised for a row that overflows its page, and for anything malformed.

    Args:
        data: The pages end to end, and then eight more bytes.
        page_size: Their size.
        first_row: The key of the first row. The others must count up from it.
        position: The column's.
    """
    if not len(cells := cell_starts(data, page_size, TABLE_LEAF)):
        return cells, cells
    try:
        sizes, at = varints(data, cells)
        rows, record = varints(data, at)
        head_sizes, at = varints(data, record)
        body = values_at = record + head_sizes
        for _ in range(position):
            types, at = varints(data, at)
            values_at = values_at + _value_bytes(types)
        types, at = varints(data, at)
    except IndexError:
        raise ValueError("a row lies outside its page") from None
    widths, ends = _value_bytes(types), record + sizes
    is_whole = (sizes <= page_size - _LEAF_OVERHEAD) & (ends <= cells - cells % page_size + page_size)
    is_sound = (at <= body) & (values_at + widths <= ends) & ((types <= ONE) | (types >= FIRST_STRING))
    if not (is_whole & is_sound & (rows == np.arange(first_row, first_row + len(rows)))).all():
        raise ValueError("a row overflows its page, or is malformed")
    numbers = big_endian(data, ">i8")[values_at] >> (64 - 8 * widths.clip(1, 8))  # which keeps the sign
    return types, np.where(types >= FIRST_STRING, values_at, np.where(widths, numbers, types == ONE))


def cell_objects(data: Bytes, types: Integers, words: Integers) -> NDArray[np.object_]:
    """Return the values that `leaf_cells` found, as SQLite gives them. Text that is not UTF-8 raises ValueError."""
    raw, found = data.tobytes(), np.full(len(types), None)
    cells = zip(types.tolist(), words.tolist(), words.view(np.float64).tolist(), strict=True)
    for at, (serial_type, word, real) in enumerate(cells):
        if serial_type >= FIRST_STRING:
            value = raw[word : word + (serial_type - FIRST_STRING) // 2]
            found[at] = value.decode() if serial_type % 2 else value
        elif serial_type != NULL:
            found[at] = real if serial_type == FLOAT else word
    return found


def cell_starts(data: Bytes, page_size: int, kind: int) -> Integers:
    """Return where each cell starts in some pages, which must all be of one kind."""
    heads = np.arange((len(data) - 8) // page_size) * page_size
    counts = big_endian(data, ">u2")[heads + CELL_COUNT_AT].astype(np.int64)
    if (data[heads] != kind).any() or (_HEAD_BYTES[kind] + 2 * counts > page_size).any():
        raise ValueError("a page is of another kind, or is malformed")
    first_pointers = (heads + _HEAD_BYTES[kind]) // 2
    pointers = np.arange(counts.sum()) + np.repeat(first_pointers - np.cumsum(counts) + counts, counts)
    if ((offsets := data.view(">u2").take(pointers)) >= page_size).any():
        raise ValueError("a cell lies outside its page")
    return np.asarray(np.repeat(heads, counts) + offsets)


def varints(data: Bytes, starts: Integers) -> tuple[Integers, Integers]:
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
    raise ValueError("a number is too long")


def big_endian(data: Bytes, dtype: str) -> NDArray[Any]:
    """Return a view with the number of this type that starts at each byte."""
    return np.ndarray((len(data) - np.dtype(dtype).itemsize + 1,), dtype, data, strides=(1,))


def _value_bytes(types: Integers) -> Integers:
    if types.max() < FIRST_STRING:
        return _VALUE_BYTES.take(types)
    return np.where(types < FIRST_STRING, _VALUE_BYTES.take(types, mode="clip"), (types - FIRST_STRING) >> 1)
