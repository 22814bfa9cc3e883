"""The field that holds an Arrow column without loss."""

from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import types

from recordfmt.convert.common.json_values import Values
from recordfmt.convert.source import BadInput
from recordfmt.schema import Field


def _is_list(kind: Any) -> bool:
    return bool(types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind))


def _plain_type(kind: Any) -> Any:
    """The type to cast to, so that Python gets numbers, text and bytes. Its own datetime would drop nanoseconds."""
    if isinstance(kind, pa.BaseExtensionType):
        return _plain_type(kind.storage_type)
    if types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if types.is_map(kind):
        return pa.map_(_plain_type(kind.key_type), _plain_type(kind.item_type))
    if types.is_fixed_size_list(kind):
        return pa.list_(_plain_type(kind.value_type), kind.list_size)
    if _is_list(kind):
        return pa.large_list(_plain_type(kind.value_type))
    if types.is_struct(kind):
        return pa.struct([(field.name, _plain_type(field.type)) for field in kind])
    if types.is_duration(kind):
        return pa.int64()
    if types.is_temporal(kind) or types.is_decimal(kind) or "string" in str(kind):
        return pa.large_string()
    return pa.large_binary() if "binary" in str(kind) else kind


def _item_name(kind: Any) -> str | None:
    if types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind):
        return "bool" if types.is_boolean(kind) else f"float{kind.bit_width}" if types.is_floating(kind) else str(kind)
    return "bytes" if types.is_large_binary(kind) else "string" if kind in (pa.large_string(), pa.null()) else None


class ArrowColumn:
    """What has been seen of one column, in all files."""

    def __init__(self, name: str) -> None:
        self._name, self._filled, self._has_null_items = name, 0, False
        self._nested = Values()
        self._first: tuple[Any, Path] | None = None  # the type as stored, and where
        self._plain: Any = pa.null()
        self._tensor_shape: tuple[int, ...] | None = None

    def meet(self, kind: Any, file: Path) -> None:
        """Take in the column's type in another file. One where it is all null may not know the type."""
        plain = _plain_type(kind)
        if types.is_null(plain):
            return
        if self._first is None:
            self._first, self._plain = (kind, file), plain
            if isinstance(kind, pa.FixedShapeTensorType) and sorted(order := kind.permutation or []) == order:
                self._tensor_shape = tuple(kind.shape)
        elif kind != self._first[0] and (plain != self._plain or types.is_duration(kind)):
            numbers = all(types.is_integer(one) or types.is_floating(one) for one in (kind, self._first[0]))
            if not numbers:
                raise BadInput(f"field {self._name!r} is {self._first[0]} in {self._first[1]} but {kind} in {file}")
            # The writer refuses an integer that this cannot hold.
            self._plain = pa.float64() if types.is_floating(kind) or types.is_floating(self._plain) else pa.int64()

    def see(self, column: Any) -> None:
        self._filled += len(column) - column.null_count
        if not _is_list(self._plain) or types.is_null(column.type):
            return
        items = column = _cast(column)
        while _is_list(items.type):
            items = items.flatten()
            self._has_null_items |= items.null_count > 0
        if _is_list(column.type.value_type) and not self._has_null_items:
            for value in column.to_pylist():
                self._nested.see(value)

    def spelling(self, rows: int) -> str:
        kind, sizes = self._plain, []
        while _is_list(kind):
            sizes.append(kind.list_size if types.is_fixed_size_list(kind) else -1)
            kind = kind.value_type
        item, nullable = _item_name(kind), self._filled < rows
        shape = self._tensor_shape or tuple(sizes)
        is_text = item in ("string", "bytes")
        if item is None or self._has_null_items or (len(sizes) > 1 and (is_text or self._nested.shape is None)):
            return str(Field(self._name, "msgpack", None, nullable))
        if len(sizes) > 1 and len(seen := self._nested.shape or ()) == len(sizes):
            shape = (sizes[0], *seen[1:])
        return str(Field(self._name, item, ((-1,) if is_text else shape) if shape else None, nullable))

    @property
    def change(self) -> str | None:
        kind = self._first[0] if self._first else pa.null()
        if isinstance(kind, pa.FixedShapeTensorType) and self._tensor_shape is None:
            return f"{kind} as its items in stored order"
        if types.is_duration(kind):
            return f"{kind} as a count"
        return f"{kind} as text" if types.is_temporal(kind) or types.is_decimal(kind) else None

    def values(self, column: Any) -> list[Any]:
        column = _cast(column)
        if _is_list(column.type) and not self._has_null_items and _is_number(column.type.value_type):
            arrays = [item.values.to_numpy(zero_copy_only=False) if item.is_valid else None for item in column]
            shape = self._tensor_shape or (-1,)
            return [None if array is None else array.reshape(shape) for array in arrays]
        found: list[Any] = column.to_pylist(maps_as_pydicts="strict" if "map<" in str(column.type) else None)
        return found


def _is_number(kind: Any) -> bool:
    return _item_name(kind) not in (None, "string", "bytes")


def _cast(column: Any) -> Any:
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    return column.cast(_plain_type(column.type))
