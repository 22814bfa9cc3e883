"""Turn the categories of COCO files, whose ids have gaps and may differ from file to file, into labels from 0."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from recordfmt.convert.formats.detection.coco_file import CocoFile
from recordfmt.convert.formats.detection.coco_objects import id_text
from recordfmt.convert.source import BadInput

# A category's name, and how many of its file have that name before it. Roboflow often gives its first two the same.
_Key = tuple[str, int]


class Categories:
    """The classes of some COCO files, which are matched by name and ordered by id.

    Attributes:
        names: The name of each label.
        labels: For each file, the label of each category, by the text of its id.
        ids: The category's id for each label, or None if the files do not agree on them.
        notes: Sentences for the user.
    """

    def __init__(self, files: Sequence[CocoFile]) -> None:
        keys = {file.path: _keys_by_id(file) for file in files}
        pairs = dict.fromkeys(pair for own in keys.values() for pair in own.items())
        ids_agree = len(pairs) == len({text for text, _ in pairs}) == len({key for _, key in pairs})
        ordered = sorted(pairs, key=lambda pair: _id_order(pair[0])) if ids_agree else pairs
        label_of = {key: label for label, key in enumerate(dict.fromkeys(key for _, key in ordered))}
        self.names = [name for name, _ in label_of]
        self.labels: dict[Path, dict[str, int]] = {
            path: {text: label_of[key] for text, key in own.items()} for path, own in keys.items()
        }
        own_ids = {id_text(category["id"]): category["id"] for file in files for category in file.categories}
        self.ids = [own_ids[text] for text, _ in ordered] if ids_agree else None
        self.notes = []
        if not ids_agree:
            self.notes.append("the files give their categories different ids, so they were matched by name")
        elif self.ids != list(range(len(self.names))):
            self.notes.append("labels count from 0 into the class names; metadata['category_ids'] has COCO's own ids")


def _id_order(text: str) -> tuple[float, str]:
    return int(text) if text.removeprefix("-").isdecimal() else math.inf, text


def _keys_by_id(file: CocoFile) -> dict[str, _Key]:
    keys: dict[str, _Key] = {}
    counts: Counter[str] = Counter()
    for category in sorted(file.categories, key=lambda category: _id_order(id_text(category.get("id")))):
        if category.get("id") is None:
            raise BadInput(f"{file.path}: each of 'categories' needs an id, and one is {category!r:.120}")
        text = id_text(category["id"])
        name = text if category.get("name") is None else str(category["name"])
        if text not in keys:
            keys[text] = name, counts[name]
            counts[name] += 1
        elif keys[text][0] != name:
            raise BadInput(f"{file.path}: the categories {keys[text][0]!r} and {name!r} have the same id, {text}")
    return keys
