"""Giving a manifest its place in a history: a stamp, and ids for its new rows and fields."""

import dataclasses
from datetime import UTC, datetime

from recordfmt.format.edits import time_text
from recordfmt.format.entries import ShardEntry
from recordfmt.format.history import History
from recordfmt.format.manifest import Manifest, Stamp
from recordfmt.format.versions import HISTORY


def with_stamp(manifest: Manifest, history: History) -> Manifest:
    """Return a published manifest with a stamp and ids, which the first of a history lacks. Its digest stays."""
    if manifest.stamp is not None:
        return manifest
    # An append, an overwrite and a reindex leave nothing to tell them apart by.
    operation = "create" if manifest.generation == 1 else "write"
    return _with_new_ids(manifest, Stamp(history.origin, history.origin_time, operation, 0, 0, 0))


def next_version(manifest: Manifest, base: Manifest, operation: str, removes: bool) -> Manifest:
    """Return a manifest stamped as the successor of `base`.

    Args:
        manifest: Its content, with its generation. Shards with no `first_id` get new row ids, and without
            `stored_field_ids` all fields get new ones.
        base: The latest version, which has a stamp.
        operation: The kind of job.
        removes: Whether the job takes any row or value out of the dataset.
    """
    assert base.stamp is not None
    stamp = base.stamp._replace(
        time=max(time_text(datetime.now(UTC)), base.stamp.time),  # machines' clocks differ
        operation=operation,
        last_removal=manifest.generation if removes else base.stamp.last_removal,
    )
    return _with_new_ids(manifest, stamp)


def _with_new_ids(manifest: Manifest, stamp: Stamp) -> Manifest:
    next_row_id, next_field_id = stamp.next_row_id, stamp.next_field_id
    field_ids = manifest.stored_field_ids or tuple(range(next_field_id, next_field_id + len(manifest.schema)))
    shards: list[ShardEntry] = []
    for entry in manifest.shards:
        if entry.first_id is None:
            shards.append(entry._replace(first_id=next_row_id, last_id=next_row_id + entry.rows - 1))
            next_row_id += entry.rows
        else:
            shards.append(entry)
    stamp = stamp._replace(next_row_id=next_row_id, next_field_id=max(next_field_id, max(field_ids) + 1))
    return dataclasses.replace(
        manifest, shards=tuple(shards), stored_field_ids=field_ids, stamp=stamp, writer_requires=(HISTORY,)
    )
