"""A folder of files with a table that lists them: one from `recordfmt export`, or Hugging Face's image folder."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Any

from recordfmt.convert.common.binary_files import first_bytes, reading, with_types
from recordfmt.convert.common.table_files import names_and_labels
from recordfmt.convert.formats.csv.source import CsvSource
from recordfmt.convert.formats.image_folder.source import ImageFolderSource, count_images
from recordfmt.convert.formats.json_lines import JsonLinesSource
from recordfmt.convert.source import BadInput, Item, Source, SourceOptions, TextOptions
from recordfmt.export.description import Description
from recordfmt.export.folder import DESCRIPTION, FILE_TYPES, LISTING
from recordfmt.schema import Schema

_PATH_COLUMN = "file_name"  # in a folder that was not exported
_HEAD_BYTES = 1 << 16


class ListedFolderSource(Source):
    name = "folder"

    def __init__(self, paths: Sequence[Path], options: SourceOptions) -> None:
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

    def _open_export(self, options: SourceOptions) -> None:
        export = _export_description(self._folder / DESCRIPTION)
        self.schema = with_types(export.schema, options)
        self.index, self.indexes_scalars, self.metadata = export.indexed, False, export.metadata
        files = [field for field in Schema.parse(self.schema) if field.type in FILE_TYPES]
        self._path_columns = {field.name: field.name for field in files}
        types = self.schema | {field.name: str(dataclasses.replace(field, type="string")) for field in files}
        self._table: Source = JsonLinesSource([self._folder / LISTING], SourceOptions(types))
        if self._table.schema.keys() != self.schema.keys():
            raise BadInput(
                f"{self._folder / LISTING} has the fields {list(self._table.schema)}, but {DESCRIPTION} beside it "
                f"has {list(self.schema)}"
            )

    def _open_images(self, options: SourceOptions) -> None:
        listing = _listing_of_images(self._folder)
        if listing is None:
            raise BadInput(f"{self._folder} has no {LISTING} or metadata.csv with a column {_PATH_COLUMN!r}")
        kind = CsvSource if listing.suffix == ".csv" else JsonLinesSource
        types = {**options.types, _PATH_COLUMN: "string"}
        self._table = kind([listing], SourceOptions(types, text=TextOptions(header=True)))
        if _PATH_COLUMN not in self._table.schema or "image" in self._table.schema:
            raise BadInput(
                f"{listing} needs a column {_PATH_COLUMN!r} and none named 'image'; --from images leaves it out"
            )
        self.schema = with_types({"image": "image", **self._table.schema}, options)
        self.index = names_and_labels(self.schema)
        self._path_columns = {"image": _PATH_COLUMN}
        self.notes = list(self._table.notes)
        if (images := count_images(self._folder)) > (rows := self._table.total or 0):
            self.notes.append(f"left out the images that {listing} does not list: it has {rows:,} rows for {images:,}")

    @staticmethod
    def recognises(path: Path) -> bool:
        if (path / DESCRIPTION).is_file() and (path / LISTING).is_file():
            return True
        return _listing_of_images(path) is not None and ImageFolderSource.recognises(path)

    def items(self) -> Iterator[Item]:
        for item in self._table.items():
            yield Item(item.place, partial(self._load, item))

    def _load(self, item: Item) -> dict[str, Any]:
        row = item.load()
        return {**row, **{name: self._read(row[column]) for name, column in self._path_columns.items()}}

    def _read(self, name: Any) -> Any:
        if name is None:
            return None
        if isinstance(name, list):
            return list(map(self._read, name))
        # A table from elsewhere must not draw the user's other files into the dataset.
        if not isinstance(name, str) or PurePath(name).anchor or ".." in PurePath(name).parts or "\0" in name:
            raise BadInput(f"expected the path of a file within {self._folder}, got {name!r:.80}")
        try:
            if (file := self._folder / name).is_file():
                return file.read_bytes()
        except (OSError, UnicodeError) as error:
            raise BadInput(f"cannot read {name!r:.200}: {getattr(error, 'strerror', error)}") from error
        raise BadInput(f"there is no file {file}")


def _listing_of_images(folder: Path) -> Path | None:
    for file in (folder / LISTING, folder / "metadata.csv"):
        if file.is_file() and _PATH_COLUMN.encode() in first_bytes(file, _HEAD_BYTES).partition(b"\n")[0]:
            return file
    return None


def _export_description(file: Path) -> Description:
    with reading(file):
        text = file.read_bytes()
    try:
        return Description.parse(text)
    except ValueError as error:
        raise BadInput(f"{file}: the description that `recordfmt export` left is damaged: {error}") from None
