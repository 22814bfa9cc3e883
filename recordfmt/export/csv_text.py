"""Format records as lines of CSV."""

import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from recordfmt.export.json_text import json_text
from recordfmt.format.record import Record
from recordfmt.schema import Field, Schema

_FORMULA = re.compile(r"[\t\r]|\s*[-=+@＝＋－＠]")
_NUMBER = re.compile(r"[-+][0-9]+(\.[0-9]+)?")


def csv_lines(schema: Schema, records: Iterable[Record], exact: bool) -> Iterator[str]:
    """Yield a header, then a line for each record, without line endings.

    Unless `exact` is set, text that a spreadsheet would run as a formula gets an apostrophe before it, and one warning
    at the end counts those cells.
    """
    defused_cells, first_defused = 0, ""

    def text_cell(text: str, field: Field, row: int | None) -> str:
        nonlocal defused_cells, first_defused
        if not exact and _FORMULA.match(text) and not _NUMBER.fullmatch(text):
            if not defused_cells:
                line = "the header" if row is None else f"row {row}"
                first_defused = f"{line}, field {field.name!r}"
            defused_cells += 1
            text = "'" + text
        return _quoted(text)

    yield ",".join(text_cell(field.name, field, None) for field in schema)
    for row, record in enumerate(records):
        cells = (
            text_cell(value, field, row) if isinstance(value, str) and field.type == "string" else _cell(field, value)
            for field, value in zip(schema, record.values(), strict=True)
        )
        yield ",".join(cells) or '""'  # readers would skip an empty line
    if defused_cells:
        warnings.warn(
            f"put an apostrophe before text that a spreadsheet would run as a formula, in {defused_cells:,} of the "
            f"cells (first in {first_defused}); --exact writes all text as it is",
            RuntimeWarning,
            stacklevel=2,
        )


def _quoted(text: str) -> str:
    """Return text in quotes. All text gets them, so that "" differs from None; `csv` does that only from 3.12 on."""
    return '"' + text.replace('"', '""') + '"'


def _cell(field: Field, value: Any) -> str:
    """Return the cell of a value that is not text: empty for None, a plain number, or else quoted JSON."""
    if value is None:
        return ""
    if field.is_scalar and not field.is_complex:
        return str(field.dtype.type(value)).lower()  # with no more digits than its type has
    return _quoted(json_text(value))
