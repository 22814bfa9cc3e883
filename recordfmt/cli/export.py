"""The command `export`, which writes records in another format."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import click

import recordfmt as rf
from recordfmt.cli.options import columns_option, location_of, split_names, version_option
from recordfmt.display import counted, printable
from recordfmt.export.csv_text import csv_lines
from recordfmt.export.description import Description
from recordfmt.export.destination import staged
from recordfmt.export.folder import write_folder
from recordfmt.export.json_text import json_text
from recordfmt.format.record import Record
from recordfmt.runtime.progress_bar import row_progress
from recordfmt.schema import Schema

_BY_ENDING = {".parquet": "parquet", ".jsonl": "jsonl", ".ndjson": "jsonl", ".csv": "csv", "": "folder"}
Advance = Callable[[int], None]  # moves the progress bar on by some rows


@click.command()
@click.argument("path")
@click.argument("dest")
@click.option("--to", "form", type=click.Choice(["parquet", "jsonl", "csv", "folder"]), help="Else by DEST's ending.")
@click.option("--where", metavar="SQL", help="Only the rows that meet this condition.")
@columns_option
@version_option
@click.option("--overwrite", is_flag=True, help="Replace DEST if it exists.")
@click.option("--exact", is_flag=True, help="In CSV, put no apostrophe before text that a spreadsheet would run.")
@click.option("--typed", is_flag=True, help="In Parquet, give structs, fixed-size lists, media and class labels.")
def export(
    path: str,
    dest: str,
    form: str | None,
    where: str | None,
    columns: tuple[str, ...],
    version: int | str | None,
    overwrite: bool,
    exact: bool,
    typed: bool,
) -> None:
    """Write Parquet, JSON Lines, CSV or a folder of files.

    A DEST with no ending is a folder, and - is standard output.

    Example: recordfmt export train cats.parquet --where "label = 3"
    """
    form = form or _form_of(dest)
    if dest == "-" and form not in ("jsonl", "csv"):
        raise click.UsageError("only jsonl and csv can go to standard output")
    if typed and form != "parquet":
        raise click.UsageError("--typed is only for Parquet")
    dataset = rf.open(location_of(path), version=version, images="bytes", mmap=False)
    if where is not None:
        dataset = dataset.where(where)
    if columns:
        dataset = dataset.select(split_names(columns, list(dataset.schema or ())))
    if dest == "-":
        _print(dataset, form, exact)
        return
    with staged(location_of(dest), path, form == "folder", overwrite) as target, _progress(len(dataset)) as advance:
        if form == "parquet":
            from recordfmt.export.parquet import write_parquet

            write_parquet(dataset, target, typed, advance)
        elif form == "folder":
            description = Description.of(dataset, Schema.parse(dataset.schema))
            write_folder(description, _records(dataset, advance), len(dataset), target)
        else:
            with open(target, "x", encoding="utf-8", newline="") as file:
                file.writelines(line + "\n" for line in _lines(dataset, form, exact, advance))
    click.echo(f"Wrote {counted(len(dataset), 'row')} to {printable(dest)}")


def _form_of(dest: str) -> str:
    """Return the format that the destination's ending implies."""
    form = "jsonl" if dest == "-" else "folder" if dest.endswith("/") else _BY_ENDING.get(Path(dest).suffix.lower())
    if form is None:
        raise click.UsageError(f"cannot tell the form from {dest!r}; end it in .parquet, .jsonl or .csv, or pass --to")
    return form


def _print(dataset: rf.Dataset, form: str, exact: bool) -> None:
    """Write the lines to standard output. CSV has no escapes, so control characters are escaped only on a terminal."""
    is_terminal = sys.stdout.isatty()
    for line in _lines(dataset, form, exact, lambda rows: None):
        sys.stdout.buffer.write((printable(line) if is_terminal else line).encode() + b"\n")
    sys.stdout.buffer.flush()


def _lines(dataset: rf.Dataset, form: str, exact: bool, advance: Advance) -> Iterator[str]:
    """Return the dataset's lines in CSV or JSON Lines."""
    records = _records(dataset, advance)
    return csv_lines(Schema.parse(dataset.schema), records, exact) if form == "csv" else map(json_text, records)


def _records(dataset: rf.Dataset, advance: Advance) -> Iterator[Record]:
    """Yield the dataset's records, and report each one to the progress bar."""
    for record in dataset:
        yield record
        advance(1)


@contextlib.contextmanager
def _progress(rows: int) -> Iterator[Advance]:
    """Show a progress bar if standard error is a terminal, and yield the function that advances it."""
    done = 0

    def advance(more: int) -> None:
        nonlocal done
        done += more
        progress(done, rows)

    with row_progress("Exporting") as progress:
        yield advance
