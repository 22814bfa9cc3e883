"""Group the members of one tar into samples, whether or not the files of a sample lie next to each other."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import attrgetter, itemgetter
from pathlib import Path
from typing import IO, NamedTuple

from recordfmt.convert.common.binary_files import read_exactly, reading
from recordfmt.convert.common.notes import Tally
from recordfmt.convert.common.tar_files import open_for_lookup, tar_members
from recordfmt.runtime import sqlite

_AT_FIRST_DOT = re.compile(r"((?:.*/|)[^.]+)\.([^/]*)")
_AT_LAST_DOT = re.compile(r"(.+)\.([^/.]*)")
_TAR_METADATA_NAME = re.compile(r"__[^/]*__($|/)")  # WebDataset reserves names such as __index__

# A run is neighbouring members with one key. A key's runs are one sample unless an extension comes twice in them.
_FIND_KEYS = """
    CREATE TABLE keys (key PRIMARY KEY, first_run, is_one_sample) WITHOUT ROWID;
    INSERT INTO keys SELECT key, min(run), count(DISTINCT extension) = count(*) FROM members GROUP BY key;
"""
# CROSS JOIN makes SQLite look each member's key up. Left to itself, it may scan all the members for each key.
_MEMBERS_BY_SAMPLE = """
    SELECT CASE WHEN is_one_sample THEN first_run ELSE run END AS sample, run, key, extension, offset
    FROM members CROSS JOIN keys USING (key) ORDER BY sample, offset
"""


class Naming(NamedTuple):
    """A rule that divides a member's name into its sample's key and its extension. The default is WebDataset's own.

    Attributes:
        at_last_dot: Whether the extension starts at the last dot, as in img.0001.jpg, and not at the first.
        kind_folder: The depth of a folder that is no part of the key, as 0 is for images/1.jpg and labels/1.txt.
    """

    at_last_dot: bool = False
    kind_folder: int | None = None

    def divide(self, name: str) -> tuple[str, str] | None:
        """Return a member's key and extension, or None if it is hidden or has no extension."""
        match = (_AT_LAST_DOT if self.at_last_dot else _AT_FIRST_DOT).fullmatch(name)
        if not match or _TAR_METADATA_NAME.match(name) or name.rpartition("/")[2].startswith("."):
            return None
        key = match[1]
        if self.kind_folder is not None and key.count("/") > self.kind_folder:
            key = "/".join(part for depth, part in enumerate(key.split("/")) if depth != self.kind_folder)
        return key, match[2].lower()


class Member(NamedTuple):
    """A file in a tar that belongs to a sample. Its content can be read until the next member is asked for."""

    key: str
    extension: str
    offset: int
    size: int
    content: IO[bytes]


class Outline(NamedTuple):
    """A sample without its content: its key, its files' extensions and offsets, and whether they lie apart."""

    key: str
    extensions: list[str]
    offsets: list[int]
    is_scattered: bool


class Sample(NamedTuple):
    """A sample's key, and the extension and content of each of its files."""

    key: str
    files: list[tuple[str, bytes]]


def sample_members(tar: Path, naming: Naming, left_out: Tally | None = None) -> Iterator[Member]:
    """Yield the members of a tar that belong to samples, and add the others to `left_out`."""
    for header, content in tar_members(tar):
        if content and (divided := naming.divide(header.name)):
            yield Member(*divided, header.offset, header.size, content)
        elif left_out is not None:
            left_out.add(f"{tar}, {header.name}")


def outline_samples(members: Iterable[Member]) -> Iterator[Outline]:
    """Yield the samples that one tar's members make, in the order of their first files."""
    # A database with no name is a temporary file with a small cache, so memory does not grow with the tar.
    with contextlib.closing(sqlite.temporary()) as database:
        database.execute("CREATE TABLE members (run, key, extension, offset)")
        runs = enumerate(groupby(members, attrgetter("key")))
        database.executemany(
            "INSERT INTO members VALUES (?, ?, ?, ?)",
            # Names go in as bytes, because a tar's need not be valid text.
            ((run, os.fsencode(key), os.fsencode(m.extension), m.offset) for run, (key, files) in runs for m in files),
        )
        database.executescript(_FIND_KEYS)
        for _, rows in groupby(database.execute(_MEMBERS_BY_SAMPLE), itemgetter(0)):
            _, run_of, keys, extensions, offsets = zip(*rows, strict=True)
            yield Outline(os.fsdecode(keys[0]), [*map(os.fsdecode, extensions)], [*offsets], run_of[0] != run_of[-1])


def read_adjacent_samples(tar: Path, naming: Naming) -> Iterator[Sample]:
    """Yield the samples of a tar in which each sample's files lie together, in one pass."""
    with reading(tar):
        for key, members in groupby(sample_members(tar, naming), attrgetter("key")):
            yield Sample(key, [(file.extension, read_exactly(file.content, file.size, tar)) for file in members])


def read_scattered_samples(tar: Path, naming: Naming) -> Iterator[Sample]:
    """Yield the samples of any tar, by listing its members and then fetching each sample's."""
    with open_for_lookup(tar) as read_member_at:
        for sample in outline_samples(sample_members(tar, naming)):
            yield Sample(sample.key, list(zip(sample.extensions, map(read_member_at, sample.offsets), strict=True)))
