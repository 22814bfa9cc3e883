"""Change a column's values between text, bytes and numbers, where the user has required another type than its own."""

import reprlib
from collections.abc import Callable
from functools import partial
from typing import Any

from recordfmt.convert.common.text_cells import cell_reader
from recordfmt.convert.source import BadInput
from recordfmt.schema import Field


def value_changer(own: Field, required: Field) -> Callable[[Any], Any] | None:
    """Return a function that gives a value its required type, or None if the writer does all that can be done."""
    if required.type == own.type or own.is_float:  # a float has no one spelling: an id 7.0 may stand for "7"
        return None
    if required.type == "string":
        return partial(_change, required, _as_text)
    if own.type not in ("string", "msgpack"):  # a column of which only some files have text is `msgpack`
        return None
    if required.type == "bytes":
        return partial(_change, required, _as_bytes)
    if required.is_numeric:  # such as decimals, which come as text
        return partial(_change, required, partial(_as_number, cell_reader(Field(required.name, required.type), None)))
    return None


def _change(field: Field, change_item: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, list) and field.shape:
        return [_change(field, change_item, item) for item in value]
    try:
        return change_item(value)
    except ValueError:
        raise BadInput(f"field {field.name!r}: expected {field}, got {reprlib.repr(value)}") from None


def _as_text(item: object) -> object:
    if isinstance(item, bytes):  # as Hive and Impala store text
        return item.decode()
    return str(item).lower() if isinstance(item, int | float) else item


def _as_bytes(item: object) -> object:
    return item.encode() if isinstance(item, str) else item


def _as_number(parse: Callable[[str], object], item: object) -> object:
    return parse(item) if isinstance(item, str) else item
