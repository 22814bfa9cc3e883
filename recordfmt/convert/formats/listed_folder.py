"""A folder of files with a table that lists them: one from `recordfmt export`, or Hugging Face's image folder."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePath

from recordfmt.convert.common.binary_files import first_bytes, reading
from recordfmt.convert.common.indexing import file_name_and_label_fields
from recordfmt.convert.common.suffixes import medium_of
from recordfmt.convert.formats.csv.source import CsvSource
from recordfmt.convert.formats.image_folder.walking import count_images
from recordfmt.convert.formats.json_lines import JsonLinesSource
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, FolderSource, Item, Part, Record, Source, SourceOptions, TextOptions
from recordfmt.export.description import Description
from recordfmt.export.folder import DESCRIPTION, FILE_TYPES, LISTING
from recordfmt.schema import Schema

_IMAGE_PATH_COLUMN = "file_name"  # as Hugging Face calls it
_FIRST_LINE_BYTES = 1 << 16


class ListedFolderSource(FolderSource):
    """A table whose rows name files in the same folder. Another source reads the table, and this one adds the files."""

    name = "folder"
    description = "listed"

    _table: Source
    _path_columns: dict[str, str]  # for each field that holds a file, the table's column with that file's path

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        self.parts, paths = layout.parts, layout.files
        if len(paths) > 1:
            raise BadInput(
                f"{paths[0]} has a table of its files, and such folders convert one at a time; --mode append joins "
                "them, and --from images leaves the tables out"
            )
        self._folder = paths[0]
        if (self._folder / DESCRIPTION).is_file():
            self._open_export(options)
        else:
            self._open_images(options)
        self.total = self._table.total

    @classmethod
    def recognises(cls, tree: Tree) -> bool:
        path = tree.roots[0]
        if (path / DESCRIPTION).is_file() and (path / LISTING).is_file():
            return True
        return _find_image_listing(path) is not None and any(medium_of(file) == "image" for file in tree.sample)

    @classmethod
    def find_layout(cls, tree: Tree) -> Layout:
        return Layout([Part(root) for root in tree.roots])

    def read(self, part: Part) -> Iterator[Item]:
        for item in self._table.items():
            yield Item(item.place, partial(self._load, item))

    def _open_export(self, options: SourceOptions) -> None:
        """Open a folder from `recordfmt export`, whose description gives the schema, the index and the metadata."""
        description = _read_description(self._folder / DESCRIPTION)
        self.schema = options.override(description.schema)
        self.index, self.indexes_scalars = description.indexed, False
        self.metadata = description.metadata
        file_fields = [field for field in Schema.parse(self.schema) if field.type in FILE_TYPES]
        self._path_columns = {field.name: field.name for field in file_fields}
        path_types = {field.name: str(dataclasses.replace(field, type="string")) for field in file_fields}
        self._table = JsonLinesSource(Layout([Part(self._folder / LISTING)]), SourceOptions(self.schema | path_types))
        if self._table.schema.keys() != self.schema.keys():
            raise BadInput(
                f"{self._folder / LISTING} has the fields {list(self._table.schema)}, but {DESCRIPTION} beside it "
                f"has {list(self.schema)}"
            )

    def _open_images(self, options: SourceOptions) -> None:
        """Open a folder of images with a metadata.jsonl or metadata.csv, whose columns become fields."""
        listing = _find_image_listing(self._folder)
        if listing is None:
            raise BadInput(f"{self._folder} has no {LISTING} or metadata.csv with a column {_IMAGE_PATH_COLUMN!r}")
        table_kind = CsvSource if listing.suffix == ".csv" else JsonLinesSource
        types = {**options.types, _IMAGE_PATH_COLUMN: "string"}
        self._table = table_kind(Layout([Part(listing)]), SourceOptions(types, text=TextOptions(header=True)))
        if _IMAGE_PATH_COLUMN not in self._table.schema or "image" in self._table.schema:
            raise BadInput(
                f"{listing} needs a column {_IMAGE_PATH_COLUMN!r} and none named 'image'; --from images leaves it out"
            )
        self.schema = options.override({"image": "image", **self._table.schema})
        self.index = file_name_and_label_fields(self.schema)
        self._path_columns = {"image": _IMAGE_PATH_COLUMN}
        self.notes = list(self._table.notes)
        if (images := count_images(self._folder)) > (rows := self._table.total or 0):
            self.notes.append(f"left out the images that {listing} does not list: it has {rows:,} rows for {images:,}")

    def _load(self, table_item: Item) -> Record:
        """Return a row of the table together with the content of the files that it names."""
        row = table_item.load()
        return {**row, **{name: self._read_listed(row[column]) for name, column in self._path_columns.items()}}

    def _read_listed(self, name: object) -> object:
        """Return the bytes of the file that a cell names, a list of them for a list of names, or None for None."""
        if name is None:
            return None
        if isinstance(name, list):
            return list(map(self._read_listed, name))
        # A table from elsewhere must not draw the user's other files into the dataset.
        if not isinstance(name, str) or PurePath(name).anchor or ".." in PurePath(name).parts or "\0" in name:
            raise BadInput(f"expected the path of a file within {self._folder}, got {name!r:.80}")
        try:
            if (file := self._folder / name).is_file():
                return file.read_bytes()
        except (OSError, UnicodeError) as error:
            raise BadInput(f"cannot read {name!r:.200}: {getattr(error, 'strerror', error)}") from error
        raise BadInput(f"there is no file {file}")


def _find_image_listing(folder: Path) -> Path | None:
    """Return the folder's metadata table, if it has one whose first line mentions the column of image paths."""
    for file in (folder / LISTING, folder / "metadata.csv"):
        if file.is_file() and _IMAGE_PATH_COLUMN.encode() in first_bytes(file, _FIRST_LINE_BYTES).partition(b"\n")[0]:
            return file
    return None


def _read_description(file: Path) -> Description:
    with reading(file):
        text = file.read_bytes()
    try:
        return Description.parse(text)
    except ValueError as error:
        raise BadInput(f"{file}: the description that `recordfmt export` left is damaged: {error}") from None
