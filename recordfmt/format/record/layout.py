"""Where the parts of a record lie, in the terms that the kernel takes."""

from typing import NamedTuple

import numpy as np

from recordfmt import kernel
from recordfmt.kernel.contract import SYNC, Bytes, Integers, Kind, Layout, Slot
from recordfmt.schema import Field, Schema
from recordfmt.schema.content import extent_names

_WIDTHS = (2, 4, 8)  # that a record's lengths may have, in bytes


def slots_of(schema: Schema) -> list[Slot]:
    """Return a schema's fields as the kernel sees them."""
    return list(map(_slot_of, schema))


def _slot_of(field: Field) -> Slot:
    if field.is_numeric:
        kind = Kind.SCALAR if field.is_scalar else Kind.ARRAY
        shape = field.shape or ()
    else:
        kind = Kind.TEXT if field.type == "string" and not field.shape else Kind.BYTES
        shape = (-1,)
    return Slot(field.name, kind, field.dtype, shape, len(extent_names(field)), field.nullable)


def layout_of(schema: Schema) -> Layout:
    """Return where each field lies in the head of a schema's records."""
    return Layout(slots_of(schema))


def spans_of(buffer: Bytes, bounds: Integers, first_row: int) -> kernel.Spans:
    """Return the byte ranges of consecutive records of one shard, for a reader to decode.

    Args:
        buffer: The bytes that hold the records.
        bounds: Where in `buffer` each record starts, and then where the last one ends.
        first_row: The first record's row within its shard, which its head must state.
    """
    rows = np.arange(first_row, first_row + len(bounds) - 1)
    return kernel.Spans(buffer, bounds[:-1], bounds[1:], rows, np.zeros_like(rows))


class Head(NamedTuple):
    """What a record's head says of the record as a whole."""

    row: int
    length: int


class HeadParser:
    """Recognises the heads of a schema's records, so that records can be found with no offset table."""

    def __init__(self, schema: Schema) -> None:
        layout = layout_of(schema)
        self._sizes = {width: layout.head_size(width) for width in _WIDTHS}
        self.max_size = max(self._sizes.values())

    def parse(self, data: bytes) -> Head | None:
        """Return the head that `data` starts with, or None if it starts with no intact one."""
        if len(data) <= len(SYNC) or not data.startswith(SYNC):
            return None
        width = data[3]
        size = self._sizes.get(width)
        if size is None or kernel.crc32c(data[: size - 4]).to_bytes(4, "little") != data[size - 4 : size]:
            return None
        row, length = int.from_bytes(data[4:8], "little"), int.from_bytes(data[8 : 8 + width], "little")
        return Head(row, length) if length >= size else None
