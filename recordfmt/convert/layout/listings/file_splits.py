"""Tell the split of a table, or of a file that one lists, from its path."""

from functools import lru_cache
from pathlib import Path

from recordfmt.convert.layout.splits import find_split, given_split, without_suffixes
from recordfmt.convert.layout.tree import Tree


def split_of(tree: Tree, file: Path, by_file_name: bool = False) -> str | None:
    """Return the split that `--split` gives a file, or else the one in the names of its folders and perhaps its own."""
    if tree.options.splits:
        return given_split(tree, file)
    *names, own = tree.names(file)
    return _split_in((*names, without_suffixes(own)) if by_file_name else tuple(names))


@lru_cache(maxsize=1024)  # since every file of a folder asks the same
def _split_in(names: tuple[str, ...]) -> str | None:
    found = list(filter(None, map(find_split, names)))
    plain = [one for one in found if not one.rest]
    return (plain or found)[-1].split if found else None


def are_train_and_test(one: str | None, other: str | None) -> bool:
    """Return whether one split is for training and the other for testing, which should never share files."""
    return {(one or "").removesuffix("ing"), (other or "").removesuffix("ing")} == {"train", "test"}
