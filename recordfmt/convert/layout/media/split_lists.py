"""Take splits from text files that list the media of each, such as meta/train.txt and testing_list.txt."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.common.notes import short_list
from recordfmt.convert.common.suffixes import medium_of
from recordfmt.convert.layout.media.folders import MediaTree, Names
from recordfmt.convert.layout.splits import find_split

_MAX_FILES_OF_A_NAME = 3


class SplitLists:
    """The split of each media file, as the lists in a tree give it. These are held in memory.

    A line starts with the end of a file's path, with or without its suffix. A text file is such a list if it is named
    like a split, and most of its lines name one file each.

    Attributes:
        lists: The files that the splits come from.
        splits: The split of each file that is listed.
        other_split: The split of any other file: "train" if the lists name only what is held out.
        warnings: Sentences for the user. If the lists disagree, none is used.
    """

    def __init__(self, media: MediaTree) -> None:
        self.lists: list[Path] = []
        self.splits: dict[Path, str] = {}
        self.other_split: str | None = None
        self.warnings: list[str] = []
        named = {file: found.split for file in media.text_files if (found := find_split(file.stem))}
        if not named:
            return
        by_ending = _files_by_ending(media)
        listed = {file: files for file in named if (files := _listed_files(file, by_ending, media.top.path))}
        splits = {named[file] for file in listed}
        if "train" in splits and not splits.isdisjoint(("val", "valid", "validation")):
            listed = {file: files for file, files in listed.items() if named[file] != "trainval"}
        list_of: dict[Path, Path] = {}
        for file, files in listed.items():
            for one in files:
                if named[list_of.setdefault(one, file)] != named[file]:
                    self.warnings.append(
                        f"there is no field 'split', as {list_of[one]} and {file} both list {one}; if the lists are of "
                        f"several folds, --exclude those of all but one: {short_list([own.name for own in listed])}"
                    )
                    return
        self.lists = list(listed)
        self.splits = {one: named[file] for one, file in list_of.items()}
        if not any(split.startswith("train") for split in splits):
            self.other_split = "train"

    def split_of(self, file: Path) -> str | None:
        return self.splits.get(file, self.other_split)


def _files_by_ending(media: MediaTree) -> dict[Names, list[Path]]:
    """Return the media files under each ending of their paths, which lacks the suffix: ("b",) and ("a", "b")."""
    by_ending: dict[Names, list[Path]] = {}
    for file, folder in media.files(media.top):
        names = (*folder.names, file.stem)
        for start in range(len(names)):
            by_ending.setdefault(names[start:], []).append(file)
    return by_ending


def _listed_files(file: Path, by_ending: dict[Names, list[Path]], top: Path | None) -> list[Path]:
    """Return the media files that a text file lists, or none if it is no such list."""
    with reading(file), file.open(encoding="utf-8-sig", errors="replace") as text:
        lines = list(filter(None, map(str.strip, text)))
    endings = [next((ending for ending in _endings(line) if ending in by_ending), ()) for line in lines]
    are_folders_real = any(len(ending) > 1 for ending in endings)
    matches = []
    for line, ending in zip(lines, endings, strict=True):
        files = by_ending.get(ending, [])
        if are_folders_real and len(ending) == 1 and len(next(_endings(line))) > 1:
            files = [one for one in files if one.parent == top]  # a namesake in another folder is another file
        matches.append(files)
    # A name fits several files if a picture has a mask, but one that fits many is only a number that they share.
    found = [files for files in matches if 0 < len(files) <= _MAX_FILES_OF_A_NAME]
    return [one for files in found for one in files] if 2 * len(found) > len(matches) else []


def _endings(line: str) -> Iterator[Names]:
    """Yield the endings of the path on a line, the longest first. The path is the whole line, or all before a label."""
    for text in (line, line.rsplit(None, 1)[0], line.split()[0], line.split(",")[0]):
        path = PurePosixPath(text.replace("\\", "/"))
        names = (*path.parts[:-1], path.stem if medium_of(Path(path.name)) else path.name)
        yield from (names[start:] for start in range(len(names)))
