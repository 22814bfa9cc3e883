"""Read the PNG files in Pascal VOC's folders SegmentationClass and SegmentationObject."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from recordfmt.convert.common.binary_files import reading
from recordfmt.convert.formats.detection.annotation import Colour
from recordfmt.convert.formats.detection.frame import Frame
from recordfmt.convert.source import BadInput
from recordfmt.schema.images import Undecodable, decode
from recordfmt.schema.numbers import Array

VOID = 255  # the number of the pixels along outlines, which belong to nothing
_WAY_ON = "--drop masks converts the rest"


def voc_colour(number: int) -> Colour:
    """Return a number's colour in VOC's palette, which deals its bits out to red, green and blue from the top down."""
    return tuple(sum((number >> 3 * turn + channel & 1) << 7 - turn for turn in range(3)) for channel in range(3))


_VOC_NUMBERS = {voc_colour(number): number for number in range(256)}


def read_numbers(file: Path, frame: Frame, colours: Mapping[Colour, int] | None = None) -> Array:
    """Return the number of each pixel of a mask: its grey or its place in the palette, or else that of its colour."""
    try:
        with reading(file):
            image = decode(file.read_bytes(), "pil")
    except Undecodable as error:
        raise BadInput(f"{file} is {error}") from None
    frame.check_size(image.size, str(file))
    if image.mode in ("P", "L"):
        return np.asarray(image)
    if image.mode == "1":
        return np.asarray(image.convert("L").point([0] + [1] * 255))
    if image.mode not in ("RGB", "RGBA"):
        raise BadInput(f"{file} should be a mask with a palette, or in 8-bit grey or RGB, and is in mode {image.mode}")
    packed, positions = np.unique(np.asarray(image)[..., :3] @ [1 << 16, 1 << 8, 1], return_inverse=True)
    numbers = []
    for colour in (tuple(int(value).to_bytes(3)) for value in packed):
        if colour not in (colours or _VOC_NUMBERS):
            raise BadInput(
                f"{file} has the colour {colour}, which stands for nothing; a labelmap.txt gives the colours"
            )
        numbers.append((colours or _VOC_NUMBERS)[colour])
    return np.array(numbers, np.uint8)[positions].reshape(image.height, image.width)


def split_objects(file: Path, boxes: Array, frame: Frame) -> Iterator[Array]:
    """Yield a mask for each box. The file numbers the objects from 1, in the order of the XML."""
    numbers = read_numbers(file, frame)
    if (highest := numbers.max(initial=0, where=numbers != VOID)) > len(boxes):
        raise BadInput(f"{file} has {highest} objects, and the XML only {len(boxes)}; {_WAY_ON}")
    for number, box in enumerate(boxes, 1):
        mask = (numbers == number) & (number != VOID)
        left, top, right, bottom = np.maximum(np.add(box, [-1, -1, 1, 1]), 0).astype(int)
        if 2 * mask[top:bottom, left:right].sum() < mask.sum():
            raise BadInput(f"object {number} of {file} lies outside box {number} of the XML; {_WAY_ON}")
        yield mask
