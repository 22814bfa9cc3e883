"""Inferring a schema for a mapped view from its first rows."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from recordfmt.dataset import copying
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.format.record import Record
from recordfmt.recordings.containers import suffix_of
from recordfmt.recordings.source import Source
from recordfmt.schema import Field, Schema, recordings
from recordfmt.schema.infer import Inference
from recordfmt.schema.refusal import Refusal
from recordfmt.writer.records import as_mapping
from recordfmt.writer.sampling import SAMPLE_BYTES, SAMPLE_ROWS, InferredSchema, copy_of


class SampleRow(NamedTuple):
    """One of the view's first rows, which waits for the schema.

    Attributes:
        record: A copy of its values.
        files: The stored file for each of its images that no map has changed.
        fields: The types that the columns of its batch had, if a function of batches made it.
        size: The bytes that it takes.
    """

    record: Record
    files: Record
    fields: dict[str, Field]
    size: int


def sample_rows(plan: Node, request: ReadRequest) -> Iterator[SampleRow]:
    """Yield the requested rows, which are consecutive."""
    for row, (record, ledger, fields) in enumerate(copying.rows_to_copy(plan, request), int(request.rows[0])):
        mapping = as_mapping(record, None, row)
        copied, size = copy_of(mapping)
        yield SampleRow(copied, ledger.unchanged_files(mapping), fields, size)


def take_sample(rows: Iterator[SampleRow]) -> list[SampleRow]:
    """Return the first rows, as many as `rf.write` looks at in any iterable."""
    sample, size = [], 0
    for row in rows:
        sample.append(row)
        size += row.size
        if len(sample) >= SAMPLE_ROWS or size >= SAMPLE_BYTES:
            break
    return sample


def infer(sample: Sequence[SampleRow], stored: Schema) -> InferredSchema:
    """Return the schema for a sample of a view whose source has the fields `stored`.

    A field with only unchanged images is an `image`, though its pixels alone would pass for arrays. One that
    still holds the source's kind of audio or video is of that type, and not `bytes`. One whose columns all had the same
    type keeps that. Any other is inferred from its values.
    """
    names = list(sample[0].record) if sample else []
    known = {
        name: str(field)
        for name in names
        if (
            field := _image_field(name, sample) or _recording_field(name, sample, stored) or _column_field(name, sample)
        )
    }
    inference = Inference()
    for row in sample:
        inference.see({name: value for name, value in row.record.items() if name not in known})
    return InferredSchema(inference, known, names)


def _column_field(name: str, sample: Sequence[SampleRow]) -> Field | None:
    first = sample[0].fields.get(name)
    return first if all(row.fields.get(name) == first for row in sample) else None


def _image_field(name: str, sample: Sequence[SampleRow]) -> Field | None:
    files = [row.files[name] for row in sample if name in row.files]
    values = [row.files.get(name, row.record[name]) for row in sample if name in row.record]
    if not files or not all(map(_has_only_files, values)):
        return None
    column = _column_field(name, sample)
    is_nullable = any(value is None for value in values) or (column is not None and column.nullable)
    return Field(name, "image", (-1,) if isinstance(files[-1], list) else None, is_nullable)


def _recording_field(name: str, sample: Sequence[SampleRow], stored: Schema) -> Field | None:
    """Return an `audio` or `video` field for values of such a stored field, which a map may have renamed."""
    sources = [field for field in ([stored[name]] if name in stored.positions else stored) if field.is_recording]
    if not sources:
        return None
    values = [row.record[name] for row in sample if row.record.get(name) is not None]
    for source in sorted(sources, key=lambda field: field.type != "video"):  # a video's sound would pass for audio
        if _are_recordings(source.type, values) if values else source.name == name:
            return Field(name, source.type, None, source.nullable or len(values) < len(sample))
    return None


def _are_recordings(type_name: str, values: Sequence[object]) -> bool:
    """Return whether all values begin as files of a type or are pairs (waveform, rate), and the first is sound."""
    for value in values:
        if isinstance(value, bytes):
            if suffix_of(type_name, Source(value)) is None:
                return False
        elif not (isinstance(value, list | tuple) and recordings.is_recording_value(type_name, value)):
            return False
    try:
        recordings.pack(type_name, values[0])
    except Refusal:
        return False
    return True


def _has_only_files(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    return all(item is None or isinstance(item, bytes) for item in items)
