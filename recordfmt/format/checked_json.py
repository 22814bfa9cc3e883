"""JSON files that end in their own checksum: see "Checksum" in spec/manifest.md."""

import json
import reprlib
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from recordfmt import kernel

T = TypeVar("T")
_ENDING_SIZE = 25  # the checksum's line and the closing brace
_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def pack(members: Mapping[str, Any], listed: Collection[str] = ()) -> bytes:
    """Return the file's bytes. Each item of the members `listed` gets a line, so that versions compare well."""
    lines = ["{"]
    for key, value in members.items():
        if key in listed and value:
            lines += [f'"{key}": [', ",\n".join(f"  {_json(item)}" for item in value), "],"]
        else:
            lines.append(f'"{key}": {_json(value)},')
    checked = "\n".join([*lines, ""]).encode()
    return checked + _ending(checked)


def load(data: bytes) -> Any:
    """Return what a file holds, whatever its checksum. Raise ValueError or RecursionError if it is not strict JSON."""
    return json.loads(data.decode(), parse_constant=_refuse_constant)


def with_lf(data: bytes) -> bytes:
    """Return a file's bytes as they were written, before version control may have changed its line ends to CR LF."""
    return data.replace(b"\r\n", b"\n") if b"\r" in data else data


def passes_checksum(data: bytes) -> bool:
    """Return whether a file ends in the checksum of the rest. `data` is the result of `with_lf`."""
    return data[-_ENDING_SIZE:] == _ending(memoryview(data)[:-_ENDING_SIZE])


def member(stored: Any, key: str, kind: type[T]) -> T:
    """Return a member of a parsed object, or raise KeyError, or TypeError unless it has just this type."""
    value = stored[key]
    if type(value) is not kind:
        raise TypeError(f"{key} cannot be {reprlib.repr(value)}")
    return value


def natural(stored: Any, key: str | int) -> int:
    """Return a member or an item that must be an integer from 0 to 2^63 - 1."""
    value = stored[key]
    if type(value) is not int or not 0 <= value < 1 << 63:
        raise ValueError(f"{key if isinstance(key, str) else 'an id or a version'} cannot be {reprlib.repr(value)}")
    return value


def naturals(stored: Any, key: str) -> tuple[int, ...]:
    """Return a member that must be an array of such integers."""
    values = member(stored, key, list)
    return tuple(natural(values, at) for at in range(len(values)))


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _ending(checked: bytes | memoryview) -> bytes:
    """Return the end of a file that starts with the bytes `checked`."""
    return b'"checksum": "%08x"\n}\n' % kernel.crc32c(checked)
