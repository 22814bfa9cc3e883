"""Open the table of a join, and settle which of its columns is the key and which go to which fields."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from recordfmt.arguments import suggestion
from recordfmt.convert.kinds import open_source
from recordfmt.convert.layout.options import LayoutOptions
from recordfmt.convert.locations import check_rereadable, local_path
from recordfmt.convert.shaping import ShapedSource, Shaping
from recordfmt.convert.source import BadInput, Item, SourceOptions, TextOptions
from recordfmt.dataset.opening import open as open_dataset
from recordfmt.errors import ArgumentError, NotFoundError, SchemaError
from recordfmt.format.manifest import MANIFEST
from recordfmt.schema import Field, Schema
from recordfmt.storage import Location, RemoteFolder, folder_at
from recordfmt.table.catalog import ROW_ID

_KEY_TYPE = "string?"  # so that a reader of text hands each key over as it is written
_KEY_ADVICE = "; --table-key names the column of keys"
# The notes on rows that a conversion keeps and a join does not, and on an option that only a conversion has.
_NOTES_FOR_CONVERSIONS = ("are kept, as all None", "is kept as a record", "which were not stored; --files")


@dataclass(frozen=True)
class JoinOptions:
    """What the user has said about a join. A column's name may be given in another letter case than the table has.

    Attributes:
        key: The stored field to join on, or "_row_id".
        table_key: The table's column of keys, if it has another name.
        columns: The columns to take. By default, all but the key.
        renamed: The field's name for each column that is not to keep its own.
        types: The types of some or all new fields.
        skip_unmatched: Whether to leave out the table's rows whose key is missing, or is no row's.
        kind: The table's format, if it is not to be recognised.
        text: How a text file is written.
    """

    key: str
    table_key: str | None = None
    columns: Sequence[str] = ()
    renamed: Mapping[str, str] = dataclasses.field(default_factory=dict)
    types: Mapping[str, object] = dataclasses.field(default_factory=dict)
    skip_unmatched: bool = False
    kind: str | None = None
    text: TextOptions = dataclasses.field(default_factory=TextOptions)


class _DatasetRows:
    """Another dataset, with as much of a `Source` as a join uses. It has the column `_row_id` too."""

    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()

    def __init__(self, location: Location) -> None:
        self._name, self._dataset = str(location), open_dataset(location, images="bytes", mmap=False)
        self.schema = {ROW_ID.name: str(ROW_ID), **(self._dataset.schema or {})}
        self.total = len(self._dataset)

    def select(self, columns: Collection[str]) -> None:
        """Read only these columns from now on."""
        self._dataset = self._dataset.select(columns)

    def items(self) -> Iterator[Item]:
        return (Item.ready(f"{self._name}, row {row}", record) for row, record in enumerate(self._dataset))


class OpenTable(NamedTuple):
    """A table that is ready to be read.

    Attributes:
        rows: Its reader.
        key: Its column of keys.
        fields: The field that each column goes to, by the column's name.
        inferred: The names of the fields whose types come from the table.
    """

    rows: ShapedSource | _DatasetRows
    key: Field
    fields: dict[str, Field]
    inferred: set[str]

    def notes(self) -> list[str]:
        """Return the reader's sentences for the user."""
        notes = [*self.rows.notes, *self.rows.warnings]
        return [note for note in notes if not any(part in note for part in _NOTES_FOR_CONVERSIONS)]


def open_table(location: Location, stored: Schema, options: JoinOptions, adds_fields: bool) -> OpenTable:
    """Open a table whose columns are to become new fields of a dataset, or else to update its `stored` fields."""
    declared = Schema.parse(options.types).spelling() if options.types else {}
    field_types = declared if adds_fields else stored.spelling()
    wanted_key = options.table_key or options.key

    def column_types(key: str, names: Mapping[str, str]) -> dict[str, str]:
        return {column: field_types[name] for column, name in names.items() if name in field_types} | {key: _KEY_TYPE}

    # A reader takes the types before it knows the columns, so at first they go by the user's spelling of the names.
    expected = options.columns or [*field_types, *options.renamed]
    guessed = column_types(wanted_key, {column: options.renamed.get(column, column) for column in expected})
    rows = _open_rows(location, options, guessed)
    key = _find_column(location, rows, wanted_key, _KEY_ADVICE)
    names = _field_names(location, rows, key, options)
    names = {column: _find_name(name, field_types) or name for column, name in names.items()}
    _check_field_names(location, names, stored, options, adds_fields)
    types = column_types(key, names)
    if isinstance(rows, _DatasetRows):
        rows.select([key, *names])
    elif any(types.get(column) != guessed.get(column) for column in rows.schema):
        rows = _open_rows(location, options, types)
    fields = {column: Field.parse(name, field_types.get(name, rows.schema[column])) for column, name in names.items()}
    return OpenTable(rows, Field.parse(key, rows.schema[key]), fields, set(names.values()) - field_types.keys())


def open_keys(location: Location, options: JoinOptions) -> OpenTable:
    """Open a table of which only the keys are wanted."""
    wanted_key = options.table_key or options.key
    rows = _open_rows(location, options, {wanted_key: _KEY_TYPE})
    key = _find_column(location, rows, wanted_key, _KEY_ADVICE)
    if isinstance(rows, _DatasetRows):
        rows.select([key])
    elif key != wanted_key:
        rows = _open_rows(location, options, {key: _KEY_TYPE})
    return OpenTable(rows, Field.parse(key, rows.schema[key]), {}, set())


def _open_rows(location: Location, options: JoinOptions, types: Mapping[str, str]) -> ShapedSource | _DatasetRows:
    """Open a dataset, or else the local files of a table, with the types of some columns."""
    folder = folder_at(location)
    if folder.name.endswith(".rec") or folder.name == MANIFEST or folder.has(MANIFEST):
        if options.kind is not None or options.text != TextOptions():
            raise ArgumentError(f"--from and the options for CSV do not apply to {location}, which is a dataset")
        return _DatasetRows(location)
    if isinstance(folder, RemoteFolder):
        raise NotFoundError(f"there is no dataset at {folder}; a table in any other format must be a local file")
    path = local_path(str(location))
    check_rereadable(path, "table")
    # A join goes by keys, so the splits of its table's files do not matter.
    reading = SourceOptions(types, text=options.text)
    return open_source([path], options.kind, reading, LayoutOptions(finds_splits=False), Shaping())


def _find_name(name: str, known: Collection[str]) -> str | None:
    """Return the name if it is known, or else the only known one that differs from it just in letter case."""
    if name in known:
        return name
    alike = [other for other in known if other.casefold() == name.casefold()]
    return alike[0] if len(alike) == 1 else None


def _find_column(location: Location, rows: ShapedSource | _DatasetRows, name: str, advice: str = "") -> str:
    """Return the table's spelling of a column's name, or raise an error that says what the table has."""
    if (column := _find_name(name, rows.schema)) is None:
        raise BadInput(f"{location} has no column {name!r}{advice}; {suggestion(name, rows.schema)}")
    return column


def _field_names(
    location: Location, rows: ShapedSource | _DatasetRows, key: str, options: JoinOptions
) -> dict[str, str]:
    """Return the columns to take, each with its field's name as the user or the table spells it."""
    names = {_find_column(location, rows, name): name for name in options.columns}
    names = names or {column: column for column in rows.schema if column not in (key, ROW_ID.name)}
    names |= {_find_column(location, rows, column): name for column, name in options.renamed.items()}
    if key in names:
        raise ArgumentError(f"column {key!r} of {location} is the key, so it cannot also give a field its values")
    if not names:
        raise BadInput(f"{location} has no column besides the key {key!r}")
    return names


def _check_field_names(
    location: Location, names: Mapping[str, str], stored: Schema, options: JoinOptions, adds_fields: bool
) -> None:
    """Refuse a new field that exists, a field to update that does not, and two columns for one field."""
    advice = "--columns picks other columns, and --rename COLUMN=FIELD gives one another name"
    chosen, columns = {*options.columns, *options.renamed.values()}, dict[str, str]()
    for column, name in names.items():
        if columns.setdefault(name, column) != column:
            raise SchemaError(f"columns {columns[name]!r} and {column!r} would both go to field {name!r}; {advice}")
        # A new field may differ from a stored one just in letter case only if the user has asked for that name.
        existing = _find_name(name, stored.positions)
        if adds_fields and existing is not None and (existing == name or name not in chosen):
            raise SchemaError(
                f"{location} has a column {column!r}, and the dataset has a field {existing!r} already; "
                f"`recordfmt update` changes its values, {advice}"
            )
        if not adds_fields and existing is None:
            raise SchemaError(
                f"{location} has a column {column!r}, but the dataset has no field {name!r}; `recordfmt add-fields` "
                f"adds one, {advice}"
            )
    for name in options.types:
        if name not in columns:
            raise SchemaError(f"--schema has a type for {name!r}, which is no new field; {suggestion(name, columns)}")
