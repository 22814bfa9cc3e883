"""Checking a writer's arguments, and combining them with what the dataset already has."""

import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from recordfmt import limits
from recordfmt.arguments import choice, integer, parse_size
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.format.chunking import WHOLE_AXIS, Chunking, ChunkSettings, can_chunk
from recordfmt.format.index import IndexEntry, choose_index, index_names, searchable_in, with_search, without_search
from recordfmt.format.manifest import Manifest
from recordfmt.format.shard import Header
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema import Field, Schema, nested
from recordfmt.schema.arrow_origins import Origins, appended_origins, origins_in, origins_of_fields, with_origins
from recordfmt.schema.classes import all_classes, class_difference
from recordfmt.schema.refusal import Refusal

Compression = str | Mapping[str, str | None] | None  # a codec for all fields, or one for each field that is named
Chunks = Mapping[str, Sequence[int] | int | str | None] | None  # a chunk's shape or size for each field that is named
_Names = TypeVar("_Names")
_LONGEST_SIDE = 512  # a bare number up to this is more likely meant as a chunk's side than as its bytes


def check_metadata(metadata: object) -> dict[str, Any]:
    """Return a copy of a user's metadata in plain JSON types, or raise if JSON cannot hold it."""
    if not isinstance(metadata, Mapping | None):
        raise ArgumentTypeError(f"metadata must be a dict, not {reprlib.repr(metadata)}")
    try:
        return dict(nested.plain(metadata or {}, json=True))
    except Refusal as refusal:
        raise ArgumentError(f"metadata is stored as JSON, and has {refusal}") from None


def reusable(names: _Names) -> _Names | list[Any]:
    """Return a user's `index` or `search` argument in a form that can be read twice, as an iterator cannot."""
    return list(names) if isinstance(names, Iterator) else names


def chunks_argument(settings: ChunkSettings) -> Chunks:
    """Return a dataset's chunking as a writer's argument. Sizes have their unit, so that none draws a warning."""
    return settings and {name: f"{one}B" if isinstance(one, int) else one for name, one in settings.items()}


@dataclass(frozen=True)
class WriterOptions:
    """The arguments of a writer that end up in the manifest. None means that the user did not choose."""

    schema: Schema | None
    index: str | Iterable[IndexEntry] | None
    compression: Compression
    metadata: dict[str, Any]
    chunks: Chunks = None
    search: str | Iterable[str] | None = None

    def for_new_dataset(self) -> Manifest:
        """Return the manifest, with no shards yet, of a dataset that is created or overwritten."""
        if self.schema is None:
            raise SchemaError("a new dataset needs a schema, as in {'label': 'int64'}; rf.write can infer one")
        for field in self.schema:
            if field.nullable and 0 in (field.shape or ()) and not field.varies:
                why = "has no items, so a batch's mask could not tell None from a value"
                raise SchemaError(f"field {field.name!r} of type {field} {why}; use -1 for the size", field=field.name)
        index = with_search(self.schema, choose_index(self.schema, self.index), self.search)
        Header(self.schema, index, {}).pack()  # refuses a schema that is too large
        metadata = with_origins(self.metadata, origins_of_fields(origins_in(self.metadata), self.schema))
        compression, chunks = (
            _compressed_fields(self.schema, self.compression),
            _chunked_fields(self.schema, self.chunks),
        )
        return Manifest(self.schema, index, compression, metadata, chunks=chunks or None)

    def for_existing(self, existing: Manifest, whose: str) -> Manifest:
        """Return the manifest, with no shards yet, for rows that join others, or raise if the options contradict it.

        Records are mappings, so the fields may be given in any order.

        Args:
            existing: The manifest of the dataset that is appended to, or the settings of the job that is resumed.
            whose: What to call that dataset or job in messages.
        """
        schema = existing.schema
        if self.schema is not None and self.schema.spelling() != schema.spelling():
            raise SchemaError(f"the schemas differ: {schema.difference(self.schema, whose, 'the one given')}")
        index = existing.index if self.index is None else choose_index(schema, self.index)
        if without_search(index) != without_search(existing.index):
            raise ArgumentError(
                f"{whose} indexes {index_names(schema, existing.index)}, not {index_names(schema, index)}; leave index "
                "out, and change it afterwards with `recordfmt reindex --index`"
            )
        if (index := with_search(schema, existing.index, self.search)) != existing.index:
            raise ArgumentError(
                f"{whose} has the searchable fields {searchable_in(existing.index)}, not {searchable_in(index)}; leave "
                "search out, and change it afterwards with `recordfmt reindex --search`"
            )
        compression = existing.compression if self.compression is None else _compressed_fields(schema, self.compression)
        if difference := class_difference([(whose, existing.metadata), ("the new rows", self.metadata)]):
            raise SchemaError(f"{difference}; give the rows the dataset's labels, and pass its classes as `metadata`")
        metadata = existing.metadata | self.metadata | all_classes([existing.metadata, self.metadata])
        metadata = with_origins(metadata, _origins_after_append(existing, self.metadata, whose))
        return Manifest(schema, existing.index, compression, metadata, chunks=self._chunks_after(existing))

    def _chunks_after(self, existing: Manifest) -> ChunkSettings:
        """Return the chunking for rows that join others. A field that the user did not name keeps its own."""
        given = _chunked_fields(existing.schema, self.chunks)
        if existing.chunks is None:
            return given or None
        return {name: one for name, one in existing.chunks.items() if name not in (self.chunks or ())} | given


def _origins_after_append(existing: Manifest, metadata: Mapping[str, Any], whose: str) -> Origins:
    """Return the Arrow types that still hold once rows with this metadata are added, and warn of any that does not."""
    own, added = origins_in(existing.metadata), origins_of_fields(origins_in(metadata), existing.schema)
    kept = appended_origins(own, added)
    for name in own:
        if name not in kept:
            warn_caller(
                f"field {name!r} is {own[name]['meaning']} in {whose} and {added[name].get('meaning', 'plain')} in the "
                "new rows; each value is stored as it is, and the field forgets its Arrow type"
            )
    return kept


def _compressed_fields(schema: Schema, compression: Compression) -> dict[str, str]:
    """Return the codec of each field to compress. Scalars are left out, as a record's head is never compressed."""
    codecs = compression if isinstance(compression, Mapping) else dict.fromkeys(schema.positions, compression)
    for codec in codecs.values():
        choice("compression", codec, ("zstd", None))
    return {field.name: "zstd" for field in schema.pick(codecs) if codecs[field.name] and not field.is_scalar}


def _chunked_fields(schema: Schema, chunks: Chunks) -> dict[str, Chunking]:
    """Return the chunking of each field that a user's argument gives one, or raise if it is mistaken."""
    if chunks is None:
        return {}
    if not isinstance(chunks, Mapping):
        raise ArgumentTypeError(
            "chunks must map fields to a shape or a size, as in {'scan': (32, 32, 32), 'clip': '256kB'}, not "
            f"{reprlib.repr(chunks)}"
        )
    return {one.name: _chunking(one, given) for one in schema.pick(chunks) if (given := chunks[one.name]) is not None}


def _chunking(field: Field, given: object) -> Chunking:
    name = f"chunks[{field.name!r}]"
    if not can_chunk(field):
        raise ArgumentError(f"{name}: only arrays, bytes, audio and video can be chunked, and the field is {field}")
    if not isinstance(given, list | tuple):
        if (size := parse_size(name, given)) > limits.CHUNK_BYTES:
            raise ArgumentError(f"{name} must be at most 1GiB, not {given!r}")
        if (axes := len(field.shape or ())) > 1 and size <= _LONGEST_SIDE and str(given).isdigit():
            warn_caller(
                f"{name} is {size}, which means chunks of {size} bytes; for {size} items along each axis, pass "
                f"{(size,) * axes}. Passing '{size}B' avoids this warning."
            )
        return size
    if not field.is_numeric:
        raise ArgumentError(
            f"{name} must be a size such as '256kB', as the field is {field}, not {reprlib.repr(given)}"
        )
    steps = tuple(integer(f"each size in {name}", step, WHOLE_AXIS) for step in given)
    if len(steps) != len(field.shape or ()) or 0 in steps:
        raise ArgumentError(
            f"{name} must have a size above 0, or -1 for all of it, for each axis of {field}, not {reprlib.repr(given)}"
        )
    pairs = zip(steps, field.shape or (), strict=True)
    known = [min(step, size) if min(step, size) >= 0 else max(step, size, 1) for step, size in pairs]
    if field.dtype.itemsize * math.prod(known) > limits.CHUNK_BYTES:
        raise ArgumentError(f"{name} must make chunks of at most 1GiB, and {reprlib.repr(given)} does not")
    return tuple(min(step, limits.VALUE_BYTES) for step in steps)
