"""Compressing records' values, each by itself: see "Values" in spec/record.md."""

import itertools
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from recordfmt.format.encoding import make_encoder
from recordfmt.kernel.contract import ZSTD, ZSTD_MAGIC, ZSTD_PLANES, Bytes, Integers
from recordfmt.runtime.budget import COMPRESSION_THREADS
from recordfmt.schema import Field, Schema

_LEVEL = 3
_DICTIONARY_BYTES = 32 << 10
_LONGEST_SAMPLE = 32 << 10  # a longer value is its own best dictionary
_TRIAL_BYTES = 1 << 20
_BYTES_FOR_A_THREAD = 128 << 10


class Recipe(NamedTuple):
    """How one field's values are compressed."""

    planes: int = 1  # the item size if byte planes are used
    dictionary: bytes | None = None


class Compressor:
    """From uncompressed records, as an encoder drains them, to compressed ones. It takes many at once, for speed."""

    def __init__(self, schema: Schema, recipes: Mapping[str, Recipe]) -> None:
        self._encoder = make_encoder(schema)
        self._fields = [(schema.positions[name], recipe.planes, _zstd(recipe)) for name, recipe in recipes.items()]

    def __call__(self, buffer: Bytes, bounds: Integers) -> tuple[Bytes, Integers]:
        compressed = []
        for position, planes, zstd in self._fields:
            contents, cuts = self._encoder.contents(buffer, bounds[:-1], position, planes)
            if len(contents):
                compressed.append((position, ZSTD if planes == 1 else ZSTD_PLANES, _frames(zstd, contents, cuts)))
        self._encoder.add_compressed(buffer, bounds[:-1], compressed)
        return self._encoder.drain()


def choose_recipes(
    schema: Schema, fields: list[Field], buffer: Bytes, bounds: Integers, dictionary_bytes: int
) -> dict[str, Recipe]:
    """For each field, the recipe that stores least of these uncompressed records."""
    encoder, recipes = make_encoder(schema), {}
    for field in fields:
        costs: dict[Recipe, int] = {}
        for planes in sorted({1, field.dtype.itemsize}):
            contents, cuts = encoder.contents(buffer, bounds[:-1], schema.positions[field.name], planes)
            samples = [contents[start:end] for start, end in itertools.pairwise(cuts.tolist()) if start < end]
            # Half train and half judge, since a dictionary flatters the values it was made from.
            trials = [sample.reshape(planes, -1)[:, : _TRIAL_BYTES // planes].ravel() for sample in samples[::2]]
            for dictionary in dict.fromkeys([None, _train(samples[1::2], dictionary_bytes)]):
                costs[Recipe(planes, dictionary)] = _cost(Recipe(planes, dictionary), trials)
        recipes[field.name] = min(costs, key=costs.__getitem__)
    return recipes


def _train(samples: list[Bytes], most_bytes: int) -> bytes | None:
    import zstandard

    short: list[Any] = [sample.tobytes() for sample in samples if len(sample) <= _LONGEST_SAMPLE]
    size = min(_DICTIONARY_BYTES, most_bytes, sum(map(len, short)) // 32)
    if size < 256 or len(short) < 16:
        return None
    try:
        return zstandard.train_dictionary(size, short, k=256, d=8, level=_LEVEL, threads=0).as_bytes()
    except zstandard.ZstdError:
        return None  # the samples have nothing in common


def _cost(recipe: Recipe, trials: list[Bytes]) -> int:
    """A shard holds a dictionary twice, but is usually far larger than the trials, which spreads that cost."""
    if not trials:
        return 0
    frames = _frames(_zstd(recipe), np.concatenate(trials), np.cumsum([0, *map(len, trials)]))
    stored = sum(min(len(frames[at]) - len(ZSTD_MAGIC), len(trial)) for at, trial in enumerate(trials))
    return 8 * stored + 2 * len(recipe.dictionary or b"")


def _zstd(recipe: Recipe) -> Any:
    import zstandard

    dictionary = zstandard.ZstdCompressionDict(recipe.dictionary) if recipe.dictionary else None
    return zstandard.ZstdCompressor(level=_LEVEL, dict_data=dictionary, write_dict_id=False)


def _frames(zstd: Any, contents: Bytes, cuts: Integers) -> Any:
    """A frame for each content. Their bytes do not depend on the number of threads."""
    import zstandard

    if "multi_compress_to_buffer" not in zstandard.backend_features:
        return [zstd.compress(contents[start:end]) for start, end in itertools.pairwise(cuts.tolist())]
    segments = np.stack([cuts[:-1], np.diff(cuts)], axis=1, dtype=np.int64)
    threads = min(COMPRESSION_THREADS, _processors(), 1 + len(contents) // _BYTES_FOR_A_THREAD)
    return zstd.multi_compress_to_buffer(zstandard.BufferWithSegments(contents.data, segments.tobytes()), threads)


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
