"""Read what pandas and Hugging Face keep in a Parquet file other than as plain columns."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

# What reading a library's metadata raises if that is absent or malformed. The file is then read without it.
_METADATA_ERRORS = (ValueError, KeyError, TypeError, AttributeError)


class Conventions:
    """The conventions of pandas and Hugging Face in one file, and a view of that file as plain columns.

    In that view, a struct of `bytes` and `path` is two columns, NAME and NAME_path. A named range index, which pandas
    stores only as its start, stop and step, is a column too.

    Attributes:
        periods: The dtype of each column of pandas periods, which are stored as counts.
        images: The columns that Hugging Face marks as images.
        classes: The class names of each column that Hugging Face marks as a label.
    """

    def __init__(self, schema: pa.Schema, rows: int) -> None:
        self._schema = schema
        self._file_columns = [
            field.name for field in schema if _is_file_struct(field.type) and _path_name(field.name) not in schema.names
        ]
        self._range_indexes: dict[str, range] = {}
        self.periods: dict[str, str] = {}
        self.images: list[str] = []
        self.classes: dict[str, list[str]] = {}
        with contextlib.suppress(*_METADATA_ERRORS):
            self._read_pandas(json.loads(schema.metadata[b"pandas"]), rows)
        with contextlib.suppress(*_METADATA_ERRORS):
            self._read_hugging_face(json.loads(schema.metadata[b"huggingface"])["info"]["features"])

    def _read_pandas(self, metadata: dict[str, Any], rows: int) -> None:
        """Find the named range indexes and the columns of periods."""
        for index in metadata["index_columns"]:
            if isinstance(index, dict) and index["name"] is not None and str(index["name"]) not in self._schema.names:
                values = range(index["start"], index["stop"], index["step"])
                if len(values) == rows:  # if not, the table was filtered, and Arrow kept metadata that is stale
                    self._range_indexes[str(index["name"])] = values
        for column in metadata["columns"]:
            if column["numpy_type"].startswith("period") and column["field_name"] in self._schema.names:
                self.periods[column["field_name"]] = column["numpy_type"]

    def _read_hugging_face(self, features: dict[str, Any]) -> None:
        """Find the columns of images and of class labels."""
        for name, feature in features.items():
            feature_type = feature.get("_type") if isinstance(feature, dict) else None
            if feature_type == "Image" and name in self._file_columns:
                self.images.append(name)
            elif feature_type == "ClassLabel":
                self.classes[name] = feature["names"]

    def plain_types(self) -> dict[str, pa.DataType]:
        """Return the Arrow type of each column that `plain_columns` gives."""
        types: dict[str, pa.DataType] = {}
        for field in self._schema:
            if field.name in self._file_columns:
                types[field.name] = field.type["bytes"].type
                types[_path_name(field.name)] = field.type["path"].type
            else:
                types[field.name] = field.type
        return types | dict.fromkeys(self._range_indexes, pa.int64())

    def plain_columns(self, batches: Iterable[pa.RecordBatch]) -> Iterator[dict[str, pa.Array]]:
        """Yield the plain columns of each batch. The batches must be all of the file's, in order."""
        start = 0
        for batch in batches:
            end = start + batch.num_rows
            columns = dict(zip(batch.schema.names, batch.columns, strict=True))
            for name in self._file_columns:
                parts = dict(zip((part.name for part in columns[name].type), columns[name].flatten(), strict=True))
                columns[name], columns[_path_name(name)] = parts["bytes"], parts["path"]
            for name, values in self._range_indexes.items():
                columns[name] = pa.array(values[start:end], pa.int64())
            yield columns
            start = end


def _path_name(name: str) -> str:
    return f"{name}_path"


def _is_file_struct(arrow_type: pa.DataType) -> bool:
    """Return whether a type is Hugging Face's for a file: a struct of its `bytes` and its `path`."""
    if not pa.types.is_struct(arrow_type) or sorted(part.name for part in arrow_type) != ["bytes", "path"]:
        return False
    return arrow_type["bytes"].type in (pa.binary(), pa.large_binary(), pa.binary_view())
