"""Reading stored values in the form that an encoder takes. Each is checked, but none is unpacked or converted."""

from typing import Any

import numpy as np

from recordfmt import kernel
from recordfmt.format.record.encoder import is_packed
from recordfmt.format.record.reader import RecordReader
from recordfmt.kernel.contract import RAW, Column, Integers
from recordfmt.schema import Schema


def stored_columns(reader: RecordReader, schema: Schema, spans: kernel.Spans) -> tuple[Any, ...]:
    """Return some records as the columns for `make_encoder(schema, packed=True)`. The reader has the same fields."""
    batch, packed = reader.packed_batch(spans), {field.name for field in schema if is_packed(field)}
    described = reader.describe(spans) if packed else {}
    return tuple(
        _packed_values(batch[name], described[name]) if name in packed else _as_encoder_column(batch[name])
        for name in schema.positions
    )


def _as_encoder_column(column: Any) -> Column | tuple[object, ...]:
    if isinstance(column, np.ndarray):
        return Column(column, None, None, None)
    return column if isinstance(column, Column) else tuple(column)


def _packed_values(contents: list[bytes | None], described: Integers) -> tuple[object, ...]:
    """Return contents with the extents that their heads state, so that no image or list is opened to find them."""
    pairs = zip(contents, described[:, 2:].tolist(), strict=True)
    return tuple(None if content is None else (RAW, content, extents) for content, extents in pairs)
