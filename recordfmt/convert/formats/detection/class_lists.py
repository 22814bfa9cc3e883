"""Read the files that list a detection dataset's class names."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from recordfmt.convert.labelling import read_given_classes
from recordfmt.convert.source import BadInput


def read_names_files(files: Iterable[Path]) -> dict[Path, list[str]]:
    """Return the lines of each file that is not empty."""
    return {file: read_given_classes(file)[None] for file in files if file.is_file() and file.stat().st_size}


def agreed_names(lists: Mapping[Path, list[str]]) -> list[str]:
    """Return the longest of some files' lists of class names, or raise `BadInput` if another is not its start."""
    if not lists:
        return []
    longest = max(lists, key=lambda file: len(lists[file]))
    for file, names in lists.items():
        if names != lists[longest][: len(names)]:
            raise BadInput(
                f"{file} and {longest} list different classes; convert their folders apart, or --exclude the wrong one"
            )
    return lists[longest]
