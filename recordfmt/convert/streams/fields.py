"""Find the fields that hold a program's table, and turn its batches into the columns that a writer takes."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa

from recordfmt.arguments import suggestion
from recordfmt.convert.formats.arrow.column_roles import ColumnRoles
from recordfmt.convert.formats.arrow.columns import ArrowColumn
from recordfmt.convert.formats.arrow.file_columns import FileColumn, member_of_files
from recordfmt.convert.formats.arrow.pandas_metadata import PandasMetadata
from recordfmt.convert.formats.arrow.required_types import value_changer
from recordfmt.convert.source import BadInput, BatchColumn, Columns, SourceOptions
from recordfmt.convert.streams.tables import ArrowTable, peeked, spooled, with_ranges
from recordfmt.errors import SchemaError
from recordfmt.export.arrow import from_arrow
from recordfmt.export.description import Description
from recordfmt.schema import Field, Schema
from recordfmt.schema.arrow_origins import with_origins
from recordfmt.schema.classes import classes_metadata

TABLE = Path("the table")  # what messages call it, in place of a file
_UNREADABLE = (pa.ArrowException, KeyError, ValueError)  # what pyarrow raises for a value that Python cannot hold
Decoder = Callable[[Any], Any]  # from a value as Arrow has it to the one to store; it may raise `BadInput`


class TableFields(ABC):
    """A table as the fields of a dataset.

    Args:
        table: The table.
        own_fields: The fields that hold its columns by default.
        required: The types that some or all fields must have instead. If it has all, it gives their order too.

    Attributes:
        schema: The fields.
        metadata: The dataset's metadata, such as class names.
        index: The fields to index, or None for the default ones.
        rows: The number of rows, if that is known.
        rows_seen: The number of rows that `batches` has yielded or passed over so far.
    """

    metadata: dict[str, Any]
    index: list[str] | None = None

    def __init__(self, table: ArrowTable, own_fields: Mapping[str, Field], required: Mapping[str, str]) -> None:
        for name in required:
            if name not in own_fields:
                raise SchemaError(f"the table has no column {name!r}; {suggestion(name, own_fields)}", field=name)
        names = required if required.keys() == own_fields.keys() else own_fields
        self.schema = Schema.parse({name: required.get(name, str(own_fields[name])) for name in names})
        self._table, self._own_fields, self.rows, self.rows_seen = table, own_fields, table.rows, 0

    def batches(self, first_row: int) -> Iterator[Columns]:
        """Yield the rows from this one on, as a column for each field."""
        for batch in self._table.batches():
            step = self._rows_at_once(batch)
            for start in range(max(first_row - self.rows_seen, 0), batch.num_rows, step):
                yield self._columns(batch.slice(start, step), self.rows_seen + start)
            self.rows_seen += batch.num_rows

    def _rows_at_once(self, batch: pa.RecordBatch) -> int:
        return int(batch.num_rows)

    @abstractmethod
    def _columns(self, batch: pa.RecordBatch, first_row: int) -> Columns:
        """Return a batch as a column for each field."""


class ExportedFields(TableFields):
    """The fields of a table that recordfmt has exported, whose description gives the dataset that it was."""

    def __init__(self, table: ArrowTable, description: Description, required: Mapping[str, str]) -> None:
        super().__init__(table, {field.name: field for field in Schema.parse(description.schema)}, required)
        self.metadata, self.index, self._exported_schema = description.metadata, description.indexed, description.schema

    def _columns(self, batch: pa.RecordBatch, first_row: int) -> Columns:
        records = list(from_arrow(batch, self._exported_schema))
        return {name: [record[name] for record in records] for name in self._own_fields}


class ArrowFields(TableFields):
    """The fields of any other table. Unless every type is required, the table is read once here to find them.

    Only the values tell whether there are nulls, and which lists make arrays. So a table that can be read only once is
    copied to a temporary file, which `cleanup` deletes.
    """

    def __init__(self, table: ArrowTable, required: Mapping[str, str], cleanup: ExitStack) -> None:
        self._required = {name: Field.parse(name, spelling) for name, spelling in required.items()}
        self._roles = ColumnRoles(SourceOptions(required), [])
        self._roles.add_schema(TABLE, table.schema)
        self._files = {name: column for name, column in self._roles.file_columns().items() if self._is_split(column)}
        is_settled = required.keys() >= set(table.schema.names)
        if table.rows is None and not is_settled:
            table = spooled(table, cleanup)
        ranges = PandasMetadata(table.schema, lambda: table.rows).range_indexes
        table = with_ranges(table, {name: one for name, one in ranges.items() if name in required or not is_settled})

        self._arrow_columns: dict[str, ArrowColumn] = {}  # by field
        for column in table.schema:
            for name, empty in self._field_columns(column.name, pa.nulls(0, column.type)).items():
                self._arrow_columns[name] = ArrowColumn(name)
                self._arrow_columns[name].add_type(empty.type, TABLE)
        table, sample = peeked(table) if is_settled else (table, table.batches())
        own_fields = self._fields(sum(map(self._add_values, sample)))
        super().__init__(table, own_fields, required)
        origins = self._roles.origins.entries(own_fields, required, self._files, self._json_columns())
        self.metadata = with_origins(classes_metadata(list(self.schema), self._roles.classes, {}), origins)

    def _is_split(self, column: FileColumn) -> bool:
        """Return whether a column of files gives a field of their bytes, and is not stored whole with their paths."""
        required = self._required.get(column.name)
        return column.path_name is not None and (required is None or required.type != "msgpack")

    def _keeps_paths(self, field: Field) -> bool:
        """Return whether the paths of this field's files, if they have any, get a field without being asked for."""
        return True

    def _json_columns(self) -> list[str]:
        """Return the columns whose JSON is parsed."""
        return []

    def _decoder(self, name: str) -> Decoder | None:
        """Return what each value of a column goes through, if anything."""
        return _refuse_lone_paths if name in self._files else None

    def _field_columns(self, name: str, column: pa.Array) -> dict[str, pa.Array]:
        return self._files[name].field_columns(column) if name in self._files else {name: column}

    def _add_values(self, batch: pa.RecordBatch) -> int:
        """Take a batch into account, and return its number of rows."""
        for column, values in zip(batch.schema.names, batch.columns, strict=True):
            self._roles.origins.add_values(column, values)
            for name, own in self._field_columns(column, values).items():
                self._arrow_columns[name].add_values(own)
        return int(batch.num_rows)

    def _fields(self, rows: int) -> dict[str, Field]:
        """Return the fields that hold the columns, given the number of rows that were taken into account."""
        fields = {name: column.field(rows) for name, column in self._arrow_columns.items()}
        for name, column in self._files.items():
            if name in self._roles.images and fields[name].type == "bytes":
                fields[name] = dataclasses.replace(fields[name], type="image")
            elif name in self._roles.recordings and fields[name].type == "bytes" and fields[name].shape is None:
                fields[name] = dataclasses.replace(fields[name], type=self._roles.recordings[name])
            assert column.path_name is not None
            has_paths = self._arrow_columns[column.path_name].has_values and self._keeps_paths(fields[name])
            if not has_paths and column.path_name not in self._required:
                del fields[column.path_name]
        return fields

    def _columns(self, batch: pa.RecordBatch, first_row: int) -> Columns:
        columns: dict[str, BatchColumn] = {}
        for name, array in zip(batch.schema.names, batch.columns, strict=True):
            try:
                columns |= self._columns_of(name, array, first_row)
            except SchemaError:
                raise
            except _UNREADABLE as error:
                raise self._unreadable(name, array, first_row, error) from None
        return columns

    def _unreadable(self, name: str, array: pa.Array, first_row: int, error: Exception) -> SchemaError:
        """Return the error for the first row that pyarrow cannot give as Python's values, by halving its batch."""
        while (middle := len(array) // 2) > 0:
            try:
                self._columns_of(name, array[:middle], first_row)
            except _UNREADABLE as earlier:
                array, error = array[:middle], earlier
            else:
                array, first_row = array[middle:], first_row + middle
        # For such a map inside a struct, pyarrow blames the names of the struct's members.
        is_map = "duplicate" in str(error) and "map<" in str(array.type)
        cause = "a map or a struct in it has a key twice, which a dict cannot hold" if is_map else error
        return SchemaError(f"row {first_row}: field {name!r} cannot be read: {cause}", row=first_row, field=name)

    def _columns_of(self, name: str, array: pa.Array, first_row: int) -> dict[str, BatchColumn]:
        """Return the field, or the two, that one column of a batch gives."""
        field, column = self.schema[name], self._arrow_columns[name]
        decoders = [one for one in (self._decoder(name), value_changer(self._own_fields[name], field)) if one]
        if name in self._files:
            files = _decoded(decoders[:1], array.to_pylist(), name, first_row)
            self._refuse_lost_paths(name, files, first_row)
            members = {name: "bytes", self._files[name].path_name: "path"}
            kept = {one: members[one] for one in self._own_fields if one in members}
            return {one: [member_of_files(value, member) for value in files] for one, member in kept.items()}
        if field.is_recording:
            decoders.append(_refuse_text)
        if decoders:
            return {name: _decoded(decoders, column.values(array, field), name, first_row)}
        return {name: column.column(array, field)}

    def _refuse_lost_paths(self, name: str, files: list[Any], first_row: int) -> None:
        """Raise `SchemaError` if these files have paths, and the first batch, which settled the fields, had none."""
        path_name = self._files[name].path_name
        if path_name in self._own_fields or not self._keeps_paths(self._own_fields[name]):
            return
        for row, value in enumerate(files, first_row):
            if any(file and file["path"] is not None for file in (value if isinstance(value, list) else [value])):
                raise SchemaError(
                    f"row {row}: field {name!r} has a path, for which there is no field {path_name!r}; add that to the "
                    "schema, or pass none",
                    row=row,
                    field=name,
                )


def _decoded(decoders: Sequence[Decoder], values: list[Any], name: str, first_row: int) -> list[Any]:
    """Return a field's values after each decoder in turn, or raise the error of the first row at which one fails."""
    changed: list[Any] = []
    for row, value in enumerate(values, first_row):
        try:
            for decode in decoders:
                value = decode(value)
        except BadInput as error:
            cause = str(error).removeprefix(f"field {name!r}: ")
            raise SchemaError(f"row {row}: field {name!r}: {cause}", row=row, field=name) from None
        changed.append(value)
    return changed


def _refuse_lone_paths(value: Any) -> Any:
    """Return a file, or a list of them, if each has its bytes. A table does not get to name files that are read."""
    for file in value if isinstance(value, list) else [value]:
        if file is not None and file["bytes"] is None and file["path"] is not None:
            raise BadInput(
                f"it has the path {file['path']!r} in place of its file; the type 'msgpack' keeps the paths, and the "
                "files are read from a `datasets.Dataset` or by `recordfmt convert`"
            )
    return value


def _refuse_text(value: object) -> object:
    """Return a value for an `audio` or `video` field unless it is text, which a writer would open as a path."""
    if isinstance(value, str):
        raise BadInput(
            f"it has the text {value!r:.80} in place of a file; to read the files that a table names, pass its rows as "
            "dicts, or use `recordfmt convert --files`"
        )
    return value
