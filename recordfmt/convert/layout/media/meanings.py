"""Decide what the name of each folder of media means: a split, a class, a kind of file, or nothing."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.layout.media.folders import Folder, MediaTree, Names
from recordfmt.convert.layout.splits import (
    SPLIT_NAMES,
    SplitName,
    are_named_alike,
    find_minor_split,
    find_split,
    given_split,
    words_of,
)

# What people call the folder of the files that are the rows, and the folders of what goes with each of those.
MAIN_KIND = re.compile(r"(jpe?g|png|raw|all)?(images?|imgs?|pics|pictures|frames)|audios?|wavs?|clips|videos?|rgb")
OTHER_KIND = re.compile(
    r"(seg(mentation)?)?(masks?|labels?)|seg(mentation)?maps?|annotations?|anns?|segs?|segmentations?(class|object)?|trimaps"
    r"|gts?|groundtruths?|depths?(maps)?|normals|thumb(nail)?s"
)
# Words that tell the same as a part of a longer name, as in leftImg8bit and gtFine, or DIV2K_LR and DIV2K_HR.
_MAIN_WORDS = frozenset({"img", "imgs", "image", "images", "lr"})
OTHER_WORDS = frozenset({"gt", "hr", "masks", "labels", "annotations", "truth", "groundtruth", "manual"})
_INPUTS_AND_TARGETS = ({"input", "target"}, {"inputs", "targets"})
LEVEL_ADVICE = "--class-level says how many folders down the classes are, or 0 that there are none"
_NUMBERED_PIECE = re.compile(r"((.+[-_ ])?part|shard|batch|chunk|fold|images?|imgs?)[-_ ]?[0-9]+", re.IGNORECASE)


class Meaning(NamedTuple):
    """What the names of a folder, and of those above it, say of the files in it.

    Attributes:
        split: The files' split.
        class_name: Their class.
        kind: The name of the folder that says that they go with other files, as masks do, and are no rows themselves.
        place: The names that are neither a split nor a kind of file. Files that go together have the same.
        is_paired: Whether a folder above is one of several kinds of file.
    """

    split: str | None = None
    class_name: str | None = None
    kind: str | None = None
    place: Names = ()
    is_paired: bool = False


class Meanings(NamedTuple):
    """The meaning of each folder that holds media, by its names, and the classes in the order of their labels."""

    by_folder: dict[Names, Meaning]
    classes: list[str]
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()


def letters_of(name: str) -> str:
    """Return a name as the patterns for kinds of file spell it: "groundtruth" for Ground_Truth."""
    return re.sub(r"[\W_]", "", name.lower())


def is_named_as_annotations(name: str) -> bool:
    """Return whether a folder's name can hardly be that of a class, as "masks" cannot, but "mask" can."""
    letters = letters_of(name)
    return not OTHER_WORDS.isdisjoint(words_of(name)) or (letters[-1:] == "s" and bool(OTHER_KIND.fullmatch(letters)))


def find_meanings(media: MediaTree, may_pair: bool) -> Meanings:
    """Return the meanings of a tree's folders. Unless they `may_pair`, those of masks and the like are classes."""
    reader = _NameReader(media, may_pair)
    reader.visit(media.top, Meaning())
    notes, warnings = [], []
    if reader.pieces:
        notes.append(f"took numbered folders for no classes: {short_list(list(reader.pieces))}; {LEVEL_ADVICE}")
    if reader.odd_splits:
        names = short_list(list(reader.odd_splits))
        warnings.append(f"took folders for splits because they lie beside some: {names}; {LEVEL_ADVICE}")
    return Meanings(reader.by_folder, sorted(reader.classes), notes, warnings)


def release_1_meanings(top: Folder) -> Meanings:
    """Return the meanings that release 1 found: the top folders are splits with classes in them, or else classes."""
    are_splits = all(folder.name.lower() in SPLIT_NAMES for folder in top.subfolders) or _are_named_trees(top)
    depth = 1 if are_splits else 0
    by_folder = {
        folder.names: Meaning(
            folder.names[0] if are_splits and folder.names else None,
            folder.names[depth] if len(folder.names) > depth else None,
        )
        for folder in top.walk()
    }
    class_folders = [inner for split in top.subfolders for inner in split.subfolders] if are_splits else top.subfolders
    return Meanings(by_folder, sorted({folder.name for folder in class_folders}))


def _are_named_trees(folder: Folder) -> bool:
    """Return whether the user has named several folders, of which one holds only folders. Each is then a split."""
    return folder.path is None and any(inner.subfolders and not inner.files for inner in folder.subfolders)


class _NameReader:
    """A walk from the top down, which gives the same sort of meaning to all the folders that lie side by side.

    Attributes:
        by_folder: The meaning of each folder, by its names.
        classes: The names of the class folders.
        pieces: The numbered folders that were taken to mean nothing, as an ordered set.
        odd_splits: Likewise, the folders that were taken for splits although they are not named like any.
    """

    def __init__(self, media: MediaTree, may_pair: bool) -> None:
        self.pieces: dict[str, None] = {}
        self.odd_splits: dict[str, None] = {}
        self._may_pair = may_pair
        self.by_folder: dict[Names, Meaning] = {}
        self.classes: set[str] = set()
        self._media, self._options = media, media.tree.options
        crowded = [[one.name for one in folder.branches] for folder in media.top.walk() if len(folder.branches) > 1]
        self._names_with_siblings = {name for names in crowded for name in names}
        self._not_pieces = {
            name for names in crowded if not all(map(_NUMBERED_PIECE.fullmatch, names)) for name in names
        }

    def visit(self, folder: Folder, meaning: Meaning) -> None:
        self.by_folder[folder.names] = meaning
        if folder.branches:
            for branch, inner in zip(folder.branches, self._meanings_below(folder, meaning), strict=True):
                self.visit(branch, inner)

    def _meanings_below(self, folder: Folder, above: Meaning) -> list[Meaning]:
        """Return the meaning of each branch of a folder."""
        names = [branch.name for branch in folder.branches]
        level = self._options.class_level
        if level == len(folder.names) + 1:
            return self._as_classes(folder, above)
        if above.split is None and (splits := self._as_splits(folder, above)):
            return splits
        if above.kind is None and (kinds := self._kinds(names)):
            return [above._replace(kind=kinds[name], is_paired=len(kinds) > 1) for name in names]
        if above.is_paired and len(names) == 1 and names[0] not in self._names_with_siblings and not folder.files:
            return [above]
        if above.class_name is None and level is None and not self._only_groups(folder):
            return self._as_classes(folder, above)
        if len(names) == 1 and not folder.files and above.class_name is None:
            return [above]
        return [above._replace(place=(*above.place, name)) for name in names]

    def _as_classes(self, folder: Folder, above: Meaning) -> list[Meaning]:
        # An empty folder is a class too, so that a split which lacks one numbers the others as the rest do.
        if above.kind is None:
            self.classes.update(inner.name for inner in folder.subfolders if not self._holds_annotations(inner))
        return [above._replace(class_name=one.name, place=(*above.place, one.name)) for one in folder.branches]

    def _holds_annotations(self, folder: Folder) -> bool:
        """Return whether a folder such as labels/ has files, of which none is of the medium."""
        if folder.files or folder.branches or not is_named_as_annotations(folder.name):
            return False
        return bool(folder.subfolders or self._media.listing(folder).files)

    def _only_groups(self, folder: Folder) -> bool:
        """Return whether a folder's branches merely wrap the dataset, as an archive's folder does, or cut it up."""
        names = [branch.name for branch in folder.branches]
        are_pieces = all(map(_NUMBERED_PIECE.fullmatch, names)) and self._not_pieces.isdisjoint(names)
        if are_pieces and self._options.label_map is None:
            self.pieces |= dict.fromkeys(names)
            return True
        if len(folder.branches) > 1:
            return False
        [only] = folder.branches
        if folder.names[-1:] == (only.name,):  # what unpacking train.zip into a folder train leaves
            return True
        if only.files or only.name in self._names_with_siblings:
            return False
        below = [inner for outer in only.walk() for inner in outer.branches]
        is_named = any(find_split(inner.name) or _is_kind(letters_of(inner.name)) for inner in below)
        return is_named or any(len(outer.branches) > 1 for outer in only.walk())

    def _as_splits(self, folder: Folder, above: Meaning) -> list[Meaning] | None:
        """Return the meanings of a folder's branches if they are splits."""
        branches = folder.branches
        given = {given_split(self._media.tree, branch.path) for branch in branches if branch.path}
        if len(given) > 1:  # the user's patterns give the values, file by file
            return [above._replace(split=branch.name) for branch in branches]
        found = [find_split(branch.name) for branch in branches]
        if paired := self._as_paired_splits(branches, found, above):
            return paired
        if not self._are_splits(folder, found, above):
            return None
        counts = Counter(one.split for one in found if one)
        rests = ["_".join(one.rest) if one else "" for one in found]
        kinds = self._kinds(rests)
        may_be_classes = above.class_name is None and self._options.class_level is None
        meanings = []
        for branch, one, rest in zip(branches, found, rests, strict=True):
            if one and rest and kinds:  # train_images and train_masks
                meanings.append(above._replace(split=one.split, kind=kinds[rest], is_paired=len(kinds) > 1))
            elif not one and self._may_pair and is_named_as_annotations(branch.name):
                meanings.append(above._replace(kind=branch.name))  # for the files of whichever split
            elif one and len(one.rest) == 1 and counts[one.split] > 1 and may_be_classes and not branch.branches:
                self.classes.add(rest)  # trainA and trainB
                meanings.append(above._replace(split=one.split, class_name=rest, place=(*above.place, rest)))
            else:
                meanings.append(above._replace(split=branch.name))
                if not (one or find_minor_split(branch.name) or folder.path is None):
                    self.odd_splits[branch.name] = None
        return meanings

    def _as_paired_splits(
        self, branches: list[Folder], found: list[SplitName | None], above: Meaning
    ) -> list[Meaning] | None:
        """Return the meanings of folders such as train and train_labels: one of rows for each split, and masks."""
        named = [one for one in found if one]
        kinds = [_annotation_words(one.rest) for one in named]
        rows = Counter(one.split for one, kind in zip(named, kinds, strict=True) if not kind)
        has_one_each = all(rows[one.split] == 1 for one in named)
        if not (self._may_pair and len(named) == len(branches) and any(kinds) and has_one_each):
            return None
        pairs = zip(named, kinds, strict=True)
        return [above._replace(split=one.split, kind=kind or None, is_paired=True) for one, kind in pairs]

    def _are_splits(self, folder: Folder, found: list[SplitName | None], above: Meaning) -> bool:
        """Return whether branches with these splits in their names are splits. A lone "train" may be a vehicle."""
        branches, named = folder.branches, [one for one in found if one]
        others = [branch for branch, one in zip(branches, found, strict=True) if not one]
        others = [branch for branch in others if not (len(named) > 1 and is_named_as_annotations(branch.name))]
        if named and all(find_minor_split(branch.name) for branch in others):
            are_distinct = len({one.split for one in named}) > 1 or bool(others)
            are_distinct &= are_named_alike(found) or bool(others) or any(branch.branches for branch in branches)
            are_plain = all(not one.rest or _is_kind("".join(one.rest)) for one in named)
            holds_classes = len(branches) == 1 and bool(branches[0].branches) and above.class_name is None
            if are_plain or holds_classes or (are_distinct and above.class_name is None):
                return True
        if are_named_alike(found) and (len(others) <= 2 * len(named) or any(branch.branches for branch in branches)):
            return True
        if above.class_name is not None:
            return False
        exact = [branch for branch, one in zip(branches, found, strict=True) if one and not one.rest]
        if any(len(branch.branches) > 1 and not branch.files for branch in exact) and len(others) <= 2:
            inner = {below.name for branch in exact for below in branch.branches}
            return all(not other.branches or other.branches[0].name in inner for other in others)
        return _are_named_trees(folder) and not self._are_classes_or_kinds(branches)

    def _are_classes_or_kinds(self, branches: list[Folder]) -> bool:
        """Return whether folders that the user has named are kinds of file, or are classes with splits in them."""
        has_splits = any(are_named_alike([find_split(inner.name) for inner in one.branches]) for one in branches)
        return has_splits or self._kinds([branch.name for branch in branches]) is not None

    def _kinds(self, names: list[str]) -> dict[str, str | None] | None:
        """Return the kind of file for each name, with None for the rows' own, if the names are those of kinds."""
        letters = {name: letters_of(name) for name in names if name}
        others = [name for name in letters if OTHER_KIND.fullmatch(letters[name]) or is_named_as_annotations(name)]
        main = [name for name in letters if MAIN_KIND.fullmatch(letters[name])]
        if others and not main:
            main = [name for name in letters if name not in others and not _MAIN_WORDS.isdisjoint(words_of(name))]
        if set(letters.values()) in _INPUTS_AND_TARGETS:
            main = [min(letters, key=letters.__getitem__)]
            others = [name for name in letters if name not in main]
        if len(main) == 1 and len(main) + len(others) == len(letters) and (self._may_pair or not others):
            return {name: None if name in main else name for name in letters}
        return None


def _annotation_words(words: Names) -> str:
    """Return the end of a name if it tells a kind of annotation, as "ground_truth" does, and otherwise ""."""
    endings = ("_".join(words[-count:]) for count in (2, 1))
    return next((ending for ending in endings if OTHER_KIND.fullmatch(letters_of(ending))), "")


def _is_kind(letters: str) -> bool:
    return bool(MAIN_KIND.fullmatch(letters) or OTHER_KIND.fullmatch(letters))
