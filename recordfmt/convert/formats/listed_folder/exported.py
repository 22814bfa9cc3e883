"""Read a folder from `recordfmt export`, whose description gives the schema, the index and the metadata."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.common.listed_files import ListedFiles
from recordfmt.convert.formats.json_lines import JsonLinesSource
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import BadInput, Item, Part, Record, SourceOptions, TextOptions
from recordfmt.errors import ArgumentError
from recordfmt.export.description import Description
from recordfmt.export.folder import DESCRIPTION, FILE_TYPES
from recordfmt.schema import Schema


class ExportedFolder:
    """An exported folder's table, in which a path stands for each image and each value of bytes.

    Attributes:
        description: What the export has recorded about the dataset.
        schema: The dataset's schema, with the required types.
        table: The reader of the table.
    """

    def __init__(self, listing: Part, options: SourceOptions) -> None:
        if options.text != TextOptions() or options.key is not None:
            raise ArgumentError(f"the options for CSV and JSON do not apply to the export {listing.path.parent}")
        self._files = ListedFiles([listing.path.parent])
        self.description = _read_description(listing.path.parent / DESCRIPTION)
        self.schema = options.override(self.description.schema)
        file_fields = [field for field in Schema.parse(self.schema) if field.type in FILE_TYPES]
        self._columns = [field.name for field in file_fields]
        path_types = {field.name: str(dataclasses.replace(field, type="string")) for field in file_fields}
        self.table = JsonLinesSource(Layout([listing]), SourceOptions(self.schema | path_types))
        if self.table.schema.keys() != self.schema.keys():
            raise BadInput(
                f"{listing.path} has the fields {list(self.table.schema)}, but {DESCRIPTION} beside it has "
                f"{list(self.schema)}"
            )

    def read(self, part: Part) -> Iterator[Item]:
        for item in self.table.read(part):
            yield Item(item.place, partial(_load, self._files, self._columns, item))


def _load(files: ListedFiles, columns: Sequence[str], table_item: Item) -> Record:
    row = table_item.load()
    return {**row, **{column: _read_cell(files, row[column]) for column in columns}}


def _read_cell(files: ListedFiles, cell: object) -> object:
    """Return the bytes of the file that a cell names, a list of them for a list of names, or None for None."""
    if isinstance(cell, list):
        return [_read_cell(files, name) for name in cell]
    return None if cell is None else files.read(cell)


def _read_description(file: Path) -> Description:
    with reading(file):
        text = file.read_bytes()
    try:
        return Description.parse(text)
    except ValueError as error:
        raise BadInput(f"{file}: the description that `recordfmt export` left is damaged: {error}") from None
