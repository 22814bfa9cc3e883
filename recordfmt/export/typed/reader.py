"""Stream a dataset as Arrow batches with full types. docs/exporting.md lists them."""

from collections.abc import Callable, Iterator

import pyarrow as pa

from recordfmt.arrow.origin import Origin
from recordfmt.dataset.copying import arrow_origins
from recordfmt.dataset.dataset import Dataset, project
from recordfmt.export import arrow
from recordfmt.export.typed.columns import TypedColumn
from recordfmt.export.typed.features import FEATURES_KEY, features_text
from recordfmt.export.typed.forms import Form, origin_form
from recordfmt.export.typed.labels import classes_by_field
from recordfmt.runtime.caller import warn_caller
from recordfmt.schema import Schema


def typed_reader(dataset: Dataset, can_store: Callable[[pa.Field], bool] | None = None) -> pa.RecordBatchReader:
    """Settle the type of each field, and return a reader of all rows.

    Args:
        dataset: A dataset or a view.
        can_store: Whether the destination has a column's type. A field that came from any other gets its default one.
    """
    schema = arrow.schema_of(dataset)
    arrow.refuse_cut_names(schema.positions)
    classes, forms = classes_by_field(dataset, schema), _remembered_forms(dataset, schema, can_store)
    columns = [TypedColumn(field, forms.get(field.name), classes.get(field.name, {})) for field in schema]
    _settle(dataset, columns)

    paths = {name for column in columns for name in column.names[1:]}  # which are inside their files' columns
    columns = [column for column in columns if column.field.name not in paths]
    remembered = {column.field.name for column in columns if column.is_remembered}
    shapes = {name: own for name, own in arrow.shape_columns(schema).items() if name not in remembered}
    fields = [column.arrow_field() for column in columns] + [pa.field(own, arrow.SHAPE_TYPE) for own in shapes.values()]
    features = {column.field.name: feature for column in columns if (feature := column.feature()) is not None}
    target = pa.schema(fields, {FEATURES_KEY: features_text(features)} if features else None)

    def batches() -> Iterator[pa.RecordBatch]:
        for first_row, batch in _numbered_batches(dataset):
            arrays = [column.array(batch, first_row) for column in columns]
            yield pa.RecordBatch.from_arrays(arrays + [arrow.shapes_of(batch, name) for name in shapes], schema=target)

    return pa.RecordBatchReader.from_batches(target, batches())


def _remembered_forms(
    dataset: Dataset, schema: Schema, can_store: Callable[[pa.Field], bool] | None
) -> dict[str, Form]:
    """Return the form of the column that each field came from."""
    forms = {}
    for name, entry in arrow_origins(dataset).items():
        if (origin := Origin.parse(entry)) is None:
            continue
        if can_store is None or can_store(origin.column):
            forms[name] = origin_form(
                schema[name], origin, [field for field in schema if field.name != name] if origin.paths else []
            )
        else:
            warn_caller(f"field {name!r} came from a column of {origin.column.type}, which this format lacks")
    return forms


def _settle(dataset: Dataset, columns: list[TypedColumn]) -> None:
    """Read the fields whose types depend on their values, and no others. Few need more than one pass."""
    while unsettled := [column for column in columns if column.needs_pass]:
        names = dict.fromkeys(name for column in unsettled for name in column.names)
        for first_row, batch in _numbered_batches(project(dataset, names)):
            for column in unsettled:
                column.survey(batch, first_row)
        for column in unsettled:
            column.end_pass()


def _numbered_batches(dataset: Dataset) -> Iterator[tuple[int, arrow.BatchWithNulls]]:
    """Yield each batch with the number of its first row."""
    row = 0
    for batch in arrow.batches(dataset):
        yield row, batch
        row += len(next(iter(batch.values()))[0])
