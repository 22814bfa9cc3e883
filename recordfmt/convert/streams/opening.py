"""Open any table that `rf.write` is given."""

import contextlib
from collections.abc import Iterator, Mapping

import pyarrow as pa

from recordfmt.arrow.nesting import BINARY_TYPES, TEXT_TYPES, is_list
from recordfmt.convert.formats.arrow.source import export_description
from recordfmt.convert.source import BadInput
from recordfmt.convert.streams.fields import TABLE, ArrowFields, ExportedFields, TableFields
from recordfmt.convert.streams.tables import open_stream
from recordfmt.errors import SchemaError
from recordfmt.export.arrow_numbers import number_type
from recordfmt.schema import Field, Schema


@contextlib.contextmanager
def open_table(source: object, required: Mapping[str, str], is_hugging_face: bool) -> Iterator[TableFields]:
    """Open a table as the fields of a dataset.

    Args:
        source: An object with `__arrow_c_stream__`, or a dataset of Hugging Face's.
        required: The types that some or all fields must have.
        is_hugging_face: Whether it is such a dataset.
    """
    with contextlib.ExitStack() as cleanup:
        try:
            fields = _fields_of(source, required, is_hugging_face, cleanup)
        except BadInput as error:
            raise SchemaError(str(error)) from None
        yield fields


def can_open_hugging_face(dataset: object, schema: Schema | None) -> bool:
    """Return whether `open_table` gives what the rows of a Hugging Face dataset have, for these fields."""
    from recordfmt.convert.streams.hugging_face import has_rows_as_stored

    return has_rows_as_stored(dataset, schema)


def _fields_of(
    source: object, required: Mapping[str, str], is_hugging_face: bool, cleanup: contextlib.ExitStack
) -> TableFields:
    if is_hugging_face:
        from recordfmt.convert.streams.hugging_face import HuggingFaceFields

        return HuggingFaceFields(source, required, cleanup)
    table = open_stream(source)
    description = export_description(TABLE, table.schema)
    if description is None:
        return ArrowFields(table, required, cleanup)
    for field in Schema.parse(description.schema):
        _check_exported_type(field, table.schema.field(field.name).type)
    return ExportedFields(table, description, required)


def _check_exported_type(field: Field, column: pa.DataType) -> None:
    """Raise `SchemaError` if a column was replaced by one of other items, through which Arrow keeps the description."""
    items = column
    for _ in field.shape or ():
        items = items.value_type if is_list(items) else pa.null()
    exported = [number_type(field)] if field.is_numeric else TEXT_TYPES if field.type == "string" else BINARY_TYPES
    if items not in exported:
        raise SchemaError(
            f"column {field.name!r} is {column}, but the table's metadata says that it was exported from {field}; to "
            "change columns, start from ds.to_arrow(), or drop that metadata with table.replace_schema_metadata()",
            field=field.name,
        )
