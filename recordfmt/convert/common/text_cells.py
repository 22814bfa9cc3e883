"""Parse a cell of text as a value of a known type. CSV files need this, as do Parquet's decimals and partitions."""

import contextlib
import decimal
import math
import re
from collections.abc import Callable

from recordfmt.convert.common.json_values import json_value_reader, parse_json
from recordfmt.schema import Field

_BOOLS = {"true": True, "false": False, "1": True, "0": False, "yes": True, "no": False}
# Every spelling that is accepted in a numeric field. Fewer are enough to infer that a column is numeric.
ANY_NUMBER = re.compile(
    r"[-+]?(?:(?:\d++(?:\.\d*+)?|\.\d++)(?:e[-+]?\d{1,4})?|nan|inf(?:inity)?)", re.ASCII | re.IGNORECASE
)
# For each decimal mark, a number whose thousands are grouped by the other mark.
_GROUPED_NUMBER = {
    ".": re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?", re.ASCII),
    ",": re.compile(r"-?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?", re.ASCII),
}
_SWAP_MARKS = str.maketrans(".,", ",.")
_MAX_INTEGER_DIGITS = 40


def normalise_number(cell: str, decimal_mark: str | None) -> str:
    """Strip a cell and, if the decimal mark is known, spell its number as Python does: 1.234,5 becomes 1234.5."""
    text = cell.strip()
    if decimal_mark is None:
        return text
    if _GROUPED_NUMBER[decimal_mark].fullmatch(text):
        text = text.replace("," if decimal_mark == "." else ".", "")
    return text.translate(_SWAP_MARKS) if decimal_mark == "," else text


def cell_reader(field: Field, decimal_mark: str | None) -> Callable[[str], object]:
    """Return a function that parses a cell for this field, and raises `ValueError` if it cannot.

    A value that is not text, a bool or a real number is expected as JSON.
    """
    if field.shape is None and field.type == "string":
        return str
    if field.is_scalar and field.type == "bool":
        return _parse_bool
    if field.is_scalar and not field.is_complex:
        is_integer = field.is_integer
        if decimal_mark is None:
            return lambda cell: _parse_number(cell.strip(), is_integer)
        return lambda cell: _parse_number(normalise_number(cell, decimal_mark), is_integer)
    read_json_value = json_value_reader(field)
    return lambda cell: read_json_value(parse_json(cell))


def _parse_bool(cell: str) -> bool | str | None:
    """Return a cell's truth value, or None if it is blank. Any other cell is returned for the writer to refuse."""
    text = cell.strip()
    return _BOOLS.get(text.lower(), cell) if text else None


def _parse_number(text: str, is_integer: bool) -> int | float | None:
    """Return the number in a normalised cell, or None if it is blank. An integer may be written as 3.0 or 1e3."""
    if text.isdigit() and text.isascii():
        return int(text)
    if not text:
        return None
    if not ANY_NUMBER.fullmatch(text):
        raise ValueError
    if is_integer:
        exact = decimal.Decimal(text)
        with contextlib.suppress(ArithmeticError):
            if exact.adjusted() < _MAX_INTEGER_DIGITS and exact == (whole := int(exact)):
                return whole
        raise ValueError
    number = float(text)
    if math.isinf(number) and "inf" not in text.lower():
        raise ValueError
    return number
