"""The command `diff`, which says how two versions of a dataset differ."""

import os
from typing import Any

import click

import recordfmt as rf
from recordfmt.cli.changing import listed
from recordfmt.cli.options import StrictCommand, json_option, location_of, parse_version
from recordfmt.cli.text import print_json, print_records, print_table
from recordfmt.dataset.dataset import catalog_of
from recordfmt.display import counted, printable
from recordfmt.edit.diff import Diff
from recordfmt.export.json_text import json_text
from recordfmt.format.manifest import MANIFEST
from recordfmt.schema import Schema
from recordfmt.schema.summary import summary
from recordfmt.storage import is_url

_SHOWN_ITEMS = 4
Example = dict[str, Any]  # a row's "row_id", with its "old" values, its "new" ones or both


@click.command(cls=StrictCommand)
@click.argument("path")
@click.argument("old", type=parse_version, required=False)
@click.argument("new", type=parse_version, required=False)
@click.option("--to", "other", metavar="PATH", help="Compare with this dataset; NEW is then a version of it.")
@click.option(
    "--rows", "-n", "count", type=click.IntRange(0), default=5, show_default=True, help="Examples of each kind."
)
@json_option
def diff(path: str, old: int | str | None, new: int | str | None, other: str | None, count: int, as_json: bool) -> None:
    """Show the rows and fields in which version NEW differs from OLD.

    Each is a number or a tag. NEW is by default the latest, and with --to so is OLD. Rows are matched by their ids.

    Example: recordfmt diff train week-51
    """
    if old is None and other is None:
        raise click.UsageError("Missing argument 'OLD', a version's number or tag; `recordfmt log` lists them.")
    if other is None and isinstance(old, str) and _is_dataset_and_no_tag(old, path):
        raise click.UsageError(f"{old!r} is not a tag; to compare with another dataset, put --to before it")
    before = rf.open(location_of(path), version=old, images="bytes", mmap=False)
    after = rf.open(location_of(other or path), version=new, images="bytes", mmap=False)
    difference = rf.diff(before, after)
    examples = {
        "added": _whole_rows(difference.added[:count], "new"),
        "removed": _whole_rows(difference.removed[:count], "old"),
        "changed": _changed_rows(before, difference, count),
    }
    if as_json:
        versions = {"old_version": before.version, "new_version": after.version}
        print_json({**versions, **diff_facts(difference), "examples": examples}, indent=2)
        return
    click.echo(printable(f"From version {before.version} of {path} to version {after.version} of {other or path}:"))
    print_summary(difference)
    old_schema, new_schema = Schema.parse(before.schema), Schema.parse(after.schema)
    _print_whole_rows("Added", examples["added"], len(difference.added), new_schema)
    _print_whole_rows("Removed", examples["removed"], len(difference.removed), old_schema)
    _print_changed_rows(examples["changed"], len(difference.changed), new_schema)


def _is_dataset_and_no_tag(text: str, path: str) -> bool:
    is_dataset = is_url(text) or os.path.isfile(os.path.join(text, MANIFEST))
    return is_dataset and all(text not in one.tags for one in rf.history(location_of(path)))


def diff_facts(difference: Diff) -> dict[str, object]:
    """Return a difference as JSON, with a count in place of each set of rows."""
    pairs = vars(difference).items()
    return dict((f"{name}_rows", len(one)) if isinstance(one, rf.Dataset) else (name, one) for name, one in pairs)


def print_summary(difference: Diff) -> None:
    """Print a line for each kind of difference that there is."""
    if not difference:
        click.echo("  no difference")
        return
    added, removed, changed = map(len, (difference.added, difference.removed, difference.changed))
    lines = {
        "rows": f"{added:,} added, {removed:,} removed, {changed:,} changed",
        "changed values": ", ".join(
            f"{name!r} in {counted(n, 'row')}" for name, n in difference.changed_fields.items()
        ),
        "added fields": listed(difference.added_fields),
        "dropped fields": listed(difference.dropped_fields),
        "renamed fields": ", ".join(f"{old!r} to {new!r}" for old, new in difference.renamed_fields.items()),
        "changed metadata": listed(difference.changed_metadata),
    }
    for title, text in lines.items():
        if text:
            click.echo(f"  {title}: {text}")


def _whole_rows(view: rf.Dataset, side: str) -> list[Example]:
    return [{"row_id": row_id, side: record} for row_id, record in zip(view.row_ids().tolist(), view, strict=True)]


def _changed_rows(before: rf.Dataset, difference: Diff, count: int) -> list[Example]:
    """Return the first rows that changed, each with only the values that did, under their fields' new names."""
    if not difference.changed_fields:
        return []
    renamed = {new: old for old, new in difference.renamed_fields.items()}
    old_names = {name: renamed.get(name, name) for name in difference.changed_fields}
    new_view = difference.changed[:count].select(old_names)
    ids, (snapshot,) = new_view.row_ids(), catalog_of(before).catalog.snapshots
    old_view = before.subset(snapshot.numbering.rows_of_ids(ids)).select(old_names.values())
    examples = []
    for row_id, old, new in zip(ids.tolist(), old_view, new_view, strict=True):
        # As JSON, arrays compare whole, and a NaN equals itself.
        names = [name for name in new if json_text(old[old_names[name]]) != json_text(new[name])]
        old_values, new_values = {name: old[old_names[name]] for name in names}, {name: new[name] for name in names}
        examples.append({"row_id": row_id, "old": old_values, "new": new_values})
    return examples


def _print_whole_rows(kind: str, examples: list[Example], total: int, schema: Schema) -> None:
    if examples:
        click.echo(f"\n{kind} rows ({len(examples):,} of {total:,}):")
        records = [one.get("new") or one["old"] for one in examples]
        print_records("_row_id", [one["row_id"] for one in examples], records, schema)


def _print_changed_rows(examples: list[Example], total: int, schema: Schema) -> None:
    if examples:
        click.echo(f"\nChanged rows ({len(examples):,} of {total:,}):")
        rows = (
            [
                str(one["row_id"]),
                name,
                *(summary(schema[name], one[side][name], _SHOWN_ITEMS) for side in ("old", "new")),
            ]
            for one in examples
            for name in one["new"]
        )
        print_table(["_row_id", "field", "old", "new"], rows, numeric=[0])
