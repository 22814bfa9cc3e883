"""Join a table's rows to the files that they name."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from recordfmt.arguments import suggestion
from recordfmt.convert.attaching.fields import ColumnProfile, FileField, file_fields, is_picture
from recordfmt.convert.attaching.file_index import ListedSet
from recordfmt.convert.attaching.finding import FileSearch, PathFinder
from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.common.listed_files import names_in_cell
from recordfmt.convert.common.notes import Tally
from recordfmt.convert.common.recordings import file_value
from recordfmt.convert.common.suffixes import medium_of
from recordfmt.convert.source import BadInput, Item, Part, Record, Source, SourceOptions
from recordfmt.errors import SchemaError
from recordfmt.export.folder import FILE_TYPES
from recordfmt.schema import Field

_SAMPLED_CELLS = 100
_SAMPLED_ROWS = 5000


class Row(NamedTuple):
    """A row of a table, with the files that it names.

    Attributes:
        place: Its file and line, for messages.
        cells: Its record, which is empty if the table's reader found it bad.
        files: For each column whose files were found, those files, or None for an empty cell.
        problems: Why it is a bad row, by the column at fault, or under None if the table's reader said so.
    """

    place: str
    cells: Record
    files: dict[str, list[Path] | None]
    problems: dict[str | None, str]

    def all_files(self) -> list[Path]:
        return [file for files in self.files.values() for file in files or ()]


def table_options(options: SourceOptions, columns: Collection[str]) -> SourceOptions:
    """Return the options for the reader of a table, which must hand over these columns as paths and not as files."""
    types = {
        name: spelling
        for name, spelling in options.types.items()
        if name not in columns or Field.parse(name, spelling).type not in FILE_TYPES
    }
    return dataclasses.replace(options, types=types, drop=[name for name in options.drop if name not in columns])


def sample_names(
    table: Source, part: Part, columns: Collection[str], rows: int = _SAMPLED_ROWS
) -> dict[str, list[str]]:
    """Return the first texts that may name files in each of some columns, from at most so many rows."""
    names: dict[str, list[str]] = {column: [] for column in columns}
    unfilled = list(columns)
    for item in islice(table.read(part), rows):
        with suppress(BadInput):
            cells = item.load()
            for column in unfilled:
                names[column] += names_in_cell(cells.get(column))
        if not (unfilled := [column for column in unfilled if len(names[column]) < _SAMPLED_CELLS]):
            break
    return names


class Attachments:
    """The files that some columns of a table name. `survey` must run to its end before `fields` and `item` work.

    Attributes:
        fields: The field that each column's files go to.
        notes: Sentences about how the files were found.
        warnings: Sentences about files that several tables list.
    """

    def __init__(self, table: Source, columns: Sequence[str], search: FileSearch, chunked: Collection[str]) -> None:
        for column in columns:
            if column not in table.schema:
                raise SchemaError(f"--files: there is no column {column!r}; {suggestion(column, table.schema)}")
        self._table, self._chunked = table, chunked
        self._profiles = {column: ColumnProfile() for column in columns}
        self._finders = {
            part: {
                column: search.finder(part, column, names)
                for column, names in sample_names(table, part, columns).items()
            }
            for part in table.parts
        }
        self.fields: dict[str, FileField] = {}
        starts = {finder.stale_start: None for finders in self._finders.values() for finder in finders.values()}
        self.notes = [
            f"the paths start with {start}, which is not here, so that was taken off" for start in starts if start
        ]
        self.warnings: list[str] = []

    def survey(self, types: Mapping[str, str], listed: ListedSet) -> Iterator[tuple[Part, Row]]:
        """Yield every row and add its files to `listed`, and then settle the fields with these required types."""
        repeated = Tally("some files are listed by more than one table, so rows may be repeated or splits overlap")
        for number, part in enumerate(self._table.parts):
            for row in self.rows(part):
                self._profile(row)
                first_tables = [listed.add(file, number) for file in row.all_files()]
                if first_tables and number not in first_tables:
                    repeated.add(f"{row.all_files()[0].name} in {row.place}")
                yield part, row
        for column, profile in self._profiles.items():
            if profile.missing and not profile.media:
                raise BadInput(
                    f"no cell of the column {column!r} leads to one file ({profile.missing:,} tried); "
                    f"{profile.first_problem}. If the files are elsewhere, --files {column}=FOLDER says where"
                )
        self.fields = file_fields(self._profiles, self._table.schema, types)
        self.warnings += repeated.notes()

    def schema(self) -> dict[str, str]:
        """Return the fields of files, followed by the table's own."""
        own = {self.path_field(name): spelling for name, spelling in self._table.schema.items()}
        return {one.field.name: str(one.field) for one in self.fields.values()} | own

    def path_field(self, column: str) -> str:
        """Return the name under which any column of the table is kept."""
        return self.fields[column].path_field if column in self.fields else column

    def rows(self, part: Part) -> Iterator[Row]:
        """Yield the rows of one of the table's parts. Their files are found, but not read."""
        for item in self._table.read(part):
            try:
                row = Row(item.place, item.load(), {}, {})
            except BadInput as error:
                yield Row(item.place, {}, {}, {None: str(error)})
                continue
            for column, finder in self._finders[part].items():
                try:
                    row.files[column] = _find_files(finder, row.cells[column])
                except BadInput as error:
                    row.problems[column] = str(error)
            yield row

    def item(self, row: Row) -> Item:
        """Return the item that reads a row's files."""
        if row.problems:
            return Item.bad(row.place, next(iter(row.problems.values())))
        files = {self.fields[column].field.name: own for column, own in row.files.items() if own}
        return Item(row.place, partial(_load, self.fields, self._chunked, row), files)

    def _profile(self, row: Row) -> None:
        for column, profile in self._profiles.items():
            if column in row.problems:
                profile.missing += 1
                profile.first_problem = profile.first_problem or f"{row.place}: {row.problems[column]}"
            elif column in row.files:
                profile.has_lists |= isinstance(row.cells[column], list)
                profile.has_nones |= row.files[column] is None
                for file in row.files[column] or ():
                    profile.add(file)


def _find_files(finder: PathFinder, cell: object) -> list[Path] | None:
    if cell is None or (isinstance(cell, str) and not cell):
        return None
    items = cell if isinstance(cell, list) else [cell]
    names = names_in_cell(cell)
    if len(names) < len(items):
        raise BadInput(finder.files.why_missing(cell))
    return list(map(finder.find, names))


def _load(fields: Mapping[str, FileField], chunked: Collection[str], row: Row) -> Record:
    """Return a row's record with the content of its files."""
    record = dict(row.cells)
    for column, (field, path_field) in fields.items():
        record[path_field] = record.pop(column)
        files = row.files[column]
        contents = None if files is None else [_read(file, field, chunked) for file in files]
        is_single = field.shape is None and contents is not None and len(contents) == 1
        record[field.name] = contents[0] if contents and is_single else contents
    return record


def _read(file: Path, field: Field, chunked: Collection[str]) -> bytes | Path:
    with reading(file):
        data = file_value(file, field, chunked)
    if field.type == "image" and isinstance(data, bytes) and medium_of(file) != "image" and not is_picture(data):
        as_bytes = dataclasses.replace(field, type="bytes")
        raise BadInput(f"{file} is not a picture; --schema '{field.name}={as_bytes}' stores files of any kind")
    return data
