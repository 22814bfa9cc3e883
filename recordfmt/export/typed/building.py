"""Make a plain Arrow array of nested Python values, and refuse any that a type would hold only in part.

`pa.array` is no use for that: it drops a key that a struct lacks, and takes bytes for text and a bool for a number.
"""

import itertools
import json
from collections.abc import Collection
from typing import Any

import msgpack
import numpy as np
import pyarrow as pa
from pyarrow import types

from recordfmt.arrow.nesting import BINARY_TYPES, LeafPath, decoded_type, is_list
from recordfmt.export.arrow_numbers import offsets_of
from recordfmt.export.typed.casting import Misfit
from recordfmt.schema.refusal import describe


class Builder:
    """A builder of arrays that a `Caster` can give a type: with large lists, and with leaves as a dataset stores them.

    Args:
        has_json_values: Whether a value at a place of the type JSON is to be written as JSON, or is its text already.
        packed: The places at which values are to be written in MessagePack.
    """

    def __init__(self, has_json_values: bool, packed: Collection[LeafPath] = ()) -> None:
        self._has_json_values, self._packed = has_json_values, packed

    def build(self, values: list[Any], target: pa.DataType, path: LeafPath = ()) -> pa.Array:
        """Return the values as an array with the nesting of a type, or raise `Misfit`."""
        if isinstance(target, pa.JsonType) and self._has_json_values:
            texts = [None if value is None else _as_json(value, path) for value in values]
            return pa.ExtensionArray.from_storage(target, pa.array(texts, target.storage_type))
        target = decoded_type(target)
        if types.is_map(target):
            return self._maps(values, target, path)
        if is_list(target):
            lists, nulls = _containers(values, list, path)
            items = self.build(list(itertools.chain.from_iterable(lists)), target.value_type, path)
            return pa.LargeListArray.from_arrays(_offsets(lists), items, mask=nulls)
        if types.is_struct(target):
            return self._structs(values, target, path)
        if path in self._packed:
            values = [None if value is None else msgpack.packb(value) for value in values]
        return _leaves(values, target, path)

    def _structs(self, values: list[Any], target: pa.StructType, path: LeafPath) -> pa.Array:
        dicts, nulls = _containers(values, dict, path)
        names = [member.name for member in target]
        if others := set(itertools.chain.from_iterable(dicts)).difference(names):
            raise Misfit(path, f"the key {min(others, key=repr)!r}")
        if not names:
            return pa.array(values, target)
        members = [
            self.build(list(map(dict.get, dicts, itertools.repeat(one.name))), one.type, (*path, one.name))
            for one in target
        ]
        return pa.StructArray.from_arrays(members, names, mask=nulls)

    def _maps(self, values: list[Any], target: pa.MapType, path: LeafPath) -> pa.Array:
        dicts, nulls = _containers(values, dict, path)
        keys = self.build(list(itertools.chain.from_iterable(dicts)), target.key_type, (*path, "key"))
        if keys.null_count:
            raise Misfit(path, "the key None")
        if target.keys_sorted and any(list(one) != sorted(one) for one in dicts):
            raise Misfit(path, "keys that are not sorted")
        items = list(itertools.chain.from_iterable(map(dict.values, dicts)))
        offsets = pa.array(_offsets(dicts), pa.int32())
        return pa.MapArray.from_arrays(offsets, keys, self.build(items, target.item_type, (*path, "value")), mask=nulls)


def _check_kinds(values: list[Any], allowed: set[type], path: LeafPath) -> bool:
    """Raise `Misfit` for a value of any other Python type than these, and return whether some value is None."""
    kinds = set(map(type, values))
    if others := kinds - allowed - {type(None)}:
        raise Misfit(path, describe(next(value for value in values if type(value) in others)))
    return type(None) in kinds


def _containers(values: list[Any], kind: type, path: LeafPath) -> tuple[list[Any], pa.Array | None]:
    """Return lists or dicts with an empty one for each None, and a mask of those if there is any."""
    if not _check_kinds(values, {kind}, path):
        return values, None
    empty = kind()
    return [empty if value is None else value for value in values], pa.array([value is None for value in values])


def _offsets(containers: list[Any]) -> pa.Array:
    return pa.array(offsets_of(np.fromiter(map(len, containers), np.int64, len(containers))))


def _leaves(values: list[Any], target: pa.DataType, path: LeafPath) -> pa.Array:
    if types.is_interval(target):
        _check_kinds(values, {list}, path)
        _check_kinds([part for value in values for part in value or ()], {int}, path)
        values, plain = [None if value is None else tuple(value) for value in values], target
    else:
        allowed, plain = _plain_leaf(target)
        _check_kinds(values, allowed, path)
    try:
        return pa.array(values, plain)
    except (pa.ArrowException, OverflowError, TypeError) as error:
        raise Misfit(path, f"a number out of range ({error})") from None


def _plain_leaf(target: pa.DataType) -> tuple[set[type], pa.DataType]:
    """Return the Python types of the stored values that stand for a leaf's, and the Arrow type that holds those."""
    if types.is_null(target):
        return set(), target
    if types.is_boolean(target):
        return {bool}, target
    if types.is_integer(target):
        return {int}, target
    if types.is_duration(target):
        return {int}, pa.int64()
    if types.is_floating(target):
        return {int, float}, pa.float64()
    if target in BINARY_TYPES or types.is_fixed_size_binary(target):
        return {bytes}, pa.large_binary()
    return {str}, pa.large_string()


def _as_json(value: object, path: LeafPath) -> str:
    """Return a value's JSON if that gives the value back, which it does not for a key that is a number."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError):
        text = None
    if text is None or (type(value) in (list, dict) and json.loads(text) != value):
        raise Misfit(path, f"{describe(value)} that JSON cannot hold")
    return text
