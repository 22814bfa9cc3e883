"""Assemble chunked values as spec/chunks.md lays them out. Nothing is validated, so any part can lie."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from spec.reader import crc32c

from .assembled import planes
from .build import Value, frame, uint

ENTRY_SIZE, PAGE_ENTRIES = 17, 256


class Chunk(NamedTuple):
    """A chunk's stored bytes and its entry. `length` and `checksum` are the true ones unless given.

    `gap` is bytes that lie before the chunk and belong to none, and `shift` is added to the offset in its entry.
    """

    stored: bytes
    codec: int = 0
    length: int | None = None
    checksum: int | None = None
    gap: bytes = b""
    shift: int = 0

    def entry(self, offset: int) -> bytes:
        length = len(self.stored) if self.length is None else self.length
        checksum = crc32c(self.stored) if self.checksum is None else self.checksum
        return bytes([self.codec]) + uint((offset + self.shift) % 2**64, 8) + uint(length, 4) + uint(checksum, 4)


def chunked(
    extents: Sequence[int],
    chunk_shape: Sequence[int],
    chunks: Sequence[Chunk],
    directory_size: int | None = None,
    further_pages: bytes = b"",
    tail: bytes = b"",
) -> Value:
    """A value with codec 3. `further_pages` goes at the end of the directory, and `tail` after the last chunk."""
    pages = range(0, len(chunks), PAGE_ENTRIES)
    size = 4 + 8 * len(chunk_shape) + 4 * len(pages) + len(further_pages)
    entries, data = [], b""
    for chunk in chunks:
        entries.append(chunk.entry(size + ENTRY_SIZE * len(chunks) + len(data) + len(chunk.gap)))
        data += chunk.gap + chunk.stored
    directory = uint(size if directory_size is None else directory_size, 4)
    directory += b"".join(uint(step, 8) for step in chunk_shape)
    directory += b"".join(uint(crc32c(b"".join(entries[at : at + PAGE_ENTRIES])), 4) for at in pages) + further_pages
    return Value(directory + b"".join(entries) + data + tail, extents, 3, checksum=crc32c(directory))


def cut(items: NDArray[Any] | bytes, chunk_shape: Sequence[int], codecs: Sequence[int] = (0,)) -> list[Chunk]:
    """The chunks of an array or of bytes, which take the codecs in turn."""
    array = np.frombuffer(items, "u1") if isinstance(items, bytes) else items
    axes = [
        [slice(start, start + step) for start in range(0, size, step)]
        for size, step in zip(array.shape, chunk_shape, strict=True)
    ]
    chunks = []
    for slices, codec in zip(itertools.product(*axes), itertools.cycle(codecs)):
        part = np.ravel(array[slices])
        content = planes(part) if codec == 2 else part.tobytes()
        chunks.append(Chunk(frame([content], len(content)) if codec else content, codec))
    return chunks


def chunked_bytes(content: bytes, step: int, *further_extents: int, codecs: Sequence[int] = (0,)) -> Value:
    """A sound chunked value of a type that is not numeric."""
    return chunked([len(content), *further_extents], [step], cut(content, [step], codecs))
