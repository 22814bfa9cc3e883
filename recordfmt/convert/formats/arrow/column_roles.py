"""Decide from the tables' schemas which columns hold files, images and class labels, as Hugging Face marks them."""

import contextlib
import json
from pathlib import Path

import pyarrow as pa

from recordfmt.arrow.nesting import holds_files, is_list, leaf_types
from recordfmt.convert.formats.arrow.file_columns import FileColumn
from recordfmt.convert.formats.arrow.origins import OriginNotes
from recordfmt.convert.layout.hugging_face.features import Feature, read_features
from recordfmt.convert.source import BadInput, SourceOptions
from recordfmt.export.folder import FILE_TYPES
from recordfmt.schema import Field


class ColumnRoles:
    """What the columns of some tables mean.

    Args:
        options: What the user has said.
        features: Hugging Face's description of the columns, for files that do not carry their own.

    Attributes:
        images: The columns of images, or of lists of them.
        recordings: The type, "audio" or "video", of each column that is marked as holding those.
        classes: The class names of each column of labels, or of a member inside one, as in "objects.category".
        origins: The columns' own types, for the dataset to keep.
    """

    def __init__(self, options: SourceOptions, features: list[Feature]) -> None:
        self.images: set[str] = set()
        self.recordings: dict[str, str] = {}
        self.classes: dict[str, list[str]] = {}
        self.origins = OriginNotes()
        self._options, self._features = options, features
        self._types: dict[str, set[pa.DataType]] = {}
        self._marked_as_files: set[str] = set()

    def add_schema(self, file: Path, schema: pa.Schema) -> None:
        """Take one more file into account."""
        if len(set(schema.names)) < len(schema.names):
            raise BadInput(f"{file} has two columns named {max(schema.names, key=schema.names.count)!r}")
        for column in schema:
            self._types.setdefault(column.name, set()).add(column.type)
        # Arrow keeps a table's metadata through any edit, so a feature counts only while its column still fits it.
        leaves = {path: leaf for column in schema for path, leaf in leaf_types(column.type, (column.name,))}
        features = _own_features(schema) or self._features
        self.origins.add_schema(schema, features)
        for feature in features:
            column, name = feature.path[0], ".".join(feature.path)
            if feature.is_file and (*feature.path, "bytes") in leaves:
                self._marked_as_files.add(column)
                if feature.kind == "Image" and name == column:
                    self.images.add(column)
                elif feature.kind in ("Audio", "Video") and name == column:
                    self.recordings[column] = feature.kind.lower()
            has_integers = pa.types.is_integer(leaves.get(feature.path, pa.null()))
            names = feature.names if has_integers and column not in self._options.drop else None
            if names and self.classes.setdefault(name, names) != names:
                raise BadInput(f"{file}: field {name!r} has other classes than in the files before it")

    def file_columns(self) -> dict[str, FileColumn]:
        """Return the columns that hold files. One of single files, or of lists of them, is split if it can be."""
        found = {}
        for name, types in self._types.items():
            required = Field.parse(name, self._options.types[name]).type if name in self._options.types else None
            cells = [one for one in types if holds_files(one)]
            is_asked_for = bool(cells) and (name in self._options.files or required in FILE_TYPES)
            is_meant = is_asked_for or name in self._marked_as_files
            is_single = any(not is_list(one) and not pa.types.is_null(one["bytes"].type) for one in cells)
            is_name_free = f"{name}_path" not in self._types
            if (is_single and is_name_free) or (cells and is_meant and required != "msgpack"):
                found[name] = FileColumn(name, f"{name}_path" if is_name_free else f"{name}.path")
            elif is_meant:
                found[name] = FileColumn(name, None)
        return found


def _own_features(schema: pa.Schema) -> list[Feature]:
    with contextlib.suppress(ValueError, KeyError, TypeError, RecursionError):  # they are absent or malformed
        return list(read_features(json.loads(schema.metadata[b"huggingface"])["info"]["features"]))
    return []
