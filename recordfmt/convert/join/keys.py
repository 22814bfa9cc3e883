"""Read a table's keys as values of the stored field that they are compared with, without changing any."""

import decimal
import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.convert.common.text_cells import ANY_NUMBER, normalise_number
from recordfmt.convert.formats.csv.column_types import cell_kind
from recordfmt.convert.source import BadInput
from recordfmt.errors import SchemaError
from recordfmt.schema import Field

Key = int | float | str | bytes

_FLOAT_DIGITS = {"bfloat16": 8, "float16": 11, "float32": 24, "float64": 53}  # binary ones
_LEAST_ROUNDED_BY_SPREADSHEETS = 10**11  # they save a longer number as 1.23457E+11
_MAX_INTEGER_DIGITS = 20


def check_key_field(field: Field) -> None:
    """Raise SchemaError unless a stored field's values can be keys."""
    if field.shape is not None or not (field.is_integer or field.is_float or field.type in ("string", "bytes")):
        raise SchemaError(
            f"field {field.name!r} is {field}, and cannot be a key; that takes a real number, a string or bytes",
            field=field.name,
        )


def key_array(field: Field, keys: Any) -> NDArray[Any]:
    """Return some keys of a field as an array that can be sorted and searched."""
    if field.is_float:
        return np.asarray(keys, np.float64)
    return np.asarray(keys, field.dtype if field.is_integer else object)


def key_reader(field: Field, column: Field, decimal_mark: str | None) -> Callable[[object], Key | None]:
    """Return a function that turns a table's key into a value of a stored field, or None if the field has none like it.

    The function raises `BadInput` for a key that may stand for several values.

    Args:
        field: The stored field.
        column: The table's column of keys.
        decimal_mark: The table's decimal mark, if the user has named it.
    """
    if not field.is_numeric:
        return lambda key: _as_text(field, key)
    if field.is_float:
        return lambda key: _as_float(field, _exact_number(key, decimal_mark))
    least, greatest = int(np.iinfo(field.dtype).min), int(np.iinfo(field.dtype).max)
    exact_below = 1 << _FLOAT_DIGITS.get(column.type, _FLOAT_DIGITS["float64"])

    def read(key: object) -> int | None:
        if type(key) is str and key.isascii() and key.isdigit() and len(key) <= _MAX_INTEGER_DIGITS:
            key = int(key)  # the usual case, which needs no Decimal
        if type(key) is int:
            return key if least <= key <= greatest else None
        if isinstance(key, float) and abs(key) >= exact_below:
            raise BadInput(f"the key {key!r} is a float too large to be exact; save the keys as integers or as text")
        number = _exact_number(key, decimal_mark)
        if number is None or not least <= number <= greatest or number != int(number):
            return None
        if isinstance(key, str) and number >= _LEAST_ROUNDED_BY_SPREADSHEETS and int(number.as_tuple().exponent) > 0:
            raise BadInput(f"the key {key!r} has lost its last digits, as spreadsheets do; save the keys as text")
        return int(number)

    return read


def _as_text(field: Field, key: object) -> str | bytes | None:
    """Return a key for a field of strings or bytes. An integer stands for its digits."""
    if isinstance(key, bytes):
        return key if field.type == "bytes" else key.decode(errors="surrogateescape")
    if not isinstance(key, str) and type(key) is not int:
        raise BadInput(f"the key {reprlib.repr(key)} is not text, and field {field.name!r} is {field}")
    return str(key) if field.type == "string" else str(key).encode(errors="surrogatepass")


def _exact_number(key: object, decimal_mark: str | None) -> decimal.Decimal | None:
    """Return the finite number that a key is or spells, with all its digits, or else None."""
    if isinstance(key, str):
        if decimal_mark is None and cell_kind(key, None) in ("comma", "ambiguous"):
            raise BadInput(
                f"the key {key!r} may have a decimal mark or a mark between thousands; --decimal , or --decimal . says "
                "which mark is the decimal one"
            )
        key = normalise_number(key, decimal_mark)
        if not ANY_NUMBER.fullmatch(key):
            return None
    elif isinstance(key, float):
        key = repr(key)
    elif type(key) is not int:
        return None
    number = decimal.Decimal(key)
    return number if number.is_finite() else None


def _as_float(field: Field, number: decimal.Decimal | None) -> float | None:
    """Return the field's value that a number is, or is printed as. One that would only round to it gives None."""
    if number is None:
        return None
    with np.errstate(over="ignore"):
        nearest = field.dtype.type(float(number))
    value = float(nearest)
    forms = decimal.Decimal(value), decimal.Decimal(repr(value)), decimal.Decimal(str(nearest))
    return value if number in forms else None


def loose_form(key: object) -> object:
    """Return a text key without what people and spreadsheets change by accident: spaces, case and leading zeros."""
    return key.strip().casefold().lstrip("0") if isinstance(key, str) else key
