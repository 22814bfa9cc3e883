"""Row numbers as users give them, checked and turned into plain ints and int64 arrays."""

import operator
import reprlib
from collections.abc import Iterator, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from recordfmt import kernel
from recordfmt.errors import ArgumentError, ArgumentTypeError, RowError
from recordfmt.kernel.contract import Integers

RowNumbers = ArrayLike | Sequence[SupportsIndex] | Iterator[SupportsIndex]  # or a mask, with one bool for each row

_CHUNK_ROWS = 1 << 18
_INT64 = np.dtype(np.int64)


def out_of_range(row: int, length: int) -> RowError:
    """Return the error for a row that a dataset of `length` rows does not have."""
    return RowError(f"row {row} is out of range for {length} rows")


def one_row(key: Any, length: int) -> int:
    """Return the row that the index in `ds[key]` stands for. A negative one counts from the end."""
    try:
        if isinstance(key, bool | np.bool_) or getattr(key, "ndim", 0) != 0:
            raise TypeError
        row = operator.index(key)
    except TypeError:
        advice = "ds.take(rows) gives a batch and ds.subset(rows) a view"
        if isinstance(key, str):
            advice = f"ds.select([{key!r}]) gives a view of one field"
        raise ArgumentTypeError(f"an index is an integer or a slice, not {reprlib.repr(key)}; {advice}") from None
    if not -length <= row < length:
        raise out_of_range(row, length)
    return row % length


def sliced_rows(key: slice, length: int) -> range:
    """Return the rows that a slice picks."""
    try:
        return range(length)[key]
    except TypeError:
        raise ArgumentTypeError(f"a slice is made of integers, not {key}") from None
    except ValueError:
        raise ArgumentError("a slice's step cannot be 0") from None


def many_rows(rows: RowNumbers, length: int) -> Integers:
    """Return a new array of rows from 0 up to `length`, from the row numbers or the mask that a user gave."""
    if type(rows) is not np.ndarray or rows.dtype is not _INT64 or rows.ndim != 1 or not rows.flags.carray:
        rows = _as_integers(rows, length)
    try:
        return kernel.wrap(rows, length)
    except IndexError as error:
        raise out_of_range(error.args[0], length) from None


def _as_integers(rows: Any, length: int) -> Integers:
    if isinstance(rows, Iterator):
        rows = list(rows)
    if isinstance(rows, range):
        if rows:  # before an array is made of it, which may be huge
            one_row(rows[0], length)
            one_row(rows[-1], length)
        rows = np.arange(rows.start, rows.stop, rows.step)
    try:
        array = np.asarray(rows)
    except ValueError:
        array = np.empty(())
    if array.ndim == 1 and array.dtype == bool:
        if len(array) != length:
            raise ArgumentError(f"a mask needs one bool for each of the {length} rows, not {len(array)}")
        return np.flatnonzero(array)
    if array.ndim == 1 and array.dtype.kind != "i":
        _refuse_huge_rows(rows, array, length)
    if array.ndim != 1 or (array.dtype.kind not in "iu" and len(array)):
        raise ArgumentTypeError(f"expected a list or a flat array of row numbers, not {reprlib.repr(rows)}")
    return np.array(array, _INT64)


def _refuse_huge_rows(rows: Any, array: Any, length: int) -> None:
    """Raise for a row beyond int64, of which NumPy makes a float or an object, or which a cast would wrap around."""
    if not isinstance(rows, list | tuple):
        rows = array[array >= length] if array.dtype.kind == "u" else ()
    for row in rows:
        if isinstance(row, int | np.integer) and not -length <= row < length:
            raise out_of_range(int(row), length)


def chunks(length: int, size: int = _CHUNK_ROWS) -> Iterator[Integers]:
    """Yield the numbers from 0 up to `length`, in arrays of at most `size`."""
    return (np.arange(start, min(start + size, length)) for start in range(0, length, size))
