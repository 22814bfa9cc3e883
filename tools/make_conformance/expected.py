"""Write `expected.json` from the values given to a writer, in the encoding of spec/conformance/README.md."""

import hashlib
import json
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from .build import fields

LONGEST_SPELLED_OUT = 1024


def json_lines(items: Iterable[Any]) -> str:
    """Give a JSON array with an item on each line, which keeps files small and their diffs readable."""
    return "[" + ",".join("\n" + json.dumps(item, separators=(",", ":")) for item in items) + "\n]"


def dtype(type_name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, type_name, type_name))


def encode_bytes(data: bytes) -> Any:
    return data.hex() if len(data) <= LONGEST_SPELLED_OUT else {"sha256": hashlib.sha256(data).hexdigest()}


def encode_object(value: Any) -> Any:
    match value:
        case None | bool() | str():
            return value
        case int():
            return {"int": str(value)}
        case float():
            return {"float": struct.pack("<d", value).hex()}
        case bytes():
            return {"bin": value.hex()}
        case list():
            return [encode_object(item) for item in value]
        case _:
            return {"map": [[encode_object(key), encode_object(item)] for key, item in value.items()]}


def encode(field: dict[str, Any], value: Any) -> Any:
    if value is None or field["type"] == "msgpack":
        return encode_object(value)
    if field["type"] in ("string", "bytes", "image", "audio", "video"):
        if field["shape"] is not None:
            return [encode(field | {"shape": None}, item) for item in value]
        if field["type"] == "string":
            return value if len(value.encode()) <= LONGEST_SPELLED_OUT else encode_bytes(value.encode())
        return encode_bytes(value)
    array = np.asarray(value, dtype(field["type"]))
    items = encode_bytes(array.tobytes())
    return items if field["shape"] is None else {"shape": list(array.shape), "items": items}


def encoded_rows(schema: dict[str, str], records: list[dict[str, Any]]) -> list[list[Any]]:
    schema_fields = fields(schema)
    return [[encode(field, record[field["name"]]) for field in schema_fields] for record in records]


def write_expected(
    folder: Path,
    about: str,
    path: str,
    schema: dict[str, str],
    records: list[dict[str, Any]],
    metadata: dict[str, Any] | None = None,
    **further: Any,
) -> None:
    members = {
        "about": json.dumps(about),
        "path": json.dumps(path),
        "metadata": json.dumps(metadata or {}),
        "schema": json_lines(fields(schema)),
        "rows": json_lines(encoded_rows(schema, records)),
        **{key: json.dumps(value) for key, value in further.items()},
    }
    text = "{\n" + ",\n".join(f'"{key}": {value}' for key, value in members.items()) + "\n}\n"
    (folder / "expected.json").write_bytes(text.encode())
