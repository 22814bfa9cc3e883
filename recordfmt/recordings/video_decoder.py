"""Find a video's frames by their numbers, by seeking wherever that is sure to give the right ones."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from typing import cast

import av
import numpy as np

from recordfmt.recordings import timeline
from recordfmt.recordings.ffmpeg import decoding, open_stream
from recordfmt.recordings.pixels import Orientation, Painter, Pixels
from recordfmt.recordings.source import Source, Undecodable
from recordfmt.recordings.timeline import Keyframe, Timeline


class VideoDecoder:
    """The first video stream of a container. Unless it `trusts_table`, it reads all packets to number the frames."""

    def __init__(self, source: Source, trusts_table: bool) -> None:
        self._source = source
        self._known_frames = source.extents[3] if source.extents else None
        self._open()
        self._stored_size = self._stream.codec_context.height, self._stream.codec_context.width
        self._timeline = timeline.from_table(self._container, self._stream) if trusts_table else None
        if self._timeline is not None and self._known_frames not in (None, len(self._timeline.times)):
            self._timeline = None
        self._has_scanned = self._timeline is not None

    def close(self) -> None:
        """Free FFmpeg's state. The file stays open."""
        self._container.close()

    def frames(self) -> int:
        """Return the number of frames."""
        return self._known_frames or len(self.timeline().times)

    def timeline(self) -> Timeline:
        """Return when each frame is shown. That may take reading the file, or even decoding it."""
        if (found := self._timeline_without_decoding()) is None:
            frames = self.decode_all()
            found = self._timeline = timeline.from_frames(self._stream, frames)
        return found

    def size(self) -> tuple[int, int]:
        """Return the height and width of the frames as they are shown. It decodes the first."""
        _, frame = next(self._find([0]))
        return self._size_of(frame)

    def read(self, numbers: Sequence[int], size: tuple[int, int] | None, crops: bool) -> Pixels:
        """Return one or more frames as [frames, height, width, 3]. `size` and `crops` are as for `Painter`."""
        places: dict[int, list[int]] = {}
        for place, number in enumerate(numbers):
            places.setdefault(number, []).append(place)
        found = self._find(sorted(places))
        first = next(found)
        painter = Painter(Orientation.of(first[1]), self._size_of(first[1]), size, crops)
        pixels = np.empty((len(numbers), *painter.size, 3), np.uint8)
        with decoding("video"):
            for number, frame in itertools.chain([first], found):
                pixels[places[number]] = painter.paint(frame)
        return pixels

    def decode_all(self) -> Iterator[av.VideoFrame]:
        """Return the frames, decoded from the start."""
        self._rewind()
        return map(_intact, self._decode())

    def _size_of(self, frame: av.VideoFrame) -> tuple[int, int]:
        """Return the size at which to show all frames. Where it changes within a file, it is that at the start."""
        height, width = self._stored_size if all(self._stored_size) else (frame.height, frame.width)
        return Orientation.of(frame).turn(height, width)

    def _open(self) -> None:
        self._container, stream = open_stream(self._source, "video")
        self._stream, self._is_at_start = cast(av.VideoStream, stream), True

    def _rewind(self) -> None:
        """Get ready to read from the start. The file is opened again, since not every container can seek there."""
        if not self._is_at_start:
            self.close()
            self._open()
        self._is_at_start = False

    def _timeline_without_decoding(self) -> Timeline | None:
        if not self._has_scanned:
            self._rewind()
            with decoding("video"):
                self._timeline = timeline.from_packets(self._container, self._stream, self._known_frames)
            self._has_scanned = True
        return self._timeline

    def _decode(self, from_keyframe: int | None = None) -> Iterator[av.VideoFrame]:
        """Yield frames from where the container is, or from the first keyframe that is shown at a time or later."""
        has_keyframe = False
        with decoding("video"):
            for packet in self._container.demux(self._stream):
                if not has_keyframe and packet.size:
                    is_in_time = from_keyframe is None or (packet.pts is not None and packet.pts >= from_keyframe)
                    has_keyframe = packet.is_keyframe and is_in_time
                    if not has_keyframe and from_keyframe is not None:
                        continue
                if packet.is_corrupt:
                    raise Undecodable("video that is damaged or cut short")
                try:
                    if packet.size or packet.dts is None:  # an empty packet would end the stream, as the last one does
                        yield from packet.decode()
                except av.InvalidDataError:
                    if has_keyframe:  # a piece of a longer stream may begin with packets that need earlier ones
                        raise

    def _find(self, numbers: Sequence[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield the frames with some rising numbers. Those that seeking does not find are counted from the start."""
        done = 0
        for found in self._find_by_seeking(numbers):
            yield found
            done += 1
        if done < len(numbers):
            for number, frame in enumerate(self.decode_all()):
                if number == numbers[done]:
                    yield number, frame
                    if (done := done + 1) == len(numbers):
                        return
            raise Undecodable(f"a video that ends before its frame {numbers[done]:,}")

    def _find_by_seeking(self, numbers: Sequence[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield the frames with some rising numbers, until one is not where the timeline has it."""
        known = self._timeline_without_decoding()
        if known is None or not known.keyframes:
            return
        run: Iterator[tuple[int, av.VideoFrame]] = iter(())
        reached: int | None = None
        for number in numbers:
            time = known.times[number]
            latest = bisect.bisect_right(known.keyframes, time, key=lambda keyframe: keyframe.shown) - 1
            frame = None
            if reached is not None and known.keyframes[latest].shown <= known.times[reached + 1]:
                frame = _advance(run, number)
            # A keyframe of an open GOP can be shown after the frame, which then needs the keyframe before it.
            for keyframe in reversed(known.keyframes[max(latest - 1, 0) : latest + 1]):
                if frame is None:
                    run = self._run_from(keyframe, known)
                    frame = _advance(run, number)
            if frame is None:
                return
            reached = number
            yield number, frame

    def _run_from(self, keyframe: Keyframe, known: Timeline) -> Iterator[tuple[int, av.VideoFrame]]:
        """Yield the frames from a keyframe on with their numbers, for as long as they follow the timeline."""
        if keyframe == known.keyframes[0]:
            self._rewind()
            frames = self._decode()
        else:
            self._is_at_start = False
            try:
                self._container.seek(keyframe.sought, stream=self._stream)
            except av.FFmpegError:
                return
            frames = self._decode(keyframe.shown)
        number = None
        for frame in frames:
            if frame.pts is None or (number is None and not frame.key_frame and keyframe != known.keyframes[0]):
                return
            number = bisect.bisect_left(known.times, frame.pts) if number is None else number + 1
            if number >= len(known.times) or frame.pts != known.times[number] or frame.is_corrupt:
                return
            yield number, frame


def _advance(run: Iterator[tuple[int, av.VideoFrame]], wanted: int) -> av.VideoFrame | None:
    """Return the frame with a number from a run of frames, or None if the run does not have it."""
    for number, frame in run:
        if number >= wanted:
            return frame if number == wanted else None
    return None


def _intact(frame: av.VideoFrame) -> av.VideoFrame:
    """Return a frame, unless the decoder has had to make up part of it."""
    if frame.is_corrupt:
        raise Undecodable("video that is damaged or cut short")
    return frame
