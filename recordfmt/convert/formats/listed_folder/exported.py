"""Read a folder from `recordfmt export`, whose description gives the schema, the index and the metadata."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.common.listed_files import ListedFiles
from recordfmt.convert.common.recordings import file_value
from recordfmt.convert.formats.json_lines import JsonLinesSource
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.source import BadInput, Item, Part, Record, SourceOptions, TextOptions
from recordfmt.errors import ArgumentError
from recordfmt.export.description import Description
from recordfmt.export.folder import DESCRIPTION, FILE_TYPES
from recordfmt.schema import Field, Schema


class ExportedFolder:
    """An exported folder's table, in which a path stands for each value that is a file.

    Attributes:
        description: What the export has recorded about the dataset.
        schema: The dataset's schema, with the required types.
        table: The reader of the table.
    """

    def __init__(self, listing: Part, options: SourceOptions) -> None:
        if options.text != TextOptions() or options.key is not None:
            raise ArgumentError(f"the options for CSV and JSON do not apply to the export {listing.path.parent}")
        self._files, self._chunked = ListedFiles([listing.path.parent]), options.chunked
        self.description = _read_description(listing.path.parent / DESCRIPTION)
        self.schema = options.override(self.description.schema)
        self._file_fields = file_fields = [field for field in Schema.parse(self.schema) if field.type in FILE_TYPES]
        path_types = {field.name: str(dataclasses.replace(field, type="string")) for field in file_fields}
        self.table = JsonLinesSource(Layout([listing]), SourceOptions(self.schema | path_types))
        if self.table.schema.keys() != self.schema.keys():
            raise BadInput(
                f"{listing.path} has the fields {list(self.table.schema)}, but {DESCRIPTION} beside it has "
                f"{list(self.schema)}"
            )

    def read(self, part: Part) -> Iterator[Item]:
        for item in self.table.read(part):
            yield Item(item.place, partial(self._load, item))

    def _load(self, table_item: Item) -> Record:
        row = table_item.load()
        return {**row, **{field.name: self._read_cell(field, row[field.name]) for field in self._file_fields}}

    def _read_cell(self, field: Field, cell: object) -> object:
        """Return the content of the file that a cell names, a list of them for a list of names, or None for None."""
        if isinstance(cell, list):
            return [self._read_cell(field, name) for name in cell]
        if cell is None:
            return None
        with reading(file := self._files.require(cell)):
            return file_value(file, field, self._chunked)


def _read_description(file: Path) -> Description:
    with reading(file):
        text = file.read_bytes()
    try:
        return Description.parse(text)
    except ValueError as error:
        raise BadInput(f"{file}: the description that `recordfmt export` left is damaged: {error}") from None
