"""Make a table of arrays that lie together: tell the fields, which share a length, from the side values."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.layout.arrays.names import names_labels, names_side_value, take_split
from recordfmt.convert.layout.arrays.plan import UNKNOWN_SHAPE, Array, Entry, Plan, SideValue, Table
from recordfmt.convert.source import BadInput

MOST_SIDE_VALUES = 1 << 16  # in one array that goes in the metadata

_SPARSE_MATRIX = {"data", "indices", "indptr"}


def add_table(plan: Plan, entries: list[Entry], place: str) -> Table:
    """Add a table whose columns are those of the arrays that have the rows' length. The others become side values."""
    entries = [entry for entry in entries if not plan.drops(entry.name)]
    candidates = [entry for entry in entries if entry.array.has_rows]
    if not candidates:
        found = "only single values are there, and they have no rows" if entries else "no arrays are there"
        raise BadInput(f"{place}: {found}")
    _refuse_sparse_matrix(candidates, place)
    for entry in candidates:
        if entry.array.shape == UNKNOWN_SHAPE:
            raise unreadable(entry.name, entry.array)
    rows = _likeliest_length(candidates)
    columns = [entry for entry in candidates if entry.array.shape[0] == rows]
    others = [entry for entry in candidates if entry.array.shape[0] != rows]
    if unclear := [entry.name for entry in others if not _is_clearly_beside(entry, columns, others)]:
        lengths = short_list([f"{entry.name} has {entry.array.shape[0]:,}" for entry in candidates])
        raise BadInput(
            f"{place}: the arrays are fields, so they need the same number of rows, but {lengths}; leave out those "
            f"that are no fields, as with --drop {unclear[0]}. If the arrays follow each other, use --arrays parts, "
            "and if each is one row, --arrays samples"
        )
    table = Table(columns[0].part, place, rows)
    for entry in columns:
        put(table.columns, entry.name, entry.array)
    plan.tables.append(table)
    rest = [entry for entry in entries if not entry.array.has_rows] + others
    plan.side_values += [SideValue(entry.name, entry.array, [table]) for entry in rest]
    return table


def add_neighbours(plan: Plan, entries: Iterable[Entry], tables: list[Table]) -> None:
    """Add arrays that lie beside these tables: as a column if one is as long as a split, or else as a side value.

    Refuse one that may well hold rows, but fits none.
    """
    by_split = defaultdict(list)
    for table in tables:
        by_split[table.part.split].append(table)
    lengths = {split: sum(table.rows for table in own) for split, own in by_split.items() if own[0].columns}
    row_types = {(array.dtype, array.shape[1:]) for table in tables for array in table.arrays.values()}
    for entry in entries:
        if plan.drops(entry.name):
            continue
        if entry.array.shape == UNKNOWN_SHAPE and entry.array.has_rows:
            raise unreadable(entry.name, entry.array)
        fitting = [split for split, rows in lengths.items() if entry.array.shape[:1] == (rows,)]
        if entry.part.split in by_split:
            fitting = [split for split in fitting if split == entry.part.split]
        if len(fitting) == 1 and entry.array.has_rows and not names_side_value(entry.name):
            _cut_to_fit(entry, by_split[fitting[0]])
            continue
        is_large = math.prod(entry.array.shape) > MOST_SIDE_VALUES
        is_like_field = (entry.array.dtype, entry.array.shape[1:]) in row_types and len(entry.array.shape) > 1
        may_hold_rows = bool(fitting) or is_large or is_like_field or names_labels(entry.name)
        if entry.array.has_rows and may_hold_rows and not names_side_value(entry.name):
            raise BadInput(
                f"{entry.array.place}: cannot tell which rows its {entry.array.shape[0]:,} entries belong to; "
                f"--drop {entry.name} leaves it out"
            )
        plan.side_values.append(SideValue(entry.name, entry.array, by_split.get(entry.part.split, tables)))


def lists_a_split(name: str, array: Array) -> bool:
    """Return whether an array is one like train_idx, which may say which rows are in a split."""
    return array.has_rows and len(array.shape) == 1 and array.dtype.kind != "f" and take_split(name)[0] is not None


def put(fields: dict[str, Array], name: str, array: Array) -> None:
    """Make an array a field, unless it cannot be read or another has that name."""
    if array.problem:
        raise unreadable(name, array)
    if fields.setdefault(name, array) is not array:
        raise BadInput(f"{array.place}: there is a field {name!r} already, from {fields[name].place}")


def unreadable(name: str, array: Array) -> BadInput:
    """Return the error for an array that would be a field, but has a problem."""
    return BadInput(f"{array.place}: {array.problem}; --drop {name} leaves it out")


def _cut_to_fit(entry: Entry, tables: list[Table]) -> None:
    """Make a column of an array that is as long as all these tables together."""
    first_row = 0
    for table in tables:
        put(table.columns, entry.name, entry.array)
        table.first_rows[entry.name] = first_row
        first_row += table.rows


def _likeliest_length(entries: list[Entry]) -> int:
    """Return the length that most arrays have, or among equals that of most bytes. Side values count last."""
    voters = [entry for entry in entries if not names_side_value(entry.name)] or entries
    voters = [entry for entry in voters if entry.array.shape != (1,)] or voters
    counts = Counter(entry.array.shape[0] for entry in voters)
    sizes: Counter[int] = Counter()
    for entry in voters:
        sizes[entry.array.shape[0]] += entry.array.nbytes
    return max(counts, key=lambda length: (counts[length], sizes[length]))


def _is_clearly_beside(entry: Entry, columns: list[Entry], others: list[Entry]) -> bool:
    """Return whether an array of another length describes the rows, and is not a field that has lost or gained some."""
    shape, rows = entry.array.shape, columns[0].array.shape[0]
    if names_side_value(entry.name):
        return True
    if names_labels(entry.name):
        return False
    if lists_a_split(entry.name, entry.array):
        return True
    if math.prod(shape) > MOST_SIDE_VALUES:
        return False
    if any(other.array.shape[1:] == shape[1:] != () for other in columns):
        return False  # its entries are like a field's rows
    if shape == (1,) or any(shape in (other.array.shape[1:], other.array.shape[1:][-1:]) for other in columns):
        return True
    is_second_table = sum(one.array.shape[0] == shape[0] and not names_side_value(one.name) for one in others) > 1
    return len(columns) > 1 and not is_second_table and 2 * shape[0] <= rows


def _refuse_sparse_matrix(entries: list[Entry], place: str) -> None:
    """Refuse the arrays of a SciPy sparse matrix, whose stored numbers would pass for rows."""
    by_group = defaultdict(set)
    for entry in entries:
        by_group[entry.names[:-1]].add(entry.names[-1])
    if any(names >= _SPARSE_MATRIX or names == {"data", "row", "col", "shape"} for names in by_group.values()):
        raise BadInput(
            f"{place}: this holds a sparse matrix, whose arrays are not rows; load it with SciPy and pass its rows to "
            "rf.write"
        )
