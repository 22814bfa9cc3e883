"""Find a format's files among those named and those directly inside the folders named.

Tables are looked for at any depth, by `table_files.py`.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.common.notes import Tally
from recordfmt.convert.source import BadInput

_FILES_TO_RECOGNISE_BY = 50


def files_in(path: Path) -> list[Path]:
    """Return a folder's files that are not hidden, with part-2 before part-10. For a file, return just that file."""
    if not path.is_dir():
        return [path]
    with reading(path):
        visible = (file for file in path.iterdir() if file.is_file() and not file.name.startswith("."))
        return sorted(visible, key=_natural_order)


def _natural_order(path: Path) -> list[str | tuple[int, str]]:
    """Return a sort key that compares the runs of digits in a name as numbers."""
    parts = re.split("([0-9]+)", path.name)  # the runs of digits are at the odd positions
    return [(int(part), part) if position % 2 else part for position, part in enumerate(parts)]


def has_matching_file(path: Path, matches: Callable[[Path], bool]) -> bool:
    """Return whether this file, or one of the first files in this folder, matches. A failure to read is no match."""
    try:
        return any(matches(file) for file in files_in(path)[:_FILES_TO_RECOGNISE_BY])
    except BadInput:
        return False


def find_files(
    paths: Sequence[Path], matches: Callable[[Path], bool], format_name: str
) -> tuple[list[Path], list[str]]:
    """Return the files named and the matching files in the folders named, each once, and notes on those left out."""
    found: dict[Path, Path] = {}
    left_out = Tally(f"left out files that are not {format_name}")
    for path in paths:
        for file in files_in(path):
            if file == path or matches(file):
                found.setdefault(file.resolve(), file)
            else:
                left_out.add(file)
    if not found:
        raise BadInput(f"{', '.join(map(str, paths))}: no {format_name} files are there")
    return list(found.values()), left_out.notes()
