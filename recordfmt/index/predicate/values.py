"""The values in a condition: which a user may give, and what an index's column is compared with in their place."""

import math
import re
import sys
from collections.abc import Sequence, Set
from typing import cast

import numpy as np
from numpy.typing import NDArray

from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.format.index import large_integer
from recordfmt.index.predicate.tree import ORDERINGS, Value
from recordfmt.schema import Field
from recordfmt.schema.float8 import FLOAT8_TYPES, nearest_float8
from recordfmt.schema.numbers import as_array, is_array
from recordfmt.schema.refusal import Refusal, describe

_SURROGATE = re.compile("[\ud800-\udfff]")
_PLAIN_TYPES = frozenset([type(None), int, float, str, bytes])
_EQUALS_NO_NUMBER = b""  # to SQLite, a blob is unequal to every number and every text


def plain_value(value: object) -> Value | list[Value]:
    """Return a parameter as a Python scalar or a list of them. SQLite would take a NumPy scalar for a blob."""
    if value is None or type(value) is int or type(value) is float or type(value) is str or type(value) is bytes:
        return value
    try:
        if is_array(value) and as_array(value).dtype.kind not in "Mm":
            value = as_array(value).tolist()
    except Refusal:
        pass
    if value is None:
        return None
    if isinstance(value, str):
        return str.__str__(value)  # `str` would give an enum's name
    if isinstance(value, bytes):
        return bytes(value)
    if isinstance(value, int | float):
        return int(value) if isinstance(value, int) else float(value)
    if isinstance(value, list | tuple | Set | range):
        if _PLAIN_TYPES.issuperset(map(type, value)):  # as a rule, and then far quicker
            return list(value)
        scalars = [item for item in map(plain_value, value) if not isinstance(item, list)]
        if len(scalars) == len(value):
            return scalars
    raise ArgumentTypeError(
        f"a query compares with numbers, strings, bytes or flat lists of them, not {describe(value)}"
    )


def is_nan(value: Value) -> bool:
    """Return whether a value is NaN."""
    return value != value


def fits_sqlite(number: int | float) -> bool:
    """Return whether a number is in the range of SQLite's integers."""
    return -(1 << 63) <= number < 1 << 63


def check_unicode(text: str) -> None:
    """Refuse a string that has no UTF-8 form."""
    if _SURROGATE.search(text):
        raise ArgumentError(f"{text!r} is not valid Unicode")


def check_all_unicode(values: Sequence[Value]) -> None:
    """Refuse any string among some values that has no UTF-8 form."""
    for value in values:
        if type(value) is str and not value.isascii():
            check_unicode(value)


def is_narrow_float(field: Field) -> bool:
    """Return whether a field's floats have fewer bits than Python's."""
    return field.is_float and field.type != "float64"


def rounded(field: Field, value: float) -> float:
    """Return a float rounded to a narrow field's type, as the writer rounds. One beyond its range stays as it is."""
    return float(_all_rounded(field, np.array([value], np.float64))[0])


def _all_rounded(field: Field, values: NDArray[np.float64]) -> NDArray[np.float64]:
    if field.type in FLOAT8_TYPES:
        return nearest_float8(values, field.dtype)[0]
    with np.errstate(all="ignore"):
        nearest = values.astype(field.dtype).astype(np.float64)
    return np.where(np.isfinite(nearest), nearest, values)


def compared_values(field: Field, values: Sequence[Value]) -> Sequence[Value]:
    """Return the values that a field is compared with exactly in place of some: its floats are `rounded`."""
    if not is_narrow_float(field):
        return values
    wide = np.array([value for value in values if isinstance(value, float)], np.float64)
    floats = iter(_all_rounded(field, wide).tolist())
    return [next(floats) if isinstance(value, float) else value for value in values]


def is_inexact(field: Field, value: Value) -> bool:
    """Return whether a value is a float that is rounded before it is compared with this field."""
    return isinstance(value, float) and is_narrow_float(field) and rounded(field, value) != value


def index_value(field: Field, operator: str, value: Value) -> Value:
    """Return what to put for `value` in `column operator value`, so that SQLite's answer holds for the field.

    A float is rounded to a narrow field's type. Everything else is compared exactly.
    """
    if value is None:
        return None
    if isinstance(value, (str, bytes)):
        if field.type == ("string" if isinstance(value, str) else "bytes"):
            return value
    elif field.is_float:
        if isinstance(value, int):
            return float_bound(operator, value)
        return rounded(field, value) if is_narrow_float(field) else value
    elif field.is_numeric:
        if fits_sqlite(value):
            return value
        if field.type == "uint64" and value > 0:
            return large_integer(int(min(value, 1 << 64)))
        return math.inf if value > 0 else -math.inf  # which, like the value, is beyond all of the field's
    raise SchemaError(f"field {field.name!r} is {field}, and cannot equal {describe(value)}", field=field.name)


def index_values(field: Field, values: list[Value]) -> list[Value]:
    """Return the `index_value` of each value in a test for equality. It is quick if all are of the field's kind."""
    types = set(map(type, values))
    if types == {float} and field.is_float:
        return list(compared_values(field, values))
    if types == {int} and field.is_numeric and not field.is_float:
        integers = cast("list[int]", values)
        if fits_sqlite(min(integers)) and fits_sqlite(max(integers)):
            return values
    check_all_unicode(values)
    return [index_value(field, "=", value) for value in values]


def float_bound(operator: str, number: int) -> Value:
    """Return a value with which every float compares as it does with this integer."""
    nearest = float(max(-sys.float_info.max, min(number, sys.float_info.max)))
    if nearest == number:
        return nearest
    if operator not in ORDERINGS:
        return _EQUALS_NO_NUMBER
    if operator in ("<", ">="):  # these cut just below the value, so the next float up cuts at the same place
        return nearest if nearest > number else math.nextafter(nearest, math.inf)
    return nearest if nearest < number else math.nextafter(nearest, -math.inf)


def misplaced_value(field: Field, operator: str, threshold: Value) -> float | None:
    """Return the stored value that rounding a threshold puts on the wrong side of an ordering, if there is one.

    A float32 that was written as 0.1 still reads as 0.1, so it is rightly not above 0.1. But in a float16 1e-8 rounds
    to 0, which is wrongly not below 1e-8. The test is whether the rounded value has the threshold's digits.
    """
    if operator not in ORDERINGS or not isinstance(threshold, float) or not is_inexact(field, threshold):
        return None
    stored = rounded(field, threshold)
    changes_side = stored < threshold if operator in ("<", ">=") else stored > threshold
    mantissa = np.format_float_scientific(threshold, trim="-").partition("e")[0]
    decimals = len(mantissa.partition(".")[2])
    reads_the_same = float(f"{stored:.{decimals}e}") == threshold
    return stored if changes_side and not reads_the_same else None


def rounding_caveat(field: Field, operator: str, threshold: Value, stored: float) -> str:
    """Return the warning for rows that hold the `misplaced_value`."""
    fate = "left out" if operator in ("<", ">") else "included"
    return (
        f"field {field.name!r} is {field.type}, in which {threshold!r} rounds to {stored!r}, so the rows that hold "
        f"{stored!r} are {fate} by `{field.name} {operator} {threshold!r}`; to compare with the exact value, write "
        f"`{field.name} + 0 {operator} {threshold!r}`"
    )
