"""The commands `info`, `head` and `get`, which show a dataset and its records."""

import io
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import click
import numpy as np

import recordfmt as rf
from recordfmt.cli.options import columns_option, json_option, location_of, split_names
from recordfmt.cli.text import print_json, print_table, terminal_width
from recordfmt.display import counted, printable, size_text
from recordfmt.export.destination import refuse_dataset_file
from recordfmt.format.manifest import Manifest
from recordfmt.format.record import Record
from recordfmt.format.versions import VERSION
from recordfmt.schema import Field, Schema
from recordfmt.schema.summary import summary
from recordfmt.table.files import has_unpublished_rows
from recordfmt.table.opening import open_snapshot

UNFINISHED = (
    "A job is at work here or was left unfinished; its rows are not published. "
    "A writer can go on with resume=True, and convert with --resume."
)
_SHOWN_SHARDS = 10
_SHOWN_METADATA = 400  # characters
_LEAST_COLUMN_WIDTH = 12


def _open(path: str, columns: Sequence[str]) -> rf.Dataset:
    """Open a dataset with its images as files, and with only the fields of `--columns` if it was given."""
    dataset = rf.open(location_of(path), images="bytes", mmap=False)
    return dataset.select(split_names(columns, list(dataset.schema or ()))) if columns else dataset


@click.command()
@click.argument("path")
@json_option
def info(path: str, as_json: bool) -> None:
    """Show the schema, rows, shards and sizes.

    Example: recordfmt info train
    """
    snapshot = open_snapshot(location_of(path))
    manifest, shards = snapshot.manifest, snapshot.manifest.shards
    data_bytes, index_bytes = sum(shard.bytes for shard in shards), sum(shard.index_bytes for shard in shards)
    unfinished = not snapshot.is_lone and has_unpublished_rows(snapshot.folder)
    if as_json:
        totals = {"path": str(snapshot), "version": VERSION, "generation": manifest.generation, "rows": manifest.rows}
        totals |= {"bytes": data_bytes, "index_bytes": index_bytes, "unfinished_job": unfinished}
        settings = {"index": manifest.index, "compression": manifest.compression, "metadata": manifest.metadata}
        listed = [shard.stored() for shard in shards]
        print_json({**totals, "schema": manifest.schema.spelling(), **settings, "shards": listed}, indent=2)
        return
    click.echo(printable(str(snapshot)))
    click.echo(
        f"{counted(manifest.rows, 'row')} in {counted(len(shards), 'shard')}: {size_text(data_bytes)} of data, "
        f"{size_text(index_bytes)} of indexes (format {VERSION}, generation {manifest.generation})"
    )
    if unfinished:
        click.echo(UNFINISHED)
    if manifest.metadata:
        text = printable(json.dumps(manifest.metadata, ensure_ascii=False))
        if len(text) > _SHOWN_METADATA:
            text = text[:_SHOWN_METADATA] + "… (--json shows all)"
        click.echo(f"metadata: {text}")
    click.echo()
    print_table(["field", "type", "indexed", "compression"], (_field_row(field, manifest) for field in manifest.schema))
    click.echo()
    rows = ([shard.path, f"{shard.rows:,}", size_text(shard.bytes)] for shard in shards[:_SHOWN_SHARDS])
    print_table(["shard", "rows", "size"], rows, numeric=[1, 2])
    if len(shards) > _SHOWN_SHARDS:
        click.echo(f"and {len(shards) - _SHOWN_SHARDS:,} more (--json lists all)")


def _field_row(field: Field, manifest: Manifest) -> list[str]:
    """Return a field's row in the table of `info`."""
    indexed = "yes" if field.name in manifest.index else ""
    return [field.name, str(field), indexed, str(manifest.compression.get(field.name, ""))]


@click.command()
@click.argument("path")
@click.option("--rows", "-n", "count", type=click.IntRange(0), default=10, show_default=True, help="How many.")
@columns_option
@json_option
def head(path: str, count: int, columns: tuple[str, ...], as_json: bool) -> None:
    """Show the first records. With --json, each is one line.

    Example: recordfmt head train -n 5 -c label,tags
    """
    dataset = _open(path, columns)[:count]
    schema = Schema.parse(dataset.schema)
    if as_json:
        for record in dataset:
            print_json(record)
        return
    cells = [[summary(field, record[field.name], 4) for field in schema] for record in dataset]
    width = terminal_width()
    if width is not None and width < _LEAST_COLUMN_WIDTH * len(schema):  # too many fields to stand side by side
        lines = ([str(row), *pair] for row, own in enumerate(cells) for pair in zip(schema.positions, own, strict=True))
        print_table(["row", "field", "value"], lines, numeric=[0])
    else:
        print_table(["row", *schema.positions], ([str(row), *own] for row, own in enumerate(cells)), numeric=[0])


@click.command(context_settings={"ignore_unknown_options": True})  # so that -1 is a row
@click.argument("path")
@click.argument("row", type=int)
@columns_option
@click.option("--save", type=click.File("wb"), help="Write one field's value to this file; - is standard output.")
@json_option
def get(path: str, row: int, columns: tuple[str, ...], save: BinaryIO | None, as_json: bool) -> None:
    """Show one record, or save one of its values. ROW counts from 0, or from -1 at the end.

    Images, bytes and text are saved as they are stored, and numbers as .npy.

    Example: recordfmt get train 7 -c image --save 7.jpg
    """
    dataset = _open(path, columns)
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
        dtype = np.float32 if field.type == "bfloat16" else field.dtype  # .npy has no bfloat16
        np.save(buffer, np.asarray(value, dtype))
        value = buffer.getvalue()
    if file.name in ("-", "<stdout>") and sys.stdout.isatty():
        raise click.ClickException("standard output is a terminal; redirect it, or name a file")
    refuse_dataset_file(Path(file.name))
    file.write(value.encode() if isinstance(value, str) else value)
