"""What a manifest says of each file that it lists: see spec/manifest.md and spec/edits.md."""

import itertools
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple, Self, TypeVar

from recordfmt import limits
from recordfmt.format.index import Index
from recordfmt.schema import Schema

SHARD, SIDE, PATCH, ROW_SETS, INDEX = ".rec", ".side", ".patch", ".rows", ".db"  # how the files' names end
SEARCH, SUMMARY = ".search", ".summary"
_PATH_CHARACTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-./"
_PLAIN_KEYS = ("path", "id", "rows", "bytes", "index_path", "index_sha256", "index_bytes")


class FileLayout(NamedTuple):
    """The fields of a record file, under the names that the file itself uses."""

    schema: Schema
    field_ids: tuple[int, ...]  # by which the fields are known after a rename
    indexed: Index


class StoredRowSet(NamedTuple):
    """Where a set of row numbers or row ids is stored. The attributes are the stored keys, in their order."""

    path: str
    offset: int
    bytes: int
    checksum: str
    rows: int


class StoredSearchFile(NamedTuple):
    """The search file of a record file: see spec/search.md. The attributes are the stored keys, in their order."""

    path: str
    sha256: str
    bytes: int

    @classmethod
    def from_stored(cls, stored: Any) -> Self:
        """Return the file for the value of an entry's key `search`, or raise KeyError, TypeError or ValueError."""
        path, digest, size = stored["path"], stored["sha256"], stored["bytes"]
        if not (are_paths([path], SEARCH) and are_digests([digest]) and type(size) is int and size >= 0):
            raise ValueError(f"the search file {path[:200]!r} has a malformed path, digest or size")
        return cls(path, digest, size)


class SummaryEntry(NamedTuple):
    """What a manifest says of a summary: see spec/summaries.md. The attributes are the stored keys, in their order."""

    path: str
    sha256: str
    bytes: int
    footer: int  # its offset
    files: int  # the number of record files that it describes


def parse_summaries(stored: object) -> tuple[SummaryEntry, ...]:
    """Return the entries in a manifest's `summaries`. They are only hints, so a malformed one is passed over."""
    entries = []
    for one in stored if type(stored) is list else ():
        if type(one) is dict and [type(one.get(key)) for key in SummaryEntry._fields] == [str, str, int, int, int]:
            entry = SummaryEntry(*[one[key] for key in SummaryEntry._fields])
            if are_paths([entry.path], SUMMARY) and are_digests([entry.sha256]) and min(entry[2:]) >= 0:
                entries.append(entry)
    return tuple(entries)


class ShardEntry(NamedTuple):
    """What a manifest says of one record file and its index: of a shard, a side file or a patch.

    The attributes from `layout` to `sides` keep their defaults in a dataset with no history.
    """

    path: str  # relative to the manifest's folder, as `index_path` is
    id: str  # the digest of the file's content, which its trailer states too
    rows: int  # its records, the deleted ones too
    bytes: int
    index_path: str
    index_sha256: str
    index_bytes: int
    layout: FileLayout | None = None  # None stands for the manifest's own
    first_id: int | None = None  # the row id of the first record
    last_id: int | None = None
    ids: StoredRowSet | None = None  # the row id of each record, unless they count up from the first
    deleted: StoredRowSet | None = None
    sides: tuple["ShardEntry", ...] = ()
    search: StoredSearchFile | None = None

    @classmethod
    def from_stored(cls, stored: Any, suffix: str = SHARD) -> Self:
        """Return the entry for the keys that every file has, or raise KeyError, TypeError or ValueError."""
        values = _plain_values(stored)
        if problem := _problem_in_entries([[value] for value in values], suffix):
            path, index_path = (str(stored[key])[:200] for key in ("path", "index_path"))
            raise ValueError(f"the shard {path!r} with the index {index_path!r} has {problem}")
        return _with_search_file(cls(*values), stored)

    def stored(self) -> dict[str, Any]:
        """Return the JSON object of the keys that need no history."""
        stored: dict[str, Any] = dict(zip(_PLAIN_KEYS, self, strict=False))
        return stored | {"search": self.search._asdict()} if self.search else stored

    @property
    def live_rows(self) -> int:
        """The number of records that are not deleted."""
        return self.rows - self.deleted.rows if self.deleted else self.rows

    @property
    def derived_bytes(self) -> int:
        """The size of the index and any search file."""
        return self.index_bytes + (self.search.bytes if self.search else 0)

    @property
    def is_edited(self) -> bool:
        """Whether the file's records are not simply rows of the dataset. Patches are not taken into account."""
        return bool(self.layout or self.deleted or self.sides)

    def with_sides(self) -> Iterator["ShardEntry"]:
        """Yield this entry, and then those of its side files."""
        yield self
        yield from self.sides

    def files(self) -> dict[str, str]:
        """Return the name and digest of each file that the entry lists. A file of row sets has the digest ""."""
        files = {self.path: self.id, self.index_path: self.index_sha256}
        if self.search is not None:
            files[self.search.path] = self.search.sha256
        for side in self.sides:
            files |= side.files()
        for row_set in (self.ids, self.deleted):
            if row_set is not None:
                files[row_set.path] = ""
        return files


_Entry = TypeVar("_Entry", bound=ShardEntry)
_plain_values = operator.itemgetter(*_PLAIN_KEYS)


def parse_entries(stored: list[Any], suffix: str = SHARD) -> tuple[ShardEntry, ...]:
    """Return `ShardEntry.from_stored` of each object.

    They are checked and built column by column, as a Python call for each would take longer than parsing the file.
    """
    columns = [list(map(operator.itemgetter(name), stored)) for name in _PLAIN_KEYS]
    if stored and _problem_in_entries(columns, suffix):
        return tuple(ShardEntry.from_stored(one, suffix) for one in stored)  # raises an error that names the file
    rows = zip(*columns, *map(itertools.repeat, ShardEntry._field_defaults.values()), strict=False)
    entries = tuple(map(tuple.__new__, itertools.repeat(ShardEntry), rows))
    has_search_files = any(map(operator.contains, stored, itertools.repeat("search")))
    return tuple(map(_with_search_file, entries, stored)) if has_search_files else entries


def _with_search_file(entry: _Entry, stored: Any) -> _Entry:
    return entry._replace(search=StoredSearchFile.from_stored(stored["search"])) if "search" in stored else entry


def _problem_in_entries(columns: list[list[Any]], suffix: str) -> str | None:
    """Return what is wrong with some entries, given as a list for each key that every file has, or None."""
    paths, ids, rows, sizes, index_paths, index_digests, index_sizes = columns
    if not (are_paths(paths, suffix) and are_paths(index_paths, INDEX) and are_digests(ids + index_digests)):
        return "a malformed digest, or a path that is not a plain one inside the dataset"
    if set(map(type, rows + sizes + index_sizes)) != {int} or min(rows + index_sizes) < 0:
        return "impossible counts"
    # A shard's offset table alone takes 8 bytes for each row.
    if max(rows) > limits.SHARD_ROWS or any(map(operator.gt, [8 * count for count in rows], sizes)):
        return "impossible counts"
    return None


def are_paths(paths: list[str], suffix: str) -> bool:
    """Return whether all paths end in `suffix` and stay inside the folder: no part is empty or starts with a dot."""
    joined = "/" + "/".join(paths)
    if "//" in joined or "/." in joined or not _is_made_of(joined, _PATH_CHARACTERS):
        return False
    return ("\n".join(paths) + "\n").count(suffix + "\n") == len(paths)


def are_digests(digests: list[str], length: int = 64) -> bool:
    """Return whether each text is `length` lower-case hexadecimal digits."""
    return _is_made_of("".join(digests), b"0123456789abcdef") and set(map(len, digests)) == {length}


def _is_made_of(text: str, characters: bytes) -> bool:
    return text.isascii() and not text.encode().translate(None, characters)
