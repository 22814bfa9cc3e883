"""Read YOLO datasets, whose label files have a line for each object, in fractions of the picture's size."""

from collections.abc import Hashable, Iterator
from functools import partial
from pathlib import Path

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.common.notes import Tally
from recordfmt.convert.formats.detection.annotation import Annotation, Instance, numbers
from recordfmt.convert.formats.detection.class_lists import agreed_names, read_names_files
from recordfmt.convert.formats.detection.source import DetectionSource, Entry
from recordfmt.convert.layout.decision import Layout
from recordfmt.convert.layout.detection.yolo import YoloLayout, find_yolo_layout, recognises_yolo
from recordfmt.convert.layout.tree import Tree
from recordfmt.convert.source import BadInput, Part, SourceOptions

_SLACK = 0.01  # by which a coordinate may pass 0 or 1, as in Ultralytics
_MAX_LABEL = 1 << 31


class YoloSource(DetectionSource):
    """A YOLO dataset of boxes, polygons, oriented boxes or poses."""

    name = "yolo"
    description = "YOLO"

    @classmethod
    def recognises(cls, tree: Tree) -> bool:
        return recognises_yolo(tree)

    @classmethod
    def find_layout(cls, tree: Tree) -> Layout:
        return find_yolo_layout(tree)

    def __init__(self, layout: Layout, options: SourceOptions) -> None:
        assert isinstance(layout, YoloLayout)
        self.parts, self.notes, self.warnings = layout.parts, [], []
        self._layout = layout
        descriptions = layout.descriptions
        names = agreed_names({one.path: one.names for one in descriptions} | read_names_files(layout.names_files))
        self._class_count = len(names) or _MAX_LABEL
        if len(shapes := {one.keypoint_shape for one in descriptions}) > 1:
            raise BadInput(
                f"{', '.join(str(one.path) for one in descriptions)} differ in kpt_shape; convert them apart"
            )
        self._keypoint_shape = next(iter(shapes), None)
        if names:
            self.classes = {"labels": names}
        else:
            self.notes.append("no data.yaml, obj.names or classes.txt names the classes; --classes can")

        survey = self.survey()
        self._note_backgrounds()
        own_fields = {}
        if 0 < survey.quadrilaterals == survey.objects.total():
            own_fields["corners"] = "float32[-1,4,2]"
            self.notes.append(
                "every object has four points, as oriented boxes do: 'corners' holds them, and 'boxes' the upright "
                "boxes around them"
            )
        labels: dict[Hashable, int] = {label: label for label in survey.categories if isinstance(label, int)}
        details = {"keypoints": descriptions[0].keypoint_details} if descriptions else {}
        self.define_rows(survey, options, labels, own_fields, details)

    def entries(self, part: Part) -> Iterator[Entry]:
        yield str(self._layout.label_files.get(part.path, part.path)), partial(self._annotation, part.path)

    def _note_backgrounds(self) -> None:
        files = self._layout.label_files
        pictures = [part.path for part in self.parts]
        missing = Tally(
            "pictures with no label file are kept with no boxes", (one for one in pictures if one not in files)
        )
        empty = Tally("pictures with an empty label file are kept with no boxes")
        for picture in pictures:
            if picture in files and files[picture].is_file() and not files[picture].stat().st_size:
                empty.add(picture)
        self.notes += empty.notes()
        (self.warnings if 2 * missing.count > len(pictures) else self.notes).extend(missing.notes())

    def _annotation(self, picture: Path) -> Annotation:
        instances = []
        if file := self._layout.label_files.get(picture):
            for number, line in enumerate(_read_text(file).splitlines(), 1):
                try:
                    if words := line.split():
                        instances.append(self._instance(words))
                except BadInput as error:
                    raise BadInput(f"line {number}: {error}") from None
        return Annotation(picture, "/".join(self._layout.names[picture]), instances, is_normalised=True)

    def _instance(self, words: list[str]) -> Instance:
        """Return the object on one line, whose form the count of its numbers tells."""
        label, *values = numbers(words, "a label and its coordinates")
        if not (label.is_integer() and label >= 0):
            raise BadInput(f"the label is {words[0]}, and should be a whole number from 0")
        if label >= self._class_count:
            raise BadInput(f"the label is {words[0]}, but the {self._class_count:,} classes count from 0")
        instance = Instance(int(label))
        if not self._keypoint_shape and len(values) >= 6 and len(values) % 2 == 0:
            instance.polygons = [_fractions(values, "; if these are keypoints, data.yaml needs kpt_shape")]
            return instance
        count, width = self._keypoint_shape or (0, 0)
        length = 4 + count * width
        if len(values) not in (4, length, length + 1):
            wanted = f"{length + 1} by kpt_shape" if count else "5 for a box, or an odd count for a polygon"
            advice = "" if count or len(values) < 6 else "; poses need kpt_shape, and polygons can have no confidence"
            raise BadInput(f"there are {len(words)} numbers, and there should be {wanted}{advice}")
        x, y, box_width, box_height = _fractions(values[:4])
        if min(box_width, box_height) < 0:
            raise BadInput("the box has a negative width or height")
        instance.box = (x - box_width / 2, y - box_height / 2, x + box_width / 2, y + box_height / 2)
        if count and len(values) > 4:
            points = [values[start : start + width] for start in range(4, length, width)]
            instance.keypoints = [value for point in points for value in _keypoint(point)]
        if len(values) == length + 1:
            if not 0 <= values[-1] <= 1:
                raise BadInput(f"the last number, {words[-1]}, should be a confidence from 0 to 1")
            instance.values["scores"] = values[-1]
        return instance


def _read_text(file: Path) -> str:
    try:
        with reading(file):
            return file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput("this is not UTF-8 text") from None


def _fractions(values: list[float], advice: str = "") -> list[float]:
    """Return coordinates as they are, or raise `BadInput` if they are not normalised."""
    for value in (min(values), max(values)):
        if not -_SLACK <= value <= 1 + _SLACK:
            raise BadInput(f"{value:g} is not normalised: YOLO's coordinates are fractions from 0 to 1{advice}")
    return values


def _keypoint(point: list[float]) -> list[float]:
    """Return a keypoint's x, y and visibility. If none is given it is 1, unless a negative place marks it as absent."""
    x, y, *given = point
    visibility = given[0] if given else float(min(x, y) >= 0)
    return [*_fractions([x, y]), visibility] if visibility else [0, 0, 0]
