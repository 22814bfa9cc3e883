"""Fit together the tables of several files or folders, which follow each other unless they hold different fields."""

from collections import defaultdict
from collections.abc import Hashable
from itertools import chain

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.layout.arrays.names import UNNAMED_FIELD, names_side_value, numbers_in
from recordfmt.convert.layout.arrays.plan import Plan, SideValue, Table
from recordfmt.convert.source import BadInput


def join_tables(plan: Plan) -> None:
    """Leave the plan with tables that can follow each other, or raise `BadInput`."""
    _demote_side_tables(plan)
    if len(plan.tables) < 2 or any(not table.columns for table in plan.tables):
        _check_samples(plan.tables)
        return
    field_sets = {frozenset(table.columns) for table in plan.tables}
    if frozenset.intersection(*field_sets):
        return
    by_run: dict[Hashable, dict[frozenset[str], list[Table]]] = defaultdict(lambda: defaultdict(list))
    for table in plan.tables:
        by_run[table.part.split, table.part.partitions][frozenset(table.columns)].append(table)
    if len(by_run) == len(plan.tables) and all(len(fields) == 1 for fields in field_sets):
        for table in plan.tables:  # each split is one array, whatever its name
            (array,) = table.columns.values()
            table.columns = {UNNAMED_FIELD: array}
        return
    are_disjoint = sum(map(len, field_sets)) == len(frozenset.union(*field_sets))
    if not are_disjoint or not set.intersection(*map(set, by_run.values())):
        raise _unrelated(plan.tables)
    matched = [tables for own in by_run.values() for tables in _matched(list(own.values()))]
    plan.tables = joined = [_side_by_side(*tables) for tables in matched]
    joined_into = {table: tables[0] for tables in matched for table in tables}
    for side in plan.side_values:
        side.tables[:] = [joined_into.get(table, table) for table in side.tables]
    plan.notes.append(
        f"joined files of one length side by side, as their fields differ: {', '.join(joined[0].columns)}"
    )


def _demote_side_tables(plan: Plan) -> None:
    """Make side values of a table such as a lone mean.npy beside the real ones."""
    real = [table for table in plan.tables if not table.columns or not all(map(names_side_value, table.columns))]
    if real:
        lengths = {table.rows for table in real if table.columns}
        kept = set(real) | {table for table in plan.tables if table.rows in lengths}
        for table in plan.tables:
            if table not in kept:
                plan.side_values += [SideValue(name, array, real) for name, array in table.columns.items()]
        plan.tables = [table for table in plan.tables if table in kept]


def _check_samples(tables: list[Table]) -> None:
    """Refuse samples beside a table with which they have no field in common."""
    sample_fields = {name for table in tables for name in table.repeated}
    if sample_fields and any(table.columns and sample_fields.isdisjoint(table.columns) for table in tables):
        raise _unrelated(tables)


def _unrelated(tables: list[Table]) -> BadInput:
    first = tables[0]
    other = min(tables, key=lambda table: len(table.arrays.keys() & first.arrays.keys()))
    return BadInput(
        f"{other.place} has the fields {short_list(list(other.arrays))}, but {first.place} has "
        f"{short_list(list(first.arrays))}; convert them apart, as with --include. If each file is one row, use "
        "--arrays samples"
    )


def _matched(by_fields: list[list[Table]]) -> list[tuple[Table, ...]]:
    """Return the tables that hold the same rows, given those of each set of fields in order."""

    def signature(tables: list[Table]) -> object:
        numbers = [numbers_in(table.part.path.stem)[-1:] for table in tables] if len(tables) > 1 else []
        return [table.rows for table in tables], numbers

    if any(signature(tables) != signature(by_fields[0]) for tables in by_fields):
        lengths = short_list([f"{table.place} has {table.rows:,}" for table in chain(*by_fields)])
        raise BadInput(
            f"the files hold different fields, so they need the same rows, but {lengths}; convert them apart, as with "
            "--include. If each file is one row, use --arrays samples"
        )
    return list(zip(*by_fields, strict=True))


def _side_by_side(first: Table, *others: Table) -> Table:
    for other in others:
        first.columns |= other.columns
        first.first_rows |= other.first_rows
    return first
