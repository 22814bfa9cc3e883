"""Decode the audio files that libsndfile reads reliably, through soundfile.

MP3 is not among them: libsndfile guesses the length of one that does not state it, and stops there.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import soundfile

from recordfmt.recordings import ogg
from recordfmt.recordings.decoder import BLOCK_FRAMES, AudioDecoder, Samples
from recordfmt.recordings.source import Source, Undecodable

_UNKNOWN_LENGTH = (1 << 63) - 1
_OPUS_WARM_UP_SECONDS = 0.5


class _SoundFile(soundfile.SoundFile):  # type: ignore[misc]
    """A SoundFile that does not seek after each read, which in a compressed file is a search."""

    def seekable(self) -> bool:
        return False

    def can_seek(self) -> bool:
        """Return whether `seek` works, which it does not with some telephone codecs."""
        return bool(super().seekable())


class SndfileDecoder(AudioDecoder):
    """A file that libsndfile has opened."""

    def __init__(self, source: Source, file: _SoundFile) -> None:
        self._source, self._file, self._position = source, file, 0
        self.rate, self.channels = file.samplerate, file.channels

    def frames(self) -> int:
        return int(self._file.frames)

    def blocks(self, start: int, stop: int | None) -> Iterator[Samples]:
        stop = self.frames() if stop is None else min(stop, self.frames())
        if start < stop:
            self._seek_before(start)
            while self._position < start:
                self._next_block(start)
            while self._position < stop:
                yield self._next_block(stop)
            if self._file.format == "OGG":
                ogg.check_pages(self._source, self._source.sought, self._source.tell())

    def check_end(self) -> None:
        self.read(max(self.frames() - 1, 0), None)

    def close(self) -> None:
        self._file.close()

    def _seek_before(self, frame: int) -> None:
        """Go to a frame, or to an earlier one from which decoding will give that frame its right value."""
        if not self._file.can_seek():
            frame = 0
        elif frame and self._file.subtype == "OPUS":
            frame -= round(_OPUS_WARM_UP_SECONDS * self.rate)
        elif frame and self._file.subtype == "VORBIS":
            # A seek into the last page lands in the wrong place.
            pages = ogg.last_pages(self._source)
            frame = min(frame, self.frames() - (pages[-1].granule - pages[0].granule) - 1)
        if (frame := max(frame, 0)) != self._position:
            with self._decoding():
                self._position = self._file.seek(frame)
            if self._position != frame:
                raise Undecodable(f"{self._file.format} audio that is damaged near frame {frame:,}")

    def _next_block(self, stop: int) -> Samples:
        block = np.empty((min(BLOCK_FRAMES, stop - self._position), self.channels), np.float32)
        with self._decoding():
            found = self._file.buffer_read_into(block, "float32")
        self._position += found
        if found < len(block):
            raise Undecodable(f"audio that ends after {self._position:,} of its {self.frames():,} frames")
        return block

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        try:
            yield
        except soundfile.LibsndfileError as error:
            raise Undecodable(f"{self._file.format} audio that is damaged or cut short ({error})") from None


def open_sndfile(source: Source) -> SndfileDecoder | None:
    """Return a decoder, or None if libsndfile cannot read all of the file, or does not know its length."""
    source.seek(0)
    try:
        file = _SoundFile(source, "r")
    except soundfile.LibsndfileError:
        return None
    # Of several Ogg streams in one file, it would read only the first.
    is_chained = file.format == "OGG" and {page.serial for page in ogg.last_pages(source)} != {ogg.first_serial(source)}
    if file.frames in (0, _UNKNOWN_LENGTH) or file.subtype.startswith("MPEG") or is_chained:
        file.close()
        return None
    return SndfileDecoder(source, file)
