"""The command `search`, which shows the rows that have some words."""

import click
import numpy as np

from recordfmt.cli.options import columns_option, json_option, location_of, split_names, version_option
from recordfmt.cli.text import print_json, print_records
from recordfmt.dataset.dataset import plan_of, stored_form
from recordfmt.dataset.opening import open_to_show
from recordfmt.display import counted
from recordfmt.schema import Schema

_SHOWN_ROWS = 10


@click.command()
@click.argument("path")
@click.argument("field")
@click.argument("words", nargs=-1, required=True)
@click.option("--where", "conditions", multiple=True, metavar="SQL", help="Only the rows that also meet this.")
@click.option("--rows", "-n", "count", type=click.IntRange(0), help=f"How many to show: {_SHOWN_ROWS}, or all as JSON.")
@columns_option
@version_option
@json_option
def search(
    path: str,
    field: str,
    words: tuple[str, ...],
    conditions: tuple[str, ...],
    count: int | None,
    columns: tuple[str, ...],
    version: int | str | None,
    as_json: bool,
) -> None:
    """Show the rows whose FIELD has all WORDS. With --json, each is one line.

    Case and accents do not matter. A phrase goes in double quotes, and a prefix ends in a star.

    Example: recordfmt search train text zebra '"black and white"' 'strip*'
    """
    dataset = open_to_show(location_of(path), version)
    found = stored_form(dataset) if as_json else dataset
    for condition in conditions:  # first, so that only the search files of shards with such rows are read
        found = found.where(condition)
    found = found.search(field, " ".join(words))
    shown = found[: _SHOWN_ROWS if count is None and not as_json else count]
    if columns:
        shown = shown.select(split_names(columns, list(dataset.schema or ())))
    if as_json:
        for record in shown:
            print_json(record)
        return
    if len(shown):
        rows = plan_of(found).stored_rows(np.arange(len(shown)), field)
        print_records("row", rows.tolist(), shown, Schema.parse(shown.schema))
    click.echo(f"Found {len(found):,} of {counted(len(dataset), 'row')}.")
