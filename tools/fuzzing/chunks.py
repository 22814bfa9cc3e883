"""Reads mutated chunked values whose checksums have been made valid, whole and in parts, against the second reader.

An input is a byte of choices, a byte for the field, two bytes for each of two extents, and the value's stored bytes.
It goes through `rf.open`, and so through the kernel that RECORDFMT_KERNEL names.
"""

import contextlib
import math
import struct
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zstandard

import recordfmt as rf
from recordfmt.kernel import crc32c
from spec import reader
from spec.reader.chunks import ENTRY, PAGE_ENTRIES, ChunkedValue
from tools.make_conformance import build
from tools.make_conformance.chunked import Chunk, chunked, cut

MAPPED, MEND_OFFSETS = 1, 6  # the bits of the byte of choices; those above choose the chunks to read
TYPES = ["bytes", "bool[-1]", "int16[-1,-1]", "complex64[-1,2,-1]", "float64[5]", "int32[]"]
FIELDS = [reader.schema.Field(**build.fields({"x": text})[0]) for text in TYPES]
HEADERS = [build.header([field._asdict()], requires=["chunks"]) for field in FIELDS]
MOST_BYTES = 1 << 14  # of content, as the second reader is slow
SCRATCH = tempfile.TemporaryDirectory()


def legitimise(stored: bytearray, shape: list[int], mend_offsets: bool) -> int:
    """Give each chunk and page that can be found its checksum, and return that of the directory."""
    table, first_page = int.from_bytes(stored[:4], "little"), 4 + 8 * len(shape)
    steps = [int.from_bytes(stored[at : at + 8], "little") or 1 for at in range(4, first_page, 8)]
    count = math.prod(-(-size // step) for size, step in zip(shape, steps, strict=True))
    end = table_end = table + ENTRY.size * count
    if table_end <= len(stored):
        for at in range(table, table_end, ENTRY.size):
            codec, offset, length, _ = ENTRY.unpack_from(stored, at)
            if mend_offsets:
                offset, length = end, max(len(stored) - end, 0) if at + ENTRY.size == table_end else length
            ENTRY.pack_into(stored, at, codec, offset, length, crc32c(bytes(stored[offset : offset + length])))
            end += length
        page_size = ENTRY.size * PAGE_ENTRIES
        for at, start in zip(range(first_page, table - 3, 4), range(table, table_end, page_size), strict=False):
            struct.pack_into("<I", stored, at, crc32c(bytes(stored[start : min(start + page_size, table_end)])))
    return crc32c(bytes(stored[:table]))


def content_or_none(read: Callable[[], Any]) -> bytes | None:
    """Return the bytes of what is read, or None if it is refused as damaged."""
    with contextlib.suppress(rf.CorruptError, reader.Refused):
        value = read()
        return value if isinstance(value, bytes) else np.asarray(value).tobytes()
    return None


def read_part(handle: Any, ranges: list[range]) -> Any:
    if not hasattr(handle, "seek"):
        return handle[tuple(slice(axis.start, axis.stop) for axis in ranges)]
    handle.seek(ranges[0].start)
    return handle.read(len(ranges[0]))


def check_chunk(lazy: rf.Dataset, value: ChunkedValue, number: int) -> None:
    page, at = divmod(number, PAGE_ENTRIES)
    expected = content_or_none(lambda: value.chunk(number, value.page(page)[at]))
    assert content_or_none(lambda: read_part(lazy[0]["x"], value.ranges(number))) == expected


def check(given: bytes) -> None:
    if len(given) <= 6:
        return
    choices, number, stored = given[0], given[1] % len(FIELDS), bytearray(given[6:])
    field = FIELDS[number]
    extents = list(struct.unpack_from("<HH", given, 2)[: len(field.extent_columns)])
    if field.size(extents) > MOST_BYTES:
        return
    checksum = legitimise(stored, field.dimensions(extents), bool(choices & MEND_OFFSETS))
    record = build.record(0, values=[build.Value(bytes(stored), extents, 3, checksum=checksum)], width=4)
    path = Path(SCRATCH.name, "data.rec")
    path.unlink(missing_ok=True)  # rather than cut short a file that may still be mapped
    path.write_bytes(build.shard(HEADERS[number], [record]))

    second = reader.Shard(path)
    (slot,) = second.slots(0)
    expected = content_or_none(lambda: second.content(field, slot))
    whole, lazy = (rf.open(path, mmap=bool(choices & MAPPED), lazy=names) for names in ([], ["x"]))
    assert content_or_none(lambda: whole[0]["x"]) == expected
    assert content_or_none(lambda: whole.take([0, 0])["x"][1]) == expected
    assert rf.verify(path).ok == (expected is not None)
    # A reader of parts may miss a gap between pages, and then has no value to be compared with.
    parts = content_or_none(lambda: read_part(lazy[0]["x"], list(map(range, field.dimensions(extents)))))
    assert expected in (parts, None)
    with contextlib.suppress(reader.Refused):
        value = second.chunked(field, slot)
        for chunk in {(choices >> 3) % value.count, value.count - 1}:
            check_chunk(lazy, value, chunk)


def seeds() -> Iterator[bytes]:
    examples = [
        (0, [50], [16]),
        (0, [258], [1]),
        (1, [9], [4]),
        (2, [5, 40], [2, 32]),
        (3, [3, 2], [2, 1, 2]),
        (4, [], [2]),
        (5, [], []),
    ]
    for number, extents, chunk_shape in examples:
        field = FIELDS[number]
        shape = field.dimensions(extents)
        array = (np.arange(math.prod(shape)) % 3).reshape(shape).astype(field.type if number else "u1")
        plain = cut(array, chunk_shape)
        forms = [plain]
        if len(plain) < PAGE_ENTRIES:
            forms += [
                cut(array, chunk_shape, (2, 0, 1)),
                [Chunk(zstandard.compress(one.stored)[4:], 1) for one in plain],
            ]
        for choices, chunks in enumerate(forms):
            start = struct.pack("<BBHH", choices, number, *[*extents, 0, 0][:2])
            yield start + chunked(extents, chunk_shape, chunks).stored
