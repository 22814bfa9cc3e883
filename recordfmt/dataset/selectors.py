"""The ways in which a view picks its rows: by a range, from a list or a bitmap, or in a sorted or shuffled order."""

import functools
import hashlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import NDArray

from recordfmt.format.order import permutation, positions_in_shuffle
from recordfmt.kernel.contract import Integers

if TYPE_CHECKING:
    from recordfmt.cache import CheckedArray
    from recordfmt.index.rowset import RowSet

_DIGEST_DIGITS = 16
_LEAST_PASS_ROWS, _PASS_SPREAD = 1 << 13, 8  # a request of so many rows, and no more spread out, is part of a pass


class Selector(Protocol):
    """A function from a view's positions, which are known to be in range, to the rows that they stand for.

    One whose `identity` says exactly which rows it gives has the attribute `pins_rows = True`. Only then does the cache
    share what is worked out for the view. A sampler's order or an excerpt has an identity that does not.
    """

    def __len__(self) -> int:
        """Return the number of positions."""

    def one(self, position: int) -> int:
        """Return the row at one position."""

    def many(self, positions: Integers) -> Integers:
        """Return the row at each position."""

    def identity(self) -> str:
        """Return this selector's part of `Node.identity`. Saved loader states depend on it, so it never changes."""


class RowRange:
    """Evenly spaced rows, as a slice picks them."""

    pins_rows = True

    def __init__(self, rows: range) -> None:
        if len(rows) == 0:  # equal ranges are spelled alike, so that they have one identity
            rows = range(0)
        elif len(rows) == 1:
            rows = range(rows.start, rows.start + 1)
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def one(self, position: int) -> int:
        return self._rows[position]

    def many(self, positions: Integers) -> Integers:
        return positions * self._rows.step + self._rows.start

    def identity(self) -> str:
        return f".subset({self._rows})"

    def consecutive(self) -> range | None:
        """Return the rows, if each follows the one before."""
        return self._rows if self._rows.step == 1 else None

    def picked_by(self, other: "RowRange") -> "RowRange":
        """Return the one range that picks what `other` picks from this one."""
        first, step = self._rows.start + other._rows.start * self._rows.step, self._rows.step * other._rows.step
        return RowRange(range(first, first + len(other) * step, step))


class RowList:
    """Rows that are listed one by one. If a condition chose them, `condition_fields` has the fields that it read."""

    pins_rows = True

    def __init__(self, rows: Integers, condition_fields: tuple[str, ...] = ()) -> None:
        self._rows, self.condition_fields = rows, condition_fields

    def __len__(self) -> int:
        return len(self._rows)

    def one(self, position: int) -> int:
        return self._rows.item(position)

    def many(self, positions: Integers) -> Integers:
        return self._rows[positions]

    def identity(self) -> str:
        return f".subset(<{len(self)} rows {self._digest}>)"

    @functools.cached_property
    def _digest(self) -> str:
        return array_digest(self._rows)


class RowBitmap:
    """Many rows in rising order, held as one bit for each row up to the last. `rising_rows` makes one.

    It has the identity of a `RowList` of the same rows, and the same `condition_fields`.
    """

    pins_rows = True

    def __init__(self, rows: "RowSet", condition_fields: tuple[str, ...]) -> None:
        assert rows.reader is not None
        self.row_set, self._reader, self.condition_fields = rows, rows.reader, condition_fields

    def __reduce__(self) -> tuple[type["RowBitmap"], tuple["RowSet", tuple[str, ...]]]:
        return RowBitmap, (self.row_set, self.condition_fields)

    def __len__(self) -> int:
        return len(self._reader)

    def one(self, position: int) -> int:
        return self._reader.one(position)

    def many(self, positions: Integers) -> Integers:
        return self._reader.take(positions)

    def identity(self) -> str:
        return f".subset(<{len(self)} rows {self._digest}>)"

    @functools.cached_property
    def _digest(self) -> str:
        digest = hashlib.sha256()
        for rows in self.row_set.chunks():
            digest.update(rows.data)
        return digest.hexdigest()[:_DIGEST_DIGITS]


class Sort:
    """All rows, in the order of one column's values. A pickle leaves the order out, and its reader finds that again.

    Args:
        by: The name of the field, path or measure.
        descending: Whether the values fall.
        rows: The order.
        find_again: Gives that in another process.
        condition_fields: The field that was read.
    """

    pins_rows = True

    def __init__(
        self,
        by: str,
        descending: bool,
        rows: "CheckedArray",
        find_again: Callable[[], "CheckedArray"],
        condition_fields: tuple[str, ...],
    ) -> None:
        self._by, self._descending, self._length = by, descending, len(rows)
        self._rows, self._find_again, self.condition_fields = rows, find_again, condition_fields

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_rows"}

    def __len__(self) -> int:
        return self._length

    def one(self, position: int) -> int:
        return int(self._rows.read(position, position + 1).item())

    def many(self, positions: Integers) -> Integers:
        rows = self._rows.take(positions).astype(np.int64)
        if len(positions) >= _LEAST_PASS_ROWS:  # a pass through the view in order need not keep the pages behind it
            first, end = int(positions.min()), int(positions.max()) + 1
            if end - first <= _PASS_SPREAD * len(positions):
                self._rows.release(first, end)
        return rows

    def identity(self) -> str:
        return f".sort(by={self._by!r}, descending={self._descending})"

    @functools.cached_property
    def _rows(self) -> "CheckedArray":
        return self._find_again()


HeldRows = RowList | RowBitmap | Sort  # the selectors whose size grows with their rows


def rising_rows(rows: "RowSet", condition_fields: tuple[str, ...] = ()) -> HeldRows:
    """Return the smallest selector of a set's rows, in rising order. `condition_fields` are those that chose them."""
    return RowList(rows.to_array(), condition_fields) if rows.reader is None else RowBitmap(rows, condition_fields)


class RowListExcerpt:
    """One of the `HeldRows` that has kept only the rows at some positions, and must be asked for no other."""

    def __init__(self, whole: HeldRows, positions: Integers) -> None:
        positions = np.unique(positions)
        self._length, self._identity, self._rows = len(whole), whole.identity(), whole.many(positions)
        self._first = int(positions[0])
        is_one_run = positions[-1] - self._first + 1 == len(positions)
        self._positions = None if is_one_run else positions

    def __len__(self) -> int:
        return self._length

    def one(self, position: int) -> int:
        return int(self.many(np.array([position]))[0])

    def many(self, positions: Integers) -> Integers:
        if self._positions is None:
            return self._rows[positions - self._first]
        return self._rows[np.searchsorted(self._positions, positions)]

    def identity(self) -> str:
        return self._identity


class Shuffle:
    """All rows, in the order of spec/order.md. `purpose` is "shuffle", or "split" for the order behind a split."""

    pins_rows = True

    def __init__(self, length: int, seed: int, epoch: int, purpose: str = "shuffle", partitions: str = "") -> None:
        self._length, self.seed, self.epoch, self.purpose = length, seed, epoch, purpose
        self.partitions = partitions  # those of the rows that are shuffled, for random keys
        self._permutation = permutation(length, seed, epoch, purpose)

    def __reduce__(self) -> tuple[type["Shuffle"], tuple[int, int, int, str, str]]:
        return Shuffle, (self._length, self.seed, self.epoch, self.purpose, self.partitions)

    def __len__(self) -> int:
        return self._length

    def one(self, position: int) -> int:
        return self._permutation.one(position)

    def many(self, positions: Integers) -> Integers:
        return self._permutation.many(positions)

    def positions_of(self, rows: Integers) -> Integers:
        """Return the position at which each row comes."""
        return positions_in_shuffle(rows, self._length, self.seed, self.epoch, self.purpose)

    def identity(self) -> str:
        return f".{self.purpose}(seed={self.seed}, epoch={self.epoch})"


def array_digest(array: NDArray[Any]) -> str:
    """Return a short hash of an array's bytes, which stands for it in an identity."""
    return hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()[:_DIGEST_DIGITS]
