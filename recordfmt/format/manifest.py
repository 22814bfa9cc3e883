"""The manifest, which lists a dataset's shards and says what they hold: see spec/manifest.md."""

import hashlib
import itertools
import json
import operator
import reprlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from recordfmt import kernel, limits
from recordfmt.errors import ArgumentError, CorruptError
from recordfmt.format.index import check_index
from recordfmt.format.versions import VERSION, check_requires, check_version
from recordfmt.schema import Schema
from recordfmt.schema.nested import is_too_deep

MANIFEST = "manifest.json"
_ENDING_SIZE = 25  # the checksum's line and the closing brace
_PATH_CHARACTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-./"


class ShardEntry(NamedTuple):
    """What a manifest says of one shard and its index. The attributes are the stored keys, in their order."""

    path: str  # relative to the manifest's folder, as `index_path` is
    id: str  # the digest of the shard's content, which its trailer states too
    rows: int
    bytes: int
    index_path: str
    index_sha256: str
    index_bytes: int

    @classmethod
    def from_stored(cls, stored: Any) -> Self:
        """Return the entry for a parsed JSON object, or raise KeyError, TypeError or ValueError."""
        entry = cls._make(_entry_values(stored))
        if problem := _problem_in_entries([[value] for value in entry]):
            raise ValueError(
                f"the shard {str(entry.path)[:200]!r} with the index {str(entry.index_path)[:200]!r} has {problem}"
            )
        return entry

    def files(self) -> dict[str, str]:
        """Return the name and digest of the shard and of its index."""
        return {self.path: self.id, self.index_path: self.index_sha256}


_entry_values = operator.itemgetter(*ShardEntry._fields)


def _parse_entries(stored: list[Any]) -> tuple[ShardEntry, ...]:
    """Return the entries of a manifest's `shards`.

    They are checked and built column by column, as a Python call for each would take longer than parsing the file.
    """
    columns = [list(map(operator.itemgetter(name), stored)) for name in ShardEntry._fields]
    if stored and _problem_in_entries(columns):
        return tuple(map(ShardEntry.from_stored, stored))  # raises an error that names the shard at fault
    return tuple(map(tuple.__new__, itertools.repeat(ShardEntry), zip(*columns, strict=True)))


def _problem_in_entries(columns: list[list[Any]]) -> str | None:
    """Return what is wrong with some entries, given as a list for each attribute of `ShardEntry`, or None."""
    paths, ids, rows, sizes, index_paths, index_digests, index_sizes = columns
    if not (_are_paths(paths, ".rec") and _are_paths(index_paths, ".db") and _are_digests(ids + index_digests)):
        return "a malformed digest, or a path that is not a plain one inside the dataset"
    if set(map(type, rows + sizes + index_sizes)) != {int} or min(rows + index_sizes) < 0:
        return "impossible counts"
    # A shard's offset table alone takes 8 bytes for each row.
    if max(rows) > limits.SHARD_ROWS or any(map(operator.gt, [8 * count for count in rows], sizes)):
        return "impossible counts"
    return None


def _are_paths(paths: list[str], suffix: str) -> bool:
    """Return whether all paths end in `suffix` and stay inside the folder: no part is empty or starts with a dot."""
    joined = "/" + "/".join(paths)
    if "//" in joined or "/." in joined or not _is_made_of(joined, _PATH_CHARACTERS):
        return False
    return ("\n".join(paths) + "\n").count(suffix + "\n") == len(paths)


def _are_digests(digests: list[str]) -> bool:
    return _is_made_of("".join(digests), b"0123456789abcdef") and set(map(len, digests)) == {64}


def _is_made_of(text: str, characters: bytes) -> bool:
    return text.isascii() and not text.encode().translate(None, characters)


@dataclass(frozen=True)
class Manifest:
    """The content of `manifest.json`.

    Attributes:
        schema: The fields of every shard.
        index: The names of the indexed fields, in schema order.
        compression: The codec of each field that a writer who appends should compress.
        metadata: The user's own values.
        shards: The entries, in the order of their rows.
        generation: 1 at first, and one more each time the manifest is replaced.
        requires: The features that a reader must have.
        digest: The SHA-256 of the file, or None for a manifest that is not stored.
    """

    schema: Schema
    index: tuple[str, ...]
    compression: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    shards: tuple[ShardEntry, ...] = ()
    generation: int = 1
    requires: tuple[str, ...] = ()
    digest: str | None = field(default=None, compare=False)

    @property
    def rows(self) -> int:
        """The number of rows in all shards."""
        return sum(shard.rows for shard in self.shards)

    def stored(self) -> dict[str, Any]:
        """Return the JSON object, less its checksum."""
        return {
            "format": "recordfmt",
            "version": VERSION,
            "requires": list(self.requires),
            "generation": self.generation,
            "schema": self.schema.stored(),
            "index": list(self.index),
            "compression": self.compression,
            "metadata": self.metadata,
            "shards": [shard._asdict() for shard in self.shards],
        }

    @classmethod
    def from_stored(cls, stored: Any, digest: str | None = None) -> Self:
        """Return the manifest for a parsed JSON object, or raise KeyError, TypeError or ValueError."""
        kinds = {"generation": int, "compression": dict, "metadata": dict, "shards": list}
        for key, kind in kinds.items():
            if type(stored[key]) is not kind:
                raise TypeError(f"{key} cannot be {reprlib.repr(stored[key])}")
        if is_too_deep(stored["metadata"]):
            raise ValueError(f"metadata is nested more than {limits.NESTING} deep")
        schema, shards = Schema.from_stored(stored["schema"]), _parse_entries(stored["shards"])
        index = check_index(schema, stored["index"])
        generation, requires = stored["generation"], tuple(stored["requires"])
        return cls(schema, index, stored["compression"], stored["metadata"], shards, generation, requires, digest)

    def pack(self) -> bytes:
        """Return the file's bytes, with a line for each field and each shard so that versions compare well."""
        lines = ["{"]
        for key, value in self.stored().items():
            if key in ("schema", "shards") and value:
                lines += [f'"{key}": [', ",\n".join(f"  {_json(item)}" for item in value), "],"]
            else:
                lines.append(f'"{key}": {_json(value)},')
        checked = "\n".join([*lines, ""]).encode()
        if len(checked) + _ENDING_SIZE > limits.MANIFEST_BYTES:
            raise ArgumentError("the manifest would be above the limit of 256 MiB; use larger shards or less metadata")
        return checked + _ending(checked)


def _json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def _ending(checked: bytes | memoryview) -> bytes:
    """Return the end of a manifest that starts with the bytes `checked`."""
    return b'"checksum": "%08x"\n}\n' % kernel.crc32c(checked)


def parse_manifest(data: bytes, path: str) -> Manifest:
    """Return the manifest that a file holds. `path` is for messages."""
    advice = "`recordfmt repair` can make a new dataset from the shards"
    try:
        stored = json.loads(data.decode(), parse_constant=_refuse_constant)
        if type(stored) is not dict or stored.get("format") != "recordfmt":
            raise CorruptError(f"{path} is not recordfmt's manifest, or it is damaged")
        check_version(stored["version"], path)
        check_requires(stored["requires"], path)
        manifest = Manifest.from_stored(stored, hashlib.sha256(data).hexdigest())
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else error
        raise CorruptError(f"{path} is damaged: {problem}; {advice}") from None
    if b"\r" in data:  # version control may have changed the line ends
        data = data.replace(b"\r\n", b"\n")
    if data[-_ENDING_SIZE:] != _ending(memoryview(data)[:-_ENDING_SIZE]):
        raise CorruptError(f"{path} fails its checksum: it was damaged or edited; {advice}")
    return manifest
