"""The command `recordfmt convert`, which makes a dataset from files in another format."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import click
from rich.console import Console

from recordfmt.cli.options import (
    chosen_names,
    chunks_option,
    given_storage_options,
    json_option,
    location_of,
    parse_storage_options,
    search_option,
    split_names,
    split_pairs,
)
from recordfmt.cli.table_options import schema_option, text_options
from recordfmt.cli.text import print_json, print_table
from recordfmt.display import counted, printable, size_text
from recordfmt.runtime.progress_bar import row_progress
from recordfmt.table.transaction import MODES

if TYPE_CHECKING:
    from recordfmt.convert import Conversion
    from recordfmt.convert.labelling import Names

_SHOWN_FIELDS = 40
_SHOWN_NAMES = 8


@click.command()
@click.argument("paths", nargs=-1, metavar="SOURCES... DEST")
@click.option(
    "--from",
    "kind",
    metavar="KIND",
    help="csv (or tsv), jsonl (or json), parquet, arrow, images, folder, coco, yolo, voc, mindrecord, tfrecord, "
    "webdataset, mds, megatron, npy, hdf5, idx or cifar. Recognised if left out.",
)
@click.option("--dry-run", is_flag=True, help="Show the layout and the schema, try some rows, and write nothing.")
@click.option("--include", multiple=True, metavar="PATTERN", help="Only the files that match. Repeat it.")
@click.option("--exclude", multiple=True, metavar="PATTERN", help="Not the files or folders that match. Repeat it.")
@click.option("--split", "splits", multiple=True, metavar="NAME=PATTERN", help="The files of a split. Repeat it.")
@click.option("--no-splits", is_flag=True, help="Take no name of a file or folder for a split.")
@click.option("--subset", metavar="NAME", help="Hugging Face: the repository's configuration.")
@click.option("--key", metavar="NAME", help="JSON and HDF5: the key or group that holds the rows.")
@click.option(
    "--arrays",
    type=click.Choice(["fields", "parts", "samples"]),
    help="NumPy and HDF5: whether like files are fields of the same rows, parts that follow each other, or a row each.",
)
@click.option(
    "--files",
    multiple=True,
    metavar="COLUMN[=FOLDER]",
    help="Tables: store the files whose paths, from FOLDER on, are in this column. Repeat it.",
)
@click.option(
    "--classes",
    multiple=True,
    metavar="[FIELD=]NAMES",
    help="The labels' names in order: with commas between them, or a file with one on each line.",
)
@click.option("--drop", multiple=True, metavar="NAMES", help="Leave these fields out.")
@schema_option("schema")
@click.option(
    "--index",
    multiple=True,
    metavar="NAMES",
    help="Index these fields, in place of the scalars, file names and labels. '' is none.",
)
@search_option
@click.option("--compression", type=click.Choice(["zstd"]), help="Compress the values that are not scalars.")
@chunks_option
@click.option("--shard-size", default="256MB", show_default=True, metavar="SIZE", help="Each shard is a checkpoint.")
@click.option("--mode", type=click.Choice(MODES), default="create", show_default=True, help="What to do with DEST.")
@click.option("--resume/--restart", default=None, help="Go on from an unfinished conversion, or discard it.")
@click.option("--workers", type=click.IntRange(1), default=1, show_default=True, help="Threads or processes.")
@click.option("--skip-bad", is_flag=True, help="Leave bad rows out, and list them on standard error.")
@click.option("--label-map", metavar="FILE", help="Images: where their labels come from, if not from their folders.")
@click.option("--class-level", type=click.IntRange(0), help="Images: the depth of the class folders; 0 if none are.")
@click.option("--resize", type=click.IntRange(1), metavar="N", help="Shrink images to at most N on their shorter side.")
@click.option(
    "--quality",
    type=click.IntRange(1, 100),
    metavar="Q",
    help="Store the photos that are shrunk, or without --resize all that get smaller, as JPEG of this quality.",
)
@click.option("--masks", multiple=True, metavar="NAMES", help="Resize these fields as masks. '' is none.")
@click.option("--unscaled", multiple=True, metavar="NAMES", help="These fields need no scaling with their images.")
@click.option("--check", is_flag=True, help="Decode every image, audio and video file. One that fails is a bad row.")
@text_options
@click.option(
    "--source-option",
    "source_options",
    multiple=True,
    metavar="KEY=VALUE",
    callback=parse_storage_options,
    help="As --storage-option, for sources that are URLs and need other settings than DEST.",
)
@json_option
def convert(paths: tuple[str, ...], index: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Make the dataset DEST from files or folders in another format.

    Example: recordfmt convert reviews.csv train --schema stars=int8
    """
    from recordfmt.convert import convert as run  # here, so that other commands do not import every format

    if len(paths) < 2:  # click would take a lone path as DEST
        missing = "argument 'DEST', the folder of the new dataset" if paths else "arguments 'SOURCES...' and 'DEST'"
        raise click.UsageError(f"Missing {missing}.")
    *sources, dest = paths
    options["splits"] = _parse_splits(options["splits"], options.pop("no_splits"))
    options["classes"] = _parse_classes(options["classes"])
    options["files"] = {
        column: folder or None for column, _, folder in (one.partition("=") for one in options["files"])
    }
    options["search"] = chosen_names(options["search"])
    options["drop"] = split_names(options["drop"], ())
    options["unscaled"] = split_names(options["unscaled"], ())
    options["masks"] = list(filter(None, split_names(options["masks"], ()))) if options["masks"] else None
    console = Console(stderr=True)
    with row_progress("Converting", console) as progress:
        outcome = run(
            sources,
            location_of(dest),
            index=list(filter(None, split_names(index, ()))) if index else None,
            on_skip=lambda bad: console.out(f"skipped: {printable(str(bad))}", highlight=False),
            progress=progress,
            storage_options=given_storage_options(),
            **options,
        )
    if as_json:
        print_json({"path": dest, **vars(outcome), "skipped": [bad._asdict() for bad in outcome.skipped]}, indent=2)
    else:
        _print_outcome(outcome, dest, options["skip_bad"])
    for note in outcome.notes:  # the warnings are last, where they are seen
        if note in outcome.warnings:
            click.secho(f"WARNING: {printable(note)}", err=True, fg="yellow", bold=True)
        else:
            click.echo(f"note: {printable(note)}", err=True)


def _parse_splits(given: Sequence[str], no_splits: bool) -> dict[str, list[str]] | bool:
    """Return the argument `splits` for the values of `--split` and `--no-splits`."""
    if given and no_splits:
        raise click.UsageError("--split and --no-splits cannot be given together")
    patterns: dict[str, list[str]] = {}
    for text in given:
        split, _, pattern = text.partition("=")
        if not (split and pattern):
            raise click.UsageError(f"--split takes NAME=PATTERN, not {text!r}; to convert one split, use --include")
        patterns.setdefault(split, []).append(pattern)
    return patterns or not no_splits


def _parse_classes(given: Sequence[str]) -> "Names | dict[str, Names] | None":
    """Return the argument `classes` for the values of `--classes`."""

    def names(text: str) -> "Names":
        return text if os.path.isfile(text) or "," not in text else [name.strip() for name in text.split(",")]

    if len(given) == 1 and (os.path.isfile(given[0]) or "=" not in given[0].partition(",")[0]):
        return names(given[0])
    return {field: names(text) for field, text in split_pairs(given, "--classes FIELD=NAMES").items()} or None


def _print_outcome(outcome: "Conversion", dest: str, skip_bad: bool) -> None:
    """Print the schema, the layout, and a sentence that sums the conversion up."""
    print_table(["field", "type"], list(outcome.schema.items())[:_SHOWN_FIELDS])
    if len(outcome.schema) > _SHOWN_FIELDS:
        click.echo(f"and {len(outcome.schema) - _SHOWN_FIELDS:,} more")
    click.echo()
    if outcome.dry_run:
        _print_names("reads", outcome.files)
    if outcome.splits:
        _print_names("splits", [f"{split} ({rows:,})" for split, rows in outcome.splits.items()])
    for field, names in outcome.classes.items():
        _print_names(f"classes of {field}", names)
    for line in _media_lines(outcome):
        click.echo(line)
    verb = "Would convert" if outcome.dry_run else "Converted"
    sentence = f"{verb} {counted(outcome.rows, 'row')} from {_source_name(outcome)} to {printable(dest)}"
    if outcome.resumed_rows:
        sentence += f", {outcome.resumed_rows:,} of them in an earlier run"
    if skip_bad:
        sentence += f"; skipped {counted(outcome.skipped_rows, 'bad row')}"
    click.echo(f"{sentence}. Nothing was written." if outcome.dry_run else f"{sentence}.")


def _source_name(outcome: "Conversion") -> str:
    """Return what to call the source. The kind "images" also reads folders of audio or video."""
    names = {*outcome.schema, *(spelling.rstrip("?") for spelling in outcome.schema.values())}
    medium = next((medium for medium in ("image", "audio", "video") if medium in names), "image")
    return f"{medium} files" if outcome.kind == "images" and medium != "image" else outcome.kind


def _media_lines(outcome: "Conversion") -> Iterator[str]:
    """Yield a line on what `--resize` and `--quality` did, and one on `--check`."""
    counts = outcome.media
    among = " among the rows tried" if outcome.dry_run else " in this run" if outcome.resumed_rows else ""
    if "resized" in counts:
        changes = [f"{counts[change]:,} {change}" for change in ("resized", "recompressed") if counts[change]]
        sizes = f"({size_text(counts['bytes_before'])} to {size_text(counts['bytes_after'])})"
        changed = f"{' and '.join(changes)} {sizes}, " if changes else ""
        yield f"images{among}: {changed}{counts['unchanged']:,} unchanged"
    if "checked" in counts:
        yield f"decoded in full{among}: {counted(counts['checked'], 'file')}"


def _print_names(heading: str, names: Sequence[str]) -> None:
    rest = f" and {len(names) - _SHOWN_NAMES:,} more" if len(names) > _SHOWN_NAMES else ""
    click.echo(printable(f"{heading}: {', '.join(names[:_SHOWN_NAMES])}{rest}"))
