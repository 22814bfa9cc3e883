"""The files and folders that the user has named as sources, and all that lies under them."""

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.layout.decision import LeftOut
from recordfmt.convert.layout.options import LayoutOptions, matches
from recordfmt.convert.source import BadInput

_SAMPLED_FOLDERS = 400
_SAMPLED_SUBFOLDERS = 24  # of one folder
_SAMPLED_SUFFIXES = 20  # in one folder
_SAMPLED_FILES = 16  # with one suffix in one folder
EXCLUDED = "files as --include and --exclude ask"


class Listing(NamedTuple):
    """The contents of one folder, each list in order of name.

    Attributes:
        files: The visible files that `--include` and `--exclude` let through.
        folders: The visible folders that `--exclude` lets through.
        hidden: The files and folders that systems and editors leave behind, such as .DS_Store.
        excluded: The files and folders that the user's patterns keep out.
    """

    files: list[Path]
    folders: list[Path]
    hidden: list[Path]
    excluded: list[Path]


class Tree:
    """A lazy walk of the sources, in an order that is the same on every system.

    Attributes:
        roots: The paths that the user has named, each once.
        options: What the user has said about the layout.
        folder: The one folder that the user has named, or None if the sources are anything else.
    """

    def __init__(self, roots: Sequence[Path], options: LayoutOptions) -> None:
        by_place = {os.path.abspath(root): root for root in reversed(roots)}
        self.roots = [by_place[place] for place in dict.fromkeys(map(os.path.abspath, roots))]
        self.options = options
        self.folder = self.roots[0] if len(self.roots) == 1 and self.roots[0].is_dir() else None
        self._top = os.path.abspath(self.folder) if self.folder else _common_folder(list(by_place))
        self._matched = set(options.matched)

    def __str__(self) -> str:
        return ", ".join(map(str, self.roots[:3])) + (", ..." if len(self.roots) > 3 else "")

    def names(self, path: Path) -> tuple[str, ...]:
        """Return the names that lead to a path from the one folder named, or from the one that holds all the roots."""
        below = (os.path.abspath(path) + os.sep).removeprefix(os.path.join(self._top, ""))
        return tuple(filter(None, below.split(os.sep)))

    def matches(self, pattern: str, path: Path) -> bool:
        """Return whether one of the user's patterns matches a path, which it may spell from the source's name on."""
        if is_match := matches(pattern, self.names(path)) or ("/" in pattern and matches(pattern, path.parts)):
            self._matched.add(pattern)
        return is_match

    def unmatched_patterns(self) -> list[str]:
        """Return the user's patterns that have matched nothing so far."""
        options = self.options
        patterns = [*options.include, *options.exclude, *(one for own in options.splits.values() for one in own)]
        return [pattern for pattern in patterns if pattern not in self._matched]

    def is_selected(self, path: Path, is_folder: bool = False) -> bool:
        """Return whether `--include` and `--exclude` let a file or folder through."""
        # Every pattern is tried, so that each is known to have matched.
        excluded = [self.matches(pattern, path) for pattern in self.options.exclude]
        included = [] if is_folder else [self.matches(pattern, path) for pattern in self.options.include]
        return not any(excluded) and (any(included) or not included)

    def listing(self, folder: Path) -> Listing:
        """Return what is directly inside a folder."""
        with reading(folder), os.scandir(folder) as scan:
            entries = sorted((entry.name, _is_folder(entry)) for entry in scan)
        listing = Listing([], [], [], [])
        has_patterns = bool(self.options.include or self.options.exclude)
        for name, is_folder in entries:
            path = folder / name
            if is_hidden(name):
                listing.hidden.append(path)
            elif has_patterns and not self.is_selected(path, is_folder):
                listing.excluded.append(path)
            else:
                (listing.folders if is_folder else listing.files).append(path)
        return listing

    def files(self, under: Path | None = None, left_out: LeftOut | None = None) -> Iterator[Path]:
        """Yield the visible files at or under a path, or under all the roots, in order of name.

        Args:
            under: A file or folder in the tree.
            left_out: Where to count what the user's patterns keep out.
        """
        for top in self.roots if under is None else [under]:
            is_folder = top.is_dir()
            if top != self.folder and not self.is_selected(top, is_folder):
                if left_out is not None:
                    left_out.add(top, EXCLUDED)
            elif is_folder:
                yield from self._walk(top, (), left_out)
            else:
                yield top

    def _walk(self, folder: Path, ancestors: tuple[Path, ...], left_out: LeftOut | None) -> Iterator[Path]:
        if (real := folder.resolve()) in ancestors:
            raise BadInput(f"{folder}: this link leads back to a folder that holds it")
        listing = self.listing(folder)
        if left_out is not None:
            for path in listing.excluded:
                left_out.add(path, EXCLUDED)
        folders = set(listing.folders)
        for path in sorted(listing.files + listing.folders, key=lambda path: path.name):
            if path in folders:
                yield from self._walk(path, (*ancestors, real), left_out)
            else:
                yield path

    @cached_property
    def sample(self) -> dict[Path, float]:
        """Some files of each suffix from some folders at each depth, with the number of files that each stands for."""
        sample = {root: 1.0 for root in self.roots if not root.is_dir() and self.is_selected(root)}
        waiting = deque((root, 1.0) for root in self.roots if root.is_dir())
        seen: set[Path] = set()
        while waiting and len(seen) < _SAMPLED_FOLDERS + len(self.roots):
            folder, weight = waiting.popleft()
            if (real := folder.resolve()) in seen:
                continue
            seen.add(real)
            try:
                listing = self.listing(folder)
            except BadInput:  # it is raised again if the folder is to be read
                continue
            by_suffix: dict[str, list[Path]] = defaultdict(list)
            for file in listing.files:
                by_suffix[re.sub("[0-9]+", "0", file.suffix.lower())].append(file)
            for files in sorted(by_suffix.values(), key=len, reverse=True)[:_SAMPLED_SUFFIXES]:
                sample.update(_spread(files, _SAMPLED_FILES, weight))
            waiting += _spread(listing.folders, _SAMPLED_SUBFOLDERS, weight)
        return sample

    def sample_under(self, folder: Path) -> dict[Path, float]:
        """Return the part of `sample` that is under a folder."""
        return self._samples_by_folder.get(folder, {})

    @cached_property
    def _samples_by_folder(self) -> dict[Path, dict[Path, float]]:
        # A shell's pattern may name a thousand class folders, and each is asked about.
        by_folder: dict[Path, dict[Path, float]] = defaultdict(dict)
        for file, weight in self.sample.items():
            for folder in file.parents:
                by_folder[folder][file] = weight
        return by_folder


def is_hidden(name: str) -> bool:
    """Return whether a file or folder is one that a system or an editor has left, such as Excel's ~$book.csv."""
    return name.startswith((".", "~$")) or name in ("__MACOSX", "@eaDir")


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # `is_dir` raises for a loop of links


def _common_folder(places: list[str]) -> str:
    """Return the deepest folder that holds all these absolute paths, or "" if they are on different drives."""
    try:
        return os.path.commonpath([os.path.dirname(place) for place in places])
    except ValueError:
        return ""


def _spread(paths: list[Path], count: int, weight: float) -> list[tuple[Path, float]]:
    """Return up to `count` evenly spaced paths, with weights that add up to `weight` for each of all the paths."""
    chosen = paths if len(paths) <= count else [paths[step * len(paths) // count] for step in range(count)]
    return [(path, weight * len(paths) / len(chosen)) for path in chosen]
