"""Fetching only some fields of a large remote record."""

from collections.abc import Sequence

import numpy as np

from recordfmt import kernel
from recordfmt.format.record import Decompressor, RecordReader, Unreadable, layout_of
from recordfmt.io.reader import Buffer
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Schema

_WIDTH_AT = 3  # the byte of a head that gives the width of its lengths


class Projection:
    """Finds the wanted values in a record from its head, and puts the head and those values together again.

    Scalars lie in the head, so this concerns only the other fields. `kept` has the numbers, among those, of the wanted
    ones. `left_out` has the positions in the schema of the rest.
    """

    def __init__(self, schema: Schema, names: Sequence[str], decompressor: Decompressor) -> None:
        self._schema, self._decompressor, self._layout = schema, decompressor, layout_of(schema)
        self._fields = [field for field in schema if not field.is_scalar]
        self.kept = [number for number, field in enumerate(self._fields) if field.name in names]
        self.left_out = [schema.positions[field.name] for field in self._fields if field.name not in names]
        self.max_head_size = self._layout.head_size(8)

    def find_values(
        self, heads: list[Buffer], places: Integers, shard_rows: Integers
    ) -> tuple[Integers, Integers, Integers]:
        """Return those of `places` whose heads are intact, and where each kept value starts and ends in its record."""
        reader = RecordReader(self._schema, self._fields, "bytes", self._decompressor)
        while True:
            pieces = [heads[at] for at in places.tolist()]
            try:
                described = reader.describe(kernel.Spans.of_pieces(pieces, shard_rows[places], np.zeros_like(places)))
                break
            except Unreadable as unreadable:  # decoding will meet this damage again, and report it
                places = np.delete(places, unreadable.at)
        sizes = np.stack([described[field.name][:, 1] for field in self._fields], axis=1)
        head_sizes = np.array([self._layout.head_size(head[_WIDTH_AT]) for head in pieces], np.int64)
        ends = head_sizes[:, None] + np.cumsum(sizes, axis=1)
        return places, (ends - sizes)[:, self.kept].ravel(), ends[:, self.kept].ravel()

    def shortened_record(self, intact_head: Buffer, values: list[Buffer]) -> bytes:
        """Return a record in which the other values take no room. The kept ones still have their own checksums."""
        width = intact_head[_WIDTH_AT]
        head = bytearray(intact_head[: self._layout.head_size(width) - 4])
        length = int.from_bytes(head[8 : 8 + width], "little")
        for position in self.left_out:
            at = self._layout.place(position, width) + 1
            length -= int.from_bytes(head[at : at + width], "little")
            head[at : at + width] = bytes(width)
        head[8 : 8 + width] = length.to_bytes(width, "little")
        return b"".join([head, kernel.crc32c(head).to_bytes(4, "little"), *values])
