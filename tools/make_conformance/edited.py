"""Assemble edited datasets and their histories from the specification. Nothing is validated."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from spec.reader import crc32c

from . import build
from .build import Value, changed, fields, plain
from .roaring import small_set

SCHEMA = {"label": "uint8", "text": "string?"}
FEATURES = ["deleted_rows", "layouts", "side_files", "patches"]
ORIGIN = "a" * 64
TIME = "2026-03-01T09:30:00.000000Z"
MARKER = build.shard(build.header(fields({"marker": "bool"}), requires=["history"]), [])


def record_file(schema: dict[str, str], rows: Sequence[Sequence[Any]], **header: Any) -> bytes:
    """A record file of one-byte scalars and strings. A string may be given as the `Value` to store."""
    described, records = fields(schema), []
    for number, row in enumerate(rows):
        pairs = list(zip(described, row, strict=True))
        nulls = [value is None for field, value in pairs if field["nullable"]]
        null_bits = build.uint(sum(is_null << k for k, is_null in enumerate(nulls)), (len(nulls) + 7) // 8)
        scalars = bytes(value or 0 for field, value in pairs if field["type"] != "string")
        texts = [value or "" for field, value in pairs if field["type"] == "string"]
        values = [text if isinstance(text, Value) else plain(text.encode(), len(text)) for text in texts]
        records.append(build.record(number, scalars, values, null_bits))
    return build.shard(build.header(described, **header), records)


def stamp(**changes: Any) -> dict[str, Any]:
    counts = {"next_row_id": 100, "next_field_id": 10, "last_removal": 0}
    return changed({"origin": ORIGIN, "time": TIME, "operation": "edit", **counts}, changes)


def layout(schema: dict[str, str], field_ids: list[Any], **changes: Any) -> dict[str, Any]:
    return changed({"schema": fields(schema), "field_ids": field_ids, "index": []}, changes)


def history_file(origin: str, **changes: Any) -> bytes:
    members = {"format": "recordfmt-history", "version": 1, "requires": [], "origin": origin, "origin_time": TIME}
    members = changed(members | {"kept_from": 1, "kept": [], "tags": {}, "purged": 0}, changes)
    return build.sealed_manifest(build.json_start(members))


def journal(*lines: Any) -> bytes:
    texts = [json.dumps(line).encode() for line in lines]
    return b"".join(b"%08x %s\n" % (crc32c(text), text) for text in texts)


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


class Folder:
    """The files of a dataset. Each method that adds one gives what a manifest says of it."""

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}

    def add(self, name: str, data: bytes, **changes: Any) -> dict[str, Any]:
        self.files[name] = data
        return build.entry(data, **{"path": name, "index_path": name.rpartition(".")[0] + ".db", **changes})

    def records(self, name: str, schema: dict[str, str], rows: Sequence[Any], **changes: Any) -> dict[str, Any]:
        return self.add(name, record_file(schema, rows), **changes)

    def shard(self, labels: Sequence[int] = (0, 1, 2), name: str = "a.rec", **changes: Any) -> dict[str, Any]:
        """Add a shard of `SCHEMA` whose rows are those of `row`."""
        return self.records(name, SCHEMA, [row(label) for label in labels], **{"first_id": 0, **changes})

    def row_set(self, data: bytes, count: int, name: str = "sets.rows", **changes: Any) -> dict[str, Any]:
        before = self.files.get(name, b"")
        self.files[name] = before + data
        place = {"path": name, "offset": len(before), "bytes": len(data)}
        return changed(place | {"checksum": f"{crc32c(data):08x}", "rows": count}, changes)

    def numbers(self, *numbers: int, **changes: Any) -> dict[str, Any]:
        return self.row_set(small_set(*numbers), len(numbers), **changes)

    def ids(self, *ids: int) -> dict[str, Any]:
        """Give the three keys of a file whose records have these row ids."""
        return {"first_id": ids[0], "last_id": ids[-1], "ids": self.numbers(*ids)}

    def publish(
        self, shards: list[Any], schema: dict[str, str] = SCHEMA, name: str = "manifest.json", **changes: Any
    ) -> dict[str, bytes]:
        """Add a manifest that has a history, and give all files. By default it requires what it uses."""
        text = json.dumps([shards, changes.get("patches")])
        is_used = ('"deleted"' in text, '"layout"' in text, '"sides"' in text, "patches" in changes)
        members = {
            "requires": [feature for feature, used in zip(FEATURES, is_used, strict=True) if used],
            "generation": 2,
            "writer_requires": ["history"],
            "history": stamp(),
            "field_ids": list(range(len(schema))),
        }
        self.files[name] = build.manifest(fields(schema), shards, **members | changes)
        return self.files


def row(label: int) -> tuple[int, str]:
    return label, f"row {label}"


def four_versions(**history: Any) -> dict[str, bytes]:
    """A dataset of rows 0 to 2, from which versions 2, 3 and 4 delete row 0, delete row 1 and restore all."""
    folder = Folder()
    first = build.manifest(fields(SCHEMA), [folder.shard(first_id=build.MISSING)])
    origin = sha256(first)
    for version, name, deleted in [(2, "versions/00000002.json", [0]), (3, "versions/00000003.json", [0, 1])]:
        shard = folder.shard(deleted=folder.numbers(*deleted, name=f"v{version}.rows"))
        folder.publish([shard], name=name, generation=version, history=stamp(origin=origin, last_removal=version))
    folder.publish([folder.shard()], generation=4, history=stamp(origin=origin, last_removal=3))
    return folder.files | {
        "versions/00000001.json": first,
        "versions/history.json": history_file(**{"origin": origin, **history}),
        "recordfmt-history.rec": MARKER,
        ".pending": journal({"job": {"settings": {"requires": ["history"]}}}, {"done": True}),
    }
