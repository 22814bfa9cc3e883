"""Infer the type of a CSV column: a number if that changes none of its cells, and otherwise text."""

import decimal
import math
import re
import reprlib
from dataclasses import dataclass, field

from recordfmt.convert.common.text_cells import ANY_NUMBER, normalise_number

# Each group's name is a kind of cell. The other kinds are "bool", "text" and "blank".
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
FINITE_NUMBER_KINDS = frozenset({"int", "ambiguous", "float"})
_NUMBER_KINDS = FINITE_NUMBER_KINDS | {"non_finite"}
_DECIMAL_ADVICE = "--decimal , or --decimal . says which mark is the decimal one"


def cell_kind(cell: str, decimal_mark: str | None) -> str:
    """Return what a cell looks like: "int", "ambiguous", "float", "non_finite", "comma", "bool", "text" or "blank"."""
    text = normalise_number(cell, decimal_mark)
    if match := _NUMBER.fullmatch(text):
        kind = str(match.lastgroup)
        return "text" if kind == "float" and not _fits_float64(text) else kind
    if text.lower() in ("true", "false"):
        return "bool"
    return "text" if text else "blank"


def _fits_float64(text: str) -> bool:
    """Return whether a number neither overflows to infinity nor underflows to zero."""
    number = float(text)
    return math.isfinite(number) and (number != 0 or decimal.Decimal(text).is_zero())


@dataclass
class CsvColumnProfile:
    """A summary of one column's cells in all the files.

    Attributes:
        non_nulls: The number of cells that do not mean None.
        examples: For each kind of cell in the column, the first such cell and its place.
    """

    non_nulls: int = 0
    examples: dict[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def has_numbers_with_commas(self) -> bool:
        """Whether the column has cells such as 1,5 and no plain text."""
        return "comma" in self.examples and "text" not in self.examples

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
        if kinds == {"non_finite"} or kinds.isdisjoint(_NUMBER_KINDS | {"comma"}):
            return "string", None
        if self.has_numbers_with_commas:
            cause, advice = "comma", _DECIMAL_ADVICE
        elif not kinds <= _NUMBER_KINDS:
            cause = "text" if "text" in kinds else "bool"
            advice = "--null names a cell that means None"
        elif points_may_group and "ambiguous" in kinds and "float" not in kinds:
            cause, advice = "ambiguous", _DECIMAL_ADVICE
        else:
            return "float64", None
        cell, place = self.examples[cause]
        if cause == "text" and ANY_NUMBER.fullmatch(cell.strip()):
            advice = "--schema can make it a number"
        note = f"field {name!r} has numbers but is kept as text, for {reprlib.repr(cell)} at {place}; {advice}"
        return "string", note
