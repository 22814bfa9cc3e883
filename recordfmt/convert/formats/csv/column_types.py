"""Infer the type of a CSV column: a number if that changes none of its cells, and otherwise text."""

import decimal
import math
import re
import reprlib
from dataclasses import dataclass, field
from typing import NamedTuple

from recordfmt.convert.common.text_cells import ANY_NUMBER, normalise_number

# Each group's name is a kind of cell. The other kinds are "bool", "decorated", "text" and "blank".
_NUMBER = re.compile(
    # A float64 holds any 15 digits. Longer runs are taken for ids, as are those that begin with 0 or +.
    r"(?P<int>0|-?[1-9]\d{0,14})"
    # 1.234 means 1234 in much of the world.
    r"|(?P<ambiguous>-?[1-9]\d{0,2}\.\d{3})"
    r"|(?P<float>-0|-?(?:(?:0|[1-9]\d*)\.\d*|\.\d+)(?:e[-+]?\d{1,3})?|-?\d(?:e[-+]\d{1,3}|e\d))"
    r"|(?P<non_finite>nan|[-+]?inf(?:inity)?)"
    # Digits with a comma, which may be a decimal mark or may group thousands.
    r"|(?P<comma>-?\d[\d.]*,[\d,.]*\d)",
    re.ASCII | re.IGNORECASE,
)
# A number as it is written for people: with a currency, a unit, brackets or a typographic sign.
_DECORATED_NUMBER = re.compile(
    r"(?:-?[$€£¥₹] ?|[\u2212\u2013])\d[\d,.]*"
    r"|\([$€£]?\d[\d,.]*\)"
    r"|[-\u2212]?\d[\d,.]*(?:-|[ \xa0]?(?:[%€£]|°[CF]?|[kcm]?m|[km]?g|ms|[kKMG]B)|[ \xa0][A-Za-zµ/]{1,4})"
)
_MAX_DECORATED_CHARACTERS = 30
FINITE_NUMBER_KINDS = frozenset({"int", "ambiguous", "float"})
_NUMBER_KINDS = FINITE_NUMBER_KINDS | {"non_finite"}
_DECIMAL_ADVICE = "--decimal , or --decimal . says which mark is the decimal one"


def cell_kind(cell: str, decimal_mark: str | None) -> str:
    """Return what a cell looks like: the name of a group in `_NUMBER`, or "bool", "decorated", "text" or "blank"."""
    if cell.isdigit() and cell.isascii() and cell[0] != "0" and len(cell) <= 15:  # quicker than `_NUMBER`
        return "int"
    text = normalise_number(cell, decimal_mark)
    if len(text) > len("infinity") and text[0].isalpha():  # most text, which is spared the patterns
        return "text"
    if match := _NUMBER.fullmatch(text):
        kind = str(match.lastgroup)
        return "text" if kind == "float" and not _fits_float64(text) else kind
    if text.lower() in ("true", "false"):
        return "bool"
    if len(text) <= _MAX_DECORATED_CHARACTERS and _DECORATED_NUMBER.fullmatch(text):
        return "decorated"
    return "text" if text else "blank"


def _fits_float64(text: str) -> bool:
    """Return whether a number neither overflows to infinity nor underflows to zero."""
    number = float(text)
    return math.isfinite(number) and (number != 0 or decimal.Decimal(text).is_zero())


class Example(NamedTuple):
    """A cell to show the user: its start, its file and line, and whether it is right below the header."""

    cell: str
    place: str
    is_in_first_row: bool


@dataclass
class CsvColumnProfile:
    """A summary of one column's cells in all the files.

    Attributes:
        non_nulls: The number of cells that do not mean None.
        examples: For each kind of cell in the column, the first such cell.
    """

    non_nulls: int = 0
    examples: dict[str, Example] = field(default_factory=dict)

    def merge(self, later: "CsvColumnProfile") -> None:
        """Take the cells that follow into account."""
        self.non_nulls += later.non_nulls
        self.examples = later.examples | self.examples

    @property
    def has_numbers_with_commas(self) -> bool:
        """Whether the column has cells such as 1,5 and no plain text."""
        return "comma" in self.examples and self.examples.keys().isdisjoint({"text", "decorated"})

    def infer_type(self, name: str, points_may_group: bool) -> tuple[str, str | None]:
        """Return the type that loses nothing, and a note if the column has numbers and yet stays text.

        Args:
            name: The column's field, for the note.
            points_may_group: Whether the files suggest a locale in which a point groups thousands.
        """
        kinds = self.examples.keys() - {"blank"}
        if kinds == {"bool"}:
            return "bool", None
        if kinds == {"int"}:
            return "int64", None
        if kinds == {"non_finite"} or (kinds.isdisjoint(_NUMBER_KINDS | {"comma"}) and kinds != {"decorated"}):
            return "string", None
        if self.has_numbers_with_commas:
            cause, advice = "comma", f"unless these are lists of numbers, {_DECIMAL_ADVICE}"
        elif "decorated" in kinds and "text" not in kinds:
            cause, advice = "decorated", "a number must have no unit, currency or brackets, and a plain - as its sign"
        elif not kinds <= _NUMBER_KINDS:
            cause = "text" if "text" in kinds else "bool"
            advice = "--null names a cell that means None"
        elif points_may_group and "ambiguous" in kinds and "float" not in kinds:
            cause, advice = "ambiguous", _DECIMAL_ADVICE
        else:
            return "float64", None
        cell, place, is_in_first_row = self.examples[cause]
        if cause == "text" and ANY_NUMBER.fullmatch(cell.strip()):
            advice = "--schema can make it a number"
        elif cause == "text" and is_in_first_row:
            advice += ", and a second row of names or units must be deleted"
        note = f"field {name!r} has numbers but is kept as text, for {reprlib.repr(cell)} at {place}; {advice}"
        return "string", note
