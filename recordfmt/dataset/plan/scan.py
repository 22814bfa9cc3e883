"""The leaf of every plan: a catalog's rows as they are stored."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from recordfmt import kernel
from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.node import STREAM_BYTES, Node, drain
from recordfmt.dataset.plan.properties import Properties
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.errors import ArgumentError
from recordfmt.format.record import Batch, Record, RecordReader, Unreadable
from recordfmt.kernel.contract import Damage, Integers
from recordfmt.schema import Field, Schema
from recordfmt.table.catalog import mean_row_bytes

if TYPE_CHECKING:
    from recordfmt.index.rowset import RowSet

T = TypeVar("T")


class Scan(Node):
    """Reads some fields of stored rows: the shard set finds their bytes, and a `RecordReader` decodes them."""

    children = ()

    def __init__(self, opened: OpenCatalog, schema: Schema, images: str) -> None:
        self.opened, self.names = opened, tuple(schema.positions)
        self._shards, self._schema, self._images = opened.shards, schema, images
        self.reader = RecordReader(opened.catalog.schema, schema.fields, images, opened.shards.decompressor)
        self._get, self._kernel_shards = self.reader.decoder.get, opened.shards.kernel_shards
        self.properties = Properties(
            length=opened.catalog.rows,
            schema=schema,
            catalogs=(opened,),
            images=images,
            rgb_fields=tuple(field.name for field in self.reader.rgb_fields),
            is_whole=True,
            member_lengths=tuple(snapshot.manifest.rows for snapshot in opened.catalog.snapshots),
            is_mapped=False,
            random_maps=0,
            is_shuffled=False,
            partitions="",
            windows=(),
            holds_row_lists=False,
        )

    def __reduce__(self) -> tuple[type["Scan"], tuple[OpenCatalog, Schema, str]]:
        return Scan, (self.opened, self._schema, self._images)

    def record(self, row: int) -> Record:
        try:
            record = self._get(self._kernel_shards, row)
        except Damage:
            record = None  # the general path says where and why
        if record is None:  # also if the row's shard is not memory-mapped, or not yet
            return self._read(ReadRequest(np.array([row], np.int64)), self.reader.record)
        return self._unpack(record, row) if self.reader.unpackers else record

    def records(self, request: ReadRequest) -> list[Record]:
        if request.image_ledger is not None:
            return list(self.stream(request))
        return self._read(request, self.reader.records)

    def batch(self, request: ReadRequest) -> Batch:
        if request.image_ledger is not None:
            from recordfmt.dataset import collate

            return collate.by_schema(self._schema, self.records(request), self.properties.rgb_fields)
        reader = self.reader
        return self._shards.read(request.rows, reader.batch, self.names, reader.heads_only, request.prefetched)

    def stream(self, request: ReadRequest) -> Iterator[Record]:
        packed = self._packed_records(request)
        if request.image_ledger is not None:
            unpack = functools.partial(request.image_ledger.unpack, self._schema, self._unpack)
            return map(unpack, packed, request.rows.tolist())
        # Images grow many times over when they are decoded, so each record is unpacked only when its turn comes.
        return map(self._unpack, packed, request.rows.tolist()) if self.reader.unpackers else packed

    def row_bytes(self) -> int:
        return self._row_bytes

    def inputs(self, rows: Integers) -> Iterator[tuple[Node, Integers]]:
        return iter(())

    def origins(self, rows: Integers) -> Iterator[tuple["Scan", Integers]]:
        yield self, rows

    def stored_rows(self, rows: Integers, field: str | None = None) -> Integers:
        return rows

    def matching_rows(self, select: Callable[[OpenCatalog], "RowSet"]) -> "RowSet":
        return select(self.opened)

    def identity(self, with_maps: bool = False) -> str:
        return f"data({self.opened.catalog.identity})"

    def with_children(self, children: Sequence[Node]) -> Node:
        return self

    def project(self, names: Sequence[str] | None = None, images: str | None = None) -> Node:
        if names is None and images is None:
            return self
        fields = self._schema.fields if names is None else self._schema.pick(names)
        if not fields:
            raise ArgumentError("select at least one field")
        return Scan(self.opened, Schema(fields), images or self._images)

    def _read(self, request: ReadRequest, decode: Callable[[kernel.Spans], T]) -> T:
        return self._shards.read(request.rows, decode, self.names, self.reader.heads_only, request.prefetched)

    def _unpack(self, record: Record, row: int) -> Record:
        """Decode the images, lists and msgpack values of a record that the kernel has given as bytes."""
        try:
            return self.reader.unpack(record)
        except Unreadable as unreadable:
            raise self._shards.row_error(row, unreadable) from unreadable.__cause__

    def _packed_records(self, request: ReadRequest) -> Iterator[Record]:
        """Yield the records as the kernel gives them, read in runs of about STREAM_BYTES."""
        for run in request.in_runs(max(STREAM_BYTES // self._row_bytes, 1)):
            found = self._read(run, self._records_if_small)
            if isinstance(found, list):
                yield from drain(found)
            else:
                for rows in np.split(run.rows, found):
                    yield from drain(self._read(run.for_rows(rows, None), self.reader.packed_records))

    def _records_if_small(self, spans: kernel.Spans) -> list[Record] | Integers:
        """Return the packed records, unless their heads show them to be too large: then where to cut them into runs.

        An average misjudges rows that compress well, and a batch of a dataset's few large rows.
        """
        if self._varying_fields:
            heads = self.reader.describe(spans)
            sizes = sum(_content_bytes(field, heads[field.name]) for field in self._varying_fields)
            assert isinstance(sizes, np.ndarray)
            if len(sizes) > 1 and sizes.sum() > 2 * STREAM_BYTES:
                return np.flatnonzero(np.diff((np.cumsum(sizes) - sizes) // STREAM_BYTES)) + 1
        return self.reader.packed_records(spans)

    @functools.cached_property
    def _varying_fields(self) -> list[Field]:
        return [field for field in self._schema if field.varies or not field.is_numeric]

    @functools.cached_property
    def _row_bytes(self) -> int:
        fixed = sum(_fixed_bytes(field) for field in self._schema if field not in self._varying_fields)
        return max(fixed, 1 if self.reader.heads_only else mean_row_bytes([self.opened.catalog]))


def _fixed_bytes(field: Field) -> int:
    """Return the bytes of a numeric value, counting each dimension that varies as 1."""
    return field.dtype.itemsize * math.prod(size for size in field.shape or () if size >= 0)


def _content_bytes(field: Field, described: Any) -> Any:
    """Return each value's size after decompression, from a table that `RecordReader.describe` gave."""
    if not field.is_numeric:
        return described[:, 2]
    extents = described[:, 2] if described.shape[1] == 3 else described[:, 2:].prod(axis=1)
    return extents * _fixed_bytes(field)
