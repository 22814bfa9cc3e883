"""The tables and columns of a shard's SQLite index: see spec/index.md."""

import collections
import re
import reprlib
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from recordfmt import limits
from recordfmt.errors import ArgumentTypeError, SchemaError
from recordfmt.format.key_paths import KeyPath, field_or_path, path_named
from recordfmt.format.key_paths import quote as quote
from recordfmt.schema import Field, Schema
from recordfmt.schema.content import extent_names


@dataclass(frozen=True)
class Searchable:
    """The entry in an `Index` for a field whose words are in the search files. It adds nothing to a `.db` file."""

    field: str


IndexEntry: TypeAlias = str | KeyPath | Searchable  # a field's name, a path into a `msgpack` field, or a field's words
Index: TypeAlias = tuple[IndexEntry, ...]  # what is indexed: the fields in schema order, the paths, and then the words

NULL_MEASURE = "null"  # NULL where a value is None, and else 0. No stored index has it: it is always scanned.
_MAX_COLUMNS = 2000  # of a table, in SQLite as it is usually built
# Names that a field's column cannot have, as the index uses them itself or SQLite refuses them.
_RESERVED = re.compile(rb"|_row|_offset|_([0-9]+|len[0-9]*|height|width)_.*|.*\0.*", re.DOTALL)
# Only a schema with audio or video reserves these, since the columns of any other must keep release 1's names.
_RESERVED_BY_RECORDINGS = re.compile(rb"_(seconds|frames|rate|channels)_.*", re.DOTALL)
_MEASURES_OF_FILES = {
    "image": ("len", "height", "width"),
    "audio": ("len", "seconds", "frames", "rate", "channels"),
    "video": ("len", "seconds", "frames", "rate", "height", "width"),
}


def can_index(field: Field) -> bool:
    """Return whether an index can hold a field: a real number, bool, string or bytes, or a flat list of them."""
    has_sql_type = (field.is_numeric and not field.is_complex) or field.type in ("string", "bytes")
    return has_sql_type and (field.shape is None or len(field.shape) == 1)


def choose_index(schema: Schema, names: str | Iterable[IndexEntry] | None) -> Index:
    """Return what to index for a user's `index` argument, in its stored order. None picks the real scalars."""
    if names is None:
        return tuple(field.name for field in schema if field.is_scalar and can_index(field))[: limits.INDEXED_FIELDS]
    if not isinstance(names, Iterable):
        raise ArgumentTypeError(f"expected a list of field names, not {reprlib.repr(names)}")
    entries = {_checked_entry(schema, name) for name in ([names] if isinstance(names, str) else names)}
    if (count := len(without_search(entries))) > limits.INDEXED_FIELDS:
        raise SchemaError(f"at most {limits.INDEXED_FIELDS:,} fields can be indexed, not {count:,}")
    return _in_order(schema, entries)


def can_search(field: Field) -> bool:
    """Return whether a field has words: whether it is a string or a flat list of them."""
    return field.type == "string" and can_index(field)


def searchable_field(schema: Schema, name: str) -> Field:
    """Return a field that has words, or raise SchemaError."""
    _refuse_to_search_path(schema, name)
    if not can_search(field := schema[name]):
        raise SchemaError(
            f"field {name!r} of type {field} cannot be searched; strings and lists of strings can", field=name
        )
    return field


def _refuse_to_search_path(schema: Schema, name: str) -> None:
    if path_named(schema, name):
        raise SchemaError(f"the path {name!r} cannot be searched; add its text as a field of its own", field=name)


def with_search(schema: Schema, index: Index, names: str | Iterable[str] | None) -> Index:
    """Return an index in which just the fields in a user's `search` argument are searchable. None changes nothing."""
    if names is None:
        return index
    if not isinstance(names, Iterable):
        raise ArgumentTypeError(f"search must be a list of field names, not {reprlib.repr(names)}")
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        _refuse_to_search_path(schema, name)
    return choose_index(schema, [*without_search(index), *(Searchable(field.name) for field in schema.pick(names))])


def searchable_in(index: Iterable[IndexEntry]) -> list[str]:
    """Return the names of the fields that an index's entries make searchable."""
    return [entry.field for entry in index if isinstance(entry, Searchable)]


def without_search(index: Iterable[IndexEntry]) -> tuple[str | KeyPath, ...]:
    """Return those of an index's entries that a `.db` file holds."""
    return tuple(entry for entry in index if not isinstance(entry, Searchable))


def _checked_entry(schema: Schema, name: IndexEntry) -> IndexEntry:
    if isinstance(name, Searchable):
        return Searchable(searchable_field(schema, name.field).name)
    found = name if isinstance(name, KeyPath) else field_or_path(schema, name)
    if isinstance(found, KeyPath):
        if (field := schema[found.field]).type != "msgpack":
            raise SchemaError(f"field {field.name!r} is {field}, and only a msgpack field has paths", field=field.name)
        return found
    if not can_index(found):
        raise SchemaError(
            f"field {found.name!r} of type {found} cannot be indexed; real numbers, bool, string and bytes can, "
            f"and one-dimensional lists of them{path_advice(schema, found)}",
            field=found.name,
        )
    return found.name


def path_advice(schema: Schema, field: Field) -> str:
    """Return the end of a message about a field that cannot be indexed, which for `msgpack` points to its paths."""
    example = KeyPath(field.name, ("key",)).spelling(schema)
    return f"; name a path into it, as in {example!r}" if field.type == "msgpack" else ""


def _in_order(schema: Schema, entries: Collection[IndexEntry]) -> Index:
    fields = sorted((entry for entry in entries if isinstance(entry, str)), key=schema.positions.__getitem__)
    paths = sorted(paths_in(entries), key=lambda path: (schema.positions[path.field], path.keys))
    return (*fields, *paths, *map(Searchable, sorted(searchable_in(entries), key=schema.positions.__getitem__)))


def paths_in(index: Iterable[IndexEntry]) -> list[KeyPath]:
    """Return the paths among an index's entries."""
    return [entry for entry in index if isinstance(entry, KeyPath)]


def renamed_index(index: Index, names: Mapping[str, str]) -> Index:
    """Return the entries for the fields in `names`, each field under the name that it has there."""
    fields = [names[entry] for entry in index if isinstance(entry, str) and entry in names]
    paths = [KeyPath(names[path.field], path.keys) for path in paths_in(index) if path.field in names]
    return (*fields, *paths, *(Searchable(names[name]) for name in searchable_in(index) if name in names))


def carried_index(schema: Schema, entries: Iterable[IndexEntry]) -> Index:
    """Return those of another dataset's entries that a schema can index too, as `choose_index` gives them."""

    def fits(entry: IndexEntry) -> bool:
        if isinstance(entry, KeyPath):
            return entry.field in schema.positions and schema[entry.field].type == "msgpack"
        if isinstance(entry, Searchable):
            return entry.field in schema.positions and can_search(schema[entry.field])
        return entry in schema.positions and can_index(schema[entry])

    return within_limit(_in_order(schema, set(filter(fits, entries))))


def within_limit(index: Index) -> Index:
    """Return an index without the last of its fields and paths, if it has too many."""
    return (*without_search(index)[: limits.INDEXED_FIELDS], *map(Searchable, searchable_in(index)))


def index_names(schema: Schema, index: Iterable[IndexEntry]) -> list[str]:
    """Return an index's fields and paths as a user writes them."""
    return [entry.spelling(schema) if isinstance(entry, KeyPath) else entry for entry in without_search(index)]


def stored_index(index: Index) -> dict[str, list[Any]]:
    """Return the keys `index`, `index_paths` and `search` of a manifest, a layout or a header, the last two if used."""
    fields = [entry for entry in index if isinstance(entry, str)]
    paths = [[path.field, *path.keys] for path in paths_in(index)]
    optional: dict[str, list[Any]] = {"index_paths": paths, "search": searchable_in(index)}
    return {"index": fields} | {key: listed for key, listed in optional.items() if listed}


def parse_index(schema: Schema, stored: Mapping[str, Any]) -> Index:
    """Return the entries in the keys that `stored_index` gives, or raise KeyError, TypeError or ValueError."""
    fields, paths = stored["index"], stored.get("index_paths", [])
    if type(fields) is not list or type(stored.get("search", [])) is not list:
        raise TypeError("index and search must be arrays")
    if type(paths) is not list or not all(map(_is_stored_path, paths)):
        raise TypeError("index_paths must be an array of arrays, each of a field's name and at least one key")
    names = [field.name for field in schema.pick(fields)]  # so that no name is taken for a path
    index = choose_index(schema, [*names, *(KeyPath(field, tuple(keys)) for field, *keys in paths)])
    return with_search(schema, index, stored.get("search"))


def _is_stored_path(stored: object) -> bool:
    if type(stored) is not list or len(stored) < 2 or any(type(part) is not str for part in stored):
        return False
    return not re.search("[\ud800-\udfff]", "".join(stored))


def large_integer(number: int) -> int | str:
    """Return a uint64 as an index holds it. Beyond SQLite's integers it is text, which sorts after every number."""
    return number if number < 1 << 63 else f"{number:020d}"


class LengthColumn(NamedTuple):
    """A column that holds one measure of a field's values, such as a list's length, an image's height or a duration.

    Attributes:
        name: The column's name in SQL.
        field: The field that it measures.
        measure: What it holds: "len", "len2", "len3" and so on, "height", "width", "seconds", "frames", "rate" or
            "channels", or else `NULL_MEASURE`.
    """

    name: str
    field: Field
    measure: str

    @property
    def value_type(self) -> type:
        """The Python type of the values: `float` for a duration or a frame rate, and else `int`."""
        return float if self.measure == "seconds" or (self.measure, self.field.type) == ("rate", "video") else int

    def values(self, extents: NDArray[np.int64]) -> NDArray[Any]:
        """Return the column's value for each row of a table of the extents that records' heads have for the field."""
        field, measure = self.field, self.measure
        if measure == NULL_MEASURE:
            return np.zeros(len(extents), np.int64)
        if field.is_numeric:
            return extents[:, int(measure.removeprefix("len") or 1) - 1].copy()
        named = dict(zip(extent_names(field), extents.T, strict=True))
        match field.type, measure:
            case "audio", "seconds":
                return _quotients(named["frames"], named["rate"])
            case "video", "seconds":
                return _quotients(named["microseconds"], 1e6)
            case "video", "rate":  # to three decimals, which hides that the duration was rounded: 30, 29.97, 23.976
                return np.asarray(np.rint(_quotients(named["frames"] * 1e9, named["microseconds"])) / 1000)
            case _, "len":
                return np.array(named.get("code points", named.get("items", named["size"])))
        return np.array(named[measure])


def _quotients(dividends: NDArray[Any], divisors: NDArray[Any] | float) -> NDArray[np.float64]:
    """Return each dividend over its divisor, or 0 where that is 0, as in the blank that an edit leaves for a value."""
    return np.asarray(np.divide(dividends, divisors, out=np.zeros(len(dividends)), where=divisors != 0))


class PathColumn(NamedTuple):
    """The cells of an indexed path: one for each row or, with `of_items`, one for each item of the lists at it."""

    field: Field
    keys: tuple[str, ...]
    of_items: bool = False

    @property
    def name(self) -> str:
        """A name to sort by, as fields and lengths have one."""
        return ".".join((self.field.name, *self.keys))


def is_name_for_path(name: str) -> bool:
    """Return whether a column, table or B-tree has a name like those for an indexed path."""
    return bool(re.fullmatch("(items_|by)?_[0-9]+_path(_[0-9a-f]*)+(_items)?", name))


class IndexLayout:
    """The tables, columns and B-trees that the index of a schema has, if `index` lists what is indexed.

    Only a shard's index `has_offsets`. For a side file or a patch, the index is half of all that is written, so it
    does without them, and has `_row` last, where SQLite's records need no byte for it.

    Attributes:
        columns: The column's name for each field of the schema, indexed or not, by the field's name.
        indexed: The indexed fields.
        singles: Those with one value for each row, which have a column in the table `records`.
        lists: Those with a list for each row, which have a table of items each.
        paths: The indexed paths, which have a column in `records` and a table of items each.
        lengths: The length columns of `records`.
    """

    def __init__(self, schema: Schema, index: Index, has_offsets: bool = True) -> None:
        self.schema, self.has_offsets = schema, has_offsets
        self.columns = _column_names(schema)
        self.indexed = [schema[entry] for entry in index if isinstance(entry, str)]
        self.paths = [PathColumn(schema[path.field], path.keys) for path in paths_in(index)]
        self.singles = [field for field in self.indexed if field.shape is None]
        self.lists = [field for field in self.indexed if field.shape is not None]
        self.lengths: list[LengthColumn] = []
        room = _MAX_COLUMNS - 2 - len(self.singles) - len(self.paths)  # beside `_row` and `_offset`
        for field in schema:
            own = self._length_columns(field)
            if len(self.lengths) + len(own) > room:
                break
            self.lengths += own

    def _length_columns(self, field: Field) -> list[LengthColumn]:
        """Return a field's length columns, of which a scalar has none."""
        if field.is_numeric:
            measures = tuple(f"len{axis + 1 if axis else ''}" for axis in range(len(extent_names(field))))
        else:
            measures = ("len",) if field.shape else _MEASURES_OF_FILES.get(field.type, ("len",))
        return [LengthColumn(f"_{measure}_{self.columns[field.name]}", field, measure) for measure in measures]

    def null_column(self, field: Field) -> LengthColumn:
        """Return the column of a field's `NULL_MEASURE`."""
        return LengthColumn(f"_len0_{self.columns[field.name]}", field, NULL_MEASURE)

    def path_column(self, path: PathColumn) -> str:
        """Return the name of a path's column. Its keys are in hexadecimal, as SQLite would ignore their case."""
        return f"_{self.schema.positions[path.field.name]}_path" + "".join(
            f"_{key.encode().hex()}" for key in path.keys
        )

    def items_table(self, listed: Field | PathColumn) -> str:
        """Return the name of the table that holds the items of an indexed list, or of the lists at a path."""
        return f"items_{self.columns[listed.name] if isinstance(listed, Field) else self.path_column(listed)}"

    def tables(self) -> dict[str, dict[str, type]]:
        """Return each table's columns by name, with the Python type that stands for the declared SQL type."""
        records: dict[str, type] = {"_row": int, "_offset": int} if self.has_offsets else {}
        records |= {self.columns[field.name]: declared_type(field) for field in self.singles}
        records |= {self.path_column(path): bytes for path in self.paths}
        records |= {column.name: column.value_type for column in self.lengths}
        records.setdefault("_row", int)
        items = {self.items_table(field): {"_row": int, "value": declared_type(field)} for field in self.lists}
        items |= {self.items_table(path): {"_row": int, "value": bytes} for path in self.paths}
        return {"shard": {"id": str, "rows": int}, "records": records, "nans": {"field": int, "_row": int}, **items}

    def trees(self) -> dict[str, tuple[str, str]]:
        """Return the table and column of each B-tree, by its name."""
        trees = {
            f"by_{self.schema.positions[field.name]}": ("records", self.columns[field.name])
            if field.shape is None
            else (self.items_table(field), "value")
            for field in self.indexed
        }
        for path in self.paths:
            column = self.path_column(path)
            trees |= {f"by{column}": ("records", column), f"by{column}_items": (self.items_table(path), "value")}
        return trees


def _column_names(schema: Schema) -> dict[str, str]:
    """Return each field's own name, or one with its position in front if that is reserved or differs only in case."""
    folded = [field.name.encode().lower() for field in schema]  # as bytes, since SQLite folds only ASCII
    counts, names = collections.Counter(folded), {}
    has_recordings = any(field.is_recording for field in schema)
    for position, (field, key) in enumerate(zip(schema, folded, strict=True)):
        is_reserved = _RESERVED.fullmatch(key) or (has_recordings and _RESERVED_BY_RECORDINGS.fullmatch(key))
        if counts[key] == 1 and not is_reserved:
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
