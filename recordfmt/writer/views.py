"""What `rf.write` does for a dataset or a view: it keeps images' stored files, and the source's settings."""

import collections
from collections.abc import Iterator
from typing import Any

from recordfmt import limits
from recordfmt.dataset import copying
from recordfmt.dataset.dataset import Dataset, plan_of, project
from recordfmt.dataset.iteration import pass_requests
from recordfmt.format.index import can_index, choose_index
from recordfmt.format.manifest import Manifest
from recordfmt.format.record import Record
from recordfmt.schema import Field, Schema
from recordfmt.schema.classes import all_classes
from recordfmt.schema.infer import Inference
from recordfmt.writer.records import as_mapping, check_resumable
from recordfmt.writer.sampling import show_sample


def inherited_options(view: Dataset, schema: Schema, existing: Manifest | None) -> dict[str, Any]:
    """Return the writer's options that a copy takes from its source. A dataset that is appended to keeps its own."""
    metadata = view.metadata
    if existing is not None:
        added = {key: value for key, value in metadata.items() if key not in existing.metadata}
        return {"metadata": added | all_classes([metadata])}
    manifests = [snapshot.manifest for snapshot in plan_of(view).properties.snapshots]
    indexed = {name for manifest in manifests for name in manifest.index}
    indexed.update(name for name in choose_index(schema, None) if name not in manifests[0].schema.positions)
    index = [field.name for field in schema if field.name in indexed and can_index(field)]
    compression = {name: "zstd" for one in manifests for name in one.compression if name in schema.positions}
    return {"metadata": metadata, "index": index[: limits.INDEXED_FIELDS], "compression": compression}


def view_records(view: Dataset, target: Schema, start: int) -> Iterator[Any]:
    """Return the view's records from row `start` on, with the stored file for each image that no map has changed."""
    check_resumable(len(view), start)
    images = [field.name for field in plan_of(view).properties.schema or () if field.type == "image"]
    wants_pixels = any(field.name in images and field.is_numeric for field in target)
    rest = view[start:] if wants_pixels else project(view[start:], images="bytes")
    if not plan_of(rest).decodes_images():
        return iter(rest)
    return (copying.with_files(*pair, target) for pair in _with_unchanged_files(rest, list(target.positions), start))


def sample_view(inference: Inference, view: Dataset) -> tuple[Iterator[Any], dict[str, str]]:
    """Show `inference` the first records of a view that has no schema.

    Return all records, and the types that override the inferred ones: `image` for each field in which the sample has
    only unchanged images, since their pixels alone would pass for arrays.
    """
    if not plan_of(view).decodes_images():
        return iter(show_sample(inference, view)), {}
    files_of_read_records: collections.deque[Record] = collections.deque()
    with_other_values: set[str] = set()

    def read() -> Iterator[Any]:
        for record, files in _with_unchanged_files(view, None, 0):
            files_of_read_records.append(files)
            for name in set(record.keys()) - with_other_values:
                if not _has_only_files(files.get(name, record[name])):
                    with_other_values.add(name)
            yield record

    all_records = show_sample(inference, read())
    shapes = {
        name: (-1,) if isinstance(file, list) else None
        for files in files_of_read_records
        for name, file in files.items()
    }
    image_fields = {
        field.name: Field(field.name, "image", shapes[field.name], field.nullable)
        for field in inference.schema()
        if field.name in shapes and field.name not in with_other_values
    }
    target = Schema(image_fields.get(field.name, field) for field in inference.schema())
    records = (copying.with_files(record, files_of_read_records.popleft(), target) for record in all_records)
    return records, {name: str(field) for name, field in image_fields.items()}


def _has_only_files(value: object) -> bool:
    items = value if isinstance(value, list) else [value]
    return all(item is None or isinstance(item, bytes) for item in items)


def _with_unchanged_files(view: Dataset, names: list[str] | None, first_row: int) -> Iterator[tuple[Any, Record]]:
    plan = plan_of(view)
    pairs = (pair for request in pass_requests(plan) for pair in copying.records_with_ledgers(plan, request))
    for row, (record, ledger) in enumerate(pairs, first_row):
        mapping = as_mapping(record, names, row)
        yield mapping, ledger.unchanged_files(mapping)
