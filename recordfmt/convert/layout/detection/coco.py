"""Lay out a COCO dataset by choosing among its JSON files."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.layout.detection.inventory import (
    DetectionLayout,
    Inventory,
    Names,
    folder_of,
    is_picture,
    names_annotations,
    sample_of,
)
from recordfmt.convert.layout.splits import assign_splits, split_order
from recordfmt.convert.layout.tree import EXCLUDED, Tree
from recordfmt.convert.source import BadInput, Part

# How COCO's own files start their names, with the most wanted first. Any other name counts as the first.
_TASKS = ("instances", "person_keypoints", "stuff", "captions", "panoptic", "image_info")
_END_BYTES = 1 << 19
_ONE_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{")
_JSON_LINES = re.compile(rb"\}\s*\n\{")
_PICTURE_LIST = re.compile(rb'"images"\s*:\s*\[\s*\{')
_OTHER_LIST = re.compile(rb'"(annotations|categories)"\s*:\s*\[')
_ANNOTATED = re.compile(rb'"(bbox|segmentation|caption)"\s*:')


@dataclass
class CocoLayout(DetectionLayout):
    """The layout of a COCO dataset, whose parts are JSON files.

    Attributes:
        file_names: The path of each JSON file within the dataset's folder.
        excluded: The pictures that `--exclude` names.
        finds_splits: Whether the pictures' folders may give splits, where the name of a JSON file gives none.
        has_surroundings: Whether the user has named no pictures, so that they were looked for near the JSON.
    """

    file_names: dict[Path, Names] = field(default_factory=dict)
    excluded: set[Path] = field(default_factory=set)
    finds_splits: bool = True
    has_surroundings: bool = False


def recognises_coco(tree: Tree) -> bool:
    """Return whether the sources have a COCO file, and either pictures or nothing but JSON."""
    sample = sample_of(tree)
    files = [file for file in sample if file.suffix.lower() == ".json"]
    if len(files) < len(sample) and not any(map(is_picture, sample)):
        return False
    return any(_is_coco(file, must_annotate=not file.name.startswith(("image_info", "instances_"))) for file in files)


def find_coco_layout(tree: Tree) -> CocoLayout:
    """Return the layout of a COCO dataset. If the user has named no pictures, they are looked for near the JSON."""
    named = [root for root in tree.roots if not root.is_dir() and not is_picture(root)]
    has_pictures = any(map(is_picture, sample_of(tree) or tree.sample))
    inventory = Inventory(tree, [] if has_pictures else dict.fromkeys(map(_dataset_folder, tree.roots)))
    inventory.require_pictures("; name their folder too, or convert the annotations alone with --key annotations")
    layout = CocoLayout([], finds_splits=not tree.options.splits, has_surroundings=not has_pictures)

    # The search near the JSON may spell a path otherwise than the user has.
    as_found = {os.path.abspath(file): file for file in inventory.names}
    within = named or [file for root in tree.roots for file in Tree([root], tree.options).files()]
    places = (os.path.abspath(file) for file in within if file in named or _is_coco(file))
    files = [as_found[place] for place in places if place in as_found]
    for file in files:
        if not tree.is_selected(file):
            layout.left_out.add(file, EXCLUDED)
    chosen = _of_one_task([file for file in files if tree.is_selected(file)], layout)
    if not chosen:
        raise BadInput(f"{tree}: no COCO file is there, which is JSON with the lists 'images' and 'annotations'")
    inventory.describe(layout, set(files), "COCO")
    layout.file_names = {file: inventory.names[file] for file in chosen}
    layout.excluded = set(filter(inventory.is_excluded, inventory.pictures))
    layout.parts = [Part(file) for file in chosen]
    assign_splits(tree, layout)
    layout.parts.sort(key=lambda part: (_task(part.path) == "image_info", split_order(part.split), part.split or ""))
    return layout


def _dataset_folder(root: Path) -> Path:
    """Return the folder that holds the pictures of a JSON file, or of a folder of such files."""
    folder = root if root.is_dir() else root.parent
    return folder_of(folder) if names_annotations(Path(os.path.abspath(folder)).name) else folder


def _is_coco(file: Path, must_annotate: bool = False) -> bool:
    """Return whether a file is COCO's JSON, judging by its two ends. One that only lists or classifies pictures is."""
    if file.suffix.lower() != ".json" or not file.is_file():
        return False
    with reading(file), file.open("rb") as content:
        head = content.read(_END_BYTES)
        size = content.seek(0, os.SEEK_END)
        content.seek(max(size - _END_BYTES, len(head)))
        ends = head + content.read()
    if not _ONE_OBJECT.match(head) or _JSON_LINES.search(head):
        return False
    lists_pictures = _PICTURE_LIST.search(ends) and (b'"file_name"' in ends or b'"coco_url"' in ends)
    may_list_them_midway = size > len(ends) and _OTHER_LIST.search(ends) and b'"image_id"' in ends
    annotates = b'"image_id"' in ends and _ANNOTATED.search(ends)
    return bool((lists_pictures or may_list_them_midway) and (annotates or not must_annotate))


def _task(file: Path) -> str:
    return next((task for task in _TASKS if file.name.startswith(f"{task}_")), _TASKS[0])


def _of_one_task(files: list[Path], layout: CocoLayout) -> list[Path]:
    """Return the files of the most wanted task, and those that only list pictures for which that task has no file."""
    best = min(map(_task, files), key=_TASKS.index, default=None)

    def subset(file: Path) -> Path:
        return file.with_name(file.name.removeprefix(f"{_task(file)}_"))

    covered = {subset(file) for file in files if _task(file) == best}
    chosen = []
    for file in files:
        if _task(file) == best or (_task(file) == "image_info" and subset(file) not in covered):
            chosen.append(file)
        else:
            which = f"COCO files for other tasks than {best}; to convert those instead, name them as the sources"
            layout.left_out.add(file, which, is_doubtful=subset(file) not in covered)
    return chosen
