"""The tables and columns of a shard's SQLite index: see spec/index.md."""

import collections
import re
from collections.abc import Iterable
from typing import NamedTuple

from recordfmt import limits
from recordfmt.errors import SchemaError
from recordfmt.schema import Field, Schema
from recordfmt.schema.content import extent_names

_MAX_COLUMNS = 2000  # of a table, in SQLite as it is usually built
# Names that a field's column cannot have, as the index uses them itself or SQLite refuses them.
_RESERVED = re.compile(rb"|_row|_offset|_([0-9]+|len[0-9]*|height|width)_.*|.*\0.*", re.DOTALL)


def can_index(field: Field) -> bool:
    """Return whether an index can hold a field: a real number, bool, string or bytes, or a flat list of them."""
    has_sql_type = not field.is_complex and field.type not in ("image", "msgpack")
    return has_sql_type and (field.shape is None or len(field.shape) == 1)


def choose_index(schema: Schema, names: str | Iterable[str] | None) -> tuple[str, ...]:
    """Return the fields to index, in schema order, for a user's `index` argument. None picks the real scalars."""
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


def check_index(schema: Schema, stored: object) -> tuple[str, ...]:
    """Return the indexed fields that a manifest or header lists, or raise TypeError or ValueError."""
    if type(stored) is not list:
        raise TypeError("index must be an array")
    return choose_index(schema, stored)


def quote(name: str) -> str:
    """Return a name as an SQL identifier."""
    return '"' + name.replace('"', '""') + '"'


def large_integer(number: int) -> int | str:
    """Return a uint64 as an index holds it. Beyond SQLite's integers it is text, which sorts after every number."""
    return number if number < 1 << 63 else f"{number:020d}"


class LengthColumn(NamedTuple):
    """A column that holds one size of a field's values, such as a list's length or an image's height."""

    name: str
    field: Field
    extent: int  # the size's place among the extents that a record's head has for the field


class IndexLayout:
    """The tables, columns and B-trees that the index of a schema has, if `index` names the indexed fields.

    Only a shard's index `has_offsets`. For a side file or a patch, the index is half of all that is written, so it
    does without them, and has `_row` last, where SQLite's records need no byte for it.

    Attributes:
        columns: The column's name for each field of the schema, indexed or not, by the field's name.
        indexed: The indexed fields.
        singles: Those with one value for each row, which have a column in the table `records`.
        lists: Those with a list for each row, which have a table of items each.
        lengths: The length columns of `records`.
    """

    def __init__(self, schema: Schema, index: Iterable[str], has_offsets: bool = True) -> None:
        self.schema, self.has_offsets = schema, has_offsets
        self.columns = _column_names(schema)
        self.indexed = [schema[name] for name in index]
        self.singles = [field for field in self.indexed if field.shape is None]
        self.lists = [field for field in self.indexed if field.shape is not None]
        self.lengths: list[LengthColumn] = []
        for field in schema:
            own = self._length_columns(field)
            if 2 + len(self.singles) + len(self.lengths) + len(own) > _MAX_COLUMNS:  # with `_row` and `_offset`
                break
            self.lengths += own

    def _length_columns(self, field: Field) -> list[LengthColumn]:
        """Return a field's length columns, of which a scalar has none."""
        names = extent_names(field)
        if field.is_numeric:
            prefixes = {extent: f"len{extent + 1 if extent else ''}" for extent in range(len(names))}
        elif "height" in names:
            prefixes = {0: "len", 1: "height", 2: "width"}
        else:
            prefixes = {len(names) - 1: "len"}  # the last extent counts code points or items, where there are any
        return [LengthColumn(f"_{prefix}_{self.columns[field.name]}", field, at) for at, prefix in prefixes.items()]

    def items_table(self, field: Field) -> str:
        """Return the name of the table that holds the items of an indexed list."""
        return f"items_{self.columns[field.name]}"

    def tables(self) -> dict[str, dict[str, type]]:
        """Return each table's columns by name, with the Python type that stands for the declared SQL type."""
        records: dict[str, type] = {"_row": int, "_offset": int} if self.has_offsets else {}
        records |= {self.columns[field.name]: declared_type(field) for field in self.singles}
        records |= {column.name: int for column in self.lengths}
        records.setdefault("_row", int)
        items = {self.items_table(field): {"_row": int, "value": declared_type(field)} for field in self.lists}
        return {"shard": {"id": str, "rows": int}, "records": records, "nans": {"field": int, "_row": int}, **items}

    def trees(self) -> dict[str, tuple[str, str]]:
        """Return the table and column of each B-tree, by its name."""
        return {
            f"by_{self.schema.positions[field.name]}": ("records", self.columns[field.name])
            if field.shape is None
            else (self.items_table(field), "value")
            for field in self.indexed
        }


def _column_names(schema: Schema) -> dict[str, str]:
    """Return each field's own name, or one with its position in front if that is reserved or differs only in case."""
    folded = [field.name.encode().lower() for field in schema]  # as bytes, since SQLite folds only ASCII
    counts, names = collections.Counter(folded), {}
    for position, (field, key) in enumerate(zip(schema, folded, strict=True)):
        if counts[key] == 1 and not _RESERVED.fullmatch(key):
            names[field.name] = field.name
        else:
            names[field.name] = f"_{position}_" + field.name.replace("\0", "")
    return names


def declared_type(field: Field) -> type:
    """Return the type that a field's column is declared with. BLOB converts nothing, so a uint64 may be text there."""
    if field.type in ("uint64", "bytes"):
        return bytes
    if field.type == "string":
        return str
    return float if field.is_float else int
