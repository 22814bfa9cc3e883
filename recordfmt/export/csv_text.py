"""Records as lines of CSV."""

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
    """Unless `exact`, text that a spreadsheet would run gets an apostrophe before it, and there is a warning."""
    marked, first = 0, ""

    def text(value: str, field: Field, row: int | None) -> str:
        nonlocal marked, first
        if not exact and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
            first = first or f"{'the header' if row is None else f'row {row}'}, field {field.name!r}"
            marked, value = marked + 1, "'" + value
        return _quoted(value)

    yield ",".join(text(field.name, field, None) for field in schema)
    for row, record in enumerate(records):
        pairs = zip(schema, record.values(), strict=True)
        cells = (text(v, f, row) if isinstance(v, str) and f.type == "string" else _cell(f, v) for f, v in pairs)
        yield ",".join(cells) or '""'  # readers skip an empty line
    if marked:
        warnings.warn(
            f"put an apostrophe before text that a spreadsheet would run as a formula, in {marked:,} of the cells "
            f"(first in {first}); --exact writes all text as it is",
            RuntimeWarning,
            stacklevel=2,
        )


def _quoted(text: str) -> str:
    """All text is quoted, so that "" differs from None; Python's csv can do that only from 3.12 on."""
    return '"' + text.replace('"', '""') + '"'


def _cell(field: Field, value: Any) -> str:
    if value is None:
        return ""
    if field.is_scalar and field.dtype.kind != "c":
        return str(field.dtype.type(value)).lower()  # with no more digits than its type has
    return _quoted(json_text(value))
