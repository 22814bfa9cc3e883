"""Find series: arrays, files or groups whose names count something, as emb_0 and emb_1 or demo_0 and demo_1 do."""

from collections import defaultdict
from functools import cached_property
from itertools import zip_longest
from typing import Literal, NamedTuple, Self

from recordfmt.convert.layout.arrays import names
from recordfmt.convert.layout.arrays.plan import Entry, Names

MANY = 100  # like arrays, which is more than anyone keeps as fields
_MANY_GROUPS = 8

Unit = Literal["file", "folder", "group", "array"]


class Member(NamedTuple):
    """An array of a series. For data/demo_3/obs/x, `above` is data, `name` is demo_3 and `below` is obs/x."""

    above: Names
    name: str
    below: Names
    entry: Entry

    @classmethod
    def at(cls, depth: int, entry: Entry) -> Self:
        return cls(entry.names[:depth], entry.names[depth], entry.names[depth + 1 :], entry)

    @property
    def origin(self) -> str:
        """The path of the file, folder, group or array that `name` stands for."""
        return "/".join(self.entry.origin[: len(self.entry.origin) - len(self.below)])

    @property
    def pattern(self) -> str:
        return names.pattern_of(self.name)

    @property
    def sort(self) -> tuple[bool, int]:
        """What all the arrays of one field share, even if their types have to be unified."""
        return self.entry.array.dtype.kind in "biufc", len(self.entry.array.shape)


class Series:
    """Arrays whose names count something at one depth.

    Attributes:
        members: Those arrays, with their attributes.
        data: The members that are not attributes.
        rest: The other arrays that lie with them.
        unit: What the counted names stand for.
        shared_names: For each pattern of the counted names, what its names share, such as "emb".
        is_numbered: Whether all the counted names have numbers.
        has_groups: Whether a counted name stands for several arrays.
        count: How far the names count.
    """

    def __init__(self, members: list[Member], entries: list[Entry], unit: Unit) -> None:
        self.members, self.unit = members, unit
        self.data = [member for member in members if not member.entry.array.is_attribute]
        arrays = {member.entry.array for member in members}
        self.rest = [entry for entry in entries if entry.array not in arrays]
        by_pattern = _names_by_pattern(self.data)
        self.shared_names = {pattern: names.shared_name(own) for pattern, own in by_pattern.items()}
        self._varying = {pattern: names.varying_numbers(own) for pattern, own in by_pattern.items()}
        self.is_numbered = all(map(any, self._varying.values())) and len(by_pattern) <= MANY
        self.has_groups = any(member.below for member in self.data)
        sizes = [len(own) for own in by_pattern.values()]
        self.count = max(sizes) if self.is_numbered else sum(sizes)

    def number(self, member: Member) -> tuple[int, ...]:
        """Return those numbers in a member's name that count the series, as the 50 of resnet50_3 does not."""
        pairs = zip(names.numbers_in(member.name), self._varying[member.pattern], strict=True)
        return tuple(number for number, varies in pairs if varies)

    @property
    def field_depths(self) -> list[int]:
        """The depths at which the folders or groups above the members name fields, as images and masks do."""
        return [depth for depth, is_field in self._telling_depths.items() if is_field]

    @property
    def class_depths(self) -> list[int]:
        """The depths at which the folders or groups above the members name classes."""
        return [depth for depth, is_field in self._telling_depths.items() if not is_field]

    @cached_property
    def _telling_depths(self) -> dict[int, bool]:
        """For each depth at which the names above the members differ in more than a number, whether they are fields."""
        depths = {}
        for depth, level in enumerate(zip_longest(*{member.above for member in self.data})):
            found = set(level) - {None}
            patterns = set(map(names.pattern_of, found))
            if len(found) < 2 or (len(patterns) == 1 and names.names_parts(*patterns)):
                continue
            if len(patterns) == 1 and names.names_a_sample(*patterns):  # patient1/slice0 is in no class
                continue
            sorts = defaultdict(set)
            for member in self.data:
                sorts[member.above[depth : depth + 1]].add(member.sort)
            hold_other_sorts = len(set(map(frozenset, sorts.values()))) > 1 and len(found) <= _MANY_GROUPS
            depths[depth] = hold_other_sorts or all(map(names.names_content, found))
        return depths


def series_of_files(entries: list[Entry], is_demanded: bool) -> Series | None:
    """Return the series among arrays that are each a file, if there is one or the user demands one."""
    members = [Member.at(len(entry.names) - 1, entry) for entry in entries]
    chosen = _counted_arrays(members, is_demanded or _are_ids_in_folders(members))
    return Series(chosen, entries, "file") if chosen else None


def series_of_folders(entries: list[Entry]) -> Series | None:
    """Return the series of the folders that hold these .npy files, if there are several with like contents."""
    members = [Member.at(len(entry.names) - 2, entry) for entry in entries if len(entry.names) > 1]
    chosen = _groups_alike(members)
    return Series(chosen, entries, "folder") if chosen else None


def series_within(entries: list[Entry], is_demanded: bool) -> Series | None:
    """Return the longest series of groups or arrays in one file, if it holds most of the data or is demanded."""
    found: list[Series] = []
    for depth in range(max((len(entry.names) for entry in entries), default=0)):
        members = [Member.at(depth, entry) for entry in entries if len(entry.names) > depth + entry.array.is_attribute]
        data = [member for member in members if not member.entry.array.is_attribute]
        groups = _groups_alike([member for member in data if member.below])
        if not is_demanded and len({member.name for member in groups}) <= _MANY_GROUPS:
            groups = _numbered(groups)
        arrays = _counted_arrays([member for member in data if not member.below], is_demanded and not found)
        unit: Unit
        for chosen, unit in ((groups, "group"), (arrays, "array")):
            if owners := {(member.above, member.name) for member in chosen}:
                own = [member for member in members if (member.above, member.name) in owners]
                found.append(Series(own, entries, unit))
    half = sum(max(entry.array.nbytes, 0) for entry in entries if entry.array.has_rows) / 2
    main = [series for series in found if sum(member.entry.array.nbytes for member in series.data) >= half]
    longest = max(found, key=lambda series: series.count, default=None)
    if main or not (is_demanded or (longest and longest.count > MANY)):
        return max(main, key=lambda series: series.count, default=None)
    return longest


def _names_by_pattern(members: list[Member]) -> dict[str, dict[str, None]]:
    by_pattern: dict[str, dict[str, None]] = defaultdict(dict)
    for member in members:
        by_pattern[member.pattern][member.name] = None
    return by_pattern


def _numbered(members: list[Member]) -> list[Member]:
    """Return the members whose names differ from another's only in their numbers."""
    counting = {pattern for pattern, own in _names_by_pattern(members).items() if any(names.varying_numbers(own))}
    return [member for member in members if member.pattern in counting]


def _counted_arrays(members: list[Member], takes_ids: bool) -> list[Member]:
    """Return the numbered members, and those named by ids if these are wanted or there are many of one dtype."""
    numbered = _numbered(members)
    patterns = {member.pattern for member in numbered}
    ids = [member for member in members if member.pattern not in patterns]
    ids = [member for member in ids if member.above or not names.names_side_value(member.name)]
    if numbered or len(ids) > MANY:  # then a name such as "labels" is no id
        ids = [member for member in ids if member.above or not names.names_labels(member.name)]
    are_many = len({member.name for member in ids}) > MANY and len({one.entry.array.dtype.kind for one in ids}) == 1
    if are_many or (takes_ids and (len(ids) > 1 or not numbered or all(member.above for member in ids))):
        chosen = {member.entry.array for member in numbered + ids}
        return [member for member in members if member.entry.array in chosen]
    return numbered


def _are_ids_in_folders(members: list[Member]) -> bool:
    """Return whether files in several folders are named after samples, and not after fields that each folder has."""
    by_folder = defaultdict(set)
    for member in members:
        if member.above:
            by_folder[member.above].add(member.name)
    all_names = {name for own in by_folder.values() for name in own}
    if len(by_folder) < 2 or all(map(names.names_content, all_names)):
        return False
    if all(map(str.isdecimal, all_names)):
        return True
    are_fields = all(names.names_content(folder[-1]) for folder in by_folder)
    return (are_fields and len(all_names) > 1) or not set.intersection(*by_folder.values())


def _groups_alike(members: list[Member]) -> list[Member]:
    """Return the members of the groups that have an array by the same name as another group."""
    owners = defaultdict(set)
    for member in members:
        owners[member.below].add((member.entry.run, member.above, member.name))
    alike = {owner for own in owners.values() if len({name for _, _, name in own}) > 1 for owner in own}
    return [member for member in members if (member.entry.run, member.above, member.name) in alike]
