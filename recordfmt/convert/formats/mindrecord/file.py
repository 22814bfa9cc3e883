"""One MindRecord file: a JSON header, then pages that hold each row in two parts, one raw and one of blobs."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgpack
import numpy as np

from recordfmt.convert.common.binary_files import first_bytes, opened, read_exactly, reading
from recordfmt.convert.source import BadInput
from recordfmt.schema import Field

_HEADER_BYTES = 128 << 20
_SHARDS = 1000
_FILLER = bytes(4)


class _Span(NamedTuple):
    start: int
    end: int


class _Group(NamedTuple):
    rows: int
    raw: _Span
    blobs: _Span


def has_header(path: Path) -> bool:
    start = first_bytes(path, 128)
    return start[4:10] == b'\0\0\0\0{"' and b'"header_size"' in start


def is_encrypted(path: Path) -> bool:
    with opened(path, may_be_gzip=False) as file:
        file.seek(max(0, path.stat().st_size - 14))
        return file.read() in (b"AES-GCMENCRYPT", b"UDF-ENCENCRYPT")


def _header_text(path: Path) -> bytes:
    start = first_bytes(path, 10)
    size = int.from_bytes(start[:8], "little")
    if start[8:] == b'{"' and size <= _HEADER_BYTES:
        with opened(path, may_be_gzip=False) as file:
            file.seek(8)
            return read_exactly(file, size, f"{path}, header")
    if is_encrypted(path):
        raise BadInput(f"{path}: this MindRecord file is encrypted; read it with MindSpore and its key, and save it")
    if start == bytes(10):
        raise BadInput(f"{path}: the header is blank, as when a MindRecord writer stops before commit()")
    raise BadInput(f"{path}: not a MindRecord file, or its header is damaged")


def _count(value: Any, most: float = math.inf) -> int:
    if type(value) is not int or not 0 <= value <= most:
        raise ValueError(f"{value!r} is out of range")
    return value


class Shard:
    def __init__(self, path: Path) -> None:
        self.path = path
        text = _header_text(path)
        try:
            self._parse(json.loads(text))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise BadInput(f"{path}: the MindRecord header cannot be used: {error!r}") from error

    def _parse(self, header: Any) -> None:
        if header["version"] not in ("2.0", "3.0"):
            raise ValueError(f"version {header['version']} is unknown")
        self._packs_integers = header["version"] == "3.0"
        (about,) = header["schema"]
        self.description = str(about.get("desc") or "")
        self.fields = {name: Field.parse(name, kind) for name, kind in about["schema"].items()}
        self._blob_fields = [self.fields[name] for name in about["blob_fields"] or ()]
        self._raw_names = self.fields.keys() - {field.name for field in self._blob_fields}
        self.index = [self.fields[entry["index_field"]].name for entry in header["index_fields"] or ()]
        addresses = header["shard_addresses"]
        self.set_size = _count(len(addresses), _SHARDS)
        self.position = _count(header["shard_id"], self.set_size - 1)
        self.written_as = str(addresses[self.position])
        self.set_mark = hash((*addresses, *self.fields.values()))  # equal in all members of a set

        first, page_size = _count(header["header_size"]), _count(header["page_size"])
        raw: dict[int, _Span] = {}
        blobs: dict[int, tuple[int, _Span]] = {}
        for page in header["page"] or ():
            start = first + _count(page["page_id"]) * page_size
            used = _count(page["page_size"], page_size)
            if page["page_type"] == "RAW_DATA":
                for group in page["row_group_ids"] or ():
                    raw[group["id"]] = _Span(start + _count(group["offset"], used), start + used)
            else:
                rows = _count(page["end_row_id"] - page["start_row_id"], used // 8)
                blobs[page["page_type_id"]] = rows, _Span(start, start + used)
        if sorted(blobs) != list(range(len(raw))):
            raise ValueError("its raw pages and blob pages do not match")
        self._groups = [_Group(rows, raw[number], span) for number, (rows, span) in sorted(blobs.items())]
        self.rows = sum(group.rows for group in self._groups)

    def check_size(self) -> None:
        needed = max((max(group.raw.end, group.blobs.end) for group in self._groups if group.rows), default=0)
        with reading(self.path):
            size = self.path.stat().st_size
        if size < needed:
            raise BadInput(f"{self.path}: the file is cut short: it has {size:,} bytes, and needs {needed:,}")

    def records(self) -> Iterator[tuple[str, bytes, bytes]]:
        """Each row's place and two parts."""
        row = 0
        with opened(self.path, may_be_gzip=False) as raw, opened(self.path, may_be_gzip=False) as blobs:
            for group in filter(lambda group: group.rows, self._groups):
                raw.seek(group.raw.start)
                blobs.seek(group.blobs.start)
                for _ in range(group.rows):
                    place = f"{self.path}, record {row}"
                    yield place, _next_part(raw, group.raw, place), _next_part(blobs, group.blobs, place)
                    row += 1
                if blobs.tell() != group.blobs.end:
                    raise BadInput(f"{self.path}: the page that ends with record {row - 1} is damaged")

    def decode(self, raw: bytes, blobs: bytes) -> dict[str, Any]:
        row = {}
        if self._raw_names:  # else the part is a filler
            try:
                row = msgpack.unpackb(raw)
            except ValueError as error:
                raise BadInput(f"the record is damaged: {error!r}") from error
            if not isinstance(row, dict) or row.keys() != self._raw_names:
                raise BadInput("the record is damaged: its fields are not those of the schema")
        for field, data in zip(self._blob_fields, _split(blobs, len(self._blob_fields)), strict=True):
            try:
                row[field.name] = self._array(field, data) if field.is_numeric else data
            except ValueError as error:
                raise BadInput(f"field {field.name!r} is damaged: {error}") from error
        return row

    def _array(self, field: Field, data: bytes) -> Any:
        shape = field.shape or ()
        if self._packs_integers and field.dtype.kind == "i":
            return _unpack_integers(data).reshape(shape)
        least = field.dtype.itemsize * abs(math.prod(shape))
        is_filler = len(self._blob_fields) == 1 and data == _FILLER and least > len(_FILLER)
        return np.frombuffer(b"" if is_filler else data, field.dtype).reshape(shape)


def _next_part(file: IO[bytes], span: _Span, place: str) -> bytes:
    size = int.from_bytes(read_exactly(file, 8, place), "little")
    if file.tell() + size > span.end:
        raise BadInput(f"{place}: the file is damaged: a length of {size:,} bytes runs past its page")
    return read_exactly(file, size, place)


def _split(blobs: bytes, count: int) -> list[bytes]:
    if count < 2:
        return [blobs] * count
    values, end = [], 0
    for _ in range(count):
        start = end + 8
        end = start + int.from_bytes(blobs[end:start], "big")
        values.append(blobs[start:end])
    if end != len(blobs):
        raise BadInput("the record is damaged: the lengths of its blobs do not add up")
    return values


def _unpack_integers(data: bytes) -> Any:
    """A count, a two-bit code for each value's width, then the values."""
    count = int.from_bytes(data[:4], "big")
    first = 4 + (count + 3) // 4
    if first + count > len(data):
        raise ValueError(f"{len(data):,} bytes cannot hold {count:,} integers")
    packed = np.frombuffer(data + bytes(8), np.uint8)
    widths = 1 << (packed[4:first, None] >> np.array([6, 4, 2, 0]) & 3).ravel()[:count]
    if first + widths.sum() != len(data):
        raise ValueError("the widths of its integers do not add up")
    word_at = np.ndarray(len(data) + 1, "<i8", packed, strides=(1,))
    excess = 64 - 8 * widths
    return word_at[first + widths.cumsum() - widths] << excess >> excess
