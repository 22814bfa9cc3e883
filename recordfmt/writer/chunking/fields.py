"""Encoding the values of one chunked field."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from recordfmt.format.chunking import Chunking, chunk_shape
from recordfmt.format.chunks import PAGE_CHUNKS, decode_value
from recordfmt.format.chunks.decoding import directory_of
from recordfmt.kernel.contract import CHUNKED, RAW, ChunkedValue, EncodedValue
from recordfmt.schema import Field, recordings
from recordfmt.schema.content import content_packer
from recordfmt.schema.numbers import Array
from recordfmt.schema.refusal import Refusal, describe
from recordfmt.writer.chunking import sources
from recordfmt.writer.chunking.splicing import StoredValue
from recordfmt.writer.chunking.spool import ChunkSpool, ValueCutter


class ChunkedField:
    """Encodes one field's values: as a `StoredValue` in chunks or, if they fit in one, as a plain `EncodedValue`.

    Its methods raise `Refusal` for a value that does not fit, and let through whatever a user's source raises.

    Args:
        field: The field.
        chunking: How its values are cut.
        compresses: Whether to try zstd on each chunk.
        spool: Where the chunks wait.
    """

    def __init__(self, field: Field, chunking: Chunking, compresses: bool, spool: ChunkSpool) -> None:
        self._field, self._chunking, self._compresses, self._spool = field, chunking, compresses, spool

    def encode(self, value: Any, rounding: bool) -> StoredValue | EncodedValue:
        """Encode a user's value that is not None. `rounding` is as for `to_numbers`."""
        field = self._field
        if not field.is_numeric:
            return self._encode_recording(value) if field.is_recording else self._encode_bytes(value)
        if hasattr(value, "read"):
            raise Refusal(f"{describe(value)}; pass an array, an iterator of arrays or the Path of a .npy file")
        if isinstance(value, Iterator):
            return self._encode_slabs(sources.array_slabs(field, value, rounding), None)
        return self._encode_array(sources.sliceable_array(field, value, rounding), None, rounding)

    def shape_of(self, extents: tuple[int, ...]) -> tuple[int, ...]:
        """Return the shape of a value with these extents."""
        sizes = iter(extents)
        return tuple(next(sizes) if size < 0 else size for size in self._field.shape or (-1,))

    def fits_in_one_chunk(self, shape: tuple[int, ...]) -> bool:
        """Return whether a value of this shape is stored without chunks."""
        return 0 in shape or chunk_shape(self._chunking, shape, self._field.dtype.itemsize) == shape

    def encode_content(self, content: Array, extents: tuple[int, ...]) -> StoredValue | EncodedValue:
        """Encode a value from its content, as flat bytes, and its extents."""
        return self._encode_array(content.view(self._field.dtype).reshape(self.shape_of(extents)), extents)

    def adopt(self, value: ChunkedValue) -> StoredValue | EncodedValue:
        """Encode a chunked value that has been checked. It is decoded only if it is chunked or compressed otherwise."""
        directory = directory_of(value)
        pages = range(math.ceil(directory.grid.count / PAGE_CHUNKS))
        entries = (directory.parse_page(page, value.stored[slice(*directory.page_range(page))]) for page in pages)
        is_compressed = any(page["codec"].any() for page in entries)
        steps = chunk_shape(self._chunking, value.shape, value.dtype.itemsize)
        if (directory.grid.chunk_shape, is_compressed) == (steps, self._compresses):
            return StoredValue(CHUNKED, len(value.stored), value.extents, value.checksum, [value.stored])
        content = np.empty(value.dtype.itemsize * math.prod(value.shape), np.uint8)
        decode_value(value, content)
        return self.encode_content(content, value.extents)

    def _encode_bytes(self, value: Any) -> StoredValue | EncodedValue:
        if not sources.is_stream(value):
            content, extents = content_packer(self._field, False)(value)
            return self._encode_array(np.frombuffer(content, np.uint8), extents)
        with sources.opened(value) as source:
            return self._encode_slabs(sources.byte_slabs(source), None)

    def _encode_recording(self, value: Any) -> StoredValue | EncodedValue:
        type_name, path = self._field.type, os.fsdecode(value) if isinstance(value, str | os.PathLike) else None
        with sources.able_to_seek(value) as seekable, recordings.opened(type_name, seekable) as file:
            extents = recordings.extents(type_name, file, path)
            return self._encode_slabs(sources.byte_slabs(file), extents)

    def _encode_array(
        self, array: Any, extents: tuple[int, ...] | None, rounding: bool = False
    ) -> StoredValue | EncodedValue:
        """Encode a sliceable array. Its `extents` follow from its shape, unless they are given."""
        shape = tuple(array.shape)
        extents = self._extents_of(shape, extents)
        if self.fits_in_one_chunk(shape):
            whole = sources.array_blocks(self._field, array, shape, rounding) if math.prod(shape) else iter([array])
            return RAW, next(whole).ravel().view(np.uint8), extents
        steps = sources.checked_chunk_shape(self._chunking, shape, self._field.dtype.itemsize)
        cutter = ValueCutter(self._spool, steps, self._compresses)
        for block in sources.array_blocks(self._field, array, steps, rounding):
            cutter.add(block)
        return cutter.finish(extents)

    def _encode_slabs(self, slabs: Iterable[Array], extents: tuple[int, ...] | None) -> StoredValue | EncodedValue:
        """Encode a value whose first size is known only at its end."""
        field, groups = self._field, sources.regrouped(slabs, self._chunking)
        first = list(itertools.islice(groups, 2))
        if len(first) < 2 or not first[0].size:  # so all of it is at hand, and it may need no chunks
            empty = np.empty([0, *(max(size, 0) for size in (field.shape or ())[1:])], field.dtype)
            first += groups
            return self._encode_array(sources.joined(first or [empty]), extents)
        shape, item_size = (0, *first[0].shape[1:]), field.dtype.itemsize
        steps = sources.checked_chunk_shape(self._chunking, first[0].shape, item_size)
        cutter = ValueCutter(self._spool, steps, self._compresses)
        while (group := first.pop(0) if first else next(groups, None)) is not None:
            shape = (shape[0] + len(group), *shape[1:])
            sources.checked_chunk_shape(self._chunking, shape, item_size)
            for block in sources.array_blocks(field, group, steps, rounding=False):
                cutter.add(block)
        return cutter.finish(self._extents_of(shape, extents))

    def _extents_of(self, shape: tuple[int, ...], known: tuple[int, ...] | None) -> tuple[int, ...]:
        """Return the extents of a value that has turned out to have this shape."""
        if known is not None:
            if self.shape_of(known) != shape:
                raise Refusal(f"a file whose size changed from {known[0]:,} to {shape[0]:,} bytes as it was read")
            return known
        declared = self._field.shape or (-1,)
        if declared[0] not in (-1, shape[0]):  # the other sizes have been checked
            raise Refusal(f"an iterator whose items make the shape {list(shape)}")
        return tuple(size for size, want in zip(shape, declared, strict=True) if want < 0)
