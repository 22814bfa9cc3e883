"""Checking and decompressing chunks, and putting a whole value together from them."""

import functools
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from recordfmt import kernel
from recordfmt.format.chunks.grid import Region
from recordfmt.format.chunks.table import PAGE_CHUNKS, Directory, malformed_entry
from recordfmt.format.record.decompressor import decompress_frame
from recordfmt.kernel.contract import RAW, ZSTD_MAGIC, ZSTD_PLANES, Buffer, Bytes, ChunkDamage, ChunkedValue

if TYPE_CHECKING:
    from zstandard import ZstdDecompressor


class _ThreadState(threading.local):
    """A thread's zstd decompressor, since one cannot serve two threads."""

    zstd: "ZstdDecompressor | None" = None


_THREAD = _ThreadState()


def _content(number: int, codec: int, checksum: int, stored: Buffer, size: int, item_size: int) -> Bytes:
    # What is checked is a copy, as a memory map could change after the check.
    prefix = b"" if codec == RAW else ZSTD_MAGIC
    data = b"".join([prefix, stored])  # type: ignore[list-item]
    if kernel.crc32c(memoryview(data)[len(prefix) :]) != checksum:
        raise ChunkDamage(f"fails its checksum in chunk {number}")
    content = data if codec == RAW else decompress_chunk(data, size)
    if content is None or len(content) != size:
        raise ChunkDamage(f"cannot be decompressed in chunk {number}")
    if codec != ZSTD_PLANES or item_size == 1:
        return np.frombuffer(content, np.uint8)
    items = np.empty((size // item_size, item_size), np.uint8)
    for byte, plane in enumerate(np.frombuffer(content, np.uint8).reshape(item_size, -1)):
        items[:, byte] = plane  # several times as fast as a transposition
    return items.ravel()


def decompress_chunk(frame: Buffer, size: int) -> bytes | None:
    """As `decompress_frame`, with this thread's decompressor. A chunk has no dictionary."""
    import zstandard

    if _THREAD.zstd is None:
        _THREAD.zstd = zstandard.ZstdDecompressor()
    return decompress_frame(_THREAD.zstd, frame, size)


def directory_of(value: ChunkedValue) -> Directory:
    """Return the checked directory of a value whose stored bytes are all at hand."""
    return Directory(value.stored, value.checksum, len(value.stored), value.shape, value.dtype.itemsize)


def decode_value(value: ChunkedValue, content: Buffer) -> None:
    """Write a value's content into a flat buffer of its size, one chunk at a time, or raise `ChunkDamage`."""
    items = np.frombuffer(content, _opaque(value.dtype.itemsize)).reshape(value.shape)
    for region, chunk in _chunks(value):
        place = items[region or ...]  # a view, even with no dimensions
        place[...] = chunk.view(items.dtype).reshape(place.shape)


def check_value(value: ChunkedValue) -> None:
    """Raise `ChunkDamage` if `decode_value` would. It holds one chunk at a time."""
    for _ in _chunks(value):
        pass


@functools.cache
def _opaque(item_size: int) -> np.dtype[np.void]:
    """Return a dtype whose items are copied bit for bit."""
    return np.dtype((np.void, item_size))


def _chunks(value: ChunkedValue) -> Iterator[tuple[Region, Bytes]]:
    """Yield the region and the checked content of each chunk of a value."""
    directory, stored, is_bool = directory_of(value), value.stored.data, value.dtype.kind == "b"
    grid, end = directory.grid, directory.table_end
    regions = grid.regions()
    for page, first in enumerate(range(0, grid.count, PAGE_CHUNKS)):
        entries = directory.parse_page(page, stored[slice(*directory.page_range(page))])
        sizes = grid.sizes(np.arange(first, first + len(entries))).tolist()
        for number, (codec, offset, length, checksum) in enumerate(entries.tolist(), first):
            if offset != end:
                raise malformed_entry(number)
            end += length
            content = _content(number, codec, checksum, stored[offset:end], sizes[number - first], grid.item_size)
            if is_bool and content.max() > 1:
                raise ChunkDamage(f"holds bytes that its type does not allow in chunk {number}")
            yield next(regions), content
