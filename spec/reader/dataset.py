"""A dataset's rows, put together from its record files as edits.md says under "Rows"."""

import hashlib
from pathlib import Path
from typing import Any

from .conventions import Refused, require
from .edits import Layout, Listing, RecordFile
from .history import History
from .index import check_index
from .journal import has_unfinished_job
from .manifest import read_manifest
from .shard import Shard


class Dataset:
    """A lone shard, or a dataset's folder at its latest version, at an earlier one or at a tag."""

    def __init__(self, path: str | Path, version: int | str | None = None) -> None:
        self.path = Path(path)
        if self.path.is_file():
            shard = Shard(self.path)
            self.layout = Layout(dict(enumerate(shard.schema)), shard.indexed)
            entry = {"path": self.path.name, "id": shard.id, "rows": shard.rows, "bytes": shard.size, "first_id": 0}
            self.shards = self.files = [RecordFile(self.path.parent, entry, self.layout)]
            self.patches: list[RecordFile] = []
            self.metadata = {}
        else:
            manifest = self.find_manifest(version)
            listing = Listing(self.path, manifest)
            self.layout, self.shards, self.patches = listing.own, listing.shards, listing.patches
            self.files, self.metadata = listing.record_files(), manifest["metadata"]
        self.schema = list(self.layout.fields.values())
        self.rows = sum(shard.live_rows for shard in self.shards)

    def find_manifest(self, version: int | str | None) -> dict[str, Any]:
        if not (self.path / "manifest.json").exists():
            require(not has_unfinished_job(self.path), "the first job is unfinished", "unfinished")
            raise Refused("there is no dataset", "absent")
        if version is None:
            return read_manifest(self.path / "manifest.json")[0]
        return History(self.path).manifest(version)

    def locate(self, row: int) -> tuple[RecordFile, int]:
        """Give the shard that holds a row, and the number of its record there."""
        first = 0
        for shard in self.shards:
            if first <= row < first + shard.live_rows:
                return shard, shard.live_records[row - first]
            first += shard.live_rows
        raise IndexError(row)

    def row_id(self, row: int) -> int:
        shard, record = self.locate(row)
        return shard.ids[record]

    def row(self, row: int) -> dict[str, Any]:
        shard, record = self.locate(row)
        row_id = shard.ids[record]
        sources = [(file, record) for file in (shard, *shard.sides)]
        sources += [(patch, patch.ids.index(row_id)) for patch in self.patches if row_id in patch.ids]
        last = {field_id: (file, number) for file, number in sources for field_id in file.layout.fields}
        values = dict.fromkeys(field.name for field in self.schema)
        for field_id, field in self.layout.fields.items():
            if field_id in last:
                file, number = last[field_id]
                values[field.name] = file.record(number)[file.layout.fields[field_id].name]
        return values

    def check_indexes(self) -> int:
        """Check each index that is present, and give their number."""
        listed = [file for file in self.files if "index_path" in file.entry]
        present = [file for file in listed if (self.path / file.entry["index_path"]).exists()]
        for file in present:
            path = self.path / file.entry["index_path"]
            require(hashlib.sha256(path.read_bytes()).hexdigest() == file.entry["index_sha256"], "wrong index digest")
            check_index(path, file.shard, file.layout.indexed, offsets=file in self.shards)
        return len(present)
