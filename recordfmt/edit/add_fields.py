"""`rf.add_fields`, which gives a dataset more fields without touching those that it has."""

import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np

from recordfmt import limits
from recordfmt.dataset.dataset import Dataset
from recordfmt.edit.conflicts import Rebase
from recordfmt.edit.given_values import (
    ColumnValues,
    check_length,
    dataset_values,
    indexable_column,
    infer_field,
    named_columns,
    stored_copy,
)
from recordfmt.edit.job import edit_job
from recordfmt.edit.keyed_values import matched_by_id
from recordfmt.edit.placing import place_values
from recordfmt.edit.publication import Publication
from recordfmt.edit.target import Target
from recordfmt.edit.values import Values
from recordfmt.errors import ArgumentError, SchemaError
from recordfmt.format.chunking import joined_chunks
from recordfmt.format.index import can_index, choose_index, within_limit
from recordfmt.kernel.row_map import NOWHERE
from recordfmt.schema import Field, Schema
from recordfmt.table.snapshot import Snapshot
from recordfmt.writer.columns import Table
from recordfmt.writer.empty_paths import warn_of_empty_paths
from recordfmt.writer.options import Chunks, Compression, WriterOptions, reusable

BATCH_SIZE = 256  # the default for a function
_SHORT_TEXT_BYTES = 256  # on average. An index holds a text twice, which only names and labels are worth.
_SAMPLE_ROWS = 256


@dataclasses.dataclass(frozen=True)
class FieldOptions:
    """How the fields that are added are to be stored. The attributes are arguments of `rf.add_fields`."""

    index: str | Iterable[str] | None
    compression: Compression
    chunks: Chunks = None
    search: str | Iterable[str] | None = None

    @classmethod
    def of(
        cls,
        index: str | Iterable[str] | None,
        compression: Compression,
        chunks: Chunks = None,
        search: str | Iterable[str] | None = None,
    ) -> Self:
        """Return the options for a user's arguments, of which `index` and `search` may be iterators."""
        return cls(reusable(index), compression, chunks, reusable(search))


def add_fields(
    view: Dataset,
    values: Mapping[str, object] | Table | Dataset | Callable[..., object],
    schema: Mapping[str, str | Mapping[str, object]] | None = None,
    *,
    index: str | Iterable[str] | None = None,
    compression: Compression = None,
    chunks: Chunks = None,
    search: str | Iterable[str] | None = None,
    batch_size: int = BATCH_SIZE,
    processes: int = 0,
    resume: bool | None = None,
    progress: Callable[[int, int], object] | None = None,
) -> Dataset:
    """Add fields to a view's dataset, and return the whole dataset at the new version.

    Only the new values are written. Rows that the view leaves out get None, and the fields are then nullable.

    While a function computes the values, other jobs may change the dataset. Its results are checkpointed in the
    dataset's folder, under `.staging`, and stay there if the call fails.

    Args:
        view: The rows that get values, and the input of a function.
        values: A column for each new field, with a value for each row of the view; or a table or a dataset as long as
            the view; or a function that takes a batch, as `Dataset.take` gives it, and returns such columns for its
            rows. A class stands for its instance, which each process makes once, as for loading a model. Given
            values that have a column `_row_id` are for the view's rows that have those ids, in any order.
        schema: The types of some or all of the new fields, as for `rf.Writer`. The others are inferred. For a
            function it has all of them, or is None to infer them from the first batch.
        index: The name or names of the new fields that `Dataset.where` can look up, and of paths into them. By
            default they are the real and bool scalars, and short strings and lists of them.
        compression: "zstd" for all new fields, or a mapping from their names to "zstd" or None.
        chunks: The new fields to store in chunks, as for `rf.Writer`. Their types must be in `schema` if the values are
            paths, files or iterators.
        search: The name or names of the new fields whose words `Dataset.search` finds with no scan.
        batch_size: The most rows that a function gets at once.
        processes: The number of worker processes that run a function. With 0, it runs in this process.
        resume: What to do if an earlier call left checkpoints of a function's results for these fields. True goes on
            from them, False discards them, and None raises `UnfinishedError`.
        progress: What to call after each of a function's batches, with the rows done and the rows in all.

    Raises:
        SchemaError: A field exists already, a column has another length, or a value does not fit its field.
        ConflictError: Since the view was opened, another job has added such a field, updated a function's input, or
            overwritten the dataset.
        LockedError: Another job is at work on the dataset.
    """
    target, declared = Target(view, "add_fields"), None if schema is None else Schema.parse(schema)
    options = FieldOptions.of(index, compression, chunks, search)
    if callable(values) and not hasattr(values, "keys"):
        from recordfmt.edit.computed import RunOptions, add_computed, local_workers

        running = RunOptions(batch_size, resume, progress)
        return add_computed(target, local_workers(view, values, processes), declared, options, running)
    if (batch_size, processes, resume, progress) != (BATCH_SIZE, 0, None, None):
        raise ArgumentError("batch_size, processes, resume and progress are for a function, and not for given values")
    target, values = matched_by_id(target, values)
    check_names_are_free(target, _by_name(declared))
    target.check_distinct()
    if isinstance(values, Dataset):
        return add_dataset(target, values, _by_name(declared), options)
    return add_columns(target, values, declared, options)


def add_columns(target: Target, values: object, schema: Schema | None, options: FieldOptions) -> Dataset:
    """Add the columns of a mapping or a table. `schema` has the fields whose types the user has chosen."""
    declared = _by_name(schema)
    named = named_columns(values, "add_fields")
    check_names_are_free(target, named)
    _check_declared(declared, named)
    columns: dict[str, Any] = {
        name: indexable_column(declared.get(name) or Field(name, "msgpack"), given, len(target.view))
        for name, given in named.items()
    }
    fields = Schema(declared.get(name) or infer_field(name, column) for name, column in columns.items())
    return _add_values(target, fields, ColumnValues(columns, rounding=bool(declared)), options, (), None)


def add_dataset(
    target: Target,
    source: Dataset,
    declared: Mapping[str, Field],
    options: FieldOptions,
    inputs: Iterable[str] = (),
    announce: Callable[[Publication], None] | None = None,
) -> Dataset:
    """Add all fields of another dataset, which has a row for each of the target's.

    Args:
        target: The rows that get values, which are known to be distinct.
        source: The values.
        declared: The fields whose types the user has chosen, by name.
        options: How the fields are stored.
        inputs: The target's fields that the values were computed from. The edit is refused if those have changed.
        announce: What to call just before the commit, while the dataset is locked.
    """
    check_length("the dataset of new fields", len(source), len(target.view))
    check_names_are_free(target, source.schema or ())
    with contextlib.ExitStack() as stack:
        if source.schema is None:
            is_all_declared = len(source) > 0 and set(source[0]) == set(declared)
            source = stack.enter_context(stored_copy(source, Schema(declared.values()) if is_all_declared else None))
        own = Schema.parse(source.schema)
        check_names_are_free(target, own.positions)
        _check_declared(declared, own.positions)
        fields = Schema(declared.get(field.name, field) for field in own)
        values = dataset_values(stack.enter_context(stored_copy(source, fields)), fields)
        return _add_values(target, fields, values, options, inputs, announce)


def check_names_are_free(target: Target, names: Iterable[str]) -> None:
    """Raise SchemaError if the target's version has a field with one of these names."""
    for name in names:
        if name in target.snapshot.manifest.schema.positions:
            raise SchemaError(
                f"{target.snapshot} has a field {name!r} already; rf.update changes its values, and rf.drop_fields "
                "makes room for one of another type",
                field=name,
            )


def _by_name(schema: Schema | None) -> dict[str, Field]:
    return {field.name: field for field in schema or ()}


def _check_declared(declared: Mapping[str, Field], given: Mapping[str, object]) -> None:
    for name in declared:
        if name not in given:
            raise SchemaError(f"the schema has a field {name!r}, but the values are for {list(given)}", field=name)


def _add_values(
    target: Target,
    given: Schema,
    values: Values,
    options: FieldOptions,
    inputs: Iterable[str],
    announce: Callable[[Publication], None] | None,
) -> Dataset:
    index = _default_index(given, values, len(target.view)) if options.index is None else options.index
    with edit_job(target.snapshot.folder, "add_fields") as job:
        rebase, draft = Rebase(target, job), job.draft()
        for field in given:
            if field.name in draft.schema.positions:
                raise rebase.conflict(f"it has got a field {field.name!r} meanwhile")
        rebase.check_unchanged(inputs)
        rows = rebase.rows()
        leaves_rows_out = int(np.count_nonzero(rows != NOWHERE)) < job.opened.catalog.rows
        fields = Schema(dataclasses.replace(one, nullable=one.nullable or leaves_rows_out) for one in given)
        own = WriterOptions(fields, index, options.compression, {}, options.chunks, options.search).for_new_dataset()
        schema, indexed = Schema([*draft.schema, *fields]), (*draft.index, *own.index)
        assert draft.stamp is not None
        first_id = draft.stamp.next_field_id
        draft = dataclasses.replace(
            draft,
            schema=schema,
            index=choose_index(schema, within_limit(indexed) if options.index is None else indexed),
            compression=draft.compression | own.compression,
            chunks=joined_chunks([draft.chunks, own.chunks]),
            stored_field_ids=(*draft.field_ids, *range(first_id, first_id + len(fields))),
        )
        draft = place_values(job, draft, fields, rows, values, None)
        if announce is not None:
            ids = dict(zip(fields.positions, itertools.count(first_id)))
            announce(Publication(job.history.origin, job.base.manifest.generation + 1, ids))
        published = job.publish(draft, removes=False)
    warn_of_empty_paths(Snapshot(target.snapshot.folder, published), options.index)
    return target.reopened(published)


def _default_index(fields: Schema, values: Values, rows: int) -> list[str]:
    """Return the real scalars, and the strings and lists of strings that a sample shows to be short."""
    sample = np.unique(np.linspace(0, rows - 1, min(rows, _SAMPLE_ROWS)).astype(np.int64))

    def is_short_text(field: Field) -> bool:
        if field.type != "string":
            return False
        return len(values.records(Schema([field]), sample)[0]) <= _SHORT_TEXT_BYTES * len(sample)

    chosen = [field.name for field in fields if (field.is_scalar and can_index(field)) or is_short_text(field)]
    return chosen[: limits.INDEXED_FIELDS]
