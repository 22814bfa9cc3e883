"""How a dataset asks for its fields to be chunked: see "requires and settings" in spec/chunks.md."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from recordfmt import limits
from recordfmt.format.versions import CHUNKS
from recordfmt.schema import Field, Schema

WHOLE_AXIS = -1
Chunking = tuple[int, ...] | int  # a chunk's shape, or the most bytes that it may have

# The chunking of each field that has one. None is for a file that does not require chunks, and an empty dict for one
# that may hold chunked values, though no further value is to be chunked.
ChunkSettings = dict[str, Chunking] | None


def can_chunk(field: Field) -> bool:
    """Return whether the library chunks such a field: an array, or a file that can be read in parts."""
    return bool(field.shape) if field.is_numeric else field.shape is None and field.type in ("bytes", "audio", "video")


def _suits(field: Field, chunking: object) -> bool:
    """Return whether something is a `Chunking` that suits a field."""
    if not can_chunk(field):
        return False
    if not isinstance(chunking, tuple):
        return type(chunking) is int and 1 <= chunking <= limits.CHUNK_BYTES
    are_sizes = all(type(size) is int and (1 <= size <= limits.VALUE_BYTES or size == WHOLE_AXIS) for size in chunking)
    return are_sizes and field.is_numeric and len(chunking) == len(field.shape or ())


def chunk_shape(chunking: Chunking, shape: Sequence[int], item_size: int) -> tuple[int, ...]:
    """Return the shape of the chunks of a value that is not empty."""
    if isinstance(chunking, tuple):
        return tuple(
            size if step == WHOLE_AXIS else min(step, size) for step, size in zip(chunking, shape, strict=True)
        )
    items, steps = chunking // item_size, []
    for size in reversed(shape):
        steps.append(max(min(items, size), 1))
        items //= size
    return tuple(reversed(steps))


def chunk_features(settings: ChunkSettings) -> list[str]:
    """Return what a file with these settings requires for the sake of its chunks."""
    return [] if settings is None else [CHUNKS]


def stored_chunks(settings: ChunkSettings) -> dict[str, dict[str, Chunking]]:
    """Return the key that a manifest or a header has for these settings, if it has one."""
    return {"chunks": settings} if settings else {}


def parse_chunks(schema: Schema, stored: Mapping[str, Any]) -> ChunkSettings:
    """Return the settings in a manifest or a header. They are a hint, so one that does not suit is passed over."""
    if CHUNKS not in stored["requires"]:
        return None
    listed = stored["chunks"] if type(stored.get("chunks")) is dict else {}
    found = {name: tuple(chunking) if type(chunking) is list else chunking for name, chunking in listed.items()}
    return chunks_for(schema, found)


def chunks_for(schema: Schema, settings: ChunkSettings) -> ChunkSettings:
    """Return the settings without those that suit no field of a schema."""
    return settings and {one.name: settings[one.name] for one in schema if _suits(one, settings.get(one.name))}


def joined_chunks(all_settings: Iterable[ChunkSettings]) -> ChunkSettings:
    """Return the settings of a dataset that takes in the files of several. For a field, the first that has one wins."""
    used = [settings for settings in all_settings if settings is not None]
    return {name: chunking for settings in reversed(used) for name, chunking in settings.items()} if used else None
