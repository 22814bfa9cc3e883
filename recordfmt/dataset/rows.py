"""Row numbers as users give them, and the ways in which a view picks its parent's rows."""

import functools
import hashlib
import operator
import reprlib
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from recordfmt import kernel
from recordfmt.errors import ArgumentError, ArgumentTypeError, RowError
from recordfmt.format.order import permutation
from recordfmt.kernel.contract import Integers

_CHUNK = 1 << 18
_INT64 = np.dtype(np.int64)


def out_of_range(row: int, length: int) -> RowError:
    return RowError(f"row {row} is out of range for {length} rows")


def one_row(key: Any, length: int) -> int:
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
    try:
        return range(length)[key]
    except TypeError:
        raise ArgumentTypeError(f"a slice is made of integers, not {key}") from None
    except ValueError:
        raise ArgumentError("a slice's step cannot be 0") from None


def many_rows(rows: Any, length: int) -> Integers:
    """A new array of row numbers within `length`, from those given or from a mask over all rows."""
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
        for row in (rows[0], rows[-1]) if rows else ():
            one_row(row, length)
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
        for row in (
            rows if isinstance(rows, list | tuple) else array[array >= length] if array.dtype.kind == "u" else ()
        ):
            if isinstance(row, int | np.integer) and not -length <= row < length:
                raise out_of_range(int(row), length)
    if array.ndim != 1 or (array.dtype.kind not in "iu" and len(array)):
        raise ArgumentTypeError(f"expected a list or a flat array of row numbers, not {reprlib.repr(rows)}")
    return np.array(array, _INT64)


def chunks(length: int) -> Iterator[Integers]:
    """All row numbers, in bounded memory."""
    return (np.arange(start, min(start + _CHUNK, length)) for start in range(0, length, _CHUNK))


def digest(array: Any) -> str:
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()[:16]


class Picking(Protocol):
    """Maps positions, known to be in range, to rows."""

    def __len__(self) -> int: ...
    def one(self, position: int) -> int: ...
    def many(self, positions: Integers) -> Integers: ...


class Stride:
    def __init__(self, rows: range) -> None:
        self.rows = rows if len(rows) > 1 else range(rows.start, rows.start + len(rows)) if rows else range(0)

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f".subset({self.rows})"

    def picked_by(self, other: "Stride") -> "Stride":
        first, step = self.rows.start + other.rows.start * self.rows.step, self.rows.step * other.rows.step
        return Stride(range(first, first + len(other) * step, step))

    def one(self, position: int) -> int:
        return self.rows[position]

    def many(self, positions: Integers) -> Integers:
        return positions * self.rows.step + self.rows.start


class Listed:
    def __init__(self, rows: Integers) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f".subset(<{len(self)} rows {self._digest}>)"

    @functools.cached_property
    def _digest(self) -> str:
        return digest(self.rows)

    def one(self, position: int) -> int:
        return self.rows.item(position)

    def many(self, positions: Integers) -> Integers:
        return self.rows[positions]


class Shuffled:
    def __init__(self, length: int, seed: int, epoch: int, purpose: str = "shuffle", partitions: str = "") -> None:
        self.partitions = partitions  # of the rows that are shuffled
        self._length, self.seed, self.epoch, self.purpose = length, seed, epoch, purpose
        self._permutation = permutation(length, seed, epoch, purpose)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shuffled, (self._length, self.seed, self.epoch, self.purpose, self.partitions)

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f".{self.purpose}(seed={self.seed}, epoch={self.epoch})"

    def one(self, position: int) -> int:
        return self._permutation.one(position)

    def many(self, positions: Integers) -> Integers:
        return self._permutation.many(positions)
