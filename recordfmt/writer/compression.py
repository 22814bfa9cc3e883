"""Choosing how to compress each field, and compressing its values one by one: see "Values" in spec/record.md."""

import itertools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from recordfmt.format.record.encoder import make_encoder
from recordfmt.kernel.contract import ZSTD, ZSTD_MAGIC, ZSTD_PLANES, Bytes, Integers
from recordfmt.runtime.budget import COMPRESSION_THREADS, processors
from recordfmt.schema import Field, Schema

if TYPE_CHECKING:
    from zstandard import ZstdCompressor

_LEVEL = 3
_MAX_DICTIONARY_BYTES = 32 << 10
_MAX_SAMPLE_BYTES = 32 << 10  # a longer value is its own best dictionary
_MAX_TRIAL_BYTES = 1 << 20  # of each value that settings are tried on
_BYTES_PER_THREAD = 128 << 10


class ZstdSettings(NamedTuple):
    """How one field's values are compressed."""

    planes: int = 1  # the item size if values are split into byte planes first
    dictionary: bytes | None = None


class Compressor:
    """Turns uncompressed records into compressed ones, many at a time for speed.

    Args:
        schema: The records' schema.
        settings: The settings of each field to compress, by its name.
    """

    def __init__(self, schema: Schema, settings: Mapping[str, ZstdSettings]) -> None:
        self._encoder = make_encoder(schema)
        self._fields = [(schema.positions[name], one.planes, zstd_compressor(one)) for name, one in settings.items()]

    def __call__(self, buffer: Bytes, bounds: Integers) -> tuple[Bytes, Integers]:
        """Return the buffer and bounds of the compressed records, given those that an encoder drained."""
        compressed = []
        for position, planes, zstd in self._fields:
            contents, content_bounds = self._encoder.contents(buffer, bounds[:-1], position, planes)
            if len(contents):
                codec = ZSTD if planes == 1 else ZSTD_PLANES
                compressed.append((position, codec, compress_each(zstd, contents, content_bounds)))
            del contents  # a copy of the values, which may be large
        self._encoder.add_compressed(buffer, bounds[:-1], compressed)
        return self._encoder.drain()


def choose_zstd_settings(
    schema: Schema, fields: list[Field], buffer: Bytes, bounds: Integers, max_dictionary_bytes: int
) -> dict[str, ZstdSettings]:
    """Try each field with and without byte planes and a dictionary, and return the settings that store least.

    `buffer` and `bounds` hold the uncompressed records to try them on.
    """
    encoder, chosen = make_encoder(schema), {}
    for field in fields:
        costs: dict[ZstdSettings, int] = {}
        for planes in sorted({1, field.dtype.itemsize}):
            contents, content_bounds = encoder.contents(buffer, bounds[:-1], schema.positions[field.name], planes)
            values = [contents[start:end] for start, end in itertools.pairwise(content_bounds.tolist()) if start < end]
            # Half of the values train and half judge, since a dictionary flatters the values it was made from.
            trials = [value.reshape(planes, -1)[:, : _MAX_TRIAL_BYTES // planes].ravel() for value in values[::2]]
            candidates = [ZstdSettings(planes)]
            if dictionary := _train_dictionary(values[1::2], max_dictionary_bytes):
                candidates.append(ZstdSettings(planes, dictionary))
            costs |= {settings: _cost(settings, trials) for settings in candidates}
            del contents, values, trials  # before the values, which may be large, are copied again
        chosen[field.name] = min(costs, key=costs.__getitem__)
    return chosen


def _train_dictionary(values: list[Bytes], max_bytes: int) -> bytes | None:
    """Return a dictionary for values like these, or None if they are too few or too unlike."""
    import zstandard

    samples: list[bytes | bytearray | memoryview] = [one.tobytes() for one in values if len(one) <= _MAX_SAMPLE_BYTES]
    size = min(_MAX_DICTIONARY_BYTES, max_bytes, sum(map(len, samples)) // 32)
    if size < 256 or len(samples) < 16:
        return None
    try:
        return zstandard.train_dictionary(size, samples, k=256, d=8, level=_LEVEL, threads=0).as_bytes()
    except zstandard.ZstdError:
        return None


def _cost(settings: ZstdSettings, trials: list[Bytes]) -> int:
    """Estimate the bytes that a shard of values like `trials` would take.

    A shard holds its dictionary twice, in the header and in its copy. It is usually far larger than the trials, so
    their size counts eight times.
    """
    if not trials:
        return 0
    frames = compress_each(zstd_compressor(settings), np.concatenate(trials), np.cumsum([0, *map(len, trials)]))
    stored = sum(min(len(frames[at]) - len(ZSTD_MAGIC), len(trial)) for at, trial in enumerate(trials))
    return 8 * stored + 2 * len(settings.dictionary or b"")


def zstd_compressor(settings: ZstdSettings) -> "ZstdCompressor":
    """Return a compressor with the library's level, which only one thread at a time may use."""
    import zstandard

    dictionary = zstandard.ZstdCompressionDict(settings.dictionary) if settings.dictionary else None
    return zstandard.ZstdCompressor(level=_LEVEL, dict_data=dictionary, write_dict_id=False)


def compress_each(zstd: "ZstdCompressor", contents: Bytes, bounds: Integers) -> Sequence[bytes]:
    """Return a zstd frame for each content between `bounds`. The bytes do not depend on the number of threads."""
    import zstandard

    if "multi_compress_to_buffer" not in zstandard.backend_features:
        return [zstd.compress(contents[start:end].data) for start, end in itertools.pairwise(bounds.tolist())]
    segments = np.stack([bounds[:-1], np.diff(bounds)], axis=1, dtype=np.int64)
    threads = min(COMPRESSION_THREADS, processors(), 1 + len(contents) // _BYTES_PER_THREAD)
    frames = zstd.multi_compress_to_buffer(zstandard.BufferWithSegments(contents.data, segments.tobytes()), threads)
    return cast(Sequence[bytes], frames)  # each frame is a buffer with a length
