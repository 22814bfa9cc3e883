"""What is needed to copy a view into a new dataset or an export: its records with their images' stored files."""

from collections.abc import Iterator
from typing import Any

from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.dataset.image_ledger import ImageLedger, ImageLedgers
from recordfmt.dataset.iteration import pass_requests
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.format.record import Record
from recordfmt.schema import Schema

_FILE_TYPES = ("image", "bytes")


def records_with_ledgers(plan: Node, request: ReadRequest) -> Iterator[tuple[Any, ImageLedger]]:
    """Yield each requested record, or whatever a map gives in its place, with the images that were decoded for it."""
    for run in [request] if plan.maps_batches() else request.in_runs(1):
        ledgers = ImageLedgers()
        for at, record in enumerate(plan.records(ReadRequest(run.rows, None, run.prefetched, ledgers))):
            yield record, ledgers.joined(plan.origins(run.rows[at : at + 1]))


def with_files(record: Any, files: Record, target: Schema) -> Any:
    """Return the record with these files in place of its images, in each field that `target` stores a file in."""
    kept = {name: file for name, file in files.items() if name in target.positions and target[name].type in _FILE_TYPES}
    return {**record, **kept} if kept else record


def records_to_copy(dataset: Dataset, target: Schema) -> Iterator[Record]:
    """Return the records of a dataset that has a schema, with the stored file for each image that no map changed."""
    plan = plan_of(dataset)
    if not plan.decodes_images():
        return iter(dataset)
    pairs = (pair for request in pass_requests(plan) for pair in records_with_ledgers(plan, request))
    return (with_files(record, ledger.unchanged_files(record), target) for record, ledger in pairs)
