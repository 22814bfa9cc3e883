"""Turn decoded video frames into RGB arrays, the way up that a player shows them."""

from typing import NamedTuple, TypeAlias

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

Pixels: TypeAlias = NDArray[np.uint8]


class Orientation(NamedTuple):
    """How to show a frame: swap its axes or not, and then step through its rows and its columns by 1 or -1."""

    transposes: bool = False
    row_step: int = 1
    column_step: int = 1

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Orientation":
        """Return the quarter turn or mirroring that is nearest to a frame's display matrix."""
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is None:
            return cls()
        a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()  # (x, y) is shown at (ax + cy, bx + dy)
        transposes = abs(b) > abs(a)
        down, across = (b, c) if transposes else (d, a)
        return cls(transposes, -1 if down < 0 else 1, -1 if across < 0 else 1)

    def turn(self, height: int, width: int) -> tuple[int, int]:
        """Return the size at which a stored frame is shown, or the reverse."""
        return (width, height) if self.transposes else (height, width)


class Painter:
    """Converts the frames of one video to RGB of one size.

    Args:
        orientation: How the frames are to be shown.
        own_size: Their height and width as shown.
        size: The height and width wanted, or None for their own.
        crops: Whether to keep their proportions and cut off the sides, and not to stretch them.
    """

    def __init__(
        self, orientation: Orientation, own_size: tuple[int, int], size: tuple[int, int] | None, crops: bool
    ) -> None:
        self.size = height, width = size or own_size
        if crops:
            scale = max(height / own_size[0], width / own_size[1])
            height, width = max(round(own_size[0] * scale), height), max(round(own_size[1] * scale), width)
        self._top, self._left = (height - self.size[0]) // 2, (width - self.size[1]) // 2
        self._orientation, self._scaled_size = orientation, orientation.turn(height, width)
        self._reformatter = VideoReformatter()

    def paint(self, frame: av.VideoFrame) -> Pixels:
        """Return a frame as [height, width, 3]. It may be a view that lasts only until the next call."""
        height, width = self._scaled_size
        rgb = self._reformatter.reformat(frame, width, height, "rgb24", interpolation="BILINEAR", threads=1)
        pixels = np.asarray(rgb.to_ndarray(), np.uint8)
        if self._orientation.transposes:
            pixels = pixels.transpose(1, 0, 2)
        pixels = pixels[:: self._orientation.row_step, :: self._orientation.column_step]
        return pixels[self._top : self._top + self.size[0], self._left : self._left + self.size[1]]
