"""Find the records of a TFRecord file and parse the `tf.train.Example` in each, without TensorFlow or protobuf.

A record is a 64-bit length and its checksum, which make its header, and then the data and its checksum. The data is a
protocol buffer with these messages and field numbers:

    Example   1: Features     (a SequenceExample also has 2: its feature lists)
    Features  1: any number of entries, each with 1: a name, and 2: a Feature
    Feature   one of 1: a list of bytes, 2: a list of floats, 3: a list of integers
    a list    1: its values, one by one or packed

The functions for a single record exist only here. With either kernel, they tell what is wrong with a bad one.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordfmt.kernel.contract import Bytes, FeatureColumn, Integers
from recordfmt.kernel.twin.checksum import crc32c

HEADER_BYTES = 12
_LENGTH_BYTES = 8
_CHECKSUM_BYTES = 4
_TYPES_BY_FIELD_NUMBER = {1: "bytes", 2: "float32", 3: "int64"}
_VARINT, _LENGTH_DELIMITED, _FIXED32 = 0, 2, 5  # protobuf's wire types
_ALLOWED_WIRE_TYPES = {
    "bytes": (_LENGTH_DELIMITED,),
    "float32": (_LENGTH_DELIMITED, _FIXED32),
    "int64": (_LENGTH_DELIMITED, _VARINT),
}
_MAX_VARINT_BYTES = 10
_CONTINUATION_BYTES = bytes(range(128, 256))  # every byte of a varint but its last is one of these
_NOT_AN_EXAMPLE = "the record is not a tf.train.Example"


class BadExample(Exception):
    """A record fails its checksum, or holds no well-formed `Example`."""


class SequenceExampleError(BadExample):
    """The record is a `SequenceExample` with feature lists, which cannot be converted."""


class Feature(NamedTuple):
    """One feature of an example: a list of values that have not been decoded yet.

    Attributes:
        type: "bytes", "float32" or "int64".
        pieces: For bytes, the values. For numbers, pieces that each hold any number of encoded values.
    """

    type: str
    pieces: list[bytes]

    def length(self) -> int:
        """Return the number of values, without decoding them."""
        if self.type == "bytes":
            return len(self.pieces)
        data = b"".join(self.pieces)
        return len(data) // 4 if self.type == "float32" else len(data.translate(None, _CONTINUATION_BYTES))

    def values(self) -> list[bytes] | NDArray[Any]:
        """Return the values: a list of bytes, or an array of numbers."""
        if self.type == "bytes":
            return self.pieces
        data = b"".join(self.pieces)
        return _decode_varints(data) if self.type == "int64" else np.frombuffer(data, "<f4")


def find_tfrecords(buffer: Bytes) -> Integers:
    """Return the start of each record in a buffer, and then the end of the last.

    They end before the first record that is not whole, or whose length fails its checksum.
    """
    bounds = [0]
    while is_header(header := bytes(buffer[bounds[-1] : bounds[-1] + HEADER_BYTES])):
        end = bounds[-1] + HEADER_BYTES + int.from_bytes(header[:_LENGTH_BYTES], "little") + _CHECKSUM_BYTES
        if end > len(buffer):
            break
        bounds.append(end)
    return np.array(bounds, np.int64)


def parse_examples(buffer: Bytes, bounds: Integers, decode: bool) -> dict[str, FeatureColumn] | None:
    """Verify the records between `bounds`, and return their features as columns, by name.

    Args:
        buffer: The records.
        bounds: The start of each, and then the end of the last.
        decode: Whether the columns are to have their values.

    Returns:
        None if the records have to be parsed one by one: if one is bad, or a feature has values of two types.
    """
    found: dict[str, dict[int, Feature]] = {}
    try:
        for row, (start, end) in enumerate(itertools.pairwise(bounds.tolist())):
            if not 0 <= start <= end <= len(buffer) or end - start < HEADER_BYTES + _CHECKSUM_BYTES:
                raise ValueError("no record there")
            for name, feature in parse_record(bytes(buffer[start:end])).items():
                by_row = found.setdefault(name, {})
                if feature is not None:
                    by_row[row] = feature
        return {name: _as_column(by_row, decode) for name, by_row in found.items()}
    except BadExample:
        return None


def _as_column(by_row: dict[int, Feature], decode: bool) -> FeatureColumn:
    lengths = [feature.length() for feature in by_row.values()]
    filled = list(itertools.compress(by_row.values(), lengths))
    if len({feature.type for feature in filled}) > 1:
        raise BadExample("a feature has values of two types")
    list_type = filled[0].type if filled else None
    pieces = [piece for feature in filled for piece in feature.pieces]
    values = Feature(list_type, pieces).values() if list_type and decode else None
    return FeatureColumn(list_type, np.array(list(by_row), np.int64), np.array(lengths, np.int64), values)


def is_header(header: bytes) -> bool:
    """Return whether some bytes are a record's length and its checksum."""
    return _masked_checksum(header[:_LENGTH_BYTES]) == header[_LENGTH_BYTES:]


def _masked_checksum(data: bytes) -> bytes:
    """Return the checksum that TFRecord stores: a CRC-32C, rotated by 15 bits and added to a constant."""
    crc = crc32c(data)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(_CHECKSUM_BYTES, "little")


def parse_record(record: bytes) -> dict[str, Feature | None]:
    """Verify a whole record, and return its example's features by name.

    A feature with no list is None: TensorFlow too reads it as absent.
    """
    data = record[HEADER_BYTES:-_CHECKSUM_BYTES]
    if _masked_checksum(data) != record[-_CHECKSUM_BYTES:]:
        raise BadExample("the record fails its checksum")
    features: dict[str, Feature | None] = {}
    for number, content in _submessages(data, (1, 2)):
        if number == 2 and content:
            raise SequenceExampleError("the record is a SequenceExample, whose feature lists cannot be converted")
        for _, entry in _submessages(content, (1,)):
            parts = dict(_submessages(entry, (1, 2)))
            name, feature = parts.get(1, b""), parts.get(2, b"")
            try:
                features[name.decode()] = _parse_feature(feature)
            except UnicodeDecodeError:
                raise BadExample(_NOT_AN_EXAMPLE) from None
    return features


def _parse_feature(data: bytes) -> Feature | None:
    """Parse a Feature message. As in protobuf, lists of one type are joined, and one of another type replaces them."""
    feature = None
    for list_number, content in _submessages(data, (1, 2, 3)):
        list_type = _TYPES_BY_FIELD_NUMBER[list_number]
        if feature is None or feature.type != list_type:
            feature = Feature(list_type, [])
        for number, wire_type, piece in _wire_fields(content):
            if number != 1 or wire_type not in _ALLOWED_WIRE_TYPES[list_type] or _is_cut_short(list_type, piece):
                raise BadExample(_NOT_AN_EXAMPLE)
            feature.pieces.append(piece)
    return feature


def _is_cut_short(list_type: str, piece: bytes) -> bool:
    """Return whether a piece of a list ends in the middle of a number."""
    if list_type == "float32":
        return len(piece) % 4 != 0
    return list_type == "int64" and not piece[-1:].isascii()


def _submessages(data: bytes, allowed_numbers: tuple[int, ...]) -> Iterator[tuple[int, bytes]]:
    """Yield the number and content of each field of a message that may hold only messages and text."""
    for number, wire_type, content in _wire_fields(data):
        if wire_type != _LENGTH_DELIMITED or number not in allowed_numbers:
            raise BadExample(_NOT_AN_EXAMPLE)
        yield number, content


def _wire_fields(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """Yield the number, the wire type and the encoded content of each field of a message."""
    end = 0
    while end < len(data):
        tag, start = _read_varint(data, end)
        wire_type = tag & 7
        if wire_type == _LENGTH_DELIMITED:
            size, start = _read_varint(data, start)
            end = start + size
        elif wire_type == _VARINT:
            _, end = _read_varint(data, start)
        else:
            end = start + 4  # right only for _FIXED32, but callers refuse the other wire types
        if end > len(data):
            raise BadExample(_NOT_AN_EXAMPLE)
        yield tag >> 3, wire_type, data[start:end]


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    """Return the varint at `start`, and the offset that follows it."""
    value = 0
    for position, byte in enumerate(data[start : start + _MAX_VARINT_BYTES]):
        value |= (byte & 127) << (7 * position)
        if byte < 128:
            return value, start + position + 1
    raise BadExample(_NOT_AN_EXAMPLE)


def _decode_varints(data: bytes) -> NDArray[np.int64]:
    """Decode a run of varints all at once."""
    encoded = np.frombuffer(data, np.uint8)
    if data.isascii():  # no byte is continued, so each is one value
        return encoded.astype(np.int64)
    ends = np.flatnonzero(encoded < 128) + 1
    sizes = np.diff(ends, prepend=0)
    if sizes.max() > _MAX_VARINT_BYTES:
        raise BadExample(_NOT_AN_EXAMPLE)
    starts = ends - sizes
    shifts = 7 * (np.arange(len(data)) - np.repeat(starts, sizes))
    values: NDArray[np.int64] = np.bitwise_or.reduceat((encoded & 127).astype(np.int64) << shifts, starts)
    return values
