"""The `recordfmt` command, a group of the commands that this package's modules define."""

import warnings

import click

import recordfmt
from recordfmt import kernel
from recordfmt.cli import convert, export, inspect, maintain, query, stats, view
from recordfmt.cli.options import storage_option
from recordfmt.display import printable


def _show_warning(message: Warning | str, *origin: object, **more: object) -> None:
    """Print a warning as one line, without Python's file name and source line."""
    click.echo(f"Warning: {printable(str(message))}", err=True)


class _Commands(click.Group):
    """A group of commands that shows warnings and expected errors as plain messages, with no traceback."""

    def invoke(self, ctx: click.Context) -> object:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except BrokenPipeError:
                raise  # click ends quietly
            except (recordfmt.Error, OSError) as error:
                raise click.ClickException(printable(str(error))) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(recordfmt.__version__, message=f"recordfmt %(version)s ({kernel.NAME} kernel)")
def main() -> None:
    """Look into and look after recordfmt datasets. A PATH is a dataset's folder or a lone .rec file, or its URL."""


for command in (
    convert.convert,
    inspect.info,
    inspect.head,
    inspect.get,
    query.query,
    export.export,
    stats.stats,
    view.view,
    maintain.verify,
    maintain.repair,
    maintain.reindex,
    maintain.merge,
):
    main.add_command(storage_option(command))
