"""Choose the field type that holds an Arrow column without loss, and convert the column's values to it."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
from pyarrow import types

from recordfmt.convert.common.value_profile import ValueProfile
from recordfmt.convert.source import BadInput
from recordfmt.schema import Field


class _FirstSeen(NamedTuple):
    """A column's type in the first file that knows it, and that file."""

    type: pa.DataType
    file: Path


class ArrowColumn:
    """One named column across all the files.

    The first pass over the files calls `add_type` for each file and `add_values` for each batch. After it, `spelling`
    gives the field's type, and the second pass converts batches with `values`.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._non_nulls = 0
        self._has_null_items = False  # inside its lists
        self._nested_lists = ValueProfile()
        self._first: _FirstSeen | None = None
        self._plain_type = pa.null()
        self._tensor_shape: tuple[int, ...] | None = None

    def add_type(self, arrow_type: pa.DataType, file: Path) -> None:
        """Take the column's type in one more file into account. Numbers widen, and other differences are refused."""
        plain_type = _plain_type(arrow_type)
        if types.is_null(plain_type):  # a file in which the column is all null may not know its type
            return
        if self._first is None:
            self._first, self._plain_type = _FirstSeen(arrow_type, file), plain_type
            if isinstance(arrow_type, pa.FixedShapeTensorType) and not _is_permuted(arrow_type):
                self._tensor_shape = tuple(arrow_type.shape)
            return
        first = self._first
        # Durations in different units have the same plain type, but their counts do not mean the same.
        if arrow_type == first.type or (plain_type == self._plain_type and not types.is_duration(arrow_type)):
            return
        if not all(types.is_integer(one) or types.is_floating(one) for one in (arrow_type, first.type)):
            raise BadInput(f"field {self._name!r} is {first.type} in {first.file} but {arrow_type} in {file}")
        # If the wider type cannot hold some integer exactly, the writer refuses that row.
        has_floats = types.is_floating(arrow_type) or types.is_floating(self._plain_type)
        self._plain_type = pa.float64() if has_floats else pa.int64()

    def add_values(self, column: pa.Array) -> None:
        """Take one more batch into account: its nulls, and the shapes of its nested lists."""
        self._non_nulls += len(column) - column.null_count
        if not _is_list(self._plain_type) or types.is_null(column.type):
            return
        items = column = _cast_to_plain(column)
        while _is_list(items.type):
            items = items.flatten()
            if items.null_count:
                self._has_null_items = True
        if _is_list(column.type.value_type) and not self._has_null_items:
            for value in column.to_pylist():
                self._nested_lists.add(value)

    def spelling(self, rows: int) -> str:
        """Return the field's type, given the number of rows in all the files."""
        arrow_type, sizes = self._plain_type, []
        while _is_list(arrow_type):
            sizes.append(arrow_type.list_size if types.is_fixed_size_list(arrow_type) else -1)
            arrow_type = arrow_type.value_type
        item_type, nullable = _item_type(arrow_type), self._non_nulls < rows
        is_text = item_type in ("string", "bytes")
        is_nested, seen_shape = len(sizes) > 1, self._nested_lists.shape
        if item_type is None or self._has_null_items or (is_nested and (is_text or seen_shape is None)):
            return str(Field(self._name, "msgpack", None, nullable))
        shape = self._tensor_shape or tuple(sizes)
        if is_nested and seen_shape is not None and len(seen_shape) == len(sizes):
            shape = (sizes[0], *seen_shape[1:])
        if is_text and shape:
            shape = (-1,)
        return str(Field(self._name, item_type, shape or None, nullable))

    @property
    def type_change(self) -> str | None:
        """The words for how the column is kept, if no field type matches its own: "date32[day] as text"."""
        arrow_type = self._first.type if self._first else pa.null()
        if isinstance(arrow_type, pa.FixedShapeTensorType) and self._tensor_shape is None:
            return f"{arrow_type} as its items in stored order"
        if types.is_duration(arrow_type):
            return f"{arrow_type} as a count"
        if types.is_temporal(arrow_type) or types.is_decimal(arrow_type):
            return f"{arrow_type} as text"
        return None

    def values(self, column: pa.Array) -> list[object]:
        """Return a batch's values as the writer takes them. A flat list of numbers becomes a NumPy array."""
        column = _cast_to_plain(column)
        if _is_list(column.type) and not self._has_null_items and _is_numeric(column.type.value_type):
            shape = self._tensor_shape or (-1,)
            return [
                item.values.to_numpy(zero_copy_only=False).reshape(shape) if item.is_valid else None for item in column
            ]
        values: list[object] = column.to_pylist(maps_as_pydicts="strict" if "map<" in str(column.type) else None)
        return values


def _is_list(arrow_type: pa.DataType) -> bool:
    return bool(types.is_list(arrow_type) or types.is_large_list(arrow_type) or types.is_fixed_size_list(arrow_type))


def _is_permuted(tensor_type: pa.FixedShapeTensorType) -> bool:
    """Return whether a tensor's axes are stored in another order than they are meant in."""
    order = tensor_type.permutation or []
    return sorted(order) != order


def _plain_type(arrow_type: pa.DataType) -> pa.DataType:
    """Return the type to cast a column to, so that Python gets only numbers, text, bytes and containers of those.

    Times become text because Python's `datetime` would drop their nanoseconds.
    """
    if isinstance(arrow_type, pa.BaseExtensionType):
        return _plain_type(arrow_type.storage_type)
    if types.is_dictionary(arrow_type):
        return _plain_type(arrow_type.value_type)
    if types.is_map(arrow_type):
        return pa.map_(_plain_type(arrow_type.key_type), _plain_type(arrow_type.item_type))
    if types.is_fixed_size_list(arrow_type):
        return pa.list_(_plain_type(arrow_type.value_type), arrow_type.list_size)
    if _is_list(arrow_type):
        return pa.large_list(_plain_type(arrow_type.value_type))
    if types.is_struct(arrow_type):
        return pa.struct([(field.name, _plain_type(field.type)) for field in arrow_type])
    if types.is_duration(arrow_type):
        return pa.int64()
    # Arrow has several types of string and of binary (large, view, fixed size), and only their names unite them.
    if types.is_temporal(arrow_type) or types.is_decimal(arrow_type) or "string" in str(arrow_type):
        return pa.large_string()
    return pa.large_binary() if "binary" in str(arrow_type) else arrow_type


def _cast_to_plain(column: pa.Array) -> pa.Array:
    if isinstance(column, pa.ExtensionArray):
        column = column.storage
    return column.cast(_plain_type(column.type))


def _item_type(plain_type: pa.DataType) -> str | None:
    """Return the field type that matches a plain Arrow type, or None for a container. An unknown type is text."""
    if types.is_boolean(plain_type):
        return "bool"
    if types.is_integer(plain_type):
        return str(plain_type)
    if types.is_floating(plain_type):
        return f"float{plain_type.bit_width}"
    if types.is_large_binary(plain_type):
        return "bytes"
    return "string" if plain_type in (pa.large_string(), pa.null()) else None


def _is_numeric(plain_type: pa.DataType) -> bool:
    return _item_type(plain_type) not in (None, "string", "bytes")
