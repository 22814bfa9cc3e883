"""`rf.write`: a whole job in one call, with a schema inferred if none is given."""

import contextlib
import inspect
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from recordfmt.arguments import suggestion
from recordfmt.dataset.dataset import Dataset
from recordfmt.errors import ArgumentTypeError, SchemaError
from recordfmt.schema import Schema
from recordfmt.schema.infer import Inference
from recordfmt.schema.numbers import is_array
from recordfmt.storage import Location, folder_at
from recordfmt.table.files import read_manifest
from recordfmt.writer.records import as_mapping, from_row, is_indexed
from recordfmt.writer.sampling import show_sample
from recordfmt.writer.views import inherited_options, sample_view, view_records
from recordfmt.writer.writer import Writer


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
    **options: Any,
) -> int:
    """Write records as a dataset, publish it, and return their number.

    Args:
        path: The dataset's folder or URL.
        records: Mappings, or tuples in the schema's order. They may be a `Dataset` or a view: the copy then takes its
            metadata, index and compression, and each image that no map has changed keeps its stored file.
        schema: The type of each field, as for `rf.Writer`. By default it is that of the view, or of the dataset that is
            appended to. Otherwise it is inferred from all of a list, or from the first records of anything else.
        **options: Those of `rf.Writer`. With `resume=True`, the records that an earlier run checkpointed are skipped.
    """
    _check_arguments(records, options)
    is_append = options.get("mode") == "append"
    existing = read_manifest(folder_at(path, options.get("storage_options"))) if is_append else None
    view = records if isinstance(records, Dataset) else None
    if schema is None and existing is not None:
        schema = existing.schema.spelling()
    if schema is None and view is not None:
        schema = view.schema
    inference, image_types = None, dict[str, str]()
    if schema is None:
        inference = Inference()
        records, image_types = (show_sample(inference, records), {}) if view is None else sample_view(inference, view)
        schema = inference.schema().spelling() | image_types
    if view is not None:
        options = inherited_options(view, Schema.parse(schema), existing) | options
    with (Writer if inference is None else ExactWriter)(path, schema, **options) as writer:
        if isinstance(records, Dataset):
            rest = view_records(records, Schema.parse(schema), writer.rows)
        else:
            rest = from_row(records, writer.rows)
        names = list(schema)
        for record in rest:
            mapping = record if type(record) is dict else as_mapping(record, names, writer.rows)
            try:
                writer.write(mapping)
            except SchemaError as error:
                raise error if inference is None else _with_advice(error, inference, image_types, mapping) from None
    return writer.rows


def _check_arguments(records: object, options: dict[str, Any]) -> None:
    is_table = isinstance(records, Mapping) or (hasattr(records, "columns") and is_array(records))
    if is_table or isinstance(records, str | bytes) or not (hasattr(records, "__iter__") or is_indexed(records)):
        advice = "; Writer.write_batch takes columns and tables" if is_table else ""
        raise ArgumentTypeError(f"expected an iterable of records, not {type(records).__name__}{advice}")
    known = list(inspect.signature(Writer).parameters)[2:]
    if unknown := [name for name in options if name not in known]:
        raise ArgumentTypeError(f"there is no option {unknown[0]!r}; {suggestion(unknown[0], known)}")


def _with_advice(error: SchemaError, inference: Inference, image_types: dict[str, str], record: object) -> SchemaError:
    """Return the error for a record that does not fit the inferred schema, with a schema that would hold it."""
    before = inference.schema().spelling() | image_types
    if isinstance(record, Mapping):
        with contextlib.suppress(SchemaError):
            inference.see({name: value for name, value in record.items() if name not in image_types})
    wider = inference.schema().spelling() | image_types
    advice = f"schema={wider}" if wider != before else f"a schema other than {before}, or mend the record"
    return SchemaError(f"{error}. The schema was inferred; pass {advice}", row=error.row, field=error.field)
