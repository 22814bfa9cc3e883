"""Tell whether the folders of some pictures are their classes, which no table beside them overrides."""

import re
from collections import defaultdict
from itertools import dropwhile
from pathlib import Path

from recordfmt.convert.common.suffixes import medium_of
from recordfmt.convert.layout.media.meanings import MAIN_KIND
from recordfmt.convert.layout.splits import find_split
from recordfmt.convert.layout.tree import Tree

# Folders that hold a kind of file, or one of several lots, and so are no classes.
_STORAGE_FOLDER = re.compile(
    rf"({MAIN_KIND.pattern}|masks|labels|annotations|data|sources?|targets?)[\W_]?[0-9]*"
    r"|(.*[\W_])?(fold|part|batch|chunk|shard)[\W_]?[0-9]+",
    re.IGNORECASE,
)
_HASH_OR_NUMBER = re.compile("[0-9a-f]*[0-9][0-9a-f]*")
_WRAPPED_SHARE = 0.9  # of the pictures, as a README's may lie outside the dataset's folder


def plain_folders(tree: Tree) -> set[str]:
    """Return the name of the deepest folder that may be a class, for each sampled file that has one."""
    folders = (
        [name for name in tree.names(file)[:-1] if _is_plain_folder(name, file)]
        for file in tree.sample
        if medium_of(file)
    )
    return {names[-1] for names in folders if names}


def is_class_tree(tree: Tree) -> bool:
    """Return whether most pictures are in class folders, which may lie in those of splits and in any that wrap all."""
    pictures = {file: weight for file, weight in tree.sample.items() if medium_of(file) == "image"}
    wrappers = _wrappers(tree, pictures)
    weights: dict[str, float] = defaultdict(float)
    holders = set()
    for file, weight in pictures.items():
        folders = tree.names(file)[:-1]
        if folders[: len(wrappers)] != wrappers:
            continue
        below = list(dropwhile(_may_hold_classes, folders[len(wrappers) :]))
        if not below or not all(_is_plain_folder(name, file) for name in below):
            continue
        above = folders[: -len(below)]
        is_at_top = not above or (len(above) == 1 and find_split(above[0]))
        if is_at_top or (len(below) == 1 and not _is_bucket(below[0], file)):
            weights[below[0]] += weight
            holders.add(file.parents[len(below)])
    if len(weights) < 2 or 2 * sum(weights.values()) <= sum(pictures.values()):
        return False
    return not (_share_no_class(tree, holders) or _have_odd_neighbours(tree, wrappers))


def _is_plain_folder(name: str, file: Path) -> bool:
    """Return whether a folder above a file may be its class, since its name means nothing else."""
    is_lot = len(name) == 5 and file.stem.isdigit() and len(file.stem) > 5 and file.stem.startswith(name)  # img2dataset
    return not (is_lot or find_split(name) or _STORAGE_FOLDER.fullmatch(name))


def _may_hold_classes(name: str) -> bool:
    return bool(find_split(name) or MAIN_KIND.fullmatch(name.lower()))


def _is_bucket(name: str, file: Path) -> bool:
    """Return whether a folder only keeps the files whose hashes or numbers start alike, as 3f/ does 3f9c.jpg."""
    return file.stem.startswith(name) and bool(_HASH_OR_NUMBER.fullmatch(file.stem))


def _wrappers(tree: Tree, pictures: dict[Path, float]) -> tuple[str, ...]:
    """Return the folders, one inside the other, that hold nearly all the pictures, as ILSVRC/Data/CLS-LOC does."""
    weights: dict[tuple[str, ...], float] = defaultdict(float)
    for file, weight in pictures.items():
        above_own = tree.names(file)[:-2]
        for depth, name in enumerate(above_own, 1):
            if find_split(name):
                break
            weights[above_own[:depth]] += weight
    least = _WRAPPED_SHARE * sum(pictures.values())
    return max((names for names, weight in weights.items() if weight >= least), key=len, default=())


def _share_no_class(tree: Tree, holders: set[Path]) -> bool:
    """Return whether the subfolders of several splits have no name in common, as patients' have not."""
    inner = [{folder.name for folder in tree.listing(holder).folders} for holder in holders]
    return len(inner) > 1 and not set.intersection(*inner)


def _have_odd_neighbours(tree: Tree, wrappers: tuple[str, ...]) -> bool:
    """Return whether a few other folders lie beside those of splits that have subfolders."""
    if tree.folder:
        top = tree.listing(tree.folder.joinpath(*wrappers)).folders
    else:
        top = [root for root in tree.roots if root.is_dir()]
    splits = [folder for folder in top if find_split(folder.name)]
    return any(tree.listing(split).folders for split in splits) and len(splits) < len(top) <= 2 * len(splits)
