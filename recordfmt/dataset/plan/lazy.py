"""The scan behind `rf.open(lazy=...)`, which gives some fields' values as handles."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.dataset.plan.node import Node
from recordfmt.dataset.plan.request import ReadRequest
from recordfmt.dataset.plan.scan import Scan
from recordfmt.errors import SchemaError
from recordfmt.format.record import Batch, Record
from recordfmt.io.row_reader import open_rows
from recordfmt.kernel.contract import Integers
from recordfmt.lazy import LazyArray, LazyFile
from recordfmt.lazy.value import LazyField, StoredValue
from recordfmt.schema import Field, Schema
from recordfmt.schema.handles import can_be_lazy
from recordfmt.schema.images import ImageModes

_HANDLE_BYTES = 1024  # a rough size of a handle that has read nothing


def with_lazy_fields(scan: Scan, names: Iterable[str]) -> Scan:
    """Return a scan of the same fields that gives these as handles, or raise SchemaError if one cannot be lazy."""
    schema, images = scan.properties.schema, scan.properties.images
    assert schema is not None
    assert images is not None
    fields = schema.pick(list(names))
    for field in fields:
        if not can_be_lazy(field):
            message = f"field {field.name!r} of type {field} cannot be lazy: only an array, bytes, audio or video can"
            raise SchemaError(message, field=field.name)
    return _scan(scan.opened, schema, images, [field.name for field in fields])


def _scan(opened: OpenCatalog, schema: Schema, images: ImageModes, lazy: Collection[str]) -> Scan:
    """Return a scan in which those of its fields that `lazy` names are handles."""
    names = tuple(field.name for field in schema if field.name in lazy)
    return LazyScan(opened, schema, images, names) if names else Scan(opened, schema, images, skips_other_values=True)


class LazyScan(Scan):
    """A scan that reads only the records' heads for its lazy fields. An ordinary scan within it reads the others.

    Its `rows` and `reader` are those of all its fields, so that whatever copies stored values can use it as it is.
    """

    def __init__(self, opened: OpenCatalog, schema: Schema, images: ImageModes, names: tuple[str, ...]) -> None:
        super().__init__(opened, schema, images)
        self._lazy = {name: LazyField(opened.shards, schema[name]) for name in names}
        self._heads = open_rows(opened.shards, schema.pick(names), "bytes")
        others = [field for field in schema if field.name not in names]
        self._others = Scan(opened, Schema(others), images, skips_other_values=True) if others else None
        self._blank = dict.fromkeys(schema.positions)  # which gives a record its order

    def __reduce__(self) -> tuple[type["LazyScan"], tuple[object, ...]]:
        return LazyScan, (self.opened, self._schema, self._images, tuple(self._lazy))

    def record(self, row: int) -> Record:
        record = self._blank | self._others.record(row) if self._others else self._blank.copy()
        for name, (handle,) in self._handles(ReadRequest(np.array([row], np.int64))).items():
            record[name] = handle
        return record

    def records(self, request: ReadRequest) -> list[Record]:
        return list(self._with_handles(self._others.records(request) if self._others else None, request))

    def batch(self, request: ReadRequest) -> Batch:
        return self._blank | (self._others.batch(request) if self._others else {}) | self._handles(request)

    def stream(self, request: ReadRequest) -> Iterator[Record]:
        return self._with_handles(self._others.stream(request) if self._others else None, request)

    def row_bytes(self) -> int:
        return _HANDLE_BYTES + (self._others.row_bytes() if self._others else 0)

    def origins(self, rows: Integers) -> Iterator[tuple[Scan, Integers]]:
        yield self, rows
        if self._others:
            yield self._others, rows

    def records_to_fetch(self, rows: Integers) -> tuple[Integers, tuple[str, ...]]:
        return self._heads.records_of(rows), ()

    def without_handles(self, kept: Collection[str] = ()) -> Node:
        names = [name for name in self._lazy if name in kept]
        return self if len(names) == len(self._lazy) else _scan(self.opened, self._schema, self._images, names)

    def _with_fields(self, fields: Sequence[Field], images: ImageModes) -> Scan:
        return _scan(self.opened, Schema(fields), images, self._lazy)

    def _handles(self, request: ReadRequest) -> dict[str, list[LazyArray | LazyFile | None]]:
        """Return the column of each lazy field."""
        heads, rows = self._heads, request.rows.tolist()
        columns = {}
        for name, places in heads.read(request.rows, heads.reader.find_values, request.prefetched, True).items():
            field = self._lazy[name]
            handle = LazyArray if field.field.is_numeric else LazyFile
            columns[name] = [
                None if place is None else handle(StoredValue(field, row, place))
                for row, place in zip(rows, places, strict=True)
            ]
        return columns

    def _with_handles(self, others: Iterable[Record] | None, request: ReadRequest) -> Iterator[Record]:
        """Yield the records. It keeps no handle that it has given out, as each may come to hold a whole value."""
        columns = {name: column[::-1] for name, column in self._handles(request).items()}
        records = iter(others or ())
        for _ in range(len(request.rows)):
            yield self._blank | next(records, {}) | {name: column.pop() for name, column in columns.items()}
