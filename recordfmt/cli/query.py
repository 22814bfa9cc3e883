"""The command `query`, which runs SQL over a dataset's indexes."""

import itertools
from collections.abc import Iterable, Iterator

import click
from rich.cells import cell_len

import recordfmt as rf
from recordfmt.cli.options import json_option, location_of, version_option
from recordfmt.dataset.dataset import catalog_of
from recordfmt.display import printable
from recordfmt.export.json_text import json_text
from recordfmt.index.table import Result, run_query

_PAGE_ROWS = 1000
_WIDEST_PADDING = 60


@click.command()
@click.argument("path")
@click.argument("sql")
@version_option
@json_option
def query(path: str, sql: str, version: int | str | None, as_json: bool) -> None:
    """Run a SELECT over the dataset's fields, as the table `records`.

    _row is the row's number, _row_id its id, and the items of a list are in the table items_FIELD. A field that is not
    indexed is scanned if the query names it. With --json, each row is one line.

    Example: recordfmt query train "SELECT label, count(*) FROM records GROUP BY label"
    """
    dataset = rf.open(location_of(path), version=version, mmap=False)
    with run_query(catalog_of(dataset).indexes, sql) as result:
        lines = _json_lines(result) if as_json else _table_lines(result)
        while page := list(itertools.islice(lines, _PAGE_ROWS)):
            click.echo("\n".join(page))


def _json_lines(result: Result) -> Iterator[str]:
    """Return a JSON object for each row. A repeated column name gets `:1`, `:2` and so on."""
    keys: list[str] = []
    for name in result.names:
        if name in keys:  # a repeated key would hide a column
            numbered = (f"{name}:{number}" for number in itertools.count(1))
            keys.append(next(key for key in numbered if key not in keys + result.names))
        else:
            keys.append(name)
    return (json_text(dict(zip(keys, row, strict=True))) for row in result.rows)


def _table_lines(result: Result) -> Iterator[str]:
    """Yield the lines of a table. The first rows decide the widths, so the rest need not be held in memory."""
    first = list(itertools.islice(result.rows, _PAGE_ROWS))
    columns = list(zip(result.names, *first, strict=True))
    widths = [min(max(cell_len(_cell(value)) for value in column), _WIDEST_PADDING) for column in columns]
    numeric = [any(isinstance(value, int | float) for value in column) for column in columns]

    def line(row: Iterable[object]) -> str:
        cells = []
        for text, width, is_numeric in zip(map(_cell, row), widths, numeric, strict=True):
            padding = " " * (width - cell_len(text))
            cells.append(padding + text if is_numeric else text + padding)
        return "   ".join(cells).rstrip()

    yield line(result.names)
    yield "─" * (sum(widths) + 3 * (len(widths) - 1))
    yield from map(line, itertools.chain(first, result.rows))


def _cell(value: object) -> str:
    if value is None:
        return "NULL"
    return printable(value) if isinstance(value, str) else repr(value)
