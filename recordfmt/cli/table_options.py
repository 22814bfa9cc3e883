"""The options of the commands that read tables: `convert`, `add-fields`, `update` and `delete`."""

import functools
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from recordfmt.cli.options import merged_pairs
from recordfmt.display import printable

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]


def _read_schema(context: click.Context, option: click.Parameter, given: Sequence[str]) -> dict[str, object]:
    """Merge the values of `--schema`. Each is a JSON object, name=type pairs, or the path of a JSON file."""
    types: list[tuple[str, object]] = []
    for text in given:
        try:
            if text.lstrip().startswith("{"):
                types += json.loads(text).items()
            elif "=" in text and not text.endswith(".json"):
                types += _parse_pairs(text)
            else:
                types += json.loads(Path(text).read_bytes()).items()
        except (OSError, ValueError, AttributeError) as error:
            expected = "name=type pairs, a JSON object, or a file that holds one"
            raise click.BadParameter(printable(f"expected {expected}, not {text!r} ({error})")) from None
    return merged_pairs(context, types)


def _parse_pairs(text: str) -> list[tuple[str, str]]:
    """Parse "a=int8,b=float32[-1,4]". A part with no "=" continues the one before it, as shapes hold commas too."""
    pairs: list[str] = []
    for part in text.split(","):
        if "=" in part or not pairs:
            pairs.append(part)
        else:
            pairs[-1] += f",{part}"
    return [(name.strip(), spelling) for name, spelling in (pair.rsplit("=", 1) for pair in pairs)]


def schema_option(parameter: str) -> Decorator:
    """Return the option `--schema`, whose value the command gets under this name."""
    return click.option(
        "--schema",
        parameter,
        multiple=True,
        callback=_read_schema,
        metavar="TYPES",
        help="Types for some or all fields: name=type pairs with commas between them, JSON, or a JSON file.",
    )


def _together(*options: Decorator) -> Decorator:
    """Return one decorator that adds some options, in this order."""
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


# Their names are the attributes of `TextOptions`.
text_options = _together(
    click.option(
        "--encoding", default="utf-8", show_default=True, help="CSV and JSON Lines: such as cp1252 or utf-16."
    ),
    click.option("--delimiter", metavar="CHAR", help=r"CSV: what separates cells; \t is a tab. Sniffed if left out."),
    click.option("--quote", metavar="CHAR", help="CSV: what encloses a cell; '' is nothing. Sniffed if left out."),
    click.option("--header/--no-header", default=None, help="CSV: whether the first row names the columns."),
    click.option("--decimal", type=click.Choice([".", ","]), help="CSV: the decimal mark. The other groups thousands."),
    click.option("--null", multiple=True, metavar="TEXT", help="CSV: a cell that means None, such as NA. Repeat it."),
)

# Their names are attributes of `JoinOptions`.
key_options = _together(
    click.option("--on", "key", metavar="FIELD", help="The key: a stored field, indexed or not, or _row_id."),
    click.option("--table-key", metavar="COLUMN", help="The key's name in TABLE, if it has another there."),
    click.option("--skip-unmatched", is_flag=True, help="Leave out rows of TABLE whose key is missing or no row's."),
    click.option("--from", "kind", metavar="KIND", help="csv (or tsv), jsonl or parquet. Recognised if left out."),
    text_options,
)
join_options = _together(
    key_options,
    click.option("--columns", "-c", multiple=True, metavar="NAMES", help="Only these columns of TABLE, not all."),
    click.option("--rename", "renamed", multiple=True, metavar="COLUMN=FIELD", help="A column's field. Repeat it."),
)
