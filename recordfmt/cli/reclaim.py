"""The commands `compact`, `expire` and `purge`, which tidy up after edits."""

import itertools
from collections.abc import Sequence

import click

import recordfmt as rf
from recordfmt.arguments import parse_size
from recordfmt.cli.changing import Change, command_text, open_latest
from recordfmt.cli.maintain import progress_bar
from recordfmt.cli.options import StrictCommand, dry_run_option, json_option, location_of
from recordfmt.cli.text import print_json
from recordfmt.cli.wording import for_terminal
from recordfmt.dataset.dataset import catalog_of
from recordfmt.display import counted, printable, size_text
from recordfmt.maintenance.compact import edited_fragments, fragment_bytes, plan_compaction
from recordfmt.maintenance.purge import Erasure

_shard_size_option = click.option(
    "--shard-size", default="256MB", show_default=True, metavar="SIZE", help="The greatest size of a new shard."
)


def _versions_text(versions: Sequence[int]) -> str:
    """Return a count of rising versions with their numbers, such as "4 versions (1-3, 7)"."""
    groups = itertools.groupby(enumerate(versions), lambda pair: pair[1] - pair[0])
    runs = [[version for _, version in group] for _, group in groups]
    numbers = ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return counted(len(versions), "version") + (f" ({numbers})" if versions else "")


@click.command(cls=StrictCommand)
@click.argument("path")
@_shard_size_option
@dry_run_option
@json_option
def compact(path: str, shard_size: str, dry_run: bool, as_json: bool) -> None:
    """Write edits into the shards and join small shards, so that reading is as fast as before the edits.

    The rows and their ids stay as they are.

    Example: recordfmt compact train
    """
    size, dataset = parse_size("--shard-size", shard_size), open_latest(path)
    (snapshot,) = catalog_of(dataset).catalog.snapshots
    groups = plan_compaction(snapshot, size, edited_fragments(snapshot))
    sizes = [fragment_bytes(snapshot.manifest.shards[number]) for group in groups for number in group]
    with progress_bar("Compacting") as progress:
        after = None if dry_run else rf.compact(location_of(path), shard_size=size, progress=progress)
    change = Change(path, dataset, after)
    if as_json:
        change.print_json(rewritten_shards=len(sizes), rewritten_bytes=sum(sizes))
        return
    change.say("Rewrote", "Would rewrite", f"{counted(len(sizes), 'shard')} ({size_text(sum(sizes))}).")
    change.print_version(with_undo=False)
    if change.is_published:
        click.echo(f"The old files stay for the earlier versions until `{command_text('expire', path)}`.")


@click.command(cls=StrictCommand)
@click.argument("path")
@click.option("--keep", type=click.IntRange(1), default=1, show_default=True, help="How many of the latest stay.")
@dry_run_option
@json_option
def expire(path: str, keep: int, dry_run: bool, as_json: bool) -> None:
    """Give up old versions that have no tag, and delete the files that only they need.

    This cannot be undone. Tag the versions that a running job or a saved loader state still reads.

    Example: recordfmt expire train --keep 5 --dry-run
    """
    dataset = open_latest(path)
    expiry = rf.expire(location_of(path), keep, dry_run=dry_run)
    if as_json:
        print_json({"path": path, "dry_run": dry_run, "version": dataset.version, **vars(expiry)}, indent=2)
        return
    change = Change(path, dataset, None if dry_run else dataset)
    files = f"{counted(len(expiry.files), 'file')} ({size_text(expiry.bytes)})"
    change.say("Gave up", "Would give up", f"{_versions_text(expiry.versions)} and {files}.")
    if dry_run:
        change.print_version()
    else:
        _print_kept_versions(path)


@click.command(cls=StrictCommand)
@click.argument("path")
@_shard_size_option
@dry_run_option
@json_option
def purge(path: str, shard_size: str, dry_run: bool, as_json: bool) -> None:
    """Erase deleted rows and replaced or dropped values from every file.

    It compacts, gives up each version that may hold such data, and deletes the results of an unfinished add_fields.
    This cannot be undone.

    Example: recordfmt purge train --dry-run
    """
    size, dataset = parse_size("--shard-size", shard_size), open_latest(path)
    with progress_bar("Purging") as progress:
        erasure = rf.purge(location_of(path), dry_run=dry_run, shard_size=size, progress=progress)
    change = Change(path, dataset, None if dry_run else open_latest(path))
    if as_json:
        change.print_json(**vars(erasure))
        return
    _print_erasure(change, erasure)
    if not dry_run:
        _print_kept_versions(path)
        return
    for name, version in erasure.blocking_tags.items():
        advice = command_text("tag", path, name, "--delete")
        click.echo(f"The tag {name!r} of version {version} prevents this; `{advice}` takes it away.")
    for warning in erasure.warnings:  # a real purge issues them itself
        click.echo(f"Warning: {for_terminal(warning)}", err=True)
    change.print_version()


def _print_erasure(change: Change, erasure: Erasure) -> None:
    """Print the steps that a purge took or would take, and what they amount to."""
    if erasure.rewritten_shards:
        shards = f"{counted(erasure.rewritten_shards, 'shard')} ({size_text(erasure.rewritten_bytes)})"
        change.say("Rewrote", "Would rewrite", f"{shards}.")
    if erasure.versions:
        change.say("Gave up", "Would give up", f"{_versions_text(erasure.versions)}.")
    if erasure.deleted_files:
        click.echo(f"Deleted {counted(erasure.deleted_files, 'file')} ({size_text(erasure.deleted_bytes or 0)}).")
    for folder in erasure.discarded_results:
        change.say("Deleted", "Would delete", f"the results of an unfinished add_fields in {folder}.")
    if erasure.erases_data:
        limit = ", but see the warnings for other copies" if erasure.warnings else ""
        change.say("Erased", "Would erase", f"all deleted rows and replaced or dropped values from the dataset{limit}.")
    else:
        click.echo("There is nothing to erase: no row or value was removed, or an earlier purge has erased it.")


def _print_kept_versions(path: str) -> None:
    kept = [one.version for one in rf.history(location_of(path))]
    click.echo(f"{printable(path)} is at version {kept[-1]}, and keeps {_versions_text(kept)}.")
