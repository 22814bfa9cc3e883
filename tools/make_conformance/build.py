"""Assemble the format's parts as the specification lays them out. Nothing is validated, so any part can lie."""

import hashlib
import json
import re
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgpack

from spec.reader import crc32c

MISSING: Any = object()  # As a map's value, leaves its key out.


def uint(value: int, size: int) -> bytes:
    return value.to_bytes(size, "little")


def sealed(data: bytes) -> bytes:
    return data + uint(crc32c(data), 4)


def flipped(data: bytes, position: int) -> bytes:
    damaged = bytearray(data)
    damaged[position] ^= 1
    return bytes(damaged)


def changed(mapping: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in (mapping | changes).items() if value is not MISSING}


def fields(schema: dict[str, str]) -> list[dict[str, Any]]:
    """Turn types such as "int32[-1,4]?" into the maps of a stored schema."""
    result = []
    for name, text in schema.items():
        match = re.fullmatch(r"(\w+)(\[.*\])?(\?)?", text)
        assert match, text
        shape = json.loads(match[2] or "null")
        result.append({"name": name, "type": match[1], "shape": shape, "nullable": bool(match[3])})
    return result


class Value(NamedTuple):
    """Stored bytes and their descriptor. `length` and `checksum` are the true ones unless given."""

    stored: bytes = b""
    extents: Sequence[int] = ()
    codec: int = 0
    length: int | None = None
    checksum: int | None = None

    @property
    def stated_length(self) -> int:
        return len(self.stored) if self.length is None else self.length

    def descriptor(self, width: int) -> bytes:
        lengths = b"".join(uint(length, width) for length in (self.stated_length, *self.extents))
        return bytes([self.codec]) + lengths + uint(crc32c(self.stored) if self.checksum is None else self.checksum, 4)


def plain(content: bytes, *further_extents: int) -> Value:
    """A value of a type that is not numeric, with codec 0."""
    return Value(content, [len(content), *further_extents])


def record(
    row: int,
    scalars: bytes = b"",
    values: Sequence[Value] = (),
    null_bits: bytes = b"",
    width: int = 2,
    sync: bytes = b"\xf5\x52\x9c",
    length_error: int = 0,
) -> bytes:
    rest = null_bits + scalars + b"".join(value.descriptor(width) for value in values)
    length = 8 + width + len(rest) + 4 + sum(value.stated_length for value in values) + length_error
    head = sync + bytes([width]) + uint(row, 4) + uint(length % 256**width, width) + rest
    return sealed(head) + b"".join(value.stored for value in values)


def raw_header(body: bytes, version: int = 1, length: int | None = None, magic: bytes = b"\x89REC\r\n\x1a\n") -> bytes:
    return sealed(magic + uint(version, 4) + uint(len(body) if length is None else length, 4) + body)


def header_body(schema: Any, **changes: Any) -> bytes:
    body = changed({"requires": [], "schema": schema, "index": [], "dictionaries": {}}, changes)
    return bytes(msgpack.packb(body))


def header(schema: Any, **changes: Any) -> bytes:
    return raw_header(header_body(schema, **changes))


def shard(head: bytes, records: Sequence[bytes], offsets: dict[int, int] | None = None, **trailer: int) -> bytes:
    """`offsets` replaces entries of the offset table; `trailer` replaces `rows`, `table` or `header_size`."""
    starts = [len(head)]
    for data in records:
        starts.append(starts[-1] + len(data))
    table = b"".join(uint((offsets or {}).get(row, start), 8) for row, start in enumerate(starts))
    counts = {"rows": len(records), "table": starts[-1], "header_size": len(head)} | trailer
    numbers = struct.pack("<QQII", *counts.values(), crc32c(table))
    before = head + b"".join(records) + table + head
    return before + sealed(numbers + hashlib.sha256(before + numbers).digest()) + b"RFMT"


def entry(data: bytes, **changes: Any) -> dict[str, Any]:
    """A shard's entry in a manifest. Its index is never written: rows are read without one."""
    listed = {"path": "data.rec", "id": data[-40:-8].hex(), "rows": int.from_bytes(data[-64:-56], "little")}
    index = {"index_path": "data.db", "index_sha256": "0" * 64, "index_bytes": 16384}
    return changed(listed | {"bytes": len(data)} | index, changes)


def sealed_manifest(start: bytes) -> bytes:
    return start + b'"checksum": "%08x"\n}\n' % crc32c(start)


def json_start(members: dict[str, Any]) -> bytes:
    """The bytes of a manifest or a `history.json` before the checksum."""
    return ("{\n" + "".join(f'"{key}": {json.dumps(value)},\n' for key, value in members.items())).encode()


def manifest_start(schema: Any, shards: Any, **changes: Any) -> bytes:
    members = {"format": "recordfmt", "version": 1, "requires": [], "generation": 1, "schema": schema, "index": []}
    return json_start(changed(members | {"compression": {}, "metadata": {}, "shards": shards}, changes))


def manifest(schema: Any, shards: Any, **changes: Any) -> bytes:
    return sealed_manifest(manifest_start(schema, shards, **changes))


def frame(blocks: Sequence[bytes | int], size: int | None) -> bytes:
    """A Zstandard frame, less its magic, that states `size`. A block is literal bytes or a number of zeros.

    No compressor is used, so the bytes are the same with every version of one.
    """
    window_of_128_kib = b"\x38"
    data = b"\x00" + window_of_128_kib if size is None else b"\xc0" + window_of_128_kib + uint(size, 8)
    for number, block in enumerate(blocks, 1):
        last = number == len(blocks)
        if isinstance(block, int):
            data += uint(block << 3 | 2 | last, 3) + b"\0"
        else:
            data += uint(len(block) << 3 | last, 3) + block
    return data


def nested(levels: int) -> list[Any]:
    value: list[Any] = []
    for _ in range(levels - 1):
        value = [value]
    return value
