"""Making arrays of Python lists of numbers.

These are shortcuts, which never refuse a value. They return None for whatever is unusual or does not fit, and then the
general path in `schema/numbers.py` converts it or says what is wrong.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt import limits
from recordfmt.kernel.contract import EXACT_INTEGERS, Column

_SEQUENCES = {list, tuple}
_OWN_DTYPES: dict[type, type[np.generic]] = {bool: np.bool_, int: np.int64, float: np.float64}
_GREATEST_FLOATS = {"float16": 65504.0, "bfloat16": 255 * 2.0**120, "float32": (2**24 - 1) * 2.0**104}


def array_from_lists(value: object, dtype: np.dtype[Any] | None = None, rounding: bool = False) -> NDArray[Any] | None:
    """Return nested lists and tuples of Python's own bools, ints and floats as a new array, or None.

    Args:
        value: The lists, which must be equally long at each level. No subclass of any of these types is taken.
        dtype: That of the result: bool, an integer, or a float of 16 to 64 bits. By default the items must all be of
            one type, and it is bool, int64 or float64.
        rounding: Whether a float may be rounded to fit. An int never is.
    """
    if type(value) not in _SEQUENCES:
        return None
    shape: list[int] = []
    items: Sequence[Any] = [value]
    types = {type(value)}
    while types and types <= _SEQUENCES:
        shape.append(len(items[0]))
        if len(shape) > limits.DIMENSIONS or set(map(len, items)) != {shape[-1]} or _is_too_large(shape):
            return None
        # A copy, so that no other thread can change the items between the checks and the conversion.
        items = list(itertools.chain.from_iterable(items)) if len(items) > 1 else list(items[0])
        types = set(map(type, items))
    if not types <= _OWN_DTYPES.keys() or (dtype is None and len(types) != 1):
        return None
    flat = _from_items(items, types, np.dtype(_OWN_DTYPES[type(items[0])]) if dtype is None else dtype, rounding)
    return flat.reshape(shape) if flat is not None and flat.size == math.prod(shape) else None


def column_from_lists(rows: object, dtype: np.dtype[Any], declared: tuple[int, ...], rounding: bool) -> Column | None:
    """Return a list or tuple of rows as a `Column` with flat values, or None if `array_from_lists` would for a row.

    Args:
        rows: Each is nested lists, or None for a null, which has no values.
        dtype: That of the values.
        declared: The shape that each row must have, with -1 for any size. Where a null or an empty list does not tell
            a size, it is the declared one, or 0 for -1.
        rounding: Whether a float may be rounded to fit.
    """
    nothing = array_from_lists([], dtype)
    if nothing is None or not 1 <= len(declared) <= limits.DIMENSIONS or type(rows) not in _SEQUENCES:
        return None
    assert isinstance(rows, list | tuple)
    arrays, shapes, nulls = [nothing], [], []
    for row in rows:
        array = nothing if row is None else array_from_lists(row, dtype, rounding)
        if array is None or array.ndim > len(declared) or (array.size and array.ndim < len(declared)):
            return None
        own = () if row is None else array.shape
        shape = [*own, *(max(size, 0) for size in declared[len(own) :])]
        if _is_too_large(shape) or any(want not in (-1, size) for want, size in zip(declared, shape, strict=True)):
            return None
        arrays.append(array.ravel())
        shapes.append(shape)
        nulls.append(row is None)
    offsets = np.cumsum([array.size for array in arrays], dtype=np.int64)
    table = np.array(shapes, np.int64).reshape(len(shapes), len(declared))
    return Column(np.concatenate(arrays), offsets, table, np.array(nulls, bool))


def _is_too_large(shape: list[int]) -> bool:
    """Return whether an array of 8-byte items would be above the limit on a value, with sizes of 0 counted as 1."""
    return 8 * math.prod(size or 1 for size in shape) > limits.VALUE_BYTES


def _from_items(items: Sequence[Any], types: set[type], dtype: np.dtype[Any], rounding: bool) -> NDArray[Any] | None:
    """Return a flat list, whose items have these types, as an array."""
    if dtype.byteorder == ">":
        return None
    if dtype.kind in "biu":
        return None if float in types else _from_integers(items, dtype)
    name = dtype.type.__name__
    if name != "float64" and name not in _GREATEST_FLOATS:
        return None
    integers = [] if types == {float} else [item for item in items if type(item) is not float]
    if max(map(abs, integers), default=0) > EXACT_INTEGERS:
        return None
    wide = np.array(items, np.float64)
    if name == "float64":
        return wide
    if integers and _narrowed(np.array(integers, np.float64), dtype, rounding=False) is None:
        return None
    return _narrowed(wide, dtype, rounding)


def _from_integers(items: Sequence[int], dtype: np.dtype[Any]) -> NDArray[Any] | None:
    low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    try:
        wide = np.fromiter(items, np.int64, len(items))
    except OverflowError:
        return np.array(items, dtype) if low <= min(items) and max(items) <= high else None
    return wide.astype(dtype) if low <= int(wide.min(initial=0)) and int(wide.max(initial=0)) <= high else None


def _narrowed(wide: NDArray[np.float64], dtype: np.dtype[Any], rounding: bool) -> NDArray[Any] | None:
    """Return floats as a narrower type, or None in the cases that compiled/floats.h explains."""
    name = dtype.type.__name__
    with np.errstate(all="ignore"):
        if not ((np.abs(wide) <= _GREATEST_FLOATS[name]) | np.isinf(wide)).all():
            return None
        if name == "bfloat16":
            single = wide.astype(np.float32)
            if ((single.view(np.uint32) & 0xFFFF == 0x8000) & (single != wide)).any():
                return None
        narrow = wide.astype(dtype)
        return narrow if rounding or (narrow.astype(np.float64) == wide).all() else None
