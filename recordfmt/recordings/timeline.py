"""Number a video's frames. A frame's number is how many come before it in a decode from the start.

Containers often state no count or a wrong one, and a frame rate says little where it varies. So the numbers come from
an MP4 file's table or from the packets, where those are sure to match the frames, and otherwise from decoding.
"""

import bisect
import itertools
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple, cast

import av
from av.container import InputContainer

from recordfmt.recordings.source import Undecodable

# Codecs in which each packet of progressive video gives one frame. VP8 and MPEG-4 have packets that give none.
_FRAME_PER_PACKET = {"h264", "hevc", "vp9", "av1", "mjpeg", "prores", "ffv1", "rawvideo", "png", "huffyuv", "dnxhd"}
_PROGRESSIVE = (0, 1)  # FFmpeg's field orders "unknown" and "progressive"
_WITHOUT_DISPLAY_TIMES = ("avi", "asf", "mpeg", "mxf")  # FFmpeg guesses those of reordered frames
_DEFAULT_RATE = 25
_LONGEST_ROUNDING = Fraction(1, 2000)


class Keyframe(NamedTuple):
    """A frame at which decoding can start: when it is shown, and the timestamp by which to seek to it."""

    shown: int
    sought: int


class Timeline(NamedTuple):
    """When each frame is shown.

    Attributes:
        times: The timestamp of each frame, in rising order.
        end: When the last frame ends.
        tick: The seconds in one unit of these.
        keyframes: In rising order. There are none if timestamps cannot be relied on to find a frame.
    """

    times: Sequence[int]
    end: int
    tick: Fraction
    keyframes: Sequence[Keyframe]

    @property
    def seconds(self) -> Fraction:
        """The time from the start of the first frame to the end of the last."""
        return (self.end - self.times[0]) * self.tick

    def frame_at(self, seconds: float) -> int:
        """Return the number of the frame that is shown some seconds after the first begins."""
        # Timestamps are rounded, in Matroska to milliseconds, so frame 2 of 30 a second begins just after 2 / 30.
        leeway = min(self.tick / 2, _LONGEST_ROUNDING)
        return bisect.bisect_right(self.times, self.times[0] + (Fraction(seconds) + leeway) / self.tick) - 1


def from_table(container: InputContainer, stream: av.VideoStream) -> Timeline | None:
    """Return the timeline of an MP4 file with a constant frame rate without reading its packets, or else None."""
    entries, first = stream.index_entries, stream.start_time
    is_mp4 = "mp4" in container.format.name
    if not is_mp4 or first is None or not 2 <= len(entries) == stream.frames or not _has_frame_per_packet(stream):
        return None
    origin = entries[0].timestamp
    step = entries[1].timestamp - origin
    if step <= 0 or (stream.codec_context.has_b_frames and first == origin) or not entries[0].is_keyframe:
        return None
    keyframes = []
    for number, entry in enumerate(entries):
        if entry.is_discard or entry.timestamp != origin + number * step:
            return None
        if entry.is_keyframe:  # the table is in decoding order, so in an open GOP this is shown a few frames later
            keyframes.append(Keyframe(first + number * step, first + number * step))
    end = first + len(entries) * step
    if stream.duration != end - first:
        return None
    return Timeline(range(first, end, step), end, cast(Fraction, stream.time_base), keyframes)


def from_packets(container: InputContainer, stream: av.VideoStream, frames: int | None) -> Timeline | None:
    """Return the timeline that a file's packets give, or None if they may not match its frames.

    Args:
        container: The file, at its start. All of it is read.
        stream: Its video.
        frames: How many frames it is known to have, or None.
    """
    is_reordered = stream.codec_context.has_b_frames
    if is_reordered and container.format.name in _WITHOUT_DISPLAY_TIMES:
        return None
    if frames is None and not _has_frame_per_packet(stream):
        return None
    times: list[int] = []
    keyframes: list[Keyframe] = []
    durations: list[int] = []
    for packet in container.demux(stream):
        if not packet.size:
            continue
        if packet.pts is None or packet.is_corrupt or not (keyframes or packet.is_keyframe):
            return None
        if packet.is_keyframe:
            keyframes.append(Keyframe(packet.pts, _seek_timestamp(container, packet.pts, packet.dts)))
        if not packet.is_discard:  # as are those that an edit list cuts off
            times.append(packet.pts)
            durations.append(packet.duration or 0)
    ordered = sorted(times)
    if not times or frames not in (None, len(times)) or ordered[0] < keyframes[0].shown:
        return None
    if not _is_rising(ordered) or not _is_rising([keyframe.shown for keyframe in keyframes]):
        return None
    if is_reordered and ordered == times:  # these may be the times of decoding, and not of display
        keyframes = []
    return _timeline(stream, ordered, durations[times.index(ordered[-1])], keyframes)


def from_frames(stream: av.VideoStream, frames: Iterable[av.VideoFrame]) -> Timeline:
    """Return the timeline of all of a file's decoded frames. If their timestamps are no use, they are evenly spaced."""
    stamps = [(frame.pts, frame.duration) for frame in frames]
    if not stamps:
        raise Undecodable("a video with no frames")
    times = [time for time, _ in stamps if time is not None]
    if len(times) == len(stamps) and _is_rising(times):
        return _timeline(stream, times, stamps[-1][1], [])
    return Timeline(range(len(stamps)), len(stamps), _frame_seconds(stream), [])


def _timeline(stream: av.VideoStream, times: list[int], last_duration: int, keyframes: list[Keyframe]) -> Timeline:
    tick = cast(Fraction, stream.time_base)
    if last_duration <= 0:
        last_duration = times[-1] - times[-2] if len(times) > 1 else max(round(_frame_seconds(stream) / tick), 1)
    return Timeline(times, times[-1] + last_duration, tick, keyframes)


def _seek_timestamp(container: InputContainer, shown: int, decoded: int | None) -> int:
    """Return what to seek to for a keyframe. MP4 and Matroska go by the time of display, and others of decoding."""
    by_display = container.format.name.startswith(("mov", "matroska"))
    return shown if by_display or decoded is None else decoded


def _frame_seconds(stream: av.VideoStream) -> Fraction:
    return 1 / Fraction(stream.guessed_rate or stream.average_rate or _DEFAULT_RATE)


def _has_frame_per_packet(stream: av.VideoStream) -> bool:
    codec = stream.codec_context
    return codec.codec.canonical_name in _FRAME_PER_PACKET and codec.field_order in _PROGRESSIVE


def _is_rising(times: Sequence[int]) -> bool:
    return all(earlier < later for earlier, later in itertools.pairwise(times))
