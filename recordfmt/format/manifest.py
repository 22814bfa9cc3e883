"""The manifest, which lists a dataset's files and says what they hold: see spec/manifest.md."""

import functools
import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from recordfmt import limits
from recordfmt.errors import ArgumentError, CorruptError
from recordfmt.format import checked_json
from recordfmt.format.checked_json import member
from recordfmt.format.chunking import ChunkSettings, chunk_features, parse_chunks, stored_chunks
from recordfmt.format.entries import FileLayout, ShardEntry, SummaryEntry, parse_entries, parse_summaries
from recordfmt.format.index import Index, parse_index, paths_in, searchable_in, stored_index
from recordfmt.format.versions import (
    CHUNKS,
    EDIT_FEATURES,
    HISTORY,
    INDEX_PATHS,
    TYPE_FEATURES,
    VERSION,
    WORD_SEARCH,
    check_requires,
    check_type_features,
    check_version,
    type_features,
)
from recordfmt.schema import Schema
from recordfmt.schema.nested import is_too_deep

MANIFEST = "manifest.json"


class Stamp(NamedTuple):
    """A version's place in its dataset's history. The attributes are the stored keys: see spec/history.md."""

    origin: str  # the digest of the manifest with which the history started
    time: str
    operation: str
    next_row_id: int
    next_field_id: int
    last_removal: int  # the latest version that took a row or a value out of the dataset, or 0


@dataclass(frozen=True)
class Manifest:
    """The content of `manifest.json`.

    Attributes:
        schema: The dataset's fields.
        index: The names of the indexed fields, in schema order, and then the indexed paths.
        compression: The codec of each field that a writer who appends should compress.
        metadata: The user's own values.
        shards: The entries, in the order of their rows.
        generation: The version's number: 1 at first, and one more each time the manifest is replaced.
        patches: The entries of the files with updated values of a few rows, the oldest first.
        stored_field_ids: The id of each field, or None if the dataset has no history.
        stamp: None if the dataset had no history when this version was published.
        writer_requires: The features that a job must have to change the dataset, less the `index_features`.
        digest: The SHA-256 of the file, or None for a manifest that is not stored.
        written_digest: If the file's line ends have been changed to CR LF, the SHA-256 that it had before.
        chunks: How a writer who appends should chunk the fields. It is None only if no file can have a chunked value.
        summaries: The files that say what the indexes of its record files hold, the oldest first.
    """

    schema: Schema
    index: Index
    compression: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    shards: tuple[ShardEntry, ...] = ()
    generation: int = 1
    patches: tuple[ShardEntry, ...] = ()
    stored_field_ids: tuple[int, ...] | None = None
    stamp: Stamp | None = None
    writer_requires: tuple[str, ...] = ()
    digest: str | None = field(default=None, compare=False)
    written_digest: str | None = field(default=None, compare=False)
    chunks: ChunkSettings = None
    summaries: tuple[SummaryEntry, ...] = ()

    @property
    def rows(self) -> int:
        """The number of rows in the dataset."""
        return sum(self.shard_rows())

    def shard_rows(self) -> list[int]:
        """Return the number of rows that each shard gives the dataset."""
        if self.stamp is None:
            return [shard.rows for shard in self.shards]
        return [shard.live_rows for shard in self.shards]

    @property
    def field_ids(self) -> tuple[int, ...]:
        """The id of each field, which stays with it when it is renamed or moves."""
        return self.stored_field_ids or tuple(range(len(self.schema)))

    def field_id(self, name: str) -> int:
        """Return the id of the field that has this name."""
        return self.field_ids[self.schema.positions[name]]

    @functools.cached_property
    def layout(self) -> FileLayout:
        """The layout of a file that has just the dataset's fields."""
        return FileLayout(self.schema, self.field_ids, self.index)

    @property
    def origin(self) -> str | None:
        """What all versions in one history have in common: the digest of the first."""
        return self.stamp.origin if self.stamp else self.written_digest or self.digest

    @property
    def requires(self) -> tuple[str, ...]:
        """The features that a reader must have for edits. With none, the rows are simply the shards' records."""
        if self.stamp is None:
            return ()
        is_used = (
            any(shard.deleted for shard in self.shards),
            any(entry.layout for entry in self.entries()),
            any(shard.sides for shard in self.shards),
            bool(self.patches),
        )
        return tuple(feature for feature, used in zip(EDIT_FEATURES, is_used, strict=True) if used)

    @property
    def index_features(self) -> tuple[str, ...]:
        """What a writer must know for the paths and the searchable fields of any file, those that were dropped too."""
        layouts = {entry.layout for entry in self.entries() if entry.layout} if self.stamp else ()
        indexed = [*self.index, *(entry for layout in layouts for entry in layout.indexed)]
        is_used = {INDEX_PATHS: paths_in(indexed), WORD_SEARCH: searchable_in(indexed)}
        return tuple(feature for feature, used in is_used.items() if used)

    @property
    def has_paths(self) -> bool:
        """Whether any index has a path, of which release 1 knows nothing. It may be one into a dropped field."""
        return INDEX_PATHS in self.index_features

    def schemas(self) -> set[Schema]:
        """Return the dataset's schema and those of its record files, which may have fields that were dropped."""
        return {self.schema, *(entry.layout.schema for entry in (self.entries() if self.stamp else ()) if entry.layout)}

    def entries(self) -> Iterator[ShardEntry]:
        """Yield the entry of every record file: the shards, then each shard's side files, and then the patches."""
        yield from self.shards
        if self.stamp is not None:
            yield from (side for shard in self.shards for side in shard.sides)
            yield from self.patches

    def files(self) -> dict[str, str]:
        """Return the name and digest of each file that holds this version's rows or indexes."""
        files = {name: digest for entry in self.shards + self.patches for name, digest in entry.files().items()}
        return files | {summary.path: summary.sha256 for summary in self.summaries}

    def settings(self) -> "Manifest":
        """Return the manifest of a new dataset like this one, with no rows."""
        return Manifest(self.schema, self.index, self.compression, self.metadata, chunks=self.chunks)

    def stored(self) -> dict[str, Any]:
        """Return the JSON object, less its checksum."""
        stored = {
            "format": "recordfmt",
            "version": VERSION,
            "requires": [*self.requires, *chunk_features(self.chunks), *type_features(self.schemas())],
            "generation": self.generation,
            "schema": self.schema.stored(),
            **stored_index(self.index),
            "compression": self.compression,
            **stored_chunks(self.chunks),
            "metadata": self.metadata,
        }
        if needs := [*self.writer_requires, *self.index_features]:
            stored["writer_requires"] = needs
        if self.summaries:
            stored["summaries"] = [summary._asdict() for summary in self.summaries]
        if self.stamp is None:
            return stored | {"shards": [shard.stored() for shard in self.shards]}
        from recordfmt.format.edits import stored_with_edits

        return stored | stored_with_edits(self)

    @classmethod
    def from_stored(cls, stored: Any, digest: str | None = None) -> Self:
        """Return the manifest for a parsed JSON object, or raise KeyError, TypeError or ValueError."""
        generation, compression = member(stored, "generation", int), member(stored, "compression", dict)
        metadata, listed = member(stored, "metadata", dict), member(stored, "shards", list)
        if is_too_deep(metadata):
            raise ValueError(f"metadata is nested more than {limits.NESTING} deep")
        schema, shards = Schema.from_stored(stored["schema"]), parse_entries(listed)
        index, chunks = parse_index(schema, stored), parse_chunks(schema, stored)
        needs = tuple(member(stored, "writer_requires", list)) if "writer_requires" in stored else ()
        if needs and any(type(name) is not str for name in needs):
            raise TypeError("writer_requires must be an array of strings")
        needs = tuple(name for name in needs if name not in (INDEX_PATHS, WORD_SEARCH))
        summaries = parse_summaries(stored.get("summaries"))
        manifest = cls(
            schema,
            index,
            compression,
            metadata,
            shards,
            generation,
            writer_requires=needs,
            digest=digest,
            chunks=chunks,
            summaries=summaries,
        )
        if HISTORY not in needs:
            check_type_features([schema], stored["requires"])
            if set(stored["requires"]) - {CHUNKS, *TYPE_FEATURES} and digest is not None:
                raise ValueError("it requires edits, but has no history")
            return manifest
        from recordfmt.format.edits import parse_edits

        shards, patches, field_ids, stamp = parse_edits(stored, schema, index, shards)
        manifest = replace(manifest, shards=shards, patches=patches, stored_field_ids=field_ids, stamp=stamp)
        if unlisted := [feature for feature in manifest.requires if feature not in stored["requires"]]:
            raise ValueError(f"it uses {unlisted[0]!r} without requiring it")
        check_type_features(manifest.schemas(), stored["requires"])
        return manifest

    def pack(self) -> bytes:
        """Return the file's bytes."""
        data = checked_json.pack(self.stored(), listed=("schema", "summaries", "layouts", "shards", "patches"))
        if len(data) > limits.MANIFEST_BYTES:
            raise ArgumentError("the manifest would be above the limit of 256 MiB; use larger shards or less metadata")
        return data


def parse_manifest(data: bytes, path: str) -> Manifest:
    """Return the manifest that a file holds. `path` is for messages."""
    advice = "`recordfmt repair` can make a new dataset from the shards"
    written = checked_json.with_lf(data)
    if not checked_json.passes_checksum(written):  # first, so that a flipped bit is not taken for a later release
        if b'"recordfmt"' not in data and data.rstrip().endswith((b"}", b"]")):  # another program's JSON
            raise CorruptError(f"{path} is not recordfmt's manifest, or it is damaged")
        raise CorruptError(f"{path} fails its checksum: it is damaged or was edited; {advice}")
    try:
        stored = checked_json.load(data)
        if stored.get("format") != "recordfmt":
            raise CorruptError(f"{path} is not recordfmt's manifest, or it is damaged")
        check_version(stored["version"], path)
        check_requires(stored["requires"], path, [*EDIT_FEATURES, CHUNKS, *TYPE_FEATURES])
        manifest = Manifest.from_stored(stored, hashlib.sha256(data).hexdigest())
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        problem = f"it has no {error}" if isinstance(error, KeyError) else error
        raise CorruptError(f"{path} is damaged: {problem}; {advice}") from None
    return manifest if written is data else replace(manifest, written_digest=hashlib.sha256(written).hexdigest())
