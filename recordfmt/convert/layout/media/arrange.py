"""Put together the layout of folders of media."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.layout.decision import Layout, LeftOut
from recordfmt.convert.layout.media.doubts import class_warnings
from recordfmt.convert.layout.media.folders import Folder, MediaTree, Names
from recordfmt.convert.layout.media.meanings import (
    Meanings,
    find_meanings,
    release_1_meanings,
)
from recordfmt.convert.layout.media.pairing import UnpairedError, pair_files, pair_masks_beside
from recordfmt.convert.layout.media.split_lists import SplitLists
from recordfmt.convert.layout.splits import are_named_alike, find_split, given_split
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, Part


@dataclass(kw_only=True)
class MediaLayout(Layout):
    """The layout of folders of media. A part is a folder with all under it, or one file, and `member` is its names.

    Attributes:
        media: The folders and their files.
        meanings: What the folders' names mean.
        paired: For each field of other files, such as masks, the one that goes with each row's file.
    """

    media: MediaTree
    meanings: Meanings
    paired: dict[str, dict[Path, Path]]

    def __post_init__(self) -> None:
        self._folders = {"/".join(folder.names): folder for folder in self.media.top.walk()}

    def rows(self, part: Part) -> Iterator[tuple[Path, Names, str | None]]:
        """Yield the file of each row of a part, with the names that lead to it and its class."""
        member = part.member or ""
        folder = self._folders.get(member)
        files = self.media.files(folder) if folder else [(part.path, self._folders[member.rpartition("/")[0]])]
        for file, holder in files:
            meaning = self.meanings.by_folder[holder.names]
            if meaning.kind is None:
                yield file, (*holder.names, file.name), meaning.class_name


def arrange_media(tree: Tree) -> MediaLayout:
    """Return the layout of a tree of pictures, sounds or videos."""
    left_out = LeftOut()
    media = MediaTree(tree)
    if not (media.top.files or media.top.branches):
        raise BadInput(f"{tree}: no image, audio or video files are there")
    before = release_1_meanings(media.top)
    meanings, paired, warnings = before, {}, []
    if not tree.options.as_release_1:
        try:
            meanings = find_meanings(media, may_pair=tree.options.label_map is None)
            paired = pair_files(media, meanings.by_folder, left_out)
        except UnpairedError as error:
            meanings, left_out = find_meanings(media, may_pair=False), LeftOut()
            warnings.append(f"{error}; so they are rows of their own, which --exclude leaves out")
    layout = MediaLayout([], tree.roots, left_out, media=media, meanings=meanings, paired=paired)
    may_pair = not (tree.options.as_release_1 or tree.options.label_map or paired)
    if may_pair and (masks := pair_masks_beside(media, _row_folders(layout), left_out)):
        paired["mask"] = masks
    layout.notes += meanings.notes
    for name, files in paired.items():
        row, other = next(iter(files.items()))
        layout.notes.append(f"paired files by their names: the field {name!r} of {row} is {other}")
    layout.warnings += [*warnings, *meanings.warnings]
    split_of, lists = _file_splitter(layout)
    layout.parts = list(_parts(layout, media.top, split_of))
    media.count_left_out(media.top, left_out, lists)
    layout.keeps_lone_split = True
    if _labelling(meanings) != _labelling(before) or paired:
        layout.revision = repr(_labelling(meanings))
    if tree.options.label_map is None and not tree.options.as_release_1 and not warnings:
        layout.warnings += class_warnings(media, meanings, _row_folders(layout))
    return layout


def _labelling(meanings: Meanings) -> tuple[list[str], list[str | None]]:
    """Return all that decides the rows' labels."""
    return meanings.classes, [meaning.class_name for meaning in meanings.by_folder.values()]


def _row_folders(layout: MediaLayout) -> list[Folder]:
    """Return the folders that directly hold the files of rows."""
    by_folder = layout.meanings.by_folder
    return [folder for folder in layout.media.top.walk() if folder.files and by_folder[folder.names].kind is None]


def _file_splitter(layout: MediaLayout) -> tuple[Callable[[Path], str | None] | None, list[Path]]:
    """Return the function that gives each file's split, unless folders do or nothing does, and the lists it reads."""
    media, tree = layout.media, layout.media.tree
    if tree.options.splits:
        return partial(given_split, tree), []
    has_split_folders = any(meaning.split for meaning in layout.meanings.by_folder.values())
    if tree.options.as_release_1 or has_split_folders or not tree.options.finds_splits:
        return None, []
    lists = SplitLists(media)
    layout.warnings += lists.warnings
    if lists.lists:
        others = "in the split 'train'" if lists.other_split else "in no split"
        names = short_list(list(map(str, lists.lists)))
        layout.notes.append(f"took the splits from {names}; any file that these do not list is {others}")
        return lists.split_of, lists.lists
    return _split_in_name if _are_files_named_by_split(layout) else None, []


def _are_files_named_by_split(layout: MediaLayout) -> bool:
    found = set()
    for folder in _row_folders(layout):
        for file in layout.media.own_files(folder):
            if (split := find_split(file.stem)) is None:
                return False
            found.add(split)
    return are_named_alike(list(found))


def _split_in_name(file: Path) -> str | None:
    found = find_split(file.stem)
    return found.split if found else None


def _parts(layout: MediaLayout, folder: Folder, split_of: Callable[[Path], str | None] | None) -> Iterator[Part]:
    """Yield the largest pieces of a folder that each lie in one split."""
    media, by_folder = layout.media, layout.meanings.by_folder
    holders = [inner for inner in folder.walk() if inner.files and by_folder[inner.names].kind is None]
    if split_of:
        splits = {split_of(file) for holder in holders for file in media.own_files(holder)}
    else:
        splits = {by_folder[holder.names].split for holder in holders}
    if len(splits) == 1 and folder.path is not None:
        yield from _part(layout, folder.path, folder.names, splits.pop())
    elif splits:
        for entry in media.contents(folder):
            if isinstance(entry, Folder):
                yield from _parts(layout, entry, split_of)
            else:
                split = split_of(entry) if split_of else by_folder[folder.names].split
                yield from _part(layout, entry, (*folder.names, entry.name), split)


def _part(layout: MediaLayout, path: Path, names: Names, split: str | None) -> Iterator[Part]:
    if split is None and layout.media.tree.options.splits:
        layout.left_out.add(path, "files that no --split matches")
    else:
        yield Part(path, split, member="/".join(names))
