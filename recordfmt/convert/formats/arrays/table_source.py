"""Read the tables that `layout/arrays` has planned, for any format of named arrays."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.unifying import unified
from recordfmt.convert.formats.arrays.side_values import settle_side_values
from recordfmt.convert.formats.arrays.values import MOST_EMPTY_ROWS, Leaf, column, leaves
from recordfmt.convert.layout.arrays.arranging import arrange_arrays
from recordfmt.convert.layout.arrays.names import names_classes, names_labels
from recordfmt.convert.layout.arrays.plan import Array, Names, OpenFiles, Table
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import BadInput, Batch, Columns, Item, Part, Record, Source, SourceOptions
from recordfmt.schema import Field, Schema

CHUNK_BYTES = 1 << 20
_MIN_ROW_BYTES = 64  # a row counts as at least this much of a chunk, for the Python objects made of it
_OBJECT_BYTES = 16 << 10  # what an item of variable length counts as


class _Feed(NamedTuple):
    """One field's values in some rows: a leaf of a chunk of an array."""

    field: Field
    chunk: NDArray[Any]
    path: Names
    is_text: bool

    def values(self, rows: slice) -> NDArray[Any] | list[Any]:
        return column(self.chunk[rows], self.path, self.field, self.is_text)


class _Rows(NamedTuple):
    """Some consecutive rows of a table, which have been read but not turned into values.

    Attributes:
        place: The table's place, for messages.
        first: The number of the first of the rows in the table, or None if the table is a sample.
        size: The number of rows.
        feeds: The fields that come from arrays.
        constants: The value of each other field.
    """

    place: str
    first: int | None
    size: int
    feeds: list[_Feed]
    constants: Mapping[str, object]

    def place_of(self, row: int) -> str:
        return self.place if self.first is None else f"{self.place}, row {self.first + row}"

    def batch(self) -> Batch:
        return Batch(self.place_of(0), self.size, self._columns, self.items)

    def items(self) -> Iterator[Item]:
        try:
            columns = [feed.values(slice(None)) for feed in self.feeds]
        except BadInput:  # some row is bad, and only loading each tells which
            for row in range(self.size):
                yield Item(self.place_of(row), partial(self._record, row))
            return
        names = [feed.field.name for feed in self.feeds]
        for row in range(self.size):
            record = {name: values[row] for name, values in zip(names, columns, strict=True)}
            yield Item.ready(self.place_of(row), {**self.constants, **record})

    def _columns(self) -> Columns:
        constants = {name: [value] * self.size for name, value in self.constants.items()}
        return {**constants, **{feed.field.name: feed.values(slice(None)) for feed in self.feeds}}

    def _record(self, row: int) -> Record:
        return {**self.constants, **{feed.field.name: feed.values(slice(row, row + 1))[0] for feed in self.feeds}}


class TableSource(Source):
    """Named arrays as rows. A subclass finds the arrays in its files, and passes them to this constructor."""

    takes_arrays = True

    def __init__(self, layout: Layout, options: SourceOptions, arrays_by_file: dict[Path, list[Array]]) -> None:
        plan = arrange_arrays(layout, arrays_by_file, options)
        self.metadata = settle_side_values(plan)
        self.notes, self.warnings, self.dropped = plan.notes, plan.warnings, plan.dropped
        self._tables: dict[Part, list[Table]] = defaultdict(list)
        for table in plan.tables:
            _refuse_endless(table)
            self._tables[table.part].append(table)
        self.parts = list(self._tables)
        self.total = sum(table.rows for table in plan.tables)
        # Only then do the parts of a structured array need no prefix to tell them from other fields.
        self._has_one_array = len({name for table in plan.tables for name in table.columns or table.repeated}) == 1

        classes: dict[str, list[str]] = {}
        schema = self._array_types(plan.tables, options, plan.notes, classes)
        class_names = sorted({table.class_name for table in plan.tables if table.class_name})
        self._labels = {name: label for label, name in enumerate(class_names)}
        self._label_field = _free_name("label", schema)
        self._origin_fields = {unit: _free_name(unit, schema) for table in plan.tables for unit in table.origins}
        if self._labels:
            schema[self._label_field] = "int64" if all(table.class_name for table in plan.tables) else "int64?"
            classes[self._label_field] = class_names
        elif listed := _listed_classes(self.metadata, schema):
            classes = listed | classes
        for unit, name in self._origin_fields.items():
            schema[name] = "string" if all(unit in table.origins for table in plan.tables) else "string?"
        self.schema = options.override(schema)
        self.classes = classes
        self.index = list(self._origin_fields.values())
        self._fields = {field.name: field for field in Schema.parse(self.schema)}

    def read(self, part: Part) -> Iterator[Item]:
        for rows in self._read_part(part):
            yield from rows.items()

    def read_batches(self, part: Part) -> Iterator[Item | Batch]:
        for rows in self._read_part(part):
            yield from rows.items() if rows.size == 1 else [rows.batch()]

    def arrays(self) -> Iterator[Array]:
        """Yield the arrays that make fields."""
        return (array for tables in self._tables.values() for table in tables for array in table.arrays.values())

    def _leaves(self, table: Table) -> Iterator[tuple[str, str, Array, Leaf]]:
        """Yield each of a table's fields, with the name of its array, that array and the leaf of its dtype."""
        for name, array in table.arrays.items():
            is_column = name in table.columns
            for leaf in leaves(array.dtype, array.shape[1:] if is_column else array.shape):
                is_alone = self._has_one_array and (is_column or not table.columns)
                yield ".".join(leaf.path if leaf.path and is_alone else (name, *leaf.path)), name, array, leaf

    def _array_types(
        self, tables: list[Table], options: SourceOptions, notes: list[str], classes: dict[str, list[str]]
    ) -> dict[str, str]:
        """Return the type of each field that comes from arrays. Add to the notes, and to the classes from enums."""
        found: dict[str, dict[Field, str]] = defaultdict(dict)  # each type of a field, with its first place
        counts: dict[str, int] = defaultdict(int)
        enums: dict[str, dict[str, int]] = {}
        for table in tables:
            seen = set()
            for name, _, array, leaf in self._leaves(table):
                if name in seen:
                    raise BadInput(f"{array.place}: there is a field {name!r} already")
                seen.add(name)
                found[name].setdefault(leaf.field(name, leaf.path in array.text_parts), array.place)
                counts[name] += 1
                if leaf.enum and enums.setdefault(name, leaf.enum) != leaf.enum:
                    raise BadInput(f"{array.place}: its enumeration differs from that of other files; convert it apart")
        schema = {}
        for name, places in found.items():
            field = unified(places)
            if name in options.types or name in options.drop:
                field = field or Field(name, "msgpack")
            elif field is None:
                types = ", but ".join(f"{one} in {place}" for one, place in list(places.items())[:3])
                advice = f"--schema {name}=TYPE gives it one type, and msgpack holds any"
                raise BadInput(f"field {name!r} is {types}; {advice}")
            elif len(places) > 1:
                notes.append(f"field {name!r} is {field}, which holds {short_list(list(map(str, places)))}")
            schema[name] = str(replace(field, nullable=counts[name] < len(tables)))
        if partial_fields := [repr(name) for name in found if counts[name] < len(tables)]:
            notes.append(f"these fields are None where a split or a file lacks them: {short_list(partial_fields)}")
        for name, enum in enums.items():
            if sorted(enum.values()) == list(range(len(enum))):
                classes[name] = sorted(enum, key=enum.__getitem__)
            else:
                self.metadata = {**self.metadata, f"{name}.enum": {key: int(value) for key, value in enum.items()}}
        return schema

    def _read_part(self, part: Part) -> Iterator[_Rows]:
        with OpenFiles() as files:
            for table in self._tables[part]:
                yield from self._read_table(table, files)

    def _read_table(self, table: Table, files: OpenFiles) -> Iterator[_Rows]:
        fields = [(self._fields[name], own, leaf.path, array) for name, own, array, leaf in self._leaves(table)]
        constants: dict[str, object] = dict.fromkeys(self._fields.keys() - {field.name for field, *_ in fields})
        constants |= {self._origin_fields[unit]: origin for unit, origin in table.origins.items()}
        if table.class_name:
            constants[self._label_field] = self._labels[table.class_name]
        row_bytes = sum(_row_bytes(array) for array in table.columns.values())
        chunk_rows = max(1, CHUNK_BYTES // max(row_bytes, _MIN_ROW_BYTES))
        wholes = {name: array.whole(files) for name, array in table.repeated.items()}
        streams = {}
        for name, array in table.columns.items():
            start = table.first_rows.get(name, 0)
            streams[name] = array.chunks(files, start, start + table.rows, chunk_rows)
        place = _place_of_rows(table)
        for first in range(0, table.rows, chunk_rows):
            size = min(chunk_rows, table.rows - first)
            chunks = {name: np.broadcast_to(whole, (size, *whole.shape)) for name, whole in wholes.items()}
            chunks |= {name: next(stream) for name, stream in streams.items()}
            feeds = [_Feed(field, chunks[own], path, path in array.text_parts) for field, own, path, array in fields]
            yield _Rows(place, first if table.columns else None, size, feeds, constants)


def _row_bytes(array: Array) -> int:
    return math.prod(array.shape[1:]) * (array.dtype.itemsize + (_OBJECT_BYTES if array.dtype.hasobject else 0))


def _place_of_rows(table: Table) -> str:
    """Return the files of a table's columns if there are several, or else the table's own place."""
    files = list(dict.fromkeys(str(array.path) for array in table.columns.values()))
    is_loose = any(not array.names for array in table.columns.values())
    return " and ".join(files) if is_loose or len(files) > 1 else table.place


def _refuse_endless(table: Table) -> None:
    """Refuse a table that a few bytes declare to have any number of rows."""
    if table.rows > MOST_EMPTY_ROWS and not any(map(_row_bytes, table.columns.values())):
        array = next(iter(table.columns.values()))
        raise BadInput(f"{array.place}: its {table.rows:,} rows hold nothing, as its shape is {list(array.shape)}")


def _free_name(name: str, schema: Mapping[str, str]) -> str:
    while name in schema:
        name = f"source_{name}"
    return name


def _listed_classes(metadata: Mapping[str, Any], schema: Mapping[str, str]) -> dict[str, list[str]]:
    """Return the class names of the one field of labels, if one side value lists them."""
    lists = [
        value
        for name, value in metadata.items()
        if names_classes(name) and isinstance(value, list) and all(isinstance(item, str) for item in value)
    ]
    labels = [field.name for field in Schema.parse(schema) if field.is_integer and names_labels(field.name)]
    return {labels[0]: lists[0]} if len(lists) == len(labels) == 1 else {}
