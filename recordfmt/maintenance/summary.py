"""What a dataset's fields hold, from the records' heads and the indexes. No other part of a record is decoded."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from recordfmt.dataset.source import Source
from recordfmt.format.index import IndexLayout, LengthColumn
from recordfmt.format.record import RecordReader, Unreadable, spans_of
from recordfmt.format.shard import read_offsets
from recordfmt.index.distributions import indexed_values, value_histogram
from recordfmt.index.histograms import Chunk, Histogram
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field
from recordfmt.schema.classes import class_names

_CHUNK_ROWS = 8192
_CHUNK_BYTES = 32 << 20


@dataclasses.dataclass
class FieldSummary:
    field: Field
    classes: dict[int, str]
    values: Histogram | None  # of real scalars, and of whatever else is indexed
    lengths: dict[LengthColumn, Histogram]
    nulls: int = 0
    content_bytes: int = 0
    stored_bytes: int = 0

    def add_sizes(self, column: Any) -> None:
        field, nulls = self.field, _nulls(self.field, column)
        self.nulls += int(nulls.sum())
        if field.is_scalar:
            stored = content = len(column) * field.dtype.itemsize
        else:
            fixed = math.prod(size for size in field.shape or () if size >= 0) * field.dtype.itemsize
            extents = column[~nulls, 2:] if field.is_numeric else column[~nulls, 2:3]
            stored, content = int(column[~nulls, 1].sum()), fixed * int(extents.prod(axis=1).sum())
        self.stored_bytes += stored
        self.content_bytes += content

    def chunks(self, column: Any) -> Iterator[tuple[Histogram, Chunk]]:
        nulls = _nulls(self.field, column)
        if self.field.is_scalar and self.values is not None:
            yield self.values, Chunk(np.asarray(column), nulls)
        for length, histogram in self.lengths.items():
            yield histogram, Chunk(column[:, 2 + length.extent], nulls)


def _nulls(field: Field, column: Any) -> Any:
    return np.ma.getmaskarray(column) if field.is_scalar else column[:, 0] < 0


def summarize(source: Source) -> tuple[list[FieldSummary], int]:
    """Each field's summary, and how many rows were left out as their heads are damaged."""
    fields = list(source.schema)
    index = [field.name for field in fields if all(field.name in part.manifest.index for part in source.parts)]
    classes, lengths = class_names(fields, source.metadata()), IndexLayout(source.schema, ()).lengths
    summaries = []
    for field in fields:
        has_values = field.name in index or (field.is_scalar and "complex" not in field.type)
        values = value_histogram(field, field.name in classes) if has_values else None
        own = {column: Histogram(np.dtype(np.int64)) for column in lengths if column.field is field}
        summaries.append(FieldSummary(field, classes.get(field.name, {}), values, own))

    intact = 0
    for heads in _heads(source):
        intact += len(heads[fields[0].name])
        for summary in summaries:
            summary.add_sizes(heads[summary.field.name])
            for histogram, chunk in summary.chunks(heads[summary.field.name]):
                histogram.survey(chunk)
    for summary in summaries:
        if summary.values is not None and not summary.field.is_scalar:
            for chunk in indexed_values(source.indexes, summary.field):
                summary.values.survey(chunk)
                if summary.values.is_hopeless:
                    break

    histograms = [one for summary in summaries for one in (summary.values, *summary.lengths.values()) if one]
    for histogram in histograms:
        histogram.settle()
    if unfinished := {one for one in histograms if not one.is_exact and not one.is_hopeless}:
        for heads in _heads(source):
            for summary in summaries:
                for histogram, chunk in summary.chunks(heads[summary.field.name]):
                    if histogram in unfinished:
                        histogram.tally(chunk)
    return summaries, source.length - intact


def _heads(source: Source) -> Iterator[dict[str, Any]]:
    """Columns of intact heads: a scalar's values, and any other field's codec, stored size and extents."""
    scalars = RecordReader(source.schema, [one for one in source.schema if one.is_scalar], "bytes", source.decompressor)
    others = RecordReader(source.schema, source.schema.fields, "bytes", source.decompressor)

    def read(spans: Any) -> dict[str, Any]:
        return scalars.batch(spans) | others.describe(spans)

    for fragment in source.catalog:
        entry, start = fragment.entry, fragment.first_row
        file, _, trailer = fragment.open_shard()
        with file:
            for first in range(0, entry.rows, _CHUNK_ROWS):
                count = min(_CHUNK_ROWS, entry.rows - first)
                bounds = read_offsets(file, trailer, first, count)
                size = int(bounds[-1] - bounds[0])
                if size <= _CHUNK_BYTES and (np.diff(bounds) > 0).all():  # small records are quicker read together
                    buffer = np.frombuffer(file.read(int(bounds[0]), size), np.uint8)
                    try:
                        yield read(spans_of(buffer, bounds - bounds[0], first))
                        continue
                    except Unreadable:
                        pass
                yield from _intact(source, np.arange(start + first, start + first + count), read)


def _intact(source: Source, rows: Integers, read: Callable[[Any], dict[str, Any]]) -> Iterator[dict[str, Any]]:
    try:
        yield read(source.spans(rows, heads_only=True))
    except Unreadable:
        for half in np.array_split(rows, 2) if len(rows) > 1 else ():
            yield from _intact(source, half, read)
