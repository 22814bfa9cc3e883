"""Give a plain Arrow array another type, and refuse any value that would change by that.

A plain array has large lists, and leaves as a dataset stores them: times and decimals are text, and durations are
counts. This undoes what `convert/formats/arrow/columns.py` does.
"""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from recordfmt.arrow.nesting import LeafPath, is_list, list_lengths, list_offsets, map_entries, with_entries
from recordfmt.arrow.times import is_time, times_from_text

_SHARED_DICTIONARY_BYTES = 1 << 20


class Misfit(Exception):
    """A type does not hold some value.

    Args:
        path: Where the value lies within its field.
        what: The words for it, which complete the sentence "the field has ...".
    """

    def __init__(self, path: LeafPath, what: str) -> None:
        super().__init__(f"{what} at {'.'.join(path)!r}" if path else what)


class Caster:
    """A converter of one column's batches to its final type.

    Once it has been shown all of them, they share each dictionary, unless that is large. Arrow's file format and Lance
    need that, and pandas makes one set of categories of it.

    Args:
        categories: The values of each ordered dictionary, by its path.
    """

    def __init__(self, categories: Mapping[LeafPath, list[Any]]) -> None:
        self._categories = categories
        self._dictionaries: dict[LeafPath, pa.Array] = {}

    def cast(self, array: pa.Array, target: pa.DataType, path: LeafPath = ()) -> pa.Array:
        """Return the same values with this type, or raise `Misfit`."""
        if array.type == target and not types.is_nested(target):
            return array
        try:
            return self._cast(array, target, path)
        except (pa.ArrowException, ValueError) as error:
            raise Misfit(path, f"a value ({error!s:.200})") from None

    def _cast(self, array: pa.Array, target: pa.DataType, path: LeafPath) -> pa.Array:
        if isinstance(target, pa.BaseExtensionType):
            storage = self.cast(_as_storage(array, target, path), target.storage_type, path)
            return pa.ExtensionArray.from_storage(target, storage)
        if types.is_dictionary(target):
            return self._dictionary(array, target, path)
        if types.is_run_end_encoded(target):
            return pc.run_end_encode(self.cast(array, target.value_type, path), run_end_type=target.run_end_type)
        if types.is_map(target):
            keys, items = map_entries(array)
            keys = self._child(keys, target.key_field, (*path, "key"))
            items = self._child(items, target.item_field, (*path, "value"))
            return with_entries(array, keys, items, target)
        if types.is_struct(target):
            return self._structs(array, target, path) if target.num_fields else array
        if is_list(target):
            return self._lists(array, target, path)
        return _leaves(array, target, path)

    def _child(self, array: pa.Array, field: pa.Field, path: LeafPath, null_parents: int = 0) -> pa.Array:
        if not field.nullable and array.null_count > null_parents:
            raise Misfit(path, "None")
        return self.cast(array, field.type, path)

    def _structs(self, array: pa.Array, target: pa.StructType, path: LeafPath) -> pa.Array:
        pairs = zip(array.flatten(), target, strict=True)
        members = [self._child(member, field, (*path, field.name), array.null_count) for member, field in pairs]
        return pa.StructArray.from_arrays(members, fields=list(target), mask=_nulls(array))

    def _lists(self, array: pa.Array, target: pa.DataType, path: LeafPath) -> pa.Array:
        if not is_list(array.type):
            raise Misfit(path, "a value that is no list")
        if types.is_fixed_size_list(target):
            return self._fixed_size_lists(array, target, path)
        items = self._child(array.flatten(), target.value_field, path)
        is_large = types.is_large_list(target) or types.is_large_list_view(target)
        offsets = pa.array(list_offsets(array), pa.int64() if is_large else pa.int32())
        if types.is_list(target) or types.is_large_list(target):
            kind = pa.LargeListArray if is_large else pa.ListArray
            return kind.from_arrays(offsets, items, type=target, mask=_nulls(array))
        sizes, kind = (
            pa.array(list_lengths(array), offsets.type),
            pa.LargeListViewArray if is_large else pa.ListViewArray,
        )
        return kind.from_arrays(offsets[:-1], sizes, items, type=target, mask=_nulls(array))

    def _fixed_size_lists(self, array: pa.Array, target: pa.FixedSizeListType, path: LeafPath) -> pa.Array:
        size, items = target.list_size, _items_of_size(array, target.list_size, path)
        if not len(items):  # `from_arrays` would divide by a size of 0
            return (
                pa.array(array.to_pylist(), target) if array.null_count < len(array) else pa.nulls(len(array), target)
            )
        if array.null_count:  # a null takes the room of a list too, so it gets a copy of the first
            starts = list_offsets(array)[:-1] * np.asarray(array.is_valid())
            items = items.take((starts[:, None] + np.arange(size)).ravel())
        items = self._child(items, target.value_field, path)
        return pa.FixedSizeListArray.from_arrays(items, type=target, mask=_nulls(array))

    def _dictionary(self, array: pa.Array, target: pa.DictionaryType, path: LeafPath) -> pa.Array:
        if path not in self._dictionaries:
            self._dictionaries[path] = pa.array(self._categories.get(path, []), array.type)
        known, present = self._dictionaries[path], pc.unique(array).drop_null()
        new = present.filter(pc.invert(pc.is_in(present, known)))
        if len(new) and target.ordered:
            raise Misfit(path, f"{new[0].as_py()!r:.80}, which is none of its ordered categories")
        if len(new):
            is_too_large = known.nbytes > _SHARED_DICTIONARY_BYTES and target.index_type.bit_width >= 32
            known = self._dictionaries[path] = present if is_too_large else pa.concat_arrays([known, new])
        indices = pc.index_in(array, known, skip_nulls=True).cast(target.index_type)
        return pa.DictionaryArray.from_arrays(
            indices, self.cast(known, target.value_type, path), ordered=target.ordered
        )


def _nulls(array: pa.Array) -> pa.Array | None:
    return array.is_null() if array.null_count else None


def _items_of_size(lists: pa.Array, size: int, path: LeafPath) -> pa.Array:
    """Return the items of some lists, each of which must have this many unless it is null."""
    lengths = list_lengths(lists.drop_null() if lists.null_count else lists)
    if (lengths != size).any():
        raise Misfit(path, f"a list of {lengths[lengths != size][0]} items in place of {size}")
    return lists.flatten()


def _as_storage(array: pa.Array, target: pa.BaseExtensionType, path: LeafPath) -> pa.Array:
    """Return values as an extension type lays them out, if they are valid for it."""
    if isinstance(target, pa.JsonType):
        for text in array.drop_null().to_pylist():
            json.loads(text)
    if not isinstance(target, pa.FixedShapeTensorType) or not is_list(array.type.value_type):
        return array
    items = array
    for axis, size in enumerate(target.shape):
        if axis and items.null_count:
            raise Misfit(path, "None in place of a list")
        items = _items_of_size(items, size, path)
    offsets = np.concatenate([[0], np.cumsum(array.is_valid().to_numpy(False))]) * math.prod(target.shape)
    return pa.LargeListArray.from_arrays(offsets, items, mask=_nulls(array))


def _leaves(array: pa.Array, target: pa.DataType, path: LeafPath) -> pa.Array:
    """Return leaves with this type. Text must be spelled as this type's values are stored, so that it means them."""
    if types.is_null(target):
        if array.null_count < len(array):
            raise Misfit(path, "a value that is not None")
        return pa.nulls(len(array))
    if is_time(target):
        return times_from_text(array, target)
    cast = array.cast(target)
    if types.is_decimal(target) and not cast.cast(array.type).equals(array):
        raise Misfit(path, f"text that is not spelled as a {target} is")
    if types.is_floating(target):
        is_same = pc.or_(pc.equal(cast.cast(array.type), array), pc.is_nan(array))
        if not pc.all(is_same, min_count=0).as_py():
            raise Misfit(path, f"a number that {target} would round")
    return cast
