"""The indexes of a catalog, as those who ask them see them: under the dataset's present fields and rows."""

import functools
import shlex
from collections.abc import Hashable
from typing import TYPE_CHECKING

from recordfmt.arguments import closest
from recordfmt.display import counted
from recordfmt.errors import SchemaError
from recordfmt.format.index import (
    IndexEntry,
    IndexLayout,
    LengthColumn,
    can_index,
    index_names,
    path_advice,
    paths_in,
    searchable_field,
)
from recordfmt.format.key_paths import KeyPath, field_or_path
from recordfmt.index.files import IndexFiles
from recordfmt.index.holders import Holders
from recordfmt.index.indexed_path import IndexedPath
from recordfmt.index.names import IndexNames, no_room_for_lengths
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema import Field, Schema
from recordfmt.table.catalog import ROW_ID, Catalog
from recordfmt.table.snapshot import Snapshot

if TYPE_CHECKING:
    from recordfmt.index.search.finder import WordFinder
    from recordfmt.index.selection import Lookup
    from recordfmt.index.sources import Sources
    from recordfmt.index.summaries.catalog import Summaries

_MOST_COMMANDS = 3  # in a warning about a list of datasets


class Indexes:
    """What the indexes of a catalog can be asked, and the means to ask them. Threads may share it.

    Attributes:
        schema: The schema of all fragments.
        layout: The tables and columns that an index of the first snapshot's fields would have. Other snapshots may
            index other fields, but under the same names. In an edited dataset, no one file need have this layout.
        names: The names that the fields have in that layout.
        starts: Each fragment's first stored row, and last the total.
        files: The index of each record file.
        holders: Which of those files holds a field's value for each row.
        lookups: The recent lookups, which `selection` keeps here.
    """

    def __init__(self, catalog: Catalog) -> None:
        self.catalog = catalog
        self.starts: list[int] = catalog.starts.tolist()
        self.schema = catalog.schema
        indexed_fields = {snapshot.manifest.index for snapshot in catalog.snapshots}
        self._layouts = {fields: IndexLayout(self.schema, fields) for fields in indexed_fields}
        self.layout = self._layouts[catalog.snapshots[0].manifest.index]
        self.names = IndexNames(self.layout, self.schema, range(len(self.schema)))
        self.files = IndexFiles(catalog)
        self.holders = Holders(catalog, self.files)
        self.lookups: dict[Hashable, Lookup] = {}
        self._paths: dict[KeyPath, IndexedPath] = {}
        self._word_finders: dict[str, WordFinder] = {}
        self._warned: set[IndexEntry] = set()

    def __len__(self) -> int:
        return len(self.catalog)

    @functools.cached_property
    def sources(self) -> "Sources":
        """The tables on which SQLite runs conditions."""
        from recordfmt.index.sources import Sources

        return Sources(self.holders, self.names)

    @functools.cached_property
    def summaries(self) -> "Summaries":
        """What says which of the indexes can match a condition."""
        from recordfmt.index.summaries.catalog import Summaries

        return Summaries(self.holders)

    def is_row_id(self, name: str) -> bool:
        """Return whether a name stands for the rows' ids, which it does unless a stored field has it."""
        return name == ROW_ID.name and name not in self.schema.positions

    def queried(self, name: str) -> Field:
        """Return what a name stands for in a condition: `ROW_ID`, or else what `indexed` gives."""
        return ROW_ID if self.is_row_id(name) else self.indexed(name)

    def indexed(self, name: str) -> Field:
        """Return a field whose values are to be read from the indexes, with a warning if they must be scanned.

        Raises `SchemaError` if no index can hold its type.
        """
        field = self.schema[name]
        if self.files.is_scanned(field):
            if not can_index(field):
                raise _not_indexable(self.schema, field)
            self._warn_of_scan(name)
        return field

    def path(self, key_path: KeyPath) -> IndexedPath:
        """Return a path whose values are to be read from the indexes, with a warning if they must be scanned."""
        if (path := self._paths.get(key_path)) is None:
            path = self._paths[key_path] = IndexedPath(self.holders, self.summaries, key_path)
        if self.files.is_scanned(path.column):
            self._warn_of_scan(key_path)
        return path

    def path_named(self, name: str) -> IndexedPath | None:
        """Return what `path` gives for a user's name, or None if that is a field's. An unknown name raises."""
        found = None if self.is_row_id(name) else field_or_path(self.schema, name)
        return self.path(found) if isinstance(found, KeyPath) else None

    def paths(self) -> list[IndexedPath]:
        """Return the paths that every snapshot indexes."""
        first, *others = (snapshot.manifest.index for snapshot in self.catalog.snapshots)
        return [self.path(one) for one in paths_in(first) if all(one in index for index in others)]

    def word_finder(self, name: str) -> "WordFinder":
        """Return what searches a field, or raise a `SchemaError` if the field has no words."""
        if name not in self._word_finders:
            from recordfmt.index.search.finder import WordFinder

            self._word_finders[name] = WordFinder(self.holders, searchable_field(self.schema, name))
        return self._word_finders[name]

    def length_columns(self, name: str) -> list[LengthColumn]:
        """Return the columns that hold a field's sizes, or raise a `SchemaError` that says why it has none."""
        field = ROW_ID if self.is_row_id(name) else field_or_path(self.schema, name)
        if isinstance(field, KeyPath):
            raise SchemaError(f"the path {name!r} has no lengths, as those are kept only for whole fields", field=name)
        found = [[one for one in layout.lengths if one.field == field] for layout in self._layouts.values()]
        if all(found):
            return found[0]
        if not field.is_numeric or field.varies:
            raise no_room_for_lengths(field)
        raise SchemaError(f"field {name!r} has no lengths, as its type {field} does not vary", field=name)

    def _warn_of_scan(self, entry: IndexEntry) -> None:
        if entry not in self._warned:
            warn_caller(
                _scan_warning(entry, [one for one in self.catalog.snapshots if entry not in one.manifest.index])
            )
            self._warned.add(entry)  # only now, so that a warning that was made an error is raised every time


def _not_indexable(schema: Schema, field: Field) -> SchemaError:
    advice = f"{path_advice(schema, field)}; a condition can still ask whether it IS NULL"
    return SchemaError(f"field {field.name!r} is not indexed, and its type {field} cannot be{advice}", field=field.name)


def _scan_warning(entry: IndexEntry, snapshots: list[Snapshot]) -> str:
    """Return the warning for a field or path that some snapshots do not index, with the commands that would."""
    first, schema = snapshots[0], snapshots[0].manifest.schema
    (name,) = index_names(schema, [entry])
    subject = f"the path {name!r}" if isinstance(entry, KeyPath) else f"field {name!r}"
    start = f"{subject} is not indexed{_similar_path(entry, first)}, so its values are scanned; to index it, "
    if first.is_lone:
        lone = "make a dataset of this lone shard with `recordfmt merge`, and on that "
        return f"{start}{lone}run: recordfmt reindex DEST --add {shlex.quote(name)}"
    folders = list(dict.fromkeys(str(one) for one in snapshots if not one.is_lone))
    commands = [f"recordfmt reindex {shlex.quote(one)} --add {shlex.quote(name)}" for one in folders[:_MOST_COMMANDS]]
    others = len(folders) - len(commands)
    likewise = f" (and likewise for {counted(others, 'more dataset')})" if others else ""
    return f"{start}run{likewise}: {' && '.join(commands)}"


def _similar_path(entry: IndexEntry, snapshot: Snapshot) -> str:
    """Return a clause that names the indexed path which another may be a misspelling of, or "" if there is none."""
    if not isinstance(entry, KeyPath):
        return ""
    siblings = [one for one in paths_in(snapshot.manifest.index) if one.field == entry.field]
    by_keys = {".".join(one.keys): one.spelling(snapshot.manifest.schema) for one in siblings}
    near = closest(".".join(entry.keys), by_keys)
    return "" if near is None else f" (did you mean {by_keys[near]!r}?)"
