"""Describe columns as Hugging Face's "features", by which `datasets` knows images, sounds and class labels."""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
from pyarrow import types

from recordfmt.arrow.nesting import BINARY_TYPES, TEXT_TYPES, LeafPath, is_list

FEATURES_KEY = b"huggingface"
Features = Mapping[LeafPath, Mapping[str, Any]]  # what is special at some places of a column, as JSON


class _NoFeature(Exception):
    """A type is one that `datasets` cannot describe."""


def column_feature(arrow_type: pa.DataType, special: Features) -> Mapping[str, Any] | None:
    """Return the description of a whole column, or None if its type says all or has no description."""
    try:
        return _feature(arrow_type, special, ()) if special else None
    except _NoFeature:
        return None


def features_text(features: Mapping[str, Mapping[str, Any]]) -> str:
    """Return the value for `FEATURES_KEY` in a schema's metadata. `datasets` goes by the types of the other columns."""
    return json.dumps({"info": {"features": features}})


def _feature(own: pa.DataType, special: Features, path: LeafPath) -> Mapping[str, Any]:
    # A path does not count lists, so it leads to their items, unless those lists are the feature's own.
    if path in special and (not is_list(own) or str(special[path].get("_type")).startswith("Array")):
        return special[path]
    if types.is_struct(own):
        return {member.name: _feature(member.type, special, (*path, member.name)) for member in own}
    if types.is_large_list(own):
        return {"_type": "LargeList", "feature": _feature(own.value_type, special, path)}
    if types.is_list(own) or types.is_fixed_size_list(own):
        length = getattr(own, "list_size", -1)
        return {"_type": "List", "feature": _feature(own.value_type, special, path), "length": length}
    if isinstance(own, pa.JsonType):
        return {"_type": "Json"}
    return {"_type": "Value", "dtype": _dtype(own)}


def _dtype(own: pa.DataType) -> str:
    """Return the name that a `Value` has for a type."""
    if types.is_floating(own):
        return f"float{own.bit_width}"
    if types.is_date(own):
        return f"date{own.bit_width}"
    is_decimal = types.is_decimal128(own) or types.is_decimal256(own)
    is_plain = types.is_primitive(own) and not types.is_interval(own)
    if is_plain or is_decimal or types.is_null(own) or own in TEXT_TYPES or own in BINARY_TYPES:
        return str(own)
    raise _NoFeature
