"""Read one MindRecord file.

A file is a JSON header and then pages of one size. Each row has two parts, which lie in different pages: a raw part,
with its scalars and text as msgpack, and a blob part, with its arrays and bytes. The rows of one blob page make a row
group, and a raw page holds the raw parts of one or more row groups.
"""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import msgpack
import numpy as np
from numpy.typing import NDArray

from recordfmt.convert.common.binary_files import first_bytes, open_binary, read_exactly, reading
from recordfmt.convert.source import BadInput, Record
from recordfmt.schema import Field

# MindRecord's own limits.
_MAX_HEADER_BYTES = 128 << 20
_MAX_FILES_IN_A_SET = 1000
_ENCRYPTION_TRAILERS = (b"AES-GCMENCRYPT", b"UDF-ENCENCRYPT")
_FILLER = bytes(4)  # what MindSpore writes in place of a part that would be empty


class _ByteRange(NamedTuple):
    """The offsets in the file at which some data starts and ends."""

    start: int
    end: int


class _RowGroup(NamedTuple):
    """A run of rows, and where their raw parts and their blob parts lie."""

    rows: int
    raw: _ByteRange
    blobs: _ByteRange


def has_header(path: Path) -> bool:
    """Return whether a file starts as a MindRecord file does: with a 64-bit length, and then its JSON header."""
    head = first_bytes(path, 128)
    return head[4:10] == b'\0\0\0\0{"' and b'"header_size"' in head


def is_encrypted(path: Path) -> bool:
    """Return whether a file ends as those do that MindSpore has encrypted."""
    with open_binary(path, may_be_gzip=False) as file:
        file.seek(max(0, path.stat().st_size - len(_ENCRYPTION_TRAILERS[0])))
        return file.read() in _ENCRYPTION_TRAILERS


class MindRecordFile:
    """One file of a MindRecord set, whose header has been read.

    Attributes:
        path: The file.
        description: The schema's `desc`, or "".
        fields: The fields by name.
        index: The names of the indexed fields.
        rows: The number of rows in this file.
        set_size: The number of files in its set.
        position: Its number in the set, counting from 0.
        original_name: The name under which it was written.
        set_key: A number that is equal for all the files of one set.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        text = _read_header(path)
        try:
            self._parse_header(json.loads(text))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            raise BadInput(f"{path}: the MindRecord header cannot be used: {error!r}") from error

    def _parse_header(self, header: Any) -> None:
        """Set the attributes. The header may be damaged in any way, and the caller catches what that raises."""
        if header["version"] not in ("2.0", "3.0"):
            raise ValueError(f"version {header['version']} is unknown")
        self._packs_integers = header["version"] == "3.0"
        (schema,) = header["schema"]
        self.description = str(schema.get("desc") or "")
        self.fields = {name: Field.parse(name, spelling) for name, spelling in schema["schema"].items()}
        self._blob_fields = [self.fields[name] for name in schema["blob_fields"] or ()]
        self._raw_names = self.fields.keys() - {field.name for field in self._blob_fields}
        self.index = [self.fields[entry["index_field"]].name for entry in header["index_fields"] or ()]
        names_in_set = header["shard_addresses"]
        self.set_size = _checked_count(len(names_in_set), _MAX_FILES_IN_A_SET)
        self.position = _checked_count(header["shard_id"], self.set_size - 1)
        self.original_name = str(names_in_set[self.position])
        self.set_key = hash((*names_in_set, *self.fields.values()))
        self._groups = _row_groups(header)
        self.rows = sum(group.rows for group in self._groups)

    def check_size(self) -> None:
        """Refuse a file that ends before its last row does."""
        needed = max((max(group.raw.end, group.blobs.end) for group in self._groups), default=0)
        with reading(self.path):
            size = self.path.stat().st_size
        if size < needed:
            raise BadInput(f"{self.path}: the file is cut short: it has {size:,} bytes, and needs {needed:,}")

    def encoded_rows(self) -> Iterator[tuple[str, bytes, bytes]]:
        """Yield each row's place, its raw part and its blob part."""
        row = 0
        with open_binary(self.path, may_be_gzip=False) as raw, open_binary(self.path, may_be_gzip=False) as blobs:
            for group in self._groups:
                raw.seek(group.raw.start)
                blobs.seek(group.blobs.start)
                for _ in range(group.rows):
                    place = f"{self.path}, record {row}"
                    yield place, _read_part(raw, group.raw, place), _read_part(blobs, group.blobs, place)
                    row += 1
                if blobs.tell() != group.blobs.end:
                    raise BadInput(f"{self.path}: the page that ends with record {row - 1} is damaged")

    def decode(self, raw: bytes, blobs: bytes) -> Record:
        """Return the record that a row's two parts hold."""
        record = {}
        if self._raw_names:  # otherwise the raw part is a filler
            try:
                record = msgpack.unpackb(raw)
            except ValueError as error:
                raise BadInput(f"the record is damaged: {error!r}") from error
            if not isinstance(record, dict) or record.keys() != self._raw_names:
                raise BadInput("the record is damaged: its fields are not those of the schema")
        for field, data in zip(self._blob_fields, _split_blobs(blobs, len(self._blob_fields)), strict=True):
            try:
                record[field.name] = self._decode_array(field, data) if field.is_numeric else data
            except ValueError as error:
                raise BadInput(f"field {field.name!r} is damaged: {error}") from error
        return record

    def _decode_array(self, field: Field, data: bytes) -> NDArray[Any]:
        """Return the array in a blob, or raise `ValueError`."""
        shape = field.shape or ()
        if self._packs_integers and field.dtype.kind == "i":
            return _unpack_integers(data).reshape(shape)
        # A row whose only blob is an empty array has a filler. It can be told from data only if it is too short for it.
        smallest_non_empty = field.dtype.itemsize * abs(math.prod(shape))
        is_filler = len(self._blob_fields) == 1 and data == _FILLER and smallest_non_empty > len(_FILLER)
        return np.frombuffer(b"" if is_filler else data, field.dtype).reshape(shape)


def _read_header(path: Path) -> bytes:
    """Return the JSON text of a file's header, or raise a `BadInput` that says why it has none."""
    head = first_bytes(path, 10)
    size = int.from_bytes(head[:8], "little")
    if head[8:] == b'{"' and size <= _MAX_HEADER_BYTES:
        with open_binary(path, may_be_gzip=False) as file:
            file.seek(8)
            return read_exactly(file, size, f"{path}, header")
    if is_encrypted(path):
        raise BadInput(f"{path}: this MindRecord file is encrypted; read it with MindSpore and its key, and save it")
    if head == bytes(10):
        raise BadInput(f"{path}: the header is blank, as when a MindRecord writer stops before commit()")
    raise BadInput(f"{path}: not a MindRecord file, or its header is damaged")


def _checked_count(value: object, most: float = math.inf) -> int:
    """Return a number from a header if it is an integer from 0 to `most`, and otherwise raise `ValueError`."""
    if type(value) is not int or not 0 <= value <= most:
        raise ValueError(f"{value!r} is out of range")
    return value


def _row_groups(header: Any) -> list[_RowGroup]:
    """Return the row groups that have rows, in order, from a header's list of pages."""
    first_page, page_size = _checked_count(header["header_size"]), _checked_count(header["page_size"])
    raw: dict[int, _ByteRange] = {}
    blobs: dict[int, tuple[int, _ByteRange]] = {}
    for page in header["page"] or ():
        start = first_page + _checked_count(page["page_id"]) * page_size
        used = _checked_count(page["page_size"], page_size)
        if page["page_type"] == "RAW_DATA":
            for group in page["row_group_ids"] or ():
                raw[group["id"]] = _ByteRange(start + _checked_count(group["offset"], used), start + used)
        else:
            rows = _checked_count(page["end_row_id"] - page["start_row_id"], used // 8)  # each has an 8-byte length
            blobs[page["page_type_id"]] = rows, _ByteRange(start, start + used)
    if sorted(blobs) != list(range(len(raw))):
        raise ValueError("its raw pages and blob pages do not match")
    groups = [_RowGroup(rows, raw[number], blob_range) for number, (rows, blob_range) in sorted(blobs.items())]
    return [group for group in groups if group.rows]


def _read_part(file: IO[bytes], page: _ByteRange, place: str) -> bytes:
    """Read the next part of a row: a little-endian 64-bit length, and then as many bytes."""
    size = int.from_bytes(read_exactly(file, 8, place), "little")
    if file.tell() + size > page.end:
        raise BadInput(f"{place}: the file is damaged: a length of {size:,} bytes runs past its page")
    return read_exactly(file, size, place)


def _split_blobs(blobs: bytes, count: int) -> list[bytes]:
    """Return the `count` blobs in a row's blob part. If there are several, each follows a big-endian 64-bit length."""
    if count == 0:
        return []
    if count == 1:
        return [blobs]
    values, end = [], 0
    for _ in range(count):
        start = end + 8
        end = start + int.from_bytes(blobs[end:start], "big")
        values.append(blobs[start:end])
    if end != len(blobs):
        raise BadInput("the record is damaged: the lengths of its blobs do not add up")
    return values


def _unpack_integers(data: bytes) -> NDArray[np.int64]:
    """Decode packed integers: a count, a two-bit code for each value's width of 1, 2, 4 or 8 bytes, and the values."""
    count = int.from_bytes(data[:4], "big")
    values_start = 4 + (count + 3) // 4
    if values_start + count > len(data):
        raise ValueError(f"{len(data):,} bytes cannot hold {count:,} integers")
    padded = np.frombuffer(data + bytes(8), np.uint8)
    codes = ((padded[4:values_start, None] >> np.array([6, 4, 2, 0])) & 3).ravel()[:count]
    widths = 1 << codes
    if values_start + widths.sum() != len(data):
        raise ValueError("the widths of its integers do not add up")
    # Read eight bytes at each value's offset. Shifting up and down then drops the excess and extends the sign.
    word_at_offset = np.ndarray(len(data) + 1, "<i8", padded, strides=(1,))
    excess_bits = 64 - 8 * widths
    values: NDArray[np.int64] = word_at_offset[values_start + widths.cumsum() - widths] << excess_bits >> excess_bits
    return values
