"""What is needed to copy a view into a new dataset or an export: its records with their images' stored files."""

from collections.abc import Iterator
from typing import Any

from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.dataset.image_ledger import ImageLedger
from recordfmt.dataset.iteration import row_requests
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.format.record import Record
from recordfmt.schema import Schema

_FILE_TYPES = ("image", "bytes")


def records_with_ledgers(dataset: Dataset) -> Iterator[tuple[Any, ImageLedger]]:
    """Yield each record, or whatever a map gives in its place, with the images that were decoded for it."""
    plan = plan_of(dataset)
    for request in row_requests(plan):
        ledger = ImageLedger()
        yield plan.records(ReadRequest(request.rows, None, request.prefetched, ledger))[0], ledger


def with_files(record: Any, files: Record, target: Schema) -> Any:
    """Return the record with these files in place of its images, in each field that `target` stores a file in."""
    kept = {name: file for name, file in files.items() if name in target.positions and target[name].type in _FILE_TYPES}
    return {**record, **kept} if kept else record


def records_to_copy(dataset: Dataset, target: Schema) -> Iterator[Record]:
    """Return the records of a dataset that has a schema, with the stored file for each image that no map changed."""
    if not plan_of(dataset).decodes_images():
        return iter(dataset)
    pairs = records_with_ledgers(dataset)
    return (with_files(record, ledger.unchanged_files(record), target) for record, ledger in pairs)
