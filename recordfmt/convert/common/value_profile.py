"""Find the type that holds all of a field's values unchanged, from plain Python values such as those of JSON."""

from typing import Any

from recordfmt import limits
from recordfmt.convert.common.json_values import LongInteger
from recordfmt.kernel.contract import EXACT_INTEGERS
from recordfmt.schema import Field


class ValueProfile:
    """A summary of one field's values so far, which does not grow with their number.

    A value is followed down through its nested lists for as long as they form an array. What is found there are its
    leaves.

    Attributes:
        non_nulls: The number of values seen that were not None.
    """

    def __init__(self) -> None:
        self.non_nulls = 0
        self._leaf_types: set[type] = set()
        self._leaf_depths: set[int] = set()
        self._list_lengths: list[int] = []  # at each depth; -1 where they differ between values
        self._min_integer = self._max_integer = 0

    def add(self, value: object) -> None:
        """Take one more value into account."""
        if value is None:
            return
        self.non_nulls += 1
        if type(value) is not list:  # what follows does the same for these, but several times as slowly
            self._leaf_types.add(type(value))
            self._leaf_depths.add(0)
            if type(value) is int and not self._min_integer <= value <= self._max_integer:
                self._min_integer, self._max_integer = min(self._min_integer, value), max(self._max_integer, value)
            return
        level: list[Any] = [value]
        depth = 0
        types: set[type] = {list}
        while types == {list}:
            if len(set(map(len, level))) > 1 or depth == limits.DIMENSIONS:
                break
            if depth == len(self._list_lengths):
                self._list_lengths.append(len(level[0]))
            elif self._list_lengths[depth] != len(level[0]):
                self._list_lengths[depth] = -1
            level, depth = [item for items in level for item in items], depth + 1
            types = set(map(type, level))
        if types:
            self._leaf_types |= types
            self._leaf_depths.add(depth)
        if int in types:
            integers = level if len(types) == 1 else [item for item in level if type(item) is int]
            self._min_integer = min(self._min_integer, *integers)
            self._max_integer = max(self._max_integer, *integers)

    def merge(self, other: "ValueProfile") -> None:
        """Take the values into account that another profile has seen."""
        self.non_nulls += other.non_nulls
        self._leaf_types |= other._leaf_types
        self._leaf_depths |= other._leaf_depths
        shorter, longer = sorted((self._list_lengths, other._list_lengths), key=len)
        shared = [one if one == another else -1 for one, another in zip(shorter, longer, strict=False)]
        self._list_lengths = shared + longer[len(shorter) :]
        self._min_integer = min(self._min_integer, other._min_integer)
        self._max_integer = max(self._max_integer, other._max_integer)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The shape that fits every value: () for scalars, and None if the values are not arrays."""
        has_shallow_leaves = bool(self._leaf_depths - {len(self._list_lengths)})
        if has_shallow_leaves or self._leaf_types & {list, dict, type(None)}:
            return None
        if not self._list_lengths:
            return ()
        # The outer list's length is taken to vary even if these values do not show it, so that more can be appended.
        return (-1, *(length or -1 for length in self._list_lengths[1:]))

    @property
    def is_mixed(self) -> bool:
        """Whether the leaves are of several types that no one type holds."""
        return len(self._leaf_types) > 1 and self._item_type() is None

    @property
    def has_text(self) -> bool:
        """Whether some leaves are strings."""
        return str in self._leaf_types

    def spelling(self) -> str:
        """Return the narrowest type that holds the values, such as "int64[-1]", without regard to None."""
        shape, item_type = self.shape, self._item_type()
        if shape is None or item_type is None:
            return "msgpack"
        is_nested_text = item_type == "string" and len(shape) > 1
        has_only_empty_lists = bool(shape) and not self._leaf_types
        if is_nested_text or has_only_empty_lists:
            return "msgpack"
        return str(Field("", item_type, shape or None))

    def _item_type(self) -> str | None:
        """Return the type that holds every leaf exactly, or None if there is none."""
        types = self._leaf_types
        if types == {bool}:
            return "bool"
        if types == {int}:
            if self._max_integer < 1 << 63:
                return "int64"
            return "uint64" if self._min_integer >= 0 else None
        if float in types and types <= {int, float}:
            return "float64" if max(self._max_integer, -self._min_integer) <= EXACT_INTEGERS else None
        return "string" if types <= {str, LongInteger} or types == {int, LongInteger} else None
