"""NumPy's basic indexing, reduced to one rising range for each axis."""

import operator
import reprlib
from types import EllipsisType
from typing import NamedTuple

from recordfmt.errors import ArgumentTypeError

AxisRange = tuple[int, int, int]  # the first index, the step and the number of indexes
_FORWARDS, _BACKWARDS = slice(None), slice(None, None, -1)


class Selection(NamedTuple):
    """What an index selects.

    Attributes:
        ranges: The indexes to read along each axis, in rising order.
        finish: The index that makes NumPy's result of the array of those: it drops, adds and reverses axes.
    """

    ranges: list[AxisRange]
    finish: tuple[int | slice | EllipsisType | None, ...]


def select(key: object, shape: tuple[int, ...]) -> Selection:
    """Return what an index selects of an array of this shape, or raise as NumPy does."""
    items = key if isinstance(key, tuple) else (key,)
    spare_axes = len(shape) - len([item for item in items if item is not None and item is not ...])
    if spare_axes < 0:
        raise IndexError(
            f"too many indices: the array has {len(shape)} axes, but {len(shape) - spare_axes} are indexed"
        )
    ranges: list[AxisRange] = []
    finish: list[int | slice | EllipsisType | None] = []
    for item in items:
        if type(item) is slice:
            start, stop, step = item.indices(shape[len(ranges)])
            count = len(range(start, stop, step))
            first = start if step > 0 else start + (count - 1) * step
            ranges.append((first, abs(step) if count > 1 else 1, count))
            finish.append(_FORWARDS if step > 0 else _BACKWARDS)
        elif item is None:
            finish.append(None)
        elif item is ...:
            if ... in finish:
                raise IndexError("an index can only have a single ellipsis ('...')")
            ranges += whole_ranges(shape[len(ranges) : len(ranges) + spare_axes])
            finish.append(...)
        else:
            ranges.append((_position(item, len(ranges), shape[len(ranges)]), 1, 1))
            finish.append(0)
    return Selection(ranges + whole_ranges(shape[len(ranges) :]), tuple(finish))


def whole_ranges(shape: tuple[int, ...]) -> list[AxisRange]:
    """Return the ranges that select everything."""
    return [(0, 1, size) for size in shape]


def _position(item: object, axis: int, size: int) -> int:
    """Return an integer index as a number from 0."""
    # A bool is a mask to NumPy, and a tensor of one item would pass for an integer.
    is_fancy = "bool" in str(getattr(item, "dtype", type(item).__name__)) or getattr(item, "ndim", 0) > 0
    if is_fancy or not hasattr(item, "__index__"):
        raise ArgumentTypeError(
            f"a lazy array takes integers, slices, ... and None as indexes, not {reprlib.repr(item)}; for a list or a "
            "mask, first read a slice that has those items, or all of it with np.asarray"
        )
    position = operator.index(item)
    if not -size <= position < size:
        raise IndexError(f"index {position} is out of bounds for axis {axis} with size {size}")
    return position % size
