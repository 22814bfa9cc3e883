"""Note the Arrow column that each field comes from, so that `Dataset.to_arrow` can give its type back."""

import contextlib
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pyarrow as pa

from recordfmt.arrow.nesting import TEXT_TYPES, LeafPath, dictionaries_in, nested_fields
from recordfmt.arrow.origin import Origin
from recordfmt.arrow.times import DIGITS_OF_UNIT
from recordfmt.convert.formats.arrow.file_columns import FileColumn
from recordfmt.convert.layout.hugging_face.features import Feature
from recordfmt.schema import Field, nested
from recordfmt.schema.arrow_origins import Origins, stored_type
from recordfmt.schema.refusal import Refusal

_MOST_CATEGORIES = 10_000  # they go in the manifest
_DEPTH = 4  # at which a feature and its path lie in the metadata
_FEATURES_IN_THE_TYPE = ("Value", "Json", "ClassLabel")  # class names are in the metadata, where users can change them


class OriginNotes:
    """The columns of some tables. Call `add_schema` for each table and `add_values` for its batches, then `entries`."""

    def __init__(self) -> None:
        self._columns: dict[str, dict[pa.DataType, pa.Field]] = {}  # each column, in each type that it has
        self._features: dict[str, dict[LeafPath, Mapping[str, Any]]] = {}
        # The values of each ordered dictionary, or None if they cannot be kept.
        self._categories: dict[str, dict[LeafPath, list[Any] | None]] = {}

    def add_schema(self, schema: pa.Schema, features: Iterable[Feature]) -> None:
        """Take one more table's columns into account, with what Hugging Face says of them."""
        for column in schema:
            by_type = self._columns.setdefault(column.name, {})
            if column.nullable or column.type not in by_type:
                by_type[column.type] = column
            if any(pa.types.is_dictionary(one.type) and one.type.ordered for _, one in nested_fields(column)):
                self._categories.setdefault(column.name, {})
        for feature in features:
            if feature.kind not in _FEATURES_IN_THE_TYPE and feature.described is not None:
                with contextlib.suppress(Refusal):  # a file's description need not be strict JSON, as a manifest is
                    path, described = nested.plain([feature.path[1:], feature.described], json=True, depth=_DEPTH)
                    self._features.setdefault(feature.path[0], {}).setdefault(tuple(path), described)

    def add_values(self, name: str, column: pa.Array) -> None:
        """Take one more batch of a column into account, as the order of a dictionary is only there."""
        if name not in self._categories:
            return
        known = self._categories[name]
        for path, array in dictionaries_in(column):
            if array.type.ordered:
                known[path] = _longer_order(known.get(path, []), array.dictionary)

    def entries(
        self,
        own_fields: Mapping[str, Field],
        required: Mapping[str, str],
        file_columns: Mapping[str, FileColumn],
        json_columns: Collection[str] = (),
    ) -> Origins:
        """Return the entry of each field that holds a column as it is.

        Args:
            own_fields: The fields that hold the columns by default.
            required: The types that the user, or the dataset that is appended to, has given some fields instead.
            file_columns: The columns that hold files.
            json_columns: The columns whose JSON is stored as values.
        """
        entries: Origins = {}
        for name in filter(self._columns.__contains__, own_fields):
            field = Field.parse(name, required[name]) if name in required else own_fields[name]
            if _kind_of_values(field) != _kind_of_values(own_fields[name]):
                continue
            columns, categories = _representatives(self._columns[name]), self._categories.get(name, {})
            kept = {path: values for path, values in categories.items() if values is not None}
            if len(columns) == 1 and len(kept) == len(categories):
                paths = file_columns[name].path_name if name in file_columns else None
                features = self._features.get(name, {})
                origin = Origin(
                    columns[0], kept, features, paths if paths in own_fields else None, name in json_columns
                )
                entries[name] = origin.entry(field)
            elif categories or any(Origin(column).meaning() for column in columns):
                # No type goes back, and the dataset that these rows are appended to must forget its own.
                entries[name] = {"field": stored_type(field), "meaning": "of several types"}
        return entries


def _kind_of_values(field: Field) -> tuple[str, tuple[int, ...]]:
    """Return what a required type must leave alone for the column's own to go back: its items and its first size."""
    return "bytes" if field.is_recording else field.type, (field.shape or ())[:1]


def _representatives(by_type: Mapping[pa.DataType, pa.Field]) -> list[pa.Field]:
    """Return a column in each of its types that decides what the field holds."""
    columns = [column for column in by_type.values() if not pa.types.is_null(column.type)]
    if columns and all(pa.types.is_duration(column.type) for column in columns):  # all are counted in the finest unit
        return [max(columns, key=lambda column: DIGITS_OF_UNIT[column.type.unit])]
    return columns or list(by_type.values())


def _longer_order(known: list[Any] | None, dictionary: pa.Array) -> list[Any] | None:
    """Return the order that starts with both of these, or None if there is none or a manifest cannot hold it."""
    is_text = dictionary.type in TEXT_TYPES
    if known is None or len(dictionary) > _MOST_CATEGORIES or not (is_text or pa.types.is_integer(dictionary.type)):
        return None
    shorter, longer = sorted((known, dictionary.to_pylist()), key=len)
    return longer if longer[: len(shorter)] == shorter else None
