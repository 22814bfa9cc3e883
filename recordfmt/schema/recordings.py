"""Turn what a user gives for an `audio` or `video` field into a file and its extents."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from recordfmt import limits, recordings
from recordfmt.recordings.source import File, SeekableFile, Source
from recordfmt.schema.numbers import as_array, is_array
from recordfmt.schema.refusal import Refusal, describe

EXTENT_NAMES = {
    "audio": ("size", "frames", "rate", "channels"),
    "video": ("size", "height", "width", "frames", "microseconds"),
}
_SAMPLE_TYPES = ("int16", "int32", "float32", "float64")
_MOST_CHANNELS = 256


def pack(type_name: str, value: object) -> tuple[bytes, tuple[int, ...]]:
    """Return the file and the extents for a value of the type "audio" or "video", or raise `Refusal`."""
    if not isinstance(value, bytes):
        with opened(type_name, value) as file:
            source = Source(file)
            data = source.read_at(0, source.size)
        return data, extents(type_name, data, os.fsdecode(value) if isinstance(value, str | os.PathLike) else None)
    return value, extents(type_name, value)


def file_of(type_name: str, value: object) -> bytes | None:
    """Return the file that a writer would store for a path, a file object or a waveform. Bytes and None stay."""
    return value if value is None or isinstance(value, bytes) else pack(type_name, value)[0]


def extents(type_name: str, file: File, path: str | None = None) -> tuple[int, ...]:
    """Return the extents of a file's bytes or of a seekable file, or raise `Refusal`, which names any `path`."""
    try:
        found = recordings.probe(type_name, file)
        if max(found) > limits.VALUE_BYTES:
            raise recordings.Undecodable(f"{type_name} that is too long to store")
    except recordings.Undecodable as error:
        origin = "" if path is None else f" in {path!r}"
        raise Refusal(f"{Source(file).size:,} bytes{origin} that are {error}") from None
    return found


@contextmanager
def opened(type_name: str, value: Any) -> Iterator[SeekableFile]:
    """Give a value as a seekable file, all of which is to be stored, or raise `Refusal`. A user's file stays open."""
    if isinstance(value, str | os.PathLike):
        try:
            file = open(value, "rb")  # noqa: SIM115
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise Refusal(f"the path {os.fsdecode(value)[:300]!r}, which cannot be opened ({reason})") from None
        with file:
            yield file if file.seekable() else io.BytesIO(file.read())
    elif isinstance(value, bytes | bytearray | memoryview):
        yield io.BytesIO(value)
    elif hasattr(value, "read"):
        if getattr(value, "closed", False) or not isinstance(value.read(0), bytes):
            raise Refusal("a file that is closed or in text mode; open it with 'rb'")
        yield value if hasattr(value, "seekable") and value.seekable() else io.BytesIO(value.read())
    elif type_name == "audio" and _is_waveform_pair(value):
        yield io.BytesIO(_encode_waveform(*value))
    else:
        pair = ", or a pair (waveform, rate)" if type_name == "audio" else ""
        raise Refusal(f"{describe(value)}; pass a file's bytes, a path or a file object{pair}")


def is_recording_value(type_name: str, value: object) -> bool:
    """Return whether a value has a form that `opened` takes. Its content is not looked at."""
    is_file = isinstance(value, bytes | bytearray | memoryview | str | os.PathLike) or hasattr(value, "read")
    return is_file or (type_name == "audio" and _is_waveform_pair(value))


def _is_waveform_pair(value: Any) -> bool:
    """Return whether a value has the form (waveform, rate)."""
    return isinstance(value, tuple | list) and len(value) == 2 and is_array(value[0]) and bool(np.ndim(value[0]))


def _encode_waveform(waveform: object, rate: Any) -> bytes:
    """Return a WAV file that holds exactly these samples."""
    from recordfmt.recordings.decoder import HIGHEST_RATE
    from recordfmt.recordings.wav import encode_wav

    samples = as_array(waveform)
    if isinstance(rate, bool) or not isinstance(rate, int | np.integer) or not 1 <= rate <= HIGHEST_RATE:
        raise Refusal(f"a waveform whose rate is {describe(rate)}; pass an integer from 1 to {HIGHEST_RATE:,}")
    if samples.dtype.name in ("float16", "bfloat16"):
        samples = samples.astype(np.float32)
    if samples.dtype.name not in _SAMPLE_TYPES:
        raise Refusal(f"a waveform that is {describe(samples)}; its type must be one of {', '.join(_SAMPLE_TYPES)}")
    if samples.ndim > 2 or (samples.ndim == 2 and not 1 <= samples.shape[1] <= _MOST_CHANNELS):
        raise Refusal(
            f"a waveform that is {describe(samples)}; its shape must be [samples] or [samples, channels], with at most "
            f"{_MOST_CHANNELS} channels, so transpose one that has its channels first"
        )
    if not np.isfinite(samples).all():
        raise Refusal("a waveform with a NaN or an infinity")
    return encode_wav(samples if samples.ndim == 2 else samples[:, None], int(rate))
