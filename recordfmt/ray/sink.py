"""recordfmt.ray.write."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import ray.data

from recordfmt.arguments import choice, integer, parse_size
from recordfmt.errors import ArgumentTypeError, SchemaError
from recordfmt.format.manifest import Manifest
from recordfmt.maintenance.merge import merge
from recordfmt.ray.blocks import to_batch
from recordfmt.ray.derive import check_columns, derive_schema
from recordfmt.ray.options import check_names
from recordfmt.ray.staging import new_part, staging_in
from recordfmt.schema import Schema
from recordfmt.storage import AnyFolder, Location, StorageOptions, folder_at
from recordfmt.table.transaction import MODES, open_transaction
from recordfmt.writer.options import WriterOptions, check_metadata
from recordfmt.writer.write import ExactWriter
from recordfmt.writer.writer import Writer


def write(
    ray_dataset: Any,
    path: Location,
    schema: Mapping[str, Any] | None = None,
    mode: str = "create",
    index: str | Iterable[str] | None = None,
    compression: str | Mapping[str, str | None] | None = None,
    shard_size: int | str = "256MB",
    shard_rows: int | None = None,
    metadata: Mapping[str, Any] | None = None,
    *,
    storage_options: StorageOptions = None,
    **ray_options: Any,
) -> int:
    """Write a `ray.data.Dataset` in parallel, publish it whole or not at all, and give the number of its rows.

    With no schema, that of the dataset appended to is taken, or else one is derived from Ray's. The named options are
    those of `rf.Writer`, and the others those of `ray.data.Dataset.write_datasink`.
    """
    if not isinstance(ray_dataset, ray.data.Dataset):
        raise ArgumentTypeError(f"expected a ray.data.Dataset, not {type(ray_dataset).__name__}; rf.write takes others")
    check_names(ray_options, write, ray_dataset.write_datasink)
    choice("mode", mode, MODES)
    for codec in compression.values() if isinstance(compression, Mapping) else [compression]:
        choice("compression", codec, ("zstd", None))
    size = parse_size("shard_size", shard_size)
    rows = None if shard_rows is None else integer("shard_rows", shard_rows, 1)
    index = list(index) if isinstance(index, Iterable) and not isinstance(index, str) else index
    parsed = None if schema is None else Schema.parse(schema)
    settings = WriterOptions(parsed, index, compression, check_metadata(metadata))
    destination = folder_at(path, storage_options)
    with staging_in(destination) as staging:
        # The lock turns other writers away now, rather than this one at the end.
        with open_transaction(destination) as transaction:
            transaction.refuse_to_discard()
            transaction.check_mode(mode)
            base = transaction.base.manifest if mode == "append" and transaction.base else None
            is_derived = schema is None and base is None
            if is_derived:
                settings = dataclasses.replace(settings, schema=derive_schema(ray_dataset))
            manifest = settings.for_new_dataset() if base is None else settings.for_existing(base, str(destination))
            check_columns(ray_dataset, manifest.schema)
            sink = RecordfmtDatasink(staging, manifest, size, rows, is_derived)
            ray_dataset.write_datasink(sink, **ray_options)
            parts = sink.parts or [sink.write_part([])]
        given = {key: manifest.metadata[key] for key in settings.metadata}  # with any classes that only the base has
        return merge(parts, destination, mode=mode, metadata=given)


class RecordfmtDatasink(ray.data.Datasink):  # type: ignore[misc]
    """Ray hands back one result for each task, so the parts of failed attempts are never among `parts`."""

    def __init__(
        self, staging: AnyFolder, settings: Manifest, shard_size: int, shard_rows: int | None, is_derived: bool
    ) -> None:
        self._staging, self._settings, self._is_derived = staging, settings, is_derived
        self._shard_size, self._shard_rows = shard_size, shard_rows
        self.parts: list[AnyFolder] = []

    def write(self, blocks: Iterable[Any], ctx: Any) -> tuple[int, AnyFolder] | None:
        filled = filter(len, blocks)  # an empty block may have any columns, or none
        first = next(filled, None)
        return None if first is None else (ctx.task_idx, self.write_part(itertools.chain([first], filled)))

    def on_write_complete(self, write_result: Any) -> None:
        self.parts = [part for _, part in sorted(filter(None, write_result.write_returns))]

    def write_part(self, blocks: Iterable[Any]) -> AnyFolder:
        part, settings = new_part(self._staging), self._settings
        with (ExactWriter if self._is_derived else Writer)(
            part, settings.schema.spelling(), settings.index, settings.compression, self._shard_size, self._shard_rows
        ) as writer:
            for block in blocks:
                try:
                    writer.write_batch(to_batch(block, settings.schema))
                except SchemaError as error:
                    raise self._explained(error) from None
        return part

    def _explained(self, error: SchemaError) -> SchemaError:
        """With no `row`, as a task does not know how many rows come before its own."""
        message = f"among one task's rows, {error}"
        if self._is_derived:
            message += (
                f". The schema was derived from Ray's, as {self._settings.schema.spelling()}; pass one that fits all "
                "rows, with ? to allow None and -1 for a size that varies"
            )
        return SchemaError(message, field=error.field)
