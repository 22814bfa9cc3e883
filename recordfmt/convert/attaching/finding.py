"""Find the file that a cell names, in the way that works for the first cells of its column.

One way is chosen for the whole column, so that a file that is missing is not replaced by one of the same name from
elsewhere, such as its mask or a picture of another split.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path

from recordfmt.convert.attaching.file_index import FileIndex
from recordfmt.convert.common.listed_files import ListedFiles, plain_name
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.suffixes import medium_of
from recordfmt.convert.layout.listings.file_splits import are_train_and_test, split_of
from recordfmt.convert.layout.media.meanings import OTHER_KIND
from recordfmt.convert.layout.options import LayoutOptions
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, Part

_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+")


class PathFinder:
    """A finder for cells that are paths from a folder on.

    Attributes:
        files: The folder's files.
        stale_start: What the paths start with that stands for that folder on another machine, if anything.
        has_told_masks_apart: Whether the cells fit both pictures and their masks, of which it takes one sort.
    """

    has_told_masks_apart = False

    def __init__(self, files: ListedFiles, stale_start: str = "") -> None:
        self.files, self.stale_start = files, stale_start

    def matches(self, name: str) -> list[Path]:
        """Return every file that a cell may mean."""
        file = self.files.find(plain_name(name).removeprefix(self.stale_start) if self.stale_start else name)
        return [] if file is None else [file]

    def find(self, name: str) -> Path:
        """Return the one file that a cell means, or raise `BadInput`."""
        files = self.matches(name)
        if not files:
            raise BadInput(self.files.why_missing(name))
        if len(files) > 1:
            raise BadInput(
                f"{name!r:.200} may be any of {short_list([*map(str, files)])}; --files COLUMN=FOLDER or --exclude "
                "says which"
            )
        return files[0]

    def hits(self, names: Sequence[str]) -> int:
        """Return the number of cells that have a match."""
        return sum(1 for name in names if self.matches(name))


class NameFinder(PathFinder):
    """A finder for cells that lack their folders, their endings or both.

    Attributes:
        conditions: What a file must satisfy in order to count.
    """

    def __init__(self, index: FileIndex, conditions: Sequence[Callable[[Path], object]] = ()) -> None:
        super().__init__(ListedFiles(root for root in index.tree.roots if root.is_dir()))
        self._index, self.conditions = index, conditions

    def matches(self, name: str) -> list[Path]:
        return [file for file in self._index.matches(name) if all(holds(file) for holds in self.conditions)]

    def where(self, condition: Callable[[Path], object]) -> "NameFinder":
        """Return a finder of those of this one's files that satisfy one more condition."""
        return NameFinder(self._index, [*self.conditions, condition])


class FileSearch:
    """The places in which the files of some tables are looked for.

    Args:
        tree: The sources. Their folders are searched, or else the folder of each table.
        given_folders: The folder that the user has given for a column, which is searched in place of those.
    """

    def __init__(self, tree: Tree, given_folders: Mapping[str, Path | None]) -> None:
        self._folders = [root for root in tree.roots if root.is_dir()]
        self._given_folders = given_folders
        self._index = FileIndex(tree)
        self._other_indexes: dict[Path, FileIndex] = {}
        for column, folder in given_folders.items():
            if folder is not None and not folder.is_dir():
                raise BadInput(f"--files {column}: {folder} is not a folder")

    def finder(self, table: Part, column: str, names: Sequence[str]) -> PathFinder:
        """Return the finder that does best for some cells of a column, and the plainest of those that do as well."""
        given = self._given_folders.get(column)
        starts = [given] if given else [table.path.parent, *self._folders]
        places = [ListedFiles([start], within=starts) for start in dict.fromkeys(starts)]
        best = max(map(PathFinder, places), key=lambda finder: finder.hits(names))
        if 2 * best.hits(names) >= len(names):
            return best
        moved = [PathFinder(files, start) for start in _shared_starts(names) for files in places]
        by_name = self._by_name(table, column, given, names)
        return max([best, by_name, *moved], key=lambda finder: finder.hits(names))

    def _by_name(self, table: Part, column: str, given: Path | None, names: Sequence[str]) -> NameFinder:
        """Return a finder by name, narrowed by each condition that the cells' files seem meant to satisfy."""
        index = self._index
        if folder := given or (None if self._folders else table.path.parent):
            options = LayoutOptions(exclude=index.tree.options.exclude)
            index = self._other_indexes.setdefault(folder, FileIndex(Tree([folder], options)))
        finder = NameFinder(index)
        finder = _narrowed(finder, medium_of, names, may_cost=True)  # 1.jpg, and not 1.txt beside it
        if table.split:
            finder = _narrowed(finder, partial(_is_on_the_side_of, index.tree, table.split), names, may_cost=True)
        folders = [index.tree.names(file)[:-1] for name in names for file in finder.matches(name)]
        shared = takewhile(lambda level: len(set(level)) == 1, zip(*folders, strict=False))
        has_sort = partial(_has_sort, index.tree, len(list(shared)), _names_masks(column))
        has_masks = any(len(set(map(has_sort, finder.matches(name)))) > 1 for name in names)
        if has_masks:
            finder = finder.where(has_sort)
        possible: list[Callable[[Path], object]] = []
        # Where a table lies does not tell 1.jpg from 1.png, one of which may be a mask under any folder's name.
        if all(len({file.suffix.lower() for file in finder.matches(name)}) < 2 for name in names):
            possible.append(partial(_is_under, os.path.abspath(table.path.parent)))
        if table.split:
            possible.append(partial(_is_in_split, index.tree, table.split))
        for condition in possible:
            is_ambiguous = any(len(finder.matches(name)) > 1 for name in names)
            finder = _narrowed(finder, condition, names, may_cost=is_ambiguous)
        finder.has_told_masks_apart = has_masks
        return finder


def _narrowed(
    finder: NameFinder, condition: Callable[[Path], object], names: Sequence[str], *, may_cost: bool
) -> NameFinder:
    """Return a finder with one more condition, unless that loses any of the cells, or half if it may cost some."""
    narrower = finder.where(condition)
    before, after = finder.hits(names), narrower.hits(names)
    return narrower if after == before or (may_cost and 2 * after >= before) else finder


def _names_masks(name: str) -> bool:
    """Return whether the name of a column or a folder has a word such as "mask", "trimaps" or "gt"."""
    return any(OTHER_KIND.fullmatch(word.lower()) for word in _WORD.findall(name))


def _has_sort(tree: Tree, shared_depth: int, wants_masks: bool, file: Path) -> bool:
    """Return whether a file is a mask, or is none, as wanted. The folders that hold all the files tell nothing."""
    return any(map(_names_masks, tree.names(file)[shared_depth:-1])) == wants_masks


def _shared_starts(names: Sequence[str]) -> list[str]:
    """Return the folders in which all the paths are, from the outermost on: "/", "/a/" and "/a/b/".

    A start such as ../input/data/ may stand for a folder that has moved, but ../ alone does not.
    """
    paths = [plain_name(name) for name in names]
    starts = [paths[0][: end + 1] for end, character in enumerate(paths[0]) if character == "/"]
    return [start for start in starts if not start.endswith("../") and all(path.startswith(start) for path in paths)]


def _is_under(folder: str, file: Path) -> bool:
    return file.is_relative_to(folder)


def _is_on_the_side_of(tree: Tree, split: str, file: Path) -> bool:
    return not are_train_and_test(split, split_of(tree, file))


def _is_in_split(tree: Tree, split: str, file: Path) -> bool:
    own = split_of(tree, file)
    # So val.csv goes with validation/, and train.csv with training/.
    return own is not None and (own.startswith(split) or split.startswith(own))
