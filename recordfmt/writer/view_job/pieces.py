"""Runs of encoded records on their way from a view to the writer, and reading them back."""

from typing import NamedTuple

from recordfmt import kernel
from recordfmt.format.record import spans_of
from recordfmt.format.record.decompressor import Decompressor
from recordfmt.format.record.encoder import make_encoder
from recordfmt.format.record.reader import RecordReader
from recordfmt.kernel.contract import Bytes, Integers
from recordfmt.schema import Schema


class Piece(NamedTuple):
    """The uncompressed records of consecutive rows of the view. `bounds` has each one's start, and the last's end."""

    first_row: int
    buffer: Bytes
    bounds: Integers

    @property
    def end_row(self) -> int:
        """The row after the last."""
        return self.first_row + len(self.bounds) - 1


class PieceReader:
    """The means to decode the records of pieces that have one schema.

    Attributes:
        reader: Decodes all fields of the result of `spans`, with images as their files.
    """

    def __init__(self, schema: Schema) -> None:
        self.reader = RecordReader(schema, schema.fields, "bytes", Decompressor(lambda shard, position: None))
        self._stamp = make_encoder(schema).stamp

    def spans(self, buffer: Bytes, bounds: Integers) -> kernel.Spans:
        """Return the spans of a copy of some records, with the row numbers and head checksums that a piece lacks."""
        copy, bounds = buffer[bounds[0] : bounds[-1]].copy(), bounds - bounds[0]
        self._stamp(copy, bounds[:-1], 0)
        return spans_of(copy, bounds, 0)
