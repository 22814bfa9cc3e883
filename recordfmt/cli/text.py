"""Print tables and JSON, with the data's control characters escaped."""

import shutil
import sys
from collections.abc import Iterable, Sequence

import click
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from recordfmt.display import printable
from recordfmt.export.json_text import json_text
from recordfmt.format.record import Record
from recordfmt.schema import Schema
from recordfmt.schema.summary import summary

_LEAST_COLUMN_WIDTH = 12


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[int] = ()) -> None:
    """Print a table that fits the terminal. The columns whose numbers are in `numeric` are aligned to the right."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for number, header in enumerate(headers):
        table.add_column(Text(printable(header)), justify="right" if number in numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    # In a pipe, a row stays on one line.
    console = Console(width=terminal_width() or 1 << 20)
    with console.capture() as capture:
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in capture.get().splitlines()))


def print_records(title: str, numbers: Iterable[int], records: Iterable[Record], schema: Schema) -> None:
    """Print some records as a table, with each one's number in a first column that is headed `title`."""
    labels = map(str, numbers)
    cells = ([summary(field, record[field.name], 4) for field in schema] for record in records)
    rows, width = zip(labels, cells, strict=True), terminal_width()
    if width is not None and width < _LEAST_COLUMN_WIDTH * len(schema):  # too many fields to stand side by side
        lines = ([label, *pair] for label, own in rows for pair in zip(schema.positions, own, strict=True))
        print_table([title, "field", "value"], lines, numeric=[0])
    else:
        print_table([title, *schema.positions], ([label, *own] for label, own in rows), numeric=[0])


def terminal_width() -> int | None:
    """Return the terminal's width in characters, or None if standard output is not a terminal."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def print_json(value: object, indent: int | None = None) -> None:
    """Print a value as strict JSON."""
    click.echo(json_text(value, indent))
