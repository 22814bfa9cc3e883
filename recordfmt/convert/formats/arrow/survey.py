"""Find the fields that hold the columns of some tables, by reading them once, and then make records of their rows."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from recordfmt.convert.attaching.file_index import ListedSet
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.formats.arrow.columns import ArrowColumn
from recordfmt.convert.formats.arrow.file_columns import FileColumn, NamedFiles
from recordfmt.convert.formats.arrow.origins import OriginNotes
from recordfmt.convert.formats.arrow.pandas_metadata import PandasMetadata
from recordfmt.convert.formats.arrow.table_file import TableFile
from recordfmt.convert.layout.hugging_face.card import CARD
from recordfmt.convert.source import BadInput, SourceOptions
from recordfmt.schema import Field

RecordChange = Callable[[dict[str, Any]], None]


class Survey:
    """What is known of the columns of all the files.

    Call `add_types` for each file, then `add_rows` for each, and then `fields`. After that, `records` reads a file.

    Args:
        options: What the user has said.
        roots: The files and folders that the user has named.
        file_columns: The columns that hold files.
        origins: What notes the columns' own types.

    Attributes:
        rows: The number of rows in the files, with the deleted ones.
        stored_by_path: The files that fields store, of which the tables have only the paths.
        dropped: The names in `options.drop` that are no fields for that reason.
    """

    def __init__(
        self,
        options: SourceOptions,
        roots: Sequence[Path],
        file_columns: Mapping[str, FileColumn],
        origins: OriginNotes,
    ) -> None:
        self._origins = origins
        self.rows = 0
        self.stored_by_path = ListedSet()
        self.dropped: set[str] = set()
        self._options, self._roots, self._file_columns = options, set(roots), file_columns
        self._columns: dict[str, ArrowColumn] = {}  # by field
        self._periods: dict[str, str] = {}
        self._met_far_date = False

    def add_types(self, file: Path, table: TableFile) -> None:
        """Take in the types of one file's columns, and refuse those that fit no field with the other files' types."""
        pandas = PandasMetadata(table.schema, table.count_rows)
        self._periods |= pandas.periods
        types = dict(zip(table.schema.names, table.schema.types, strict=True))
        for column, own_type in (types | dict.fromkeys(pandas.range_indexes, pa.int64())).items():
            for name, empty in self._field_columns(column, pa.nulls(0, own_type)).items():
                if name in self._options.drop:
                    self.dropped.add(name)
                    continue
                known = self._columns.setdefault(name, ArrowColumn(name))
                known.add_type(empty.type, file)
                if known.conflict and name not in self._options.types:
                    raise BadInput(
                        f"{known.conflict}; --schema settles it: {name}=msgpack keeps each value as it is, and "
                        f"{name}=string makes text of numbers"
                    )

    def add_rows(self, file: Path, table: TableFile) -> None:
        """Take in one file's values, as only they tell whether there are nulls, and which lists make arrays."""
        named_files = self._named_files(file)
        for rows, columns in _column_batches(table):
            self.rows += rows
            for column, values in columns.items():
                self._origins.add_values(column, values)
                if column in named_files:
                    by_path = self._file_columns[column].add_values(values, file, named_files[column])
                    for stored in by_path if column in self._columns else ():
                        self.stored_by_path.add(stored, 0)
                for name, own in self._field_columns(column, values).items():
                    if name in self._columns:
                        self._columns[name].add_values(own)
        self._met_far_date |= table.met_far_date

    def fields(self, images: set[str]) -> dict[str, Field]:
        """Return the field of each column, given the names of those that hold images."""
        fields = {name: column.field(self.rows) for name, column in self._columns.items()}
        for name, column in self._file_columns.items():
            if name not in fields:
                continue
            if column.refusal:
                raise BadInput(column.refusal)
            if name in images and fields[name].type == "bytes":
                fields[name] = dataclasses.replace(fields[name], type="image")
            is_list = fields[name].shape is not None or fields[name].type == "msgpack"
            if column.path_name and is_list and not column.has_paths and column.path_name not in self._options.types:
                fields.pop(column.path_name, None)
        return fields

    def notes(self) -> list[str]:
        """Return a note on the columns that no field type matches, unless the user has given them a type."""
        changes = {name: column.type_change for name, column in self._columns.items() if column.type_change}
        changes |= {name: f"{dtype} as a count from 1970" for name, dtype in self._periods.items()}
        asked = {*self._options.types, *self.dropped}
        unasked = [f"{name!r} ({change})" for name, change in changes.items() if name not in asked]
        return [f"kept in full, under other types: {short_list(unasked)}"] if unasked else []

    def warnings(self) -> list[str]:
        """Return a warning for each column of times that cannot be meant as they are stored."""
        return [
            f"field {name!r} has times such as {column.far_time}, which are kept as the file has them; it may give "
            "them the wrong unit, or mean infinity"
            for name, column in self._columns.items()
            if column.far_time
        ]

    @property
    def differs_from_release_1(self) -> bool:
        """Whether some value is another than release 1 gave for it."""
        has_mended_times = any(column.far_time or column.rescales_durations for column in self._columns.values())
        return self._met_far_date or has_mended_times or any(one.has_only_path for one in self._file_columns.values())

    def records(self, table: TableFile, fields: Mapping[str, Field]) -> Iterator[dict[str, Any]]:
        """Yield a file's records, with None for each column that it lacks. They need `file_changes` yet."""
        absent = dict.fromkeys([*fields, *self._file_columns])
        for rows, columns in _column_batches(table):
            values = {name: self._values(name, own, fields) for name, own in columns.items() if name in absent}
            for row in zip(*values.values(), strict=True) if values else [()] * rows:
                yield absent | dict(zip(values, row, strict=True))

    def file_changes(self, file: Path, fields: Mapping[str, Field]) -> list[RecordChange]:
        """Return the functions that finish the columns of files in one file's records."""
        named_files = self._named_files(file)
        return [partial(column.finish, set(fields), named_files[name]) for name, column in self._file_columns.items()]

    def _values(self, name: str, column: pa.Array, fields: Mapping[str, Field]) -> list[Any]:
        if name in self._columns:
            return self._columns[name].values(column, fields[name])
        files: list[Any] = column.to_pylist()  # which are dropped, and of which only the paths are wanted
        return files

    def _field_columns(self, name: str, column: pa.Array) -> dict[str, pa.Array]:
        return self._file_columns[name].field_columns(column) if name in self._file_columns else {name: column}

    def _named_files(self, file: Path) -> dict[str, NamedFiles]:
        """Return what finds the files of each column, from the table's folder, its repository's and the source's."""
        depth = max((depth for depth, folder in enumerate(file.parents) if folder in self._roots), default=0)
        repositories = [folder for folder in file.parents[:depth] if (folder / CARD).exists()]
        folders = [file.parent, *repositories, file.parents[depth]]
        return {name: NamedFiles(name, folders, self._options.files.get(name)) for name in self._file_columns}


def _column_batches(table: TableFile) -> Iterator[tuple[int, dict[str, pa.Array]]]:
    """Yield the number of rows in each batch, and its columns, among which are pandas's named range indexes."""
    indexes, start = PandasMetadata(table.schema, table.count_rows).range_indexes, 0
    for batch in table.batches():
        end = start + batch.num_rows
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        yield batch.num_rows, columns | {name: pa.array(one[start:end], pa.int64()) for name, one in indexes.items()}
        start = end
