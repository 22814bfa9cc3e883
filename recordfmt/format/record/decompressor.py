"""Decompressing values, each of which is a zstd frame of its own: see "Values" in spec/record.md."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from recordfmt.kernel.contract import Buffer, Bytes, ChunkedValue, Integers
from recordfmt.runtime.timing import SPENT

if TYPE_CHECKING:
    from zstandard import ZstdDecompressor

_MAX_CACHED = 256  # zstd decompressors that one thread keeps

_Contents = Sequence[Buffer | None]  # None stands for a frame that cannot be decompressed


def decompress_frame(zstd: "ZstdDecompressor", frame: Buffer, size: int) -> bytes | None:
    """Return a zstd frame's content, or None if it is damaged or does not have `size` bytes."""
    import zstandard

    try:
        # The size is checked first, or the frame would choose how much memory is allocated.
        if zstandard.frame_content_size(frame) == size:  # type: ignore[arg-type]
            return zstd.decompress(frame, allow_extra_data=False)  # type: ignore[arg-type]
    except zstandard.ZstdError:
        pass
    return None


class _ThreadCache(threading.local):
    """A thread's zstd decompressors by their dictionary, since one cannot serve two threads."""

    def __init__(self) -> None:
        self.by_dictionary: dict[bytes | None, ZstdDecompressor] = {}


class Decompressor:
    """Decompresses the values of a batch when the kernel asks, as `Decompress` in the kernel's contract describes.

    Args:
        dictionary_of: Returns the zstd dictionary, or None, for a shard's number and a field's position.
    """

    def __init__(self, dictionary_of: Callable[[int, int], bytes | None]) -> None:
        self._dictionary_of = dictionary_of
        self._cache = _ThreadCache()

    def __call__(self, position: int, frames: Bytes, bounds: Integers, sizes: Integers, shards: Integers) -> _Contents:
        start = time.perf_counter()
        contents: _Contents
        if len(shards) == 1:
            contents = [self._decompress_one(self._dictionary_of(shards.item(), position), frames, sizes.item())]
        else:
            contents = self._decompress_by_dictionary(position, frames, bounds, sizes, shards.tolist())
        SPENT.decoding += time.perf_counter() - start
        return contents

    def join_chunks(self, value: ChunkedValue, content: memoryview) -> None:
        """Check a chunked value and write its content into a buffer of that size, or raise `ChunkDamage`."""
        from recordfmt.format.chunks import decode_value

        start = time.perf_counter()
        decode_value(value, content)
        SPENT.decoding += time.perf_counter() - start

    def _decompress_by_dictionary(
        self, position: int, frames: Bytes, bounds: Integers, sizes: Integers, shards: list[int]
    ) -> _Contents:
        """Decompress frames with one call for each dictionary among their shards."""
        dictionaries = {shard: self._dictionary_of(shard, position) for shard in set(shards)}
        segments = np.empty((len(shards), 2), np.int64)  # each frame's start and length
        segments[:, 0], segments[:, 1] = bounds[:-1], bounds[1:] - bounds[:-1]
        if len(set(dictionaries.values())) == 1:
            return self._decompress_many(dictionaries[shards[0]], frames, segments, sizes)
        groups: dict[bytes | None, list[int]] = {}
        for at, shard in enumerate(shards):
            groups.setdefault(dictionaries[shard], []).append(at)
        contents: dict[int, Buffer | None] = {}
        for dictionary, members in groups.items():
            decompressed = self._decompress_many(dictionary, frames, segments[members], sizes[members])
            contents.update(zip(members, decompressed, strict=True))
        return [contents[at] for at in range(len(shards))]

    def _decompress_many(
        self, dictionary: bytes | None, frames: Bytes, segments: Integers, sizes: Integers
    ) -> _Contents:
        """Decompress frames that share a dictionary: if possible in one call, which releases the GIL."""
        import zstandard

        if "multi_decompress_to_buffer" in zstandard.backend_features:
            try:
                together = zstandard.BufferWithSegments(frames.data, segments.tobytes())
                return cast(_Contents, self._zstd(dictionary).multi_decompress_to_buffer(together, sizes.tobytes()))
            except zstandard.ZstdError:
                pass  # going one by one finds the frame at fault
        return [
            self._decompress_one(dictionary, frames[start : start + length], size)
            for (start, length), size in zip(segments.tolist(), sizes.tolist(), strict=True)
        ]

    def _decompress_one(self, dictionary: bytes | None, frame: Bytes, size: int) -> bytes | None:
        """Return a frame's content, or None if it is damaged or does not have `size` bytes."""
        import zstandard

        try:
            return decompress_frame(self._zstd(dictionary), frame, size)
        except zstandard.ZstdError:  # the dictionary is malformed
            return None

    def _zstd(self, dictionary: bytes | None) -> "ZstdDecompressor":
        """Return this thread's zstd decompressor for a dictionary."""
        cached = self._cache.by_dictionary
        if dictionary not in cached:
            import zstandard

            if len(cached) >= _MAX_CACHED:
                cached.clear()
            loaded = zstandard.ZstdCompressionDict(dictionary, zstandard.DICT_TYPE_FULLDICT) if dictionary else None
            cached[dictionary] = zstandard.ZstdDecompressor(loaded)
        return cached[dictionary]
