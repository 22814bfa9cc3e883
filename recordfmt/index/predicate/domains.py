"""Comparing arrays with a condition's values exactly, whatever type the arrays have.

NumPy would round an int64 to compare it with a float, and a float to compare it with a float32. So each value is first
replaced with its neighbours in the array's own type.
"""

import math
import operator as operators
import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from recordfmt.index.distinct_values import DistinctValues
from recordfmt.index.rowset import Mask

ArrayTest = Callable[[NDArray[Any]], Mask]  # it returns a new array

_FUNCTIONS = {"=": operators.eq, "<": operators.lt, "<=": operators.le, ">": operators.gt, ">=": operators.ge}
_MOST_COMPARED_BYTES = 32  # of a list whose values are each compared with the whole array
_SMALL_TABLE = 1 << 16  # entries, which a table of a list's integers may always have
_TABLE_ENTRIES_PER_VALUE = 64
_HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio
_SPARE_HASH_BITS = 3


class Domain(Protocol):
    """The way in which a column's arrays stand for its values. Its tests mean nothing where a value is None."""

    def comparison(self, operator: str, value: Any) -> ArrayTest:
        """Return the test for `=`, `<`, `<=`, `>` or `>=`, which NaN fails."""

    def membership(self, values: Sequence[Any]) -> ArrayTest:
        """Return the test for being one of some values."""

    def nan_test(self) -> ArrayTest:
        """Return the test for NaN."""


class NumberDomain:
    """Numbers in an array of bools, integers or floats."""

    def __init__(self, dtype: np.dtype[Any]) -> None:
        self._dtype, self._is_float = dtype, dtype.kind == "f"
        self._least, self._greatest = (0, 1)
        if dtype.kind in "iu":
            self._least, self._greatest = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)

    def comparison(self, operator: str, value: int | float) -> ArrayTest:
        below, above = self._float_neighbours(value) if self._is_float else self._integer_neighbours(value)
        if operator == "=" and below != above:
            return never
        bound = above if operator in ("<", ">=") else below
        if bound is None:
            return _always if operator in ("<", ">") else never
        compare, typed_bound = _FUNCTIONS[operator], self._dtype.type(bound)
        return lambda array: compare(array, typed_bound)

    def membership(self, values: Sequence[int | float]) -> ArrayTest:
        wanted = np.unique(self._representable(values))
        if not len(wanted):
            return never
        if wanted.nbytes <= _MOST_COMPARED_BYTES:
            return lambda array: _equals_any(array, wanted)
        if not self._is_float:
            span = int(wanted[-1]) - int(wanted[0]) + 1
            if span <= _SMALL_TABLE + _TABLE_ENTRIES_PER_VALUE * len(wanted):
                return _table_test(wanted, span)
        return _search_test(wanted)

    def nan_test(self) -> ArrayTest:
        return np.isnan if self._is_float else never

    def _integer_neighbours(self, value: int | float) -> tuple[int | None, int | None]:
        """Return the type's nearest integers at or below a value and at or above it, where it has such."""
        if value < self._least:
            return None, self._least
        return (self._greatest, None) if value > self._greatest else (math.floor(value), math.ceil(value))

    def _float_neighbours(self, value: int | float) -> tuple[float, float]:
        """Return the type's nearest floats at or below a value and at or above it."""
        with np.errstate(all="ignore"):
            near, infinity = self._dtype.type(_nearest_float(value)), self._dtype.type(math.inf)
            below = near if float(near) <= value else np.nextafter(near, -infinity)
            above = near if float(near) >= value else np.nextafter(near, infinity)
        return float(below), float(above)

    def _representable(self, values: Sequence[int | float]) -> NDArray[Any]:
        """Return those of some values that the type holds exactly."""
        if not self._is_float:
            least, greatest = self._least, self._greatest
            return np.array([int(one) for one in values if least <= one <= greatest and not one % 1], self._dtype)
        wide = np.array([one for one in values if type(one) is float or _nearest_float(one) == one], np.float64)
        with np.errstate(all="ignore"):
            narrow = wide.astype(self._dtype)
        return np.asarray(narrow[narrow == wide])


class CodeDomain:
    """Values in an array of their ranks among a column's distinct values. Only text is compared by its order."""

    def __init__(self, distinct: DistinctValues, dtype: np.dtype[Any]) -> None:
        self._distinct, self._codes = distinct, NumberDomain(dtype)

    def comparison(self, operator: str, value: Any) -> ArrayTest:
        first, end = (self._distinct.searchsorted([value], side).item() for side in ("left", "right"))
        return self._codes.comparison(operator, first if first < end else first - 0.5)

    def membership(self, values: Sequence[Any]) -> ArrayTest:
        codes = self._distinct.codes_of(values)
        return self._codes.membership(codes[codes >= 0].tolist())

    def nan_test(self) -> ArrayTest:
        return self._codes.comparison("=", self._distinct.ordinary) if self._distinct.has_nan else never


class ObjectDomain:
    """Strings or bytes in an array of objects, which must have no None. Python orders them as SQLite does."""

    def comparison(self, operator: str, value: str | bytes) -> ArrayTest:
        compare, bound = _FUNCTIONS[operator], np.array(value, object)  # one of NumPy's strings would lose final NULs
        return lambda array: compare(array, bound)

    def membership(self, values: Sequence[str | bytes]) -> ArrayTest:
        wanted = frozenset(values)
        return lambda array: np.fromiter(map(wanted.__contains__, array), bool, len(array))

    def nan_test(self) -> ArrayTest:
        return never


def never(array: NDArray[Any]) -> Mask:
    """Return false for each item."""
    return np.zeros(len(array), bool)


def _always(array: NDArray[Any]) -> Mask:
    return np.ones(len(array), bool)


def _nearest_float(value: int | float) -> float:
    return value if isinstance(value, float) else float(max(-sys.float_info.max, min(value, sys.float_info.max)))


def _equals_any(array: NDArray[Any], wanted: NDArray[Any]) -> Mask:
    found: Mask = array == wanted[0]
    for value in wanted[1:]:
        found |= array == value
    return found


def _table_test(wanted: NDArray[Any], span: int) -> ArrayTest:
    """Return the test for some sorted integers, which looks each item's distance from the first up in a table."""
    unsigned = np.dtype(f"u{wanted.itemsize}")  # in which a smaller item's distance wraps round to a large one
    first, last_entry = wanted[:1].view(unsigned), unsigned.type(min(span, np.iinfo(unsigned).max))
    table = np.zeros(span + 1, bool)
    table[wanted.view(unsigned) - first] = True
    return lambda array: table.take(np.minimum(array.view(unsigned) - first, last_entry).astype(np.intp))


def _search_test(wanted: NDArray[Any]) -> ArrayTest:
    """Return the test for any sorted numbers. A table of their hashes spares most items the search among them."""
    bits = len(wanted).bit_length() + _SPARE_HASH_BITS

    def hashes(array: NDArray[Any]) -> NDArray[np.int64]:
        words = (array + array.dtype.type(0)).view(f"u{array.itemsize}").astype(np.uint64)  # the sum makes -0.0 a 0.0
        return np.asarray(words * _HASH_FACTOR >> np.uint64(64 - bits)).view(np.int64)

    table = np.zeros(1 << bits, bool)
    table[hashes(wanted)] = True

    def test(array: NDArray[Any]) -> Mask:
        mask = table.take(hashes(array))
        candidates = array[places := np.flatnonzero(mask)]
        mask[places] = wanted.take(wanted.searchsorted(candidates), mode="clip") == candidates
        return mask

    return test
