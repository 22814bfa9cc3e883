"""Lay out a YOLO dataset, in which each picture has a text file of the same name."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from recordfmt.convert.common.binary_files import first_bytes
from recordfmt.convert.layout.detection.data_yaml import DataYaml, is_data_yaml, read_data_yaml
from recordfmt.convert.layout.detection.inventory import (
    DetectionLayout,
    Inventory,
    are_in_other_splits,
    are_mostly_annotated,
    has_class_folders,
    is_derived,
    is_picture,
    names_annotations,
    names_pictures,
    sample_of,
    split_of,
)
from recordfmt.convert.layout.detection.matching import (
    ListedSplits,
    PathIndex,
    nearest,
    pair_by_name,
    read_lines,
    written_names,
)
from recordfmt.convert.layout.detection.picture_parts import set_parts, split_lists
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput

_LABEL_LINE = re.compile(rb"(\xef\xbb\xbf)?\s*[0-9]+(\.0*)?([ \t]+[-+]?[0-9.]+(e[-+]?[0-9]+)?){4,}[ \t]*([\r\n]|$)")
_LINE_BYTES = 200  # enough to tell; a longer line matches up to where it is cut
_NAMES_FILES = ("classes.txt", "labels.txt", "_darknet.labels")
_USUAL_YAML_NAMES = ("data", "dataset")


@dataclass
class YoloLayout(DetectionLayout):
    """The layout of a YOLO dataset, whose parts are pictures.

    Attributes:
        label_files: The text file of each picture that has one.
        descriptions: The dataset's data.yaml, or several for as many folders.
        names_files: The files that list the class names, such as obj.names.
    """

    label_files: dict[Path, Path] = field(default_factory=dict)
    descriptions: list[DataYaml] = field(default_factory=list)
    names_files: list[Path] = field(default_factory=list)


def recognises_yolo(tree: Tree) -> bool:
    """Return whether the sources are a data.yaml, or pictures with YOLO's labels."""
    sample = sample_of(tree)
    descriptions = list(filter(is_data_yaml, sample))
    if any(file in tree.roots for file in descriptions):
        return True
    pictures = list(filter(is_picture, sample))
    if not pictures:
        return False
    labels = [file for file in sample if file.suffix.lower() == ".txt" and _starts_with_label(file)]
    has_names = descriptions or any(map(_is_names_file, sample))
    if any(any(map(names_annotations, tree.names(file)[:-1])) for file in labels):
        return True
    if labels and are_mostly_annotated(sample, labels) and (has_names or not has_class_folders(sample)):
        return True
    # With no labels at all, the user is better served by the error than by a dataset of pictures alone.
    return bool(descriptions) and any({"images", "train"} <= set(tree.names(picture)[-3:]) for picture in pictures)


def find_yolo_layout(tree: Tree) -> YoloLayout:
    """Return the layout of a YOLO dataset. A data.yaml that is named alone stands for its folder."""
    named = list(filter(is_data_yaml, tree.roots))
    inventory = Inventory(tree, dict.fromkeys(file.parent for file in named) if named == tree.roots else [])
    inventory.require_pictures("; name their folder too")
    layout = YoloLayout([])
    yaml_files = named or _one_for_each_folder(list(filter(is_data_yaml, inventory.others)))
    layout.descriptions = list(map(read_data_yaml, yaml_files))
    if not any(description.names for description in layout.descriptions):
        layout.names_files = list(filter(_is_names_file, inventory.others))
    texts = [file for file in inventory.with_suffix(".txt") if not _is_names_file(file)]
    layout.label_files = pair_by_name(inventory.pictures, texts, inventory.names)
    if not layout.label_files:
        raise BadInput(
            f"{tree}: no picture has a label file, as labels/train/a.txt is for images/train/a.jpg; --from images "
            "converts the pictures alone"
        )
    used = {*layout.label_files.values(), *yaml_files, *layout.names_files}

    finder = _SplitFinder(inventory, layout)
    for description in layout.descriptions:
        finder.follow(description)
    if not finder.listed.by_picture:
        for split, file in split_lists([file for file in texts if file not in used]):
            finder.follow_list(file, split)
    used |= finder.lists
    listed = finder.listed.by_picture
    layout.warnings += finder.listed.warnings()

    orphans = [file for file in texts if file not in used and any(map(names_annotations, inventory.names[file][:-1]))]
    for file in orphans:
        layout.left_out.add(file, "label files that have no picture", is_doubtful=10 * len(orphans) > len(texts))
    inventory.describe(layout, {*used, *orphans}, "YOLO")
    pictures = _counted_pictures(inventory, layout, {} if tree.options.splits else listed)
    set_parts(tree, layout, pictures, listed)
    return layout


def _starts_with_label(file: Path) -> bool:
    return file.is_file() and bool(_LABEL_LINE.match(first_bytes(file, _LINE_BYTES).rstrip(b"e+-")))


def _is_names_file(file: Path) -> bool:
    return file.name.lower() in _NAMES_FILES or file.suffix.lower() == ".names"


def _one_for_each_folder(files: list[Path]) -> list[Path]:
    """Return the YAML files to follow. Of several in one folder, that is the one with the usual name."""
    chosen = []
    for folder in dict.fromkeys(file.parent for file in files):
        rivals = [file for file in files if file.parent == folder]
        usual = [file for file in rivals if file.stem in _USUAL_YAML_NAMES]
        if len(usual or rivals) > 1:
            raise BadInput(f"{rivals[0]} and {rivals[1]} both describe a dataset; name the one to convert")
        chosen += usual or rivals
    return chosen


def _counted_pictures(inventory: Inventory, layout: YoloLayout, listed: Mapping[Path, str]) -> list[Path]:
    """Return the pictures that are rows: the listed ones, or else those in folders that belong to the dataset."""
    labelled_folders = {picture.parent for picture in layout.label_files}
    counted = []
    for picture in inventory.pictures:
        names, is_labelled = inventory.names[picture], picture in layout.label_files
        is_in_dataset = picture in listed or any(map(names_pictures, names[:-1])) or split_of(names[:-1])
        if listed and picture not in listed:
            which = "labelled pictures" if is_labelled else "pictures"
            advice = "--split NAME=PATTERN sets the splits otherwise"
            layout.left_out.add(picture, f"{which} that no split lists; {advice}", is_doubtful=is_labelled)
        elif picture.parent in labelled_folders or (is_in_dataset and not is_derived(names)):
            counted.append(picture)
        else:
            layout.left_out.add(picture, "pictures in folders that have no labels")
    return counted


class _SplitFinder:
    """The search for the pictures that a data.yaml, or Darknet's train.txt and the like, give each split.

    Attributes:
        listed: What has been found.
        lists: The text files that have been read for it.
    """

    def __init__(self, inventory: Inventory, layout: YoloLayout) -> None:
        self.listed = ListedSplits()
        self.lists: set[Path] = set()
        self._inventory, self._layout = inventory, layout
        self._pictures = PathIndex({picture: inventory.names[picture] for picture in inventory.pictures})
        # What an entry of a data.yaml can name: a list, or a folder with pictures at any depth.
        self._targets = {file: inventory.names[file] for file in inventory.with_suffix(".txt")}
        for picture in {picture.parent: picture for picture in inventory.pictures}.values():
            names = inventory.names[picture]
            self._targets |= {picture.parents[up]: names[: -up - 1] for up in range(len(names))}
        self._by_place = {os.path.abspath(target): target for target in self._targets}

    def follow(self, description: DataYaml) -> None:
        for split, entry in description.entries:
            target = self._find_target(description, entry)
            if target is None:
                self._layout.notes.append(f"{description.path} has {entry} for {split}, but no pictures are there")
            elif target.is_dir():
                names = self._targets[target]
                for picture in self._inventory.pictures:
                    if self._inventory.names[picture][: len(names)] == names:
                        self.listed.add(picture, split)
            else:
                self.follow_list(target, split)

    def follow_list(self, file: Path, split: str) -> None:
        """Read a list of pictures' paths. A file that starts with anything else is not one, and is passed over."""
        lines = read_lines(file)
        if lines and not is_picture(Path(lines[0])):
            return
        self.lists.add(file)
        for line in lines:
            written, names = written_names(line), self._inventory.names
            found = self._pictures.find(written)
            found = nearest(
                [one for one in found if not are_in_other_splits(written[:-1], names[one][:-1])], file, names
            )
            if len(found) > 1:
                raise BadInput(f"{file}: {line} may be {found[0]} or {found[1]}; write its folder too")
            if found:
                self.listed.add(found[0], split)
            else:
                self.listed.add_absent(line, file)

    def _find_target(self, description: DataYaml, entry: str) -> Path | None:
        """Return the folder or list that an entry means: the one at its path, or else the one whose path ends alike."""
        folder = description.path.parent
        for place in (folder / description.root / entry, folder / entry, folder.joinpath(*written_names(entry))):
            if target := self._by_place.get(os.path.abspath(place)):
                return target
        written = written_names(entry)
        split = split_of(written[-2:])
        found = [
            target
            for target in PathIndex(self._targets).find(written)
            if not split or (split_of(names := self._targets[target]) and not are_in_other_splits(written, names))
        ]
        found = [target for target in found if target.is_relative_to(folder)] or found
        return found[0] if len(found) == 1 else None
