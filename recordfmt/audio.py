"""Decode a span of an audio file, such as the value of an `audio` field. This needs the extra `audio`."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.arguments import flag
from recordfmt.media.audio import checked_rate
from recordfmt.media.recordings import checked_seconds, users_file
from recordfmt.recordings import File, extents_of
from recordfmt.recordings.audio import open_audio, read_span

__all__ = ["Info", "info", "read"]


class Info(NamedTuple):
    """The length and the form of an audio file.

    Attributes:
        frames: The number of samples in each channel.
        rate: Frames per second.
        channels: The number of channels.
        seconds: The duration.
    """

    frames: int
    rate: int
    channels: int
    seconds: float


def info(file: File) -> Info:
    """Return an audio file's length, rate and channels. For a lazy value, nothing is read.

    Args:
        file: A file's bytes, or a seekable binary file such as a lazy value.

    Raises:
        CorruptError: It is no audio file, or was cut short.
    """
    with users_file(file) as checked:
        _, frames, rate, channels = extents_of("audio", checked)
    return Info(frames, rate, channels, frames / rate)


def read(
    file: File, start: float = 0, seconds: float | None = None, *, rate: int | None = None, mono: bool = False
) -> tuple[NDArray[np.float32], int]:
    """Return a span of an audio file as (waveform, rate). It seeks to the span, and decodes little else.

    The waveform is float32 [samples, channels], with full scale at 1. It is shorter, or empty, if the file ends sooner.

    Args:
        file: A file's bytes, or a seekable binary file such as a lazy value. Its position is not kept.
        start: Where the span begins, in seconds. It is rounded to the nearest sample, as `seconds` is.
        seconds: The span's length. By default it goes to the end.
        rate: The rate to resample to. By default it is the file's own.
        mono: Whether to average the channels, and give the shape [samples].

    Raises:
        CorruptError: The file cannot be decoded, or was cut short.
    """
    start, rate, mono = checked_seconds("start", start), checked_rate(rate), flag("mono", mono)
    seconds = None if seconds is None else checked_seconds("seconds", seconds)
    with users_file(file) as checked, open_audio(checked) as decoder:
        rate = rate or decoder.rate
        first = round(start * rate)
        return read_span(decoder, first, None if seconds is None else first + round(seconds * rate), rate, mono), rate
