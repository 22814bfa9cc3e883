"""The command `cache`, which shows or empties the machine's cache."""

import click

from recordfmt.cli.options import StrictCommand, json_option
from recordfmt.cli.text import print_json
from recordfmt.display import printable, size_text


@click.command(cls=StrictCommand)
@click.option("--clear", is_flag=True, help="Remove all that it holds. Running jobs go on undisturbed.")
@json_option
def cache(clear: bool, as_json: bool) -> None:
    """Show the cache in which this machine keeps columns, orders and downloaded indexes.

    RECORDFMT_CACHE_DIR says where it is, and RECORDFMT_CACHE_SIZE how much it may hold.

    Example: recordfmt cache --clear
    """
    from recordfmt import cache as machine_cache

    if clear:
        machine_cache.clear()
    usage = machine_cache.usage()
    if as_json:
        print_json(usage._asdict() | {"folder": str(usage.folder)})
        return
    click.echo(f"{printable(str(usage.folder))} holds {size_text(usage.bytes)} of at most {size_text(usage.limit)}.")
