"""What an index holds, and under which names: see spec/index.md."""

import collections
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from recordfmt import limits
from recordfmt.errors import SchemaError
from recordfmt.schema import Field, Schema
from recordfmt.schema.content import extent_names

_MOST_COLUMNS = 2000
_RESERVED = re.compile(rb"|_row|_offset|_([0-9]+|len[0-9]*|height|width)_.*|.*\0.*", re.DOTALL)


def can_index(field: Field) -> bool:
    simple = field.type not in ("complex64", "complex128", "image", "msgpack")
    return simple and (field.shape is None or len(field.shape) == 1)


def choose_index(schema: Schema, names: str | Iterable[str] | None) -> tuple[str, ...]:
    """The indexed fields, in schema order, from a user's `index` argument."""
    if names is None:
        return tuple(field.name for field in schema if field.is_scalar and can_index(field))[: limits.INDEXED_FIELDS]
    fields = schema.pick(names)
    for field in fields:
        if not can_index(field):
            raise SchemaError(
                f"field {field.name!r} of type {field} cannot be indexed; real numbers, bool, string and bytes can, "
                "and one-dimensional lists of them",
                field=field.name,
            )
    if len(fields) > limits.INDEXED_FIELDS:
        raise SchemaError(f"at most {limits.INDEXED_FIELDS:,} fields can be indexed, not {len(fields):,}")
    return tuple(sorted((field.name for field in fields), key=schema.positions.__getitem__))


def check_index(schema: Schema, stored: Any) -> tuple[str, ...]:
    if type(stored) is not list:
        raise TypeError("index must be an array")
    return choose_index(schema, stored)


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def large_integer(number: int) -> int | str:
    """How an index holds a uint64."""
    return number if number < 1 << 63 else f"{number:020d}"


class LengthColumn(NamedTuple):
    name: str
    field: Field
    extent: int


class IndexLayout:
    def __init__(self, schema: Schema, index: Iterable[str]) -> None:
        self.schema = schema
        folded = [field.name.encode().lower() for field in schema]
        counts = collections.Counter(folded)
        self.columns = {
            field.name: field.name
            if counts[key] == 1 and not _RESERVED.fullmatch(key)
            else f"_{position}_" + field.name.replace("\0", "")
            for position, (field, key) in enumerate(zip(schema, folded, strict=True))
        }
        self.indexed = [schema[name] for name in index]
        self.singles = [field for field in self.indexed if field.shape is None]
        self.lists = [field for field in self.indexed if field.shape is not None]
        self.lengths: list[LengthColumn] = []
        for field in schema:
            own = self._length_columns(field)
            if 2 + len(self.singles) + len(self.lengths) + len(own) > _MOST_COLUMNS:
                break
            self.lengths += own

    def _length_columns(self, field: Field) -> list[LengthColumn]:
        names = extent_names(field)
        if field.is_numeric:
            prefixes = {extent: f"len{extent + 1 if extent else ''}" for extent in range(len(names))}
        else:
            prefixes = {0: "len", 1: "height", 2: "width"} if "height" in names else {len(names) - 1: "len"}
        return [LengthColumn(f"_{prefix}_{self.columns[field.name]}", field, at) for at, prefix in prefixes.items()]

    def items_table(self, field: Field) -> str:
        return f"items_{self.columns[field.name]}"

    def tables(self) -> dict[str, dict[str, type]]:
        """Each table's columns, with the Python type that stands for the declared one."""
        records: dict[str, type] = {"_row": int, "_offset": int}
        records |= {self.columns[field.name]: _declared(field) for field in self.singles}
        records |= {column.name: int for column in self.lengths}
        items = {self.items_table(field): {"_row": int, "value": _declared(field)} for field in self.lists}
        return {"shard": {"id": str, "rows": int}, "records": records, "nans": {"field": int, "_row": int}, **items}

    def trees(self) -> dict[str, tuple[str, str]]:
        """Each B-tree's table and column."""
        return {
            f"by_{self.schema.positions[field.name]}": ("records", self.columns[field.name])
            if field.shape is None
            else (self.items_table(field), "value")
            for field in self.indexed
        }


def _declared(field: Field) -> type:
    if field.type in ("uint64", "bytes"):
        return bytes
    return str if field.type == "string" else float if "float" in field.type else int
