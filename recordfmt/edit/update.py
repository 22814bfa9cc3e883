"""`rf.update`, which gives some rows other values."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from recordfmt.dataset.dataset import Dataset
from recordfmt.edit.conflicts import Rebase
from recordfmt.edit.given_values import (
    ColumnValues,
    Repeated,
    check_length,
    dataset_values,
    indexable_column,
    named_columns,
    stored_copy,
)
from recordfmt.edit.job import edit_job
from recordfmt.edit.keyed_values import matched_by_id
from recordfmt.edit.placing import place_values
from recordfmt.edit.stored_values import StoredValues
from recordfmt.edit.target import Target
from recordfmt.edit.values import Renamed, Values
from recordfmt.errors import SchemaError
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.ragged import Ragged
from recordfmt.schema import Field, Schema
from recordfmt.schema.numbers import is_array, is_pil_image, series_items
from recordfmt.schema.recordings import is_recording_value
from recordfmt.writer.chunking.sources import can_be_read_once, is_stream
from recordfmt.writer.columns import Table


def update(view: Dataset, values: Mapping[str, object] | Table | Dataset) -> Dataset:
    """Give a view's rows other values of some fields, and return the whole dataset at the new version.

    Only the new values are written. The old ones stay in the files and in the earlier versions until `rf.purge` erases
    them. If the view has no rows, no version is published.

    Args:
        view: The rows to change, as in `ds.subset(rows)`. It need not have the fields.
        values: For each field to change, a column with a value for each row of the view, or one value for all of
            them. It may also be a table or a dataset as long as the view. For a `msgpack` field, a list is a column.
            With a column `_row_id`, the values are for the view's rows that have those ids, in any order.

    Raises:
        SchemaError: A field is unknown, a column has another length, or a value does not fit its field.
        ConflictError: Since the view was opened, another job has deleted one of the rows or updated one of the values.
        LockedError: Another job is at work on the dataset.
    """
    target, values = matched_by_id(Target(view, "update"), values)
    with _checked_values(target, values) as (given, new), edit_job(target.snapshot.folder, "update") as job:
        rebase = Rebase(target, job)
        rows, names = rebase.rows(), {rebase.field(field.name).name: field.name for field in given}
        if (rows == NOWHERE).any():
            raise rebase.conflict(f"the view's row {(rows == NOWHERE).argmax()} was deleted meanwhile")
        rebase.check_unchanged(given.positions)
        if not len(rows):
            return target.reopened(job.base.manifest)
        if (np.diff(rows) <= 0).any():  # a row may be there twice if it gets one value
            rising, firsts = np.unique(rows, return_index=True)
            rows = np.full(len(rows), NOWHERE)
            rows[firsts] = rising
        fields = Schema(field for field in job.base.manifest.schema if field.name in names)
        draft = place_values(job, job.draft(), fields, rows, Renamed(new, names), StoredValues(job.opened, fields))
        return target.reopened(job.publish(draft, removes=True))


@contextlib.contextmanager
def _checked_values(target: Target, values: object) -> Iterator[tuple[Schema, Values]]:
    """Provide the stored fields that a user's `values` are for, and the values."""
    stored, rows = target.snapshot.manifest.schema, len(target.view)
    if isinstance(values, Dataset):
        check_length("the dataset of new values", len(values), rows)
        target.check_distinct()
        with stored_copy(values, None) as source:
            fields = Schema(stored.pick(source.schema or ()))
            with stored_copy(source, fields) as converted:
                yield fields, dataset_values(converted, fields)
        return
    named = named_columns(values, "update")
    fields = Schema(stored.pick(named))
    columns = {
        field.name: indexable_column(field, given, rows) if _is_column(field, given, rows) else Repeated(given)
        for field, given in zip(fields, named.values(), strict=True)
    }
    for name in (target.snapshot.manifest.chunks or {}).keys() & columns.keys():
        if rows > 1 and isinstance(column := columns[name], Repeated) and can_be_read_once(column.value):
            raise SchemaError(
                f"field {name!r}: an iterator or a pipe can be read only once, so it cannot be the value of {rows:,} "
                "rows; pass a list with one for each row, or a Path",
                field=name,
            )
    if not all(isinstance(column, Repeated) for column in columns.values()):
        target.check_distinct()
    yield fields, ColumnValues(columns, rounding=True)


def _is_column(field: Field, given: Any, rows: int) -> bool:
    """Return whether a user gave a column and not one value: it has one dimension more than the field's values."""
    if isinstance(given, Ragged) or series_items(given) is not None:
        return True
    if not _is_sequence(given) or (field.is_recording and is_recording_value(field.type, given)):
        return False
    if field.type == "image" and not field.shape and is_array(given) and given.dtype != object:
        if given.ndim == 3 and len(given) == rows:
            raise SchemaError(
                f"field {field.name!r}: an array of shape {list(given.shape)} may be one image or {rows}; pass a list "
                "with an image for each row",
                field=field.name,
            )
        return bool(given.ndim > 3)
    if field.shape is None or not len(given):
        return field.shape is None or rows == 0
    if field.type == "image":
        return any(
            item is None or isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 3 or _is_empty(item)
            for item in given
        )
    if len(field.shape) > 1 and field.shape[1] > 0 and all(map(_is_empty, given)):
        return True  # as one value, [[], []] would need a second size of 0, which the field rules out
    items = _as_objects(given)
    if field.is_numeric and any(is_stream(item) for item in items if not isinstance(item, int | float)):
        return True  # a path or an iterator stands for a whole array
    return any(item is None for item in items) or _dimensions(given) > len(field.shape)


def _is_sequence(value: Any) -> bool:
    if is_pil_image(value):
        return False
    return isinstance(value, list | tuple | range) or (is_array(value) and getattr(value, "ndim", 1) > 0)


def _is_empty(value: Any) -> bool:
    return _is_sequence(value) and not len(value)


def _as_objects(sequence: Any) -> Any:
    """Return a sequence if it may hold None or other sequences, and otherwise nothing."""
    return () if is_array(sequence) and str(getattr(sequence, "dtype", "object")) != "object" else sequence


def _dimensions(value: Any) -> int:
    """Return how deeply sequences are nested in a value. An empty one may have fewer levels than its neighbours."""
    if not _is_sequence(value):
        return 0
    if is_array(value) and not len(_as_objects(value)):
        return int(value.ndim)
    first_filled = next((item for item in value if not _is_empty(item)), None)
    return 1 + (max(map(_dimensions, value), default=0) if first_filled is None else _dimensions(first_filled))
