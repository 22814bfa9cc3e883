"""Check and simplify nested values: those of `msgpack` fields, and a dataset's metadata."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from recordfmt import kernel, limits
from recordfmt.schema.numbers import as_array, is_array, is_pil_image, series_items
from recordfmt.schema.refusal import Refusal, describe


def plain(value: object, json: bool = False, depth: int = 0) -> Any:
    """Return a copy of a value, made only of dicts, lists and scalars that come back unchanged, or raise `Refusal`.

    Args:
        value: Any nest of mappings, lists, tuples, arrays and scalars.
        json: Whether it will be stored as JSON, which has no bytes, NaN or infinity and only strings as keys.
            Otherwise it will be stored as msgpack.
        depth: The number of containers that enclose it.
    """
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str):
        utf8(value)
        return str.__str__(value)  # the text itself, even for a subclass such as an enum that prints otherwise
    if isinstance(value, int) and -(1 << 63) <= value < 1 << 64:
        return int(value)
    if isinstance(value, float) and (math.isfinite(value) or not json):
        return float(value)
    if isinstance(value, bytes | bytearray) and not json and len(value) <= limits.ITEM_BYTES:
        return bytes(value)
    if isinstance(value, list | tuple | Mapping) and depth >= limits.NESTING:
        raise Refusal(f"a value nested more than {limits.NESTING} deep")
    if isinstance(value, list | tuple):
        if not json and (numbers := kernel.array_from_lists(value)) is not None and numbers.ndim == 1:
            return list(value)
        return [plain(item, json, depth + 1) for item in value]
    if isinstance(value, Mapping):
        return {_plain_key(key, json): plain(item, json, depth + 1) for key, item in value.items()}
    if (items := series_items(value)) is not None:
        return plain(items, json, depth)
    if is_array(value) and not isinstance(value, float | bytes) and not is_pil_image(value):
        array = as_array(value)
        # Objects, dates, durations and long doubles would not come back as they are.
        if array.dtype.kind not in "OMm" and array.dtype.type not in (np.longdouble, np.clongdouble):
            return plain(array.tolist(), json, depth)
    raise Refusal(f"{describe(value)}, which {'JSON' if json else 'msgpack'} cannot hold")


def _plain_key(key: object, json: bool) -> Any:
    """Return a mapping's key as `plain` does, and refuse one that the format cannot have as a key."""
    simple = plain(key, json)
    if isinstance(simple, list | dict) or (json and not isinstance(simple, str)):
        raise Refusal(f"the key {describe(key)}, where keys must be {'strings' if json else 'scalars'}")
    return simple


def utf8(text: str) -> bytes:
    """Return text as UTF-8, or raise `Refusal` if it holds a lone surrogate."""
    try:
        return text.encode()
    except UnicodeEncodeError as error:
        raise Refusal(f"text with the lone surrogate {text[error.start]!r} at {error.start}") from None


def is_too_deep(value: Any) -> bool:
    """Return whether a value has dicts and lists nested more deeply than the format allows."""
    level = [value]
    for _ in range(limits.NESTING):
        inner = (item.values() if type(item) is dict else item for item in level if type(item) in (dict, list))
        level = [item for items in inner for item in items]
        if not level:
            return False
    return any(type(item) in (dict, list) for item in level)
