"""Turn the dtypes of arrays into the types of fields, and chunks of them into values of those types."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.convert.layout.arrays.plan import Names
from recordfmt.convert.source import BadInput
from recordfmt.schema import Field
from recordfmt.schema.fields import ITEM_SIZES

MOST_EMPTY_ROWS = 100_000  # that take no bytes in their file, whose size therefore does not limit them

_LAST_CODE_POINT = 0x10FFFF


class Leaf(NamedTuple):
    """An innermost part of a dtype, which makes one field. A plain dtype has one.

    Attributes:
        path: The names that lead to it in a structured dtype.
        dtype: Its dtype.
        shape: The shape of what one row holds of it.
    """

    path: Names
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @property
    def item_dtype(self) -> np.dtype[Any] | None:
        """If each item is a 1-D array of any length, its dtype."""
        items = self.dtype.metadata.get("vlen") if self.dtype.metadata else None
        return None if items is None or items is str or items is bytes else np.dtype(items)

    @property
    def enum(self) -> dict[str, int] | None:
        """If it is an enumeration, the number of each name."""
        return self.dtype.metadata.get("enum") if self.dtype.metadata else None

    def field(self, name: str, is_text: bool) -> Field:
        """Return the field that holds its values. `is_text` says whether bytes are UTF-8 text."""
        if self.dtype.name in ITEM_SIZES:
            return Field(name, self.dtype.name, self.shape or None)
        if (items := self.item_dtype) is not None:
            return Field(name, "msgpack") if self.shape else Field(name, items.name, (-1,))
        if len(self.shape) > 1:
            return Field(name, "msgpack")
        return Field(name, "string" if is_text or self.dtype.kind in "UM" else "bytes", (-1,) if self.shape else None)


def leaves(dtype: np.dtype[Any], shape: tuple[int, ...], path: Names = ()) -> Iterator[Leaf]:
    """Yield the innermost parts of a dtype, of which a row holds an array of `shape`."""
    shape, dtype = shape + dtype.shape, dtype.base
    if dtype.names:
        for name in dtype.names:
            yield from leaves(dtype[name], shape, (*path, name))
    else:
        yield Leaf(path, dtype, shape)


def dtype_problem(dtype: np.dtype[Any], shape: tuple[int, ...], other_kinds: str) -> str | None:
    """Return why no field holds an array, or None. `other_kinds` are NumPy's letters for what may be no number."""
    if not dtype.itemsize:
        return "its dtype is empty"
    for leaf in leaves(dtype, shape[1:]):
        items = leaf.item_dtype
        if (leaf.dtype if items is None else items).name not in ITEM_SIZES and (
            items is not None or leaf.dtype.kind not in other_kinds
        ):
            return f"no type holds {leaf.dtype if items is None else items}, so save it as another dtype"
        if 0 in leaf.shape and math.prod(filter(None, leaf.shape)) > MOST_EMPTY_ROWS:
            return f"its shape {list(shape)} is huge, but holds nothing"
    return None


def column(chunk: NDArray[Any], path: Names, field: Field, is_text: bool) -> NDArray[Any] | list[Any]:
    """Return one leaf's value for each row of a chunk, as the field takes it. Dates become ISO text."""
    for name in path:
        chunk = chunk[name]
    chunk = chunk.astype(chunk.dtype.newbyteorder("="), copy=False)
    if chunk.dtype.kind == "M":
        chunk = np.datetime_as_string(chunk)
    if chunk.dtype.kind == "U" and np.ascontiguousarray(chunk).view(np.uint32).max(initial=0) > _LAST_CODE_POINT:
        raise BadInput(f"field {field.name!r}: its text is damaged")
    if chunk.dtype.kind in "USOV":
        return [_as_field_takes(value, field, is_text) for value in chunk.tolist()]
    if (
        field.type in ("bytes", "image", "audio", "video")
        and chunk.ndim == 2
        and chunk.dtype == np.uint8
        and field.shape is None
    ):
        return [row.tobytes() for row in chunk]
    shape = field.shape or ()
    if field.is_numeric and chunk.ndim <= 2 and -1 not in shape and math.prod(shape) == math.prod(chunk.shape[1:]):
        chunk = chunk.reshape(len(chunk), *shape)  # flat rows take the shape that the user has given
    return chunk.astype(field.dtype) if chunk.dtype == bool and field.is_numeric else chunk


def _as_field_takes(value: Any, field: Field, is_text: bool) -> Any:
    """Return text, bytes or a 1-D array, or nested lists of them, as text or bytes if the field is of those."""
    if isinstance(value, list):
        return [_as_field_takes(item, field, is_text) for item in value]
    if isinstance(value, np.ndarray) and value.dtype == np.uint8 and not (field.is_numeric or field.type == "msgpack"):
        value = value.tobytes()
    if isinstance(value, bytes) and (field.type == "string" or (is_text and field.type == "msgpack")):
        try:
            return value.decode()
        except UnicodeDecodeError:
            advice = f"--schema {field.name}=bytes keeps it as it is"
            raise BadInput(f"field {field.name!r}: {value!r:.60} is not UTF-8 text; {advice}") from None
    return value.encode(errors="surrogatepass") if isinstance(value, str) and field.type == "bytes" else value
