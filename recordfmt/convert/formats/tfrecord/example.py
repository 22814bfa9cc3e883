"""The protocol buffer `tf.train.Example`: a map from names to lists of bytes, floats or integers."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from recordfmt.convert.source import BadInput

_KINDS = {1: "bytes", 2: "float32", 3: "int64"}
_VARINT, _SIZED, _FIXED32 = 0, 2, 5
_WIRES = {"bytes": (_SIZED,), "float32": (_SIZED, _FIXED32), "int64": (_SIZED, _VARINT)}
_CONTINUED = bytes(range(128, 256))
_NOT_EXAMPLE = "the record is not a tf.train.Example"


class HasSequences(BadInput):
    pass


class Feature(NamedTuple):
    kind: str
    pieces: list[bytes]  # a value each for bytes; else any number of values, still encoded

    def length(self) -> int:
        if self.kind == "bytes":
            return len(self.pieces)
        data = b"".join(self.pieces)
        return len(data) // 4 if self.kind == "float32" else len(data.translate(None, _CONTINUED))

    def values(self) -> Any:
        if self.kind == "bytes":
            return self.pieces
        data = b"".join(self.pieces)
        if self.kind == "int64":
            return _integers(data)
        if len(data) % 4:
            raise BadInput(_NOT_EXAMPLE)
        return np.frombuffer(data, "<f4")


def parse(record: bytes) -> dict[str, Feature | None]:
    """None is a feature of no kind, which TensorFlow too reads as absent."""
    features: dict[str, Feature | None] = {}
    for number, content in _messages(record, (1, 2)):
        if number == 2 and content:
            raise HasSequences("the record is a SequenceExample, whose feature lists cannot be converted")
        for _, entry in _messages(content, (1,)):
            parts = dict(_messages(entry, (1, 2)))
            try:
                features[parts.get(1, b"").decode()] = _feature(parts.get(2, b""))
            except UnicodeDecodeError:
                raise BadInput(_NOT_EXAMPLE) from None
    return features


def _feature(data: bytes) -> Feature | None:
    feature = None
    for kind, content in _messages(data, (1, 2, 3)):
        if feature is None or feature.kind != _KINDS[kind]:
            feature = Feature(_KINDS[kind], [])
        for number, wire, piece in _fields(content):
            if number != 1 or wire not in _WIRES[feature.kind]:
                raise BadInput(_NOT_EXAMPLE)
            feature.pieces.append(piece)
    return feature


def _messages(data: bytes, numbers: tuple[int, ...]) -> Iterator[tuple[int, bytes]]:
    for number, wire, content in _fields(data):
        if wire != _SIZED or number not in numbers:
            raise BadInput(_NOT_EXAMPLE)
        yield number, content


def _fields(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    end = 0
    while end < len(data):
        tag, start = _varint(data, end)
        wire = tag & 7
        if wire == _SIZED:
            size, start = _varint(data, start)
            end = start + size
        else:
            end = _varint(data, start)[1] if wire == _VARINT else start + 4  # callers refuse the other wire types
        if end > len(data):
            raise BadInput(_NOT_EXAMPLE)
        yield tag >> 3, wire, data[start:end]


def _varint(data: bytes, start: int) -> tuple[int, int]:
    value = 0
    for at, byte in enumerate(data[start : start + 10]):
        value |= (byte & 127) << 7 * at
        if byte < 128:
            return value, start + at + 1
    raise BadInput(_NOT_EXAMPLE)


def _integers(data: bytes) -> Any:
    encoded = np.frombuffer(data, np.uint8)
    if data.isascii():  # each takes one byte
        return encoded.astype(np.int64)
    ends = np.flatnonzero(encoded < 128) + 1
    sizes = np.diff(ends, prepend=0)
    if data[-1] >= 128 or sizes.max() > 10:
        raise BadInput(_NOT_EXAMPLE)
    shifts = 7 * (np.arange(len(data)) - np.repeat(ends - sizes, sizes))
    return np.bitwise_or.reduceat((encoded & 127).astype(np.int64) << shifts, ends - sizes)
