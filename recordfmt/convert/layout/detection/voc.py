"""Lay out a Pascal VOC dataset, in which each picture has an XML file of the same name."""

import html
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from recordfmt.convert.common.binary_files import first_bytes
from recordfmt.convert.common.listed_files import is_trifle
from recordfmt.convert.layout.detection.inventory import (
    DetectionLayout,
    Inventory,
    are_in_other_splits,
    are_mostly_annotated,
    has_class_folders,
    is_derived,
    is_picture,
    names_annotations,
    sample_of,
)
from recordfmt.convert.layout.detection.matching import (
    ListedSplits,
    PathIndex,
    nearest,
    pair_by_name,
    read_lines,
    without_suffix,
    written_names,
)
from recordfmt.convert.layout.detection.picture_parts import set_parts, split_lists
from recordfmt.convert.layout.listings.tables import listing_tables
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput

_CLASS_MASKS, _OBJECT_MASKS = "SegmentationClass", "SegmentationObject"
_NAMES_FILES = ("labelmap.txt", "class_names.txt", "classes.txt", "label_list.txt", "labels.txt")
_ROOT_ELEMENT = re.compile(rb"(\xef\xbb\xbf)?\s*(<[?!][^>]*>\s*)*<annotation[\s>]")
_FILENAME = re.compile(rb"<filename>([^<]+)</filename>")
_HEAD_BYTES = 4096


@dataclass
class VocLayout(DetectionLayout):
    """The layout of a Pascal VOC dataset, whose parts are pictures, and any XML files that lack theirs.

    Attributes:
        xml_files: The XML file of each picture that has one.
        class_masks: The file in SegmentationClass of each picture that has one.
        object_masks: Likewise for SegmentationObject.
        segmentation_splits: The splits of ImageSets/Segmentation, if they differ from those of the parts.
        names_files: The files that list the class names, such as labelmap.txt.
    """

    xml_files: dict[Path, Path] = field(default_factory=dict)
    class_masks: dict[Path, Path] = field(default_factory=dict)
    object_masks: dict[Path, Path] = field(default_factory=dict)
    segmentation_splits: dict[Path, str] = field(default_factory=dict)
    names_files: list[Path] = field(default_factory=list)


def recognises_voc(tree: Tree) -> bool:
    """Return whether the sources are pictures with VOC's XML or masks, and are not class folders, as ImageNet is."""
    sample = sample_of(tree)
    pictures = list(filter(is_picture, sample))
    if {"JPEGImages", _CLASS_MASKS} <= {name for picture in pictures for name in tree.names(picture)}:
        return True
    if not pictures or has_class_folders(sample):
        return False
    files = [file for file in sample if file.suffix.lower() == ".xml" and _is_voc(file)]
    have_own_folder = any(any(map(names_annotations, tree.names(file)[:-1])) for file in files)
    return have_own_folder or are_mostly_annotated(sample, files)


def find_voc_layout(tree: Tree) -> VocLayout:
    """Return the layout of a Pascal VOC dataset, or of several side by side, such as VOC2007 and VOC2012."""
    inventory = Inventory(tree)
    inventory.require_pictures()
    names = inventory.names
    layout = VocLayout([], names_files=[file for file in inventory.others if file.name.lower() in _NAMES_FILES])
    pictures = [picture for picture in inventory.pictures if {_CLASS_MASKS, _OBJECT_MASKS}.isdisjoint(names[picture])]
    layout.class_masks = _pair_masks(inventory, pictures, _CLASS_MASKS, layout)
    layout.object_masks = _pair_masks(inventory, pictures, _OBJECT_MASKS, layout)
    layout.xml_files = pair_by_name(pictures, inventory.with_suffix(".xml"), names)
    orphans = _pair_by_filename(inventory, pictures, layout)
    annotated = {*layout.xml_files, *layout.class_masks, *layout.object_masks}
    if not annotated:
        raise BadInput(f"{tree}: no picture has an XML file, as Annotations/a.xml is for JPEGImages/a.jpg")

    lists = [file for file in inventory.with_suffix(".txt") if "ImageSets" in names[file]]
    listed = _find_splits(
        inventory, [one for one in pictures if one in annotated or not is_derived(names[one])], layout
    )
    inventory.describe(layout, {*inventory.with_suffix(".xml"), *lists, *layout.names_files}, "Pascal VOC")
    rows = [picture for picture in pictures if picture in annotated or picture in listed]
    _count_unannotated(tree, [one for one in pictures if one not in annotated and one not in listed], len(rows), layout)
    set_parts(tree, layout, [*rows, *orphans], listed)
    return layout


def _count_unannotated(tree: Tree, pictures: list[Path], rows: int, layout: VocLayout) -> None:
    """Count the pictures that are no rows, with a warning if more than a trifle of the photos are among them."""
    photos = sum(not is_derived(layout.names[picture]) for picture in pictures)
    is_doubtful = not is_trifle(photos, photos + rows)
    words = "pictures that have no XML file; --from images converts them too, but no boxes"
    if is_doubtful and listing_tables(tree):
        words += ", and --from folder converts those that tables list"
    for picture in pictures:
        if is_derived(layout.names[picture]):
            layout.left_out.add(picture, "masks and drawings that are no part of Pascal VOC", is_doubtful=True)
        else:
            layout.left_out.add(picture, words, is_doubtful=is_doubtful)


def _is_voc(file: Path) -> bool:
    return file.is_file() and bool(_ROOT_ELEMENT.match(first_bytes(file, _HEAD_BYTES)))


def _pair_masks(inventory: Inventory, pictures: list[Path], folder_name: str, layout: VocLayout) -> dict[Path, Path]:
    """Return the mask of each picture that has one in the folders of this name."""
    masks = [file for file in inventory.pictures if folder_name in inventory.names[file]]
    masks = [mask for mask in masks if not inventory.is_excluded(mask)]
    names = {mask: tuple(name for name in inventory.names[mask] if name != folder_name) for mask in masks}
    pairs = pair_by_name(pictures, masks, inventory.names | names) if masks else {}
    paired = set(pairs.values())
    for mask in masks:
        if mask not in paired:
            layout.left_out.add(mask, "masks that have no picture", is_doubtful=True)
    return pairs


def _pair_by_filename(inventory: Inventory, pictures: list[Path], layout: VocLayout) -> list[Path]:
    """Pair the XML files that are not named as a picture by their <filename>, and return those that still have none.

    <filename> comes second because it goes stale whenever the two files are renamed.
    """
    names, paired = inventory.names, set(layout.xml_files.values())
    index = PathIndex({picture: names[picture] for picture in pictures})
    orphans = []
    for file in inventory.with_suffix(".xml"):
        if file in paired:
            continue
        if not _is_voc(file):
            layout.left_out.add(file, "XML files that are not Pascal VOC")
            continue
        match = _FILENAME.search(first_bytes(file, _HEAD_BYTES))
        written = written_names(html.unescape(match[1].decode(errors="replace")).strip()) if match else ()
        found = [one for one in index.find(written) if not are_in_other_splits(names[one][:-1], names[file][:-1])]
        found = nearest(found, file, names)
        if len(found) != 1:
            orphans.append(file)
        elif layout.xml_files.setdefault(found[0], file) != file:
            layout.left_out.add(file, "XML files for pictures that have another", is_doubtful=True)
    return orphans


def _find_splits(inventory: Inventory, pictures: list[Path], layout: VocLayout) -> dict[Path, str]:
    """Return the splits in ImageSets/Main, or in ImageSets/Segmentation for a dataset that has only those."""
    index = PathIndex({picture: without_suffix(inventory.names[picture]) for picture in pictures})
    by_task: dict[str, ListedSplits] = defaultdict(ListedSplits)
    for split, file in split_lists(inventory.with_suffix(".txt")):
        if "ImageSets" not in inventory.names[file][-3:-1]:
            continue
        is_direct = file.parent.name == "ImageSets"
        task, folder = ("Main", file.parents[1]) if is_direct else (file.parent.name, file.parents[2])
        if task not in ("Main", "Segmentation"):
            continue
        for line in read_lines(file):
            written = written_names(line)
            found = index.find(written) or (index.find(without_suffix(written)) if written else [])
            found = [picture for picture in found if picture.is_relative_to(folder)]
            for picture in found:
                by_task[task].add(picture, split)
            if not found:
                by_task[task].add_absent(line, file)
    layout.warnings += [warning for listed in by_task.values() for warning in listed.warnings()]
    main, segmentation = by_task["Main"].by_picture, by_task["Segmentation"].by_picture
    if main and segmentation and main != segmentation:
        layout.segmentation_splits = segmentation
        layout.notes.append("'split' is from ImageSets/Main, and 'segmentation_split' from ImageSets/Segmentation")
    return main or segmentation
