"""The Arrow form of a field: its type, with all that is needed to give values that type."""

import dataclasses
from collections.abc import Collection
from typing import Any

import pyarrow as pa
from pyarrow import types

from recordfmt.arrow.nesting import LeafPath, holds_files, nested_fields
from recordfmt.arrow.origin import Origin
from recordfmt.arrow.times import is_time
from recordfmt.export.arrow import BatchWithNulls, image_files, plain_array
from recordfmt.export.arrow_numbers import number_type
from recordfmt.export.typed.building import Builder
from recordfmt.export.typed.casting import Caster, Misfit
from recordfmt.schema import Field

_FILE = pa.struct({"bytes": pa.binary(), "path": pa.string()})  # Hugging Face's type for a file
_FEATURES = {"image": "Image", "audio": "Audio", "video": "Video"}
_LONGEST_FIXED_LIST = 2**31 - 1


class Form:
    """One way to give a field as an Arrow column.

    Args:
        field: The field.
        origin: The column, as it was when the field came from it or as it is to be. Its `paths` must be in the view.
        packed: The places at which values are written in MessagePack.
    """

    def __init__(self, field: Field, origin: Origin, packed: Collection[LeafPath] = ()) -> None:
        self.origin, self._field = origin, field
        self._builder, self._caster = Builder(origin.has_json_values, packed), Caster(origin.categories)
        self._holds_files = holds_files(origin.column.type)

    @classmethod
    def default(cls, field: Field) -> "Form":
        """Return the form of a field that came from no Arrow column, and is not `msgpack`."""
        if field.type in _FEATURES:
            column = pa.field("", pa.list_(_FILE) if field.shape else _FILE)
            return cls(field, Origin(column, features={(): {"_type": _FEATURES[field.type]}}))
        own = number_type(field) if field.is_numeric else pa.large_string() if field.type == "string" else None
        own = pa.large_binary() if own is None else own
        for size in reversed(field.shape or ()):
            own = pa.list_(own, size) if 0 < size <= _LONGEST_FIXED_LIST else pa.large_list(own)
        return cls(field, Origin(pa.field("", own)))

    @property
    def names(self) -> list[str]:
        """The fields that the column is made of."""
        return [self._field.name] if self.origin.paths is None else [self._field.name, self.origin.paths]

    @property
    def is_in_doubt(self) -> bool:
        """Whether the field's type allows values that the column's does not, other than those of 2 GB or more."""
        field = self._field
        if field.type == "msgpack" or (self.origin.paths is not None and (field.nullable or bool(field.shape))):
            return True
        inside = [one.type for _, one in nested_fields(self.origin.column)]
        return any(map(_is_narrower, inside)) or (field.varies and any(map(types.is_fixed_size_list, inside)))

    def values(self, batch: BatchWithNulls) -> list[Any] | pa.Array:
        """Return the field's rows in a batch, for `array`. Either kind of result can be sliced."""
        column, nulls = batch[self._field.name]
        if not self._holds_files:
            return list(column) if self._field.type == "msgpack" else plain_array(self._field, column, nulls)
        paths = [None] * len(column) if self.origin.paths is None else batch[self.origin.paths][0]
        return list(zip(map(image_files, column) if self._field.type == "image" else column, paths, strict=True))

    def array(self, values: list[Any] | pa.Array) -> pa.Array:
        """Return some of the rows that `values` gave as the column, or raise `Misfit`."""
        target = self.origin.column.type
        if self._holds_files:
            values = [_with_path(content, path) for content, path in values]
        if isinstance(values, list):
            values = self._builder.build(values, _as_nested_lists(target))
        return self._caster.cast(values, target)


def origin_form(field: Field, origin: Origin, other_fields: Collection[Field]) -> Form:
    """Return the form of the column that a field came from. It takes in the field of its paths, if there is one."""
    has_paths = any(one.name == origin.paths and one.type in ("string", "msgpack") for one in other_fields)
    return Form(field, origin if has_paths else dataclasses.replace(origin, paths=None))


def _is_narrower(own: pa.DataType) -> bool:
    """Return whether a type has fewer values than the field type that stores it."""
    is_parsed = is_time(own) or types.is_decimal(own) or isinstance(own, pa.JsonType)
    return bool(is_parsed or types.is_dictionary(own) or types.is_fixed_size_binary(own) or types.is_null(own))


def _as_nested_lists(own: pa.DataType) -> pa.DataType:
    """Return the nesting that a column's values are stored with, which for tensors is not that of their flat type."""
    if not isinstance(own, pa.FixedShapeTensorType) or sorted(own.permutation or []) != (own.permutation or []):
        return own
    nested = own.value_type
    for _ in own.shape:
        nested = pa.large_list(nested)
    return nested


def _with_path(content: Any, path: Any) -> Any:
    """Return a file, or each of a list, as a dict of its bytes and its path. One that is a dict already stays so."""
    if isinstance(content, bytes):
        return {"bytes": content, "path": path}
    if path is None:
        return [_with_path(one, None) for one in content] if isinstance(content, list) else content
    if not (isinstance(content, list) and isinstance(path, list) and len(content) == len(path)):
        raise Misfit((), f"no file for the path {path!r:.80}")
    return list(map(_with_path, content, path))
