"""Replacing some values of an encoded record, without copying the others."""

import struct
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from recordfmt.format.record import layout_of, slots_of
from recordfmt.kernel.contract import SYNC, Buffer, Bytes, Integers, Kind
from recordfmt.schema import Schema

_CODES = {2: "H", 4: "I", 8: "Q"}  # struct's code for each width of a head


class StoredValue(NamedTuple):
    """A value that is not a scalar: its descriptor, and its stored bytes in pieces, which may be read only once."""

    codec: int
    length: int
    extents: tuple[int, ...]
    checksum: int
    pieces: Iterable[Buffer]


class SplicedRecord(NamedTuple):
    """A record in pieces. Like an encoder's, its head lacks the row number and the checksum until it is stamped."""

    head: Bytes
    length: int
    values: list[StoredValue]

    def pieces(self) -> Iterator[Buffer]:
        """Yield all the record's bytes."""
        yield self.head
        for value in self.values:
            yield from value.pieces

    def joined(self) -> Bytes:
        """Return the record as one buffer."""
        return np.concatenate([np.frombuffer(piece, np.uint8) for piece in self.pieces()])


class Splicer:
    """Takes apart and rebuilds the records that an encoder of a schema has made. It checks nothing."""

    def __init__(self, schema: Schema) -> None:
        self._layout = layout_of(schema)
        slots = dict(enumerate(slots_of(schema)))
        self._extent_counts = {position: slot.extents for position, slot in slots.items() if slot.kind != Kind.SCALAR}

    def codecs(self, buffer: Bytes, starts: Integers, position: int) -> Bytes:
        """Return one field's codec in each of the records at `starts`. A null has 0."""
        fixed, lengths = self._layout.places[position]
        widths = buffer[starts + len(SYNC)].astype(np.int64)
        return buffer[starts + 8 + widths + fixed + lengths * widths]

    def values(self, record: Bytes) -> dict[int, StoredValue]:
        """Return the values of the record that a buffer starts with, by position. Each is one piece."""
        width, data, values = record.item(len(SYNC)), record.data, {}
        start = self._layout.head_size(width)
        for position, count in self._extent_counts.items():
            form, place = f"<B{1 + count}{_CODES[width]}I", self._layout.place(position, width)
            codec, length, *extents, checksum = struct.unpack_from(form, data, place)
            values[position] = StoredValue(codec, length, tuple(extents), checksum, [record[start : start + length]])
            start += length
        return values

    def with_values(self, record: Bytes, values: Mapping[int, StoredValue]) -> SplicedRecord:
        """Return a record with its own scalars and nulls, and these values, in the narrowest head that holds them."""
        layout, body = self._layout, sum(value.length for value in values.values())
        widest = max((extent for value in values.values() for extent in value.extents), default=0)
        width = next(width for width in _CODES if max(widest, layout.head_size(width) + body) < 1 << 8 * width)
        old_width, length = record.item(len(SYNC)), layout.head_size(width) + body
        parts = [
            struct.pack(f"<3sBI{_CODES[width]}", SYNC, width, 0, length),
            record[8 + old_width : layout.place(min(values), old_width)].tobytes(),  # the null bits and the scalars
        ]
        for value in values.values():
            form = f"<B{1 + len(value.extents)}{_CODES[width]}I"
            parts.append(struct.pack(form, value.codec, value.length, *value.extents, value.checksum))
        head = np.frombuffer(bytearray(b"".join(parts) + bytes(4)), np.uint8)
        return SplicedRecord(head, length, list(values.values()))
