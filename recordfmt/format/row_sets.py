"""Sets of row numbers or row ids, stored as Roaring bitmaps: see "Sets of rows" in spec/edits.md."""

import array
from collections.abc import Iterator

import numpy as np
from pyroaring import BitMap64

from recordfmt import kernel
from recordfmt.format.entries import StoredRowSet
from recordfmt.kernel.contract import Integers

PIECE_ROWS = 1 << 14


def bitmap_of(rows: Integers) -> BitMap64:
    """Return the bitmap of some numbers, in any order."""
    # An `array` is the one kind of buffer that pyroaring reads without making a Python int of each row.
    return BitMap64(array.array("Q", rows.astype(np.int64, copy=False).tobytes()))


def pack_row_set(rows: Integers) -> bytes:
    """Return the bytes of a set."""
    bitmap = bitmap_of(rows)
    bitmap.run_optimize()
    return bitmap.serialize()


def checksum_of(data: bytes) -> str:
    """Return the checksum of a set's bytes, as a manifest has it."""
    return f"{kernel.crc32c(data):08x}"


def parse_row_set(file: bytes, stored: StoredRowSet, allowed: range) -> BitMap64:
    """Return a set, or raise a ValueError that says what is wrong with it.

    Args:
        file: All bytes of the file that holds it.
        stored: What the manifest says of it.
        allowed: The numbers that it may have.
    """
    data = file[stored.offset : stored.offset + stored.bytes]
    if len(data) != stored.bytes or checksum_of(data) != stored.checksum:
        raise ValueError("is cut short or fails its checksum")
    bitmap = _bitmap_at_start(data)
    if bitmap is None:
        raise ValueError("is not a Roaring bitmap")
    # A set has several valid forms, so only parsing it without its last byte tells whether that is a part of it.
    if len(bitmap) != stored.rows or _bitmap_at_start(data[:-1]) is not None:
        raise ValueError("has another size than the manifest says")
    if bitmap and not (bitmap.min() in allowed and bitmap.max() in allowed):
        raise ValueError("has a number that is out of range")
    return bitmap


def numbers_in(bitmap: BitMap64) -> Integers:
    """Return the numbers of a set in rising order."""
    return np.frombuffer(bitmap.to_array(), np.int64)


def pieces_of(bitmap: BitMap64) -> Iterator[Integers]:
    """Yield the numbers of a set in rising order, a bounded number at a time."""
    for first in range(0, len(bitmap), PIECE_ROWS):
        yield numbers_in(bitmap if len(bitmap) <= PIECE_ROWS else bitmap[first : first + PIECE_ROWS])


def _bitmap_at_start(data: bytes) -> BitMap64 | None:
    """Return the bitmap that some bytes start with, or None if they start with no valid one."""
    try:
        return BitMap64.deserialize(data)
    except (ValueError, IndexError):
        return None
