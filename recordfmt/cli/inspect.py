"""The commands `info`, `head` and `get`, which show a dataset and its records."""

import contextlib
import io
import json
import sys
from collections.abc import Sequence
from pathlib import Path, PurePath
from typing import BinaryIO

import click
import numpy as np

import recordfmt as rf
from recordfmt.cli.changing import listed
from recordfmt.cli.options import columns_option, json_option, location_of, split_names, version_option
from recordfmt.cli.text import print_json, print_records, print_table
from recordfmt.dataset.dataset import stored_form
from recordfmt.dataset.opening import open_to_show
from recordfmt.display import counted, printable, size_text
from recordfmt.edit.staging import find_staging
from recordfmt.export.destination import refuse_dataset_file
from recordfmt.format.chunking import Chunking, stored_chunks
from recordfmt.format.entries import ShardEntry
from recordfmt.format.index import index_names, paths_in, searchable_in
from recordfmt.format.manifest import Manifest
from recordfmt.format.record import Record
from recordfmt.format.versions import VERSION
from recordfmt.schema import Field, Schema
from recordfmt.schema.arrow_origins import users_metadata
from recordfmt.schema.fields import ML_TYPES
from recordfmt.schema.summary import summary
from recordfmt.table.files import has_unpublished_rows
from recordfmt.table.history import read_history
from recordfmt.table.opening import open_snapshot
from recordfmt.table.snapshot import Snapshot
from recordfmt.table.staging import SPOOL_PREFIX

UNFINISHED = (
    "A job is at work here or was left unfinished; its rows are not published. "
    "A writer can go on with resume=True, and convert with --resume."
)
_SHOWN_SHARDS = 10
_SHOWN_METADATA = 400  # characters


def _open(path: str, columns: Sequence[str], version: int | str | None, needs_values: bool) -> rf.Dataset:
    """Open a dataset to show or, if the caller `needs_values`, to copy. It has only the fields of any `--columns`."""
    dataset = open_to_show(location_of(path), version)
    dataset = stored_form(dataset) if needs_values else dataset
    return dataset.select(split_names(columns, list(dataset.schema or ()))) if columns else dataset


@click.command()
@click.argument("path")
@version_option
@json_option
def info(path: str, version: int | str | None, as_json: bool) -> None:
    """Show the version, schema, rows, shards, edits and sizes.

    Example: recordfmt info train
    """
    latest = open_snapshot(location_of(path))
    snapshot = latest if version is None else open_snapshot(location_of(path), version)
    manifest, shards = snapshot.manifest, snapshot.manifest.shards
    metadata = users_metadata(manifest.metadata)
    data_bytes, index_bytes = _data_bytes(manifest), sum(entry.derived_bytes for entry in manifest.entries())
    index_bytes += sum(summary.bytes for summary in manifest.summaries)
    unfinished = not snapshot.is_lone and has_unpublished_rows(snapshot.folder)
    tags, stagings = _tags(snapshot, latest), _stagings(snapshot)
    searchable = searchable_in(manifest.index)
    if as_json:
        totals = {"path": str(snapshot), "version": VERSION, "generation": manifest.generation, "rows": manifest.rows}
        totals |= {"bytes": data_bytes, "index_bytes": index_bytes, "unfinished_job": unfinished}
        totals |= {"latest_generation": latest.manifest.generation, "tags": tags, "deleted_rows": _deleted_rows(shards)}
        totals |= {"unfinished_add_fields": stagings}
        index = index_names(manifest.schema, manifest.index)
        settings = {"index": index, "compression": manifest.compression, "metadata": metadata}
        settings |= {"search": searchable} if searchable else {}
        settings |= stored_chunks(manifest.chunks)
        files = {"shards": list(map(_shard_json, shards)), "patches": [patch.stored() for patch in manifest.patches]}
        print_json({**totals, "schema": manifest.schema.spelling(), **settings, **files}, indent=2)
        return
    click.echo(printable(str(snapshot)))
    click.echo(
        f"{counted(manifest.rows, 'row')} in {counted(len(shards), 'shard')}: {size_text(data_bytes)} of data, "
        f"{size_text(index_bytes)} of indexes (format {VERSION})"
    )
    if not snapshot.is_lone:
        place = "the latest" if snapshot.version == latest.version else f"the latest is {latest.version}"
        click.echo(f"version {snapshot.version} ({place}){', tagged ' + listed(tags) if tags else ''}")
    if edits := _edits_text(manifest):
        click.echo(f"edits: {edits}")
    if unfinished:
        click.echo(UNFINISHED)
    for folder in stagings:
        click.echo(
            f"An add_fields is at work or was left unfinished; its results are in {printable(folder)}, and are not "
            "published. rf.add_fields goes on from them with resume=True, and discards them with resume=False."
        )
    if searchable:
        click.echo(f"searchable: {', '.join(map(printable, searchable))}")
    if manifest.chunks:
        click.echo(f"chunks: {'  '.join(_chunking_text(*pair) for pair in manifest.chunks.items())}")
    if metadata:
        text = printable(json.dumps(metadata, ensure_ascii=False))
        if len(text) > _SHOWN_METADATA:
            text = text[:_SHOWN_METADATA] + "… (--json shows all)"
        click.echo(f"metadata: {text}")
    click.echo()
    print_table(["field", "type", "indexed", "compression"], (_field_row(field, manifest) for field in manifest.schema))
    click.echo()
    _print_shards(shards[:_SHOWN_SHARDS])
    if len(shards) > _SHOWN_SHARDS:
        click.echo(f"and {len(shards) - _SHOWN_SHARDS:,} more (--json lists all)")


def _stagings(snapshot: Snapshot) -> list[str]:
    """Return the folders with results of unfinished calls of `rf.add_fields`. A web server shows none."""
    with contextlib.suppress(rf.StorageError):  # someone who may read the dataset need not be allowed to list folders
        found = [] if snapshot.is_lone else find_staging(snapshot.folder)
        return [folder for folder in found if not PurePath(folder).name.startswith(SPOOL_PREFIX)]
    return []


def _tags(snapshot: Snapshot, latest: Snapshot) -> tuple[str, ...]:
    history = None if latest.is_lone else read_history(latest.folder, latest.manifest)
    return history.tags_of(snapshot.manifest.generation) if history else ()


def _data_bytes(manifest: Manifest) -> int:
    """Return the size of a version's shards, side files, patches and sets of rows."""
    row_sets = {one for entry in manifest.entries() for one in (entry.ids, entry.deleted) if one}
    return sum(entry.bytes for entry in manifest.entries()) + sum(one.bytes for one in row_sets)


def _deleted_rows(shards: Sequence[ShardEntry]) -> int:
    """Return the number of deleted rows whose records are still in these shards."""
    return sum(shard.rows - shard.live_rows for shard in shards)


def _shard_json(shard: ShardEntry) -> dict[str, object]:
    """Return a shard as `info` lists it. Its "rows" are the live ones, so that they add up to the dataset's."""
    edits = {"deleted_rows": _deleted_rows([shard]), "side_files": [side.stored() for side in shard.sides]}
    return shard.stored() | {"rows": shard.live_rows, **edits}


def _edits_text(manifest: Manifest) -> str:
    """Return what a version has beside plain shards, or "" if it has nothing."""
    deleted = _deleted_rows(manifest.shards)
    parts = [f"{counted(deleted, 'deleted row')} still in the shards"] if deleted else []
    sides = [side for shard in manifest.shards for side in shard.sides]
    for files, noun in ((sides, "side file"), (manifest.patches, "patch file")):
        if files:
            parts.append(f"{counted(len(files), noun)} ({size_text(sum(file.bytes for file in files))})")
    return ", ".join(parts)


def _print_shards(shards: Sequence[ShardEntry]) -> None:
    """Print the table of shards. It has columns for deleted rows and side files only if there are any."""
    columns = {
        "shard": [shard.path for shard in shards],
        "rows": [f"{shard.live_rows:,}" for shard in shards],
        "size": [size_text(shard.bytes) for shard in shards],
    }
    if _deleted_rows(shards):
        columns["deleted"] = [f"{_deleted_rows([shard]):,}" for shard in shards]
    if any(shard.sides for shard in shards):
        columns["side files"] = [size_text(sum(side.bytes for side in shard.sides)) for shard in shards]
    print_table(list(columns), zip(*columns.values(), strict=True), numeric=range(1, len(columns)))


def _chunking_text(name: str, chunking: Chunking) -> str:
    """Return a field's chunking as `--chunks` takes it."""
    return f"{printable(name)}={chunking if isinstance(chunking, int) else ','.join(map(str, chunking))}"


def _field_row(field: Field, manifest: Manifest) -> list[str]:
    """Return a field's row in the table of `info`."""
    paths = [path for path in paths_in(manifest.index) if path.field == field.name]
    indexed = "yes" if field.name in manifest.index else ", ".join(index_names(manifest.schema, paths))
    return [field.name, str(field), indexed, str(manifest.compression.get(field.name, ""))]


@click.command()
@click.argument("path")
@click.option("--rows", "-n", "count", type=click.IntRange(0), default=10, show_default=True, help="How many.")
@columns_option
@version_option
@json_option
def head(path: str, count: int, columns: tuple[str, ...], version: int | str | None, as_json: bool) -> None:
    """Show the first records. With --json, each is one line.

    Example: recordfmt head train -n 5 -c label,tags
    """
    dataset = _open(path, columns, version, as_json)[:count]
    schema = Schema.parse(dataset.schema)
    if as_json:
        for record in dataset:
            print_json(record)
        return
    print_records("row", range(len(dataset)), dataset, schema)


@click.command(context_settings={"ignore_unknown_options": True})  # so that -1 is a row
@click.argument("path")
@click.argument("row", type=int)
@columns_option
@click.option("--save", type=click.File("wb"), help="Write one field's value to this file; - is standard output.")
@version_option
@json_option
def get(
    path: str, row: int, columns: tuple[str, ...], save: BinaryIO | None, version: int | str | None, as_json: bool
) -> None:
    """Show one record, or save one of its values. ROW counts from 0, or from -1 at the end.

    Images, audio, video, bytes and text are saved as they are stored, and numbers as .npy.

    Example: recordfmt get train 7 -c image --save 7.jpg
    """
    dataset = _open(path, columns, version, as_json or save is not None)
    record, schema = dataset[row], Schema.parse(dataset.schema)
    if save is not None:
        _save(schema, record, save)
    elif as_json:
        print_json(record)
    else:
        rows = ([field.name, str(field), summary(field, record[field.name], 32)] for field in schema)
        print_table(["field", "type", "value"], rows)


def _save(schema: Schema, record: Record, file: BinaryIO) -> None:
    """Write a record's only value to a file. Click opens it at the first write, so a mistake leaves it alone."""
    if len(schema) > 1:
        raise click.UsageError(f"--save takes one field; choose with -c from {printable(str(list(record)))}")
    (field,), (value,) = schema, record.values()
    if value is None or field.type == "msgpack" or isinstance(value, list):
        raise click.ClickException(f"field {field.name!r} is {'None' if value is None else field} here; use --json")
    if field.is_numeric:
        buffer = io.BytesIO()
        dtype = np.float32 if field.type in ML_TYPES else field.dtype  # which .npy lacks
        np.save(buffer, np.asarray(value, dtype))
        value = buffer.getvalue()
    if file.name in ("-", "<stdout>") and sys.stdout.isatty():
        raise click.ClickException("standard output is a terminal; redirect it, or name a file")
    refuse_dataset_file(Path(file.name))
    file.write(value.encode() if isinstance(value, str) else value)
