"""An Arrow type reduced to what decides a field's type, and the unification of two files' types for one column."""

from typing import NamedTuple, Self

import pyarrow as pa
from pyarrow import types

from recordfmt.arrow.nesting import BINARY_TYPES, TEXT_TYPES, decoded_type, is_list
from recordfmt.arrow.times import is_time


class ColumnType(NamedTuple):
    """Some levels of lists around one type of item.

    Attributes:
        sizes: The length of the lists at each level, or -1 where the type does not fix it.
        item: The field type that holds an item, which is "msgpack" for a struct or a map. It is None if the file does
            not know, because it has only nulls or empty lists.
    """

    sizes: tuple[int, ...] = ()
    item: str | None = None

    @classmethod
    def of(cls, arrow_type: pa.DataType) -> Self:
        """Return the type of a column's values once they are plain: times and decimals as text, durations as counts."""
        if shape := tensor_shape(arrow_type):
            return cls(shape, _item_type(decoded_type(arrow_type.value_type)))
        sizes = []
        while is_list(arrow_type := decoded_type(arrow_type)):
            sizes.append(arrow_type.list_size if types.is_fixed_size_list(arrow_type) else -1)
            arrow_type = arrow_type.value_type
        return cls(tuple(sizes), _item_type(arrow_type))

    @property
    def is_numeric(self) -> bool:
        """Whether the items are numbers or booleans."""
        return self.item not in (None, "string", "bytes", "msgpack")

    def unified(self, other: "ColumnType") -> "ColumnType | None":
        """Return the type that holds the values of both, or None if they are of different kinds."""
        shallow, deep = sorted((self, other), key=lambda one: len(one.sizes))
        if len(shallow.sizes) < len(deep.sizes) and shallow.item is not None:
            return None
        shared = (one if one == another else -1 for one, another in zip(shallow.sizes, deep.sizes, strict=False))
        sizes = (*shared, *deep.sizes[len(shallow.sizes) :])
        items = {item for item in (self.item, other.item) if item is not None}
        if len(items) < 2:
            return ColumnType(sizes, next(iter(items), None))
        if not all(item.startswith(("int", "uint", "float")) for item in items):
            return None
        # If float64 cannot hold some integer exactly, the writer refuses that row.
        return ColumnType(sizes, "float64" if any(item.startswith("float") for item in items) else "int64")


def tensor_shape(arrow_type: pa.DataType) -> tuple[int, ...] | None:
    """Return the shape of a tensor type. It is None for other types, and if the axes are stored in another order."""
    if not isinstance(arrow_type, pa.FixedShapeTensorType):
        return None
    order = arrow_type.permutation or []
    return tuple(arrow_type.shape) if sorted(order) == order else None


def _item_type(arrow_type: pa.DataType) -> str | None:
    if types.is_null(arrow_type):
        return None
    if types.is_boolean(arrow_type):
        return "bool"
    if types.is_integer(arrow_type):
        return str(arrow_type)
    if types.is_floating(arrow_type):
        return f"float{arrow_type.bit_width}"
    if types.is_duration(arrow_type):
        return "int64"
    if is_time(arrow_type) or types.is_decimal(arrow_type):
        return "string"
    if arrow_type in TEXT_TYPES:
        return "string"
    if arrow_type in BINARY_TYPES or types.is_fixed_size_binary(arrow_type):
        return "bytes"
    return "msgpack"
