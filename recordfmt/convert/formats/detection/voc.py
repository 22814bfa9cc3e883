"""Read Pascal VOC datasets."""

import re
from collections.abc import Hashable, Iterator
from functools import partial
from pathlib import Path

from recordfmt.convert.common.notes import short_list
from recordfmt.convert.formats.detection.annotation import Annotation, Colour, MaskFiles
from recordfmt.convert.formats.detection.class_lists import agreed_names, read_names_files
from recordfmt.convert.formats.detection.source import DetectionSource, Entry
from recordfmt.convert.formats.detection.voc_masks import VOID, voc_colour
from recordfmt.convert.formats.detection.voc_xml import Description, read_xml
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.detection.voc import VocLayout, find_voc_layout, recognises_voc
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, Part, SourceOptions

# The classes of the challenge itself, in the order in which its masks number them from 1.
_VOC_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow", "diningtable", "dog"),
    *("horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train", "tvmonitor"),
)
_CHALLENGE_FOLDER = re.compile("VOC20[01][0-9]")
_BACKGROUND = re.compile("_*(background|bg|unlabell?ed)_*", re.IGNORECASE)
_COLOUR = re.compile(r"([0-9]+), *([0-9]+), *([0-9]+)")


class VocSource(DetectionSource):
    """A Pascal VOC dataset of boxes, and of masks by class and by object."""

    name = "voc"
    description = "Pascal VOC"
    takes_encoding = True

    @classmethod
    def recognises(cls, tree: Tree) -> bool:
        return recognises_voc(tree)

    @classmethod
    def find_layout(cls, tree: Tree) -> Layout:
        return find_voc_layout(tree)

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        assert isinstance(layout, VocLayout)
        self.parts, self.notes, self.warnings = layout.parts, [], []
        self._layout, self._encoding = layout, options.text.encoding
        self._unread_elements: set[str] = set()
        listed, self._colours = _read_class_list(layout.names_files)
        survey = self.survey()

        seen = sorted(map(str, survey.categories))
        if not listed and set(seen) <= set(_VOC_CLASSES) and _is_challenge(self.parts[0].path):
            listed = ["background", *_VOC_CLASSES]
        names = [name for name in listed if name in seen or not _BACKGROUND.fullmatch(name)]
        if unlisted := [name for name in seen if name not in listed]:
            if listed:
                self.notes.append(
                    f"classes that {layout.names_files[0]} lacks come after its own: {short_list(unlisted)}"
                )
            names += unlisted
        self.classes = {"labels": names}
        labels: dict[Hashable, int] = {name: label for label, name in enumerate(names)}
        details = {"class_mask": {"ignore": VOID, **({"classes": listed} if listed else {})}}
        self.define_rows(survey, options, labels, self._own_fields(), details)
        self._note_what_is_left()
        if survey.mask_files and not survey.objects.total():
            self.warnings.append("left out SegmentationObject, since no XML file gives its objects boxes and classes")

    def entries(self, part: Part) -> Iterator[Entry]:
        yield str(self._layout.xml_files.get(part.path, part.path)), partial(self._annotation, part.path)

    def _annotation(self, picture: Path) -> Annotation:
        layout = self._layout
        if picture not in layout.names:
            raise BadInput("no picture has this file's name, or the name in its <filename>")
        file = layout.xml_files.get(picture)
        description = read_xml(file, self._encoding) if file else Description([], None, set())
        self._unread_elements |= description.unread_elements
        return Annotation(
            picture,
            "/".join(layout.names[picture]),
            description.instances,
            description.size,
            mask_files=MaskFiles(layout.class_masks.get(picture), layout.object_masks.get(picture), self._colours),
            values={"segmentation_split": layout.segmentation_splits.get(picture)},
        )

    def _own_fields(self) -> dict[str, str]:
        """Return the types of the fields that come from other files than the XML, which some pictures may lack."""
        layout = self._layout
        pictures = [part.path for part in self.parts if part.path in layout.names]
        fields = {}
        for name, spelling, values in (
            ("class_mask", "image", layout.class_masks),
            ("segmentation_split", "string", layout.segmentation_splits),
        ):
            if count := sum(picture in values for picture in pictures):
                fields[name] = spelling if count == len(pictures) else f"{spelling}?"
        return fields

    def _note_what_is_left(self) -> None:
        if self._unread_elements:
            self.notes.append(f"left out these elements of the XML files: {', '.join(sorted(self._unread_elements))}")
        if "boxes" in self.schema:
            self.notes.append(
                "boxes have the XML's own numbers; Pascal VOC itself counts pixels from 1, and for its files, xmin and "
                "ymin less 1 are the exact edges"
            )


def _is_challenge(picture: Path) -> bool:
    return any(map(_CHALLENGE_FOLDER.fullmatch, picture.absolute().parts[-3:]))


def _read_class_list(files: list[Path]) -> tuple[list[str], dict[Colour, int] | None]:
    """Return the classes in the order in which masks number them, and the number of each colour if those are given.

    A labelmap.txt, as CVAT writes it, has lines of name:colour:parts:actions. Any other list has a name on each line.
    """
    lists, colours = {}, {}
    for file, lines in read_names_files(files).items():
        is_map = file.name.lower() == "labelmap.txt"
        rows = [line.split(":") if is_map else [line] for line in lines if not line.startswith(("#", "__ignore__"))]
        # The background is 0 in a mask, unless a plain list has it elsewhere. CVAT sorts it among the other names.
        background = next((row for row in rows if _BACKGROUND.fullmatch(row[0])), None)
        if is_map or background is None:
            rows = [background or ["background"], *(row for row in rows if row is not background)]
        lists[file] = [row[0] for row in rows]
        for number, row in enumerate(rows[:VOID]):
            if len(row) > 1 and (colour := _COLOUR.fullmatch(row[1])):
                colours[tuple(map(int, colour.groups()))] = number
    return agreed_names(lists), {voc_colour(0): 0, voc_colour(VOID): VOID} | colours if colours else None
