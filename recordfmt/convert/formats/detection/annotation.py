"""What an annotation file says about one picture, in the same form for every format."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from recordfmt.convert.source import BadInput

Size = tuple[int, int]  # width and height
Colour = tuple[int, ...]  # red, green and blue


class RunLengths(NamedTuple):
    """A mask in COCO's run-length encoding: the lengths of alternate runs of 0 and 1, down each column in turn."""

    size: Size
    counts: Sequence[int] | str


class MaskFiles(NamedTuple):
    """The PNG files of Pascal VOC that number each pixel of a picture.

    Attributes:
        classes: The file that numbers them by class.
        objects: The file that numbers them by object.
        class_colours: The number of each colour, if the dataset has other colours than VOC's own.
    """

    classes: Path | None = None
    objects: Path | None = None
    class_colours: Mapping[Colour, int] | None = None


@dataclass
class Instance:
    """One object in a picture.

    Attributes:
        category: What identifies its class within the source, which turns it into a label.
        box: Its left, top, right and bottom, or None if they are to be taken from its outline.
        polygons: The parts of its outline, each as x, y, x, y and so on.
        run_lengths: Its mask, if that is not given as polygons.
        keypoints: The x, y and visibility of each keypoint in turn.
        values: Its values for other fields, such as `iscrowd`, by the field's name.
    """

    category: Hashable
    box: Sequence[float] | None = None
    polygons: Sequence[Sequence[float]] = ()
    run_lengths: RunLengths | None = None
    keypoints: Sequence[float] = ()
    values: dict[str, Any] = field(default_factory=dict)

    @property
    def has_outline(self) -> bool:
        return bool(self.polygons or self.run_lengths)


@dataclass
class Annotation:
    """One picture and its objects.

    Attributes:
        picture: The picture's file.
        name: That file's path within the dataset's folder.
        instances: The objects, in the order of the annotation file.
        size: The picture's size according to the annotation file, if that gives one.
        is_normalised: Whether coordinates are fractions of the picture's width and height, rather than pixels.
        mask_files: The picture's masks, if they are files of their own.
        values: Its values for other fields, such as `image_id`, by the field's name.
    """

    picture: Path
    name: str
    instances: list[Instance]
    size: Size | None = None
    is_normalised: bool = False
    mask_files: MaskFiles = field(default_factory=MaskFiles)
    values: dict[str, Any] = field(default_factory=dict)


def numbers(values: object, what: str) -> list[float]:
    """Return a list of numbers, or of their texts, as floats. `what` names it in the `BadInput` for anything else."""
    if isinstance(values, list):
        try:
            floats = list(map(float, values))
        except (TypeError, ValueError, OverflowError):
            pass
        else:
            if all(map(math.isfinite, floats)):
                return floats
    raise BadInput(f"{what} should be finite numbers, not {values!r:.80}")


def stated_size(width: object, height: object) -> Size | None:
    """Return the size that an annotation file gives. Tools that did not know it write 0 or nothing."""
    size = numbers([width or 0, height or 0], "the width and height")
    return (round(size[0]), round(size[1])) if min(size) > 0 else None
