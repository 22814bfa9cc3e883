"""The indexes of a catalog, as those who ask them see them: under the dataset's present fields and rows."""

import functools
import shlex
from collections.abc import Hashable
from typing import TYPE_CHECKING

from recordfmt.arguments import closest
from recordfmt.errors import SchemaError
from recordfmt.format.index import IndexEntry, IndexLayout, LengthColumn, can_index, index_names, path_advice, paths_in
from recordfmt.format.key_paths import KeyPath, field_or_path
from recordfmt.index.files import IndexFiles
from recordfmt.index.holders import Holders
from recordfmt.index.indexed_path import IndexedPath
from recordfmt.index.names import IndexNames, no_room_for_lengths
from recordfmt.schema import Field
from recordfmt.table.catalog import ROW_ID, Catalog
from recordfmt.table.snapshot import Snapshot

if TYPE_CHECKING:
    from recordfmt.index.selection import Query
    from recordfmt.index.sources import Sources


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
        self.lookups: dict[Hashable, Query] = {}
        self._paths: dict[KeyPath, IndexedPath] = {}

    def __len__(self) -> int:
        return len(self.catalog)

    @functools.cached_property
    def sources(self) -> "Sources":
        """Where conditions run if the catalog is edited, or if they ask for row ids."""
        from recordfmt.index.sources import Sources

        return Sources(self.holders, self.names)

    def is_row_id(self, name: str) -> bool:
        """Return whether a name stands for the rows' ids, which it does unless a stored field has it."""
        return name == ROW_ID.name and name not in self.schema.positions

    def queried(self, name: str) -> Field:
        """Return what a name stands for in a condition: `ROW_ID`, or else what `indexed` gives."""
        return ROW_ID if self.is_row_id(name) else self.indexed(name)

    def indexed(self, name: str) -> Field:
        """Return a field that every snapshot indexes, or raise a `SchemaError` that says how to index it."""
        field = self.schema[name]
        for snapshot in self.catalog.snapshots:
            if name not in snapshot.manifest.index:
                raise _not_indexed(field, snapshot)
        return field

    def path(self, key_path: KeyPath) -> IndexedPath:
        """Return a path that every snapshot indexes, or raise a `SchemaError` that says how to index it."""
        if key_path not in self._paths:
            for snapshot in self.catalog.snapshots:
                if key_path not in snapshot.manifest.index:
                    raise _path_not_indexed(key_path, snapshot)
            self._paths[key_path] = IndexedPath(self.holders, key_path)
        return self._paths[key_path]

    def path_named(self, name: str) -> IndexedPath | None:
        """Return what `path` gives for a user's name, or None if that is a field's. An unknown name raises."""
        found = None if self.is_row_id(name) else field_or_path(self.schema, name)
        return self.path(found) if isinstance(found, KeyPath) else None

    def paths(self) -> list[IndexedPath]:
        """Return the paths that every snapshot indexes."""
        first, *others = (snapshot.manifest.index for snapshot in self.catalog.snapshots)
        return [self.path(one) for one in paths_in(first) if all(one in index for index in others)]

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


def _not_indexed(field: Field, snapshot: Snapshot) -> SchemaError:
    """Return the error for a field that a snapshot does not index, with the command that would index it."""
    name = field.name
    if not can_index(field):
        advice = path_advice(snapshot.manifest.schema, field)
        return SchemaError(f"field {name!r} is not indexed, and its type {field} cannot be{advice}", field=name)
    return SchemaError(f"field {name!r} is not indexed; {_reindex_advice(name, snapshot)}", field=name)


def _path_not_indexed(path: KeyPath, snapshot: Snapshot) -> SchemaError:
    schema = snapshot.manifest.schema
    name = path.spelling(schema)
    siblings = [one for one in paths_in(snapshot.manifest.index) if one.field == path.field]
    by_keys = {".".join(one.keys): one.spelling(schema) for one in siblings}
    near = closest(".".join(path.keys), by_keys)
    guess = "" if near is None else f" (did you mean {by_keys[near]!r}?)"
    return SchemaError(f"the path {name!r} is not indexed{guess}; {_reindex_advice(path, snapshot)}", field=name)


def _reindex_advice(entry: IndexEntry, snapshot: Snapshot) -> str:
    """Return the end of a message, with the command that would have a snapshot index one more field or path."""
    names = index_names(snapshot.manifest.schema, [*snapshot.manifest.index, entry])
    options = names if any("," in one for one in names) else [",".join(names)]
    command = " ".join([shlex.quote(str(snapshot)), *(f"--index {shlex.quote(option)}" for option in options)])
    first = "make a dataset of this lone shard with `recordfmt merge`, and on that " if snapshot.is_lone else ""
    return f"{first}run: recordfmt reindex {command}"
