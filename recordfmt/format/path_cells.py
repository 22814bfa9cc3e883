"""The *cells* in which an index holds the values at a path: see "Paths" in spec/index.md.

A path has no declared type, so each cell says what it is. Text and most numbers are SQLite's own. All else is a blob
whose first byte is a tag. A B-tree so keeps each kind of value together, and in its own order.
"""

import enum
import math
from typing import Any, TypeAlias

Cell: TypeAlias = int | float | str | bytes | None

FALSE, TRUE, NAN, _LARGE, _BYTES, MAP, LIST, _END = (bytes([tag]) for tag in range(8))
FIRST_LARGE, END_OF_LARGE = 1 << 63, 1 << 64  # the integers that msgpack has and SQLite lacks

_TAGGED_VALUES = {FALSE: False, TRUE: True, NAN: math.nan}


class Kind(enum.Enum):
    """A kind of value at a path. Its cells are those from `first` up to, but not including, `end`."""

    NUMBERS = (-math.inf, "")
    TEXT = ("", b"")
    BOOLS = (FALSE, NAN)
    NANS = (NAN, _LARGE)
    LARGE_INTEGERS = (_LARGE, _BYTES)
    BYTES = (_BYTES, MAP)
    MAPS = (MAP, LIST)
    LISTS = (LIST, _END)

    def __init__(self, first: Cell, end: Cell) -> None:
        self.first, self.end = first, end

    @property
    def family(self) -> "Kind":
        """The kind that stands for all those which this one can be compared with."""
        return Kind.NUMBERS if self in (Kind.BOOLS, Kind.NANS, Kind.LARGE_INTEGERS) else self


def cell_of(value: object) -> Cell:
    """Return the cell for a value that `KeyPath.follow` gave, or for one of its items."""
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, bool):
        return TRUE if value else FALSE
    if isinstance(value, int):
        return value if value < FIRST_LARGE else _LARGE + b"%020d" % value
    if isinstance(value, float):
        return NAN if math.isnan(value) else value
    if isinstance(value, bytes):
        return _BYTES + value
    return LIST if isinstance(value, list) else MAP


def value_of(cell: Cell) -> Any:
    """Return the value in a cell. For one that stands for a map or a list, or is malformed, raise ValueError."""
    if not isinstance(cell, bytes):
        return cell
    if cell.startswith(_BYTES):
        return cell[1:]
    if cell.startswith(_LARGE):
        return int(cell[1:])
    if cell not in _TAGGED_VALUES:
        raise ValueError(f"the cell {cell[:20]!r} has no value")
    return _TAGGED_VALUES[cell]


def value_sql(cell: str) -> str:
    """Return the SQL that gives a cell's value as an index has a field's: NaN is NULL, and a large integer is text.

    A map or a list is NULL too. `cell` is the SQL for the cell.
    """
    tagged = {FALSE: "0", TRUE: "1", _LARGE: f"CAST(substr({cell}, 2) AS TEXT)", _BYTES: f"substr({cell}, 2)"}
    branches = " ".join(f"WHEN x'{tag.hex()}' THEN {value}" for tag, value in tagged.items())
    return f"CASE WHEN typeof({cell}) = 'blob' THEN CASE substr({cell}, 1, 1) {branches} END ELSE {cell} END"
