"""The command `recordfmt convert`, which makes a dataset from files in another format."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from rich import progress as bars
from rich.console import Console

from recordfmt.cli.options import json_option, location_of, split_names
from recordfmt.cli.text import print_json, print_table
from recordfmt.display import counted, printable
from recordfmt.table.transaction import MODES

if TYPE_CHECKING:
    from recordfmt.convert import Conversion

_SHOWN_FIELDS = 40


def _read_schema(context: click.Context, option: click.Parameter, given: Sequence[str]) -> dict[str, object]:
    """Merge the values of `--schema`. Each is a JSON object, name=type pairs, or the path of a JSON file."""
    types: dict[str, object] = {}
    for text in given:
        try:
            if text.lstrip().startswith("{"):
                types |= json.loads(text)
            elif "=" in text and not text.endswith(".json"):
                types |= _parse_pairs(text)
            else:
                types |= json.loads(Path(text).read_bytes()).items()
        except (OSError, ValueError, AttributeError) as error:
            expected = "name=type pairs, a JSON object, or a file that holds one"
            raise click.BadParameter(printable(f"expected {expected}, not {text!r} ({error})")) from None
    return types


def _parse_pairs(text: str) -> dict[str, str]:
    """Parse "a=int8,b=float32[-1,4]". A part with no "=" continues the one before it, as shapes hold commas too."""
    pairs: list[str] = []
    for part in text.split(","):
        if "=" in part or not pairs:
            pairs.append(part)
        else:
            pairs[-1] += f",{part}"
    return {name.strip(): spelling for name, spelling in (pair.rsplit("=", 1) for pair in pairs)}


@click.command()
@click.argument("paths", nargs=-1, metavar="SOURCES... DEST")
@click.option(
    "--from",
    "kind",
    metavar="KIND",
    help="csv (or tsv), jsonl, parquet, images, folder, mindrecord, tfrecord, webdataset, npy, idx or cifar. "
    "Recognised if left out.",
)
@click.option(
    "--schema",
    multiple=True,
    callback=_read_schema,
    metavar="TYPES",
    help="Types for some or all fields: name=type pairs with commas between them, JSON, or a JSON file.",
)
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
@click.option("--encoding", default="utf-8", show_default=True, help="CSV and JSON Lines: such as cp1252 or utf-16.")
@click.option("--delimiter", metavar="CHAR", help=r"CSV: what separates cells; \t is a tab. Sniffed if left out.")
@click.option("--quote", metavar="CHAR", help="CSV: what encloses a cell; '' is nothing. Sniffed if left out.")
@click.option("--header/--no-header", default=None, help="CSV: whether the first row names the columns.")
@click.option("--decimal", type=click.Choice([".", ","]), help="CSV: the decimal mark. The other groups thousands.")
@click.option("--null", multiple=True, metavar="TEXT", help="CSV: a cell that means None, such as NA. Repeat it.")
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
    columns = [bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn(), bars.TimeRemainingColumn()]
    with bars.Progress("Converting", *columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)
        outcome = run(
            sources,
            location_of(dest),
            index=list(filter(None, split_names(index, ()))) if index else None,
            on_skip=lambda bad: console.out(f"skipped: {printable(str(bad))}", highlight=False),
            progress=lambda done, total: bar.update(task, completed=done, total=total),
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
