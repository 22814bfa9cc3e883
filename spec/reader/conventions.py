"""README.md: refusals, checksums, versions, and the strict forms of JSON and MessagePack."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgpack
import zstandard

MAX_NESTING = 128
# The entries of `requires` that are about values. A header, a manifest and a journal can each have them.
VALUE_FEATURES = ("chunks", "float8", "audio", "video")


class Refused(Exception):
    """The data breaks a rule. `kind` is "damaged", "unsupported", "unfinished" or "absent"."""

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


def strings(mapping: Any, key: str) -> list[str]:
    items: list[str] = member(mapping, key, list)
    require(all(type(item) is str for item in items), f"{key!r} holds more than strings")
    return items


def check_requires(mapping: Any, known: tuple[str, ...] = ()) -> None:
    unknown = [feature for feature in strings(mapping, "requires") if feature not in known]
    require(not unknown, f"unknown features {unknown}", "unsupported")


def check_tree(value: Any, levels: int = MAX_NESTING) -> None:
    require(not isinstance(value, msgpack.ExtType), "a MessagePack extension type")
    if isinstance(value, list | dict):
        require(levels > 0, "nested too deeply")
        for child in [*value, *value.values()] if isinstance(value, dict) else value:
            check_tree(child, levels - 1)


def unpack(data: bytes, **limits: int) -> Any:
    with parsing("MessagePack"):  # An array or a map as a key cannot be hashed, and so is refused here.
        return msgpack.unpackb(data, strict_map_key=False, **limits)
