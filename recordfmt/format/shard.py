"""The parts of a shard around its records: see spec/shard.md.

    header | records | offset table | copy of the header | trailer

The last three make up the footer.
"""

import functools
import hashlib
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import msgpack
import numpy as np

from recordfmt import kernel, limits
from recordfmt.errors import CorruptError, SchemaError, UnsupportedError
from recordfmt.format.chunking import ChunkSettings, chunk_features, parse_chunks, stored_chunks
from recordfmt.format.index import Index, parse_index, stored_index
from recordfmt.format.record import Decompressor, RecordReader
from recordfmt.format.versions import (
    CHUNKS,
    HISTORY,
    TYPE_FEATURES,
    VERSION,
    check_requires,
    check_type_features,
    check_version,
    type_features,
)
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field, Schema

MAGIC = b"\x89REC\r\n\x1a\n"
OFFSET_SIZE = 8  # of an entry in the offset table
TRAILER_SIZE = 64
UNHASHED_SIZE = 40  # the end of the trailer, from the id on, which the id does not cover

_END_MAGIC = b"RFMT"
_CHECKSUM_SIZE = 4
_HEADER_PREFIX = struct.Struct("<8sII")  # magic, version, the body's length
_TRAILER_START = struct.Struct("<QQII")
_TRAILER = struct.Struct("<QQII32sI4s")


class ShardBytes(Protocol):
    """A shard's bytes, wherever they lie."""

    @property
    def path(self) -> object:
        """What to call the shard in messages."""

    @property
    def size(self) -> int:
        """The shard's size in bytes."""

    def read(self, offset: int, size: int) -> bytes:
        """Return `size` bytes from `offset` on, or fewer where the shard ends."""


@dataclass(frozen=True, eq=False)
class Header:
    """A shard's description of its records, which lets it be read without a manifest.

    Attributes:
        schema: The records' fields.
        index: The fields and paths that were indexed when the shard was written.
        dictionaries: The zstd dictionary of each field that has one, by the field's name.
        chunks: How its values are chunked.
    """

    schema: Schema
    index: Index
    dictionaries: Mapping[str, bytes]
    chunks: ChunkSettings = None

    def pack(self, requires: Sequence[str] = ()) -> bytes:
        """Return the header's bytes, or raise SchemaError if they would be above the format's limit."""
        described = {"schema": self.schema.stored(), **stored_index(self.index), "dictionaries": self.dictionaries}
        features = [*requires, *chunk_features(self.chunks), *type_features([self.schema])]
        body: bytes = msgpack.packb({"requires": features, **described, **stored_chunks(self.chunks)})
        if len(body) > limits.HEADER_BYTES:
            raise SchemaError(f"the schema takes {len(body):,} bytes, above the limit of 64 MiB for a shard's header")
        checked = _HEADER_PREFIX.pack(MAGIC, VERSION, len(body)) + body
        return checked + _checksum(checked)

    def dictionary(self, position: int) -> bytes | None:
        """Return the zstd dictionary of the field at a position of the schema, if it has one."""
        return self.dictionaries.get(self.schema.fields[position].name)

    def reader(self, fields: Sequence[Field]) -> RecordReader:
        """Return a reader of these fields for the records of this one shard. It leaves images as their files' bytes."""
        decompressor = Decompressor(lambda shard, position: self.dictionary(position))
        return RecordReader(self.schema, fields, "bytes", decompressor)


class Trailer(NamedTuple):
    """The last bytes of a shard, which say where its other parts lie and identify its content."""

    rows: int
    table_offset: int  # where the offset table starts, and so where the records end
    header_size: int
    table_crc: int
    id: str

    @property
    def header_copy_offset(self) -> int:
        """Where the copy of the header starts, and so where the offset table ends."""
        return self.table_offset + OFFSET_SIZE * (self.rows + 1)

    @property
    def file_size(self) -> int:
        """The size that the whole shard should have."""
        return self.header_copy_offset + self.header_size + TRAILER_SIZE


def pack_offsets(offsets: Integers) -> bytes:
    """Return offsets as entries of the offset table."""
    return offsets.astype("<u8").tobytes()


def pack_trailer_start(rows: int, table_offset: int, header_size: int, table_crc: int) -> bytes:
    """Return the part of a trailer before the id, which is the last that the id covers."""
    return _TRAILER_START.pack(rows, table_offset, header_size, table_crc)


def pack_trailer_end(trailer_start: bytes, shard_id: bytes) -> bytes:
    """Return the rest of a trailer: the id, the trailer's checksum and the magic."""
    return shard_id + _checksum(trailer_start + shard_id) + _END_MAGIC


def history_marker() -> bytes:
    """Return the shard with no rows that marks a folder with a history: see spec/history.md."""
    header = Header(Schema([Field("marker", "bool")]), (), {}).pack([HISTORY])
    table = pack_offsets(np.array([len(header)]))
    trailer_start = pack_trailer_start(0, len(header), len(header), kernel.crc32c(table))
    hashed = header + table + header + trailer_start
    return hashed + pack_trailer_end(trailer_start, hashlib.sha256(hashed).digest())


def read_header(file: ShardBytes, offset: int = 0) -> tuple[Header, int]:
    """Return the header at `offset` and its size, or raise CorruptError or UnsupportedError."""
    prefix = file.read(offset, _HEADER_PREFIX.size)
    if len(prefix) < _HEADER_PREFIX.size or not prefix.startswith(MAGIC):
        raise _damaged(file, "it is not a recordfmt shard, or its header is damaged")
    _, version, length = _HEADER_PREFIX.unpack(prefix)
    if length > limits.HEADER_BYTES:
        raise _damaged(file, f"its header claims {length:,} bytes, above the limit of 64 MiB")
    size = _HEADER_PREFIX.size + length + _CHECKSUM_SIZE
    data = file.read(offset, size)
    if len(data) < size or _checksum(data[:-_CHECKSUM_SIZE]) != data[-_CHECKSUM_SIZE:]:
        raise _damaged(file, "its header is cut short or fails its checksum")
    check_version(version, str(file.path))  # only now, so that a flipped bit is not taken for a later release
    try:
        header, requires = _parse_header_body(data[_HEADER_PREFIX.size : -_CHECKSUM_SIZE])
        if requires == [HISTORY]:
            raise UnsupportedError(
                f"{file.path} only marks a dataset that has a history, whose shards alone may hold deleted rows and "
                "old values; open its folder"
            )
        check_requires(requires, str(file.path), [CHUNKS, *TYPE_FEATURES])
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise _damaged(file, f"its header is malformed: {error!r}") from None
    assert header is not None
    return header, size


def stated_trailer(file: ShardBytes) -> Trailer | None:
    """Return the trailer that a file ends with if it passes its checksum, whether or not it fits the rest."""
    data = file.read(max(file.size - TRAILER_SIZE, 0), TRAILER_SIZE)
    if len(data) != TRAILER_SIZE:
        return None
    rows, table_offset, header_size, table_crc, shard_id, crc, magic = _TRAILER.unpack(data)
    if magic != _END_MAGIC or crc != kernel.crc32c(data[: -_CHECKSUM_SIZE - len(_END_MAGIC)]):
        return None
    return Trailer(rows, table_offset, header_size, table_crc, shard_id.hex())


def read_trailer(file: ShardBytes) -> Trailer:
    """Return a shard's trailer, or raise CorruptError if it is damaged or does not fit the file's size."""
    trailer = stated_trailer(file)
    if trailer is None:
        raise _damaged(file, "it is cut short, or its trailer is damaged")
    if trailer.file_size != file.size:
        raise _damaged(file, f"it has {file.size:,} bytes where its trailer says {trailer.file_size:,}")
    if trailer.table_offset < trailer.header_size or trailer.rows > limits.SHARD_ROWS:
        raise _damaged(file, "its trailer is malformed")
    return trailer


def read_ends(file: ShardBytes) -> tuple[Header, Trailer]:
    """Return a shard's header and trailer, checked to belong together."""
    header, header_size = read_header(file)
    trailer = read_trailer(file)
    if trailer.header_size != header_size:
        raise _damaged(file, "its header and its trailer do not belong together")
    return header, trailer


def read_offsets(file: ShardBytes, trailer: Trailer, first_row: int, count: int) -> Integers:
    """Return where each of `count` consecutive records starts, and then where the last one ends."""
    size = OFFSET_SIZE * (count + 1)
    return parse_offsets(file.read(trailer.table_offset + OFFSET_SIZE * first_row, size).ljust(size, b"\0"), trailer)


def parse_offsets(data: bytes | memoryview, trailer: Trailer) -> Integers:
    """Return entries of the offset table as numbers.

    A damaged one that points past the records is brought back to their end. The record's own checks then refuse it.
    """
    return np.asarray(np.minimum(np.frombuffer(data, "<u8"), np.uint64(trailer.table_offset)), np.int64)


@functools.lru_cache(16)  # a dataset's shards mostly have one header, and then share its dictionaries
def _parse_header_body(data: bytes) -> tuple[Header | None, object]:
    """Return a header and its `requires`. With an unknown entry the other keys may mean anything, so none is read."""
    body = msgpack.unpackb(data, strict_map_key=False)
    if type(body["requires"]) is not list or any(
        feature not in (CHUNKS, *TYPE_FEATURES) for feature in body["requires"]
    ):
        return None, body["requires"]
    schema, dictionaries = Schema.from_stored(body["schema"]), body["dictionaries"]
    check_type_features([schema], body["requires"])
    if type(dictionaries) is not dict or not all(type(value) is bytes for value in dictionaries.values()):
        raise TypeError("dictionaries must map names to bytes")
    return Header(schema, parse_index(schema, body), dictionaries, parse_chunks(schema, body)), []


def _checksum(data: bytes) -> bytes:
    return kernel.crc32c(data).to_bytes(_CHECKSUM_SIZE, "little")


def _damaged(file: ShardBytes, problem: str) -> CorruptError:
    return CorruptError(f"{file.path}: {problem}", shard=str(file.path))
