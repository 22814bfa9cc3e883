"""Cutting blocks of a value into chunks, which wait in a temporary file until their record is written."""

import itertools
import math
import struct
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

import numpy as np

from recordfmt import kernel, limits
from recordfmt.format.chunks import ENTRY, ChunkGrid, pack_table
from recordfmt.kernel.contract import CHUNKED, RAW, ZSTD, ZSTD_MAGIC, ZSTD_PLANES, Buffer, Bytes
from recordfmt.schema.numbers import Array
from recordfmt.schema.refusal import Refusal
from recordfmt.storage.failures import attempt
from recordfmt.writer.chunking.splicing import StoredValue
from recordfmt.writer.compression import ZstdSettings, compress_each, zstd_compressor

_IN_MEMORY_BYTES = 4 << 20
_PIECE_BYTES = 1 << 20
_TRIAL_BYTES = 32 << 10
_ENTRY = struct.Struct("<BQII")


def using_temporary_file() -> AbstractContextManager[None]:
    """Return a context in which an OSError says that a temporary file is at fault, and where that is."""
    return attempt("keep a large value in", f"{tempfile.gettempdir()} (see TMPDIR)")


class ChunkSpool:
    """A temporary file with the stored chunks of some values. It has no name, so no crash leaves it behind."""

    def __init__(self) -> None:
        self._file: tempfile.SpooledTemporaryFile[bytes] | None = None
        self.size = 0

    def append(self, data: bytes) -> None:
        """Add bytes at `size`, which the caller may have set back to give up a value."""
        if self._file is None:
            self._file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        with using_temporary_file():
            self._file.seek(self.size)
            self._file.write(data)
            self._file.flush()  # or a forked child would write the buffer a second time as it exits
        self.size += len(data)

    def read(self, start: int, end: int) -> Iterator[bytes]:
        """Yield some of the bytes, in pieces."""
        assert self._file is not None
        for offset in range(start, end, _PIECE_BYTES):
            with using_temporary_file():
                self._file.seek(offset)
                piece = self._file.read(min(_PIECE_BYTES, end - offset))
            yield piece

    def clear(self) -> None:
        """Delete the file."""
        file, self._file, self.size = self._file, None, 0
        if file is not None:
            with using_temporary_file():
                file.close()


class ValueCutter:
    """Makes one chunked value from its blocks. A *block* is a box of whole chunks whose numbers are consecutive.

    Args:
        spool: Where the chunks wait.
        chunk_shape: Their shape.
        compresses: Whether to try zstd on each.
    """

    def __init__(self, spool: ChunkSpool, chunk_shape: Sequence[int], compresses: bool) -> None:
        self._spool, self._start, self._chunk_shape = spool, spool.size, chunk_shape
        self._zstd = zstd_compressor(ZstdSettings()) if compresses else None
        self._entries = bytearray()

    def add(self, block: Array) -> None:
        """Add the value's next block, which has the field's dtype."""
        grid = ChunkGrid(block.shape, self._chunk_shape, block.itemsize)
        if len(self._entries) // ENTRY.itemsize + grid.count > limits.CHUNKS:
            raise Refusal(f"a value of more than {limits.CHUNKS:,} chunks; choose larger ones")
        contents = [np.ascontiguousarray(block[region]).reshape(-1).view(np.uint8) for region in grid.regions()]
        chunks: list[tuple[int, Buffer]] = [(RAW, content) for content in contents]
        if self._zstd is not None:
            codec, frames = self._compress(contents, block.itemsize)
            for at, content in enumerate(contents):
                if len(frame := memoryview(frames[at])[len(ZSTD_MAGIC) :]) < len(content):
                    chunks[at] = codec, frame
        # The checksums are of a copy, which the user's other threads cannot change.
        joined, start = b"".join([stored for _, stored in chunks]), 0  # type: ignore[misc]
        view = memoryview(joined)
        for codec, stored in chunks:
            self._entries += _ENTRY.pack(codec, 0, len(stored), kernel.crc32c(view[start : start + len(stored)]))
            start += len(stored)
        self._spool.append(joined)

    def finish(self, extents: tuple[int, ...]) -> StoredValue:
        """Return the value, whose chunks are read from the spool when its pieces are wanted."""
        directory, table = pack_table(self._chunk_shape, np.frombuffer(self._entries, ENTRY))
        length = len(directory) + len(table) + self._spool.size - self._start
        if length > limits.VALUE_BYTES:
            raise Refusal("a value that is above the limit of 1 TiB with its table of chunks")
        pieces = itertools.chain([directory, table], self._spool.read(self._start, self._spool.size))
        return StoredValue(CHUNKED, length, extents, kernel.crc32c(directory), pieces)

    def _compress(self, contents: list[Bytes], item_size: int) -> tuple[int, Sequence[bytes]]:
        """Return a codec and a frame for each content. A trial of a few chunks decides whether to use byte planes."""
        assert self._zstd is not None
        codec = ZSTD
        if item_size > 1:
            some = contents[len(contents) // 4 :: math.ceil(len(contents) / 2)]
            trial = np.concatenate([content[:_TRIAL_BYTES] for content in some])
            if len(self._zstd.compress(_planes(trial, item_size).data)) < len(self._zstd.compress(trial.data)):
                codec, contents = ZSTD_PLANES, [_planes(content, item_size) for content in contents]
        return codec, compress_each(self._zstd, np.concatenate(contents), np.cumsum([0, *map(len, contents)]))


def _planes(content: Bytes, item_size: int) -> Bytes:
    return content.reshape(-1, item_size).T.ravel()
