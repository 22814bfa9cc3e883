"""shard.md and record.md: a record file, and the records in it."""

import struct
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from .chunks import ChunkedValue
from .conventions import VALUE_FEATURES, check_requires, check_version, crc32c, member, parsing, require, uint, unpack
from .frames import check_codec, decode
from .schema import Field, check_types_listed, parse_indexed, parse_schema

TRAILER_SIZE = 64


class Slot(NamedTuple):
    """What a head says of a value that is not null. A scalar is given as if it were stored with codec 0."""

    offset: int
    length: int
    codec: int
    extents: list[int]
    checksum: int


class Shard:
    def __init__(self, path: Path) -> None:
        self.path = path
        with parsing("shard"):
            self.size = path.stat().st_size
        start = self.read(0, 16)
        require(start[:8] == b"\x89REC\r\n\x1a\n", "wrong magic in the header")
        require(uint(start[12:]) <= 64 << 20, "the header is over the limit")
        header = self.read(0, uint(start[12:]) + 20)
        require(crc32c(header[:-4]) == uint(header[-4:]), "wrong header checksum")
        check_version(uint(start[8:12]))
        body = unpack(header[16:-4])
        check_requires(body, VALUE_FEATURES)  # First, as a feature may bring types that would look malformed.
        self.requires: list[str] = body["requires"]
        self.schema = parse_schema(body)
        check_types_listed(self.schema, self.requires)
        self.indexed = parse_indexed(body, self.schema)
        self.dictionaries: dict[str, bytes] = member(body, "dictionaries", dict)
        require(all(type(data) is bytes for data in self.dictionaries.values()), "a dictionary is not bin")

        trailer = self.read(self.size - TRAILER_SIZE, TRAILER_SIZE)
        self.rows, self.table, self.header_size, _, digest, checksum, magic = struct.unpack("<QQII32sI4s", trailer)
        self.id = digest.hex()
        require(magic == b"RFMT", "wrong magic in the trailer")
        require(crc32c(trailer[:56]) == checksum, "wrong trailer checksum")
        require(self.rows < 2**32, "too many rows in a shard")
        require(self.header_size == len(header) <= self.table, "the trailer disagrees with the header")
        require(self.size == self.table + 8 * (self.rows + 1) + len(header) + TRAILER_SIZE, "wrong file size")

    def read(self, offset: int, length: int) -> bytes:
        require(0 <= offset <= self.size - length, "the file is too short")
        with self.path.open("rb") as file:
            file.seek(offset)
            return file.read(length)

    def check_in_records(self, offset: int, length: int) -> None:
        require(self.header_size <= offset <= self.table - length, "outside the shard's records")

    def read_in_records(self, offset: int, length: int) -> bytes:
        self.check_in_records(offset, length)
        return self.read(offset, length)

    def offset(self, row: int) -> int:
        return uint(self.read(self.table + 8 * row, 8))

    def slots(self, row: int) -> list[Slot | None]:
        """Check a record's head, and give each field's slot, or None where it is null."""
        offset = self.offset(row)
        start = self.read_in_records(offset, 4)
        width = start[3]
        require(start[:3] == b"\xf5\x52\x9c", "wrong sync word")
        require(width in (2, 4, 8), "wrong width")
        nullable = [field.name for field in self.schema if field.nullable]
        null_size = (len(nullable) + 7) // 8
        parts = (f.item_size if f.is_scalar else 5 + width * (1 + len(f.extent_columns)) for f in self.schema)
        head = self.read_in_records(offset, 8 + width + null_size + sum(parts) + 4)
        require(crc32c(head[:-4]) == uint(head[-4:]), "wrong head checksum")
        stream = BytesIO(head)
        _, found_row, length, null_bits = (uint(stream.read(size)) for size in (4, 4, width, null_size))
        require(found_row == row, "wrong row number")
        nulls = {name for k, name in enumerate(nullable) if null_bits >> k & 1}

        slots, end = {}, offset + len(head)
        for field in (field for field in self.schema if field.is_scalar):
            position, item = offset + stream.tell(), stream.read(field.item_size)
            slots[field.name] = Slot(position, len(item), 0, [], crc32c(item))
        for field in (field for field in self.schema if not field.is_scalar):
            codec, stored_length = uint(stream.read(1)), uint(stream.read(width))
            extents = [uint(stream.read(width)) for _ in field.extent_columns]
            require(field.name not in nulls or stored_length == 0, "a null has stored bytes")
            slots[field.name] = Slot(end, stored_length, codec, extents, uint(stream.read(4)))
            end += stored_length
        require(end == offset + length, "the lengths do not add up")
        return [None if field.name in nulls else slots[field.name] for field in self.schema]

    def chunked(self, field: Field, slot: Slot) -> ChunkedValue:
        """Give a value with codec 3, which can then be read in parts."""
        self.check_in_records(slot.offset, slot.length)
        return ChunkedValue(
            field, slot.extents, slot.length, slot.checksum, lambda at, length: self.read(slot.offset + at, length)
        )

    def content(self, field: Field, slot: Slot) -> bytes:
        if slot.codec == 3:
            return self.chunked(field, slot).content()
        size = field.size(slot.extents)
        check_codec(slot.codec, size, slot.length)
        stored = self.read_in_records(slot.offset, slot.length)
        require(crc32c(stored) == slot.checksum, "wrong value checksum")
        return decode(stored, slot.codec, size, field.item_size, self.dictionaries.get(field.name))

    def row(self, row: int) -> dict[str, Any]:
        return {
            field.name: None if slot is None else field.value(self.content(field, slot), slot.extents)
            for field, slot in zip(self.schema, self.slots(row), strict=True)
        }
