"""`rf.write`: a whole job in one call, with a schema inferred if none is given."""

import contextlib
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from typing import Any, Protocol

from recordfmt.arguments import choice, integer, suggestion
from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentError, ArgumentTypeError, SchemaError
from recordfmt.schema.infer import Inference
from recordfmt.schema.numbers import is_array
from recordfmt.storage import Location, folder_at
from recordfmt.table.files import MODES, read_manifest
from recordfmt.writer.options import reusable
from recordfmt.writer.records import as_mapping, from_row, is_indexed
from recordfmt.writer.sampling import InferredSchema, show_sample
from recordfmt.writer.tables import (
    has_arrow_stream,
    is_hugging_face,
    is_table,
    refuse_near_tables,
    unfinished_schema,
    write_table,
)
from recordfmt.writer.writer import Writer

_ROWS_PER_REPORT = 256


class IndexedRecords(Protocol):
    """Records that have a length and an index, as a torch dataset's do."""

    def __len__(self) -> int: ...
    def __getitem__(self, row: int, /) -> object: ...


class ExactWriter(Writer):
    """A writer for an inferred schema. Nobody chose its types, so nothing may be rounded to fit them."""

    _rounding = False


def write(
    path: Location,
    records: Iterable[object] | IndexedRecords,
    schema: Mapping[str, str | Mapping[str, object]] | None = None,
    *,
    processes: int = 0,
    batch_size: int | None = None,
    progress: Callable[[int, Any], object] | bool | None = None,
    recheck: bool = True,
    **options: Any,
) -> int:
    """Write records as a dataset, publish it, and return their number.

    Args:
        path: The dataset's folder or URL.
        records: Mappings, or tuples in the schema's order. They may be a `Dataset` or a view: the copy then takes its
            metadata, index, searchable fields, compression and chunking, and each image that no map has changed keeps
            its stored file. They may also be a Hugging Face dataset, or a table or stream of Arrow, pandas, Polars or
            DuckDB, which gives its types and class names.
        schema: The type of each field, as for `rf.Writer`. By default it is that of the view, or of the dataset that is
            appended to. Otherwise it is inferred from all of a list, or from the first records of anything else.
            For a table it may name only the fields that are to have other types than their columns.
        processes: The number of worker processes that read a view and run its maps. With 0, this process does. The
            records are the same for any number.
        batch_size: The rows of a view that a worker, or a function of `map_batches`, gets at once. By default they are
            256 for a mapped view, or fewer if its rows are large.
        progress: What to call from time to time with the rows done and the rows in all, which are None if the records
            have no length. True shows a bar, if standard error is a terminal.
        recheck: Whether to compute a few batches of a mapped view again before an earlier run's rows are kept, and to
            refuse if they differ. It applies if that run or this one has `processes`, `batch_size` or `map_batches`.
        **options: Those of `rf.Writer`. With `resume=True`, the records that an earlier run checkpointed are skipped.
            A call with one of those three then writes nothing if the same call has created the dataset.

    Raises:
        SchemaError: A record does not fit the schema.
        UnfinishedError: An earlier job has left checkpoints, and `resume` is None or that job wrote another view.
    """
    _check_arguments(records, options)
    processes = integer("processes", processes, 0)
    batch_size = None if batch_size is None else integer("batch_size", batch_size, 1)
    choice("recheck", recheck, (True, False))
    if not isinstance(records, Dataset) and (processes or batch_size):
        given = "a dataset of Hugging Face's" if is_hugging_face(records) else type(records).__name__
        raise ArgumentError(
            f"processes and batch_size are for a recordfmt view, not {given}; write the records as "
            "they are, and then write rf.open(path).map_batches(fn)"
        )
    is_append = options.get("mode") == "append"
    existing = read_manifest(folder_at(path, options.get("storage_options"))) if is_append else None
    if schema is None and existing is not None:
        schema = existing.schema.spelling()
    with _reporting(progress) as report:
        if isinstance(records, Dataset):
            from recordfmt.writer.view_job.job import JobOptions, ViewJob

            job = ViewJob(path, records, JobOptions(processes, batch_size, report, recheck), options)
            return job.run(records.schema if schema is None else schema, existing)
        if schema is None and options.get("resume") and is_hugging_face(records):
            schema = unfinished_schema(folder_at(path, options.get("storage_options")))
        if is_table(records, schema):
            return write_table(path, records, schema, existing, report, options)
        return _write_records(path, records, schema, report, options)


def _write_records(
    path: Location,
    records: Iterable[object] | IndexedRecords,
    schema: Mapping[str, str | Mapping[str, object]] | None,
    report: Callable[[int, int | None], object],
    options: dict[str, Any],
) -> int:
    inferred, total = None, None if report is _no_report or not isinstance(records, Sized) else len(records)
    if schema is None:
        inference = Inference()
        records = show_sample(inference, records)
        schema = inference.schema().spelling()
        inferred = InferredSchema(inference, {}, list(schema))
    with (Writer if inferred is None else ExactWriter)(path, schema, **options) as writer:
        rest, names = from_row(records, writer.rows), list(schema)
        for record in rest if report is _no_report else _reported(rest, writer.rows, total, report):
            mapping = record if type(record) is dict else as_mapping(record, names, writer.rows)
            try:
                writer.write(mapping)
            except SchemaError as error:
                raise error if inferred is None else inferred.with_advice(error, mapping) from None
        report(writer.rows, total)
    return writer.rows


def _reported(
    records: Iterator[object], first_row: int, total: int | None, report: Callable[[int, int | None], object]
) -> Iterator[object]:
    for row, record in enumerate(records, first_row):
        if (row - first_row) % _ROWS_PER_REPORT == 0:
            report(row, total)
        yield record


def _no_report(done: int, total: int | None) -> None:
    """The progress function of a call that wants none."""


def _reporting(progress: object) -> contextlib.AbstractContextManager[Callable[[int, int | None], object]]:
    """Return a context that provides the function for a user's `progress` argument."""
    if progress is True:
        from recordfmt.runtime.progress_bar import row_progress

        return row_progress("Writing")
    if progress is None or progress is False:
        return contextlib.nullcontext(_no_report)
    if not callable(progress):
        raise ArgumentTypeError(f"progress must be True or a function of the rows done and in all, not {progress!r}")
    return contextlib.nullcontext(progress)


def _check_arguments(records: object, options: dict[str, Any]) -> None:
    refuse_near_tables(records)
    has_columns = isinstance(records, Mapping) or (hasattr(records, "columns") and is_array(records))
    is_iterable = not isinstance(records, str | bytes) and (hasattr(records, "__iter__") or is_indexed(records))
    if (has_columns or not is_iterable) and not has_arrow_stream(records):
        advice = "; Writer.write_batch takes columns and tables" if has_columns else ""
        raise ArgumentTypeError(f"expected an iterable of records, not {type(records).__name__}{advice}")
    known = list(inspect.signature(Writer).parameters)[2:]
    if unknown := [name for name in options if name not in known]:
        advice = suggestion(unknown[0], [*known, "processes", "batch_size", "progress", "recheck"])
        raise ArgumentTypeError(f"there is no option {unknown[0]!r}; {advice}")
    choice("mode", options.get("mode", "create"), MODES)
    choice("resume", options.get("resume"), (None, True, False))
    options.update({name: reusable(options[name]) for name in ("index", "search") if name in options})
