"""A field's value to its content and extents, and back."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any

import msgpack
import numpy as np

from recordfmt import limits
from recordfmt.schema import images, nested
from recordfmt.schema.fields import Field
from recordfmt.schema.numbers import to_numbers, to_shape
from recordfmt.schema.refusal import Refusal, describe

# Content is bytes or a flat array of uint8.
Content = tuple[Any, tuple[int, ...]]

_STRUCT_CODES = {"int8": "b", "int16": "h", "int32": "i", "int64": "q"}
_STRUCT_CODES |= {f"u{name}": code.upper() for name, code in _STRUCT_CODES.items()}


def extent_names(field: Field) -> tuple[str, ...]:
    if field.is_numeric:
        return ("dimension",) * (field.shape or ()).count(-1)
    if field.shape:
        return ("size", "items")
    return {"string": ("size", "code points"), "image": ("size", "height", "width")}.get(field.type, ("size",))


def scalar_packer(field: Field, rounding: bool) -> Callable[[Any], bytes]:
    dtype, code = field.dtype, _STRUCT_CODES.get(field.type)

    def pack(value: Any) -> bytes:
        if code and (type(value) is int or (isinstance(value, np.integer) and value.dtype.kind != "m")):
            try:
                return struct.pack("<" + code, int(value))
            except struct.error:
                pass  # the general way says why
        return to_shape(to_numbers(value, dtype, rounding), (), value).tobytes()

    return pack


def content_packer(field: Field, rounding: bool) -> Callable[[Any], Content]:
    """The function from a value that is neither a scalar nor None to its content. It raises `Refusal`."""
    if field.is_numeric:
        return partial(_pack_array, field.dtype, field.shape or (), rounding)
    if field.shape:
        return partial(_pack_list, {"string": _text, "bytes": _binary, "image": _image_file}[field.type])
    return {"string": _pack_string, "bytes": _pack_bytes, "image": _pack_image, "msgpack": _pack_nested}[field.type]


def _pack_array(dtype: np.dtype[Any], shape: tuple[int, ...], rounding: bool, value: Any) -> Content:
    array = to_shape(to_numbers(value, dtype, rounding), shape, value)
    extents = tuple(size for size, declared in zip(array.shape, shape, strict=True) if declared < 0)
    return array.ravel().view(np.uint8), extents


def _text(value: Any) -> bytes:
    if not isinstance(value, str):
        raise Refusal(describe(value))
    return nested.utf8(value)


def _binary(value: Any) -> bytes:
    if not isinstance(value, bytes | bytearray) and not (isinstance(value, memoryview) and value.itemsize == 1):
        hint = "; encode it first" if isinstance(value, str) else ""
        raise Refusal(describe(value) + hint)
    return bytes(value)


def _image_file(value: Any) -> bytes:
    return images.encode(value)[0]


def _pack_string(value: Any) -> Content:
    data = _text(value)
    return data, (len(data), len(value))


def _pack_bytes(value: Any) -> Content:
    data = _binary(value)
    return data, (len(data),)


def _pack_image(value: Any) -> Content:
    data, height, width = images.encode(value)
    return data, (len(data), height, width)


def _pack_nested(value: Any) -> Content:
    try:
        return _pack_bytes(msgpack.packb(nested.plain(value)))
    except ValueError as error:
        raise Refusal(f"a value that msgpack cannot hold: {error}") from error


def _pack_list(pack_item: Callable[[Any], bytes], value: Any) -> Content:
    # A 3-D array is one picture or several grey ones: the writer cannot tell.
    is_stack = getattr(value, "ndim", None) == (4 if pack_item is _image_file else 1)
    if not isinstance(value, list | tuple) and not is_stack:
        raise Refusal(f"{describe(value)}, not a list")
    items = []
    for at, item in enumerate(value):
        try:
            items.append(pack_item(item))
        except Refusal as refusal:
            raise Refusal(f"a list whose item {at} is {refusal}") from None
        if len(items[-1]) > limits.ITEM_BYTES:
            raise Refusal(f"a list whose item {at} is above the limit of 4 GiB")
    data = msgpack.packb(items, use_bin_type=pack_item is not _text)  # without it, bytes are packed as text
    return data, (len(data), len(items))


class Malformed(Exception):
    """Content that its type does not allow. The message reads on from "holds"."""


def content_unpacker(field: Field, image_mode: str) -> Callable[[bytes], Any] | None:
    """The function from content to value, for the types that the kernel gives as bytes and users get otherwise."""
    if field.type == "msgpack":
        return _unpack_nested
    if field.is_numeric:
        return None
    decodes = field.type == "image" and image_mode != "bytes"
    if not field.shape:
        return partial(_unpack_image, image_mode) if decodes else None
    if decodes:
        return lambda data: [_unpack_image(image_mode, item) for item in _unpack_list(bytes, data)]
    return partial(_unpack_list, str if field.type == "string" else bytes)


def _no_extensions(code: int, data: bytes) -> None:
    raise ValueError(f"extension type {code}")


def _unpack(data: bytes) -> Any:
    try:
        return msgpack.unpackb(data, strict_map_key=False, ext_hook=_no_extensions, max_ext_len=0)
    except (ValueError, TypeError, OverflowError) as error:
        raise Malformed(f"malformed msgpack ({error or type(error).__name__})") from None


def _unpack_nested(data: bytes) -> Any:
    value = _unpack(data)
    if len(data) > limits.NESTING and nested.is_too_deep(value):
        raise Malformed(f"a value nested more than {limits.NESTING} deep")
    return value


def _unpack_list(kind: type, data: bytes) -> Any:
    items = _unpack(data)
    if type(items) is not list or not set(map(type, items)) <= {kind}:
        raise Malformed(f"no list of {kind.__name__}")
    return items


def _unpack_image(mode: str, data: bytes) -> Any:
    try:
        return images.decode(data, mode)
    except images.Undecodable as error:
        raise Malformed(str(error)) from error
