"""edits.md: the record files that a manifest lists, with their layouts, row ids and deleted rows."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from .conventions import VALUE_FEATURES, member, require, strings
from .manifest import check_entry, check_hex, check_path, count
from .row_sets import read_set
from .schema import Field, Indexed, check_types_listed, parse_indexed, parse_schema
from .shard import Shard

# For each kind of record file, by the end of its name, the keys that edits add to its entry.
EDIT_KEYS = {
    "rec": ("layout", "first_id", "ids", "last_id", "deleted", "sides"),
    "side": ("layout",),
    "patch": ("layout", "first_id", "ids", "last_id"),
}


class Layout(NamedTuple):
    """The fields of a record file by their ids, and what its index has."""

    fields: dict[int, Field]
    indexed: Indexed


def has_history(manifest: dict[str, Any]) -> bool:
    return "writer_requires" in manifest and "history" in strings(manifest, "writer_requires")


def parse_layout(mapping: Any, next_field_id: int | None) -> Layout:
    """Parse the fields of a manifest or of one of its layouts. With no history, there is no `next_field_id`."""
    schema = parse_schema(mapping)
    ids = list(range(len(schema)))
    if next_field_id is not None:
        ids = member(mapping, "field_ids", list)
        require(all(type(one) is int and 0 <= one < next_field_id for one in ids), "a field id is out of range")
        require(len(set(ids)) == len(ids) == len(schema), "not one id for each field")
    return Layout(dict(zip(ids, schema, strict=True)), parse_indexed(mapping, schema))


def check_agreement(layout: Layout, own: Layout) -> None:
    for field_id in layout.fields.keys() & own.fields.keys():
        stored, current = layout.fields[field_id], own.fields[field_id]
        require(stored._replace(name=current.name) == current, "a layout gives a field another type")
        require(current.name not in own.indexed or stored.name in layout.indexed, "a layout does not index a field")
        paths = [path for path in own.indexed if isinstance(path, tuple) and path[0] == current.name]
        require(all((stored.name, *path[1:]) in layout.indexed for path in paths), "a layout does not index a path")


def check_set(entry: dict[str, Any], key: str) -> int:
    """Check the keys of a set of rows, and give its count."""
    listed = member(entry, key, dict)
    check_path(listed, "path", "rows")
    check_hex(listed, "checksum", digits=8)
    count(listed, "offset")
    count(listed, "bytes")
    return count(listed, "rows")


class RecordFile:
    """A shard, side file or patch as a manifest lists it. Its file and its sets are read when first needed."""

    def __init__(self, folder: Path, entry: dict[str, Any], layout: Layout) -> None:
        self.folder, self.entry, self.layout = folder, entry, layout
        self.sides: list[RecordFile] = []
        self.last_read: dict[int, dict[str, Any]] = {}  # so that a record is not decoded again for each field
        self.live_rows: int = entry["rows"] - (entry["deleted"]["rows"] if "deleted" in entry else 0)

    @cached_property
    def shard(self) -> Shard:
        shard = Shard(self.folder / self.entry["path"])
        listed = self.entry["bytes"], self.entry["rows"], self.entry["id"], list(self.layout.fields.values())
        require((shard.size, shard.rows, shard.id, shard.schema) == listed, "not the shard the manifest lists")
        return shard

    def record(self, number: int) -> dict[str, Any]:
        if number not in self.last_read:
            self.last_read = {number: self.shard.row(number)}
        return self.last_read[number]

    @property
    def last_id(self) -> int:
        return int(self.entry.get("last_id", self.entry["first_id"] + self.entry["rows"] - 1))

    @cached_property
    def ids(self) -> Sequence[int]:
        """The row id of each record."""
        if "ids" not in self.entry:
            return range(self.entry["first_id"], self.last_id + 1)
        ids = read_set(self.folder, self.entry["ids"])
        require(ids[:1] + ids[-1:] == [self.entry["first_id"], self.last_id], "'ids' has other ends than listed")
        return ids

    @cached_property
    def live_records(self) -> Sequence[int]:
        """The numbers of the records that are not deleted."""
        if "deleted" not in self.entry:
            return range(self.entry["rows"])
        deleted = set(read_set(self.folder, self.entry["deleted"]))
        require(max(deleted, default=-1) < self.entry["rows"], "a deleted record is out of range")
        return [record for record in range(self.entry["rows"]) if record not in deleted]


class Listing:
    """All that a manifest lists, checked as far as it can be with no other file."""

    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        self.folder, self.manifest, self.edited = folder, manifest, has_history(manifest)
        self.stamp = member(manifest, "history", dict) if self.edited else None
        next_field_id = count(self.stamp, "next_field_id") if self.edited else None
        self.own = parse_layout(manifest, next_field_id)
        self.layouts = [parse_layout(layout, next_field_id) for layout in self.optional_array("layouts")]
        for layout in self.layouts:
            check_agreement(layout, self.own)
        self.shards = [self.record_file(entry, "rec") for entry in manifest["shards"]]
        self.patches = [self.record_file(entry, "patch") for entry in self.optional_array("patches")]
        for layout in [self.own, *(file.layout for file in self.record_files())]:
            check_types_listed(layout.fields.values(), manifest["requires"])
        if self.edited:
            self.check_edits()
        else:
            require(set(manifest["requires"]) <= set(VALUE_FEATURES), "edits are required, but there is no history")
            self.number_rows()

    def optional_array(self, key: str) -> list[Any]:
        return member(self.manifest, key, list) if self.edited and key in self.manifest else []

    def require_feature(self, feature: str) -> None:
        require(feature in self.manifest["requires"], f"'requires' lacks {feature!r}")

    def record_file(self, listed: Any, suffix: str) -> RecordFile:
        check_entry(listed, suffix)
        unknown = set(EDIT_KEYS["rec"]) - set(EDIT_KEYS[suffix] if self.edited else ())
        entry = {key: value for key, value in listed.items() if key not in unknown}
        layout = self.own
        if "layout" in entry:
            self.require_feature("layouts")
            require(count(entry, "layout") < len(self.layouts), "no such layout")
            layout = self.layouts[entry["layout"]]
        if "ids" in entry or "last_id" in entry:
            require(check_set(entry, "ids") == entry["rows"] > 0, "not one id for each record")
            require(count(entry, "last_id") - count(entry, "first_id") + 1 >= entry["rows"], "too few ids")
        if "deleted" in entry:
            self.require_feature("deleted_rows")
            require(check_set(entry, "deleted") <= entry["rows"], "more rows are deleted than there are")
        file = RecordFile(self.folder, entry, layout)
        for side in member(entry, "sides", list) if "sides" in entry else []:
            self.require_feature("side_files")
            file.sides.append(self.record_file(side, "side"))
            require(side["rows"] == entry["rows"], "a side file has other rows than its shard")
        return file

    def number_rows(self) -> None:
        first = 0
        for shard in self.shards:
            shard.entry["first_id"] = first
            first += shard.entry["rows"]

    def check_edits(self) -> None:
        check_hex(self.stamp, "origin")
        member(self.stamp, "time", str)
        member(self.stamp, "operation", str)
        count(self.stamp, "last_removal")
        next_row_id = count(self.stamp, "next_row_id")
        for file in self.shards + self.patches:
            count(file.entry, "first_id")
            require(file.last_id < next_row_id, "a row id is not below 'next_row_id'")
        last_id = -1
        needed = {field_id for field_id, field in self.own.fields.items() if not field.nullable}
        for shard in self.shards:
            require(shard.entry["first_id"] > last_id, "the row ids do not rise")
            last_id = shard.last_id
            held = {field_id for file in (shard, *shard.sides) for field_id in file.layout.fields}
            require(needed <= held, "a shard has no values for a field that is not nullable")
        for patch in self.patches:
            self.require_feature("patches")
            ids = list(patch.layout.fields)
            require(len(ids) == 1 and ids[0] in self.own.fields, "a patch has not exactly one of the manifest's fields")

    def record_files(self) -> list[RecordFile]:
        return [file for shard in self.shards for file in (shard, *shard.sides)] + self.patches
