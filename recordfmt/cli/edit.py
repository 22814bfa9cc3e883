"""The commands `delete`, `drop-fields`, `rename-fields` and `metadata`, which change a dataset and store no value."""

from typing import Any

import click

import recordfmt as rf
from recordfmt.arguments import suggestion
from recordfmt.cli.changing import Change, command_text, listed, open_latest, rows_meeting
from recordfmt.cli.joining import join_facts, matched, print_notes, refuse_join_options
from recordfmt.cli.options import (
    StrictCommand,
    dry_run_option,
    json_option,
    location_of,
    split_names,
    split_pairs,
    version_option,
    where_option,
)
from recordfmt.cli.table_options import key_options
from recordfmt.cli.text import print_json
from recordfmt.display import counted
from recordfmt.errors import ArgumentError
from recordfmt.schema import Schema
from recordfmt.writer.options import check_metadata


def _print_purge_advice(change: Change) -> None:
    if change.is_published:
        click.echo(f"The data stays in the files until `{command_text('purge', change.path)}` erases it.")


@click.command(cls=StrictCommand)
@click.argument("path")
@click.argument("table", required=False)
@where_option
@key_options
@dry_run_option
@json_option
def delete(
    path: str, table: str | None, conditions: tuple[str, ...], dry_run: bool, as_json: bool, **options: Any
) -> None:
    """Delete the rows that meet a condition, or whose key TABLE lists. The others keep their ids.

    TABLE is CSV, TSV, JSON Lines, Parquet or another dataset. Only its column of keys is used.

    Example: recordfmt delete train --where "label = 3 OR _row_id IN (17, 52)"

    Example: recordfmt delete train duplicates.csv --on name
    """
    if table is None:
        refuse_join_options(options)
    if (table is None) == (not conditions):
        raise click.UsageError(f"give either --where, or a TABLE with --on{', and not both' if conditions else ''}")
    dataset = open_latest(path)
    match = None if table is None else matched(dataset, table, options)
    view = rows_meeting(dataset, conditions) if match is None else dataset.subset(match.rows)
    change = Change(path, dataset, None if dry_run else rf.delete(view))
    if as_json:
        change.print_json(deleted_rows=len(view), **({} if match is None else join_facts(match)))
        return
    if match is not None:
        print_notes(match)
    change.say("Deleted", "Would delete", f"{len(view):,} of {counted(len(dataset), 'row')}.")
    change.print_version()
    _print_purge_advice(change)


@click.command("drop-fields", cls=StrictCommand)
@click.argument("path")
@click.argument("fields", nargs=-1, required=True)
@dry_run_option
@json_option
def drop_fields(path: str, fields: tuple[str, ...], dry_run: bool, as_json: bool) -> None:
    """Take FIELDS out of a dataset.

    Example: recordfmt drop-fields train logits loss
    """
    dataset = open_latest(path)
    schema = Schema.parse(dataset.schema)
    names = [field.name for field in schema.pick(split_names(fields, list(schema.positions)))]
    if len(names) == len(schema):  # checked here for the sake of a dry run
        raise rf.SchemaError(f"a dataset needs at least one field, and {path} has only {listed(names)}")
    change = Change(path, dataset, None if dry_run else rf.drop_fields(dataset, names))
    if as_json:
        change.print_json(dropped_fields=names)
        return
    change.say("Dropped", "Would drop", f"{counted(len(names), 'field')}: {listed(names)}.")
    change.print_version()
    _print_purge_advice(change)


@click.command("rename-fields", cls=StrictCommand)
@click.argument("path")
@click.argument("pairs", nargs=-1, required=True, metavar="OLD=NEW...")
@json_option
def rename_fields(path: str, pairs: tuple[str, ...], as_json: bool) -> None:
    """Give fields other names. Two may swap theirs.

    Example: recordfmt rename-fields train label=class
    """
    dataset = open_latest(path)
    names = split_pairs(pairs, "OLD=NEW", dataset.schema or ())
    if "" in names.values():
        raise click.UsageError("a new name is missing; write OLD=NEW")
    change = Change(path, dataset, rf.rename_fields(dataset, names))
    if as_json:
        change.print_json(renamed_fields=names)
        return
    for old, new in names.items():
        click.echo(f"Renamed {old!r} to {new!r}.")
    change.print_version()


@click.command(cls=StrictCommand)
@click.argument("path")
@click.option("--set", "texts", multiple=True, metavar="KEY=TEXT", help="Give a key some text. Repeat it.")
@click.option("--set-json", "jsons", multiple=True, metavar="KEY=JSON", help="Give a key a number, a list and so on.")
@click.option("--remove", multiple=True, metavar="KEY", help="Take a key out. Repeat it.")
@version_option
@dry_run_option
@json_option
def metadata(
    path: str,
    texts: tuple[str, ...],
    jsons: tuple[str, ...],
    remove: tuple[str, ...],
    version: int | str | None,
    dry_run: bool,
    as_json: bool,
) -> None:
    """Show a dataset's metadata as JSON, or change some of its keys.

    Example: recordfmt metadata train --set licence=CC0 --set-json 'classes=["cat", "dog"]'
    """
    if not (texts or jsons or remove):
        print_json(rf.open(location_of(path), version=version).metadata, indent=2)
        return
    if version is not None:
        raise click.UsageError("only the latest version can be changed, so leave --version out")
    dataset = open_latest(path)
    values = _metadata_values(texts, jsons, remove, dataset.metadata)
    change = Change(path, dataset, None if dry_run else rf.update_metadata(dataset, values, remove=remove))
    if as_json:
        change.print_json(set_keys=list(values), removed_keys=remove)
        return
    if values:
        change.say("Set", "Would set", f"{listed(values)}.")
    if remove:
        change.say("Removed", "Would remove", f"{listed(remove)}.")
    change.print_version()


def _metadata_values(
    texts: tuple[str, ...], jsons: tuple[str, ...], remove: tuple[str, ...], present: dict[str, object]
) -> dict[str, object]:
    """Return the values of `--set` and `--set-json`, after checking them and the keys of `--remove`."""
    from recordfmt.convert.common.json_values import parse_json  # here, as that package imports every format

    plain, encoded = split_pairs(texts, "--set KEY=TEXT", present), split_pairs(jsons, "--set-json KEY=JSON", present)
    keys = [*plain, *encoded, *remove]
    if len(set(keys)) < len(keys):
        raise click.UsageError(f"the key {max(keys, key=keys.count)!r} is given twice")
    for key in remove:
        if key not in present:
            advice = suggestion(key, present) if present else "it is empty"
            raise ArgumentError(f"the metadata has no key {key!r}; {advice}")
    values: dict[str, object] = dict(plain)
    for key, text in encoded.items():
        try:
            values[key] = parse_json(text)
        except ValueError as error:
            raise click.UsageError(f"the value for {key!r} is not JSON ({error}); --set takes plain text") from None
    return check_metadata(values)
