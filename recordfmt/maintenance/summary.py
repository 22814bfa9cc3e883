"""What a dataset's fields hold, from the records' heads and the indexes. No other part of a record is decoded."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from recordfmt import kernel
from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.errors import CorruptError
from recordfmt.format.index import IndexLayout, LengthColumn
from recordfmt.format.record import Batch, RecordReader, Unreadable, spans_of
from recordfmt.format.shard import read_offsets
from recordfmt.index.distributions import indexed_values, length_histogram, path_histogram, value_histogram
from recordfmt.index.histograms import Chunk, Histogram
from recordfmt.io.row_reader import RowReader, open_rows
from recordfmt.kernel.contract import Integers
from recordfmt.schema import Field
from recordfmt.schema.classes import class_names
from recordfmt.table.catalog import Catalog, merged_metadata
from recordfmt.table.snapshot import Fragment

_CHUNK_ROWS = 8192
_CHUNK_BYTES = 32 << 20

_Decode = Callable[[kernel.Spans], Batch]


@dataclasses.dataclass
class FieldSummary:
    """What `recordfmt stats` shows of one field. Its methods take a column as `_heads` gives it."""

    field: Field
    classes: dict[int, str]
    values: Histogram | None  # of real scalars, and of whatever else is indexed
    lengths: dict[LengthColumn, Histogram]
    nulls: int = 0
    content_bytes: int = 0
    stored_bytes: int = 0

    @property
    def seconds(self) -> float | None:
        """The total duration of audio or video, and None for any other field."""
        durations = (one for column, one in self.lengths.items() if column.measure == "seconds")
        return next((one.mean * one.finite for one in durations), None)

    def add_sizes(self, column: Any) -> None:
        """Add the column's nulls and bytes to the totals."""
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
        """Yield each of the field's histograms with what the column holds for it."""
        nulls = _nulls(self.field, column)
        if self.field.is_scalar and self.values is not None:
            yield self.values, Chunk(np.asarray(column), nulls)
        for length, histogram in self.lengths.items():
            yield histogram, Chunk(length.values(column[:, 2:]), nulls)


def _nulls(field: Field, column: Any) -> Any:
    return np.ma.getmaskarray(column) if field.is_scalar else column[:, 0] < 0


def summarize(opened: OpenCatalog) -> tuple[list[FieldSummary], int]:
    """Return each field's summary, and how many rows were left out because their heads are damaged.

    A first pass over the heads finds each histogram's range. A second fills the bins of those with many values.
    """
    summaries = _empty_summaries(opened.catalog)
    intact = 0
    for heads in _heads(opened):
        intact += len(heads[summaries[0].field.name])
        for summary in summaries:
            summary.add_sizes(heads[summary.field.name])
            for histogram, chunk in summary.chunks(heads[summary.field.name]):
                histogram.survey(chunk)
    for summary in summaries:
        if summary.values is not None and not summary.field.is_scalar:
            for chunk in indexed_values(opened.indexes, summary.field):
                summary.values.survey(chunk)
                if summary.values.is_hopeless:
                    break

    histograms = [one for summary in summaries for one in (summary.values, *summary.lengths.values()) if one]
    for histogram in histograms:
        histogram.settle()
    if unfinished := {one for one in histograms if not one.is_exact and not one.is_hopeless}:
        for heads in _heads(opened):
            for summary in summaries:
                for histogram, chunk in summary.chunks(heads[summary.field.name]):
                    if histogram in unfinished:
                        histogram.tally(chunk)
    return summaries, opened.catalog.rows - intact


def summarize_paths(opened: OpenCatalog) -> dict[str, Histogram | None]:
    """Return the histogram of each indexed path, by its name. One that leads to maps has none."""
    histograms: dict[str, Histogram | None] = {}
    for path in opened.indexes.paths():
        histogram = histograms[path.name] = path_histogram(path)
        if histogram is None:
            continue
        for chunk in path.chunks(histogram.dtype):
            histogram.survey(chunk)
        histogram.settle()
        if not histogram.is_exact and not histogram.is_hopeless:
            for chunk in path.chunks(histogram.dtype):
                histogram.tally(chunk)
    return histograms


def _empty_summaries(catalog: Catalog) -> list[FieldSummary]:
    classes = class_names(list(catalog.schema), merged_metadata(catalog.snapshots))
    length_columns = IndexLayout(catalog.schema, ()).lengths
    summaries = []
    for field in catalog.schema:
        is_indexed = all(field.name in snapshot.manifest.index for snapshot in catalog.snapshots)
        has_values = is_indexed or (field.is_scalar and not field.is_complex)
        values = value_histogram(field, field.name in classes) if has_values else None
        lengths = {column: length_histogram(column) for column in length_columns if column.field is field}
        summaries.append(FieldSummary(field, classes.get(field.name, {}), values, lengths))
    return summaries


def _heads(opened: OpenCatalog) -> Iterator[Batch]:
    """Yield columns of intact heads: a scalar's values, and any other field's codec, stored size and extents."""
    catalog, shards = opened.catalog, opened.shards
    reader = open_rows(shards, catalog.schema.fields, "bytes")
    scalar_fields = [field for field in catalog.schema if field.is_scalar]
    scalars = RecordReader(catalog.schema, scalar_fields, "bytes", shards.decompressor, shards.sources)

    def decode(spans: kernel.Spans) -> Batch:
        return scalars.batch(spans) | reader.reader.describe(spans)

    if catalog.is_edited:
        for listed in catalog.files():
            listed.open_shard()[0].close()  # a file that is lost as a whole is an error, not so many damaged rows
        for first in range(0, catalog.rows, _CHUNK_ROWS):
            yield from _intact_heads(reader, np.arange(first, min(first + _CHUNK_ROWS, catalog.rows)), decode)
    else:
        for fragment in catalog:
            yield from _shard_heads(fragment, reader, decode)


def _shard_heads(fragment: Fragment, reader: RowReader, decode: _Decode) -> Iterator[Batch]:
    """Yield the columns of a shard whose records are simply its rows."""
    file, _, trailer = fragment.open_shard()
    with file:
        for first in range(0, fragment.entry.rows, _CHUNK_ROWS):
            count = min(_CHUNK_ROWS, fragment.entry.rows - first)
            bounds = read_offsets(file, trailer, first, count)
            size = int(bounds[-1] - bounds[0])
            if size <= _CHUNK_BYTES and (np.diff(bounds) > 0).all():  # small records are quicker read together
                buffer = np.frombuffer(file.read(int(bounds[0]), size), np.uint8)
                try:
                    yield decode(spans_of(buffer, bounds - bounds[0], first))
                    continue
                except Unreadable:
                    pass
            yield from _intact_heads(reader, fragment.first_row + first + np.arange(count), decode)


def _intact_heads(reader: RowReader, rows: Integers, decode: _Decode) -> Iterator[Batch]:
    """Yield the columns of those of the rows that can be read, which are found by halving."""
    try:
        yield reader.read(rows, decode, heads_only=True)
    except CorruptError as error:
        if error.row is None:  # such as a damaged set of deleted rows, without which no row can be found
            raise
        if len(rows) > 1:
            for half in np.array_split(rows, 2):
                yield from _intact_heads(reader, half, decode)
