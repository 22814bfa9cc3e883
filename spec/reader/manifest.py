"""manifest.md: JSON that ends in a checksum, and the keys that every manifest has."""

import json
import re
from pathlib import Path
from typing import Any

from .conventions import VALUE_FEATURES, check_requires, check_tree, check_version, crc32c, member, parsing, require

FEATURES = ("deleted_rows", "layouts", "side_files", "patches", *VALUE_FEATURES)
PART = r"[A-Za-z0-9_-][A-Za-z0-9_.-]*"


def read_checked_json(path: Path, format_name: str, features: tuple[str, ...] = ()) -> tuple[dict[str, Any], bytes]:
    """Give the object in a manifest or in `history.json`, and the file's bytes with LF for each CR LF."""
    with parsing(path.name):
        require(path.stat().st_size <= 256 << 20, "the file is over the limit")
        data = path.read_bytes().replace(b"\r\n", b"\n")
        require(data[-25:] == b'"checksum": "%08x"\n}\n' % crc32c(data[:-25]), f"wrong checksum of {path.name}")
        members: dict[str, Any] = json.loads(data.decode(), parse_constant=lambda name: require(False, "not JSON"))
    require(member(members, "format", str) == format_name, "another format's file")
    check_version(member(members, "version", int))
    check_requires(members, features)
    return members, data


def count(mapping: Any, key: str) -> int:
    number: int = member(mapping, key, int)
    require(0 <= number < 2**63, f"{key!r} is out of range")
    return number


def check_path(mapping: Any, key: str, suffix: str) -> None:
    require(re.fullmatch(rf"({PART}/)*{PART}\.{suffix}", member(mapping, key, str)), f"malformed {key!r}")


def check_hex(mapping: Any, key: str, digits: int = 64) -> None:
    require(re.fullmatch(f"[0-9a-f]{{{digits}}}", member(mapping, key, str)), f"malformed {key!r}")


def check_entry(entry: Any, suffix: str) -> None:
    """Check the seven keys that the entry of every record file has."""
    check_path(entry, "path", suffix)
    check_path(entry, "index_path", "db")
    check_hex(entry, "id")
    check_hex(entry, "index_sha256")
    count(entry, "bytes")
    count(entry, "index_bytes")
    require(count(entry, "rows") < 2**32, "too many rows in a shard")


def read_manifest(path: Path) -> tuple[dict[str, Any], bytes]:
    manifest, data = read_checked_json(path, "recordfmt", FEATURES)
    member(manifest, "generation", int)
    member(manifest, "compression", dict)
    check_tree(member(manifest, "metadata", dict))
    member(manifest, "shards", list)
    return manifest, data
