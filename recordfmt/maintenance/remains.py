"""Finding the files and versions that may still hold removed data: deleted rows, and replaced or dropped values.

A file counts as *clean* only where that is known, in one of three ways:

- It was written after the last removal.
- A version from the last removal on uses every value in it, and it has no compression dictionary. A dictionary holds
  pieces of the first rows of the job that wrote the file, and those may lie in any other file.
- It belongs to a tagged version that had nothing to erase itself, and whose values the latest version still has.
"""

import numpy as np

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.edit.comparing import differing_rows
from recordfmt.format.history import History
from recordfmt.format.manifest import Manifest
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.maintenance.compact import patched_fragments
from recordfmt.runtime.executor import gather
from recordfmt.table.catalog import Catalog
from recordfmt.table.history import read_versions
from recordfmt.table.record_file import RecordFile
from recordfmt.table.snapshot import Snapshot


def last_removal(manifest: Manifest) -> int:
    """Return the latest version up to this one that took a row or a value out of the dataset, or 0."""
    return manifest.stamp.last_removal if manifest.stamp else 0


class Remains:
    """Where a dataset may still hold what was removed from it.

    Attributes:
        versions: The kept versions that list a record file which is not clean, in rising order.
        files: The names of those files, and of their indexes.
    """

    def __init__(self, latest: Snapshot, history: History) -> None:
        folder, last, removal = latest.folder, latest.manifest, last_removal(latest.manifest)
        kept = history.versions(last.generation)
        self._clean: set[str] = set()
        self._with_dictionary: set[str] = set()
        for tagged in read_versions(folder, last, sorted({one for one in history.tags.values() if one < removal})):
            if last_removal(tagged) in (0, history.purged) and _lives_on(Snapshot(folder, tagged), latest):
                self._clean |= _paths(tagged)
        older: set[str] | None = None  # of the files that later versions list, all that may predate the removal
        for manifest in read_versions(folder, last, [version for version in kept if version >= removal]):
            older = _paths(manifest) if older is None else older
            self._clean |= _paths(manifest) - older
            self._add_fully_used_files(Snapshot(folder, manifest), older)

        self.versions: list[int] = []
        self.files: set[str] = set()
        for manifest in read_versions(folder, last, kept):
            if suspect := [entry for entry in manifest.entries() if entry.path not in self._clean]:
                self.versions.append(manifest.generation)
                self.files.update(name for entry in suspect for name in (entry.path, entry.index_path))
                self.files.update(entry.search.path for entry in suspect if entry.search)

    def _add_fully_used_files(self, snapshot: Snapshot, older: set[str]) -> None:
        """Mark as clean the shards and side files that have no dictionary, and of which a version uses every value."""
        # A later patch is of a field that was added, and so it overrides nothing.
        patched = patched_fragments(snapshot, [patch for patch in snapshot.manifest.patches if patch.path in older])
        used: dict[str, RecordFile] = {}
        for number, fragment in enumerate(snapshot.fragments()):
            if not fragment.entry.deleted and number not in patched:
                holders = fragment.holders()
                for own, file in enumerate([fragment, *fragment.sides()]):
                    if all(holders.get(position) == own for position in file.positions()):
                        used[file.entry.path] = file
        unknown = [file for name, file in used.items() if name not in self._clean and name not in self._with_dictionary]
        for file, has_one in zip(unknown, gather(has_dictionary, unknown), strict=True):
            (self._with_dictionary if has_one else self._clean).add(file.entry.path)


def _paths(manifest: Manifest) -> set[str]:
    return {entry.path for entry in manifest.entries()}


def has_dictionary(file: RecordFile) -> bool:
    """Return whether a record file has a zstd dictionary for any field."""
    opened, header, _ = file.open_shard()
    opened.close()
    return bool(header.dictionaries)


def _lives_on(earlier: Snapshot, latest: Snapshot) -> bool:
    """Return whether the latest version has every row and field of an earlier one, with the same values."""
    positions = [latest.field_positions.get(field_id) for field_id in earlier.manifest.field_ids]
    fields = [latest.manifest.schema.fields[position] for position in positions if position is not None]
    rows = np.arange(earlier.manifest.rows)
    if len(fields) < len(positions) or latest.manifest.rows < len(rows):
        return False
    rows_now = latest.numbering.rows_of_ids(earlier.numbering.row_ids(rows))
    if (rows_now == NOWHERE).any():
        return False
    before, after = (OpenCatalog(Catalog([snapshot]), mmap=False) for snapshot in (earlier, latest))
    pairs = zip(earlier.manifest.schema, fields, strict=True)
    return not any(differing_rows(before, old, rows, after, new, rows_now).any() for old, new in pairs)
