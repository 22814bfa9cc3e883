import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from recordfmt import limits
from recordfmt.kernel.contract import (
    RAW,
    SYNC,
    ZSTD_MAGIC,
    ZSTD_PLANES,
    Column,
    Damage,
    Expand,
    Fault,
    Integers,
    Kind,
    Layout,
    Slot,
)
from recordfmt.kernel.twin.checksum import crc32c
from recordfmt.kernel.twin.shards import Shards
from recordfmt.kernel.twin.spans import Span, Spans

_CODES = {2: "H", 4: "I", 8: "Q"}


class _Value(NamedTuple):
    """A wanted value that is not null. A scalar has only `stored`."""

    stored: bytes | memoryview
    codec: int = RAW
    crc: int = 0
    extents: tuple[int, ...] = ()
    shape: tuple[int, ...] = ()
    size: int = 0


class Decoder:
    """Reads the fields at the positions `wanted`, in that order. Whatever it refuses, it raises as `Damage`."""

    def __init__(self, slots: Sequence[Slot], wanted: Sequence[int], expand: Expand) -> None:
        self._slots, self._wanted, self._expand, self._layout = slots, wanted, expand, Layout(slots)

    def get(self, shards: Shards, row: int) -> dict[str, Any] | None:
        """One row as a record, or None if its shard is not in memory."""
        span = shards.span(row)
        return None if span is None else self._record(span)

    def record(self, spans: Spans) -> dict[str, Any]:
        """The first span as a record of Python scalars, arrays, bytes, str and None."""
        return self._record(spans.spans[0])

    def records(self, spans: Spans) -> list[dict[str, Any]]:
        """Each span as a record."""
        records = []
        for at, span in enumerate(spans.spans):
            try:
                records.append(self._record(span))
            except Damage as damage:
                raise Damage(at, damage.position, damage.fault) from None
        return records

    def batch(self, spans: Spans) -> dict[str, Any]:
        """A list for bytes and text; an array for numbers of fixed shape that cannot be null; else a `Column`."""
        heads = [self._head(span, at) for at, span in enumerate(spans.spans)]
        batch: dict[str, Any] = {}
        for position in self._wanted:
            slot, values = self._slots[position], [head[position] for head in heads]
            contents = self._contents(position, values, spans.spans)
            if slot.kind in (Kind.BYTES, Kind.TEXT):
                batch[slot.name] = contents
            else:
                batch[slot.name] = _numeric_column(slot, values, contents)
        return batch

    def describe(self, spans: Spans) -> dict[str, Integers]:
        """From heads alone, a row for each value that is not a scalar: codec (-1 if null), stored length, extents."""
        heads = [self._head(span, at, reach=False) for at, span in enumerate(spans.spans)]
        tables = {}
        for position in self._wanted:
            slot = self._slots[position]
            if slot.kind != Kind.SCALAR:
                table = tables[slot.name] = np.zeros((len(heads), 2 + slot.extents), np.int64)
                for at, head in enumerate(heads):
                    value = head[position]
                    table[at, 0] = -1 if value is None else value.codec
                    if value is not None:
                        table[at, 1:] = value.extents
        return tables

    def _record(self, span: Span) -> dict[str, Any]:
        head = self._head(span, 0)
        record = {}
        for position in self._wanted:
            slot, value = self._slots[position], head[position]
            (content,) = self._contents(position, [value], [span])
            if value is not None and slot.kind == Kind.SCALAR:
                content = np.frombuffer(content, slot.dtype).item()
            elif value is not None and slot.kind == Kind.ARRAY:
                content = np.frombuffer(content, slot.dtype).reshape(value.shape).copy()
            record[slot.name] = content
        return record

    def _head(self, span: Span, at: int, reach: bool = True) -> dict[int, _Value | None]:
        layout, data = self._layout, span.data
        if len(data) < layout.head_size(2):
            raise Damage(at, -1, Fault.OUTSIDE)
        width = data[3]
        if data[:3] != SYNC or width not in _CODES:
            raise Damage(at, -1, Fault.NO_SYNC)
        end = layout.head_size(width)
        head = bytes(data[:end])
        if len(head) < end:
            raise Damage(at, -1, Fault.OUTSIDE)
        if crc32c(head[:-4]) != int.from_bytes(head[-4:], "little"):
            raise Damage(at, -1, Fault.HEAD_CHECKSUM)
        row, length = struct.unpack_from(f"<I{_CODES[width]}", head, 4)
        if row != span.row:
            raise Damage(at, -1, Fault.WRONG_ROW)

        found: dict[int, tuple[int, tuple[int, ...]] | None] = {}
        for position, slot in enumerate(self._slots):
            place, bit = layout.place(position, width), layout.null_bits.get(position)
            null = bit is not None and head[8 + width + bit // 8] >> bit % 8 & 1
            if slot.kind == Kind.SCALAR:
                found[position] = None if null else (place, ())
                continue
            descriptor = struct.unpack_from(f"<B{1 + slot.extents}{_CODES[width]}I", head, place)
            if descriptor[1] > (0 if null else limits.VALUE_BYTES):
                raise Damage(at, -1, Fault.LENGTHS)
            found[position] = None if null else (end, descriptor)
            end += descriptor[1]
        if end != length:
            raise Damage(at, -1, Fault.LENGTHS)

        values: dict[int, _Value | None] = {}
        for position in self._wanted:
            slot, where = self._slots[position], found[position]
            if where is None:
                values[position] = None
            elif slot.kind == Kind.SCALAR:
                values[position] = _Value(head[where[0] : where[0] + slot.dtype.itemsize])
            else:
                values[position] = _described(slot, data, *where, reach, at, position)
        return values

    def _contents(self, position: int, values: list[_Value | None], spans: list[Span]) -> list[Any]:
        slot = self._slots[position]
        contents: list[Any] = [None if value is None else bytes(value.stored) for value in values]
        present = {at: value for at, value in enumerate(values) if value is not None}
        for at, value in present.items():
            if slot.kind != Kind.SCALAR and crc32c(contents[at]) != value.crc:
                raise Damage(at, position, Fault.CHECKSUM)
        packed = [at for at, value in present.items() if value.codec != RAW]
        if packed:
            frames = [ZSTD_MAGIC + contents[at] for at in packed]
            expanded = self._expand(
                position,
                np.frombuffer(b"".join(frames), np.uint8),
                np.cumsum([0, *map(len, frames)], dtype=np.int64),
                np.array([present[at].size for at in packed], np.int64),
                np.array([spans[at].shard for at in packed], np.int64),
            )
            for at, content in zip(packed, expanded, strict=True):
                if content is None or len(content) != present[at].size:
                    raise Damage(at, position, Fault.FRAME)
                planes = slot.dtype.itemsize if present[at].codec == ZSTD_PLANES else 1
                contents[at] = np.frombuffer(content, np.uint8).reshape(planes, -1).T.tobytes()
        for at in present:
            if slot.dtype.kind == "b" and contents[at].strip(b"\0\1"):
                raise Damage(at, position, Fault.CONTENT)
            if slot.kind == Kind.TEXT:
                try:
                    contents[at] = contents[at].decode()
                except UnicodeDecodeError:
                    raise Damage(at, position, Fault.CONTENT) from None
        return contents


def _described(
    slot: Slot, data: memoryview, start: int, descriptor: tuple[int, ...], reach: bool, at: int, position: int
) -> _Value:
    codec, stored, *extents, crc = descriptor
    if reach and start + stored > len(data):
        raise Damage(at, position, Fault.OUTSIDE)
    if codec > ZSTD_PLANES:
        raise Damage(at, position, Fault.CODEC)
    sizes = iter(extents)
    shape = tuple(next(sizes) if size < 0 else size for size in slot.shape)
    size = slot.dtype.itemsize * math.prod(shape)
    room = slot.dtype.itemsize * math.prod(max(size, 1) for size in shape)
    fits = size == stored if codec == RAW else 0 < size <= stored * limits.ZSTD_RATIO
    if max([room, *extents]) > limits.VALUE_BYTES or not fits:
        raise Damage(at, position, Fault.SIZE)
    return _Value(data[start : start + stored], codec, crc, (stored, *extents), shape, size)


def _numeric_column(slot: Slot, values: list[_Value | None], contents: list[bytes | None]) -> Any:
    nulls = np.array([value is None for value in values], bool) if slot.nullable else None
    blank = tuple(max(size, 0) for size in slot.shape)
    zeros = bytes(slot.dtype.itemsize * math.prod(blank)) if None in contents else b""
    flat = np.frombuffer(b"".join(zeros if content is None else content for content in contents), slot.dtype).copy()
    if -1 not in slot.shape:
        stacked = flat.reshape(len(values), *slot.shape)
        return stacked if nulls is None else Column(stacked, None, None, nulls)
    shapes = np.array([blank if value is None else value.shape for value in values], np.int64)
    shapes = shapes.reshape(len(values), len(slot.shape))
    return Column(flat, np.cumsum([0, *shapes.prod(axis=1)], dtype=np.int64), shapes, nulls)
