"""Sources of values for the files that an edit writes, and putting a file's records together from several."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from recordfmt.format.record.encoder import make_encoder
from recordfmt.kernel.contract import RAW, Bytes, Integers
from recordfmt.schema import Field, Schema
from recordfmt.schema.content import extent_names
from recordfmt.writer.rolling_writer import RollingWriter

if TYPE_CHECKING:
    from recordfmt.writer.chunking.chunker import Chunker

_CHUNK_BYTES = 4 << 20
_CHUNK_ROWS = 8192
_SAMPLE_ROWS = 64


class Values(Protocol):
    """A column for each of some fields. Its rows are called *positions*, as they need not be those of the dataset."""

    def row_bytes(self, positions: Integers) -> int:
        """Return a rough size of the uncompressed values at one of these positions."""

    def records(self, schema: Schema, positions: Integers, chunker: "Chunker | None" = None) -> tuple[Bytes, Integers]:
        """Return uncompressed records of some of the fields, at some positions: a buffer, and where each starts.

        They fill a new buffer in order, unless they are all one and the same record. Given the `chunker` of
        the writer that will get them, they may have its placeholders.
        """


class Blanks:
    """The values of a record that stands for no row, or for a row that gets none: None, or else zeros or nothing."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema

    def row_bytes(self, positions: Integers) -> int:
        return len(_blank_record(self._schema))

    def records(self, schema: Schema, positions: Integers, chunker: "Chunker | None" = None) -> tuple[Bytes, Integers]:
        return _blank_record(schema), np.zeros(len(positions), np.int64)


@functools.lru_cache(4)
def _blank_record(schema: Schema) -> Bytes:
    encoder = make_encoder(schema, packed=True)
    encoder.add(tuple(map(_blank_value, schema)))
    return encoder.drain()[0]


def _blank_value(field: Field) -> object:
    if field.nullable:
        return None
    if field.is_numeric:
        return np.zeros([max(size, 0) for size in field.shape or ()], field.dtype)
    if field.shape is None and field.type in ("string", "bytes"):
        return "" if field.type == "string" else b""
    content = b"\x90" if field.shape or field.type == "msgpack" else b""  # an empty list, or an empty file
    return RAW, content, (len(content), *(0 for _ in extent_names(field)[1:]))


class Renamed:
    """Values under other names. `own_names` has their own name for each field, by the name that is asked for."""

    def __init__(self, values: Values, own_names: Mapping[str, str]) -> None:
        self._values, self._own_names = values, own_names

    def row_bytes(self, positions: Integers) -> int:
        return self._values.row_bytes(positions)

    def records(self, schema: Schema, positions: Integers, chunker: "Chunker | None" = None) -> tuple[Bytes, Integers]:
        own = Schema(dataclasses.replace(field, name=self._own_names[field.name]) for field in schema)
        return self._values.records(own, positions, chunker)


class Share(NamedTuple):
    """The records of a file that one source of values provides."""

    values: Values
    records: Integers  # their numbers in the file, rising
    positions: Integers  # where the source has each


def rows_at_once(row_bytes: int) -> int:
    """Return how many rows of a size take a few megabytes."""
    return min(max(_CHUNK_BYTES // max(row_bytes, 1), 1), _CHUNK_ROWS)


def sample_of(positions: Integers) -> Integers:
    """Return a few positions, evenly spread."""
    return positions[:: len(positions) // _SAMPLE_ROWS + 1]


def write_shares(output: RollingWriter, shares: Sequence[Share]) -> None:
    """Add the records of some shares to a writer, in the order of their numbers. Each number is in just one share."""
    shares = [share for share in shares if len(share.records)]
    count = sum(len(share.records) for share in shares)
    step = rows_at_once(max((share.values.row_bytes(share.positions) for share in shares), default=0))
    for first in range(0, count, step):
        starts, buffers, size = np.empty(min(step, count - first), np.int64), [], 0
        for values, records, positions in shares:
            low, high = np.searchsorted(records, [first, first + step]).tolist()
            if low < high:
                buffer, own_starts = values.records(output.schema, positions[low:high], output.chunker)
                starts[records[low:high] - first] = own_starts + size
                buffers.append(buffer)
                size += len(buffer)
        if len(buffers) > 1:
            output.add_records(np.concatenate(buffers), starts)
        else:  # blanks are one record for all
            (output.take_records if starts[-1] else output.add_records)(buffers[0], starts)
