"""Decode chosen frames of a video file, such as the value of a `video` field. This needs the extra `video`."""

import reprlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.arguments import integer
from recordfmt.errors import ArgumentError, ArgumentTypeError
from recordfmt.media.recordings import checked_seconds, users_file
from recordfmt.media.video import checked_size
from recordfmt.recordings import File, extents_of
from recordfmt.recordings.video import open_video

if TYPE_CHECKING:
    from recordfmt.recordings.timeline import Timeline

__all__ = ["Info", "info", "read"]


class Info(NamedTuple):
    """The length and the size of a video.

    Attributes:
        frames: The number of frames.
        height: Their height as they are shown, so after any rotation.
        width: Their width, likewise.
        seconds: The time from the start of the first frame to the end of the last.
    """

    frames: int
    height: int
    width: int
    seconds: float


def info(file: File) -> Info:
    """Return a video's length and size. For a lazy value, nothing is read.

    Args:
        file: A file's bytes, or a seekable binary file such as a lazy value.

    Raises:
        CorruptError: It is no video file, or was cut short.
    """
    with users_file(file) as checked:
        _, height, width, frames, microseconds = extents_of("video", checked)
    return Info(frames, height, width, microseconds / 1e6)


def read(
    file: File,
    frames: Iterable[int] | None = None,
    *,
    times: Iterable[float] | None = None,
    size: int | tuple[int, int] | None = None,
    fit: str = "stretch",
) -> NDArray[np.uint8]:
    """Return frames of a video as RGB, in uint8 [frames, height, width, 3]. It seeks to them where it can.

    Args:
        file: A file's bytes, or a seekable binary file such as a lazy value. Its position is not kept.
        frames: The frames' numbers, in any order. Negative ones count from the end. By default, all frames are given.
        times: In place of `frames`, the seconds from the first frame's start. Each gives the frame that is shown then.
        size: The (height, width) to resize to, or one number for both.
        fit: "stretch", or "crop" to keep a frame's proportions and give its middle.

    Raises:
        ArgumentError: The video has no such frame, or is over at such a time.
        CorruptError: The file cannot be decoded, or was cut short.
    """
    if frames is not None and times is not None:
        raise ArgumentError("pass frames or times, not both")
    for name, chosen in {"frames": frames, "times": times}.items():
        if not isinstance(chosen, Iterable | None):
            raise ArgumentTypeError(f"{name} must be a list, such as [{reprlib.repr(chosen)}]")
    sides = checked_size(size, fit)
    with users_file(file) as checked, open_video(checked) as decoder:
        if times is not None:
            timeline = decoder.timeline()
            numbers = [_frame_at(timeline, checked_seconds("each time", time)) for time in times]
        else:
            total = decoder.frames()
            numbers = [_frame_number(number, total) for number in (range(total) if frames is None else frames)]
        if not numbers:
            return np.empty((0, *(sides or decoder.size()), 3), np.uint8)
        return decoder.read(numbers, sides, fit == "crop")


def _frame_number(given: object, total: int) -> int:
    number = integer("each frame's number", given)
    if not -total <= number < total:
        raise ArgumentError(f"there is no frame {number:,} in a video of {total:,} frames")
    return number % total


def _frame_at(timeline: "Timeline", seconds: float) -> int:
    if seconds > timeline.seconds + 1e-6:
        raise ArgumentError(f"there is no frame at {seconds:g} seconds in a video of {float(timeline.seconds):g}")
    return timeline.frame_at(seconds)
