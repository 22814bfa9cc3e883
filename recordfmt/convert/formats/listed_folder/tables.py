"""Open the tables that list a folder's files, and choose the columns in which they do."""

import dataclasses
import re
from pathlib import Path

from recordfmt.convert.attaching.attachments import sample_names, table_options
from recordfmt.convert.attaching.finding import FileSearch
from recordfmt.convert.common.listed_files import HUGGING_FACE_COLUMN, ID_COLUMN, is_column_of_files, last_name
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.suffixes import format_suffix
from recordfmt.convert.formats.csv.source import CsvSource
from recordfmt.convert.formats.json_lines import JsonLinesSource
from recordfmt.convert.formats.parquet.source import ParquetSource
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.listings.arrange import ListingLayout
from recordfmt.convert.layout.table_heads import DELIMITED_SUFFIXES, JSON_SUFFIXES, TABLE_SUFFIXES
from recordfmt.convert.source import BadInput, Source, SourceOptions, TextOptions
from recordfmt.errors import ArgumentError
from recordfmt.schema import Field

_FILE_NAME = "file_name"
_SURER_ID_COLUMN = re.compile(r"id|.*(image|img|file).*", re.IGNORECASE)


def open_tables(layout: ListingLayout, options: SourceOptions) -> Source:
    """Open a layout's tables as one."""
    kind, *other_kinds = examples = {_kind_of(file): file for file in layout.files}
    if other_kinds:
        files = short_list([*map(str, examples.values())])
        raise BadInput(f"the tables are of different formats: {files}; --exclude leaves some out")
    text = options.text
    if kind.takes_csv_options:
        text = dataclasses.replace(
            text,
            header=layout.text.header if text.header is None else text.header,
            delimiter=text.delimiter or layout.text.delimiter,
            quote=layout.text.quote if text.quote is None else text.quote,
        )
    elif text != (TextOptions(text.encoding) if kind.takes_encoding else TextOptions()):
        raise ArgumentError(f"the options for CSV do not apply to {layout.files[0]}")
    if options.key is not None and not kind.takes_key:
        raise ArgumentError(f"--key does not apply to {layout.files[0]}")
    options = table_options(dataclasses.replace(options, text=text, files={}), {*layout.columns, *options.files})
    tables = Layout(layout.parts, layout.roots)
    table = kind(tables, options)
    names = Field.parse(_FILE_NAME, table.schema.get(_FILE_NAME, "string"))
    if layout.is_hugging_face and kind is CsvSource and names.type != "string":  # names such as 1.10 are not numbers
        types = {**options.types, _FILE_NAME: str(dataclasses.replace(names, type="string"))}
        return kind(tables, dataclasses.replace(options, types=types))
    return table


def _kind_of(table: Path) -> type[Source]:
    suffix = format_suffix(table)
    return CsvSource if suffix in DELIMITED_SUFFIXES else JsonLinesSource if suffix in JSON_SUFFIXES else ParquetSource


def choose_columns(table: Source, layout: ListingLayout, search: FileSearch) -> list[str]:
    """Return the columns whose files are stored: those of `--files`, of Hugging Face's rules, or that name files."""
    given = list(layout.tree.options.files)
    if layout.is_hugging_face:
        if layout.tree.options.as_release_1:
            return [_FILE_NAME]
        named = list(filter(HUGGING_FACE_COLUMN.fullmatch, table.schema))
        # A column such as original_file_name may tell only where a file once came from.
        found = _files_by_column(table, named, search) if len(named) > 1 else named
        columns = [column for column in named if column in found or column == _FILE_NAME] or named
        columns = list(dict.fromkeys([*columns, *given]))
    else:
        columns = given or _columns_of_files(table, search)
    if not columns:
        raise BadInput(
            f"none of the columns {short_list(list(table.schema))} in {layout.files[0]} names files in {layout.tree}; "
            "--files COLUMN=FOLDER says where they are, and --from images leaves the table out"
        )
    return columns


def _columns_of_files(table: Source, search: FileSearch) -> list[str]:
    """Return the columns that hold files' names, or else the one that holds those names without their endings."""
    fields = [Field.parse(name, spelling) for name, spelling in table.schema.items()]
    candidates = [
        field.name
        for field in fields
        if field.type in ("string", "msgpack") or (field.is_integer and ID_COLUMN.fullmatch(field.name))
    ]
    found = _files_by_column(table, candidates, search)
    whole = {
        tuple(files.values()): column  # of two columns with the same files, such as name and path, the first
        for column, files in reversed(found.items())
        if all(last_name(name) == last_name(file.name) for name, file in files.items())
    }
    if whole or not found:
        return [column for column in found if column in whole.values()]
    ranks = {column: (bool(_SURER_ID_COLUMN.fullmatch(column)), len(files)) for column, files in found.items()}
    best = [column for column, rank in ranks.items() if rank == max(ranks.values())]
    if any(list(found[column].values()) != list(found[best[0]].values()) for column in best):
        raise BadInput(
            f"the columns {short_list(best)} of {table.parts[0].path} all hold names of files; --files COLUMN says "
            "which to store"
        )
    return best[:1]


def _files_by_column(table: Source, columns: list[str], search: FileSearch) -> dict[str, dict[str, Path]]:
    """Return those of the columns that name files, each with the file for each of its first cells."""
    found, part = {}, table.parts[0]
    for column, names in sample_names(table, part, columns).items():
        finder = search.finder(part, column, names)
        matches = {name: finder.matches(name) for name in names}
        files = {name: own[0] for name, own in matches.items() if own and format_suffix(own[0]) not in TABLE_SUFFIXES}
        if is_column_of_files(column, matches, files):
            found[column] = files
    return found
