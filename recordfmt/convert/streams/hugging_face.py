"""Read a `datasets.Dataset` or `IterableDataset` by its Arrow columns, with the values that its rows would have."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.compute as pc

from recordfmt.arrow.nesting import is_list
from recordfmt.convert.formats.arrow.file_columns import FileColumn, has_lone_paths
from recordfmt.convert.source import BadInput
from recordfmt.convert.streams.fields import ArrowFields, Decoder
from recordfmt.convert.streams.tables import ArrowTable, in_small_batches
from recordfmt.errors import SchemaError
from recordfmt.schema import Field, Schema, images

_ROWS_AT_ONCE = 1024  # of a dataset, whose slices are views of its files
_STREAMED_ROWS_AT_ONCE = 128  # of an iterable one, whose rows are in memory and may be large
_ROWS_WITH_PATHS = 16  # of a batch whose files are yet to be read, and so may be of any size
_ARRAY_FORMATS = ("numpy", "torch", "tensorflow", "jax")
_ORIENTATION = 0x0112  # EXIF's tag


class HuggingFaceFields(ArrowFields):
    """The fields of a dataset of Hugging Face's. They hold what its rows have, but with images as files."""

    def __init__(self, dataset: Any, required: Mapping[str, str], cleanup: ExitStack) -> None:
        table = _open_dataset(dataset)
        self._features = {name: dataset.features[name] for name in table.schema.names}
        # The least and greatest lengths of each column's lists, where a format makes arrays of those.
        self._lengths: dict[str, set[int]] = {name: set() for name in self._features if _has_array_format(dataset)}
        super().__init__(table, required, cleanup)
        self._decoders = {name: _value_decoder(one, name in self._files) for name, one in self._features.items()}

    def _is_split(self, column: FileColumn) -> bool:
        is_meant = column.name in self._required or _is_decoded_file(self._features[column.name])
        return is_meant and super()._is_split(column)

    def _keeps_paths(self, field: Field) -> bool:
        return field.type != "image"  # a row has the picture alone, whereas a sound's path may tell its format

    def _json_columns(self) -> list[str]:
        return [name for name, feature in self._features.items() if _has_json(feature)]

    def _decoder(self, name: str) -> Decoder | None:
        return self._decoders[name] or super()._decoder(name)

    def _add_values(self, batch: pa.RecordBatch) -> int:
        for name, lengths in self._lengths.items():
            column = batch.column(name)
            column = column.storage if isinstance(column, pa.ExtensionArray) else column
            if is_list(column.type) and column.null_count < len(column):
                lengths.update(pc.min_max(pc.list_value_length(column)).as_py().values())
        return super()._add_values(batch)

    def _fields(self, rows: int) -> dict[str, Field]:
        fields = super()._fields(rows)
        for name, lengths in self._lengths.items():  # as for any other arrays, so that a batch of them is one array
            field = fields[name]
            if field.is_numeric and field.shape and len(lengths) == 1 and name not in self._required:
                fields[name] = dataclasses.replace(field, shape=(min(lengths) or -1, *field.shape[1:]))
        for name in self._json_columns():  # JSON has a null of its own
            fields[name] = Field(name, "msgpack", None, fields[name].nullable or _is_json(self._features[name]))
        return fields

    def _rows_at_once(self, batch: pa.RecordBatch) -> int:
        has_paths = any(has_lone_paths(batch.column(name)) for name, decoder in self._decoders.items() if decoder)
        return _ROWS_WITH_PATHS if has_paths else super()._rows_at_once(batch)


def has_rows_as_stored(dataset: Any, schema: Schema | None) -> bool:
    """Return whether the columns of a dataset hold what its rows have, and what the schema asks for."""
    if dataset.features is None:  # an iterable dataset after a map
        return False
    if isinstance(dataset, datasets.IterableDataset):
        # After a step in Python, its JSON may or may not be parsed already, and the text "1" would pass for a number.
        if any(map(_has_json, dataset.features.values())):
            return False
    elif dataset.format["format_kwargs"]:  # a transform, or another dtype
        return False
    items = {name: getattr(feature, "feature", feature) for name, feature in dataset.features.items()}
    pictures = {name for name, item in items.items() if isinstance(item, datasets.Image)}
    if schema is None and _has_array_format(dataset):  # its images are arrays, and torch's have their channels first
        return pictures.isdisjoint(_shown_columns(dataset))
    return not any(field.name in pictures and field.is_numeric for field in schema or ())  # which needs pixels


def _has_array_format(dataset: Any) -> bool:
    """Return whether a dataset's format makes arrays or tensors of its lists and images."""
    if isinstance(dataset, datasets.IterableDataset):  # which has no public way to tell
        return getattr(getattr(dataset, "_formatting", None), "format_type", None) in _ARRAY_FORMATS
    return dataset.format["type"] in _ARRAY_FORMATS


def _shown_columns(dataset: Any) -> list[str]:
    """Return the columns that a dataset's rows have."""
    has_all = isinstance(dataset, datasets.IterableDataset) or dataset.format["output_all_columns"]
    return list(dataset.column_names if has_all else dataset.format["columns"])


def _open_dataset(dataset: Any) -> ArrowTable:
    """Return the rows and the columns that iterating over the dataset gives, in their stored types."""
    if isinstance(dataset, datasets.IterableDataset):
        features, rows, tables = dataset.features, None, partial(_streamed_tables, dataset)
    else:
        shown = _shown_columns(dataset)
        features = datasets.Features({name: feature for name, feature in dataset.features.items() if name in shown})
        rows, tables = len(dataset), partial(dataset.with_format("arrow").iter, _ROWS_AT_ONCE)
    return ArrowTable(features.arrow_schema, lambda: _batches(tables(), features), rows)


def _streamed_tables(dataset: Any) -> Iterator[pa.Table]:
    """Yield the rows of an iterable dataset as tables."""
    # Asked for Arrow, one that makes its rows in Python would infer types for each row, and fail to join those.
    has_columns = getattr(getattr(dataset, "_ex_iterable", None), "iter_arrow", None) is not None
    undecoded = dataset.with_format("arrow") if has_columns else dataset.with_format(None).decode(False)
    undecoded.set_epoch(dataset.epoch)  # which decides a shuffle, and which `with_format` forgets
    for batch in undecoded.iter(_STREAMED_ROWS_AT_ONCE):
        if others := sorted(set(batch.column_names if has_columns else batch).difference(dataset.features)):
            raise SchemaError(
                f"the dataset's rows have {others[0]!r}, which its features lack; add it to them, or write "
                "iter(dataset) to infer the types from the rows",
                field=others[0],
            )
        yield batch if has_columns else datasets.Dataset.from_dict(batch, dataset.features).data.table


def _batches(tables: Iterable[pa.Table], features: Any) -> Iterator[pa.RecordBatch]:
    schema = features.arrow_schema
    for table in in_small_batches(one.select(schema.names) for one in tables):
        table = table.combine_chunks()  # after a shuffle or a filter, each row is a chunk
        if table.schema.types != schema.types:
            table = datasets.table.cast_table_to_features(table, features)
        yield from table.replace_schema_metadata(schema.metadata).to_batches()


def _is_decoded_file(feature: Any) -> bool:
    """Return whether a column's rows have an image, a sound or the like, or a list of them, and not bytes and paths."""
    item = getattr(feature, "feature", feature)
    return hasattr(item, "embed_storage") and bool(getattr(item, "decode", False))


def _has_json(feature: Any) -> bool:
    """Return whether some place in a column holds JSON, which the dataset's rows have as values."""
    if isinstance(feature, dict):
        return any(map(_has_json, feature.values()))
    return _has_json(feature.feature) if hasattr(feature, "feature") else _is_json(feature)


def _is_json(feature: Any) -> bool:
    return type(feature).__name__ == "Json" and bool(feature.decode)  # older releases of `datasets` lack the class


def _value_decoder(feature: Any, needs_bytes: bool) -> Decoder | None:
    """Return a function that parses the JSON in a column's value and reads its files, or None if it has neither.

    Args:
        feature: What the dataset says of the column.
        needs_bytes: Whether to read files even if the feature says that they are not to be decoded.
    """
    if isinstance(feature, dict):
        members = {name: one for name, member in feature.items() if (one := _value_decoder(member, needs_bytes))}
        return partial(_decode_members, members) if members else None
    if hasattr(feature, "feature"):
        item = _value_decoder(feature.feature, needs_bytes)
        return None if item is None else partial(_decode_items, item)
    if _is_json(feature):
        return _parse_json
    if hasattr(feature, "embed_storage") and (needs_bytes or _is_decoded_file(feature)):
        return partial(_decode_file, feature)
    return None


def _decode_members(members: dict[str, Decoder], value: Any) -> Any:
    return None if value is None else value | {name: decode(value[name]) for name, decode in members.items()}


def _decode_items(decode: Decoder, value: Any) -> Any:
    return None if value is None else list(map(decode, value))


def _parse_json(text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{text!r:.80} is no JSON: {error}") from None


def _decode_file(feature: Any, file: dict[str, Any] | None) -> dict[str, Any] | None:
    """Return a file with its bytes, which `datasets` reads if it has only a path."""
    if file is None or file["bytes"] is file["path"] is None:
        return file
    try:
        if file["bytes"] is None:
            file = file | {"bytes": feature.embed_storage(pa.array([file], feature.pa_type))[0]["bytes"].as_py()}
        if isinstance(feature, datasets.Image) and feature.decode and _is_changed_by_decoding(feature, file["bytes"]):
            return file | {"bytes": images.encode(feature.decode_example(file))[0]}
    except OSError as error:
        raise BadInput(f"cannot read the file {file['path'] or 'in it'}: {error}") from error
    return file


def _is_changed_by_decoding(feature: Any, content: bytes) -> bool:
    """Return whether `datasets` gives other pixels than the file holds: it applies EXIF's rotation, and a `mode`."""
    try:
        image = images.open_lazily(content)
    except images.Undecodable:  # Pillow may know more formats than an `image` field allows
        return True
    if feature.mode and feature.mode != image.mode:
        return True
    # Asking a PNG for its EXIF would decode it, unless that comes before its pixels.
    may_have_exif = image.format != "PNG" or b"eXIf" in content or "Raw profile type exif" in image.info
    return may_have_exif and image.getexif().get(_ORIENTATION, 1) != 1
