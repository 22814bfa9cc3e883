"""Bytes to records, by way of the kernel: see spec/record.md."""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from recordfmt import kernel
from recordfmt.format.codecs import Decompressor
from recordfmt.kernel.contract import Bytes, Column, Damage, Fault, Integers, Kind, Layout, Slot
from recordfmt.ragged import Ragged, join_rows
from recordfmt.runtime.timing import SPENT
from recordfmt.schema import Field, Schema
from recordfmt.schema.content import Malformed, content_unpacker, extent_names
from recordfmt.schema.images import NoRgbForm, Undecodable, plan_rgb

T = TypeVar("T")
Record = dict[str, Any]
Batch = dict[str, Any]

_FAULTS = {
    Fault.OUTSIDE: "lies outside the shard's records",
    Fault.NO_SYNC: "has no sync word",
    Fault.HEAD_CHECKSUM: "fails its checksum",
    Fault.WRONG_ROW: "is that of another row",
    Fault.LENGTHS: "has lengths that do not add up",
    Fault.CODEC: "has an unknown codec",
    Fault.SIZE: "has a size that its stored bytes cannot give",
    Fault.CHECKSUM: "fails its checksum",
    Fault.FRAME: "cannot be decompressed",
    Fault.CONTENT: "holds bytes that its type does not allow",
}


def slots_of(schema: Schema) -> list[Slot]:
    slots = []
    for field in schema:
        if field.is_numeric:
            kind, shape = Kind.SCALAR if field.shape is None else Kind.ARRAY, field.shape or ()
        else:
            kind, shape = Kind.TEXT if field.type == "string" and not field.shape else Kind.BYTES, (-1,)
        slots.append(Slot(field.name, kind, field.dtype, shape, len(extent_names(field)), field.nullable))
    return slots


def layout_of(schema: Schema) -> Layout:
    return Layout(slots_of(schema))


def spans_of(buffer: Bytes, bounds: Integers, first_row: int) -> kernel.Spans:
    """Of consecutive records of one shard."""
    rows = np.arange(first_row, first_row + len(bounds) - 1)
    return kernel.Spans(buffer, bounds[:-1], bounds[1:], rows, np.zeros_like(rows))


class Unreadable(Exception):
    """Record number `at` of a call cannot be read: the fault is in `field`, or in its head if that is None."""

    def __init__(self, at: int, field: str | None, problem: str, is_damage: bool = True) -> None:
        super().__init__(problem)
        self.at, self.field, self.is_damage = at, field, is_damage


class RecordReader:
    """Turns spans into the records and batches that users get. Its methods raise `Unreadable`."""

    def __init__(self, schema: Schema, fields: Sequence[Field], images: str, decompressor: Decompressor) -> None:
        self._schema = schema
        self.decoder = kernel.Decoder(
            slots_of(schema), [schema.positions[field.name] for field in fields], decompressor
        )
        self.heads_only = all(field.is_scalar for field in fields)
        self.unpackers = {field.name: unpack for field in fields if (unpack := content_unpacker(field, images))}
        self._columns = [
            field for field in fields if field.is_numeric and (field.nullable or -1 in (field.shape or ()))
        ]
        self.pictures = [field for field in fields if field.type == "image" and not field.shape and images == "rgb"]

    def record(self, spans: kernel.Spans) -> Record:
        return self.unpack(self._call(self.decoder.record, spans))

    def records(self, spans: kernel.Spans) -> list[Record]:
        records = self._call(self.decoder.records, spans)
        return [self.unpack(record, at) for at, record in enumerate(records)] if self.unpackers else records

    def packed_records(self, spans: kernel.Spans) -> list[Record]:
        """Return the records as the kernel gives them, for `unpack` to finish one at a time."""
        return self._call(self.decoder.records, spans)

    def unpack(self, record: Record, at: int = 0) -> Record:
        """Finish a record that came from the kernel."""
        for name in self.unpackers:
            record[name] = self._unpack(name, record[name], at)
        return record

    def batch(self, spans: kernel.Spans) -> Batch:
        batch = self._call(self.decoder.batch, spans)
        for field in self._columns:
            batch[field.name] = _public_column(field, batch[field.name])
        for name in self.unpackers:
            if (field := self._schema[name]) in self.pictures:
                batch[name] = _decode_pictures(field, batch[name])
            else:
                batch[name] = [self._unpack(name, content, at) for at, content in enumerate(batch[name])]
        return batch

    def values(self, spans: kernel.Spans) -> dict[str, list[Any]]:
        """Each column as a list of values that keep every bit, which a Python float would not of a float32 NaN."""
        columns = self._call(self.decoder.batch, spans)
        for name, column in columns.items():
            if name in self.unpackers:
                columns[name] = [self._unpack(name, content, at) for at, content in enumerate(column)]
            elif isinstance(column, Column) and column.offsets is None and column.nulls is not None:
                columns[name] = [None if null else row for row, null in zip(column.values, column.nulls, strict=True)]
            else:
                columns[name] = list(_public_column(self._schema[name], column) if type(column) is Column else column)
        return columns

    def describe(self, spans: kernel.Spans) -> dict[str, Any]:
        return self._call(self.decoder.describe, spans)

    def _call(self, decode: Callable[[kernel.Spans], T], spans: kernel.Spans) -> T:
        try:
            return decode(spans)
        except Damage as damage:
            if damage.position >= 0:
                name = self._schema.fields[damage.position].name
                raise Unreadable(damage.at, name, f"field {name!r} {_FAULTS[damage.fault]}") from None
            scalars = [repr(field.name) for field in self._schema if field.is_scalar]
            holding = f" (which holds field {', '.join(scalars[:6] + ['...'] * (len(scalars) > 6))})" * bool(scalars)
            raise Unreadable(damage.at, None, f"the record's head{holding} {_FAULTS[damage.fault]}") from None

    def _unpack(self, name: str, content: bytes | None, at: int) -> Any:
        return None if content is None else _decoding(name, at, self.unpackers[name], content)


def _decoding(name: str, at: int, step: Callable[[Any], T], argument: Any) -> T:
    start = time.perf_counter()
    try:
        return step(argument)
    except (Malformed, Undecodable) as malformed:
        raise Unreadable(at, name, f"field {name!r} holds {malformed}") from malformed.__cause__
    except NoRgbForm as error:
        raise Unreadable(at, name, f"field {name!r} holds {error}", is_damage=False) from None
    finally:
        SPENT.decoding += time.perf_counter() - start


def _decode_pictures(field: Field, files: list[bytes | None]) -> Ragged:
    """As `picture_column` of the decoded files, with each written straight to its place."""
    shapes, writers = np.tile(np.array([0, 0, 3], np.int64), (len(files), 1)), {}
    for at, file in enumerate(files):
        if file is not None:
            shapes[at], writers[at] = _decoding(field.name, at, plan_rgb, file)
    offsets = np.cumsum([0, *shapes.prod(axis=1).tolist()], dtype=np.int64)
    values = np.empty(offsets[-1], np.uint8)
    for at in list(writers):
        _decoding(field.name, at, writers.pop(at), values[offsets[at] : offsets[at + 1]])
    nulls = np.array([file is None for file in files], bool) if field.nullable else None
    return Ragged(values, offsets, shapes, nulls, (-1, -1, 3))


def _public_column(field: Field, column: Column) -> Any:
    values, offsets, shapes, nulls = column
    if offsets is not None and shapes is not None:
        return Ragged(values, offsets, shapes, nulls, field.shape)
    assert nulls is not None
    return masked(values, nulls)


def picture_column(field: Field, pictures: list[Any]) -> Ragged:
    return join_rows(pictures, field.dtype, (-1, -1, 3), field.nullable)


def masked(values: Any, nulls: Any) -> Any:
    """A nullable column of fixed shape. The mask has the values' shape, and is True where a row is None."""
    mask = np.empty(values.shape, bool)
    mask[...] = nulls.reshape(nulls.shape + (1,) * (values.ndim - nulls.ndim))
    return np.ma.MaskedArray(values, mask, fill_value=values.dtype.type(0), shrink=False)
