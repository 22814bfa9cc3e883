"""The commands `verify`, `repair`, `reindex` and `merge`, which check or change a dataset."""

import contextlib
from collections.abc import Iterator

import click
from rich import progress as bars
from rich.console import Console

import recordfmt as rf
from recordfmt.cli.inspect import UNFINISHED
from recordfmt.cli.options import chosen_names, json_option, location_of, search_option, split_names, version_option
from recordfmt.cli.text import print_json
from recordfmt.display import counted, printable, size_text
from recordfmt.format.entries import INDEX, SEARCH, SUMMARY
from recordfmt.format.manifest import MANIFEST
from recordfmt.maintenance.inventory import has_marker, take_inventory
from recordfmt.maintenance.problems import describe_versions
from recordfmt.maintenance.progress import Progress
from recordfmt.maintenance.reindex import reindex as rebuild_indexes
from recordfmt.maintenance.repair import repair as repair_dataset
from recordfmt.maintenance.verify import Report
from recordfmt.table.transaction import MODES

_ROWS_LOST = 3  # the exit status of a repair that could not save everything
_NEW_ROW_IDS = (
    "The saved rows have new ids, from 0 on, and no history: a _row_id from the source may mean another row now."
)


@contextlib.contextmanager
def progress_bar(title: str) -> Iterator[Progress]:
    """Show a bar of bytes if standard error is a terminal, and yield the function that updates it."""
    console = Console(stderr=True)
    columns = [title, bars.BarColumn(), bars.DownloadColumn(), bars.TransferSpeedColumn(), bars.TimeRemainingColumn()]
    with bars.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:  # type: ignore[arg-type]
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@click.command()
@click.argument("path")
@version_option
@click.option("--decode", is_flag=True, help="Also decode every image, audio and video value of one version.")
@click.option("--workers", type=click.IntRange(1), help="The threads that decode. By default, one for each core.")
@json_option
def verify(path: str, version: int | str | None, decode: bool, workers: int | None, as_json: bool) -> None:
    """Check every byte of a dataset, in all kept versions or in one.

    The exit status is 1 if anything is wrong, or needs a newer release to be checked.

    Example: recordfmt verify train
    """
    with progress_bar("Verifying") as progress:
        report = rf.verify(location_of(path), version=version, decode=decode, workers=workers, progress=progress)
    if as_json:
        lists = {name: [one._asdict() for one in getattr(report, name)] for name in ("problems", "undecodable")}
        print_json({"ok": report.ok, **vars(report), **lists}, indent=2)
    else:
        decoding = _decoding_conclusions(report) if decode else ()
        for line in [*map(str, report.problems), *_conclusions(report), *decoding]:
            click.echo(printable(line))
    if not report.ok:
        raise SystemExit(1)


def _conclusions(report: Report) -> Iterator[str]:
    """Yield the lines that sum a report up and say what to do."""
    damage = [problem for problem in report.problems if problem.file not in report.unsupported]
    verdict = counted(len(damage), "problem") if damage else "Not all checked" if report.unsupported else "OK"
    undecodable = set(report.undecodable)
    damage = [problem for problem in damage if problem not in undecodable]
    earlier = f", and {counted(len(report.versions) - 1, 'earlier version')}" if len(report.versions) > 1 else ""
    checked = f"{counted(report.shards, 'shard')}{earlier} ({size_text(report.bytes)})"
    yield f"{verdict}: {counted(report.rows, 'intact row')} in {checked}"
    if earlier and report.damaged_versions:
        yield f"The damaged files belong to {describe_versions(report.damaged_versions)}."
    if report.unfinished_job:
        yield UNFINISHED
    is_only_history = bool(report.versions) and report.versions[-1] not in report.damaged_versions
    is_only_history &= not any(problem.file.endswith(MANIFEST) for problem in damage)
    if report.unsupported:
        yield f"A newer release is needed to check {counted(len(report.unsupported), 'file')}; upgrade recordfmt."
    elif all(problem.file.endswith((INDEX, SEARCH, SUMMARY)) for problem in damage):
        return
    elif not is_only_history:
        yield "`recordfmt repair SOURCE DEST` saves the intact rows into a new dataset."
    elif report.damaged_versions:
        yield f"Version {report.versions[-1]} is intact. `recordfmt expire` gives earlier versions up."


def _decoding_conclusions(report: Report) -> Iterator[str]:
    """Yield the lines that say how `--decode` went, and what to do about files that failed."""
    failed = len(report.undecodable)
    yield f"Decoded {report.decoded - failed:,} of {counted(report.decoded, 'image, audio or video file')}."
    if failed:
        yield (
            "The others are stored as they were written, so `recordfmt repair` would keep them. Delete their rows with "
            "`recordfmt delete`, give them good files with rf.update, or convert again with --check --skip-bad."
        )


@click.command()
@click.argument("source")
@click.argument("dest")
@version_option
@json_option
def repair(source: str, dest: str, version: int | str | None, as_json: bool) -> None:
    """Save every intact row of SOURCE into a new dataset.

    SOURCE is a dataset, a folder of shards with no manifest, or one shard; it is not changed. The exit status is 3 if
    DEST was written but rows were, or may have been, lost, as when only an earlier version's manifest is left.

    Example: recordfmt repair train train-repaired
    """
    had_history = has_marker(take_inventory(location_of(source), version).folder)
    with progress_bar("Repairing") as progress:
        outcome = repair_dataset(location_of(source), location_of(dest), progress, version)
    new_row_ids = had_history or bool(outcome.lost)
    if as_json:
        lists = {"lost": [one._asdict() for one in outcome.lost], "notes": [one._asdict() for one in outcome.notes]}
        print_json(vars(outcome) | lists | {"new_row_ids": new_row_ids}, indent=2)
    else:
        for kind, problems in (("note", outcome.notes), ("lost", outcome.lost)):
            for problem in problems:
                click.echo(f"{kind}: {printable(str(problem))}")
        if new_row_ids:
            click.echo(_NEW_ROW_IDS)
        message = f"Saved {counted(outcome.saved, 'row')} to {printable(dest)}; lost {outcome.lost_rows:,}"
        if any(problem.rows is None for problem in outcome.lost):
            message += ", and perhaps more that cannot be counted"
        click.echo(f"{message}.")
    if outcome.lost:
        raise SystemExit(_ROWS_LOST)


@click.command()
@click.argument("path")
@click.option(
    "--index",
    "names",
    multiple=True,
    metavar="NAMES",
    help="Index these fields or paths in place of the present ones: repeat it, or put commas between them. '' is none.",
)
@click.option(
    "--add",
    "added",
    multiple=True,
    metavar="NAMES",
    help="Index these fields or paths as well as the present ones: repeat it, or put commas between them.",
)
@search_option
def reindex(path: str, names: tuple[str, ...], added: tuple[str, ...], search: tuple[str, ...]) -> None:
    """Rebuild indexes and search files that are missing or wrong, or change their fields.

    No shard is rewritten.

    Example: recordfmt reindex train --add label,name
    """
    known = list(rf.open(location_of(path)).schema or ())
    fields, searchable = chosen_names(names, known), chosen_names(search, known)
    with progress_bar("Indexing") as progress:
        rebuilt = rebuild_indexes(location_of(path), fields, progress, add=split_names(added, known), search=searchable)
    for name, why in rebuilt.items():
        click.echo(f"{name}: {why}")
    indexes = [name for name in rebuilt if not name.endswith(SUMMARY)]
    click.echo(f"Rebuilt {counted(len(indexes), 'index')}." if indexes else "No index needed rebuilding.")
    if len(indexes) < len(rebuilt):
        click.echo("Stored the summaries by which look-ups skip indexes.")


@click.command()
@click.argument("parts", nargs=-1, required=True)
@click.argument("dest")
@click.option("--mode", type=click.Choice(MODES), default="create", show_default=True, help="What to do with DEST.")
def merge(parts: tuple[str, ...], dest: str, mode: str) -> None:
    """Join PARTS into DEST, in the order given.

    Only shards that were edited, or may hold removed data, are rewritten.

    Example: recordfmt merge part-0 part-1 train
    """
    with progress_bar("Merging") as progress:
        rows = rf.merge(map(location_of, parts), location_of(dest), mode=mode, progress=progress)
    click.echo(f"Merged {counted(rows, 'row')} from {counted(len(parts), 'part')} into {printable(dest)}.")
