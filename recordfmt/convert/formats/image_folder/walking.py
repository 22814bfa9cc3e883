"""List the files in a tree of image folders, in an order that is the same on every system."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.source import BadInput

_IMAGE_NAME = re.compile(
    r"[^.].*\.(jpe?g|jpe|jfif|png|webp|gif|bmp|tiff?|p[pgbn]m|jp2|j2k|avif)", re.IGNORECASE | re.DOTALL
)

# The names that lead from the top of a source to one file, such as ("train", "cat", "1.jpg").
Parts = tuple[str, ...]


def is_image_name(name: str) -> bool:
    """Return whether a file name is that of an image, and is not hidden."""
    return _IMAGE_NAME.fullmatch(name) is not None


def is_visible_folder(path: Path) -> bool:
    """Return whether a path is a folder that is neither hidden nor one that macOS adds to an archive."""
    return os.path.isdir(path) and not path.name.startswith(".") and path.name != "__MACOSX"


def names_in(folder: Path) -> list[str]:
    """Return the names of everything in a folder, sorted."""
    with reading(folder):
        return sorted(os.listdir(folder))


def folders_in(folder: Path) -> list[Path]:
    """Return the visible folders directly inside a folder, sorted."""
    return [folder / name for name in names_in(folder) if is_visible_folder(folder / name)]


def walk(path: Path, parts: Parts, ancestors: tuple[Path, ...] = ()) -> Iterator[tuple[Path, Parts]]:
    """Yield each file at or under a path, with its parts, in order of name. A hidden folder counts as one file.

    Args:
        path: A file or folder.
        parts: The parts of `path` itself.
        ancestors: The resolved folders that the walk has entered, by which a loop of links is noticed.
    """
    if not path.is_dir():
        yield path, parts
        return
    if (real := path.resolve()) in ancestors:
        raise BadInput(f"{path}: this link leads back to a folder that holds it")
    for name in names_in(path):
        if is_visible_folder(inner := path / name):
            yield from walk(inner, (*parts, name), (*ancestors, real))
        else:
            yield inner, (*parts, name)


def count_images(folder: Path) -> int:
    """Return the number of image files under a folder."""
    return sum(1 for _, parts in walk(folder, ()) if is_image_name(parts[-1]))
