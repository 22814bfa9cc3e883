"""The transform behind `rf.open(video=...)`."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordfmt.arguments import choice, flag, integer
from recordfmt.errors import ArgumentError
from recordfmt.media.recordings import PLACEMENTS, RecordingTransform, span_start
from recordfmt.recordings import File
from recordfmt.recordings.video import open_video
from recordfmt.schema import Field

_LONGEST_SIDE = 16_000  # FFmpeg refuses a frame of about 2^28 pixels


@dataclass(frozen=True)
class Frames(RecordingTransform):
    """Decodes video files to uint8 [frames, height, width, 3].

    Attributes:
        frames: How many frames to give, or None for all. They are evenly spaced, unless `stride` or `clip` is given.
        stride: The step from one frame's number to the next one's.
        clip: Where those frames lie: at the "start", which is the default, in the "center", or at "random".
        pad: Whether a video that is too short has frames repeated to make up the number, which is the default.
        size: The (height, width) to resize to, one number for both, or None for each file's own.
        fit: "stretch", the default, or "crop", which keeps a frame's proportions and gives its middle.
    """

    frames: int | None = None
    stride: int | None = None
    clip: str | None = None
    pad: bool | None = None
    size: tuple[int, int] | None = None
    fit: str = "stretch"

    def __post_init__(self) -> None:
        checked: dict[str, object] = {"size": checked_size(self.size, self.fit)}
        if self.stride is not None:
            checked["stride"] = integer("stride", self.stride, 1)
        if self.clip is not None:
            choice("clip", self.clip, PLACEMENTS)
        if self.frames is not None:
            checked["frames"] = integer("frames", self.frames, 1)
            checked["pad"] = self.pad is None or flag("pad", self.pad)
        elif self.clip is not None or self.pad is not None:
            raise ArgumentError("clip and pad need frames, the number of frames to give")
        vars(self).update(checked)

    @property
    def draws(self) -> int:
        return 1 if self.clip == "random" else 0

    @property
    def seeks(self) -> bool:
        return True  # even for all frames, as a lazy file knows how many there are

    def result_field(self, stored: Field) -> Field:
        count = self.frames if self.frames and self.pad else -1
        return Field(stored.name, "uint8", (count, *(self.size or (-1, -1)), 3), stored.nullable)

    def decode(self, file: File, uniform: float) -> NDArray[np.uint8]:
        with open_video(file) as decoder:
            return decoder.read(self._numbers(decoder.frames(), uniform), self.size, self.fit == "crop")

    def _numbers(self, total: int, uniform: float) -> Sequence[int]:
        """Return the numbers of the frames to give of a video that has `total`."""
        stride = self.stride or 1
        if self.frames is None:
            return range(0, total, stride)
        if self.stride is None and self.clip is None:
            count = self.frames if self.pad else min(self.frames, total)
            return [(2 * part + 1) * total // (2 * count) for part in range(count)]  # the middles of equal parts
        start = span_start(self.clip, (self.frames - 1) * stride + 1, total, uniform)
        found = range(start, total, stride)[: self.frames]
        return [*found, *[found[-1]] * (self.frames - len(found))] if self.pad else found


def checked_size(size: Any, fit: object) -> tuple[int, int] | None:
    """Return the argument `size` as (height, width) or None, and check `fit`, which goes with it."""
    choice("fit", fit, ("stretch", "crop"))
    if size is None:
        if fit == "crop":
            raise ArgumentError("fit needs size, the height and width to fit the frames to")
        return None
    sides = [integer("size", side, 1) for side in (size if isinstance(size, list | tuple) else (size, size))]
    if len(sides) != 2 or max(sides) > _LONGEST_SIDE:
        raise ArgumentError(
            f"size must be one number or (height, width), each at most {_LONGEST_SIDE:,}, not {reprlib.repr(size)}"
        )
    return sides[0], sides[1]
