"""Match annotation files, and the paths written in them, to the pictures that are there.

Such paths are often those of another machine. They are only compared with the files that were found, and never opened,
so an annotation file cannot draw in anything from outside the dataset.
"""

import operator
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import takewhile
from pathlib import Path

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.common.notes import Tally
from recordfmt.convert.layout.detection.inventory import (
    Names,
    are_in_other_splits,
    is_derived,
    names_annotations,
    subject_of,
)
from recordfmt.convert.source import BadInput


class PathIndex:
    """Files or folders, which can be looked up by the end of a path."""

    def __init__(self, names: Mapping[Path, Names]) -> None:
        self._names = names
        self._parents = {own[-2] for own in names.values() if len(own) > 1}
        # For each ending that has been looked up, the paths that have it, by the name that comes before it.
        self._branches: dict[Names, dict[str, list[Path]]] = {(): self._by_name_before(names, 0)}

    def find(self, written: Names) -> list[Path]:
        """Return the paths that have the longest ending in common with a written one, if that is at least its name.

        A file that is missing from its folder is not replaced by one of the same name in another.
        """
        found: list[Path] = []
        for length in range(len(written)):
            ending = written[len(written) - length :]
            branches = self._branches.get(ending) or self._by_name_before(found, length)
            if len(found) > 1:
                self._branches[ending] = branches
            name = written[-length - 1]
            if name not in branches:
                return [] if length == 1 and name in self._parents else found
            found = branches[name]
        return found

    def _by_name_before(self, paths: Iterable[Path], length: int) -> dict[str, list[Path]]:
        branches = defaultdict(list)
        for path in paths:
            if len(names := self._names[path]) > length:
                branches[names[-length - 1]].append(path)
        return dict(branches)


class ListedSplits:
    """The splits that a dataset's own lists give its pictures. A picture stays in the first that lists it.

    Attributes:
        by_picture: The split of each picture that is listed.
    """

    def __init__(self) -> None:
        self.by_picture: dict[Path, str] = {}
        self._overlaps: dict[tuple[str, str], Tally] = {}
        self._absent = Tally("pictures that are listed for a split but are not there")

    def add(self, picture: Path, split: str) -> None:
        first = self.by_picture.setdefault(picture, split)
        if first != split and split != "trainval":
            words = f"pictures that are listed for both {first} and {split} are kept once, in {first}"
            self._overlaps.setdefault((first, split), Tally(words)).add(picture)

    def add_absent(self, written: str, listed_in: Path) -> None:
        self._absent.add(f"{written} in {listed_in.name}")

    def warnings(self) -> list[str]:
        return [note for tally in (*self._overlaps.values(), self._absent) for note in tally.notes()]


def written_names(path: str) -> Names:
    """Return the names in a path or URL that was written on any system, without those that only step about."""
    return tuple(name for name in re.split(r"[/\\]", path) if name not in ("", ".", ".."))


def without_suffix(names: Names) -> Names:
    return (*names[:-1], os.path.splitext(names[-1])[0])


def shared_depth(first: Names, second: Names) -> int:
    """Return the number of folders that two paths start with in common."""
    return sum(takewhile(bool, map(operator.eq, first[:-1], second[:-1])))


def nearest(candidates: Sequence[Path], to: Path, names: Mapping[Path, Names]) -> list[Path]:
    """Return those of some paths that have the most folders in common with a file."""
    if len(candidates) < 2:
        return list(candidates)
    depths = [shared_depth(names[path], names[to]) for path in candidates]
    deepest = max(depths)
    return [path for path, depth in zip(candidates, depths, strict=True) if depth == deepest]


def read_lines(file: Path) -> list[str]:
    """Return the lines of a list that are not blank."""
    try:
        with reading(file):
            return [line.strip() for line in file.read_text("utf-8-sig").splitlines() if line.strip()]
    except UnicodeDecodeError as error:
        raise BadInput(f"{file}: this list must be saved as UTF-8 ({error})") from error


def pair_by_name(pictures: Sequence[Path], files: Sequence[Path], names: Mapping[Path, Names]) -> dict[Path, Path]:
    """Return the annotation file of each picture that has one of the same name.

    The two lie in one folder, or in folders that differ only in words such as "images" and "labels". Failing that, they
    are a pair if no other picture or file has their name, unless they are in different splits.
    """

    def key(path: Path) -> Names:
        return (*subject_of(names[path][:-1]), path.stem)

    def originals(group: list[Path]) -> list[Path]:
        return [picture for picture in group if not is_derived(names[picture])] or group

    def precedence(file: Path) -> tuple[bool, bool]:
        """Put labels/ before annotations/, which may be what it was made from, and that before a caption's place."""
        folders = names[file][:-1]
        return "labels" not in folders, not any(map(names_annotations, folders))

    by_key, by_stem = defaultdict(list), defaultdict(list)
    for picture in pictures:
        by_key[key(picture)].append(picture)
        by_stem[picture.stem].append(picture)
    files_by_stem = Counter(file.stem for file in files)
    pairs: dict[Path, Path] = {}
    for file in sorted(files, key=precedence):
        found = nearest(originals(by_key.get(key(file), [])), file, names)
        if not found and files_by_stem[file.stem] == 1 and len(namesakes := originals(by_stem[file.stem])) == 1:
            found = [] if are_in_other_splits(names[file][:-1], names[namesakes[0]][:-1]) else namesakes
        for picture in found:
            pairs.setdefault(picture, file)
    return pairs
