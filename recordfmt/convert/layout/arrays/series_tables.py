"""Make tables of a series whose members are samples or parts."""

from collections import defaultdict
from collections.abc import Hashable

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.layout.arrays import names
from recordfmt.convert.layout.arrays.plan import Names, Plan, SideValue, Table
from recordfmt.convert.layout.arrays.rows import add_neighbours, add_table, put
from recordfmt.convert.layout.arrays.series import Member, Series
from recordfmt.convert.source import BadInput
from recordfmt.display import natural_order


def add_samples(plan: Plan, series: Series) -> None:
    """Add a table of one row for each sample."""
    # Names such as 7_image and 7_mask hold the fields of one sample, as cat_7 and dog_7 do not.
    names_are_fields = series.is_numbered and (
        all(map(names.names_content, series.shared_names.values()))
        or (not series.has_groups and len({member.sort for member in series.data}) > 1)
        or bool(series.field_depths)
    )
    naming = _FieldNaming(series, names_are_fields)
    tables = []
    for members in _gathered(series, names_are_fields):
        table = Table(members[0].entry.part, _place(series, members[0]), rows=1)
        for member in members:
            name, array = naming.field(member), member.entry.array
            if plan.drops(name):
                continue
            if array.is_attribute:
                plan.side_values.append(SideValue(name, array, [table]))
            else:
                put(table.repeated, name, array)
        _add_names(series, table, members[0], has_origin=True)
        if table.repeated:
            tables.append(table)
    plan.tables += tables
    add_neighbours(plan, series.rest, tables)


def add_parts(plan: Plan, series: Series) -> None:
    """Add a table for each part."""
    repeat_folders = all(series.shared_names[member.pattern] in member.above for member in series.data)  # cat/cat_0
    naming = _FieldNaming(series, series.is_numbered and not (series.class_depths and repeat_folders))
    by_run: dict[Hashable, list[Table]] = defaultdict(list)
    for members in _gathered(series, series.is_numbered):
        entries = [member.entry._replace(names=(naming.field(member),)) for member in members]
        if all(plan.drops(entry.name) for entry in entries):
            continue
        table = add_table(plan, entries, _place(series, members[0]))
        _add_names(series, table, members[0], has_origin=not series.is_numbered or series.unit == "group")
        by_run[members[0].entry.run].append(table)
    for tables in by_run.values():
        _check_same_fields(tables)
    add_neighbours(plan, series.rest, [table for tables in by_run.values() for table in tables])
    if series.is_numbered:
        plan.warnings += _gap_warnings(series)


class _FieldNaming:
    """Names a member's field by the folders that name fields, by its own name without numbers, and by what is below."""

    def __init__(self, series: Series, names_are_fields: bool) -> None:
        self._depths = series.field_depths
        self._shared_names = series.shared_names if names_are_fields else {}
        folders = {self._folders(member) for member in series.data}
        self._names_tell_apart = len(set(self._shared_names.values())) > len(folders)
        holders = {member.above[:1] for member in series.data}
        self._default = holders.pop()[0] if len(holders) == 1 and () not in holders else names.UNNAMED_FIELD

    def field(self, member: Member) -> str:
        pieces = list(self._folders(member))
        shared = self._shared_names.get(member.pattern)
        if shared and shared not in pieces and (self._names_tell_apart or not (pieces or member.below)):
            pieces.append(shared)
        return ".".join((*pieces, *member.below)) or self._default

    def _folders(self, member: Member) -> Names:
        return _at_depths(member, self._depths)


def _at_depths(member: Member, depths: list[int]) -> Names:
    return tuple(member.above[depth] for depth in depths if depth < len(member.above))


def _gathered(series: Series, by_number: bool) -> list[list[Member]]:
    """Return the members that hold the same rows, in order. They have the same name, or only the same number."""
    by_run: dict[Hashable, dict[Names, list[Member]]] = defaultdict(lambda: defaultdict(list))
    field_depths = series.field_depths
    for member in series.members:
        folders = (name for depth, name in enumerate(member.above) if depth not in field_depths)
        by_run[member.entry.run][*folders, str(series.number(member)) if by_number else member.name].append(member)
    return [
        sorted(own[key], key=lambda member: member.entry.array.is_attribute)
        for own in by_run.values()
        for key in sorted(own, key=lambda key: list(map(natural_order, key)))
    ]


def _place(series: Series, member: Member) -> str:
    path = member.entry.array.path
    if series.unit == "folder":
        return str(path.parent)
    return str(path) if series.unit == "file" else f"{path}, {series.unit} {member.origin}"


def _add_names(series: Series, table: Table, member: Member, has_origin: bool) -> None:
    """Give a table's rows their class and, if that is wanted, the name of what they come from."""
    if depths := series.class_depths:
        table.class_name = "/".join(_at_depths(member, depths)) or None
    if has_origin:
        table.origins["name" if series.unit == "array" else series.unit] = member.origin


def _check_same_fields(tables: list[Table]) -> None:
    """Refuse parts of one split of which some lack a field, since a file is then missing."""
    fields = {name: None for table in tables for name in table.columns}
    for table in tables:
        if missing := [name for name in fields if name not in table.columns]:
            raise BadInput(
                f"{table.place}: this part has no {missing[0]!r}, which others have; add the missing array, or leave "
                f"the field out with --drop {missing[0]}. If each array is one row, use --arrays samples"
            )


def _gap_warnings(series: Series) -> list[str]:
    """Return a warning if the parts count up from 0 or 1, and a few numbers are missing."""
    counted = defaultdict(set)
    for member in series.data:
        if len(number := series.number(member)) == 1 and not names.has_shard_count(member.name):
            counted[member.pattern].add(number[0])
    for numbers in counted.values():
        if min(numbers) <= 1 and len(numbers) <= max(numbers) - min(numbers) <= 2 * len(numbers):
            missing = [str(number) for number in range(min(numbers), max(numbers)) if number not in numbers]
            return [f"the parts count up to {max(numbers)}, but these are missing: {short_list(missing)}"]
    return []
