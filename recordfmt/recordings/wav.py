"""Read and write WAV files of plain integers or floats, which need no library.

A span of one is a single read, where libsndfile makes dozens of calls back into Python. libsndfile also finds no
samples under some streaming headers, and stamps the time into a file of floats, so that no two writes are equal.
"""

import struct
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from recordfmt.recordings.decoder import BLOCK_FRAMES, AudioDecoder, Samples, to_float32
from recordfmt.recordings.source import Source

_INTEGERS, _FLOATS, _EXTENSIBLE = 1, 3, 0xFFFE
_EXTENSIBLE_GUID_END = bytes.fromhex("000000001000800000aa00389b71")
_FORMAT = struct.Struct("<HHIIHH")  # the encoding, channels, rate, bytes per second, bytes per frame, bits per sample
_DTYPES = {
    (_INTEGERS, 8): "u1",
    (_INTEGERS, 16): "<i2",
    (_INTEGERS, 24): "<i4",
    (_INTEGERS, 32): "<i4",
    (_FLOATS, 32): "<f4",
    (_FLOATS, 64): "<f8",
}
_HEADER_BYTES = 512  # enough for most files' chunks before the samples
_MOST_CHUNKS = 256
_LARGEST_SIZE = 0xFFFFFFFF


def is_placeholder(size: int) -> bool:
    """Return whether a size is what programs that write to a pipe put in a header: close to 2 GiB or to 4 GiB."""
    return min(abs(size - (1 << 31)), _LARGEST_SIZE - size) <= 1 << 13


class WavDecoder(AudioDecoder):
    """A WAV file whose samples lie from `start` to `end`, in the form that its `fmt` chunk describes.

    Attributes:
        end: That offset, which is beyond the end of a file that was cut short.
    """

    def __init__(self, source: Source, described: bytes, dtype: str, start: int, end: int) -> None:
        _, self.channels, self.rate, _, self._frame_bytes, self._bits = _FORMAT.unpack_from(described)
        self._source, self._dtype, self._start, self.end = source, dtype, start, end
        self._frames: int = (min(end, source.size) - start) // self._frame_bytes

    def frames(self) -> int:
        return self._frames

    def blocks(self, start: int, stop: int | None) -> Iterator[Samples]:
        stop = self._frames if stop is None else min(stop, self._frames)
        for first in range(start, stop, BLOCK_FRAMES):
            size = min(BLOCK_FRAMES, stop - first) * self._frame_bytes
            data = np.frombuffer(self._source.read_at(self._start + first * self._frame_bytes, size), np.uint8)
            if self._bits == 24:
                data = np.pad(data.reshape(-1, 3), ((0, 0), (1, 0)))
            yield to_float32(data.view(self._dtype).reshape(-1, self.channels))


def open_wav(source: Source) -> WavDecoder | None:
    """Return a decoder for a WAV file of plain integers or floats, or None for any other file."""
    header = source.read_at(0, _HEADER_BYTES)
    if header[:4] != b"RIFF" or header[8:12] != b"WAVE":
        return None

    def read_at(offset: int, size: int) -> bytes:
        return header[offset : offset + size] if offset + size <= len(header) else source.read_at(offset, size)

    start, described = 12, b""
    for _ in range(_MOST_CHUNKS):
        if len(chunk := read_at(start, 8)) < 8:
            break
        size, start = int.from_bytes(chunk[4:], "little"), start + 8
        if chunk[:4] == b"fmt ":
            described = read_at(start, min(size, 40))
        elif chunk[:4] == b"data" and (dtype := _dtype_of(described)):
            return WavDecoder(source, described, dtype, start, _end_of_samples(source, start, size))
        start += size + size % 2
    return None


def _end_of_samples(source: Source, start: int, size: int) -> int:
    """Return where the samples end. A file that was written to a pipe, or has over 4 GiB, does not state their size."""
    if size == 0 or is_placeholder(size) or source.size > _LARGEST_SIZE:
        after = source.read_at(start + size, 8)
        next_end = start + size + 8 + int.from_bytes(after[4:], "little")
        if not (after[:4].rstrip().isalnum() and next_end <= source.size):  # no other chunk follows
            return source.size
    return start + size


def _dtype_of(described: bytes) -> str | None:
    """Return the dtype for the samples that a `fmt` chunk describes, or None if they are not plain."""
    if len(described) < _FORMAT.size:
        return None
    encoding, channels, rate, _, frame_bytes, bits = _FORMAT.unpack_from(described)
    if encoding == _EXTENSIBLE and described[26:] == _EXTENSIBLE_GUID_END:
        encoding = int.from_bytes(described[24:26], "little")
    return _DTYPES.get((encoding, bits)) if channels and rate and 8 * frame_bytes == channels * bits else None


def encode_wav(samples: NDArray[np.generic], rate: int) -> bytes:
    """Return a WAV file of int16, int32, float32 or float64 [frames, channels]. From 4 GiB on it is an RF64 file."""
    frames, channels = samples.shape
    frame_bytes, size = channels * samples.itemsize, samples.nbytes
    encoding = _FLOATS if samples.dtype.kind == "f" else _INTEGERS
    described = _FORMAT.pack(encoding, channels, rate, rate * frame_bytes, frame_bytes, 8 * samples.itemsize)
    chunks = struct.pack("<4sI16s4sI", b"fmt ", _FORMAT.size, described, b"data", min(size, _LARGEST_SIZE))
    if (riff_size := 4 + len(chunks) + size) <= _LARGEST_SIZE:
        start = struct.pack("<4sI4s", b"RIFF", riff_size, b"WAVE")
    else:
        sizes = (riff_size + 36, size, frames, 0)
        start = struct.pack("<4sI4s4sIQQQI", b"RF64", _LARGEST_SIZE, b"WAVE", b"ds64", 28, *sizes)
    return b"".join([start, chunks, np.ascontiguousarray(samples, samples.dtype.newbyteorder("<")).data])
