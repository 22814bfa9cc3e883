"""Name the field that holds a column's files, and give it a type."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.common.listed_files import HUGGING_FACE_COLUMN
from recordfmt.convert.common.suffixes import medium_of
from recordfmt.convert.source import BadInput
from recordfmt.schema import Field
from recordfmt.schema.images import Undecodable, open_lazily

_PATH_WORD = re.compile(r"(^|[\W_])(file_?)?(path|name|file|id)s?$", re.IGNORECASE)
_MAX_OPENED_SUFFIXES = 20


@dataclass
class ColumnProfile:
    """What the cells of one column have named.

    Attributes:
        media: The number of files of each medium, with "file" for any other.
        has_lists: Whether some cell is a list.
        has_nones: Whether some cell is empty.
        missing: The number of cells that name no file.
        first_problem: The place of the first of those, and why.
    """

    media: Counter[str] = field(default_factory=Counter)
    has_lists: bool = False
    has_nones: bool = False
    missing: int = 0
    first_problem: str = ""
    _media_by_suffix: dict[str, str] = field(default_factory=dict)

    def add(self, file: Path) -> None:
        """Count a file. The first with each unknown ending is opened, to see whether such files are pictures."""
        if (medium := medium_of(file)) is None:
            known = self._media_by_suffix
            if file.suffix not in known and len(known) < _MAX_OPENED_SUFFIXES:
                with reading(file), file.open("rb") as content:
                    known[file.suffix] = "image" if is_picture(content.read(1 << 20)) else "file"
            medium = known.get(file.suffix) or self.medium
        self.media[medium] += 1

    @property
    def medium(self) -> str:
        """What most of the files are: "image", "audio", "video" or "file"."""
        return self.media.most_common(1)[0][0] if self.media else "file"


class FileField(NamedTuple):
    """The field that holds a column's files, and the name under which the column itself is kept."""

    field: Field
    path_field: str


def is_picture(data: bytes) -> bool:
    """Return whether some bytes start as a picture that an `image` field can hold."""
    with suppress(Undecodable):
        open_lazily(data)
        return True
    return False


def file_fields(
    profiles: Mapping[str, ColumnProfile], table_fields: Collection[str], types: Mapping[str, str]
) -> dict[str, FileField]:
    """Return the field for each column of files.

    Args:
        profiles: The columns of files.
        table_fields: All the table's columns.
        types: The types that the user or the dataset requires.
    """
    taken, fields = set(table_fields), {}
    for column, profile in profiles.items():
        name, path_field = _preferred_name(column, profile, is_alone=len(profiles) == 1), column
        if len(profiles) == 1 and name not in types and "image" in types and "image" not in taken:
            name = "image"  # as release 1 called any file, so that --schema image=bytes still stores sounds
        if name == column:
            path_field = f"{column}_path"
        elif name in taken:
            name = f"{column}_{profile.medium}"
        added = name if path_field == column else path_field
        if added in taken:
            raise BadInput(f"the files of the column {column!r} need the field {added!r}, which is taken; rename one")
        taken.add(added)
        # There are lists of images, but none of audio or video.
        has_own_type = profile.medium == "image" or (profile.medium != "file" and not profile.has_lists)
        own_type = profile.medium if has_own_type else "bytes"
        own = Field(name, own_type, (-1,) if profile.has_lists else None, profile.has_nones)
        fields[column] = FileField(Field.parse(name, types[name]) if name in types else own, path_field)
    return fields


def _preferred_name(column: str, profile: ColumnProfile, is_alone: bool) -> str:
    by_medium = f"{profile.medium}s" if profile.has_lists else profile.medium
    if match := HUGGING_FACE_COLUMN.fullmatch(column):
        return match[1] or by_medium
    if is_alone:
        return column if column == profile.medium else by_medium
    return _PATH_WORD.sub("", column) or by_medium
