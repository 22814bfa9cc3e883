"""A record's values as text and pictures, with damage in the place of what it took."""

import contextlib
import pprint
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from recordfmt.dataset.dataset import Dataset
from recordfmt.display import printable, size_text
from recordfmt.errors import CorruptError, Error
from recordfmt.schema import Field
from recordfmt.schema.summary import summary
from recordfmt.viewer.pictures import Picture, pictures_in

_FULL_CHARACTERS = 100_000
_FULL_ITEMS = 4096


class Cell(NamedTuple):
    field: Field
    text: str
    pictures: list[Picture]
    class_name: str = ""
    is_null: bool = False
    is_unreadable: bool = False


class Shown(NamedTuple):
    """A record, of which some or all fields may be unreadable."""

    row: int
    cells: list[Cell]
    problem: str = ""
    is_damaged: bool = False


def show(
    dataset: Dataset, row: int, fields: list[Field], classes: Mapping[str, Mapping[int, str]], pictures: int, full: bool
) -> Shown:
    """With up to this many pictures of each list."""
    problem: Exception | None = None
    try:
        record = dataset[row]
    except (Error, OSError) as error:
        problem, record = error, {}
        for field in fields if getattr(error, "field", None) is not None else ():
            with contextlib.suppress(Error, OSError):
                record |= dataset.select([field.name])[row]
    cells = [
        cell(field, record[field.name], classes.get(field.name, {}), pictures, full)
        if field.name in record
        else Cell(field, "unreadable", [], is_unreadable=True)
        for field in fields
    ]
    return Shown(row, cells, printable(str(problem or "")), isinstance(problem, CorruptError))


def cell(field: Field, value: Any, classes: Mapping[int, str], pictures: int, full: bool) -> Cell:
    found = pictures_in(value, pictures, field.type == "image")
    if isinstance(value, np.ndarray) and classes and value.ndim == 1:
        name = ", ".join(classes.get(item, str(item)) for item in value[:32].tolist()) + ", …" * (len(value) > 32)
    else:
        name = classes.get(value, "") if isinstance(value, int) else ""
    text = _full_text(field, value) if full else printable(_short_text(field, value))
    return Cell(field, text, found, printable(name), value is None)


def _short_text(field: Field, value: Any) -> str:
    if isinstance(value, str):
        return " ".join(value[:200].splitlines()) + "…" * (len(value) > 200)
    return f"{value:.5g}" if isinstance(value, float) and abs(value) < 1e4 else summary(field, value, 8)


def _full_text(field: Field, value: Any) -> str:
    if isinstance(value, str):
        text = value
    elif isinstance(value, np.ndarray):
        text = f"shape {list(value.shape)}\n{np.array2string(value, 120, threshold=_FULL_ITEMS, edgeitems=8)}"
    elif field.type == "msgpack":
        text = pprint.pformat(value, sort_dicts=False)
    elif isinstance(value, bytes) and field.type == "bytes":
        text = f"{size_text(len(value))}\n{value[:_FULL_ITEMS]!r}{'…' * (len(value) > _FULL_ITEMS)}"
    elif isinstance(value, list):
        lines = [repr(item) if isinstance(item, str) else summary(field, item, 32) for item in value[:_FULL_ITEMS]]
        text = "\n".join(lines + ["…"] * (len(value) > _FULL_ITEMS)) or "[]"
    else:
        text = summary(field, value, 32)
    lines = text[:_FULL_CHARACTERS].replace("\r\n", "\n").expandtabs(4).split("\n")
    return "\n".join(map(printable, lines)) + "…" * (len(text) > _FULL_CHARACTERS)
