"""What pandas and Hugging Face keep in a Parquet file other than as plain columns."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

_MALFORMED = (ValueError, KeyError, TypeError, AttributeError)  # of a description, which is then passed over


class Extras:
    """Of one file."""

    def __init__(self, schema: Any, rows: int) -> None:
        self._schema = schema
        self._files = [field.name for field in schema if _is_file(field) and _path_of(field.name) not in schema.names]
        self._ranges: dict[str, range] = {}  # pandas stores an evenly spaced index as its ends and step alone
        self.periods: dict[str, str] = {}  # these are stored as counts
        self.images: list[str] = []
        self.classes: dict[str, list[str]] = {}
        with contextlib.suppress(*_MALFORMED):
            self._read_pandas(json.loads(schema.metadata[b"pandas"]), rows)
        with contextlib.suppress(*_MALFORMED):
            self._read_features(json.loads(schema.metadata[b"huggingface"])["info"]["features"])

    def _read_pandas(self, about: dict[str, Any], rows: int) -> None:
        for index in about["index_columns"]:
            if isinstance(index, dict) and index["name"] is not None and str(index["name"]) not in self._schema.names:
                values = range(index["start"], index["stop"], index["step"])
                if len(values) == rows:  # Arrow keeps the description through a filter
                    self._ranges[str(index["name"])] = values
        for column in about["columns"]:
            if column["numpy_type"].startswith("period") and column["field_name"] in self._schema.names:
                self.periods[column["field_name"]] = column["numpy_type"]

    def _read_features(self, features: dict[str, Any]) -> None:
        for name, feature in features.items():
            kind = feature.get("_type") if isinstance(feature, dict) else None
            if kind == "Image" and name in self._files:
                self.images.append(name)
            elif kind == "ClassLabel":
                self.classes[name] = feature["names"]

    def types(self) -> dict[str, Any]:
        """Of the columns that `columns` gives."""
        types: dict[str, Any] = {}
        for field in self._schema:
            if field.name in self._files:
                types |= {field.name: field.type["bytes"].type, _path_of(field.name): field.type["path"].type}
            else:
                types[field.name] = field.type
        return types | dict.fromkeys(self._ranges, pa.int64())

    def columns(self, batches: Iterable[Any]) -> Iterator[dict[str, Any]]:
        """For each of the file's batches."""
        start = 0
        for batch in batches:
            columns, end = dict(zip(batch.schema.names, batch.columns, strict=True)), start + batch.num_rows
            for name in self._files:
                parts = dict(zip((part.name for part in columns[name].type), columns[name].flatten(), strict=True))
                columns |= {name: parts["bytes"], _path_of(name): parts["path"]}
            yield columns | {name: pa.array(values[start:end], pa.int64()) for name, values in self._ranges.items()}
            start = end


def _path_of(name: str) -> str:
    return f"{name}_path"


def _is_file(field: Any) -> bool:
    kind = field.type
    is_pair = pa.types.is_struct(kind) and sorted(part.name for part in kind) == ["bytes", "path"]
    return bool(is_pair and kind["bytes"].type in (pa.binary(), pa.large_binary(), pa.binary_view()))
