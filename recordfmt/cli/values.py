"""The commands `add-fields` and `update`, which store new values in a dataset."""

import contextlib
import dataclasses
import reprlib
from collections.abc import Sequence
from typing import Any

import click

import recordfmt as rf
from recordfmt.cli.changing import Change, listed, open_latest, rows_meeting
from recordfmt.cli.joining import join_facts, joined, print_notes, refuse_join_options
from recordfmt.cli.misfits import advising_on_misfits
from recordfmt.cli.options import (
    StrictCommand,
    chosen_names,
    chunks_option,
    dry_run_option,
    json_option,
    search_option,
    split_names,
    split_pairs,
    where_option,
)
from recordfmt.cli.table_options import join_options, schema_option
from recordfmt.cli.text import print_table
from recordfmt.display import counted
from recordfmt.schema import Field, Schema
from recordfmt.writer.options import Chunks, WriterOptions

# The functions here import from `recordfmt.convert` when they run, so that other commands do not import every format.


@click.command("add-fields", cls=StrictCommand)
@click.argument("path")
@click.argument("table")
@join_options
@schema_option("types")
@click.option(
    "--index",
    multiple=True,
    metavar="NAMES",
    help="Index these new fields, not the scalars and short text. '' is none.",
)
@search_option
@click.option("--compression", type=click.Choice(["zstd"]), help="Compress the new values that are not scalars.")
@chunks_option
@dry_run_option
@json_option
def add_fields(
    path: str,
    table: str,
    index: tuple[str, ...],
    search: tuple[str, ...],
    compression: str | None,
    chunks: Chunks,
    dry_run: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Add the columns of TABLE as fields, joined on a key.

    TABLE is CSV, TSV, JSON Lines, Parquet or another dataset. Rows whose key it lacks get None.

    Example: recordfmt add-fields train scores.csv --on name --schema loss=float32
    """
    dataset = open_latest(path)
    with joined(dataset, table, options, adds_fields=True) as join:
        indexed = list(filter(None, split_names(index, list(join.fields.positions)))) if index else None
        lacking = len(dataset) - len(join.rows)
        fields = Schema(dataclasses.replace(one, nullable=one.nullable or lacking > 0) for one in join.fields)
        searchable = chosen_names(search, list(join.fields.positions))
        # So that a dry run refuses mistakes.
        WriterOptions(fields, indexed, compression, {}, chunks, searchable).for_new_dataset()
        view, types = dataset.subset(join.rows), fields.spelling()
        after = None
        if not dry_run:
            after = rf.add_fields(
                view, join.values, types, index=indexed, compression=compression, chunks=chunks, search=searchable
            )
    change = Change(path, dataset, after)
    if as_json:
        change.print_json(added_fields=types, **join_facts(join))
        return
    print_table(["field", "type"], types.items())
    click.echo()
    print_notes(join)
    rest = f"; None for {counted(lacking, 'row')} that the table lacks" if lacking else ""
    change.say(
        "Added", "Would add", f"{counted(len(types), 'field')}, with values for {counted(len(view), 'row')}{rest}."
    )
    change.print_version()


@click.command(cls=StrictCommand)
@click.argument("path")
@click.argument("table", required=False)
@where_option
@click.option("--set", "pairs", multiple=True, metavar="FIELD=VALUE", help="A new value; a list is JSON. Repeat it.")
@click.option("--set-null", "nulls", multiple=True, metavar="FIELD", help="Set a field to None. Repeat it.")
@join_options
@dry_run_option
@json_option
def update(
    path: str,
    table: str | None,
    conditions: tuple[str, ...],
    pairs: tuple[str, ...],
    nulls: tuple[str, ...],
    dry_run: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Give some rows other values: one for all with --where and --set, or each its own from TABLE.

    TABLE is CSV, TSV, JSON Lines, Parquet or another dataset, joined on a key. Rows that it lacks stay as they are.

    Example: recordfmt update train --where "label = 7" --set label=1

    Example: recordfmt update train fixes.csv --on _row_id
    """
    if table is not None:
        if conditions or pairs or nulls:
            raise click.UsageError("give either a TABLE with --on, or --where with --set, and not both")
        _update_from_table(path, table, options, dry_run, as_json)
        return
    refuse_join_options(options)
    if not conditions or not (pairs or nulls):
        raise click.UsageError("give --where with --set or --set-null, or else a TABLE with --on")
    dataset = open_latest(path)
    with advising_on_misfits(dataset, for_none="give it a value with --set, or delete the rows"):
        values = _parse_values(Schema.parse(dataset.schema), pairs, nulls)
    view = rows_meeting(dataset, conditions)
    # One value that is a list could be taken for a column.
    columns = {name: [value] * len(view) if isinstance(value, list) else value for name, value in values.items()}
    change = Change(path, dataset, None if dry_run else rf.update(view, columns))
    if as_json:
        change.print_json(updated_rows=len(view), updated_fields=dict.fromkeys(values, len(view)))
        return
    change.say("Updated", "Would update", f"{listed(values)} in {len(view):,} of {counted(len(dataset), 'row')}.")
    change.print_version()


def _update_from_table(path: str, table: str, options: dict[str, Any], dry_run: bool, as_json: bool) -> None:
    """Update the values in which a table differs from the dataset, and print the outcome."""
    from recordfmt.convert.join import find_changes

    dataset = open_latest(path)
    with (
        advising_on_misfits(dataset, for_none="fill in the value, or remove that line"),
        joined(dataset, table, options, adds_fields=False) as join,
    ):
        view, values, counts = find_changes(join)
        change = Change(path, dataset, None if dry_run else rf.update(view, values))
    if as_json:
        change.print_json(updated_rows=len(view), updated_fields=counts, **join_facts(join))
        return
    print_notes(join)
    click.echo(f"The table matches {len(join.rows):,} of {counted(len(dataset), 'row')}, and differs in {len(view):,}.")
    for name, count in counts.items():
        change.say("Updated", "Would update", f"{name!r} in {counted(count, 'row')}.")
    change.print_version()


def _parse_values(schema: Schema, pairs: Sequence[str], nulls: Sequence[str]) -> dict[str, object]:
    """Return the value that `--set` or `--set-null` gives each field, after checking that it fits."""
    from recordfmt.writer.encoded import RecordBuffer

    texts = split_pairs(pairs, "--set FIELD=VALUE", schema.positions)
    values = {name: _parse_value(schema[name], text) for name, text in texts.items()}
    for field in schema.pick(split_names(nulls, list(schema.positions))):
        if field.name in values:
            raise click.UsageError(f"field {field.name!r} has both --set and --set-null")
        values[field.name] = None
    RecordBuffer(Schema(schema.pick(values))).write(values)
    return values


def _parse_value(field: Field, text: str) -> object:
    """Return the value that some text spells, as it would in a cell of CSV. No text stands for None."""
    from recordfmt.convert.common.text_cells import cell_reader

    with contextlib.suppress(ValueError, RecursionError):
        if (value := cell_reader(field, None)(text)) is not None:
            return value
    advice = ""
    if field.nullable and text.strip().lower() in ("", "null", "none"):
        advice = "; --set-null sets a field to None"
    elif field.type not in ("image", "audio", "video") and (field.is_complex or not field.is_scalar):
        advice = '; write it in JSON, as in [1, 2], ["a"] or, for bytes, {"base64": "YQ=="}'
    raise rf.SchemaError(f"field {field.name!r}: expected {field}, got {reprlib.repr(text)}{advice}")
