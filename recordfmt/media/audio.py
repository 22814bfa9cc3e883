"""The transform behind `rf.open(audio=...)`."""

from dataclasses import dataclass

import numpy as np

from recordfmt.arguments import choice, flag, integer
from recordfmt.errors import ArgumentError
from recordfmt.media.recordings import PLACEMENTS, RecordingTransform, checked_seconds, span_start
from recordfmt.recordings import File
from recordfmt.recordings.audio import open_audio, read_span, resampled_frames
from recordfmt.recordings.decoder import HIGHEST_RATE, Samples
from recordfmt.schema import Field


@dataclass(frozen=True)
class Waveform(RecordingTransform):
    """Decodes audio files to float32 [samples, channels].

    Attributes:
        rate: The rate to resample to, or None for each file's own.
        mono: Whether to average the channels, and give [samples].
        seconds: The length to cut each file to, or None for all of it.
        crop: Where that span lies: at the "start", which is the default, in the "center", or at "random".
        pad: Whether a shorter file is padded with zeros to that length, which is the default.
    """

    rate: int | None = None
    mono: bool = False
    seconds: float | None = None
    crop: str | None = None
    pad: bool | None = None

    def __post_init__(self) -> None:
        checked: dict[str, object] = {"rate": checked_rate(self.rate), "mono": flag("mono", self.mono)}
        if self.seconds is not None:
            checked["seconds"] = seconds = checked_seconds("seconds", self.seconds)
            if round(seconds * (self.rate or HIGHEST_RATE)) < 1:
                raise ArgumentError(f"seconds must be long enough for one sample, not {seconds}")
            checked["crop"] = "start" if self.crop is None else self.crop
            choice("crop", checked["crop"], PLACEMENTS)
            checked["pad"] = self.pad is None or flag("pad", self.pad)
        elif self.crop is not None or self.pad is not None:
            raise ArgumentError("crop and pad need seconds, the length to cut or pad to")
        vars(self).update(checked)

    @property
    def draws(self) -> int:
        return 1 if self.crop == "random" else 0

    @property
    def seeks(self) -> bool:
        return self.seconds is not None

    def result_field(self, stored: Field) -> Field:
        length = round(self.seconds * self.rate) if self.seconds and self.rate and self.pad else -1
        return Field(stored.name, "float32", (length,) if self.mono else (length, -1), stored.nullable)

    def decode(self, file: File, uniform: float) -> Samples:
        with open_audio(file) as decoder:
            rate = self.rate or decoder.rate
            if self.seconds is None:
                return read_span(decoder, 0, None, rate, self.mono)
            length = round(self.seconds * rate)
            start = span_start(self.crop, length, resampled_frames(decoder.frames(), decoder.rate, rate), uniform)
            samples = read_span(decoder, start, start + length, rate, self.mono)
        if self.pad and len(samples) < length:
            return np.concatenate([samples, np.zeros((length - len(samples), *samples.shape[1:]), np.float32)])
        return samples


def checked_rate(rate: object) -> int | None:
    """Return the argument `rate` as an int or None."""
    if rate is None:
        return None
    if (number := integer("rate", rate, 1)) > HIGHEST_RATE:
        raise ArgumentError(f"rate must be at most {HIGHEST_RATE:,}, not {number:,}")
    return number
