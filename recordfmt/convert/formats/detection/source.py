"""The part of a reader that COCO, YOLO and Pascal VOC share: the fields, their metadata, and the items."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from functools import partial
from typing import Any

from recordfmt.convert.formats.detection.annotation import Annotation
from recordfmt.convert.formats.detection.rows import OBJECT_FIELDS, RowForm, load_row
from recordfmt.convert.formats.detection.survey import Survey
from recordfmt.convert.source import BadInput, FolderSource, Item, Part, SourceOptions

# A row's place for messages, and a function that returns its annotation, or raises `BadInput` if the row is bad.
Entry = tuple[str, Callable[[], Annotation]]

# For each field that lies on the picture: the key of the metadata that describes it, how, and the fields it goes with.
_GEOMETRY = {
    "boxes": ("boxes", {"format": "xyxy", "units": "pixels"}, ("image", "labels")),
    "corners": ("boxes", {"format": "corners", "units": "pixels"}, ("image", "labels")),
    "masks": ("masks", {"kind": "instances"}, ("image", "labels", "boxes")),
    "class_mask": ("masks", {"kind": "classes"}, ("image",)),
    "keypoints": ("keypoints", {"format": "xyv", "units": "pixels"}, ("image", "labels", "boxes")),
}
_INDEXED = ("file", "image_id", "labels", "segmentation_split")


class DetectionSource(FolderSource):
    """Pictures with boxes, labels and masks.

    A subclass implements `entries`. Its constructor sets `parts`, calls `survey`, and then `define_rows`.
    """

    notes: list[str]
    warnings: list[str]

    @abstractmethod
    def entries(self, part: Part) -> Iterator[Entry]:
        """Yield an entry for each row of a part."""

    def survey(self) -> Survey:
        """Read every annotation, count the rows, and note what looks wrong."""
        survey, total = Survey(), 0
        for part in self.parts:
            for _, read_annotation in self.entries(part):
                total += 1
                try:
                    survey.add(read_annotation(), part.split)
                except BadInput:  # `read` reports it
                    continue
        self.total = total
        self.notes += survey.notes()
        self.warnings += survey.warnings()
        return survey

    def define_rows(
        self,
        survey: Survey,
        options: SourceOptions,
        labels: Mapping[Hashable, int],
        own_fields: Mapping[str, str],
        details: Mapping[str, Mapping[str, Any]],
    ) -> None:
        """Set the schema and the metadata.

        Args:
            survey: What the annotations hold.
            options: The user's options. A field that they give a type is there even if no annotation has it, so that
                one split can be appended to another.
            labels: The label of each category.
            own_fields: The types of the fields that only this format has, or has in another type.
            details: What the metadata says besides of a field of masks or keypoints, by that field.
        """
        schema = {"image": "image", "boxes": "float32[-1,4]", "labels": "int64[-1]", "file": "string"}
        objects = survey.objects.total()
        if objects and survey.mask_files:
            schema["masks"] = "image[-1]?" if survey.lacks_mask_files else "image[-1]"
        elif survey.outlines or "masks" in options.types:
            schema["masks"] = "image[-1]"
        if survey.keypoints:
            schema["keypoints"] = f"float32[-1,{survey.keypoints},3]"
        present = survey.value_names | options.types.keys()
        schema |= {name: spelling for name, (spelling, _) in OBJECT_FIELDS.items() if name in present}
        schema.update(own_fields)
        if not objects and "boxes" not in options.types:
            if "captions" in schema or "class_mask" in schema:
                del schema["boxes"], schema["labels"]
                self.classes = {}
            else:
                self.warnings.append("no picture has a box")
        self.dropped = [name for name in options.drop if name in schema]
        self.schema = options.override({name: own for name, own in schema.items() if name not in self.dropped})
        draws_masks = "masks" in self.schema and bool(survey.outlines or self.schema["masks"] == "image[-1]")
        if draws_masks and not survey.mask_files and survey.outlines < objects:
            self.notes.append(
                f"objects that have a box but no outline get an empty mask ({objects - survey.outlines:,})"
            )
        self.index = [name for name in _INDEXED if name in self.schema]
        self.metadata = _geometry(self.schema, details)
        self.is_cpu_bound = "masks" in self.schema or "class_mask" in self.schema
        self._labels = labels
        self._form = RowForm(list(self.schema), survey.keypoints, draws_masks)

    def read(self, part: Part) -> Iterator[Item]:
        for place, read_annotation in self.entries(part):
            try:
                annotation = read_annotation()
            except BadInput as error:
                yield Item.bad(place, str(error))
                continue
            labels = [self._labels[instance.category] for instance in annotation.instances]
            yield Item(place, partial(load_row, annotation, labels, self._form), {"image": [annotation.picture]})


def _geometry(fields: Collection[str], details: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Return the metadata that says, for each field of boxes, masks or keypoints, how it lies on which picture."""
    metadata: dict[str, Any] = {}
    for name, (key, description, links) in _GEOMETRY.items():
        if name in fields:
            metadata.setdefault(key, {})[name] = {
                **description,
                **{link: link for link in links if link in fields},
                **details.get(name, {}),
            }
    return metadata
