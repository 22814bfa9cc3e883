"""Values that a dataset stores already, copied into new records. Each is checked, but none is unpacked or converted."""

import math
from typing import TYPE_CHECKING

import numpy as np

from recordfmt.dataset.open_catalog import OpenCatalog
from recordfmt.edit.values import sample_of
from recordfmt.errors import SchemaError
from recordfmt.io.row_reader import RowReader, open_rows
from recordfmt.kernel.contract import EVERYTHING, Bytes, Integers
from recordfmt.schema import Schema
from recordfmt.writer.stored import ValueCopier

if TYPE_CHECKING:
    from recordfmt.writer.chunking.chunker import Chunker


class StoredValues:
    """Some fields of a catalog, as `Values`.

    Args:
        opened: The catalog.
        schema: The fields. They may differ from the stored ones in being nullable or not.
        rows: The stored row at each position. By default the two are equal.
    """

    def __init__(self, opened: OpenCatalog, schema: Schema, rows: Integers | None = None) -> None:
        self._opened, self._schema, self._rows = opened, schema, rows
        self._readers: dict[Schema, RowReader] = {}
        self._copiers: dict[tuple[Schema, Chunker | None], ValueCopier] = {}

    def row_bytes(self, positions: Integers) -> int:
        """Return the mean size of a sample of the values, of which only the heads are read."""
        sizes = {field.name: field.dtype.itemsize for field in self._schema}
        if len(positions) and not all(field.is_scalar for field in self._schema):
            rows, sample = self._reader(self._schema), self._stored_rows(sample_of(positions))
            for name, table in rows.read(sample, rows.reader.describe, heads_only=True).items():
                field = self._schema[name]
                extents = table[:, 2:] if field.is_numeric else table[:, 2:3]
                fixed = math.prod(size for size in field.shape or () if size >= 0)
                sizes[name] *= int(fixed * extents.prod(axis=1, dtype=float).mean())
        return sum(sizes.values())

    def records(self, schema: Schema, positions: Integers, chunker: "Chunker | None" = None) -> tuple[Bytes, Integers]:
        if (copier := self._copiers.get((schema, chunker))) is None:
            chunking = () if chunker is None else (chunker.positions, chunker.adopt)
            copier = self._copiers[schema, chunker] = ValueCopier(self._opened.shards, schema, *chunking)
        rows, encoder = self._reader(schema), copier.encoder
        try:
            encoder.extend(rows.read(self._stored_rows(positions), copier.columns), 0, len(positions), EVERYTHING)
        except SchemaError as error:  # None, for a field that does not allow it
            row = int(positions[encoder.reached])
            raise SchemaError(f"row {row}: {error}", row=row, field=error.field) from None
        buffer, bounds = encoder.drain()
        return buffer, bounds[:-1]

    def _stored_rows(self, positions: Integers) -> Integers:
        return np.ascontiguousarray(positions) if self._rows is None else self._rows[positions]

    def _reader(self, schema: Schema) -> RowReader:
        if schema not in self._readers:
            stored = self._opened.catalog.schema.pick(schema.positions)
            self._readers[schema] = open_rows(self._opened.shards, stored, "bytes")
        return self._readers[schema]
