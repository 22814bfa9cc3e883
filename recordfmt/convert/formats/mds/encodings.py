"""Decode the values of MDS columns. All numbers in them are little-endian."""

import struct
from collections.abc import Callable
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.convert.common.json_values import parse_json
from recordfmt.schema import Field

PICKLE = "pkl"
JSON_ENCODINGS = ("json", "str_int")

_DTYPES_BY_CODE = {
    **{bits: f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{bits + 1: f"int{bits}" for bits in (8, 16, 32, 64)},
    **{bits + 2: f"float{bits}" for bits in (16, 32, 64)},
}
_PIXELS_PER_BYTE = 8  # at most, in PIL's mode "1"


class Encoding(NamedTuple):
    """How a column is stored.

    Attributes:
        type: The field type of its values, or None if only the values can tell.
        decode: A function of a value's bytes, which raises one of `DECODING_ERRORS` if they are malformed.
    """

    type: str | None
    decode: Callable[[bytes], Any]


DECODING_ERRORS = (ValueError, LookupError, OverflowError, struct.error)


def encoding_named(name: str) -> Encoding:
    """Return the encoding that an index names, such as "ndarray:uint8:28,28". Raise `ValueError` if there is none."""
    if name in _ENCODINGS:
        return _ENCODINGS[name]
    family, dtype, sizes = [*name.split(":", 2), "", ""][:3]
    if family != "ndarray" or dtype not in ("", *_DTYPES_BY_CODE.values()):
        raise ValueError(f"the encoding {name!r} is unknown")
    shape = tuple(map(int, sizes.split(","))) if sizes else None
    return Encoding(str(Field("", dtype, shape)) if shape else None, partial(_array, dtype, shape))


def _little_endian(dtype: str) -> np.dtype[Any]:
    return np.dtype(dtype).newbyteorder("<")


def _scalar(dtype: np.dtype[Any], data: bytes) -> object:
    return np.frombuffer(data, dtype).item()


def _array(dtype: str, shape: tuple[int, ...] | None, data: bytes) -> NDArray[Any]:
    """Decode an array. Its dtype and its shape come first, unless the column fixes them."""
    at = 0
    if not dtype:
        dtype, at = _DTYPES_BY_CODE[data[0]], 1
    if shape is None:
        dimensions, size_code = divmod(data[at], 4)
        sizes = struct.Struct(f"<{dimensions}{'BHIQ'[size_code]}")
        shape = sizes.unpack_from(data, at + 1)
        at += 1 + sizes.size
    return np.frombuffer(data, _little_endian(dtype), offset=at).reshape(shape)


def _json(data: bytes) -> object:
    return parse_json(data.decode())


def _pixels(data: bytes) -> object:
    """Decode a PIL image: its width, its height, the length of its mode's name, that name, and its raw pixels."""
    from PIL import Image

    width, height, mode_bytes = struct.unpack_from("<3I", data)
    mode, pixels = data[12 : 12 + mode_bytes].decode(), data[12 + mode_bytes :]
    if not 0 < width * height <= _PIXELS_PER_BYTE * len(pixels):
        raise ValueError(f"{len(pixels):,} bytes are not an image of {width} by {height}")
    return Image.frombytes(mode, (width, height), pixels)


def _list(decode_item: Callable[[bytes], object], at: int, data: bytes) -> list[object]:
    """Decode a list that starts at byte `at`: the number of items, the size of each, and the items."""
    (count,) = struct.unpack_from("<I", data, at)
    ends = list(accumulate(struct.unpack_from(f"<{count}I", data, at + 4), initial=at + 4 + 4 * count))
    if ends[-1] != len(data):
        raise ValueError("the sizes of the list's items do not add up")
    return [decode_item(data[start:stop]) for start, stop in pairwise(ends)]


_ENCODINGS = {
    "bytes": Encoding("bytes", bytes),
    PICKLE: Encoding("bytes", bytes),
    "str": Encoding("string", bytes.decode),
    "str_decimal": Encoding("string", bytes.decode),
    "str_float": Encoding("float64", float),
    **dict.fromkeys(JSON_ENCODINGS, Encoding(None, _json)),
    "int": Encoding("int64", partial(_scalar, _little_endian("int64"))),
    **{name: Encoding(name, partial(_scalar, _little_endian(name))) for name in _DTYPES_BY_CODE.values()},
    "pil": Encoding("image", _pixels),
    **dict.fromkeys(("jpeg", "png"), Encoding("image", bytes)),
    "list[pil]": Encoding("image[-1]", partial(_list, _pixels, 4)),
    **dict.fromkeys(("list[jpeg]", "list[png]"), Encoding("image[-1]", partial(_list, bytes, 4))),
    **dict.fromkeys(("jpeg_array", "jpegarray"), Encoding("image[-1]", partial(_list, bytes, 0))),
}
