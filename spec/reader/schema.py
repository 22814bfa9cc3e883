"""schema.md: fields, and the bytes of a value."""

import math
import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

from .conventions import check_tree, member, parsing, require, unpack

# The `struct` format of an item. A bfloat16 has none, so it borrows one of its size.
ITEM_FORMATS = {
    "int8": "b", "int16": "h", "int32": "i", "int64": "q", "uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q",
    "bool": "B", "float16": "e", "bfloat16": "H", "float32": "f", "float64": "d", "complex64": "2f", "complex128": "2d",
}  # fmt: skip
# For each 8-bit float: the bits of its exponent and of its fraction, its bias, and which bytes are not finite.
FLOAT8 = {
    "float8_e3m4": (3, 4, 3, "ieee"), "float8_e4m3": (4, 3, 7, "ieee"), "float8_e5m2": (5, 2, 15, "ieee"),
    "float8_e4m3fn": (4, 3, 7, "ones"), "float8_e5m3fnu": (5, 3, 15, "ones"), "float8_e8m0fnu": (8, 0, 127, "ones"),
    "float8_e4m3fnuz": (4, 3, 8, "0x80"), "float8_e4m3b11fnuz": (4, 3, 11, "0x80"),
    "float8_e5m2fnuz": (5, 2, 16, "0x80"),
}  # fmt: skip
ITEM_FORMATS |= dict.fromkeys(FLOAT8, "B")
# For the other types, the prefix of each extent's length column.
EXTENT_COLUMNS = {
    "bytes": ["len"], "msgpack": ["len"], "string": ["", "len"], "image": ["len", "height", "width"],
    "audio": ["len", "frames", "rate", "channels"], "video": ["len", "height", "width", "frames", ""],
}  # fmt: skip
# The entry of `requires` that each newer type needs.
TYPE_FEATURES = dict.fromkeys(FLOAT8, "float8") | {"audio": "audio", "video": "video"}
MAX_VALUE = 2**40
Indexed = list[str | tuple[str, ...]]  # The names of fields, and then paths, each as a field's name and keys.


def float8_value(type_name: str, byte: int) -> float:
    exponent_bits, fraction_bits, bias, not_finite = FLOAT8[type_name]
    negative, magnitude = divmod(byte, 2 ** (exponent_bits + fraction_bits))
    exponent, fraction = divmod(magnitude, 2**fraction_bits)
    sign, is_top = -1.0 if negative else 1.0, exponent == 2**exponent_bits - 1
    if not_finite == "ieee" and is_top:
        return math.nan if fraction else sign * math.inf
    is_all_ones = is_top and fraction == 2**fraction_bits - 1
    if (not_finite == "ones" and is_all_ones) or (not_finite == "0x80" and byte == 0x80):
        return math.nan
    if exponent == 0 and fraction_bits:
        return sign * math.ldexp(fraction, 1 - bias - fraction_bits)
    return sign * math.ldexp(2**fraction_bits + fraction, exponent - bias - fraction_bits)


def check_types_listed(fields: Iterable["Field"], requires: list[str]) -> None:
    unlisted = {TYPE_FEATURES[field.type] for field in fields if field.type in TYPE_FEATURES} - set(requires)
    require(not unlisted, f"'requires' lacks {sorted(unlisted)}")


class Numbers(NamedTuple):
    """Little-endian items in row-major order. `shape` is None for a scalar."""

    shape: list[int] | None
    content: bytes


class Field(NamedTuple):
    name: str
    type: str
    shape: list[int] | None
    nullable: bool

    @property
    def is_scalar(self) -> bool:
        return self.type in ITEM_FORMATS and self.shape is None

    @property
    def item_size(self) -> int:
        return struct.calcsize("<" + ITEM_FORMATS.get(self.type, "B"))

    @property
    def extent_columns(self) -> list[str]:
        """For each extent, the prefix of its column in an index, or "" if it has no column."""
        if self.type in ITEM_FORMATS:
            return [f"len{k + 1}" if k else "len" for k in range((self.shape or []).count(-1))]
        return EXTENT_COLUMNS[self.type] if self.shape is None else ["", "len"]

    def dimensions(self, extents: list[int]) -> list[int]:
        if self.type not in ITEM_FORMATS:
            return extents[:1]
        varying = iter(extents)
        return [next(varying) if size == -1 else size for size in self.shape or []]

    def size(self, extents: list[int]) -> int:
        dimensions = self.dimensions(extents)
        require(self.item_size * math.prod(size or 1 for size in dimensions) <= MAX_VALUE, "a value is over the limit")
        return self.item_size * math.prod(dimensions)

    def value(self, content: bytes, extents: list[int]) -> Any:
        if self.type in ITEM_FORMATS:
            require(self.type != "bool" or max(content, default=0) <= 1, "a bool is neither 0 nor 1")
            return Numbers(None if self.is_scalar else self.dimensions(extents), content)
        if self.type == "msgpack":
            # The limit catches an extension that a repeated key would hide from check_tree.
            check_tree(value := unpack(content, max_ext_len=0))
            return value
        if self.shape is not None:
            items, item_type = unpack(content), str if self.type == "string" else bytes
            require(type(items) is list and all(type(item) is item_type for item in items), f"not {self.type}[-1]")
            return items
        with parsing("string"):
            return content.decode() if self.type == "string" else content


def parse_schema(mapping: Any) -> list[Field]:
    fields = []
    for entry in member(mapping, "schema", list):
        name, type_name = member(entry, "name", str), member(entry, "type", str)
        shape = member(entry, "shape", list, type(None))
        with parsing("a field's name"):  # JSON can spell a lone surrogate.
            require(len(name.encode()) <= 4096, "a field's name is too long")
        require(type_name in ITEM_FORMATS or type_name in EXTENT_COLUMNS, f"unknown type {type_name!r}")
        if shape is not None:
            require(len(shape) <= 32 and all(type(size) is int and size >= -1 for size in shape), "malformed shape")
            is_list = shape == [-1] and type_name in ("string", "bytes", "image")
            require(type_name in ITEM_FORMATS or is_list, "the type bars the shape")
        field = Field(name, type_name, shape, member(entry, "nullable", bool))
        field.size([0] * len(field.extent_columns))  # Refuses a shape that no value could have.
        fields.append(field)
    require(1 <= len(fields) <= 65536, "too few or too many fields")
    require(len({field.name for field in fields}) == len(fields), "two fields have one name")
    return fields


def parse_indexed(mapping: Any, schema: list[Field]) -> Indexed:
    paths = member(mapping, "index_paths", list) if "index_paths" in mapping else []
    nested = [field.name for field in schema if field.type == "msgpack"]
    for path in paths:
        require(type(path) is list and len(path) > 1 and all(type(part) is str for part in path), "malformed path")
        require(not any(0xD800 <= ord(letter) < 0xE000 for letter in "".join(path)), "a key is not Unicode")
        require(path[0] in nested, "'index_paths' names no msgpack field")
    distinct = sorted(set(map(tuple, paths)), key=lambda path: (nested.index(path[0]), path))
    texts = [
        field.name for field in schema if field.type == "string" and (field.shape is None or len(field.shape) == 1)
    ]
    searchable = member(mapping, "search", list) if "search" in mapping else []
    require(all(name in texts for name in searchable), "'search' names no field of strings")
    names = member(mapping, "index", list)
    allowed = [
        field.name
        for field in schema
        if field.type not in ("complex64", "complex128", "image", "audio", "video", "msgpack")
        and (field.shape is None or len(field.shape) == 1)
    ]
    require(all(name in allowed for name in names), "'index' names what cannot be indexed")
    require(len(set(names)) + len(distinct) <= 1000, "too many fields are indexed")
    return [*(name for name in allowed if name in names), *distinct]
