"""A URL on the command line, with the options that reach it."""

import click

from recordfmt.storage import Location, folder_at, is_url

_OPTIONS = "recordfmt.storage_options"


def _remember(context: click.Context, _: click.Parameter, pairs: tuple[str, ...]) -> None:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter("write it as KEY=VALUE, such as endpoint=http://localhost:9000")
    context.meta[_OPTIONS] = dict(pair.split("=", 1) for pair in pairs)


storage_option = click.option(
    "--storage-option",
    multiple=True,
    metavar="KEY=VALUE",
    expose_value=False,
    callback=_remember,
    help="For a URL: its endpoint, region and so on. Credentials are safer in the environment.",
)


def place(text: str) -> Location:
    return folder_at(text, click.get_current_context().meta[_OPTIONS]) if is_url(text) else text
