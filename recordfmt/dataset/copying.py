"""What is needed to copy a view into a new dataset or an export: its records with their images' stored files."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.dataset.image_ledger import ImageLedger, ImageLedgers
from recordfmt.dataset.iteration import pass_requests
from recordfmt.dataset.plan.map_batches import MapBatches
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.pick import Pick
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.format.record import Record
from recordfmt.schema import Field, Schema
from recordfmt.schema.arrow_origins import Origins, checkable_origins, origins_of_fields
from recordfmt.table.catalog import merged_origins

_FILE_TYPES = ("image", "bytes")


class RowToCopy(NamedTuple):
    """A record, or whatever a map gives in its place, with what its values alone do not show.

    Attributes:
        record: The record.
        ledger: The images that were decoded for it.
        fields: The types that the columns of its batch had, if a function of batches made it.
    """

    record: Any
    ledger: ImageLedger
    fields: dict[str, Field]


def below_picks(plan: Node, request: ReadRequest) -> tuple[Node, ReadRequest]:
    """Return the first node of a plan that does more than pick rows, with the request that it would get."""
    while isinstance(plan, Pick):
        request, plan = plan.child_request(request), plan.child
    return plan, request


def rows_to_copy(plan: Node, request: ReadRequest) -> Iterator[RowToCopy]:
    """Yield the requested rows. They are read one at a time, unless a function needs batches."""
    has_images, no_images = plan.decodes_images(), ImageLedger()
    for run in [request] if plan.maps_batches() else request.in_runs(1):
        ledgers = ImageLedgers()
        node, own = below_picks(plan, ReadRequest(run.rows, None, run.prefetched, ledgers if has_images else None))
        if isinstance(node, MapBatches):
            result = node.result(own)
            records, fields = result.records(), result.fields
        else:
            records, fields = node.records(own), {}
        for at, record in enumerate(records):
            ledger = ledgers.joined(plan.origins(run.rows[at : at + 1])) if has_images else no_images
            yield RowToCopy(record, ledger, fields)


def arrow_origins(dataset: Dataset) -> Origins:
    """Return the Arrow column that each of a view's fields came from, as far as that can still be trusted."""
    properties = plan_of(dataset).properties
    origins = {} if properties.windows else merged_origins(properties.snapshots)
    if properties.is_mapped:
        kept = plan_of(dataset).unmapped_fields().union(checkable_origins(origins))
        origins = {name: entry for name, entry in origins.items() if name in kept}
    return origins if properties.schema is None else origins_of_fields(origins, properties.schema)


def with_files(record: Any, files: Record, target: Schema) -> Any:
    """Return the record with these files in place of its images, in each field that `target` stores a file in."""
    kept = {name: file for name, file in files.items() if name in target.positions and target[name].type in _FILE_TYPES}
    return {**record, **kept} if kept else record


def records_to_copy(dataset: Dataset, target: Schema) -> Iterator[Record]:
    """Return the records of a dataset that has a schema, with the stored file for each image that no map changed."""
    plan = plan_of(dataset)
    if not plan.decodes_images():
        return iter(dataset)
    rows = (row for request in pass_requests(plan) for row in rows_to_copy(plan, request))
    return (with_files(row.record, row.ledger.unchanged_files(row.record), target) for row in rows)
