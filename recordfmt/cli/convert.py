"""The command `recordfmt convert`, which makes a dataset from files in another format."""

from typing import TYPE_CHECKING, Any

import click
from rich.console import Console

from recordfmt.cli.options import json_option, location_of, split_names
from recordfmt.cli.progress import row_progress
from recordfmt.cli.table_options import schema_option, text_options
from recordfmt.cli.text import print_json, print_table
from recordfmt.display import counted, printable
from recordfmt.table.transaction import MODES

if TYPE_CHECKING:
    from recordfmt.convert import Conversion

_SHOWN_FIELDS = 40


@click.command()
@click.argument("paths", nargs=-1, metavar="SOURCES... DEST")
@click.option(
    "--from",
    "kind",
    metavar="KIND",
    help="csv (or tsv), jsonl, parquet, images, folder, mindrecord, tfrecord, webdataset, npy, idx or cifar. "
    "Recognised if left out.",
)
@schema_option("schema")
@click.option(
    "--index",
    multiple=True,
    metavar="NAMES",
    help="Index these fields, in place of the scalars, file names and labels. '' is none.",
)
@click.option("--compression", type=click.Choice(["zstd"]), help="Compress the values that are not scalars.")
@click.option("--shard-size", default="256MB", show_default=True, metavar="SIZE", help="Each shard is a checkpoint.")
@click.option("--mode", type=click.Choice(MODES), default="create", show_default=True, help="What to do with DEST.")
@click.option("--resume/--restart", default=None, help="Go on from an unfinished conversion, or discard it.")
@click.option("--workers", type=click.IntRange(1), default=1, show_default=True, help="Threads that load records.")
@click.option("--skip-bad", is_flag=True, help="Leave bad rows out, and list them on standard error.")
@click.option("--label-map", metavar="FILE", help="Images: where their labels come from, if not from their folders.")
@text_options
@json_option
def convert(paths: tuple[str, ...], index: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Make the dataset DEST from files or folders in another format.

    Example: recordfmt convert reviews.csv train --schema stars=int8
    """
    from recordfmt.convert import convert as run  # here, so that other commands do not import every format

    if len(paths) < 2:  # click would take a lone path as DEST
        missing = "argument 'DEST', the folder of the new dataset" if paths else "arguments 'SOURCES...' and 'DEST'"
        raise click.UsageError(f"Missing {missing}.")
    *sources, dest = paths
    console = Console(stderr=True)
    with row_progress("Converting", console) as progress:
        outcome = run(
            sources,
            location_of(dest),
            index=list(filter(None, split_names(index, ()))) if index else None,
            on_skip=lambda bad: console.out(f"skipped: {printable(str(bad))}", highlight=False),
            progress=progress,
            **options,
        )
    if as_json:
        print_json({"path": dest, **vars(outcome), "skipped": [bad._asdict() for bad in outcome.skipped]}, indent=2)
    else:
        _print_outcome(outcome, dest, options["skip_bad"])


def _print_outcome(outcome: "Conversion", dest: str, skip_bad: bool) -> None:
    """Print the schema, the notes, and a sentence that sums the conversion up."""
    print_table(["field", "type"], list(outcome.schema.items())[:_SHOWN_FIELDS])
    if len(outcome.schema) > _SHOWN_FIELDS:
        click.echo(f"and {len(outcome.schema) - _SHOWN_FIELDS:,} more")
    click.echo()
    for note in outcome.notes:
        click.echo(f"note: {printable(note)}")
    sentence = f"Converted {counted(outcome.rows, 'row')} from {outcome.kind} to {printable(dest)}"
    if outcome.resumed_rows:
        sentence += f", {outcome.resumed_rows:,} of them in an earlier run"
    if skip_bad:
        sentence += f"; skipped {counted(outcome.skipped_rows, 'bad row')}"
    click.echo(f"{sentence}.")
