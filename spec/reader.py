"""A reader of recordfmt version 1, written from the pages beside it. It is meant to be read, and is slow.

`Dataset(path).row(0)` gives a dict. A numeric value is a `Numbers`; the others are None, str, bytes, lists of those,
or what a MessagePack object holds. `shuffled_row` is the shuffle, and `Dataset.check_indexes` tests the `.db` files.
"""

import hashlib
import json
import math
import re
import sqlite3
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

import msgpack
import zstandard

# The `struct` format of an item. A bfloat16 has none, so it borrows one of its size.
ITEM_FORMATS = {
    "int8": "b", "int16": "h", "int32": "i", "int64": "q", "uint8": "B", "uint16": "H", "uint32": "I", "uint64": "Q",
    "bool": "B", "float16": "e", "bfloat16": "H", "float32": "f", "float64": "d", "complex64": "2f", "complex128": "2d",
}  # fmt: skip
# For the other types, the prefix of each extent's length column.
EXTENT_COLUMNS = {"bytes": ["len"], "msgpack": ["len"], "string": ["", "len"], "image": ["len", "height", "width"]}
MAX_VALUE = 2**40
MAX_NESTING = 128
MAX_EXPANSION = 32768
TRAILER_SIZE = 64


class Refused(Exception):
    """The data breaks a rule. `kind` is "damaged", "unsupported" or "unfinished"."""

    def __init__(self, reason: str, kind: str = "damaged") -> None:
        super().__init__(reason)
        self.kind = kind


def require(condition: object, reason: str, kind: str = "damaged") -> None:
    if not condition:
        raise Refused(reason, kind)


@contextmanager
def parsing(what: str) -> Iterator[None]:
    """Turn a library's complaint about its input into a refusal."""
    try:
        yield
    except (ValueError, TypeError, RecursionError, FileNotFoundError, zstandard.ZstdError, sqlite3.Error) as error:
        raise Refused(f"{what}: {error!r}") from error


def member(mapping: Any, key: str, *types: type) -> Any:
    require(type(mapping) is dict and key in mapping and type(mapping[key]) in types, f"{key!r} is missing or mistyped")
    return mapping[key]


def uint(data: bytes) -> int:
    return int.from_bytes(data, "little")


def crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


CRC_TABLE = [crc_of_byte(byte) for byte in range(256)]


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ CRC_TABLE[(crc ^ byte) & 0xFF]
    return crc ^ 0xFFFFFFFF


def check_version(version: int) -> None:
    require(version == 1, f"unknown version {version}", "unsupported")


def check_requires(mapping: Any) -> None:
    features = member(mapping, "requires", list)
    require(all(type(feature) is str for feature in features), "'requires' holds more than strings")
    require(not features, f"unknown features {features}", "unsupported")


def check_tree(value: Any, levels: int = MAX_NESTING) -> None:
    require(not isinstance(value, msgpack.ExtType), "a MessagePack extension type")
    if isinstance(value, list | dict):
        require(levels > 0, "nested too deeply")
        for child in [*value, *value.values()] if isinstance(value, dict) else value:
            check_tree(child, levels - 1)


def unpack(data: bytes, **limits: int) -> Any:
    with parsing("MessagePack"):  # An array or a map as a key cannot be hashed, and so is refused here.
        return msgpack.unpackb(data, strict_map_key=False, **limits)


# schema.md


class Numbers(NamedTuple):
    """Little-endian items in row-major order. `shape` is None for a scalar."""

    shape: list[int] | None
    content: bytes


class Field(NamedTuple):
    name: str
    type: str
    shape: list[int] | None
    nullable: bool

    @property
    def is_scalar(self) -> bool:
        return self.type in ITEM_FORMATS and self.shape is None

    @property
    def item_size(self) -> int:
        return struct.calcsize("<" + ITEM_FORMATS.get(self.type, "B"))

    @property
    def extent_columns(self) -> list[str]:
        """For each extent, the prefix of its column in an index, or "" if it has no column."""
        if self.type in ITEM_FORMATS:
            return [f"len{k + 1}" if k else "len" for k in range((self.shape or []).count(-1))]
        return EXTENT_COLUMNS[self.type] if self.shape is None else ["", "len"]

    def dimensions(self, extents: list[int]) -> list[int]:
        if self.type not in ITEM_FORMATS:
            return extents[:1]
        varying = iter(extents)
        return [next(varying) if size == -1 else size for size in self.shape or []]

    def size(self, extents: list[int]) -> int:
        dimensions = self.dimensions(extents)
        require(self.item_size * math.prod(size or 1 for size in dimensions) <= MAX_VALUE, "a value is over the limit")
        return self.item_size * math.prod(dimensions)

    def value(self, content: bytes, extents: list[int]) -> Any:
        if self.type in ITEM_FORMATS:
            require(self.type != "bool" or max(content, default=0) <= 1, "a bool is neither 0 nor 1")
            return Numbers(None if self.is_scalar else self.dimensions(extents), content)
        if self.type == "msgpack":
            # The limit catches an extension that a repeated key would hide from check_tree.
            check_tree(value := unpack(content, max_ext_len=0))
            return value
        if self.shape is not None:
            items, item_type = unpack(content), str if self.type == "string" else bytes
            require(type(items) is list and all(type(item) is item_type for item in items), f"not {self.type}[-1]")
            return items
        with parsing("string"):
            return content.decode() if self.type == "string" else content


def parse_schema(mapping: Any) -> list[Field]:
    fields = []
    for entry in member(mapping, "schema", list):
        name, type_name = member(entry, "name", str), member(entry, "type", str)
        shape = member(entry, "shape", list, type(None))
        with parsing("a field's name"):  # JSON can spell a lone surrogate.
            require(len(name.encode()) <= 4096, "a field's name is too long")
        require(type_name in ITEM_FORMATS or type_name in EXTENT_COLUMNS, f"unknown type {type_name!r}")
        if shape is not None:
            require(len(shape) <= 32 and all(type(size) is int and size >= -1 for size in shape), "malformed shape")
            require(type_name in ITEM_FORMATS or (shape == [-1] and type_name != "msgpack"), "the type bars the shape")
        field = Field(name, type_name, shape, member(entry, "nullable", bool))
        field.size([0] * len(field.extent_columns))  # Refuses a shape that no value could have.
        fields.append(field)
    require(1 <= len(fields) <= 65536, "too few or too many fields")
    require(len({field.name for field in fields}) == len(fields), "two fields have one name")
    return fields


def parse_indexed(mapping: Any, schema: list[Field]) -> list[str]:
    names = member(mapping, "index", list)
    allowed = [
        field.name
        for field in schema
        if field.type not in ("complex64", "complex128", "image", "msgpack")
        and (field.shape is None or len(field.shape) == 1)
    ]
    require(len(names) <= 1000 and all(name in allowed for name in names), "'index' names what cannot be indexed")
    return list(names)


# shard.md and record.md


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
        check_version(uint(start[8:12]))
        require(uint(start[12:]) <= 64 << 20, "the header is over the limit")
        header = self.read(0, uint(start[12:]) + 20)
        require(crc32c(header[:-4]) == uint(header[-4:]), "wrong header checksum")
        body = unpack(header[16:-4])
        check_requires(body)  # First, since a feature may bring types that this reader would call malformed.
        self.schema = parse_schema(body)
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

    def read_in_records(self, offset: int, length: int) -> bytes:
        require(self.header_size <= offset <= self.table - length, "outside the shard's records")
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

    def content(self, field: Field, slot: Slot) -> bytes:
        size = field.size(slot.extents)
        require(slot.codec in (0, 1, 2), f"unknown codec {slot.codec}")
        require(slot.codec != 0 or size == slot.length, "the stored length is not the size")
        require(slot.codec == 0 or size > 0, "empty content must have codec 0")
        require(size <= MAX_EXPANSION * slot.length, "the size is more than the stored bytes can give")
        stored = self.read_in_records(slot.offset, slot.length)
        require(crc32c(stored) == slot.checksum, "wrong value checksum")
        if slot.codec == 0:
            return stored
        frame = b"\x28\xb5\x2f\xfd" + stored
        with parsing("Zstandard"):
            require(zstandard.frame_content_size(frame) == size, "the frame does not state the size")
            dictionary = self.dictionaries.get(field.name)
            dict_data = None if dictionary is None else zstandard.ZstdCompressionDict(dictionary)
            decoder = zstandard.ZstdDecompressor(dict_data, max_window_size=2**27).decompressobj()
            content = decoder.decompress(frame)
        require(decoder.eof and not decoder.unused_data and len(content) == size, "not exactly one frame")
        if slot.codec == 1:
            return content
        count = size // field.item_size
        return b"".join(content[item::count] for item in range(count))

    def row(self, row: int) -> dict[str, Any]:
        return {
            field.name: None if slot is None else field.value(self.content(field, slot), slot.extents)
            for field, slot in zip(self.schema, self.slots(row), strict=True)
        }


# manifest.md


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / "manifest.json"
    require(path.exists() or not (folder / ".pending").exists(), "the first job is unfinished", "unfinished")
    require(path.stat().st_size <= 256 << 20, "the manifest is over the limit")
    data = path.read_bytes().replace(b"\r\n", b"\n")
    with parsing("manifest"):
        manifest: dict[str, Any] = json.loads(data.decode(), parse_constant=lambda name: require(False, "not JSON"))
    require(member(manifest, "format", str) == "recordfmt", "another format's manifest")
    check_version(member(manifest, "version", int))
    require(data[-25:] == b'"checksum": "%08x"\n}\n' % crc32c(data[:-25]), "wrong manifest checksum")
    check_requires(manifest)
    require(member(manifest, "generation", int) >= 1, "'generation' is below 1")
    member(manifest, "compression", dict)
    check_tree(member(manifest, "metadata", dict))
    part = r"[A-Za-z0-9_-][A-Za-z0-9_.-]*"
    patterns = {"path": rf"({part}/)*{part}\.rec", "index_path": rf"({part}/)*{part}\.db"}
    for entry in member(manifest, "shards", list):
        for key, pattern in (patterns | dict.fromkeys(["id", "index_sha256"], "[0-9a-f]{64}")).items():
            require(re.fullmatch(pattern, member(entry, key, str)), f"malformed {key!r}")
        require(all(member(entry, key, int) >= 0 for key in ("rows", "bytes", "index_bytes")), "a negative count")
        require(entry["rows"] < 2**32, "too many rows in a shard")
    return manifest


class Dataset:
    """A dataset's folder, or a lone shard. A shard is opened when it is first needed."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.opened: dict[int, Shard] = {}
        if self.path.is_dir():
            manifest = read_manifest(self.path)
            self.schema = parse_schema(manifest)
            self.indexed = parse_indexed(manifest, self.schema)
            self.metadata, self.entries = manifest["metadata"], manifest["shards"]
        else:
            shard = self.opened[0] = Shard(self.path)
            self.schema, self.indexed = shard.schema, shard.indexed
            self.metadata, self.entries = {}, [{"rows": shard.rows}]
        self.rows: int = sum(entry["rows"] for entry in self.entries)

    def shard(self, number: int) -> Shard:
        if number not in self.opened:
            entry = self.entries[number]
            shard = Shard(self.path / entry["path"])
            listed = entry["bytes"], entry["rows"], entry["id"], self.schema
            require((shard.size, shard.rows, shard.id, shard.schema) == listed, "not the shard the manifest lists")
            self.opened[number] = shard
        return self.opened[number]

    def row(self, row: int) -> dict[str, Any]:
        first = 0
        for number, entry in enumerate(self.entries):
            if first <= row < first + entry["rows"]:
                return self.shard(number).row(row - first)
            first += entry["rows"]
        raise IndexError(row)

    def check_indexes(self) -> int:
        """Check each index that is present, and give their number."""
        present = [
            (number, entry)
            for number, entry in enumerate(self.entries)
            if "index_path" in entry and (self.path / entry["index_path"]).exists()
        ]
        for number, entry in present:
            path = self.path / entry["index_path"]
            require(hashlib.sha256(path.read_bytes()).hexdigest() == entry["index_sha256"], "wrong index digest")
            check_index(path, self.shard(number), self.indexed)
        return len(present)


# index.md


class Table(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]


def column_names(schema: list[Field]) -> list[str]:
    folded = [field.name.encode().lower() for field in schema]  # bytes.lower() folds ASCII alone.
    counts = Counter(folded)
    reserved = re.compile(rb"(|_row|_offset)\Z|_([0-9]+|len[0-9]*|height|width)_")
    return [
        f"_{position}_" + field.name.replace("\0", "")
        if counts[name] > 1 or b"\0" in name or reserved.match(name)
        else field.name
        for position, (field, name) in enumerate(zip(schema, folded, strict=True))
    ]


def index_items(field: Field, value: Any) -> list[Any]:
    if not isinstance(value, Numbers):
        return [] if value is None else value if isinstance(value, list) else [value]
    items = [item for (item,) in struct.iter_unpack("<" + ITEM_FORMATS[field.type], value.content)]
    if field.type == "bfloat16":
        return [struct.unpack("<f", struct.pack("<I", item << 16))[0] for item in items]
    return [f"{item:020d}" if field.type == "uint64" and item >= 2**63 else item for item in items]


def index_tables(shard: Shard, indexed: list[str]) -> tuple[dict[str, Table], set[tuple[str, str, str]]]:
    """Give the tables of a shard's index, and its B-trees as (name, table, column)."""
    rows, names = range(shard.rows), column_names(shard.schema)
    values, slots = [shard.row(row) for row in rows], [shard.slots(row) for row in rows]
    records: dict[str, list[Any]] = {"_row": list(rows), "_offset": [shard.offset(row) for row in rows]}
    tables = {"shard": Table(["id", "rows"], [(shard.id, shard.rows)]), "nans": Table(["field", "_row"], [])}
    trees = set()
    for position, (field, name) in enumerate(zip(shard.schema, names, strict=True)):
        if field.name not in indexed:
            continue
        found = [(row, item) for row in rows for item in index_items(field, values[row][field.name])]
        tables["nans"].rows.extend((position, row) for row, item in found if item != item)
        items = [(row, None if item != item else item) for row, item in found]
        if field.shape is None:
            records[name] = list(map(dict(items).get, rows))
            trees.add((f"by_{position}", "records", name))
        else:
            tables[f"items_{name}"] = Table(["_row", "value"], items)
            trees.add((f"by_{position}", f"items_{name}", "value"))
    for position, (field, name) in enumerate(zip(shard.schema, names, strict=True)):
        lengths = {
            f"_{prefix}_{name}": [slot.extents[k] if (slot := head[position]) else None for head in slots]
            for k, prefix in enumerate(field.extent_columns)
            if prefix
        }
        if len(records) + len(lengths) > 2000:
            break
        records |= lengths
    tables["records"] = Table(list(records), list(zip(*records.values(), strict=True)))
    return tables, trees


def check_index(path: Path, shard: Shard, indexed: list[str]) -> None:
    tables, trees = index_tables(shard, indexed)
    with parsing("index"), closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
        others = database.execute("SELECT type, name FROM sqlite_master WHERE type != 'index'")
        require(set(others) == {("table", name) for name in tables}, "the index has the wrong tables")
        found_trees = database.execute(
            "SELECT m.name, m.tbl_name, i.name FROM sqlite_master m, pragma_index_info(m.name) i WHERE type = 'index'"
        )
        require(set(found_trees) == trees, "the index has the wrong B-trees")
        for name, table in tables.items():
            cursor = database.execute('SELECT * FROM "{}" NOT INDEXED'.format(name.replace('"', '""')))
            require([column[0] for column in cursor.description] == table.columns, f"wrong columns in {name!r}")
            arrange = Counter if name == "nans" else list  # The rows of `nans` are in no set order.
            require(arrange(cursor) == arrange(table.rows), f"wrong rows in {name!r}")


# order.md


def draw(value: int, key: int, size: int) -> int:
    x = (value ^ key) * 0x9E3779B97F4A7C15 % 2**64
    x = (x ^ x >> 32) * 0xD6E8FEB86659FD93 % 2**64
    return (x >> 32) * size >> 32


def shuffled_row(n: int, seed: int, epoch: int, position: int) -> int:
    if not 0 <= position < n:
        raise IndexError(position)
    keys = struct.unpack("<8Q", hashlib.sha512(f"recordfmt/shuffle/{n}/{seed}/{epoch}".encode()).digest())
    a = max(16, math.isqrt(n - 1) + 1)
    b = max(16, (n + a - 1) // a)
    x = position
    while True:
        high, low = divmod(x, b)
        for r in (0, 2, 4, 6):
            high = (high + draw(low, keys[r], a)) % a
            low = (low + draw(high, keys[r + 1], b)) % b
        x = high * b + low
        if x < n:
            return x
