"""The `recordfmt` command."""

import warnings
from typing import Any

import click

import recordfmt
from recordfmt import kernel
from recordfmt.cli import convert, export, inspect, maintain, query, stats, view
from recordfmt.cli.places import storage_option
from recordfmt.display import printable


def _show_warning(message: Warning | str, *origin: Any, **more: Any) -> None:
    click.echo(f"Warning: {printable(str(message))}", err=True)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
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
