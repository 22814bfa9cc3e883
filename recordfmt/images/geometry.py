"""Boxes within an image, and the eight ways in which EXIF can say to turn one."""

import math
from typing import Any, NamedTuple

from numpy.typing import NDArray


class Box(NamedTuple):
    """A rectangle, in pixels from an image's top left corner. The first pixel reaches from 0 to 1."""

    left: float
    top: float
    right: float
    bottom: float

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    def reduced(self, times: int) -> "Box":
        """Return the same part of the image, once that is so many times smaller."""
        return Box(self.left / times, self.top / times, self.right / times, self.bottom / times)

    def moved(self, right: float, down: float) -> "Box":
        """Return the box at another place."""
        return Box(self.left + right, self.top + down, self.right + right, self.bottom + down)

    def pixels(self, margin: float, width: int, height: int) -> tuple[int, int, int, int]:
        """Return the edges of the pixels, in an image of this size, that the box touches once it has a margin."""
        return (
            max(math.floor(self.left - margin), 0),
            max(math.floor(self.top - margin), 0),
            min(math.ceil(self.right + margin), width),
            min(math.ceil(self.bottom + margin), height),
        )


class Crop(NamedTuple):
    """The part of an upright image that a transform has chosen, and whether to swap its left and right."""

    box: Box
    is_flipped: bool = False


class Orientation(NamedTuple):
    """How stored pixels become upright: the axes are swapped, and then each is reversed, if these say so."""

    swaps: bool = False
    reverses_rows: bool = False
    reverses_columns: bool = False

    def size(self, width: int, height: int) -> tuple[int, int]:
        """Return the upright width and height for the stored ones, or the reverse."""
        return (height, width) if self.swaps else (width, height)

    def stored_box(self, box: Box, width: int, height: int) -> Box:
        """Return where a box of the upright image, which has this size, lies in the stored one."""
        left, top, right, bottom = box
        if self.reverses_columns:
            left, right = width - right, width - left
        if self.reverses_rows:
            top, bottom = height - bottom, height - top
        return Box(top, left, bottom, right) if self.swaps else Box(left, top, right, bottom)

    def upright(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Return a view of stored pixels that is upright."""
        pixels = pixels.swapaxes(0, 1) if self.swaps else pixels
        return pixels[:: -1 if self.reverses_rows else 1, :: -1 if self.reverses_columns else 1]

    def stored(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Return a view of upright pixels that lies as the stored ones do."""
        pixels = pixels[:: -1 if self.reverses_rows else 1, :: -1 if self.reverses_columns else 1]
        return pixels.swapaxes(0, 1) if self.swaps else pixels


AS_STORED = Orientation()
# By the value of the EXIF tag. Any other value leaves an image as it is stored.
ORIENTATIONS = {
    2: Orientation(reverses_columns=True),
    3: Orientation(reverses_rows=True, reverses_columns=True),
    4: Orientation(reverses_rows=True),
    5: Orientation(swaps=True),
    6: Orientation(swaps=True, reverses_columns=True),
    7: Orientation(swaps=True, reverses_rows=True, reverses_columns=True),
    8: Orientation(swaps=True, reverses_rows=True),
}
