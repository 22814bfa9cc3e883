"""Encoding records apart from the writer that stores them, such as in another process."""

from collections.abc import Mapping
from functools import partial

from recordfmt.errors import SchemaError
from recordfmt.format.record.encoder import make_encoder
from recordfmt.kernel.contract import EVERYTHING, Bytes, Integers
from recordfmt.schema import Schema
from recordfmt.schema.conform import in_schema_order
from recordfmt.writer.columns import InputBatch
from recordfmt.writer.writer import Writer


class RecordBuffer:
    """Encoded records in memory. It takes and refuses the same values as a `Writer` of its schema.

    Without `rounding`, it also refuses a float that it would have to round.
    """

    def __init__(self, schema: Schema, rounding: bool = True) -> None:
        self._schema, self._rounding, self._encoder = schema, rounding, make_encoder(schema, rounding=rounding)

    @property
    def size(self) -> int:
        """The bytes that it holds."""
        return self._encoder.size

    def write(self, record: Mapping[str, object]) -> None:
        """Add one record, or raise `SchemaError`."""
        if type(record) is not dict or self._encoder.add_record(record) is None:
            self._encoder.add(in_schema_order(self._schema, record))

    def write_batch(self, columns: Mapping[str, object]) -> None:
        """Add all the rows of some columns, or else none, and raise `SchemaError` with any `row` that is at fault."""
        rows_before = self._encoder.rows
        try:
            for chunk in InputBatch(self._schema, columns, self._rounding).chunks():
                try:
                    self._encoder.extend(chunk.columns, 0, chunk.rows, EVERYTHING)
                except SchemaError as error:
                    error.row = chunk.first_row + self._encoder.reached
                    raise
        except BaseException:
            self._encoder.truncate(rows_before)
            raise

    def clear(self) -> None:
        """Discard the records."""
        self._encoder.truncate(0)

    def drain(self) -> tuple[Bytes, Integers]:
        """Take out the records: their bytes, and the start of each followed by the end of the last."""
        return self._encoder.drain()


class EncodedWriter(Writer):
    """A writer that also takes records from a `RecordBuffer` of its schema, and builds its indexes in bulk."""

    _in_bulk = True

    def write_encoded(self, buffer: Bytes, starts: Integers) -> None:
        """Add the records that begin at `starts` in a buffer."""
        self._run_exclusively(partial(self._write_encoded, buffer, starts))

    def _write_encoded(self, buffer: Bytes, starts: Integers) -> None:
        with self._ending_on_failure():
            self._output.add_records(buffer, starts)
