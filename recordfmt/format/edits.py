"""The keys that a manifest has once its dataset has a history: see spec/edits.md."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from recordfmt.format.checked_json import member, natural, naturals
from recordfmt.format.entries import (
    PATCH,
    ROW_SETS,
    SIDE,
    FileLayout,
    ShardEntry,
    StoredRowSet,
    are_digests,
    are_paths,
    parse_entries,
)
from recordfmt.format.index import Index, index_names, parse_index, renamed_index, searchable_in, stored_index
from recordfmt.format.manifest import Manifest, Stamp
from recordfmt.schema import Schema

Entries = tuple[ShardEntry, ...]


def stored_with_edits(manifest: Manifest) -> dict[str, Any]:
    """Return the members that follow `writer_requires` in the JSON object of a manifest that has a stamp."""
    assert manifest.stamp is not None
    layouts = list(dict.fromkeys(entry.layout for entry in manifest.entries() if entry.layout))
    numbers = {layout: number for number, layout in enumerate(layouts)}

    def stored_entry(entry: ShardEntry) -> dict[str, Any]:
        optional = {
            "layout": entry.layout and numbers[entry.layout],
            "first_id": entry.first_id,
            "last_id": entry.ids and entry.last_id,
            "ids": entry.ids and entry.ids._asdict(),
            "deleted": entry.deleted and entry.deleted._asdict(),
            "sides": list(map(stored_entry, entry.sides)) or None,
        }
        return entry.stored() | _present(optional)

    members = {
        "history": manifest.stamp._asdict(),
        "field_ids": list(manifest.field_ids),
        "layouts": list(map(_stored_layout, layouts)) or None,
        "shards": list(map(stored_entry, manifest.shards)),
        "patches": list(map(stored_entry, manifest.patches)) or None,
    }
    return _present(members)


def _stored_layout(layout: FileLayout) -> dict[str, Any]:
    return {"schema": layout.schema.stored(), "field_ids": layout.field_ids, **stored_index(layout.indexed)}


def _present(members: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in members.items() if value is not None}


def parse_edits(
    stored: Any, schema: Schema, index: Index, plain_shards: Entries
) -> tuple[Entries, Entries, tuple[int, ...], Stamp]:
    """Return a manifest's shards, patches, field ids and stamp, or raise KeyError, TypeError or ValueError.

    Args:
        stored: The parsed JSON object.
        schema: Its fields.
        index: Its indexed fields and paths.
        plain_shards: Its shards, with only the keys that every manifest has.
    """
    stamp = _parse_stamp(member(stored, "history", dict))
    own = FileLayout(schema, _parse_field_ids(stored, schema, stamp), index)
    parser = _EntryParser(own, [_parse_layout(one, own, stamp) for one in _array(stored, "layouts")], stamp)
    return (
        parser.shards(stored["shards"], plain_shards),
        parser.patches(_array(stored, "patches")),
        own.field_ids,
        stamp,
    )


def parse_time(text: str) -> datetime:
    """Return a stored time, or raise ValueError."""
    if not text.endswith("Z"):
        raise ValueError(f"the time {text[:40]!r} is not in UTC")
    return datetime.fromisoformat(text)


def time_text(time: datetime) -> str:
    """Return a time in UTC as it is stored."""
    return f"{time:%Y-%m-%dT%H:%M:%S.%f}Z"


def _array(stored: Any, key: str) -> list[Any]:
    """Return a member that is left out when it is empty."""
    return member(stored, key, list) if key in stored else []


def _parse_stamp(stored: dict[str, Any]) -> Stamp:
    origin, time, operation = (member(stored, key, str) for key in Stamp._fields[:3])
    if not are_digests([origin]):
        raise ValueError("its origin is not a digest")
    parse_time(time)
    return Stamp(origin, time, operation, *(natural(stored, key) for key in Stamp._fields[3:]))


def _parse_field_ids(stored: Any, schema: Schema, stamp: Stamp) -> tuple[int, ...]:
    ids = naturals(stored, "field_ids")
    if not len(ids) == len(set(ids)) == len(schema) or max(ids) >= stamp.next_field_id:
        raise ValueError("field_ids must have a different id for each field, below next_field_id")
    return ids


def _parse_layout(stored: Any, own: FileLayout, stamp: Stamp) -> FileLayout:
    schema = Schema.from_stored(stored["schema"])
    layout = FileLayout(schema, _parse_field_ids(stored, schema, stamp), parse_index(schema, stored))
    current = dict(zip(own.field_ids, own.schema, strict=True))
    present_names = {}
    for field_id, field in zip(layout.field_ids, schema, strict=True):
        if (now := current.get(field_id)) is None:
            continue
        if (field.type, field.shape, field.nullable) != (now.type, now.shape, now.nullable):
            raise ValueError(f"field {now.name!r} is {now}, but {field} in a layout")
        present_names[field.name] = now.name
    wanted = renamed_index(own.indexed, {name: name for name in present_names.values()})
    if missing := set(wanted).difference(renamed_index(layout.indexed, present_names)):
        name = min([*index_names(own.schema, missing), *searchable_in(missing)])
        raise ValueError(f"field {name!r} is indexed, but not in every layout")
    return layout


def _parse_row_set(stored: Any) -> StoredRowSet:
    path, checksum = member(stored, "path", str), member(stored, "checksum", str)
    if not are_paths([path], ROW_SETS) or not are_digests([checksum], 8):
        raise ValueError(f"the set of rows in {path[:200]!r} has a malformed checksum or path")
    return StoredRowSet(path, natural(stored, "offset"), natural(stored, "bytes"), checksum, natural(stored, "rows"))


class _EntryParser:
    """Adds to the entries of a manifest's files what edits have made of them, and checks that it all fits together."""

    def __init__(self, own: FileLayout, layouts: list[FileLayout], stamp: Stamp) -> None:
        self._own, self._layouts, self._next_row_id = own, layouts, stamp.next_row_id
        self._required = {id for id, field in zip(own.field_ids, own.schema, strict=True) if not field.nullable}

    def shards(self, listed: list[Any], plain: Entries) -> Entries:
        """Return the entries of the shards, each with its side files."""
        all_sides = iter(parse_entries([side for stored in listed for side in _array(stored, "sides")], SIDE))
        entries, least_id = [], 0
        for stored, entry in zip(listed, plain, strict=True):
            layout, (first_id, last_id, ids) = self._layout(stored), self._row_ids(stored, entry)
            deleted = _parse_row_set(stored["deleted"]) if "deleted" in stored else None
            sides = tuple(next(all_sides)._replace(layout=self._layout(side)) for side in stored.get("sides", ()))
            if first_id < least_id:
                raise ValueError(f"the row ids do not rise at {entry.path!r}")
            if (deleted and deleted.rows > entry.rows) or any(side.rows != entry.rows for side in sides):
                raise ValueError(f"the deleted rows or side files of {entry.path!r} have impossible counts")
            if layout is not None:
                self._check_required_fields(entry.path, [layout, *(side.layout for side in sides)])
            entries.append(ShardEntry(*entry[:7], layout, first_id, last_id, ids, deleted, sides, entry.search))
            least_id = last_id + 1
        return tuple(entries)

    def patches(self, listed: list[Any]) -> Entries:
        """Return the entries of the patches."""
        entries = []
        for stored, entry in zip(listed, parse_entries(listed, PATCH), strict=True):
            layout = self._layout(stored)
            field_ids = (layout or self._own).field_ids
            if len(field_ids) != 1 or field_ids[0] not in self._own.field_ids:
                raise ValueError(f"the patch {entry.path!r} must have exactly one of the dataset's fields")
            entries.append(ShardEntry(*entry[:7], layout, *self._row_ids(stored, entry), search=entry.search))
        return tuple(entries)

    def _layout(self, stored: Any) -> FileLayout | None:
        if "layout" not in stored:
            return None
        if (number := natural(stored, "layout")) >= len(self._layouts):
            raise ValueError(f"there is no layout {number}")
        return self._layouts[number]

    def _row_ids(self, stored: Any, entry: ShardEntry) -> tuple[int, int, StoredRowSet | None]:
        """Return the first and last id of a file's records, and the set of all unless they simply count up."""
        first_id, ids = natural(stored, "first_id"), None
        last_id = first_id + entry.rows - 1
        if "ids" in stored or "last_id" in stored:
            ids, least_last_id, last_id = _parse_row_set(stored["ids"]), last_id, natural(stored, "last_id")
            if ids.rows != entry.rows or not ids.rows or last_id < least_last_id:
                raise ValueError(f"{entry.path!r} does not have one id for each record")
        if last_id >= self._next_row_id:
            raise ValueError(f"the row ids of {entry.path!r} are not below next_row_id")
        return first_id, last_id, ids

    def _check_required_fields(self, path: str, layouts: Iterable[FileLayout | None]) -> None:
        if missing := self._required.difference(*((layout or self._own).field_ids for layout in layouts)):
            name = self._own.schema.fields[self._own.field_ids.index(min(missing))].name
            raise ValueError(f"the rows of {path!r} have no value for field {name!r}, which is not nullable")
