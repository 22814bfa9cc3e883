"""Decode MP3, AAC and the other audio that is left to FFmpeg.

A frame's number is how many come before it in a decode from the start. Timestamps are used only where they count the
same thing: many containers round them, or leave gaps.
"""

import itertools
from collections.abc import Iterator
from fractions import Fraction
from typing import cast

import av
import numpy as np

from recordfmt.recordings.decoder import AudioDecoder, Samples, to_float32
from recordfmt.recordings.ffmpeg import decoding, open_stream
from recordfmt.recordings.source import Source, Undecodable

# A packet needs those before it. At the lowest bit rates, an MP3 packet's data can begin some 30 packets earlier.
_WARM_UP_FRAMES = 40 * 1152


class FfmpegDecoder(AudioDecoder):
    """The first audio stream of a container."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._frames = source.extents[1] if source.extents else None
        self._open()
        # A header can have the wrong rate and channels, as that of HE-AAC does.
        first = self._first
        self.rate, self.channels = first.sample_rate, first.layout.nb_channels

    def frames(self) -> int:
        if self._frames is None:
            self._frames = sum(frame.samples for _, frame in self._numbered_from(0))
        return self._frames

    def blocks(self, start: int, stop: int | None) -> Iterator[Samples]:
        end = 0
        for position, frame in self._numbered_from(start):
            end = position + frame.samples
            if end > start:
                yield self._samples(frame)[max(start - position, 0) : None if stop is None else stop - position]
            if stop is not None and end >= stop:
                return
        if self._frames is not None and end < self._frames:
            raise Undecodable(f"audio that ends after {end:,} of its {self._frames:,} frames")

    def close(self) -> None:
        self._container.close()

    def _open(self) -> None:
        """Open the file, and decode its first packet."""
        self._container, stream = open_stream(self._source, "audio")
        self._stream = cast(av.AudioStream, stream)
        self._rest, self._is_at_start = self._decode(), True
        try:
            if (first := next(self._rest, None)) is None:
                raise Undecodable("an audio file with no samples")
        except BaseException:
            self.close()
            raise
        self._first = first

    def _decode(self) -> Iterator[av.AudioFrame]:
        """Yield what the packets decode to, from where the container is."""
        is_mp3 = self._container.format.name == "mp3"
        with decoding("audio"):
            packets = self._container.demux(self._stream)
            for packet in packets:
                if packet.is_corrupt and self._container.format.name not in ("mp3", "flac", "wav"):
                    raise Undecodable("audio that is damaged or cut short")
                try:
                    yield from packet.decode()
                except av.InvalidDataError:
                    # An MP3 file may end in a tag or in padding, which FFmpeg takes for a packet.
                    if not is_mp3 or any(later.size for later in packets):
                        raise

    def _numbered_from(self, start: int) -> Iterator[tuple[int, av.AudioFrame]]:
        """Yield blocks of decoded frames, each with the number of its first, from `start` or from before it."""
        position, frames = self._seek(start) or self._rewind()
        self._is_at_start = False
        for frame in frames:
            if (frame.sample_rate, frame.layout.nb_channels) != (self.rate, self.channels):
                raise Undecodable(f"audio whose rate or channels change after {position:,} frames")
            yield position, frame
            position += frame.samples

    def _rewind(self) -> tuple[int, Iterator[av.AudioFrame]]:
        """Return 0 and all frames. The file is opened again, since a seek would not drop the encoder's delay."""
        if not self._is_at_start:
            self.close()
            self._open()
        return 0, itertools.chain([self._first], self._rest)

    def _seek(self, start: int) -> tuple[int, Iterator[av.AudioFrame]] | None:
        """Return the frames from well before `start`, and the number of the first, or None if that is not known."""
        origin, is_mp4 = self._first.pts, "mp4" in self._container.format.name
        if start < 2 * _WARM_UP_FRAMES or origin is None or not (is_mp4 or self._container.format.name == "mp3"):
            return None
        frames_per_tick = cast(Fraction, self._stream.time_base) * self.rate
        target = origin + int((start - _WARM_UP_FRAMES) / frames_per_tick)
        if not is_mp4 and self._source.extents is None and not self._is_in_step_until(target):
            return None
        self._is_at_start = False
        try:
            self._container.seek(target, stream=self._stream)
        except av.FFmpegError:
            return None
        frames = self._decode()
        if (frame := next(frames, None)) is None or frame.pts is None:
            return None
        position = (frame.pts - origin) * frames_per_tick
        if position.denominator != 1 or not 0 < position <= start - _WARM_UP_FRAMES:
            return None
        if is_mp4:  # FFmpeg makes up an MP3 file's timestamps by counting, but these are stored
            entries = self._stream.index_entries
            counted = entries.search_timestamp(frame.pts, any_frame=True) * frame.samples
            if counted != (frame.pts - entries[0].timestamp) * frames_per_tick:
                return None
        return int(position), itertools.chain([frame], frames)

    def _is_in_step_until(self, timestamp: int) -> bool:
        """Return whether an MP3 file's packets all begin with a sync byte, so that counting them has missed none."""
        self._rewind()
        self._is_at_start = False
        with decoding("audio"):
            for packet in self._container.demux(self._stream):
                if packet.pts is None or packet.pts >= timestamp:
                    break
                if memoryview(packet)[0] != 0xFF:
                    return False
        return True

    def _samples(self, frame: av.AudioFrame) -> Samples:
        array: np.ndarray = frame.to_ndarray()
        return to_float32(array.T if frame.format.is_planar else array.reshape(-1, self.channels))
