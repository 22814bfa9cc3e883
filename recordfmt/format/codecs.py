"""Decompressing single values: see "Values" in spec/record.md."""

import threading
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from recordfmt.kernel.contract import Bytes, Integers
from recordfmt.runtime.timing import SPENT


class Decompressor:
    """Decompresses for the kernel. `dictionary_of(shard, position)` gives a field's dictionary in a shard."""

    def __init__(self, dictionary_of: Callable[[int, int], bytes | None]) -> None:
        self._dictionary_of = dictionary_of
        self._local = threading.local()  # a decompressor serves one thread

    def __call__(self, position: int, frames: Bytes, bounds: Integers, sizes: Integers, shards: Integers) -> Any:
        start = time.perf_counter()
        contents = self._expand(position, frames, bounds, sizes, shards)
        SPENT.decoding += time.perf_counter() - start
        return contents

    def _expand(self, position: int, frames: Bytes, bounds: Integers, sizes: Integers, shards: Integers) -> Any:
        if len(shards) == 1:
            return [self._expand_one(self._dictionary_of(shards.item(), position), frames, sizes.item())]
        numbers = shards.tolist()
        dictionaries = {shard: self._dictionary_of(shard, position) for shard in set(numbers)}
        segments = np.empty((len(numbers), 2), np.int64)
        segments[:, 0], segments[:, 1] = bounds[:-1], bounds[1:] - bounds[:-1]
        if len(set(dictionaries.values())) == 1:
            return self._expand_many(dictionaries[numbers[0]], frames, segments, sizes)
        groups: dict[bytes | None, list[int]] = {}
        for at, shard in enumerate(numbers):
            groups.setdefault(dictionaries[shard], []).append(at)
        contents: dict[int, Any] = {}
        for dictionary, picked in groups.items():
            expanded = self._expand_many(dictionary, frames, segments[picked], sizes[picked])
            contents.update(zip(picked, expanded, strict=True))
        return [contents[at] for at in range(len(numbers))]

    def _decompressor(self, dictionary: bytes | None) -> Any:
        import zstandard

        known: dict[Any, Any] = self._local.__dict__
        if dictionary not in known:
            if len(known) >= 256:
                known.clear()
            loaded = dictionary and zstandard.ZstdCompressionDict(dictionary, zstandard.DICT_TYPE_FULLDICT)
            known[dictionary] = zstandard.ZstdDecompressor(loaded or None)
        return known[dictionary]

    def _expand_one(self, dictionary: bytes | None, frame: Any, size: int) -> Any:
        import zstandard

        try:
            if zstandard.frame_content_size(frame) == size:  # or the frame would choose how much is allocated
                return self._decompressor(dictionary).decompress(frame, allow_extra_data=False)
        except zstandard.ZstdError:
            pass
        return None

    def _expand_many(self, dictionary: bytes | None, frames: Bytes, segments: Integers, sizes: Integers) -> Any:
        import zstandard

        if "multi_decompress_to_buffer" in zstandard.backend_features:
            try:  # one call, without the GIL
                together = zstandard.BufferWithSegments(frames.data, segments.tobytes())
                return self._decompressor(dictionary).multi_decompress_to_buffer(together, sizes.tobytes())
            except zstandard.ZstdError:
                pass  # one by one finds which
        return [
            self._expand_one(dictionary, frames[start : start + length], size)
            for (start, length), size in zip(segments.tolist(), sizes.tolist(), strict=True)
        ]
