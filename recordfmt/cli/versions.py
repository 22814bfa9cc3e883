"""The commands `log`, `tag` and `restore`, which list a dataset's versions, name them and go back to one."""

import click

import recordfmt as rf
from recordfmt.cli.changing import Change, command_text, open_latest
from recordfmt.cli.diff import diff_facts, print_summary
from recordfmt.cli.options import StrictCommand, dry_run_option, json_option, location_of, parse_version
from recordfmt.cli.text import print_json, print_table
from recordfmt.display import counted


@click.command(cls=StrictCommand)
@click.argument("path")
@json_option
def log(path: str, as_json: bool) -> None:
    """List the versions that can be opened, the oldest first. With --json, each is one line.

    Example: recordfmt log train
    """
    versions = rf.history(location_of(path))
    if as_json:
        for one in versions:
            print_json(one._asdict() | {"time": one.time.isoformat()})
        return
    rows = (
        [str(one.version), f"{one.time:%Y-%m-%d %H:%M:%S}", one.operation, f"{one.rows:,}", ", ".join(one.tags)]
        for one in versions
    )
    print_table(["version", "time (UTC)", "operation", "rows", "tags"], rows, numeric=[0, 3])


@click.command(cls=StrictCommand)
@click.argument("path")
@click.argument("name", required=False)
@click.option("--version", type=parse_version, metavar="VERSION", help="Tag this version, not the latest.")
@click.option("--delete", is_flag=True, help="Take the tag NAME away. Its version stays until it is expired.")
@json_option
def tag(path: str, name: str | None, version: int | str | None, delete: bool, as_json: bool) -> None:
    """Give a version a NAME, which keeps it from being expired. With no NAME, list the tags.

    With --json, it prints the tags that the dataset then has.

    Example: recordfmt tag train week-51
    """
    if name is None and (delete or version is not None):
        raise click.UsageError("Missing argument 'NAME', the tag.")
    if delete and version is not None:
        raise click.UsageError("--delete takes only the tag's NAME, and no --version")
    if name is None:
        message = None
    elif delete:
        number = _tags(path).get(name)
        rf.untag(location_of(path), name)
        undo = command_text("tag", path, name, "--version", number)
        message = f"Deleted the tag {name!r} of version {number}.\nTo undo: {undo}"
    else:
        message = f"Tagged version {rf.tag(location_of(path), name, version)} as {name!r}."
    if as_json:
        print_json(_tags(path), indent=2)
    elif message is not None:
        click.echo(message)
    elif tags := _tags(path):
        print_table(["tag", "version"], ([one, str(number)] for one, number in tags.items()), numeric=[1])
    else:
        click.echo("There are no tags.")


def _tags(path: str) -> dict[str, int]:
    """Return each tag's version, the oldest first."""
    return {name: one.version for one in rf.history(location_of(path)) for name in one.tags}


@click.command(cls=StrictCommand)
@click.argument("path")
@click.argument("version", type=parse_version)
@dry_run_option
@json_option
def restore(path: str, version: int | str, dry_run: bool, as_json: bool) -> None:
    """Publish an earlier VERSION, a number or a tag, again as the latest. Those in between stay in the history.

    A dry run also says how the dataset would change.

    Example: recordfmt restore train week-51
    """
    latest = open_latest(path)
    earlier = rf.open(location_of(path), version=version, mmap=False)
    change = Change(path, latest, None if dry_run else rf.restore(location_of(path), version))
    difference = rf.diff(latest, earlier) if dry_run else None
    if as_json:
        change.print_json(restored_version=earlier.version, **({} if difference is None else diff_facts(difference)))
        return
    if earlier.version == latest.version:
        click.echo(f"Version {latest.version} is the latest already.")
    else:
        change.say("Restored", "Would restore", f"version {earlier.version}, with {counted(len(earlier), 'row')}.")
        if difference is not None:
            print_summary(difference)
    change.print_version()
