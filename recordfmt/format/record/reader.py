"""Turning records' bytes into the records and batches that users get."""

import time
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from recordfmt import kernel
from recordfmt.format.record.columns import RGB_SHAPE, public_column
from recordfmt.format.record.decompressor import Decompressor
from recordfmt.format.record.layout import slots_of
from recordfmt.kernel.contract import ChunkDamage, ChunkedValue, Damage, Fault, Integers, Sources, ValuePlace
from recordfmt.ragged import Ragged
from recordfmt.runtime.recycling import Recycler
from recordfmt.runtime.timing import SPENT
from recordfmt.schema import Field, Schema
from recordfmt.schema.content import Malformed, content_unpacker
from recordfmt.schema.images import ImageModes, NoRgbForm, Undecodable, mode_of, plan_rgb

# The types of the values depend on the schema, which is known only at run time.
Record = dict[str, Any]  # one row's value for each field
Batch = dict[str, Any]  # a column for each field

_Argument = TypeVar("_Argument")
_Result = TypeVar("_Result")

_SCALARS_NAMED = 6  # in the message about a damaged head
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


class Unreadable(Exception):
    """A record cannot be read. The caller, who knows its shard and row, turns this into an error for the user.

    Attributes:
        at: The record's place among those of the call.
        field: The name of the field at fault, or None if the record's head is.
        is_damage: False if the bytes are sound but cannot be given in the form that was asked for.
        record: If the row is joined from several records, which of them has the head at fault.
    """

    def __init__(self, at: int, field: str | None, problem: str, is_damage: bool = True, record: int = 0) -> None:
        super().__init__(problem)
        self.at, self.field, self.is_damage, self.record = at, field, is_damage, record


class RecordReader:
    """Decodes some fields of records, given their byte ranges. Its methods raise `Unreadable`.

    The kernel's decoder checks the bytes and returns numbers, text and bytes. What it leaves as bytes (images, lists
    of strings and `msgpack` values) is then *unpacked* here.

    Args:
        schema: All the fields that the records have.
        fields: The fields to read, in the order that the results have them.
        images: How to give images, as the argument of `rf.open` does.
        decompressor: Decompresses the values that are stored compressed.
        sources: The files' layouts, if each row is joined from a group of spans, as in an edited dataset.

    Attributes:
        decoder: The kernel's decoder, for a caller that cannot afford another call around it.
        unpackers: The function that unpacks each field that needs it, by the field's name.
        heads_only: Whether all the fields are scalars, so that nothing but the records' heads is needed.
        rgb_fields: The fields with one image for each row that is decoded to RGB. Their columns are `Ragged`.
    """

    def __init__(
        self,
        schema: Schema,
        fields: Sequence[Field],
        images: ImageModes,
        decompressor: Decompressor,
        sources: Sources | None = None,
    ) -> None:
        self._schema, self._joins = schema, sources is not None
        positions = [schema.positions[field.name] for field in fields]
        self.decoder = kernel.Decoder(slots_of(schema), positions, decompressor, sources)
        modes = {field.name: mode_of(images, field.name) for field in fields}
        self.unpackers = {
            field.name: unpack for field in fields if (unpack := content_unpacker(field, modes[field.name]))
        }
        self.heads_only = all(field.is_scalar for field in fields)
        self.rgb_fields = [
            field for field in fields if field.type == "image" and not field.shape and modes[field.name] == "rgb"
        ]
        self._recycler = Recycler()
        self._ragged_or_masked = [field for field in fields if field.is_numeric and (field.nullable or field.varies)]

    def record(self, spans: kernel.Spans) -> Record:
        """Return the first span as a record."""
        return self.unpack(self._decode(self.decoder.record, spans))

    def packed_record(self, spans: kernel.Spans) -> Record:
        """Return the first span as the kernel gives it, for `unpack` to finish."""
        return self._decode(self.decoder.record, spans)

    def records(self, spans: kernel.Spans) -> list[Record]:
        """Return each span as a record."""
        records = self._decode(self.decoder.records, spans)
        return [self.unpack(record, at) for at, record in enumerate(records)] if self.unpackers else records

    def unpack(self, record: Record, at: int = 0) -> Record:
        """Unpack a record from `decoder` in place, and return it. `at` is its place, for an error to give."""
        for name in self.unpackers:
            record[name] = self._unpack_value(name, record[name], at)
        return record

    def packed_batch(self, spans: kernel.Spans) -> Batch:
        """Return the spans as the kernel gives a batch, with nothing unpacked."""
        return self._decode(self.decoder.batch, spans)

    def stored_records(self, spans: kernel.Spans) -> list[Record]:
        """Return each span as the kernel gives it, but with each chunked value as a `ChunkedValue` that is checked."""
        from recordfmt.format.chunks import check_value

        records = self._decode(self.decoder.stored_records, spans)
        for at, record in enumerate(records):
            for name, value in record.items():
                try:
                    if isinstance(value, ChunkedValue):
                        check_value(value)
                except ChunkDamage as damage:
                    raise Unreadable(at, name, f"field {name!r} {damage}") from None
        return records

    def batch(self, spans: kernel.Spans) -> Batch:
        """Return the spans as a batch, with a column for each field."""
        batch = self._decode(self.decoder.batch, spans)
        for field in self._ragged_or_masked:
            batch[field.name] = public_column(field, batch[field.name])
        for name in self.unpackers:
            if (field := self._schema[name]) in self.rgb_fields:
                batch[name] = _decode_images(field, batch[name], self._recycler)
            else:
                batch[name] = [self._unpack_value(name, content, at) for at, content in enumerate(batch[name])]
        return batch

    def describe(self, spans: kernel.Spans) -> dict[str, Integers]:
        """Return what the heads say about each field that is not a scalar, without reading any value.

        Each field gets a table with a row for each record: the codec (-1 for a null), the stored length, the extents.
        """
        return self._decode(self.decoder.describe, spans)

    def find_values(self, spans: kernel.Spans) -> dict[str, list[ValuePlace | None]]:
        """Return where each row's value lies, or None for a null, for each field that is not a scalar."""
        return self._decode(self.decoder.find_values, spans)

    def _decode(self, method: Callable[[kernel.Spans], _Result], spans: kernel.Spans) -> _Result:
        """Call a method of the kernel's decoder, and put any damage that it finds into words."""
        try:
            return method(spans)
        except Damage as damage:
            if damage.position < 0:
                problem = f"{self._describe_head()} {_FAULTS[damage.fault]}"
                raise Unreadable(damage.at, None, problem, record=-1 - damage.position) from None
            name = self._schema.fields[damage.position].name
            fault = damage.__cause__ if damage.fault == Fault.CHUNK else _FAULTS[damage.fault]
            raise Unreadable(damage.at, name, f"field {name!r} {fault}") from None

    def _describe_head(self) -> str:
        """Return what to call a record's head in a message. It names the scalars, which are lost with the head."""
        names = [repr(field.name) for field in self._schema if field.is_scalar]
        if not names or self._joins:
            return "the record's head"
        if len(names) > _SCALARS_NAMED:
            names[_SCALARS_NAMED:] = ["..."]
        return f"the record's head (which holds field {', '.join(names)})"

    def _unpack_value(self, name: str, content: bytes | None, at: int) -> object:
        return None if content is None else _run_unpacking(name, at, self.unpackers[name], content)


def _run_unpacking(name: str, at: int, step: Callable[[_Argument], _Result], argument: _Argument) -> _Result:
    """Run a step of unpacking field `name` of record `at`. Count its time, and raise its failure as `Unreadable`."""
    start = time.perf_counter()
    try:
        return step(argument)
    except (Malformed, Undecodable) as malformed:
        raise Unreadable(at, name, f"field {name!r} holds {malformed}") from malformed.__cause__
    except NoRgbForm as error:
        raise Unreadable(at, name, f"field {name!r} holds {error}", is_damage=False) from None
    finally:
        SPENT.decoding += time.perf_counter() - start


def _decode_images(field: Field, files: list[bytes | None], recycler: Recycler) -> Ragged:
    """Decode image files to one RGB column. All sizes are read first, so that each image goes straight to its place."""
    shapes, pixel_writers = np.tile(np.array([0, 0, 3], np.int64), (len(files), 1)), {}
    for at, file in enumerate(files):
        if file is not None:
            shapes[at], pixel_writers[at] = _run_unpacking(field.name, at, plan_rgb, file)
    offsets = np.cumsum([0, *shapes.prod(axis=1).tolist()], dtype=np.int64)
    values = recycler.empty(int(offsets[-1]))
    for at in list(pixel_writers):  # each is dropped after its use, and with it the memory that it holds
        _run_unpacking(field.name, at, pixel_writers.pop(at), values[offsets[at] : offsets[at + 1]])
    nulls = np.array([file is None for file in files], bool) if field.nullable else None
    return Ragged(values, offsets, shapes, nulls, RGB_SHAPE)
