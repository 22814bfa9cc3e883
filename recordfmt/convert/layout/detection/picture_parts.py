"""Make the parts of a layout in which each picture has its own annotation file, as in YOLO and Pascal VOC."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from recordfmt.convert.common.notes import Tally
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.splits import assign_splits, find_split, split_order
from recordfmt.convert.layout.tree import EXCLUDED, Tree
from recordfmt.convert.source import Part


def split_lists(files: Iterable[Path]) -> list[tuple[str, Path]]:
    """Return the files that are named as a split and nothing else, which cat_train.txt is not, each with its split.

    trainval comes last, since it is only for the pictures that the others leave.
    """
    lists = [(found.split, file) for file in files if (found := find_split(file.stem)) and not found.rest]
    return sorted(lists, key=lambda entry: (entry[0] == "trainval", split_order(entry[0])))


def set_parts(tree: Tree, layout: Layout, pictures: Iterable[Path], listed: Mapping[Path, str]) -> None:
    """Make a part of each picture that the user's patterns select.

    Its split is that of `--split`, or else the listed one, or that of its folder if the dataset lists none.
    """
    for picture in pictures:
        if tree.is_selected(picture):
            layout.parts.append(Part(picture, listed.get(picture)))
        else:
            layout.left_out.add(picture, EXCLUDED)
    if tree.options.splits or not listed:
        assign_splits(tree, layout, by_file_name=False)
    elif tree.options.finds_splits:
        unlisted = (part.path for part in layout.parts if part.split is None)
        layout.notes += Tally("the split is None for pictures that no list has", unlisted).notes()
    layout.parts.sort(key=lambda part: (split_order(part.split), part.split or ""))
