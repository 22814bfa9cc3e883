"""Find splits, such as train and test, in the names of files and folders."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import Part

# The names that release 1 knew, in the order in which splits are written.
SPLIT_NAMES = ("train", "training", "dev", "val", "valid", "validation", "test", "testing")
_SPLIT_WORDS = ("train", "training", "trainval", *SPLIT_NAMES[2:6], "eval", "evaluation", "test", "testing", "holdout")
# These are splits only beside one of the others.
_MINOR_SPLITS = ("extra", "pred", "unlabeled", "unlabelled", "unsup", "unsupervised")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_]+")  # "x_train2" and "xTrain" both hold the word "train"
_JOINED_WORD = re.compile(rf"({'|'.join(_SPLIT_WORDS)})(set|data|dataset|images?|imgs?|labels?|list|split)")
_FILLER_WORDS = ("of", "part", "shard", "chunk", "set", "split", "list")
_HUGGING_FACE_SHARD = re.compile(r"(\w+)-[0-9]{5}-of-[0-9]{5}\b.*")
_SUFFIXES = re.compile(rf"(\.(?!(?i:{'|'.join(_SPLIT_WORDS + _MINOR_SPLITS)})(?![a-z]))[A-Za-z][\w-]*){{1,2}}$")
_VALIDATION = ("val", "valid", "validation")
_MAX_VARIANTS = 8
_ADVICE = "--split NAME=PATTERN says which files are in which split"


class SplitName(NamedTuple):
    """A split as it was found in a name.

    Attributes:
        split: The word for it, in lower case.
        rest: The name's other words, without its numbers: ("mnist",) for mnist_train-003.
    """

    split: str
    rest: tuple[str, ...]


def words_of(name: str) -> list[str]:
    """Return the words in a name, in lower case and without its numbers."""
    return [word.lower() for word in _WORD.findall(name)]


def find_split(name: str) -> SplitName | None:
    """Return the split in the name of a folder or an array, or in a file's name without its suffixes."""
    words: list[str] = []
    for word in words_of(name):
        words += joined.groups() if (joined := _JOINED_WORD.fullmatch(word)) else [word]
    splits = list(dict.fromkeys(word for word in words if word in _SPLIT_WORDS))
    rest = tuple(word for word in words if word not in _SPLIT_WORDS and word not in _FILLER_WORDS)
    if splits in (["train", "val"], ["train", "valid"]):
        return SplitName("trainval", rest)
    return SplitName("-".join(splits), rest) if splits else None


def find_minor_split(name: str) -> SplitName | None:
    """Return a split such as "unlabeled" in a name, which counts only beside one that `find_split` knows."""
    words = [word for word in words_of(name) if word not in _FILLER_WORDS]
    split = next((word for word in words if word in _MINOR_SPLITS), None)
    return None if split is None else SplitName(split, tuple(word for word in words if word != split))


def without_suffixes(file_name: str) -> str:
    """Return a file's name without those that tell its format: "wiki.train" for wiki.train.jsonl.gz."""
    return _SUFFIXES.sub("", file_name)


def split_order(split: str | None) -> int:
    """Return a sort key under which training comes first, then validation, then testing, and then the rest."""
    found = find_split(split or "")
    return _SPLIT_WORDS.index(found.split.partition("-")[0]) if found else len(_SPLIT_WORDS)


def given_split(tree: Tree, path: Path) -> str | None:
    """Return the first split of `--split` that has a pattern for this path."""
    splits = tree.options.splits
    matching = [split for split, patterns in splits.items() for pattern in patterns if tree.matches(pattern, path)]
    return matching[0] if matching else None


def assign_splits(tree: Tree, layout: Layout, by_file_name: bool = True) -> None:
    """Give each part of a layout its split, and leave out those that lie beside splits and are in none.

    The splits are those of `--split`, or else those in the parts' paths. A file that the user has named stays in.

    Args:
        tree: The sources.
        layout: A layout whose parts are files or folders in the tree.
        by_file_name: False if only the names of the folders above a part count.
    """
    if tree.options.splits:
        layout.keeps_lone_split = True
        splits = [given_split(tree, path) for path in layout.files]
        _apply(layout, splits, "files that no --split matches", is_doubtful=False)
        return
    if not tree.options.finds_splits:
        return
    found = _find_in_paths(tree, layout.files, by_file_name)
    splits = [one.split if one else None for one in found]
    strays = [str(path) for path, split in zip(layout.files, splits, strict=True) if split is None]
    if not any(splits) or not strays:
        _apply(layout, splits)
    elif are_named_alike(found) and any(split and split.startswith("train") for split in splits):
        _apply(layout, splits, f"files that lie beside splits and are in none ({_ADVICE})")
    elif all(split is None or split.startswith("train") for split in splits):
        return  # nothing is held out
    elif are_named_alike(found) or any(one and not one.rest for one in found):
        _apply(layout, splits)
        layout.warnings.append(f"the split is None for files whose names tell none: {short_list(strays)}; {_ADVICE}")
    else:  # a word such as "test" in a few of many names is most likely a topic
        named = [str(path) for path, split in zip(layout.files, splits, strict=True) if split]
        layout.warnings.append(f"joined to the other files, although named like splits: {short_list(named)}; {_ADVICE}")


def _apply(layout: Layout, splits: list[str | None], strays: str | None = None, is_doubtful: bool = True) -> None:
    """Set the parts' splits. If there are words for `strays`, the parts with no split are left out under them."""
    by_group: dict[tuple[str, ...], set[str | None]] = defaultdict(set)
    if "trainval" in splits:
        for path, split in zip(layout.files, splits, strict=True):
            by_group[_other_names(path)].add(split)
    repeated = {group for group, own in by_group.items() if "train" in own and not own.isdisjoint(_VALIDATION)}
    roots = set(layout.roots)
    parts: list[Part] = []
    for part, split in zip(layout.parts, splits, strict=True):
        is_named = is_doubtful and part.path in roots
        if split is None and strays and not is_named:
            layout.left_out.add(part.path, strays, is_doubtful=is_doubtful)
        elif split == "trainval" and is_doubtful and not is_named and _other_names(part.path) in repeated:
            layout.left_out.add(part.path, "trainval, which repeats the training and validation splits")
        else:
            parts.append(part._replace(split=split))
    layout.parts = parts


def _other_names(path: Path) -> tuple[str, ...]:
    """Return what a file's path has besides its split: its other folders, and the other words of a split's name."""
    names = [(name, find_split(name)) for name in (*path.parent.parts, without_suffixes(path.name))]
    return tuple("_".join(found.rest) if found else name for name, found in names if found or name in path.parent.parts)


def are_named_alike(found: Sequence[SplitName | None]) -> bool:
    """Return whether two names differ only in their split, which shows that the words do mean splits."""
    splits_by_rest = defaultdict(set)
    for one in filter(None, found):
        splits_by_rest[one.rest].add(one.split)
    return any(len(splits) > 1 for splits in splits_by_rest.values())


def _find_in_paths(tree: Tree, paths: list[Path], by_file_name: bool) -> list[SplitName | None]:
    """Return the split in each path. A folder that holds all of them counts only if nothing below it tells a split."""
    names = [tree.names(path) for path in paths]
    shared = 0
    while names and all(len(own) > shared + 1 and own[shared] == names[0][shared] for own in names):
        shared += 1
    below = [
        (*own[shared:-1], own[-1] if path.is_dir() else without_suffixes(own[-1]) if by_file_name else "")
        if own
        else ()
        for path, own in zip(paths, names, strict=True)
    ]
    found = [_likeliest([find_split(name) for name in own]) for own in below]
    if not any(found):
        above = [tree.folder.absolute().name] if tree.folder else []
        return [_likeliest([find_split(name) for name in (*above, *names[0][:shared])]) if names else None] * len(paths)
    folders_with_splits = {path.parent for path, own in zip(paths, below, strict=True) if own and find_split(own[-1])}
    for position, (path, own) in enumerate(zip(paths, below, strict=True)):
        shard = _HUGGING_FACE_SHARD.fullmatch(path.name) if path.parent in folders_with_splits else None
        if shard and (not found[position] or shard[1].lower().startswith(_SPLIT_WORDS)):
            found[position] = SplitName(shard[1], ())  # there a split may have any name, such as test_matched
        elif not found[position]:
            found[position] = _likeliest([find_minor_split(name) for name in own])
    return _with_variants(found, [own[-1] if own else "" for own in below])


def _with_variants(found: list[SplitName | None], names: list[str]) -> list[SplitName | None]:
    """Tell apart the files of one split that have other words after it, such as dev_matched and dev_mismatched."""
    endings = []
    by_split: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for one, name in zip(found, names, strict=True):
        # Short words only number the files, as those of `split` do (train_aa, train_ab), or give a version.
        words = [word for word in words_of(name) if word not in _FILLER_WORDS and len(word) > 2]
        endings.append(ending := tuple(words[words.index(one.split) + 1 :]) if one and one.split in words else ())
        by_split[one.split if one else ""].add(ending)
    varied = {split for split, own in by_split.items() if 1 < len(own) <= _MAX_VARIANTS}
    return [
        SplitName("_".join((one.split, *ending)), tuple(word for word in one.rest if word not in ending))
        if one and one.split in varied
        else one
        for one, ending in zip(found, endings, strict=True)
    ]


def _likeliest(found: list[SplitName | None]) -> SplitName | None:
    """Return the last of a path's names that is a split and nothing else, or else the first that has a split in it."""
    splits = list(filter(None, found))
    return next((one for one in reversed(splits) if not one.rest), splits[0] if splits else None)
