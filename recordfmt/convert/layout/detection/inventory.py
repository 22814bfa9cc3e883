"""List the files of a detection dataset, and tell from folders' names what they hold."""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from recordfmt.convert.common.suffixes import medium_of
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.listings.tables import METADATA_NAMES
from recordfmt.convert.layout.options import LayoutOptions
from recordfmt.convert.layout.splits import find_split
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput
from recordfmt.display import natural_order

Names = tuple[str, ...]  # those of a path's folders, and its own

_WORD = re.compile(r"[^\W\d_]+|\d+")
_PICTURE_WORD = re.compile("(jpe?g|png)?(image|img)s?|pictures|photos|data")
_ANNOTATION_WORD = re.compile("(ann|anno|annot|annotation|label|xml|txt)s?|yolo|darknet|voc")
_DERIVED_FOLDER = re.compile(
    r"masks?|trimaps|segmentation(class|object).*|panoptic_.*|.*pixelmaps|.*visuali[sz]ations?"
)


@dataclass
class DetectionLayout(Layout):
    """The layout of a detection dataset.

    Attributes:
        names: The path of each picture within the dataset's folder.
    """

    names: dict[Path, Names] = field(default_factory=dict)


class Inventory:
    """All the files of a detection dataset.

    `--include` and `--exclude` choose rows, and must not part a picture from its labels or class names. So every
    picture is listed, and every other file that `--exclude` does not name.

    Args:
        tree: The user's sources.
        surroundings: The folders to search as well, if the user has named only files that describe the dataset.

    Attributes:
        names: The path of each file within the dataset's folder.
        pictures: The files that are named as images, in natural order.
        others: The rest, in natural order.
    """

    def __init__(self, tree: Tree, surroundings: Collection[Path] = ()) -> None:
        self._tree, self._surroundings = tree, list(surroundings)
        whole = Tree(self._surroundings or tree.roots, LayoutOptions())
        names = {file: whole.names(file) for file in whole.files()}
        self.names = dict(sorted(names.items(), key=lambda entry: [natural_order(name) for name in entry[1]]))
        self.pictures = [file for file in self.names if is_picture(file)]
        self.others = [file for file in self.names if not is_picture(file) and not self.is_excluded(file)]

    def is_excluded(self, file: Path) -> bool:
        """Return whether `--exclude` names a file."""
        # Every pattern is tried, so that each is known to have matched.
        return sum(self._tree.matches(pattern, file) for pattern in self._tree.options.exclude) > 0

    def with_suffix(self, *suffixes: str) -> list[Path]:
        """Return the files other than pictures that have one of these suffixes, in any letter case."""
        return [file for file in self.others if file.suffix.lower() in suffixes]

    def describe(self, layout: DetectionLayout, used: Collection[Path], format_name: str) -> None:
        """Tell a layout the pictures' names, and which of the other files are no part of the dataset."""
        layout.names = {picture: self.names[picture] for picture in self.pictures}
        layout.roots = self._tree.roots  # `assign_splits` needs them
        if self._surroundings:
            layout.companions += [*self.pictures, *used]
            return
        stems = {picture.stem for picture in self.pictures}
        for file in self.others:
            if file not in used:
                advice = "; if they are better annotations, see --from" if file.stem in stems else ""
                layout.left_out.add(file, f"files that are no part of a {format_name} dataset{advice}")

    def require_pictures(self, advice: str = "") -> None:
        """Raise `BadInput` if there are no pictures, with this at the end of its message."""
        if not self.pictures:
            where = f"in {', '.join(map(str, self._surroundings))}" if self._surroundings else "there"
            raise BadInput(f"{self._tree}: no pictures are {where}{advice}")


def folder_of(path: Path) -> Path:
    """Return the folder that holds a path, also if that is ".", which has no parent in its spelling."""
    return Path(os.path.normpath(path / os.pardir))


def sample_of(tree: Tree) -> dict[Path, float]:
    """Return a sample to recognise a detection dataset by. It is empty if the user has asked for something else."""
    options = tree.options
    if options.as_release_1 or options.label_map or options.files or options.class_level is not None:
        return {}
    if any(file.name in METADATA_NAMES for file in tree.sample):
        return {}
    if options.include and any(is_picture(file) or is_annotation_file(file) for file in tree.sample):
        return Tree(tree.roots, replace(options, include=())).sample
    return tree.sample


def is_picture(file: Path) -> bool:
    return medium_of(file) == "image"


def is_annotation_file(file: Path) -> bool:
    return file.suffix.lower() in (".json", ".xml", ".txt")


@lru_cache(maxsize=1024)
def names_pictures(folder_name: str) -> bool:
    """Return whether a folder is named for holding pictures, as images and JPEGImages are."""
    return any(map(_PICTURE_WORD.fullmatch, _WORD.findall(folder_name.lower())))


@lru_cache(maxsize=1024)
def names_annotations(folder_name: str) -> bool:
    """Return whether a folder is named for holding annotations and nothing else, as train_labels is."""
    words = [word for word in _WORD.findall(folder_name.lower()) if not (word.isdigit() or find_split(word))]
    return bool(words) and all(map(_ANNOTATION_WORD.fullmatch, words)) and words not in (["yolo"], ["voc"], ["darknet"])


def is_derived(names: Names) -> bool:
    """Return whether a picture lies where masks and drawings of annotations do."""
    return any(names_annotations(name) or _DERIVED_FOLDER.fullmatch(name.lower()) for name in names[:-1])


@lru_cache(maxsize=1024)
def subject_of(folders: Names) -> Names:
    """Return what folders' names say besides the sort of file, which is the same for images/val and val_labels."""
    words = (word for name in folders for word in _WORD.findall(name.lower()))
    return tuple(word for word in words if not (_PICTURE_WORD.fullmatch(word) or _ANNOTATION_WORD.fullmatch(word)))


@lru_cache(maxsize=1024)
def split_of(names: Names) -> str | None:
    """Return the split in the last of these names that has one."""
    return next((found.split for name in reversed(names) if (found := find_split(name))), None)


def are_in_other_splits(first: Names, second: Names) -> bool:
    """Return whether two runs of names each tell a split, and not the same one. "val" and "valid" are the same."""
    one, other = split_of(first), split_of(second)
    return bool(one and other and one[:3] != other[:3])


def has_class_folders(sample: dict[Path, float]) -> bool:
    """Return whether most pictures lie in several folders whose names tell neither a split nor a sort of file."""
    weights: Counter[str] = Counter()
    for picture in filter(is_picture, sample):
        weights["JPEGImages" if "JPEGImages" in picture.parts else picture.parent.name] += round(sample[picture])
    classes = [name for name in weights if not (names_pictures(name) or find_split(name) or is_derived((name, "")))]
    return len(classes) > 1 and 2 * sum(weights[name] for name in classes) >= weights.total()


def are_mostly_annotated(sample: dict[Path, float], annotation_files: Iterable[Path]) -> bool:
    """Return whether a sample's annotation files stand for enough of its pictures to be more than strays."""
    return 4 * sum(sample[file] for file in annotation_files) >= sum(
        sample[file] for file in sample if is_picture(file)
    )
