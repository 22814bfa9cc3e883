"""Feeds the parser of `tf.train.Example` mutated messages with valid checksums, and compares it with the twin.

An input is messages with `NEXT_MESSAGE` between them.
"""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np

from recordfmt.kernel import twin

from .comparing import kernels_for, plain

NEXT_MESSAGE = b"<next>"


def with_checksum(data: bytes) -> bytes:
    crc = twin.crc32c(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def parsed_examples(module: Any, messages: list[bytes]) -> list[Any]:
    """Parse messages as the records of a TFRecord file, and as one whose end is cut off or whose length is any."""
    file = b"".join(with_checksum(struct.pack("<Q", len(message))) + with_checksum(message) for message in messages)
    results = []
    for data in (file, file[: -len(messages)], with_checksum(messages[0][:8]) + file):
        buffer = np.array(bytearray(data), np.uint8)
        bounds = module.find_tfrecords(buffer)
        results.append(plain(bounds))
        for decode in (False, True):
            columns = module.parse_examples(buffer, bounds, decode)
            results.append(columns and {name: plain(column) for name, column in columns.items()})
    return results


def check(given: bytes) -> None:
    parsed = [parsed_examples(module, given.split(NEXT_MESSAGE)) for module in kernels_for(given)]
    assert parsed[0] == parsed[-1]


def sized(number: int, content: bytes) -> bytes:
    """Return a short field of a protocol buffer."""
    return bytes([number << 3 | 2, len(content)]) + content


def seeds() -> Iterator[bytes]:
    lists = [
        (1, sized(1, b"ab") * 2),
        (2, sized(1, bytes(8)) + b"\x0d1234"),
        (3, sized(1, b"\xff" * 9 + b"\1\2") + b"\x08\5"),
    ]
    message = sized(1, b"".join(sized(1, sized(1, b"f%d" % kind) + sized(2, sized(kind, one))) for kind, one in lists))
    yield message + NEXT_MESSAGE + message
