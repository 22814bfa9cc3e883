"""Reading stored values in the form that an encoder takes. Each is checked, but none is unpacked or converted."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from recordfmt import kernel
from recordfmt.format.record.encoder import as_encoded, is_packed, make_encoder
from recordfmt.format.record.reader import RecordReader
from recordfmt.io.shard_set import ShardSet
from recordfmt.kernel.contract import CHUNKED, RAW, ChunkedValue, Column, EncodedValue, Integers
from recordfmt.schema import Field, Schema


def stored_columns(reader: RecordReader, schema: Schema | list[Field], spans: kernel.Spans) -> tuple[Any, ...]:
    """Return some records as the columns for `make_encoder(schema, packed=True)`. The reader has the same fields."""
    batch, packed = reader.packed_batch(spans), {field.name for field in schema if is_packed(field)}
    described = reader.describe(spans) if packed else {}
    return tuple(
        _packed_values(batch[name], described[name]) if name in packed else _as_encoder_column(batch[name])
        for name in (field.name for field in schema)
    )


def _as_stored(position: int, value: ChunkedValue) -> EncodedValue:
    return CHUNKED, value.stored, value.extents


class ValueCopier:
    """Reads stored rows as the columns for its `encoder`.

    Args:
        shards: The files that the rows are in.
        schema: The fields to copy. They may differ from the stored ones in being nullable or not.
        chunked: The positions of the fields that the copy chunks. Their chunked values are not joined.
        adopt: Returns what to encode for such a value, given its position. By default that is its stored bytes.
    """

    def __init__(
        self,
        shards: ShardSet,
        schema: Schema,
        chunked: Collection[int] = (),
        adopt: Callable[[int, ChunkedValue], EncodedValue] = _as_stored,
    ) -> None:
        self._schema, self._adopt = schema, adopt
        self._chunked = [schema.fields[position].name for position in chunked]
        self.encoder = make_encoder(schema, packed=True, own_converters=dict.fromkeys(chunked, as_encoded))
        stored = shards.catalog.schema
        self._others = stored.pick(name for name in schema.positions if name not in self._chunked)
        self._reader, self._chunked_reader = (
            RecordReader(stored, fields, "bytes", shards.decompressor, shards.sources)
            for fields in (self._others, stored.pick(self._chunked))
        )

    def columns(self, spans: kernel.Spans) -> tuple[Any, ...]:
        """Return a column for each field, from the spans that a `RowReader` of these fields has found."""
        others = zip(self._others, stored_columns(self._reader, self._others, spans), strict=True)
        columns = {field.name: column for field, column in others}
        if self._chunked:
            records, described = self._chunked_reader.stored_records(spans), self._chunked_reader.describe(spans)
            for name in self._chunked:
                pairs = zip(records, described[name][:, 2:].tolist(), strict=True)
                columns[name] = tuple(self._encoded(name, record[name], extents) for record, extents in pairs)
        return tuple(columns[name] for name in self._schema.positions)

    def _encoded(self, name: str, value: Any, extents: list[int]) -> EncodedValue | None:
        if isinstance(value, ChunkedValue):
            return self._adopt(self._schema.positions[name], value)
        if value is None:
            return None
        return RAW, value.ravel().view(np.uint8) if isinstance(value, np.ndarray) else value, extents


def _as_encoder_column(column: Any) -> Column | tuple[object, ...]:
    if isinstance(column, np.ndarray):
        return Column(column, None, None, None)
    return column if isinstance(column, Column) else tuple(column)


def _packed_values(contents: list[bytes | None], described: Integers) -> tuple[object, ...]:
    """Return contents with the extents that their heads state, so that no image or list is opened to find them."""
    pairs = zip(contents, described[:, 2:].tolist(), strict=True)
    return tuple(None if content is None else (RAW, content, extents) for content, extents in pairs)
