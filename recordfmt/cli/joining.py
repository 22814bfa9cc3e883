"""What the commands that join a table to a dataset share: reading their options, and reporting the match."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

import recordfmt as rf
from recordfmt.cli.options import location_of, split_names, split_pairs
from recordfmt.display import counted, printable
from recordfmt.runtime.progress_bar import row_progress

if TYPE_CHECKING:
    from recordfmt.convert.join import Join, JoinOptions, Match

# The functions here import from `recordfmt.convert` when they run, so that other commands do not import every format.


@contextlib.contextmanager
def joined(dataset: rf.Dataset, table: str, options: dict[str, Any], adds_fields: bool) -> Iterator["Join"]:
    """Join a table as the values of `join_options` say, and show progress until the `with` block ends."""
    from recordfmt.convert.join import join_table

    parsed = _parse_options(dataset, options)
    with (
        row_progress("Joining") as progress,
        join_table(dataset, location_of(table), parsed, adds_fields, progress) as join,
    ):
        yield join


def matched(dataset: rf.Dataset, table: str, options: dict[str, Any]) -> "Match":
    """Find the rows whose key a table has, as the values of `key_options` say, and show progress."""
    from recordfmt.convert.join import match_table

    parsed = _parse_options(dataset, options)
    with row_progress("Joining") as progress:
        return match_table(dataset, location_of(table), parsed, progress)


def _parse_options(dataset: rf.Dataset, options: dict[str, Any]) -> "JoinOptions":
    from recordfmt.convert.join import JoinOptions
    from recordfmt.convert.source import TextOptions

    if options["key"] is None:
        raise click.UsageError("a TABLE needs --on: the field to join it on, or _row_id")
    given = dict(options)
    given["delimiter"] = "\t" if given["delimiter"] == r"\t" else given["delimiter"]
    given["columns"] = split_names(given.get("columns", ()), list(dataset.schema or ()))
    given["renamed"] = split_pairs(given.get("renamed", ()), "--rename COLUMN=FIELD")
    text = TextOptions(**{one.name: given.pop(one.name) for one in dataclasses.fields(TextOptions)})
    return JoinOptions(text=text, **given)


def refuse_join_options(options: dict[str, Any]) -> None:
    """Raise a usage error if one of the `join_options` was given, with no table."""
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in options and context.get_parameter_source(option.name) is ParameterSource.COMMANDLINE:
            advice = "; --set-null sets a field to None" if option.name == "null" and "nulls" in context.params else ""
            raise click.UsageError(f"{option.opts[0]} is for a TABLE, and none is given{advice}")


def join_facts(join: "Match") -> dict[str, object]:
    """Return what `--json` says of a join."""
    counts = {"matched_rows": len(join.rows), "rows_not_in_table": len(join.dataset) - len(join.rows)}
    return {**counts, "skipped_table_rows": join.skipped_rows, "notes": join.notes}


def print_notes(join: "Match") -> None:
    """Print how the table was read, and how many of its rows were left out."""
    for note in join.notes:
        click.echo(f"note: {printable(note)}")
    if join.skipped_rows:
        click.echo(f"note: left out {counted(join.skipped_rows, 'row')} of the table, with no match in the dataset")
