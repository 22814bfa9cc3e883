"""Records without the values that a reader has no use for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recordfmt import kernel
from recordfmt.format.codecs import Decompressor
from recordfmt.format.record import RecordReader, Unreadable, layout_of
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Schema


class Projection:
    """`kept` and `left_out` are of the fields that follow a record's head."""

    def __init__(self, schema: Schema, names: Sequence[str], decompressor: Decompressor) -> None:
        self._schema, self._decompressor, self._layout = schema, decompressor, layout_of(schema)
        self._values = [field for field in schema if not field.is_scalar]
        self.kept = [number for number, field in enumerate(self._values) if field.name in names]
        self.left_out = [schema.positions[field.name] for field in self._values if field.name not in names]
        self.longest_head = self._layout.head_size(8)

    def find(self, heads: list[Any], places: Integers, rows: Integers) -> tuple[Integers, Integers, Integers]:
        """Those of `places` whose heads are intact, and where each kept value starts and ends in their records."""
        reader = RecordReader(self._schema, self._values, "bytes", self._decompressor)
        while True:
            try:
                spans = kernel.Spans.of_pieces(
                    [heads[at] for at in places.tolist()], rows[places], np.zeros_like(places)
                )
                described = reader.describe(spans)
                break
            except Unreadable as unreadable:  # which decoding will find again, and name
                places = np.delete(places, unreadable.at)
        sizes = np.stack([described[field.name][:, 1] for field in self._values], axis=1)
        head_sizes = np.array([self._layout.head_size(heads[at][3]) for at in places.tolist()], np.int64)
        ends = head_sizes[:, None] + np.cumsum(sizes, axis=1)
        return places, (ends - sizes)[:, self.kept].ravel(), ends[:, self.kept].ravel()

    def shortened(self, intact_head: Any, values: list[Any]) -> bytes:
        """A record in which the other values take no room. The kept ones still have their own checksums."""
        width = intact_head[3]
        head = bytearray(intact_head[: self._layout.head_size(width) - 4])
        length = int.from_bytes(head[8 : 8 + width], "little")
        for position in self.left_out:
            at = self._layout.place(position, width) + 1
            length -= int.from_bytes(head[at : at + width], "little")
            head[at : at + width] = bytes(width)
        head[8 : 8 + width] = length.to_bytes(width, "little")
        return b"".join([head, kernel.crc32c(head).to_bytes(4, "little"), *values])
