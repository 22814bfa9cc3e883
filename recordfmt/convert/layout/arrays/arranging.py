"""Lead from the arrays in a layout's files to the plan of their tables."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable
from dataclasses import replace
from pathlib import Path

from recordfmt.convert.layout.arrays import guessing
from recordfmt.convert.layout.arrays.guessing import FIELDS, PARTS, SAMPLES
from recordfmt.convert.layout.arrays.joining import join_tables
from recordfmt.convert.layout.arrays.names import UNNAMED_FIELD, names_content, take_split
from recordfmt.convert.layout.arrays.plan import Array, Entry, Plan, Table
from recordfmt.convert.layout.arrays.rows import add_neighbours, add_table
from recordfmt.convert.layout.arrays.series import (
    MANY,
    Member,
    Series,
    series_of_files,
    series_of_folders,
    series_within,
)
from recordfmt.convert.layout.arrays.series_tables import add_parts, add_samples
from recordfmt.convert.layout.arrays.splitting import are_splits_of_release_1, separate_splits, splits_named
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.file_sets import joined_folders_note
from recordfmt.convert.layout.splits import assign_splits, split_order
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, Part, SourceOptions


def arrange_arrays(layout: Layout, arrays_by_file: dict[Path, list[Array]], options: SourceOptions) -> Plan:
    """Return the tables and side values that the arrays in a layout's files make."""
    return _Arranger(layout, options).arrange(arrays_by_file)


def split_containers(layout: Layout, containers: Collection[Path]) -> None:
    """Apply the usual rules for splits in files' names to some files of a layout that has not had them applied."""
    if containers and not layout.options.as_release_1 and not any(part.split for part in layout.parts):
        own = replace(layout, parts=[part for part in layout.parts if part.path in containers])
        assign_splits(Tree(layout.roots, layout.options), own)
        if len(layout.roots) == 1:  # otherwise the order is the user's
            own.parts.sort(key=lambda part: split_order(part.split))
        layout.parts = [part for part in layout.parts if part.path not in containers] + own.parts


class _Arranger:
    """Fills a plan. Loose arrays are those that are a file by themselves; a container is a file of named arrays."""

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        self._layout = layout
        self._tree = Tree(layout.roots, layout.options)
        self._reading = FIELDS if layout.options.as_release_1 else options.arrays
        self._plan = Plan(options.drop)
        self._has_splits = False
        self._noted: set[tuple[str, str]] = set()

    def arrange(self, arrays_by_file: dict[Path, list[Array]]) -> Plan:
        loose: list[Entry] = []
        containers: list[list[Entry]] = []
        for part in self._layout.parts:
            arrays = arrays_by_file[part.path]
            entries = [Entry(array.names, array, part, array.names) for array in arrays]
            if arrays and not arrays[0].names:
                loose += [self._by_path(entry) for entry in entries if not self._plan.drops(part.path.stem)]
            elif kept := [entry for entry in entries if not self._plan.drops(entry.name)]:
                containers.append(kept)
            elif not arrays:
                raise BadInput(f"{part.path}: no arrays are there")
        if _are_unnamed_fields(containers):
            loose += [self._by_path(entry._replace(names=(), origin=())) for (entry,) in containers]
            containers = []
        all_entries = loose + [entry for entries in containers for entry in entries]
        self._has_splits = (
            len(splits_named(all_entries) | {part.split for part in self._layout.parts if part.split}) > 1
        )
        if loose:
            self._add_loose(loose)
        if not self._add_containers_as_samples(containers):
            for entries in containers:
                self._add_container(entries)
        if not self._plan.tables:
            raise BadInput(f"{self._tree}: --drop leaves no array")
        join_tables(self._plan)
        unmarked = (table.part.path for table in self._plan.tables if not table.origins and not table.class_name)
        self._plan.notes += joined_folders_note(self._tree, list(unmarked))
        return self._plan

    def _by_path(self, entry: Entry) -> Entry:
        """Return an entry with its folders and its file in front of its names, but for what its part says already."""
        *folders, file = self._tree.names(entry.part.path)
        unused = [name for name in folders if "=" not in name or not entry.part.partitions]
        kept = [self._without_split(name, entry.part) for name in unused]
        stem = Path(file).stem
        if entry.names:  # the splits in a container's name were the layout's to find
            stem = self._without_split(stem, entry.part) or UNNAMED_FIELD
        return entry._replace(names=(*filter(None, kept), stem, *entry.names), origin=(*folders, file, *entry.origin))

    @staticmethod
    def _without_split(name: str, part: Part) -> str:
        split, rest = take_split(name, may_be_minor=True)
        return rest if split and split == part.split else name

    def _separate_splits(self, entries: list[Entry]) -> tuple[list[Entry], list[Entry]]:
        """Return the entries with their splits, with training first, and those that lie beside the splits."""
        within, beside = separate_splits(entries, self._has_splits, bool(self._layout.options.splits))
        if self._layout.options.as_release_1 and (beside or not are_splits_of_release_1(within, entries)):
            within, beside = entries, []
        within = [entry for entry in within if not self._plan.drops(entry.name)]
        return sorted(within, key=lambda entry: split_order(entry.part.member)), beside

    def _add_loose(self, entries: list[Entry]) -> None:
        within, beside = [], []
        for own in _grouped(entries, lambda entry: entry.run):
            own_within, own_beside = self._separate_splits(own)
            within += own_within
            beside += own_beside
        if not self._add_loose_series(within):
            folders = dict.fromkeys(entry.part.path.parent for entry in entries)
            positions = {folder: position for position, folder in enumerate(folders)}
            within.sort(key=lambda entry: positions[entry.part.path.parent])
            for own in _grouped(within, lambda entry: (entry.run, entry.names[:-1])):
                table = self._add_fields([one._replace(names=one.names[-1:]) for one in own], own[0].part.path.parent)
                alike = max(Counter((array.dtype, array.shape) for array in table.columns.values()).values())
                if alike > guessing.FEW or (alike > 1 and len(folders) > 1 and not _are_named_as_fields(own)):
                    self._note("file", [array.path.name for array in table.columns.values()], FIELDS)
        add_neighbours(self._plan, beside, self._plan.tables)

    def _add_loose_series(self, entries: list[Entry]) -> bool:
        """Add .npy files as parts or samples, or their folders as samples, and return whether they are any of those."""
        files = series_of_files(entries, is_demanded=False)
        is_demanded = self._reading in (PARTS, SAMPLES)
        if files is None and (not is_demanded or _are_named_as_fields(entries)):
            folders = series_of_folders(entries)
            if folders is not None:
                return self._add_samples(folders)
        return self._add_series(files or series_of_files(entries, is_demanded))

    def _add_fields(self, entries: list[Entry], path: Path) -> Table:
        """Add a table of one folder's or file's arrays, unless they are so many that they are hardly fields."""
        place = f"{path}, split {entries[0].part.member}" if entries[0].part.member else str(path)
        count = sum(len(entry.array.shape) > 1 for entry in entries if entry.array.has_rows)
        if count > MANY and self._reading is None:
            raise BadInput(
                f"{place}: its {count:,} arrays would each be a field; say what they are with --arrays samples, "
                "--arrays parts or --arrays fields"
            )
        return add_table(self._plan, entries, place)

    def _add_containers_as_samples(self, containers: list[list[Entry]]) -> bool:
        """Add a row for each of several files, if that is what they are, and return whether they are."""
        if len(containers) < 2 or any(all(entry.array.is_attribute for entry in own) for own in containers):
            return False
        inner = series_within(containers[0], is_demanded=False)
        if inner is not None and guessing.likeliest_reading(inner) != FIELDS:
            return False
        pairs = [(self._by_path(entry), len(entry.names)) for entries in containers for entry in entries]
        members = [Member.at(len(entry.names) - inside - 1, entry) for entry, inside in pairs]
        return self._add_samples(Series(members, [], "file"))

    def _add_samples(self, series: Series | None) -> bool:
        """Add files or folders of several arrays as samples, if they are that, and return whether they are."""
        if series is None:
            return False
        if (self._reading or guessing.likeliest_reading(series)) == SAMPLES:
            return self._add_series(series)
        if series.count > guessing.FEW and not guessing.is_named_as_parts(series):
            self._note(series.unit, _origins(series), PARTS, alternatives=(SAMPLES,))
        return False

    def _add_container(self, entries: list[Entry]) -> None:
        path, first = entries[0].part.path, len(self._plan.tables)
        within, beside = self._separate_splits(entries)
        if not self._add_series(series_within(within, self._reading in (PARTS, SAMPLES))):
            for own in _grouped(within, lambda entry: entry.run):
                self._add_fields(own, path)
        add_neighbours(self._plan, beside, self._plan.tables[first:])

    def _add_series(self, series: Series | None) -> bool:
        """Add a series as parts or as samples, unless there is none or it is fields. Return whether it was added."""
        if series is None:
            return False
        reading = self._reading or guessing.likeliest_reading(series)
        is_plain = reading == FIELDS and series.unit != "file"  # as the names in one file are expected to be
        if not is_plain or series.count > guessing.FEW:
            self._note(series.unit, _origins(series), reading)
        if reading == PARTS:
            add_parts(self._plan, series)
        elif reading == SAMPLES:
            add_samples(self._plan, series)
        return reading != FIELDS

    def _note(self, unit: str, origins: list[str], reading: str, alternatives: Collection[str] | None = None) -> None:
        """Say once how a sort of thing was read, unless the user has chosen."""
        if self._reading is None and (unit, reading) not in self._noted:
            self._noted.add((unit, reading))
            self._plan.notes.append(guessing.reading_note(unit, origins, reading, alternatives))


def _grouped(entries: list[Entry], key: Callable[[Entry], Hashable]) -> list[list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return list(groups.values())


def _are_named_as_fields(entries: list[Entry]) -> bool:
    return any(names_content(entry.names[-1]) for entry in entries)


def _origins(series: Series) -> list[str]:
    return list(dict.fromkeys(member.origin for member in series.data))


def _are_unnamed_fields(containers: list[list[Entry]]) -> bool:
    """Return whether files such as imgs.npz and labels.npz each hold one array by one name, but of different sorts."""
    if not containers or any(len(entries) > 1 for entries in containers):
        return False
    arrays = [entry.array for (entry,) in containers]
    return len({array.names for array in arrays}) == 1 and len({len(array.shape) for array in arrays}) > 1
