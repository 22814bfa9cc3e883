"""A shard's header and footer: see spec/shard.md."""

import functools
import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgpack
import numpy as np

from recordfmt import kernel, limits
from recordfmt.errors import CorruptError, SchemaError
from recordfmt.format.codecs import Decompressor
from recordfmt.format.index import check_index
from recordfmt.format.record import RecordReader
from recordfmt.format.versions import VERSION, check_requires, check_version
from recordfmt.kernel.contract import Bytes, Integers
from recordfmt.schema import Field, Schema
from recordfmt.storage import Readable

MAGIC = b"\x89REC\r\n\x1a\n"
END_MAGIC = b"RFMT"
TRAILER_SIZE = 64
UNHASHED_SIZE = 40
OFFSET_SIZE = 8
_RUN_ROWS = 4096
_RUN_BYTES = 4 << 20
_PREFIX = struct.Struct("<8sII")
_TRAILER_START = struct.Struct("<QQII")
_TRAILER = struct.Struct("<QQII32sI4s")


def damaged(file: Readable, problem: str) -> CorruptError:
    return CorruptError(f"{file.path}: {problem}", shard=str(file.path))


@dataclass(frozen=True, eq=False)
class Header:
    schema: Schema
    index: tuple[str, ...]
    dictionaries: Mapping[str, bytes]

    def pack(self) -> bytes:
        body: bytes = msgpack.packb(
            {"requires": [], "schema": self.schema.stored(), "index": self.index, "dictionaries": self.dictionaries}
        )
        if len(body) > limits.HEADER_BYTES:
            raise SchemaError(f"the schema takes {len(body):,} bytes, above the limit of 64 MiB for a shard's header")
        checked = _PREFIX.pack(MAGIC, VERSION, len(body)) + body
        return checked + kernel.crc32c(checked).to_bytes(4, "little")

    def dictionary(self, position: int) -> bytes | None:
        return self.dictionaries.get(self.schema.fields[position].name)

    def reader(self, fields: Sequence[Field]) -> RecordReader:
        """For records of this one shard, with images left as bytes."""
        return RecordReader(
            self.schema, fields, "bytes", Decompressor(lambda shard, position: self.dictionary(position))
        )


class Trailer(NamedTuple):
    rows: int
    table: int
    header_size: int
    table_crc: int
    id: str

    @property
    def header_copy(self) -> int:
        return self.table + 8 * (self.rows + 1)

    @property
    def file_size(self) -> int:
        return self.header_copy + self.header_size + TRAILER_SIZE


def pack_offsets(offsets: Integers) -> bytes:
    """Return offsets as entries of the offset table."""
    return offsets.astype("<u8").tobytes()


def pack_trailer_start(rows: int, table_offset: int, header_size: int, table_crc: int) -> bytes:
    """Return the part of a trailer before the id, which is the last that the id covers."""
    return _TRAILER_START.pack(rows, table_offset, header_size, table_crc)


def pack_trailer_end(trailer_start: bytes, shard_id: bytes) -> bytes:
    """Return the rest of a trailer: the id, the trailer's checksum and the magic."""
    return shard_id + kernel.crc32c(trailer_start + shard_id).to_bytes(4, "little") + END_MAGIC


def read_header(file: Readable, offset: int = 0) -> tuple[Header, int]:
    """The header at `offset`, and its size."""
    prefix = file.read(offset, _PREFIX.size)
    if len(prefix) < _PREFIX.size or not prefix.startswith(MAGIC):
        raise damaged(file, "it is not a recordfmt shard, or its header is damaged")
    _, version, length = _PREFIX.unpack(prefix)
    check_version(version, str(file.path))
    if length > limits.HEADER_BYTES:
        raise damaged(file, f"its header claims {length:,} bytes, above the limit of 64 MiB")
    size = _PREFIX.size + length + 4
    data = file.read(offset, size)
    if len(data) < size or kernel.crc32c(data[:-4]) != int.from_bytes(data[-4:], "little"):
        raise damaged(file, "its header is cut short or fails its checksum")
    try:
        header, requires = _parse_body(data[_PREFIX.size : -4])
        check_requires(requires, str(file.path))
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise damaged(file, f"its header is malformed: {error!r}") from None
    assert header is not None
    return header, size


@functools.lru_cache(16)  # a dataset's shards mostly have one header, and then share its dictionaries
def _parse_body(data: bytes) -> tuple[Header | None, Any]:
    body = msgpack.unpackb(data, strict_map_key=False)
    if body["requires"] != []:
        return None, body["requires"]
    schema, dictionaries = Schema.from_stored(body["schema"]), body["dictionaries"]
    if type(dictionaries) is not dict or not all(type(value) is bytes for value in dictionaries.values()):
        raise TypeError("dictionaries must map names to bytes")
    return Header(schema, check_index(schema, body["index"]), dictionaries), []


def stated_trailer(file: Readable) -> Trailer | None:
    """The intact trailer that the file ends with, whether or not it fits the rest."""
    data = file.read(max(file.size - TRAILER_SIZE, 0), TRAILER_SIZE)
    if len(data) != TRAILER_SIZE:
        return None
    rows, table, header_size, table_crc, digest, crc, magic = _TRAILER.unpack(data)
    if magic != END_MAGIC or crc != kernel.crc32c(data[:-8]):
        return None
    return Trailer(rows, table, header_size, table_crc, digest.hex())


def read_trailer(file: Readable) -> Trailer:
    trailer = stated_trailer(file)
    if trailer is None:
        raise damaged(file, "it is cut short, or its trailer is damaged")
    if trailer.file_size != file.size:
        raise damaged(file, f"it has {file.size:,} bytes where its trailer says {trailer.file_size:,}")
    if trailer.table < trailer.header_size or trailer.rows > limits.SHARD_ROWS:
        raise damaged(file, "its trailer is malformed")
    return trailer


def read_ends(file: Readable) -> tuple[Header, Trailer]:
    header, header_size = read_header(file)
    trailer = read_trailer(file)
    if trailer.header_size != header_size:
        raise damaged(file, "its header and its trailer do not belong together")
    return header, trailer


def read_offsets(file: Readable, trailer: Trailer, first_row: int, count: int) -> Integers:
    """Where `count` rows start and where the last ends."""
    data = file.read(trailer.table + 8 * first_row, 8 * (count + 1))
    return parse_offsets(data.ljust(8 * (count + 1), b"\0"), trailer)


def parse_offsets(data: Any, trailer: Trailer) -> Integers:
    """Damaged offsets are brought within the records."""
    return np.asarray(np.minimum(np.frombuffer(data, "<u8"), np.uint64(trailer.table)), np.int64)


def runs(file: Readable, trailer: Trailer) -> Iterator[tuple[int, Integers]]:
    """All records, in runs small enough to read at once: the first one's row, and their offsets with the last end."""
    for first_row in range(0, trailer.rows, _RUN_ROWS):
        yield from split_run(
            first_row, read_offsets(file, trailer, first_row, min(_RUN_ROWS, trailer.rows - first_row))
        )


def split_run(first_row: int, offsets: Integers) -> Iterator[tuple[int, Integers]]:
    while len(offsets) > 1:
        fitting = int(np.searchsorted(offsets[: _RUN_ROWS + 1], offsets[0] + _RUN_BYTES)) - 1
        count = max(fitting, 1)
        yield first_row, offsets[: count + 1]
        first_row, offsets = first_row + count, offsets[count:]


def read_run(file: Readable, offsets: Integers) -> tuple[Bytes, Integers]:
    """The bytes of a run, and its records' bounds within them."""
    data = file.read(int(offsets[0]), int(offsets[-1] - offsets[0]))
    return np.frombuffer(data, np.uint8), offsets - offsets[0]
