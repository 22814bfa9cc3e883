"""The command `explain`, which names the documents of a training step, or the steps of a document."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from recordfmt.arguments import suggestion
from recordfmt.cli.explain_run import find_run, run_options
from recordfmt.cli.options import StrictCommand, json_option, location_of, split_names
from recordfmt.cli.text import print_json, print_table
from recordfmt.dataset.dataset import plan_of
from recordfmt.dataset.opening import dataset_of
from recordfmt.display import counted, printable
from recordfmt.errors import SchemaError
from recordfmt.format.record import Record
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.schema.summary import summary
from recordfmt.table.snapshot import Snapshot

if TYPE_CHECKING:
    from recordfmt.loader.explain import Document

_SHOWN_ITEMS = 8
_NUMBERS = ("step", "epoch", "rank", "batch", "place", "window_offset", "source", "row_id", "start", "stop", "offset")
_UNCHECKED = (
    "Warning: with no checkpoint, nothing proves that these flags and the latest version of the data are the run's"
)


@click.command(cls=StrictCommand)
@click.argument("arguments", nargs=-1, required=True, metavar="[CHECKPOINT] [PATH]...")
@click.option("--step", type=click.IntRange(0), help="The step whose documents to name, from the start of the run.")
@click.option("--epoch", type=click.IntRange(0), help="Count steps from 0 at the start of this epoch instead.")
@click.option("--row-id", type=click.IntRange(0), help="In place of --step: the row whose steps to list.")
@click.option("--source", type=click.IntRange(0), help="The number of that row's dataset. By default, any.")
@click.option("--columns", "-c", multiple=True, metavar="NAMES", help="Show these fields of each document too.")
@json_option
@run_options
def explain(
    arguments: tuple[str, ...],
    step: int | None,
    epoch: int | None,
    row_id: int | None,
    source: int | None,
    columns: tuple[str, ...],
    as_json: bool,
    **flags: Any,
) -> None:
    """Name the documents that all ranks got at a training step, or the steps at which they got one row.

    CHECKPOINT is a folder with a recordfmt_run.json, or a JSON file with what loader.describe() or
    loader.state_dict() gave. A description needs nothing more, but each dataset's PATH if they have moved. With only a
    state or with no checkpoint, give the paths, and describe the run with the options from --where on. With --json,
    each document is one line.

    Example: recordfmt explain out/checkpoint-1000 --step 1137 -c text
    """
    from recordfmt.loader.description import make_loader

    if (step is None) == (row_id is None):
        raise click.UsageError("give either --step or --row-id")
    if source is not None and row_id is None:
        raise click.UsageError("--source needs --row-id")
    run, paths = find_run(arguments, flags)
    loader = make_loader(run, paths, location_of)
    if run["state"] is None:
        click.echo(_UNCHECKED, err=True)
    snapshots = plan_of(loader.dataset).properties.snapshots
    names = _field_names(columns, snapshots)
    documents = loader.steps_of(row_id or 0, source, epoch) if step is None else loader.explain(step, epoch)
    records = _records(documents, names, snapshots)
    if as_json:
        for document, record in zip(documents, records, strict=True):
            print_json({**document, "values": record} if names else document)
        return
    if step is not None:
        ranks, within = len({one["rank"] for one in documents}), documents[0]["epoch"] if documents else epoch
        click.echo(f"Step {step}, in epoch {within}: {counted(len(documents), 'document')} on {counted(ranks, 'rank')}")
    else:
        searched = f"up to the end of epoch {loader.epoch}" if epoch is None else f"of epoch {epoch}"
        click.echo(f"Row {row_id} is in {counted(len({one['step'] for one in documents}), 'step')} {searched}")
    if documents:
        _print_documents(documents, records, names, snapshots, with_steps=step is None)
    if run["state"] is not None:
        click.echo("Data and order match the checkpoint. Steps after it are those of a run that went on unchanged.")


def _field_names(columns: Sequence[str], snapshots: Sequence[Snapshot]) -> list[str]:
    """Return the fields to show, each of which some dataset must have."""
    known = list(dict.fromkeys(name for one in snapshots for name in one.manifest.schema.positions))
    names = list(dict.fromkeys(split_names(columns, known)))
    for name in names:
        if name not in known:
            raise SchemaError(f"there is no field {name!r}; {suggestion(name, known)}", field=name)
    return names


def _records(documents: Sequence["Document"], names: list[str], snapshots: Sequence[Snapshot]) -> list[Record | None]:
    """Return each document's values of those of the fields that it has, or None if it has been deleted."""
    records: list[Record | None] = [{} for _ in documents]
    for path, snapshot in {str(one): one for one in snapshots}.items():
        own_names = [name for name in names if name in snapshot.manifest.schema.positions]
        places = [place for place, document in enumerate(documents) if document["path"] == path]
        if own_names and places:
            rows = snapshot.numbering.rows_of_ids(np.array([documents[place]["row_id"] for place in places]))
            found = iter(dataset_of([snapshot], "bytes", mmap=False).select(own_names).subset(rows[rows != NOWHERE]))
            for place, row in zip(places, rows.tolist(), strict=True):
                records[place] = None if row == NOWHERE else next(found)
    return records


def _print_documents(
    documents: Sequence["Document"],
    records: Sequence[Record | None],
    names: list[str],
    snapshots: Sequence[Snapshot],
    with_steps: bool,
) -> None:
    """Print the documents' sources, and a table without the columns that say nothing here."""
    sources = sorted({(one["source"], one["path"]) for one in documents})
    for source, path in sources:
        click.echo(f"Source {source}: {printable(path)}")
    is_shown = {"step": with_steps, "epoch": with_steps, "batch": any(one["batch"] for one in documents)}
    numbers = [key for key in _NUMBERS if is_shown.get(key, any(key in one for one in documents))]
    table = {key: [str(one.get(key, "")) for one in documents] for key in numbers}
    if len(sources) > len(dict(sources)):  # a source of several datasets, each with its own ids
        table["path"] = [one["path"] for one in documents]
    if any(one["repeat"] for one in documents):
        table["repeat"] = ["yes" if one["repeat"] else "" for one in documents]
    schemas = {str(one): one.manifest.schema for one in snapshots}

    def cell(document: "Document", record: Record | None, name: str) -> str:
        if record is None:
            return "(deleted)"
        return summary(schemas[document["path"]][name], record[name], _SHOWN_ITEMS) if name in record else ""

    fields = [[cell(*pair, name) for pair in zip(documents, records, strict=True)] for name in names]
    print_table([*table, *names], zip(*table.values(), *fields, strict=True), numeric=range(len(numbers)))
