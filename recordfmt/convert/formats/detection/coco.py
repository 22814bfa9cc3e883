"""Read COCO datasets."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.formats.detection.annotation import Annotation, stated_size
from recordfmt.convert.formats.detection.coco_categories import Categories
from recordfmt.convert.formats.detection.coco_file import CocoFile, ListedPicture
from recordfmt.convert.formats.detection.coco_objects import id_text, is_caption, read_instance
from recordfmt.convert.formats.detection.source import DetectionSource, Entry
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.detection.coco import CocoLayout, find_coco_layout, recognises_coco
from recordfmt.convert.layout.detection.coco_pictures import Match, match_pictures
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, Part, SourceOptions


class _Row(NamedTuple):
    """A row that is yet to be read: an entry of `images` with its file, or with the reason why it is bad."""

    listed: ListedPicture
    picture: Path | None
    problem: str = ""


class CocoSource(DetectionSource):
    """A COCO dataset of boxes, masks, keypoints or captions."""

    name = "coco"
    description = "COCO"

    @classmethod
    def recognises(cls, tree: Tree) -> bool:
        return recognises_coco(tree)

    @classmethod
    def find_layout(cls, tree: Tree) -> Layout:
        return find_coco_layout(tree)

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        assert isinstance(layout, CocoLayout)
        self.notes, self.warnings = [], []
        self._names = layout.names
        files = {part.path: CocoFile(part.path) for part in layout.parts}
        listed = {path: [picture.file_name for picture in file.pictures] for path, file in files.items()}
        self._rows = {part: _rows(files[part.path], own) for part, own in match_pictures(layout, listed).items()}
        self.parts = list(self._rows)
        self._files = {part.path: files[part.path] for part in self.parts}
        for path, part in {part.path: part for part in self.parts}.items():
            self._rows[part] += _rows_without_entry(files[path])
        self._categories = Categories(list(self._files.values()))
        self._has_text_ids = any(type(one.id) is not int for file in self._files.values() for one in file.pictures)
        if self._categories.names:
            self.classes = {"labels": self._categories.names}

        survey = self.survey()
        own_fields = {"image_id": "string" if self._has_text_ids else "int64"}
        if "captions" in survey.value_names:
            own_fields["captions"] = "string[-1]"
        self.define_rows(
            survey, options, {label: label for label in range(len(self._categories.names))}, own_fields, {}
        )
        self.metadata = {**self.metadata, "coco": self._originals(layout)}
        if self._categories.ids:
            self.metadata["category_ids"] = self._categories.ids
        self.notes += [f"read {short_list([str(path) for path in self._files])}", *self._categories.notes]
        if unread := sorted({key for file in self._files.values() for key in file.unread_keys}):
            self.notes.append(f"left out these keys of the JSON: {', '.join(unread)}")

    def entries(self, part: Part) -> Iterator[Entry]:
        file, rows = self._files[part.path], self._rows[part]
        for row, annotations in zip(rows, file.annotations_of(row.listed.id for row in rows), strict=True):
            yield f"{part.path}, image {row.listed.id}", partial(self._annotation, file, row, annotations)

    def _annotation(self, file: CocoFile, row: _Row, entries: list[dict[str, Any]]) -> Annotation:
        if row.picture is None:
            raise BadInput(row.problem)
        instances = []
        for entry in entries:
            try:
                if not is_caption(entry):
                    instances.append(read_instance(entry, self._categories.labels[file.path]))
            except BadInput as error:
                raise BadInput(f"annotation {entry.get('id', len(instances) + 1)}: {error}") from None
        values = {
            "image_id": id_text(row.listed.id) if self._has_text_ids else row.listed.id,
            "captions": [entry["caption"] for entry in entries if is_caption(entry)],
        }
        size = stated_size(row.listed.width, row.listed.height)
        return Annotation(row.picture, "/".join(self._names[row.picture]), instances, size, values=values)

    def _originals(self, layout: CocoLayout) -> dict[str, Any]:
        """Return what each file says of itself and of its categories, by the file's path within the dataset."""
        return {
            "/".join(layout.file_names[path]): {**file.credits, "categories": file.categories}
            for path, file in self._files.items()
        }


def _rows(file: CocoFile, matches: Sequence[Match]) -> list[_Row]:
    """Return the rows for some entries of a file's `images`."""
    id_counts = Counter(id_text(listed.id) for listed in file.pictures)
    rows = []
    for position, picture, problem in matches:
        listed = file.pictures[position]
        if id_counts[id_text(listed.id)] > 1:
            picture, problem = None, f"{listed.file_name} shares its id with another, so its annotations are in doubt"
        rows.append(_Row(listed, picture, problem))
    return rows


def _rows_without_entry(file: CocoFile) -> list[_Row]:
    """Return a bad row for each `image_id` that annotations have and `images` does not."""
    ids = {id_text(listed.id) for listed in file.pictures}
    problem = "annotations have this image_id, but 'images' does not"
    return [_Row(ListedPicture(key, "", 0, 0), None, problem) for key in file.annotated_ids if key not in ids]
