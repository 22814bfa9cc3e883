"""Open any table that `rf.write` is given."""

import contextlib
from collections.abc import Iterator, Mapping

from recordfmt.convert.formats.arrow.source import export_description
from recordfmt.convert.source import BadInput
from recordfmt.convert.streams.fields import TABLE, ArrowFields, ExportedFields, TableFields
from recordfmt.convert.streams.tables import open_stream
from recordfmt.errors import SchemaError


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


def _fields_of(
    source: object, required: Mapping[str, str], is_hugging_face: bool, cleanup: contextlib.ExitStack
) -> TableFields:
    if is_hugging_face:
        from recordfmt.convert.streams.hugging_face import HuggingFaceFields

        return HuggingFaceFields(source, required, cleanup)
    table = open_stream(source)
    description = export_description(TABLE, table.schema)
    return (
        ArrowFields(table, required, cleanup) if description is None else ExportedFields(table, description, required)
    )
