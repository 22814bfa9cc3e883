"""What a written view takes over from its source: the metadata, the index, the compression and the chunking."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from recordfmt.dataset.copying import arrow_origins
from recordfmt.dataset.dataset import Dataset, plan_of
from recordfmt.dataset.opening import dataset_of
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.probe import stored_values
from recordfmt.errors import Error
from recordfmt.format.chunking import chunks_for, joined_chunks
from recordfmt.format.index import carried_index, choose_index, searchable_in, without_search
from recordfmt.format.manifest import Manifest
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema import Schema
from recordfmt.schema.arrow_origins import with_origins
from recordfmt.schema.classes import all_classes, class_names, without_misplaced_classes
from recordfmt.schema.field_metadata import follow_fields
from recordfmt.storage import AnyFolder
from recordfmt.table.snapshot import published_snapshot
from recordfmt.writer.options import check_metadata, chunks_argument

_COMPARED_ROWS = 128


def copy_options(view: Dataset, schema: Schema, existing: Manifest | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the writer's options for a copy: those given, and else its source's. Arrow's types always go along."""
    options = _inherited_options(view, schema, existing) | dict(given)
    return options | {"metadata": with_origins(check_metadata(options["metadata"]), arrow_origins(view))}


def _inherited_options(view: Dataset, schema: Schema, existing: Manifest | None) -> dict[str, Any]:
    """Return the writer's options that a copy takes from its source. A dataset that is appended to keeps its own."""
    metadata = _for_fields(view.metadata, plan_of(view), schema)
    if existing is not None:
        added = {key: value for key, value in metadata.items() if key not in existing.metadata}
        return {"metadata": added | all_classes([metadata])}
    manifests = [snapshot.manifest for snapshot in plan_of(view).properties.snapshots]
    indexed = {name for manifest in manifests for name in manifest.index}
    indexed.update(name for name in choose_index(schema, None) if name not in manifests[0].schema.positions)
    compression = {name: "zstd" for one in manifests for name in one.compression if name in schema.positions}
    chunks = chunks_argument(chunks_for(schema, joined_chunks(manifest.chunks for manifest in manifests)))
    index = carried_index(schema, indexed)
    indexing = {"index": without_search(index), "search": searchable_in(index)}
    return {"metadata": metadata, **indexing, "compression": compression, "chunks": chunks}


def _for_fields(metadata: dict[str, Any], plan: Node, schema: Schema) -> dict[str, Any]:
    """Return the source's metadata without what it says of fields that the copy lacks."""
    stored = plan.properties.catalogs[0].catalog.schema
    kept = follow_fields(metadata, {name: name if name in schema.positions else None for name in stored.positions})
    return without_misplaced_classes(kept, list(stored), list(schema))


def warn_of_changed_labels(view: Dataset, folder: AnyFolder) -> None:
    """Warn if a map has changed the labels that the class names of a view's copy are for, as a sample of both shows.

    Nothing can tell a corrected label from one with a new meaning, so the names stay. No map is called.
    """
    plan, length = plan_of(view), len(view)
    if not (plan.properties.is_mapped and length and all_classes([view.metadata])):
        return
    rows = np.unique(np.linspace(0, length - 1, min(length, _COMPARED_ROWS)).astype(np.int64))
    with contextlib.suppress(Error):  # the rows are published, whether or not they can be compared
        snapshot = published_snapshot(folder)
        if snapshot is None or snapshot.manifest.rows < length:
            return
        written = dataset_of([snapshot], mmap=False)[-length:].subset(rows)
        for name in class_names(list(snapshot.manifest.schema), snapshot.manifest.metadata):
            if all(name in one.catalog.schema.positions for one in plan.properties.catalogs):
                before = stored_values(plan, name).stream(ReadRequest(plan.stored_rows(rows, name)))
                pairs = zip(before, written.select(name), strict=True)
                if not all(np.array_equal(old[name], new[name]) for old, new in pairs):
                    warn_caller(
                        f"a map changes field {name!r}, and {folder} has its source's class names for that field; if "
                        "the labels mean something else now, correct the names with rf.update_metadata. Passing "
                        "`metadata` to rf.write avoids this warning."
                    )
