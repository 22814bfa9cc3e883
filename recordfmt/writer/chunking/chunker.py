"""A writer's chunked values, from their placeholders in encoded records to the pieces that go into a shard."""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from recordfmt import kernel
from recordfmt.format.manifest import Manifest
from recordfmt.format.record.encoder import make_encoder
from recordfmt.kernel.contract import CHUNKED, RAW, Bytes, ChunkedValue, EncodedValue, Integers
from recordfmt.schema import Field, Schema
from recordfmt.schema.conform import refused
from recordfmt.schema.refusal import Refusal
from recordfmt.writer.chunking.fields import ChunkedField
from recordfmt.writer.chunking.splicing import SplicedRecord, Splicer, StoredValue
from recordfmt.writer.chunking.spool import ChunkSpool

_PLACEHOLDER = 255  # a codec that never reaches a file. Its stored bytes are the key of a value that is waiting.


class Chunker:
    """Chunks the values of one writer, and keeps them until their records are written.

    Args:
        settings: The schema, chunking and compression of the records.

    Attributes:
        positions: The positions of the chunked fields.
        waiting: The values that placeholders stand for, by their keys.
    """

    def __init__(self, settings: Manifest) -> None:
        self._schema, self._spool, self._splicer = settings.schema, ChunkSpool(), Splicer(settings.schema)
        chunks = settings.chunks or {}
        self._fields = {
            position: ChunkedField(field, chunks[field.name], field.name in settings.compression, self._spool)
            for position, field in enumerate(self._schema)
            if field.name in chunks
        }
        self.positions = list(self._fields)
        self.waiting: dict[bytes, StoredValue] = {}
        self._keys = (number.to_bytes(8, "little") for number in itertools.count())

    def encoder(self, schema: Schema, rounding: bool) -> kernel.Encoder:
        """Return an encoder of users' values that leaves placeholders. `schema` may have other names for the fields."""
        own = {at: functools.partial(self._convert, at, schema.fields[at], rounding) for at in self._fields}
        return make_encoder(schema, rounding=rounding, own_converters=own)

    def adopt(self, position: int, value: ChunkedValue) -> EncodedValue:
        """Return what to encode for a value that is being copied, and has been checked."""
        return self._encoded(self._schema.fields[position], lambda: self._fields[position].adopt(value))

    def with_placeholders(self, buffer: Bytes, starts: Integers) -> tuple[Bytes, Integers]:
        """Return another encoder's uncompressed records, with a placeholder for each value that is to be chunked."""
        records = []
        for start in starts.tolist():
            values = self._splicer.values(buffer[start:])
            values |= {position: self._replacement(position, values[position]) for position in self._fields}
            records.append(self._splicer.with_values(buffer[start:], values).joined())
        return np.concatenate([buffer[:0], *records]), np.cumsum([0, *map(len, records)], dtype=np.int64)[:-1]

    def find_placeholders(self, buffer: Bytes, starts: Integers) -> list[int]:
        """Return the numbers of those of the records at `starts` that have a placeholder."""
        found = [self._splicer.codecs(buffer, starts, position) == _PLACEHOLDER for position in self._fields]
        numbers: list[int] = np.flatnonzero(np.any(found, axis=0)).tolist()
        return numbers

    def filled(self, record: Bytes) -> SplicedRecord:
        """Return a record with its waiting values in place of their placeholders."""
        values = self._splicer.values(record)
        for position in self._fields:
            if values[position].codec == _PLACEHOLDER:
                (key,) = values[position].pieces
                values[position] = self.waiting.pop(bytes(key))
        return self._splicer.with_values(record, values)

    def clear(self) -> None:
        """Drop the waiting values, such as those of records that were refused, and delete the temporary file."""
        self.waiting.clear()
        self._spool.clear()

    def _convert(self, position: int, field: Field, rounding: bool, value: object) -> EncodedValue:
        return self._encoded(field, lambda: self._fields[position].encode(value, rounding))

    def _encoded(self, field: Field, encode: Callable[[], StoredValue | EncodedValue]) -> EncodedValue:
        """Return the result of `encode` in an encoder's form. A failure leaves nothing in the spool."""
        size = self._spool.size
        try:
            value = encode()
        except BaseException as error:
            self._spool.size = size
            if not size:
                self._spool.clear()
            if isinstance(error, Refusal):
                raise refused(field, error) from error.__cause__
            raise
        if not isinstance(value, StoredValue):
            return value
        key = next(self._keys)
        self.waiting[key] = value
        return _PLACEHOLDER, key, value.extents

    def _replacement(self, position: int, value: StoredValue) -> StoredValue:
        """Return what stands for a value of another encoder's record. The encoder that gets it sets its checksum."""
        field, own, (piece,) = self._schema.fields[position], self._fields[position], value.pieces
        stored, shape = np.frombuffer(piece, np.uint8), own.shape_of(value.extents)
        if value.codec == CHUNKED:
            encoded = self.adopt(position, ChunkedValue(stored, value.checksum, field.dtype, shape, value.extents))
        elif value.codec == RAW and value.length and not own.fits_in_one_chunk(shape):
            encoded = self._encoded(field, lambda: own.encode_content(stored, value.extents))
        else:
            return value
        codec, data, _ = encoded
        return StoredValue(codec, len(data), value.extents, 0, [data])
