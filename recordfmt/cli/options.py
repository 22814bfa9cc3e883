"""The options and arguments that several commands share."""

import contextlib
import re
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

import click

from recordfmt.storage import Location, folder_at, is_url

_STORAGE_OPTIONS = "recordfmt.storage_options"
# What lies between commas. A part of a path that is in quotes, and so next to a dot, may have commas of its own.
_LISTED_NAME = r',((?:\."(?:[^"]|"")*"|"(?:[^"]|"")*"(?=\.)|[^,])*)'
_SHAPE = re.compile(r"[\[(]?-?[0-9]{1,18}( *[,x] *-?[0-9]{1,18})*,?[\])]?")  # 32,32 or 32x32 or [4096]
_Value = TypeVar("_Value")


class StrictCommand(click.Command):
    """A command that refuses a second value for an option that takes one, where Click would keep just the last.

    The commands of release 1 are not strict, as scripts may count on the last value.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option in given:
            if isinstance(option, click.Option) and given.count(option) > 1 and not ctx.resilient_parsing:
                is_switch = option.is_flag and not option.secondary_opts
                if not (option.multiple or is_switch):
                    names = "/".join([option.opts[0], *option.secondary_opts])
                    raise click.UsageError(f"{names} is given more than once, and takes one value", ctx)
        return super().parse_args(ctx, args)


def merged_pairs(context: click.Context, pairs: Iterable[tuple[str, _Value]]) -> dict[str, _Value]:
    """Return an option's values by name. A `StrictCommand` refuses two for one name, and any other keeps the last."""
    merged: dict[str, _Value] = {}
    for name, value in pairs:
        if isinstance(context.command, StrictCommand) and merged.get(name, value) != value:
            raise click.BadParameter(f"{name!r} is given twice")
        merged[name] = value
    return merged


def parse_storage_options(context: click.Context, _: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    """Return the KEY=VALUE pairs of an option such as `--storage-option` as a dict."""
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as KEY=VALUE, such as endpoint=http://localhost:9000")
    return merged_pairs(context, (pair.partition("=")[::2] for pair in pairs))


def _remember_storage_options(context: click.Context, parameter: click.Parameter, pairs: tuple[str, ...]) -> None:
    """Keep the values of `--storage-option` in Click's context, where `location_of` finds them."""
    context.meta[_STORAGE_OPTIONS] = parse_storage_options(context, parameter, pairs)


storage_option = click.option(
    "--storage-option",
    multiple=True,
    metavar="KEY=VALUE",
    expose_value=False,
    callback=_remember_storage_options,
    help="For a URL: its endpoint, region and so on. Credentials are safer in the environment.",
)


def parse_version(text: str) -> int | str:
    """Return a version's number as an int, and a tag as it is. No tag looks like a number."""
    if text.lstrip("+-").isdecimal():
        with contextlib.suppress(ValueError):
            return int(text)
    return text


# The command gets `version`: a number, a tag, or None for the latest, as `rf.open` takes it.
version_option = click.option(
    "--version", type=parse_version, metavar="VERSION", help="Read this version, by its number or tag, not the latest."
)
where_option = click.option(
    "--where",
    "conditions",
    multiple=True,
    metavar="SQL",
    help="The rows: a condition in SQL. Repeat it for the rows that meet all.",
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would happen, and change no file.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, in full.")
columns_option = click.option(
    "--columns", "-c", multiple=True, metavar="NAMES", help="Only these fields: repeat it, or put commas between them."
)


def split_names(given: Sequence[str], known: Sequence[str]) -> list[str]:
    """Return the field names in an option's values, split at commas. A `known` name is kept whole, commas and all."""
    names = (name for text in given for name in ([text] if text in known else _split_at_commas(text)))
    return [name if name in known else name.strip() for name in names]


def _split_at_commas(text: str) -> list[str]:
    return re.findall(_LISTED_NAME, f",{text}")


def split_pairs(given: Sequence[str], form: str, known: Collection[str] = ()) -> dict[str, str]:
    """Return the values of NAME=VALUE arguments by name. `form` is for messages, and a `known` name may hold a "="."""
    pairs: dict[str, str] = {}
    for text in given:
        if "=" not in text:
            raise click.UsageError(f"expected {form}, not {text!r}")
        name = min((one for one in known if text.startswith(f"{one}=")), key=len, default=text.partition("=")[0])
        if name in pairs:
            raise click.UsageError(f"{name!r} is given twice in {form}")
        pairs[name] = text[len(name) + 1 :]
    return pairs


def _parse_chunks(given: str) -> tuple[str, str | int | tuple[int, ...] | None]:
    """Return the field in one value of `--chunks`, and its size, its shape or None."""
    field, _, text = given.rpartition("=")
    if not (field and text):
        raise click.UsageError(f"--chunks takes FIELD=SIZE or FIELD=SHAPE, as in scan=32,32,32, not {given!r}")
    if re.fullmatch("[0-9]{1,18}", text):
        return field, int(text)
    if _SHAPE.fullmatch(text):
        return field, tuple(map(int, re.findall("-?[0-9]+", text)))
    return field, None if text.lower() == "none" else text


chunks_option = click.option(
    "--chunks",
    multiple=True,
    metavar="FIELD=SIZE",
    callback=lambda context, _, given: merged_pairs(context, map(_parse_chunks, given)),
    help="Store a field in chunks of a size (256kB), a shape (32,32,32) or none. Converted audio and video get 256kB.",
)


search_option = click.option(
    "--search",
    multiple=True,
    metavar="NAMES",
    help="Make just these text fields searchable by word: repeat it, or put commas between them. '' is none.",
)


def chosen_names(given: Sequence[str], known: Sequence[str] = ()) -> list[str] | None:
    """Return the names in an option such as `--search`, for which '' is none, or None if it was not given."""
    return [name for name in split_names(given, known) if name or name in known] if given else None


def given_storage_options() -> dict[str, str]:
    """Return the values of the command's `--storage-option`."""
    return dict(click.get_current_context().meta[_STORAGE_OPTIONS])


def location_of(text: str) -> Location:
    """Return a path as it is, or a URL as a folder that has the command's storage options."""
    return folder_at(text, given_storage_options()) if is_url(text) else text
