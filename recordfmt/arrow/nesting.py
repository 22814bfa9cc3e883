"""Reach the leaves of nested Arrow arrays: the values inside any number of lists, structs and maps."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import types

# The names of the struct members that lead from a column to one of its leaves. Lists add nothing to it.
LeafPath = tuple[str, ...]

TEXT_TYPES = (pa.string(), pa.large_string(), pa.string_view())
BINARY_TYPES = (pa.binary(), pa.large_binary(), pa.binary_view())


def is_list(arrow_type: pa.DataType) -> bool:
    """Return whether a type is any of Arrow's five kinds of list. A map is not."""
    list_types = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
    return isinstance(arrow_type, list_types) and not types.is_map(arrow_type)


def holds_files(arrow_type: pa.DataType) -> bool:
    """Return whether a type is Hugging Face's for a file, a struct of `bytes` and `path`, or is a list of that."""
    cell = arrow_type.value_type if is_list(arrow_type) else arrow_type
    if not types.is_struct(cell) or sorted(member.name for member in cell) != ["bytes", "path"]:
        return False
    content = decoded_type(cell["bytes"].type)
    return bool(content in BINARY_TYPES or types.is_fixed_size_binary(content) or types.is_null(content))


def decoded_type(arrow_type: pa.DataType) -> pa.DataType:
    """Return the type of the values that an extension type, a dictionary or a run-end encoding stands for."""
    if isinstance(arrow_type, pa.BaseExtensionType):
        return decoded_type(arrow_type.storage_type)
    if types.is_dictionary(arrow_type) or types.is_run_end_encoded(arrow_type):
        return decoded_type(arrow_type.value_type)
    return arrow_type


def decoded(array: pa.Array) -> pa.Array:
    """Return an array without its extension type, dictionary or run-end encoding."""
    if isinstance(array, pa.ExtensionArray):
        return decoded(array.storage)
    if types.is_run_end_encoded(array.type):
        return decoded(pc.run_end_decode(array))
    if types.is_dictionary(array.type):
        values = array.dictionary
        if values.type in (pa.string_view(), pa.binary_view()):  # as polars writes, and which `take` does not support
            return pa.array(array.to_pylist(), values.type)
        return decoded(values.take(array.indices))
    return array


def leaf_types(arrow_type: pa.DataType, path: LeafPath = ()) -> Iterator[tuple[LeafPath, pa.DataType]]:
    """Yield the path and the type of each leaf, in the order in which `map_leaves` meets them."""
    arrow_type = decoded_type(arrow_type)
    if types.is_map(arrow_type):
        yield from leaf_types(arrow_type.key_type, (*path, "key"))
        yield from leaf_types(arrow_type.item_type, (*path, "value"))
    elif is_list(arrow_type):
        yield from leaf_types(arrow_type.value_type, path)
    elif types.is_struct(arrow_type):
        for member in arrow_type:
            yield from leaf_types(member.type, (*path, member.name))
    else:
        yield path, arrow_type


def nested_fields(field: pa.Field, path: LeafPath = ()) -> Iterator[tuple[LeafPath, pa.Field]]:
    """Yield a field and all those inside it, each with its path. That includes what an encoding stands for."""
    yield path, field
    own = field.type
    if isinstance(own, pa.BaseExtensionType):
        yield from nested_fields(pa.field("", own.storage_type), path)
    elif types.is_dictionary(own) or types.is_run_end_encoded(own):
        yield from nested_fields(pa.field("", own.value_type), path)
    elif types.is_map(own):
        yield from nested_fields(own.key_field, (*path, "key"))
        yield from nested_fields(own.item_field, (*path, "value"))
    elif is_list(own):
        yield from nested_fields(own.value_field, path)
    elif types.is_struct(own):
        for member in own:
            yield from nested_fields(member, (*path, member.name))


def dictionaries_in(array: pa.Array, path: LeafPath = ()) -> Iterator[tuple[LeafPath, pa.DictionaryArray]]:
    """Yield each array inside this one that is encoded with a dictionary, with its path."""
    if isinstance(array, pa.ExtensionArray):
        yield from dictionaries_in(array.storage, path)
    elif types.is_dictionary(array.type):
        yield path, array
    elif types.is_map(array.type):
        yield from dictionaries_in(array.keys, (*path, "key"))
        yield from dictionaries_in(array.items, (*path, "value"))
    elif is_list(array.type) or types.is_run_end_encoded(array.type):
        yield from dictionaries_in(array.values, path)
    elif types.is_struct(array.type):
        for number, member in enumerate(array.type):
            yield from dictionaries_in(array.field(number), (*path, member.name))


def map_leaves(array: pa.Array, change: Callable[[LeafPath, pa.Array], pa.Array], path: LeafPath = ()) -> pa.Array:
    """Return an array with the same nesting and nulls, in which `change` has replaced each array of leaves."""
    array = decoded(array)
    if types.is_map(array.type):
        keys, values = map_entries(array)
        keys, values = map_leaves(keys, change, (*path, "key")), map_leaves(values, change, (*path, "value"))
        return with_entries(array, keys, values)
    if is_list(array.type):
        return with_items(array, map_leaves(array.flatten(), change, path))
    if types.is_struct(array.type) and array.type.num_fields:
        names = [member.name for member in array.type]
        members = [map_leaves(one, change, (*path, name)) for name, one in zip(names, array.flatten(), strict=True)]
        return pa.StructArray.from_arrays(members, names, mask=array.is_null())
    return change(path, array)


def with_items(lists: pa.Array, items: pa.Array) -> pa.Array:
    """Return lists of the same lengths as `lists`, which hold `items` in place of `lists.flatten()`."""
    return pa.LargeListArray.from_arrays(list_offsets(lists), items, mask=lists.is_null())


def map_entries(maps: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return the keys of all the maps in one array, and their values in another."""
    offsets = _map_offsets(maps)
    return maps.keys[offsets[0] : offsets[-1]], maps.items[offsets[0] : offsets[-1]]


def with_entries(maps: pa.Array, keys: pa.Array, values: pa.Array, map_type: pa.MapType | None = None) -> pa.Array:
    """Return maps of the same sizes as `maps`, which hold these keys and values in place of their own."""
    offsets = _map_offsets(maps)
    return pa.MapArray.from_arrays(offsets - offsets[0], keys, values, map_type, mask=maps.is_null())


def list_lengths(lists: pa.Array) -> NDArray[np.int64]:
    """Return the length of each list, with 0 for a null."""
    return np.asarray(pc.list_value_length(lists).fill_null(0), np.int64)


def list_offsets(lists: pa.Array) -> NDArray[np.int64]:
    """Return where each list starts in `lists.flatten()`, and then where the last one ends."""
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(list_lengths(lists))])


def _map_offsets(maps: pa.Array) -> NDArray[np.int32]:
    return np.asarray(maps.offsets if len(maps) else [0], np.int32)  # an empty array need have none
