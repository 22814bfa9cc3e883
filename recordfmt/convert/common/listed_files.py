"""Find and read the files that a table names, and never one from outside the folders that the user gave."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.source import BadInput

# Hugging Face's names for columns of files. What comes before "_file_name" names the field.
HUGGING_FACE_COLUMN = re.compile(r"(?:(.+)_)?file_names?", re.DOTALL)
# The names of columns whose numbers may be those of files, as a label or a year is not.
ID_COLUMN = re.compile(r"id|.*(image|img|file|name|photo|pic|audio|clip|video|frame).*|.*_id", re.IGNORECASE)
_URL = re.compile(r"[A-Za-z][\w+.-]+://")
_TRIFLE = 0.01


class ListedFiles:
    """The files in some folders, looked up by the paths in a table's cells. It can be pickled.

    A path may have backslashes, and its accents may be composed otherwise than on the disk. It may be absolute or have
    `..` only if it ends up in one of the folders. That is judged by its text, so a link that lies in a folder is
    followed wherever it leads, as Hugging Face's cache needs.

    Args:
        folders: The folders from which a relative path starts. The first that has the file is used.
        within: Other folders into which a path may lead, such as the whole dataset's.
    """

    def __init__(self, folders: Iterable[Path], within: Iterable[Path] = ()) -> None:
        self.folders = tuple(dict.fromkeys(folders))
        self._starts = [os.path.abspath(folder) for folder in self.folders]
        allowed = [*self.folders, *within]
        self._allowed = tuple(
            {os.path.join(spell(folder), "") for folder in allowed for spell in (os.path.abspath, os.path.realpath)}
        )

    def find(self, name: object) -> Path | None:
        """Return the absolute path of the file that a cell names, or None if the folders have no such file."""
        if not isinstance(name, str):
            return None
        # A pipe or a device is no file to `isfile`, and nor is a name that the system cannot spell.
        return next((Path(path) for path in self._candidates(name) if os.path.isfile(path)), None)

    def read(self, name: object) -> bytes:
        """Return the bytes of the file that a cell names, or raise a `BadInput` that says why not."""
        with reading(file := self.require(name)):
            return file.read_bytes()

    def require(self, name: object) -> Path:
        """Return the path of the file that a cell names, or raise a `BadInput` that says why there is none."""
        if (file := self.find(name)) is None:
            raise BadInput(self.why_missing(name))
        return file

    def why_missing(self, name: object) -> str:
        """Return a sentence that says why `find` has no file for a cell."""
        folders = " or ".join(map(str, self.folders))
        if not isinstance(name, str) or not name or "\0" in name:
            return f"expected the path of a file within {folders}, got {name!r:.80}"
        if _URL.match(name):
            return f"{name!r:.200} is a URL, and files that a table lists are not downloaded"
        if not any(self._candidates(name)):
            return f"expected the path of a file within {folders}, got {name!r:.200}, which leads out of it"
        return f"there is no file {name!r:.200} in {folders}"

    def _candidates(self, name: str) -> Iterator[str]:
        """Yield the allowed paths that a name may mean, with its exact spelling first."""
        if "\0" in name:
            return
        for spelling in _spellings(name):
            for start in self._starts:
                path = os.path.normpath(os.path.join(start, spelling))
                if path.startswith(self._allowed):
                    yield path


def _spellings(name: str) -> Iterable[str]:
    """Return a path as it is, then as it may be on the disk if the table or the files came from another system."""
    slashed = name.replace("\\", "/")
    return dict.fromkeys((name, slashed, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed)))


def names_in_cell(cell: object) -> list[str]:
    """Return the texts in a cell that may name files: itself or its items, if they are text or whole numbers."""
    items = cell if isinstance(cell, list) else [cell]
    return [str(item) for item in items if type(item) in (str, int) and item != ""]


def plain_name(name: str) -> str:
    """Return a path with forward slashes and composed accents, so that its spellings compare equal."""
    return unicodedata.normalize("NFC", name.replace("\\", "/"))


def last_name(name: str) -> str:
    """Return the plain name of a path's file."""
    return plain_name(name).rpartition("/")[2]


def is_trifle(left_out: int, files: int) -> bool:
    """Return whether so few of some files are left out that a note will do, in place of a warning."""
    return left_out <= _TRIFLE * files


def is_column_of_files(column: str, names: Collection[str], found: Collection[str]) -> bool:
    """Return whether a column lists files, given some of its cells and those of them that are a file's name or stem."""
    if not found or 2 * len(found) < len(names):
        return False
    return not all(map(str.isdigit, found)) or ID_COLUMN.fullmatch(column) is not None
