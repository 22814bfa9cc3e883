"""A writer's arguments, checked and combined with what the dataset already has."""

import dataclasses
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from recordfmt.arguments import choice
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.format.index import choose_index
from recordfmt.format.manifest import Manifest
from recordfmt.format.shard import Header
from recordfmt.schema import Schema, nested
from recordfmt.schema.classes import all_classes, class_difference
from recordfmt.schema.refusal import Refusal


def check_metadata(metadata: Any) -> dict[str, Any]:
    if not isinstance(metadata, Mapping | None):
        raise ArgumentTypeError(f"metadata must be a dict, not {reprlib.repr(metadata)}")
    try:
        return dict(nested.plain(metadata or {}, json=True))
    except Refusal as refusal:
        raise ArgumentError(f"metadata is stored as JSON, and has {refusal}") from None


def _compressed_fields(schema: Schema, compression: Any) -> dict[str, str]:
    """Scalars are stored in a record's head, where nothing is compressed."""
    chosen = compression if isinstance(compression, Mapping) else dict.fromkeys(schema.positions, compression)
    for codec in chosen.values():
        choice("compression", codec, ("zstd", None))
    return {field.name: "zstd" for field in schema.pick(chosen) if chosen[field.name] and not field.is_scalar}


@dataclass(frozen=True)
class Settings:
    """As the user gave them, where None leaves the choice open."""

    schema: Schema | None
    index: Any
    compression: Any
    metadata: dict[str, Any]

    def fresh(self) -> Manifest:
        if self.schema is None:
            raise SchemaError("a new dataset needs a schema, as in {'label': 'int64'}; rf.write can infer one")
        for field in self.schema:
            if field.nullable and 0 in (field.shape or ()) and -1 not in (field.shape or ()):
                why = "has no items, so a batch's mask could not tell None from a value"
                raise SchemaError(f"field {field.name!r} of type {field} {why}; use -1 for the size", field=field.name)
        index = choose_index(self.schema, self.index)
        Header(self.schema, index, {}).packed  # noqa: B018 - refuses a schema that is too large
        return Manifest(self.schema, index, _compressed_fields(self.schema, self.compression), self.metadata)

    def continuing(self, existing: Manifest, whose: str) -> Manifest:
        """For rows that join others. Records are mappings, so the order of the fields given does not matter."""
        schema = existing.schema
        if self.schema is not None and self.schema.spelling() != schema.spelling():
            raise SchemaError(f"the schemas differ: {schema.difference(self.schema, whose, 'the one given')}")
        if self.index is not None and choose_index(schema, self.index) != existing.index:
            raise ArgumentError(
                f"{whose} indexes {list(existing.index)}, not {list(choose_index(schema, self.index))}; leave index "
                "out, and change it afterwards with `recordfmt reindex --index`"
            )
        compression = existing.compression if self.compression is None else _compressed_fields(schema, self.compression)
        if difference := class_difference([(whose, existing.metadata), ("the new rows", self.metadata)]):
            raise SchemaError(f"{difference}; give the rows the dataset's labels, and pass its classes as `metadata`")
        metadata = existing.metadata | self.metadata | all_classes([existing.metadata, self.metadata])
        return dataclasses.replace(existing, compression=compression, metadata=metadata, shards=())
