"""The options and arguments that several commands share."""

import contextlib
from collections.abc import Collection, Sequence

import click

from recordfmt.storage import Location, folder_at, is_url

_STORAGE_OPTIONS = "recordfmt.storage_options"


def _remember_storage_options(context: click.Context, _: click.Parameter, pairs: tuple[str, ...]) -> None:
    """Keep the values of `--storage-option` in Click's context, where `location_of` finds them."""
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as KEY=VALUE, such as endpoint=http://localhost:9000")
    context.meta[_STORAGE_OPTIONS] = dict(pair.split("=", 1) for pair in pairs)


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
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would happen, and change no file.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, in full.")
columns_option = click.option(
    "--columns", "-c", multiple=True, metavar="NAMES", help="Only these fields: repeat it, or put commas between them."
)


def split_names(given: Sequence[str], known: Sequence[str]) -> list[str]:
    """Return the field names in an option's values, split at commas. A `known` name is kept whole, commas and all."""
    names = (name for text in given for name in ([text] if text in known else text.split(",")))
    return [name if name in known else name.strip() for name in names]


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


def location_of(text: str) -> Location:
    """Return a path as it is, or a URL as a folder that has the command's storage options."""
    return folder_at(text, click.get_current_context().meta[_STORAGE_OPTIONS]) if is_url(text) else text
