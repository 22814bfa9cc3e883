"""The types of a CSV file's columns, and the values of its cells."""

import contextlib
import decimal
import math
import re
import reprlib
from collections.abc import Callable
from typing import Any

from recordfmt.convert.common.json_values import parse_json, reader_for
from recordfmt.schema import Field

_BOOLS = {"true": True, "false": False}
_GIVEN_BOOLS = _BOOLS | {"1": True, "0": False, "yes": True, "no": False}
# No float64 rounds 15 digits. Longer runs are ids, as are those that begin with 0 or +.
_NUMBER = re.compile(
    r"(?P<int>0|-?[1-9]\d{0,14})"
    r"|(?P<either>-?[1-9]\d{0,2}\.\d{3})"  # 1.234 is a thousand and more in much of the world
    r"|(?P<float>-0|-?(?:(?:0|[1-9]\d*)\.\d*|\.\d+)(?:e[-+]?\d{1,3})?|-?\d(?:e[-+]\d{1,3}|e\d))"
    r"|(?P<special>nan|[-+]?inf(?:inity)?)"
    r"|(?P<comma>-?\d[\d.]*,[\d,.]*\d)",
    re.ASCII | re.IGNORECASE,
)
_GIVEN_NUMBER = re.compile(
    r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,4})?|nan|inf(?:inity)?)", re.ASCII | re.IGNORECASE
)
_GROUPED = {
    ".": re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d*)?", re.ASCII),
    ",": re.compile(r"-?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?", re.ASCII),
}
_SWAP_MARKS = str.maketrans(".,", ",.")
_NUMERIC = {"int", "either", "float", "special"}


def _with_point(cell: str, mark: str | None) -> str:
    """A number as Python spells it, if the user has said which the decimal mark is."""
    text = cell.strip()
    if mark is None:
        return text
    if _GROUPED[mark].fullmatch(text):
        text = text.replace("," if mark == "." else ".", "")
    return text.translate(_SWAP_MARKS) if mark == "," else text


def kind_of(cell: str, mark: str | None) -> str:
    text = _with_point(cell, mark)
    if match := _NUMBER.fullmatch(text):
        kind = str(match.lastgroup)
        return "text" if kind == "float" and not _fits_float(text) else kind
    return "bool" if text.lower() in _BOOLS else "text" if text else "blank"


def _fits_float(text: str) -> bool:
    number = float(text)
    return math.isfinite(number) and (number != 0 or decimal.Decimal(text).is_zero())


class Column:
    """What has been seen of one column, in all files."""

    def __init__(self) -> None:
        self.filled = 0
        self.kinds: dict[str, tuple[str, str]] = {}  # with the first cell of each kind, and its place

    def settle(self, name: str, points_may_group: bool) -> tuple[str, str | None]:
        """The type that loses nothing, and a note if that may be a surprise."""
        kinds = self.kinds.keys() - {"blank"}
        if kinds == {"bool"} or kinds == {"int"}:
            return "bool" if kinds == {"bool"} else "int64", None
        if kinds == {"special"} or not kinds & (_NUMERIC | {"comma"}):
            return "string", None
        if "comma" in kinds and "text" not in kinds:
            cause, advice = "comma", "--decimal , or --decimal . says which mark is the decimal one"
        elif not kinds <= _NUMERIC:
            cause, advice = "text" if "text" in kinds else "bool", "--null names a cell that means None"
        elif points_may_group and "either" in kinds and "float" not in kinds:
            cause, advice = "either", "--decimal , or --decimal . says which mark is the decimal one"
        else:
            return "float64", None
        cell, place = self.kinds[cause]
        if cause == "text" and _GIVEN_NUMBER.fullmatch(cell.strip()):
            advice = "--schema can make it a number"
        return (
            "string",
            f"field {name!r} has numbers but is kept as text, for {reprlib.repr(cell)} at {place}; {advice}",
        )


def cell_reader(field: Field, mark: str | None) -> Callable[[str], Any]:
    """Raises ValueError for a cell that is not of the field's type."""
    if field.shape is None and field.type == "string":
        return str
    if field.is_scalar and field.type == "bool":
        return lambda cell: _GIVEN_BOOLS.get(cell.strip().lower(), cell) if cell.strip() else None
    if field.is_scalar and not field.type.startswith("complex"):
        is_integer = "int" in field.type
        return lambda cell: _number(_with_point(cell, mark), is_integer)
    from_json = reader_for(field)
    return lambda cell: from_json(parse_json(cell))


def _number(text: str, is_integer: bool) -> int | float | None:
    if text.isdigit() and text.isascii():
        return int(text)
    if not text:
        return None
    if not _GIVEN_NUMBER.fullmatch(text):
        raise ValueError
    if is_integer:
        exact = decimal.Decimal(text)
        with contextlib.suppress(ArithmeticError):
            if exact == (whole := int(exact)) and exact.adjusted() < 40:
                return whole
        raise ValueError
    number = float(text)
    if math.isinf(number) and "inf" not in text.lower():
        raise ValueError
    return number
