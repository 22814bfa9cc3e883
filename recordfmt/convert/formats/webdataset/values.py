"""The types of a WebDataset's fields, and the values that its files hold."""

import io
import json
from typing import IO

import numpy as np

from recordfmt.convert.common.npy_header import read_npy_header
from recordfmt.convert.common.unifying import unified
from recordfmt.schema import Field
from recordfmt.schema.fields import ITEM_SIZES

_TYPES_BY_SUFFIX = {
    **dict.fromkeys(("jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff", "ppm", "pgm", "pbm"), "image"),
    **dict.fromkeys(("jfif", "jp2", "avif"), "image"),
    **dict.fromkeys(("txt", "text"), "string"),
    "cls": "int64",
    "json": "msgpack",
}


def last_suffix(extension: str) -> str:
    """Return the part of an extension that tells the file's format: "png" for "seg.png"."""
    return extension.rpartition(".")[2]


def type_of(extension: str) -> str:
    """Return the type of the field for an extension that is not an array's."""
    return _TYPES_BY_SUFFIX.get(last_suffix(extension), "bytes")


def widen(field: Field | None, name: str, npy_file: IO[bytes]) -> Field:
    """Return a field that holds both the arrays so far, which fit `field`, and the one in `npy_file`.

    If the first array is not numeric, as a pickle is not, the field keeps the files as bytes.
    """
    shape, _, dtype = read_npy_header(npy_file)
    if field is None:
        return Field(name, dtype.name, shape) if dtype.name in ITEM_SIZES else Field(name, "bytes")
    if dtype.name not in ITEM_SIZES:
        return field
    return unified([field, Field(name, dtype.name, shape)]) or field


def decode(data: bytes, field: Field) -> object:
    """Return a file's content as a value for its field, or raise `ValueError`."""
    if (field.type in ("bytes", "image") or field.is_recording) and field.shape is None:
        return data
    if last_suffix(field.name) == "npy":
        file = io.BytesIO(data)
        shape, is_fortran_order, dtype = read_npy_header(file)
        return np.frombuffer(file.read(), dtype).reshape(shape, order="F" if is_fortran_order else "C")
    if field.type == "string" and field.shape is None:
        return data.decode()
    return int(data) if field.is_scalar and field.is_integer else json.loads(data)
